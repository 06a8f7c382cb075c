//! Draws a flame graph, with its root at the top.

use fjbpf_analysis::profile::Pattern;
use fjbpf_model::text::{clip, shorten};
use ratatui::layout::Rect;
use ratatui::style::Styled;
use unicode_width::UnicodeWidthStr;

use super::canvas::Canvas;
use super::theme;
use crate::tui::keys::Action;
use crate::tui::state::View;

/// In less room than this, the start of a method's own name tells more than the end of the whole.
const NARROW: usize = 12;

pub fn draw(canvas: &mut Canvas, area: Rect, View { content, cursor, .. }: &mut View) {
    let (frames, rows, selected) = (&content.frames.0, &content.table.rows, cursor.selected().unwrap_or(0));
    let levels = frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(0);
    // A few levels below the selection stay in sight, to show where Down leads.
    let ahead = (frames[selected].depth + usize::from(area.height / 4)).min(levels - 1);
    cursor.reveal(ahead, levels, area.height.into());
    let first = cursor.reveal(frames[selected].depth, levels, area.height.into());
    let column = |amount: u64| {
        (u128::from(amount) * u128::from(area.width) / u128::from(frames[0].total.max(1))) as usize
    };
    let pattern = (!cursor.find.is_empty()).then(|| Pattern::search(&cursor.find));
    let is_on_screen = |depth: usize| (first..first + usize::from(area.height)).contains(&depth);
    for (index, frame) in frames.iter().enumerate().filter(|(_, frame)| is_on_screen(frame.depth)) {
        let (name, left) = (&rows[index].name, column(frame.start));
        let room = (column(frame.start.saturating_add(frame.total)) - left).saturating_sub(1);
        let label = match name.rsplit_once(['.', ':']) {
            _ if room < 2 => "".into(),
            Some((_, method)) if room < NARROW.max(method.width() + 3) && name.width() > room => {
                clip(method, room)
            }
            None => clip(name, room),
            _ => shorten(name, room),
        };
        let style = match &pattern {
            _ if index == selected => theme::SELECTED.bold(),
            Some(pattern) if pattern.finds(name) => theme::FOUND,
            _ => theme::flame(frame.tier, name),
        };
        let text = format!("▏{label}{}", " ".repeat(room.saturating_sub(label.width())));
        canvas
            .line(area, frame.depth - first)
            .skip(left)
            .button(text.set_style(style), Some(Action::Pick(index)));
    }
}
