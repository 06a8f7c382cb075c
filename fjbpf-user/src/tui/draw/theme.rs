//! Defines the colours. Text uses the terminal's own palette, and a flame frame sets both of its colours, so all of it
//! suits light and dark themes alike. No meaning rests on colour alone.

use std::hash::BuildHasher;

use ratatui::style::{Color, Style};
use rustc_hash::FxBuildHasher;

pub const ACCENT: Style = Style::new().cyan();
pub const FAINT: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();
pub const SELECTED: Style = Style::new().reversed();
pub const ALERT: Style = Style::new().red().bold();
const INK: Color = Color::Indexed(16);
pub const FOUND: Style = Style::new().fg(INK).bg(Color::Indexed(213)).bold().underlined();

/// The style of a mark on a worker's timeline.
pub fn state(mark: char) -> Style {
    match mark {
        '█' => Style::new().green(),
        '▒' => Style::new().yellow(),
        '░' => Style::new().magenta(),
        'x' => Style::new().red(),
        'j' => Style::new().blue(),
        'G' => Style::new().cyan(),
        '·' => FAINT,
        _ => Style::new(),
    }
}

/// The hue tells how the frame ran, and the shade follows its name, so that it stays from one refresh to the next.
pub fn flame(tier: &str, name: &str) -> Style {
    let shades: &[u8] = match tier {
        _ if name.starts_with('[') => &[250],
        "compiled" => &[114, 120, 150, 156],
        "inlined" => &[116, 117, 122, 152],
        "interpreted" => &[186, 222, 228],
        "kernel" => &[208, 214, 215],
        "native" | "stub" => &[174, 210, 216, 217],
        _ => &[252],
    };
    Style::new().fg(INK).bg(Color::Indexed(shades[FxBuildHasher.hash_one(name) as usize % shades.len()]))
}
