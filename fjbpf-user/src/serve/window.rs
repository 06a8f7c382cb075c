//! Some stretches of the run, analysed as if they were all of it. Nothing is kept from one window to the next.

use crate::analysis::Analysis;
use crate::event::{Begin, Event};
use crate::export::sums::Sums;
use crate::units::Nanos;

pub struct Window {
    pub analysis: Analysis,
    /// Empty unless they were asked for.
    pub sums: Sums,
    /// Since the Unix epoch.
    pub began: Nanos,
    start: Nanos,
}

impl Window {
    pub fn new(begin: &Begin, with_sums: bool) -> Self {
        let mut analysis = Analysis::default();
        analysis.profile.carries_on = true;
        analysis.profile.trace = with_sums.then(Vec::new);
        Self { analysis, sums: Sums::default(), began: begin.wall_clock, start: begin.time }
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.analysis.profile.size() + self.sums.size()
    }

    pub fn apply(&mut self, mut event: Event) {
        event.start_run_at(self.start);
        self.analysis.apply(event);
        let traced = self.analysis.profile.trace.iter_mut().flat_map(|trace| trace.drain(..));
        traced.for_each(|traced| self.sums.add(traced));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::events;

    #[test]
    fn a_spell_that_began_in_the_window_before_counts_whole() {
        let mut events = events(&[("c.ForkJoinPool.awaitWork", 1)]);
        events.iter_mut().for_each(|event| event.shift(5_000_000_000));
        let Event::Begin(begin) = events[0].clone() else { panic!() };
        let context =
            events.iter().find_map(|it| if let Event::Sample(it) = it { Some(it.context) } else { None });
        let (start, end) = (begin.time - Nanos::millis(15), begin.time + Nanos::millis(4));
        let state = crate::event::State::Asleep(context.unwrap());
        let tid = crate::units::Tid(42);
        events.push(Event::Spell(crate::event::Spell { tid, start, end, state, count: 1, thinned: None }));
        let mut window = Window::new(&begin, false);
        events.into_iter().for_each(|event| window.apply(event));
        let summary = window.analysis.outline(Default::default());
        let worker = summary.pools[0].workers.iter().find(|worker| worker.tid == tid).unwrap();
        assert_eq!(worker.idle_ns, Some(Nanos::millis(19)));
    }
}
