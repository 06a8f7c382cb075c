//! Writes text on the screen from left to right, and remembers which of it can be clicked.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Span;

use crate::tui::keys::Action;

#[derive(Default)]
pub struct Hits(Vec<(Rect, Action)>);

impl Hits {
    pub fn at(&self, position: Position) -> Option<Action> {
        self.0.iter().find(|(area, _)| area.contains(position)).map(|(_, action)| *action)
    }
}

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub hits: Hits,
}

/// What is left of one line. Nothing is written beyond it.
pub struct Pen<'a, 'b> {
    canvas: &'a mut Canvas<'b>,
    rest: Rect,
}

impl<'b> Canvas<'b> {
    pub fn line(&mut self, area: Rect, line: usize) -> Pen<'_, 'b> {
        Pen { rest: area.rows().nth(line).unwrap_or_default(), canvas: self }
    }
}

impl Pen<'_, '_> {
    pub fn room(&self) -> usize {
        self.rest.width.into()
    }

    pub fn put<'t>(&mut self, text: impl Into<Span<'t>>) -> &mut Self {
        self.button(text, None)
    }

    pub fn button<'t>(&mut self, text: impl Into<Span<'t>>, action: Option<Action>) -> &mut Self {
        let Rect { x, y, width, .. } = self.rest;
        if width > 0 {
            let used = self.canvas.buffer.set_span(x, y, &text.into(), width).0 - x;
            self.canvas.hits.0.extend(action.map(|action| (Rect { width: used, ..self.rest }, action)));
            self.skip(used.into());
        }
        self
    }

    pub fn skip(&mut self, columns: usize) -> &mut Self {
        let columns = columns.min(self.room()) as u16;
        self.rest.x += columns;
        self.rest.width -= columns;
        self
    }

    /// Moves on until only this much is left.
    pub fn leave(&mut self, columns: usize) -> &mut Self {
        self.skip(self.room().saturating_sub(columns))
    }
}
