//! Provides a picture that is ruled into character cells, and drawn on with a font built into fjbpf.

use std::io;
use std::ops::Range;

use ab_glyph::{Font, FontRef, point};

pub type Colour = [u8; 3];

/// In pixels, and large enough to stay sharp on a dense screen.
const CELL: (usize, usize) = (14, 38);
const FONT_SIZE: f32 = 27.0;
const BASELINE: usize = 27;
const MARGIN: usize = 28;

pub struct Typeface(FontRef<'static>);

impl Typeface {
    pub fn new() -> Self {
        Self(FontRef::try_from_slice(dejavu::sans_mono::regular()).expect("the built-in font is sound"))
    }

    /// Escapes each character that would leave no ink, so that what is left takes one cell each.
    pub fn drawable(&self, text: &str) -> String {
        let has_ink =
            |c| Some(self.0.glyph_id(c)).is_some_and(|id| id.0 != 0 && self.0.outline(id).is_some());
        text.chars()
            .map(|c| if c == ' ' || has_ink(c) { c.into() } else { c.escape_unicode().to_string() })
            .collect()
    }
}

pub struct Canvas<'a> {
    typeface: &'a Typeface,
    width: usize,
    pixels: Vec<Colour>,
}

impl<'a> Canvas<'a> {
    pub fn new(typeface: &'a Typeface, columns: usize, lines: usize, paper: Colour) -> Self {
        let (width, height) = (columns * CELL.0 + 2 * MARGIN, lines * CELL.1 + 2 * MARGIN);
        Self { typeface, width, pixels: vec![paper; width * height] }
    }

    /// The columns may be fractions.
    pub fn fill(&mut self, line: usize, columns: Range<f64>, colour: Colour) {
        let [left, right] = [columns.start, columns.end].map(|it| MARGIN + (it * CELL.0 as f64) as usize);
        for row in self.pixels.chunks_mut(self.width).skip(MARGIN + line * CELL.1).take(CELL.1) {
            row[left..right].fill(colour);
        }
    }

    pub fn write(&mut self, line: usize, column: usize, text: &str, ink: Colour) {
        let font = &self.typeface.0;
        for (column, c) in (column..).zip(text.chars()) {
            let place = point((MARGIN + column * CELL.0) as f32, (MARGIN + line * CELL.1 + BASELINE) as f32);
            let Some(glyph) = font.outline_glyph(font.glyph_id(c).with_scale_and_position(FONT_SIZE, place))
            else {
                continue;
            };
            let corner = glyph.px_bounds().min;
            glyph.draw(|x, y, coverage| {
                let at = (corner.y as usize + y as usize) * self.width + corner.x as usize + x as usize;
                for (old, new) in self.pixels.get_mut(at).into_iter().flatten().zip(ink) {
                    *old = (f32::from(*old) + (f32::from(new) - f32::from(*old)) * coverage.min(1.0)) as u8;
                }
            });
        }
    }

    /// `description` is stored as text, for those who cannot see the picture.
    pub fn encode(&self, description: String) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut encoder =
            png::Encoder::new(&mut bytes, self.width as u32, (self.pixels.len() / self.width) as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.add_itxt_chunk("Description".into(), description)?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_font_lacks_or_leaves_blank_becomes_an_escape() {
        assert_eq!(Typeface::new().drawable("é µЖ任\u{a0}\u{200b}"), "é µЖ\\u{4efb}\\u{a0}\\u{200b}");
    }
}
