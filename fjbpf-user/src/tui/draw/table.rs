//! Draws a page's table in the room that there is.

use fjbpf_model::text::{duration, printable, wrap};
use ratatui::layout::Rect;
use ratatui::style::Styled;
use unicode_width::UnicodeWidthStr;

use super::canvas::Canvas;
use super::columns::{Columns, GAP};
use super::theme::{FAINT, STRONG};
use super::{below, graphics};
use crate::tui::cursor::Cursor;
use crate::tui::keys::Action;
use crate::tui::pages::Content;
use crate::tui::state::View;

pub fn draw(canvas: &mut Canvas, area: Rect, view: &mut View) {
    let span = view
        .figures()
        .map(|it| [it.from, it.from + it.summary.duration_ns].map(duration))
        .unwrap_or_default();
    let View { content, cursor, .. } = view;
    let (width, lead) = (usize::from(area.width.saturating_sub(2)), &content.table.lead);
    let room = if cursor.shown.is_empty() { area.height } else { area.height.saturating_sub(4) };
    let mut lines: Vec<_> = lead.iter().flat_map(|line| wrap(line, width)).take(room.into()).collect();
    if cursor.shown.is_empty() {
        let why = match content.table.rows.is_empty() {
            true => content.table.if_empty.into(),
            false => format!("No name here holds \"{}\". Esc shows them all.", printable(&cursor.find)),
        };
        lines.extend([String::new()].into_iter().chain(wrap(&why, width)));
    }
    for (line, text) in lines.iter().enumerate() {
        canvas.line(area, line).skip(1).put(&**text);
    }
    let below = |area: Rect, lines: usize| {
        let lines = lines.min(area.height.into()) as u16;
        Rect { y: area.y + lines, height: area.height - lines, ..area }
    };
    let area = below(area, lines.len());
    rows(canvas, area, content, cursor, true, &span);

    let area = below(area, cursor.shown.len() + 2);
    if let Some(second) = content.second.as_ref().filter(|it| area.height >= 4 && !it.table.rows.is_empty()) {
        let mut cursor = Cursor::sorted_by(Some(0));
        cursor.arrange(second);
        let lines = (cursor.shown.len() + 1).min(usize::from(area.height) - 1);
        rows(canvas, Rect { height: lines as u16, ..area }, second, &mut cursor, false, &span);
        let legend = below::legend();
        let legend_width = legend.iter().map(|span| span.width()).sum();
        legend.into_iter().fold(canvas.line(area, lines).leave(legend_width), |pen, span| pen.put(span));
    }
}

/// Only the active table has a selection, and takes clicks.
fn rows(
    canvas: &mut Canvas,
    area: Rect,
    content: &Content,
    cursor: &mut Cursor,
    is_active: bool,
    span: &[String; 2],
) {
    let Some(selected) = cursor.selected() else { return };
    let (columns, height) =
        (Columns::fitting(content, cursor, area.width.into()), usize::from(area.height).saturating_sub(1));
    let first = cursor.reveal(cursor.place(), cursor.shown.len(), height);
    let fullest = graphics::fullest(&content.matrix, columns.graphic);
    let mut pen = canvas.line(area, 0);
    columns.headings(pen.skip(1), content, cursor, is_active);
    if columns.graphic > 0 && content.matrix.is_empty() {
        pen.skip(GAP)
            .put(span[0].replace("0 ns", "0").set_style(FAINT))
            .leave(span[1].width() + 1)
            .put(span[1].clone().set_style(FAINT));
    } else if columns.graphic > 0 {
        pen.skip(GAP).put("VICTIMS".set_style(STRONG));
    }
    let mut shown: Vec<_> = cursor.shown.iter().copied().skip(first).take(height).collect();
    // The row that heads a group stays at the top while its members scroll under it.
    if let Some(top) = shown.first_mut().filter(|top| **top != selected && content.has_groups()) {
        let group = content.standing(*top).0;
        *top = cursor.shown.iter().copied().find(|row| content.standing(*row).0 == group).unwrap_or(*top);
    }
    for (line, index) in shown.into_iter().enumerate() {
        let mut pen = canvas.line(area, line + 1);
        columns.row(
            pen.skip(1),
            content,
            index,
            is_active && index == selected,
            is_active.then_some(Action::Pick(index)),
        );
        if let Some(strip) = &content.table.rows[index].strip {
            graphics::timeline(pen.skip(GAP), strip, columns.graphic);
        } else if let Some(row) = content.matrix.get(index) {
            graphics::matrix(pen.skip(GAP), row, fullest, columns.graphic);
        }
    }
}
