//! Draws the small pictures within a table's rows: bars, timelines and the steal matrix.

use fjbpf_model::text::{amount, clip};
use fjbpf_report::report::strip::{LEVELS, Mark, Strip};
use ratatui::style::Styled;
use unicode_width::UnicodeWidthStr;

use super::canvas::Pen;
use super::theme::{self, ACCENT, FAINT};
use crate::tui::pages::MatrixRow;

const SHADES: [&str; 4] = ["░", "▒", "▓", "█"];
/// A cell of the matrix holds its count if it can be this wide.
const NUMBER: usize = 7;
/// With this share of a moment, tasks take turns on the timeline with a state that lasted longer.
const NOTABLE: f64 = 0.2;
const WIDEST: usize = 10;

pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * (8 * width) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Time in tasks is drawn by its height, so that a worker that is mostly idle still shows what it does.
pub fn timeline(pen: &mut Pen, strip: &Strip, width: usize) {
    for (column, Mark { state, in_tasks, steals }) in strip.draw(width).into_iter().enumerate() {
        let has_turn = matches!(state, '█' | '·') || in_tasks >= NOTABLE && column % 2 == 0;
        // The highest level would run into the row above.
        let level = ((in_tasks * 7.0).round() as usize).checked_sub(1).filter(|_| has_turn);
        let (mark, style) =
            level.map_or((state, theme::state(state)), |level| (LEVELS[level], theme::state('█')));
        pen.put(mark.to_string().set_style(if steals > 0 { style.underlined() } else { style }));
    }
}

/// How many victims share a cell, and how wide that is.
fn grid(victims: usize, width: usize) -> (usize, usize) {
    let each = (width / victims.max(1)).max(1);
    (victims.div_ceil(width.max(1)).max(1), each.min(if each < NUMBER { 3 } else { WIDEST }))
}

fn cells(steals: &[u64], width: usize) -> impl Iterator<Item = u64> {
    steals.chunks(grid(steals.len(), width).0).map(|cell| cell.iter().copied().fold(0, u64::saturating_add))
}

/// The count that the darkest shade stands for.
pub fn fullest(matrix: &[MatrixRow], width: usize) -> u64 {
    let of =
        |row: &MatrixRow| if let MatrixRow::Steals(steals) = row { cells(steals, width).max() } else { None };
    matrix.iter().filter_map(of).max().unwrap_or(0)
}

pub fn matrix(pen: &mut Pen, row: &MatrixRow, fullest: u64, width: usize) {
    match row {
        MatrixRow::Victims(names) => {
            let ((shared, cell), end) = (grid(names.len(), width), pen.room().saturating_sub(width));
            let longest = names.iter().map(|name| name.width()).max().unwrap_or(0).min(NUMBER - 1);
            let every = (longest + 1).div_ceil(cell);
            for name in names.iter().step_by(shared * every) {
                let (name, room) = (clip(name, longest), every * cell);
                if pen.room() >= end + name.width() {
                    pen.put(
                        if cell >= NUMBER { format!("{name:>room$}") } else { format!("{name:<room$}") }
                            .set_style(FAINT),
                    );
                }
            }
        }
        MatrixRow::Steals(steals) => {
            let cell = grid(steals.len(), width).1;
            for count in cells(steals, width) {
                let shade =
                    SHADES[((count as f64 / fullest.max(1) as f64 * 4.0).ceil() as usize).clamp(1, 4) - 1];
                match (count, cell) {
                    (0, NUMBER..) => pen.put(format!("{:>cell$}", "·").set_style(FAINT)),
                    (0, _) => pen.put(format!("{:<cell$}", "·").set_style(FAINT)),
                    (_, NUMBER..) => {
                        let figure = if count < 100_000 {
                            count.to_string()
                        } else {
                            amount(count as f64).replace(' ', "")
                        };
                        pen.skip((cell - 1).saturating_sub(figure.width()))
                            .put(shade.set_style(ACCENT))
                            .put(figure)
                    }
                    _ => pen.put(shade.repeat(cell).set_style(ACCENT)),
                };
            }
        }
    }
}
