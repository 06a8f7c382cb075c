//! Moves among pages, and up and down the trail.

use fjbpf_analysis::profile::summary::Executor;
use fjbpf_analysis::profile::{Measure, Pattern, Runtime, Term, ThreadSet};
use fjbpf_model::text::{duration, printable, without_packages};
use fjbpf_report::report::table::{About, Place};

use super::View;
use crate::tui::cursor::Cursor;
use crate::tui::feed::Threads;
use crate::tui::page::Page;
use crate::tui::trail::{Effect, Step};

impl View {
    /// Makes a change of page or of trail, with all that follows from it.
    pub(super) fn go(&mut self, change: impl FnOnce(&mut Self) -> Page) {
        let basis = |view: &Self| (view.showing(), view.trail.terms());
        let (before, depth, left) = (basis(self), self.trail.steps().len(), self.cursor.clone());
        self.cursors.insert((depth, self.page), left);
        self.page = change(self);
        if self.page == Page::Callers && self.trail.method().is_none() {
            self.page = Page::METHODS;
        }
        let depth = self.trail.steps().len();
        self.cursors.retain(|(its, _), _| *its <= depth);
        let nearest =
            (0..=depth).rev().find_map(|its| Some((its, self.cursors.get(&(its, self.page))?.clone())));
        self.cursor = nearest.map_or(Cursor::sorted_by(self.page.order()), |(its, mut cursor)| {
            (its < depth).then(|| cursor.restart());
            cursor
        });
        if basis(self) == before { self.lay_out() } else { self.narrow() }
    }

    pub(super) fn show_page(&mut self, page: Page) {
        self.last_pages[page.tab()] = Some(page);
        self.go(|view| {
            if !page.shares_zoom(view.page) {
                view.trail.drop_zooms();
            }
            page
        });
    }

    pub(super) fn show_tab(&mut self, tab: usize) {
        let is_offered = |page: &Page| page.is_offered(self.figures(), self.trail.opened());
        // A service may have executors and no fork/join pool.
        let has_no_pool = self.summary().is_some_and(|summary| summary.pools.is_empty());
        let executors = Some(Page::EXECUTORS).filter(|page| has_no_pool && page.tab() == tab);
        let page =
            self.last_pages[tab].into_iter().chain(executors).chain(Page::of_tab(tab)).find(is_offered);
        if let Some(page) = page.filter(|_| tab != self.page.tab()) {
            self.show_page(page);
        }
    }

    pub(super) fn step(&mut self, label: &str, effect: Effect, page: Page) {
        let is_repeated =
            matches!(effect, Effect::Narrow(_) | Effect::Threads(..)) && self.trail.has(&effect);
        if is_repeated {
            return self.show_page(page);
        }
        self.go(|view| {
            if !page.shares_zoom(view.page) && !matches!(effect, Effect::Method { .. }) {
                view.trail.drop_zooms();
            }
            let origin = (page != view.page).then_some(view.page);
            view.trail.push(Step { label: printable(label).into(), effect, origin });
            page
        });
    }

    pub(super) fn open(&mut self, wants_callers: bool) {
        let Some((row, (label, effect, page))) = self.cursor.selected().zip(self.destination(wants_callers))
        else {
            return;
        };
        self.cursor.select(&self.content, row);
        let measure = match &self.content.table.rows[row].about {
            About::Place(place) => Some(place.measure),
            About::Call(_) if self.summary().is_some_and(|it| it.blocking.is_some()) => Some(Measure::Wall),
            _ => self.page.lists_waits().then_some(Measure::OffCpu),
        };
        self.step(&label, effect, page);
        if let Some(measure) = measure {
            self.weigh_by(measure);
        }
    }

    /// The step that the selected row leads to, with its label and its page. Some rows lead nowhere.
    fn destination(&self, wants_callers: bool) -> Option<(String, Effect, Page)> {
        let (row, summary) = (self.cursor.selected()?, self.summary()?);
        let pool = |pid, id| summary.pools.iter().find(|it| (it.pid, it.id) == (pid, id));
        let is_selected =
            |it: &Runtime| self.content.table.rows[row].about == About::Method(it.name().into());
        if let Some(runtime) = Runtime::ALL.into_iter().find(is_selected) {
            let page = if self.page.is_tree() { self.page } else { Page::METHODS };
            return Some((runtime.name().into(), Effect::Narrow(vec![Term::Runtime(runtime)]), page));
        }
        Some(match self.content.table.rows[row].about.clone() {
            About::Method(name) if self.page.is_tree() && !wants_callers => {
                let path = self.content.frames.path(row, self.trail.zoom());
                (
                    format!("zoom {}", without_packages(&name)),
                    Effect::Zoom(Some(path).filter(|_| row > 0)?),
                    self.page,
                )
            }
            About::Method(name) if self.trail.method().is_some_and(|(known, _)| known == name) => {
                match self.page {
                    Page::Callers if wants_callers => return None,
                    Page::Callers => ("call tree".into(), Effect::None, Page::Tree),
                    _ => ("callers and callees".into(), Effect::None, Page::Callers),
                }
            }
            About::Method(name) => (
                without_packages(&name).into(),
                Effect::Method { name, folded: self.is_folded() },
                Page::Callers,
            ),
            _ if wants_callers => return None,
            About::Process(pid) => {
                let page =
                    if summary.pools.iter().any(|it| it.pid == pid) { Page::TIMELINE } else { Page::METHODS };
                (
                    format!("{} {pid}", summary.process_name(pid)),
                    Effect::Narrow(vec![Term::Processes(vec![pid])]),
                    page,
                )
            }
            About::Pool(pid, id) => (
                pool(pid, id)?.name.clone(),
                Effect::Narrow(vec![Term::Processes(vec![pid]), Term::Pool(id)]),
                Page::TASKS,
            ),
            About::Overhead(pid, id) => (
                format!("{} (overhead)", pool(pid, id)?.name),
                Effect::Narrow(vec![Term::Processes(vec![pid]), Term::Pool(id), Term::PoolCode]),
                Page::METHODS,
            ),
            About::Worker(pid, id, tid) => (
                pool(pid, id)?.workers.iter().find(|it| it.tid == tid)?.name.clone(),
                Effect::Threads(pid, Threads::One(tid)),
                Page::TASKS,
            ),
            About::Task(pid, name) => {
                let label = without_packages(&name).into();
                let terms = vec![Term::Processes(vec![pid]), Term::Tasks(vec![Pattern::Exact(name)])];
                (label, Effect::Narrow(terms), Page::METHODS)
            }
            About::Blocked(pid, task, site) => {
                let label = format!(
                    "{} at {}",
                    site.wait.name(),
                    without_packages(site.place.as_deref().unwrap_or("?"))
                );
                (
                    label,
                    Effect::Narrow(vec![Term::Processes(vec![pid]), Term::Blocked { task, site }]),
                    Page::Tree,
                )
            }
            About::Threads(pid, set) => {
                // Only the agent tells an executor's tasks apart.
                let is_timed = |it: &Executor| {
                    it.pid == pid
                        && it.rejected.is_some()
                        && matches!(&set, ThreadSet::Executor(key) if key.name == it.name)
                };
                let page = if summary.executors.iter().flatten().any(is_timed) {
                    Page::TASKS
                } else {
                    Page::METHODS
                };
                (self.content.table.rows[row].name.clone(), Effect::Threads(pid, Threads::Set(set)), page)
            }
            About::Lock(name) => (self.content.table.rows[row].name.clone(), Effect::Lock(name), Page::Lock),
            About::Place(Place { pid, task, frame, .. }) => {
                let method = frame
                    .rsplit_once(':')
                    .filter(|(_, line)| line.parse::<u32>().is_ok())
                    .map_or(&*frame, |(method, _)| method);
                let terms = [Term::Processes(vec![pid]), Term::With(vec![Pattern::Exact(method.into())])];
                let task = task.map(|task| Term::Tasks(vec![Pattern::Exact(task)]));
                (
                    without_packages(method).into(),
                    Effect::Narrow(terms.into_iter().chain(task).collect()),
                    Page::Tree,
                )
            }
            About::Call(call) => {
                let label = format!(
                    "{} for {} on {}",
                    without_packages(&call.method),
                    duration(call.range.1 - call.range.0),
                    call.thread
                );
                (label, Effect::Call(call), Page::Tree)
            }
            About::Nothing => return None,
        })
    }

    /// Other rows matter under another measure, so the selection starts again.
    pub(super) fn weigh_by(&mut self, measure: Measure) {
        self.go(|view| {
            view.measure = measure;
            if view.page.weighs_stacks() { view.page } else { Page::METHODS }
        });
        self.cursor.unselect();
        self.cursor.arrange(&self.content);
    }

    pub(super) fn back(&mut self) {
        match self.trail.steps().len().checked_sub(1) {
            _ if !self.cursor.find.is_empty() => self.find(String::new()),
            Some(len) => self.go(|view| view.trail.truncate(len).unwrap_or(view.page)),
            None => self.warnings_read = self.summary().map_or(0, |summary| summary.warnings.len()),
        }
    }
}
