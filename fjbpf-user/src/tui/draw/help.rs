//! Draws the help screen.

use ratatui::layout::Rect;
use ratatui::style::Styled;

use super::canvas::Canvas;
use super::theme::ACCENT;
use crate::tui::keys;
use crate::tui::state::View;

const LEGEND: [(&str, &str); 15] = [
    ("mouse", "click to select and again to open; right click goes back"),
    ("", "hold shift to select text"),
    ("", ""),
    ("-", "not measured; EST. marks an estimate"),
    ("SELF, TOTAL", "a method alone, and with all that it calls"),
    ("CPU", "share of the samples that pass the filters"),
    ("MEAN", "one task's own CPU time"),
    ("TREND", "a type's CPU time from the start of the range to its end"),
    ("WORK, SPAN", "with --exact: its CPU time, and its part of the span"),
    ("32ns..0.5s", "with --exact: its tasks by size, four times larger a mark"),
    ("RUNNABLE", "waiting for a CPU"),
    ("SCAN", "the part of ON CPU spent looking for work"),
    ("ROBBED", "tasks that were stolen from it"),
    ("timeline", "tasks by height, else the longest state; steals underlined"),
    ("flame", "green compiled, blue inlined, yellow interpreted, red native"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, view: &mut View) {
    let bindings = keys::in_mode(view.mode() | keys::PAGE).filter(|it| !it.help.is_empty());
    let lines: Vec<_> =
        [("", "")].into_iter().chain(bindings.map(|it| (it.label, it.help))).chain(LEGEND).collect();
    let (height, most) = (usize::from(area.height), lines.len().saturating_sub(area.height.into()));
    let scroll = *view.help.insert(view.help.unwrap_or(0).min(most));
    for (line, (key, words)) in lines.into_iter().skip(scroll).take(height).enumerate() {
        let (key, words) = if line + 1 == height && scroll < most { ("↓", "more") } else { (key, words) };
        canvas.line(area, line).put(format!("{key:>14}  ").set_style(ACCENT.bold())).put(words);
    }
}
