//! What the view is showing, and how keys change that.

use super::Start;
use super::keys::{Action, Mode};
use crate::profile::Measure;
use crate::profile::summary::Summary;
use crate::report::table::Table;
use crate::report::tables;
use crate::units::{Nanos, Pid};

/// A JVM's workers count as busy once they have used this much CPU.
const BUSY: Nanos = Nanos::millis(50);
/// JVMs have this long to show that, so that one question covers them all.
const ASK_AFTER: Nanos = Nanos::millis(1000);

pub struct View {
    pub summary: Option<Summary>,
    pub tables: Vec<Table>,
    pub tab: usize,
    pub measure: Measure,
    pub cursors: [Cursor; tables::TABS.len()],
    pub frozen: bool,
    /// The JVMs that the question on screen is about.
    pub offer: Vec<Pid>,
    may_attach: bool,
    asked: bool,
    help: bool,
}

#[derive(Default)]
pub struct Cursor {
    pub sort_column: usize,
    /// The selected row's key, so that the selection follows it as rows move.
    pub selected: Option<String>,
    pub first_shown: usize,
}

impl View {
    pub fn new(start: Start) -> Self {
        Self {
            summary: None,
            tables: tables::TABS.map(|table| table(&Summary::default())).into(),
            tab: start.tab,
            measure: start.measure,
            cursors: Default::default(),
            frozen: false,
            offer: Vec::new(),
            may_attach: start.offer_attach,
            asked: false,
            help: false,
        }
    }

    pub fn mode(&self) -> Mode {
        match self {
            Self { help: true, .. } => Mode::Help,
            _ if self.offer.is_empty() => Mode::Tables,
            _ => Mode::Asking,
        }
    }

    pub fn update(&mut self, summary: Summary) {
        self.tables = tables::TABS.map(|table| table(&summary)).into();
        (0..self.tables.len()).for_each(|tab| self.sort(tab));
        let is_time_to_ask = !self.asked && summary.duration_ns >= ASK_AFTER;
        self.summary = Some(summary);
        if is_time_to_ask {
            self.make_offer(BUSY);
        }
    }

    fn make_offer(&mut self, least_busy: Nanos) {
        let Some(summary) = self.summary.as_ref().filter(|_| self.may_attach) else { return };
        let is_busy = |pid: &Pid| {
            let workers = summary.pools.iter().filter(|pool| pool.pid == *pid).flat_map(|pool| &pool.workers);
            workers
                .filter_map(|worker| worker.on_cpu_ns)
                .reduce(|a, b| a + b)
                .is_some_and(|cpu| cpu >= least_busy)
        };
        self.offer =
            summary.jvms.iter().filter(|jvm| !jvm.attached).map(|jvm| jvm.pid).filter(is_busy).collect();
        self.asked |= !self.offer.is_empty();
    }

    pub fn take_offer(&mut self) -> Vec<Pid> {
        std::mem::take(&mut self.offer)
    }

    pub fn selected_row(&self) -> Option<usize> {
        let key = self.cursors[self.tab].selected.as_ref()?;
        self.tables[self.tab].rows.iter().position(|row| row.key == *key)
    }

    pub fn act(&mut self, action: Action) {
        match action {
            Action::Tab(tab) => self.tab = tab,
            Action::TurnTab(by) => {
                self.tab = (self.tab + self.tables.len()).wrapping_add_signed(by) % self.tables.len()
            }
            Action::Move(by) => {
                let rows = &self.tables[self.tab].rows;
                let to =
                    self.selected_row().map_or(by.max(1) as usize - 1, |row| row.saturating_add_signed(by));
                self.cursors[self.tab].selected = rows.get(to).or(rows.last()).map(|row| row.key.clone());
            }
            Action::Sort => {
                let column = &mut self.cursors[self.tab].sort_column;
                *column = (*column + 1) % self.tables[self.tab].columns.len();
                self.sort(self.tab);
            }
            Action::Freeze => self.frozen = !self.frozen,
            Action::Offer => self.make_offer(Nanos(0)),
            Action::Dismiss => self.offer.clear(),
            Action::Help => self.help = !self.help,
            // These act on more than the view.
            Action::Attach | Action::Measure | Action::Reset | Action::Redraw | Action::Quit => {}
        }
    }

    fn sort(&mut self, tab: usize) {
        let column = self.cursors[tab].sort_column;
        self.tables[tab].rows.sort_by(|a, b| b.cells[column].value().total_cmp(&a.cells[column].value()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile;

    #[test]
    fn the_selection_follows_its_row_when_the_order_changes() {
        let mut view = View::new(Start { tab: 0, measure: Measure::Cpu, offer_attach: false });
        view.update(profile(&[("M.a", 9), ("M.b", 5)]).summary(Measure::Cpu));
        [1, 1].into_iter().for_each(|by| view.act(Action::Move(by)));
        view.update(profile(&[("M.a", 9), ("M.b", 50)]).summary(Measure::Cpu));
        assert_eq!((view.selected_row(), &*view.tables[0].rows[0].name), (Some(0), "M.b"));
    }

    #[test]
    fn the_question_about_attaching_is_asked_once() {
        let observed = || {
            let mut summary = profile(&[("M.a", 1)]).summary(Measure::Cpu);
            summary.jvms[0].attached = false;
            summary
        };
        let mut view = View::new(Start { tab: 0, measure: Measure::Cpu, offer_attach: true });
        view.update(observed());
        assert_eq!(view.offer, [Pid(40)]);
        view.act(Action::Dismiss);
        view.update(observed());
        assert!(view.offer.is_empty());
    }
}
