//! Draws the view, and notes what a click on each part of it means.

mod below;
mod canvas;
mod columns;
mod flame;
mod frame;
mod graphics;
mod help;
mod table;
mod theme;

use canvas::Canvas;
pub use canvas::Hits;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::Color;

use super::state::View;

pub fn view(buffer: &mut Buffer, view: &mut View, has_colour: bool) -> Hits {
    let (area, mut canvas) = (buffer.area, Canvas { buffer, hits: Hits::default() });
    let [head, rest, foot] = Layout::vertical([Length(2), Fill(1), Length(1)]).areas(area);
    frame::header(&mut canvas, head, view);
    if view.help.is_some() {
        help::draw(&mut canvas, rest, view);
    } else {
        let [tabs, trail, pages, rest] =
            Layout::vertical([Length(1), Length(1), Length(1), Fill(1)]).areas(rest);
        view.resize(area.width.into(), rest.height.into());
        let lines = below::lines(view, rest);
        let height = (lines.len() as u16 + u16::from(!lines.is_empty())).min(rest.height * 2 / 3);
        let [body, notes] = Layout::vertical([Fill(1), Length(height)]).areas(rest);
        frame::tabs(&mut canvas, tabs, view);
        frame::breadcrumb(&mut canvas, trail, view);
        frame::pages(&mut canvas, pages, view);
        if view.content.is_flame && !view.content.table.rows.is_empty() {
            flame::draw(&mut canvas, body, view);
        } else {
            table::draw(&mut canvas, body, view);
        }
        below::draw(&mut canvas, notes, lines, view);
    }
    frame::footer(&mut canvas, foot, view.mode());
    for cell in canvas.buffer.content.iter_mut().filter(|_| !has_colour) {
        cell.fg = Color::Reset;
        cell.bg = Color::Reset;
    }
    canvas.hits
}
