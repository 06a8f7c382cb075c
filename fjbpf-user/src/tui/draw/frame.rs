//! Draws what surrounds every page: the header, the tabs, the breadcrumb and the footer.

use fjbpf_analysis::profile::{Frames, Measure};
use fjbpf_model::text::{clip, duration, printable, shorten};
use fjbpf_report::report::headline;
use fjbpf_report::report::table::Cell;
use ratatui::layout::Rect;
use ratatui::style::{Style, Styled};
use unicode_width::UnicodeWidthStr;

use super::canvas::Canvas;
use super::theme::{ACCENT, ALERT, FAINT, SELECTED, STRONG};
use crate::tui::keys::{self, Action, Mode};
use crate::tui::page::{Page, TABS};
use crate::tui::state::View;

const MAX_CRUMB: usize = 32;
const ARROW: &str = " › ";

pub fn header(canvas: &mut Canvas, area: Rect, view: &View) {
    let summary = view.figures().map(|figures| &figures.summary);
    let [target, quality] = summary.map_or_else(|| ["starting".into(), String::new()], headline);
    let state = match view.progress {
        Some(progress) if view.is_waiting() => format!(" reading {:.0}% ", progress * 100.0),
        _ if view.is_waiting() => " reading ".into(),
        _ if view.frozen.is_some() => " FROZEN ".into(),
        _ if summary.is_some_and(|summary| summary.truncated) => " TRUNCATED ".into(),
        _ => String::new(),
    };
    let mut pen = canvas.line(area, 0);
    pen.put(" fjbpf  ".set_style(ACCENT.bold()));
    // A long name gives way to the figures after it.
    let (name, figures) = target.split_at(target.rmatch_indices("   ").nth(1).map_or(0, |(at, _)| at));
    let name = clip(name, pen.room().saturating_sub(figures.width() + state.width() + 1));
    pen.put(name).put(figures).leave(state.width()).put(state.set_style(SELECTED.bold()));

    let has_lost = summary.is_some_and(|summary| summary.samples.lost + summary.events_lost > 0);
    let mut pen = canvas.line(area, 1);
    let is_tight = quality.width() >= pen.room();
    for part in quality.split("   ").filter(|part| !(is_tight && part.starts_with("samples"))) {
        let style = if has_lost && part.contains("lost") { ALERT } else { Style::new() };
        pen.skip(1).put(part.set_style(style)).skip(2);
    }
}

pub fn tabs(canvas: &mut Canvas, area: Rect, view: &View) {
    let findings = view.summary().and_then(|summary| summary.findings.as_ref()).map_or(0, Vec::len);
    let mut pen = canvas.line(area, 0);
    for (tab, (name, _)) in TABS.iter().enumerate() {
        let count = if tab == Page::FINDINGS.tab() && findings > 0 {
            format!(" ({findings})")
        } else {
            String::new()
        };
        let [number, rest] =
            if tab == view.page.tab() { [SELECTED.bold(); 2] } else { [ACCENT, Style::new()] };
        pen.button(format!(" {}", tab + 1).set_style(number), Some(Action::Tab(tab)));
        pen.button(format!(" {name}{count} ").set_style(rest), Some(Action::Tab(tab)));
    }
}

fn when(view: &View) -> String {
    let Some((part, figures)) = &view.shown else { return String::new() };
    let (from, length) = (figures.from, figures.summary.duration_ns);
    match (view.is_live, part.last, from.0) {
        (true, Some(last), _) => format!("last {:.0} s", last.seconds()),
        (true, None, 0) => "since the start".into(),
        (true, None, _) => format!("since {}", duration(from)),
        (false, _, 0) if length == view.length() => "whole recording".into(),
        (false, _, 0) => format!("first {}", duration(length)),
        (false, ..) => format!("{} to {}", duration(from), duration(from + length)),
    }
}

pub fn breadcrumb(canvas: &mut Canvas, area: Rect, view: &View) {
    let steps = view.trail.steps().iter().map(|step| shorten(&step.label, MAX_CRUMB).into_owned());
    let mut crumbs: Vec<_> = ["All".into()].into_iter().chain(steps).enumerate().collect();
    let share = view.narrowed.as_ref().and_then(|it| it.share).filter(|_| !view.trail.terms().is_empty());
    let mut tail = share.map(|share| format!("  {}", Cell::Share(share).text())).unwrap_or_default();
    if !view.cursor.find.is_empty() {
        tail += &format!("  /{}", clip(&printable(&view.cursor.find), MAX_CRUMB));
    }
    let (mut pen, when) = (canvas.line(area, 0), when(view));
    let room = pen.room().saturating_sub(tail.width() + when.width() + 4);
    while crumbs.len() > 1 && crumbs.iter().map(|(_, it)| it.width() + ARROW.width()).sum::<usize>() > room {
        crumbs.remove(0);
    }
    pen.skip(1);
    if let Some(hidden) = crumbs[0].0.checked_sub(1) {
        pen.button("…", Some(Action::BackTo(hidden)));
    }
    for (len, crumb) in crumbs {
        let style = if len == view.trail.steps().len() { STRONG } else { Style::new() };
        pen.put(if len > 0 { ARROW } else { "" }.set_style(FAINT))
            .button(crumb.set_style(style), Some(Action::BackTo(len)));
    }
    pen.put(tail.set_style(ACCENT)).leave(when.width() + 1).button(when, Some(Action::Time));
}

pub fn pages(canvas: &mut Canvas, area: Rect, view: &View) {
    canvas.line(area, 0).put("─".repeat(area.width.into()).set_style(FAINT));
    let mut pen = canvas.line(area, 0);
    for page in view.pages().into_iter().filter(|page| !page.name().is_empty()) {
        let style = if page == view.page { ACCENT.bold().not_dim() } else { Style::new().not_dim() };
        let name =
            if page == view.page { format!("[{}]", page.name()) } else { format!(" {} ", page.name()) };
        pen.skip(1).button(name.set_style(style), Some(Action::Page(page)));
    }
    if view.page.weighs_stacks() {
        let measure = match view.measure {
            Measure::Cpu => " CPU ",
            Measure::OffCpu => " OFF CPU ",
            Measure::Wall => " WALL ",
            Measure::Alloc => " EST. ALLOCATION ",
            Measure::Live => " EST. ALIVE ",
            Measure::NativeMemory => " EST. UNFREED ",
        };
        let showing = view.showing();
        let choices = [
            (showing.folds_pool, "folded ", Action::Fold),
            (showing.frames == Frames::All, "native ", Action::Native),
            (showing.with_idle, "idle ", Action::Idle),
        ];
        let choices = choices.into_iter().filter(|(is_on, ..)| *is_on);
        pen.leave(measure.width() + choices.clone().map(|(_, word, _)| word.width()).sum::<usize>() + 1)
            .button(measure.set_style(STRONG.not_dim()), Some(Action::Measure));
        for (_, word, action) in choices {
            pen.button(word.set_style(Style::new().not_dim()), Some(action));
        }
    }
}

pub fn footer(canvas: &mut Canvas, area: Rect, mode: Mode) {
    let mut entries: Vec<_> = keys::in_mode(mode).filter_map(|it| Some((it.brief?, it.keys[0]))).collect();
    // While the question is up, it has Enter and Esc.
    entries.retain(|(_, (key, action))| keys::action((*key).into(), mode) == Some(*action));
    let mut pen = canvas.line(area, 0);
    while entries.len() > 2
        && entries.iter().map(|((key, word), _)| key.width() + word.width() + 3).sum::<usize>() > pen.room()
    {
        entries.remove(entries.len() - 3);
    }
    for ((key, word), (_, action)) in entries {
        pen.skip(1)
            .button(key.set_style(ACCENT.bold()), Some(action))
            .button(format!(" {word}"), Some(action))
            .skip(1);
    }
}
