//! Draws one of the report's tables as a picture.

mod canvas;

use std::io::{self, Write};

use canvas::{Canvas, Colour, Typeface};
use fjbpf_analysis::profile::Query;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::text::{count, shorten, wrap};

use super::notes;
use crate::report::headline;
use crate::report::table::{Cell, Table};

/// Names and sentences are fitted into this many characters.
const TEXT_WIDTH: usize = 100;

const PAPER: Colour = [0xff; 3];
const STRIPE: Colour = [0xf4, 0xf6, 0xf9];
const BAR: Colour = [0xff, 0xdc, 0xb8];
const HEADING: Colour = [0xdd, 0xe3, 0xec];
const INK: Colour = [0x16, 0x1c, 0x26];
const FAINT: Colour = [0x55, 0x60, 0x70];

struct Line {
    text: String,
    ink: Colour,
    paper: Colour,
    /// The first figure, if it is a share.
    share: f64,
}

fn lines(table: &Table, limit: usize, summary: &Summary, query: &Query, typeface: &Typeface) -> Vec<Line> {
    let rows = &table.rows[..table.rows.len().min(limit)];
    let widths = table.widths(rows);
    let line = |text: &str, ink, paper| Line { text: format!(" {text}"), ink, paper, share: 0.0 };
    let prose = |text: &str, indent: usize, paper| {
        let parts = wrap(&typeface.drawable(text), TEXT_WIDTH).into_iter();
        parts
            .map(move |part| line(&format!("{:indent$}{}", "", shorten(&part, 2 * TEXT_WIDTH)), FAINT, paper))
    };
    let columns = |figures: Vec<String>, name: &str| {
        let figures: String =
            figures.iter().zip(&widths).map(|(it, width)| format!("{it:>width$}  ")).collect();
        figures + &shorten(&typeface.drawable(name), TEXT_WIDTH)
    };
    let mut lines = vec![line(table.title, INK, PAPER)];
    lines.extend(headline(summary).iter().chain(&table.lead).flat_map(|text| prose(text, 0, PAPER)));
    lines.push(line("", INK, PAPER));
    lines.push(line(
        &columns(table.columns.iter().map(|it| it.to_string()).collect(), table.subject),
        INK,
        HEADING,
    ));
    for (row, paper) in rows.iter().zip([PAPER, STRIPE].into_iter().cycle()) {
        let share =
            if let Some(Cell::Share(share)) = row.cells.first() { share.clamp(0.0, 1.0) } else { 0.0 };
        let text = columns(row.cells.iter().map(|cell| cell.text()).collect(), &row.name);
        lines.push(Line { share, ..line(&text, INK, paper) });
        lines.extend(row.details.iter().flat_map(|text| prose(text, 4, paper)));
    }
    let more = (table.rows.len() - rows.len()) as u64;
    let last = match more {
        _ if rows.is_empty() => Some(table.if_empty.into()),
        0 => None,
        _ => Some(format!("... and {} more", count(more))),
    };
    let notes = table.notes.iter().take(limit).cloned().chain(notes::caveats(summary, query));
    lines.extend(last.into_iter().chain(notes).flat_map(|text| prose(&text, 0, PAPER)));
    lines
}

/// Draws at most `limit` rows.
pub fn write(
    table: &Table,
    limit: usize,
    summary: &Summary,
    query: &Query,
    out: &mut dyn Write,
) -> io::Result<()> {
    let typeface = Typeface::new();
    let lines = lines(table, limit, summary, query, &typeface);
    let width = lines.iter().map(|line| line.text.chars().count()).max().unwrap_or(0) + 1;
    let mut canvas = Canvas::new(&typeface, width, lines.len(), PAPER);
    for (number, line) in lines.iter().enumerate() {
        canvas.fill(number, 0.0..width as f64, line.paper);
        canvas.fill(number, 0.0..width as f64 * line.share, BAR);
        canvas.write(number, 0, &line.text, line.ink);
    }
    out.write_all(&canvas.encode(lines.iter().map(|line| format!("{}\n", line.text)).collect())?)
}
