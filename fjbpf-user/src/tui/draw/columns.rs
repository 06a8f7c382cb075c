//! Fits a table's columns into the screen's width, and draws its lines by them.

use fjbpf_model::text::{clip, shorten};
use fjbpf_report::report::table::{Cell, Row};
use ratatui::style::{Style, Styled};
use unicode_width::UnicodeWidthStr;

use super::canvas::Pen;
use super::graphics;
use super::theme::{ACCENT, FAINT, SELECTED, STRONG};
use crate::tui::cursor::Cursor;
use crate::tui::keys::Action;
use crate::tui::pages::{Content, Standing};

pub const GAP: usize = 2;
const BAR: usize = 10;
/// Figures give way, from the right, to leave a name this much room if it needs it.
const MIN_NAME: usize = 20;
const MIN_GRAPHIC: usize = 24;
/// Widths suit this many rows around the selection, so that they seldom change as it moves.
const MEASURED: usize = 300;

pub struct Columns {
    name: usize,
    /// Each one's place in the table, and its width.
    pub figures: Vec<(usize, usize)>,
    bar: usize,
    pub graphic: usize,
}

/// What stands before a row's name.
fn indent(content: &Content, row: usize, room: usize) -> String {
    match (content.frames.0.get(row), content.standing(row).1) {
        (Some(frame), _) => {
            let guides =
                "│ ".repeat(frame.indent.min(room / 4).saturating_sub(usize::from(frame.has_siblings)));
            guides + if frame.has_siblings { "├ " } else { "" }
        }
        (_, Standing::Item) if content.has_groups() => "  ".into(),
        _ => String::new(),
    }
}

impl Columns {
    pub fn fitting(content: &Content, cursor: &Cursor, width: usize) -> Self {
        let (table, room) = (&content.table, width.saturating_sub(2));
        let near = cursor.shown.iter().skip((cursor.place() / 100 * 100).saturating_sub(100)).take(MEASURED);
        let rows = || near.clone().map(|row| &table.rows[*row]);
        let longest =
            near.clone().map(|row| indent(content, *row, room).width() + table.rows[*row].name.width());
        let longest = longest.fold(table.subject.width() + 1, usize::max);
        let width = |(column, heading): (usize, &&str)| {
            let least = heading.width() + usize::from(cursor.sort == Some(column + 1));
            let width = |row: &Row| match row.cells[column] {
                // These change by the second, and the columns should not.
                Cell::Share(_) => 6,
                Cell::Time(_) => 7,
                cell => cell.text().width(),
            };
            (column, rows().map(width).fold(least, usize::max))
        };
        let mut figures: Vec<_> = table.columns.iter().enumerate().map(width).collect();
        let has_graphic = !content.matrix.is_empty() || rows().any(|row| row.strip.is_some());
        let is_code = matches!(table.subject, "METHOD" | "LINE" | "CALL");
        let least_name = longest.min(if is_code { room / 2 } else { MIN_NAME.max(room / 4) });
        let used = |figures: &[(usize, usize)]| figures.iter().map(|(_, width)| width + GAP).sum::<usize>();
        while room < used(&figures) + least_name + if has_graphic { MIN_GRAPHIC } else { 0 }
            && let Some(spare) =
                figures.iter().rposition(|(column, _)| *column > 0 && cursor.sort != Some(column + 1))
        {
            figures.remove(spare);
        }
        let left = room.saturating_sub(used(&figures));
        if has_graphic {
            let name = longest.min(left / 2).max(least_name).min(left);
            return Self { name, figures, bar: 0, graphic: left.saturating_sub(name + GAP) };
        }
        let has_shares = rows().any(|row| matches!(row.cells[0], Cell::Share(_)));
        let bar = if has_shares && left > longest.min(least_name + BAR) + BAR { BAR } else { 0 };
        Self { name: longest.min(left - bar - usize::from(bar > 0)), figures, bar, graphic: 0 }
    }

    pub fn headings(&self, pen: &mut Pen, content: &Content, cursor: &Cursor, is_active: bool) {
        let mut heading = |column: usize, text: &str, width: usize, after: usize| {
            let mark = if (column == 0) == cursor.reversed { "▾" } else { "▴" };
            let (mark, style) =
                if is_active && cursor.sort == Some(column) { (mark, ACCENT.bold()) } else { ("", STRONG) };
            let text = match column {
                0 => format!("{:<width$}", clip(&format!("{text}{mark}"), width)),
                _ => format!("{:>width$}", format!("{mark}{text}")),
            };
            pen.button(text.set_style(style), is_active.then_some(Action::SortBy(column))).skip(after);
        };
        heading(0, content.table.subject, self.name, 0);
        for (column, width) in &self.figures {
            heading(column + 1, content.table.columns[*column], width + GAP, self.after(*column));
        }
    }

    fn after(&self, column: usize) -> usize {
        if column == 0 && self.bar > 0 { self.bar + 1 } else { 0 }
    }

    pub fn row(
        &self,
        pen: &mut Pen,
        content: &Content,
        index: usize,
        is_selected: bool,
        action: Option<Action>,
    ) {
        let (row, standing) = (&content.table.rows[index], content.standing(index).1);
        let (plain, indent) =
            (if is_selected { SELECTED } else { Style::new() }, indent(content, index, self.name));
        if standing != Standing::Item {
            let style = if standing == Standing::Head { plain.bold() } else { ACCENT };
            let figures = self.figures.iter().map(|(_, width)| width + GAP).sum::<usize>();
            let (end, room) = (pen.room().saturating_sub(self.name + figures), self.name + figures);
            pen.button(
                shorten(&row.name, room).set_style(style),
                action.filter(|_| standing == Standing::Head),
            );
            if let Some(details) = row.details.first().filter(|_| content.matrix.is_empty()) {
                let room = pen.skip(GAP).room().saturating_sub(1);
                pen.put(clip(details, room).set_style(FAINT));
            }
            pen.leave(end);
            return;
        }
        let room = self.name.saturating_sub(indent.width());
        let name = shorten(&row.name, room);
        let padding = " ".repeat(room.saturating_sub(name.width()));
        pen.button(indent.set_style(if is_selected { plain } else { FAINT }), action);
        pen.button(format!("{name}{padding}").set_style(plain), action);
        for (column, width) in &self.figures {
            let cell = row.cells[*column];
            let style = match cell {
                Cell::Spark(..) => ACCENT,
                Cell::Missing if !is_selected => FAINT,
                _ => plain,
            };
            let gap = if matches!(cell, Cell::Spark(..)) { Style::new() } else { plain };
            pen.button(" ".repeat(GAP).set_style(gap), action)
                .button(format!("{:>width$}", cell.text()).set_style(style), action);
            if self.after(*column) > 0 {
                let bar = graphics::bar(if let Cell::Share(share) = cell { share } else { 0.0 }, self.bar);
                pen.button(format!(" {bar:<0$}", self.bar).set_style(ACCENT), action);
            }
        }
    }
}
