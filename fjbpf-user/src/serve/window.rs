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
        analysis.profile.trace = with_sums.then(Vec::new);
        Self { analysis, sums: Sums::default(), began: begin.wall_clock, start: begin.time }
    }

    pub fn apply(&mut self, mut event: Event) {
        event.start_run_at(self.start);
        event.without_task_log().into_iter().for_each(|event| self.analysis.apply(event));
        let traced = self.analysis.profile.trace.iter_mut().flat_map(|trace| trace.drain(..));
        traced.for_each(|traced| self.sums.add(traced));
    }
}
