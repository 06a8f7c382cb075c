//! Draws the lines under a page: a question, or else the selected row in full and the page's notes.

use fjbpf_model::text::{duration, printable, wrap};
use fjbpf_model::units::Nanos;
use fjbpf_report::report::strip::{LEGEND, columns, sparkline};
use fjbpf_report::report::table::Cell;
use ratatui::layout::Rect;
use ratatui::style::{Style, Styled};
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::canvas::Canvas;
use super::columns::Columns;
use super::theme::{self, ACCENT, ALERT, FAINT, SELECTED, STRONG};
use crate::tui::keys;
use crate::tui::page::Page;
use crate::tui::pages::Standing;
use crate::tui::prompt::{Prompt, Question};
use crate::tui::state::View;

const MAX_NOTES: usize = 3;
/// For any one name, note or warning.
const MAX_LINES: usize = 4;

type Line = Vec<Span<'static>>;

fn paragraph(text: &str, style: Style, width: usize) -> impl Iterator<Item = Line> + use<> {
    wrap(text, width).into_iter().take(MAX_LINES).map(move |line| vec![line.set_style(style)])
}

pub fn legend() -> Line {
    LEGEND
        .split("  ")
        .flat_map(|entry| {
            let (mark, word) = entry.split_once(' ').unwrap_or_default();
            [
                mark.replace('█', "▂▄▆").set_style(mark.chars().map(theme::state).next().unwrap_or_default()),
                format!(" {word}  ").set_style(FAINT),
            ]
        })
        .collect()
}

pub fn lines(view: &View, page: Rect) -> Vec<Line> {
    let width = usize::from(page.width.saturating_sub(2));
    let message = view.message.iter().flat_map(|text| paragraph(&printable(text), ACCENT.bold(), width));
    if let Some(prompt) = &view.prompt {
        let hint = view.message.is_none().then(|| vec![prompt.question.words().1.set_style(FAINT)]);
        return typing(view, prompt, width).into_iter().chain(message).chain(hint).collect();
    }
    if view.mode() & keys::ASKING != 0 {
        return asking(view, width);
    }
    let warnings =
        view.summary().and_then(|summary| summary.warnings.get(view.warnings_read..)).unwrap_or_default();
    let warning = warnings.last().map(|last| match warnings.len() - 1 {
        0 => format!("! {}", printable(last)),
        more => format!("! {} ({more} more are printed on leaving)", printable(last)),
    });
    // The first pages of `top` and `demo` give the worst finding, also where a hung JVM leaves them with no rows.
    let findings = view
        .summary()
        .and_then(|it| it.findings.as_ref())
        .filter(|_| matches!(view.page, Page::METHODS | Page::TASKS));
    let finding = findings
        .and_then(|all| all.first())
        .map(|it| format!("! {} in pid {}: {}", it.kind, it.pid, it.evidence));
    let finding =
        finding.iter().flat_map(|text| paragraph(&printable(text), ALERT, width)).collect::<Vec<_>>();
    let notes = view.content.table.notes.iter().take(MAX_NOTES).filter(|_| !view.cursor.shown.is_empty());
    let notes = notes.flat_map(|note| match &**note {
        LEGEND => vec![legend()],
        _ => paragraph(note, if note.starts_with('!') { STRONG } else { FAINT }, width).collect(),
    });
    let warning = warning.into_iter().flat_map(|text| paragraph(&text, ALERT, width));
    message.chain(finding).chain(selected(view, page)).chain(warning).chain(notes).collect()
}

/// Describes the selected row: its whole name, the figures that the table had no room for, and its details.
fn selected(view: &View, page: Rect) -> Vec<Line> {
    let (content, width) = (&view.content, usize::from(page.width.saturating_sub(2)));
    let Some(index) = view.cursor.selected() else { return Vec::new() };
    let (row, columns) =
        (&content.table.rows[index], Columns::fitting(content, &view.cursor, page.width.into()));
    let is_hidden = |column: usize| content.is_flame || columns.figures.iter().all(|it| it.0 != column);
    let figures = content.table.columns.iter().zip(&row.cells).enumerate();
    let figures = figures
        .filter(|(column, (_, cell))| is_hidden(*column) && !matches!(cell, Cell::Word("") | Cell::Missing));
    let mut lines: Vec<_> = paragraph(&row.name, STRONG, width).collect();
    for (_, (heading, cell)) in figures {
        let spans = [format!("{heading} ").set_style(FAINT), cell.text().into()];
        let used = |line: &[Span]| line.iter().map(Span::width).sum::<usize>();
        match lines.last_mut().filter(|line| used(line) + 3 + used(&spans) <= width) {
            Some(line) => line.extend(["   ".into()].into_iter().chain(spans)),
            None => lines.push(spans.into()),
        }
    }
    // A pool's row shows its own.
    let details = row
        .details
        .iter()
        .filter(|_| content.standing(index).1 == Standing::Item || !content.matrix.is_empty());
    lines.extend(details.flat_map(|text| paragraph(text, Style::new(), width)));
    lines
}

fn asking(view: &View, width: usize) -> Vec<Line> {
    let names: Vec<_> =
        view.offer.jvms.iter().map(|(pid, name)| format!("{pid} {}", printable(name))).collect();
    let which = if names.len() == 1 { "this JVM".into() } else { format!("these {} JVMs", names.len()) };
    let question = format!("Attach to {which}? [Y/n]");
    let mut names = paragraph(&names.join(", "), Style::new(), width.saturating_sub(question.width() + 2));
    let first = [question.set_style(SELECTED.bold()), "  ".into()]
        .into_iter()
        .chain(names.next().unwrap_or_default());
    let costs = [
        "That loads an agent, which counts tasks and steals exactly.",
        "On JDK 8 to 21 the JVM then recompiles all its code, and is slow meanwhile.",
    ];
    [first.collect()].into_iter().chain(names).chain(costs.map(|text| vec![text.into()])).collect()
}

fn typing(view: &View, Prompt { question, text }: &Prompt, width: usize) -> Vec<Line> {
    let label = format!("{}: ", question.words().0);
    let room = width.saturating_sub(label.width() + 1);
    let text = printable(text);
    let tail =
        text.char_indices().map(|(at, _)| &text[at..]).find(|tail| tail.width() <= room).unwrap_or_default();
    let input = vec![label.set_style(STRONG), tail.to_owned().into(), " ".set_style(SELECTED)];
    let chart = (*question == Question::Range).then(|| overview(view, &text, width));
    chart.into_iter().flatten().chain([input]).collect()
}

/// The whole run over time, with the range that has been typed so far.
fn overview(view: &View, text: &str, width: usize) -> [Line; 2] {
    let (length, (from, to)) = (view.length(), view.range(text).unwrap_or_default());
    let place =
        |time: Nanos| (time.min(length).0 as f64 / length.0.max(1) as f64 * width as f64).round() as usize;
    let chosen = place(from)..place(to.unwrap_or(length)).max(place(from) + 1);
    let mean = |steps: &[u64]| Some(steps.iter().map(|it| *it as f64).sum::<f64>() / steps.len() as f64);
    let marks =
        view.chart().map(|amounts| sparkline(&columns(amounts, width).map(mean).collect::<Vec<_>>(), width));
    let marks = marks.unwrap_or_else(|| "reading".into());
    let marks = marks
        .chars()
        .enumerate()
        .map(|(at, it)| it.to_string().set_style(if chosen.contains(&at) { ACCENT } else { FAINT }));
    let mut axis = String::new();
    for quarter in 0..=4 {
        let label = if quarter == 0 { "0".into() } else { duration(length.scaled(f64::from(quarter) / 4.0)) };
        let end = (width * quarter as usize / 4 + label.width() / 2).min(width);
        axis += &format!("{label:>0$}", end.saturating_sub(axis.width()));
    }
    [marks.collect(), vec![axis.set_style(FAINT)]]
}

pub fn draw(canvas: &mut Canvas, area: Rect, lines: Vec<Line>, view: &View) {
    let (content, cursor) = (&view.content, &view.cursor);
    let place = match cursor.selected() {
        Some(row) if content.is_flame => {
            let deepest = content.frames.0.iter().map(|frame| frame.depth).max().unwrap_or(0);
            format!(" level {} of {deepest} ", content.frames.0[row].depth)
        }
        Some(_) => format!(" {} of {} ", cursor.place() + 1, cursor.shown.len()),
        None => String::new(),
    };
    let rule = "─".repeat(usize::from(area.width).saturating_sub(place.width() + 1));
    canvas.line(area, 0).put(format!("{rule}{place}─").set_style(FAINT));
    for (number, line) in lines.into_iter().enumerate() {
        line.into_iter().fold(canvas.line(area, number + 1).skip(1), |pen, span| pen.put(span));
    }
}
