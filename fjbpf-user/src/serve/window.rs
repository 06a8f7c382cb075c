//! Analyses some chunks of the run as if they were all of it. Nothing is kept from one window to the next.

use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::trace::Traced;
use fjbpf_model::event::{Begin, Event};
use fjbpf_model::units::Nanos;
use fjbpf_report::export::sums::Sums;

pub struct Window {
    pub analysis: Analysis,
    /// Empty unless they were asked for.
    pub sums: Sums,
    /// Since the Unix epoch.
    pub began: Nanos,
    /// By the clock of the events.
    pub start: Nanos,
}

impl Window {
    pub fn new(begin: &Begin, with_sums: bool) -> Self {
        let mut analysis = Analysis::default();
        analysis.profile.continue_earlier_one();
        if with_sums {
            analysis.profile.keep_trace();
        }
        Self { analysis, sums: Sums::default(), began: begin.wall_clock, start: begin.time }
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        self.analysis.profile.size() + self.sums.size()
    }

    pub fn apply(&mut self, mut event: Event) {
        event.start_run_at(self.start);
        self.analysis.apply(event);
        self.sum_up();
    }

    /// Adds what the processes hold at its end.
    pub fn finish(mut self) -> Self {
        self.analysis.profile.finish_trace();
        self.sum_up();
        self
    }

    fn sum_up(&mut self) {
        for traced in self.analysis.profile.take_trace() {
            // No profile that is sent has the wall clock.
            if matches!(traced, Traced::Stack { measure, .. } if measure != Measure::Wall) {
                self.sums.add(traced);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn an_interval_that_began_in_the_window_before_counts_whole() {
        let mut events = events(&[("c.ForkJoinPool.awaitWork", 1)]);
        for event in events.iter_mut() {
            event.shift(5_000_000_000);
        }
        let Event::Begin(begin) = events[0].clone() else { panic!() };
        let context =
            events.iter().find_map(|it| if let Event::Sample(it) = it { Some(it.context) } else { None });
        let (start, end) = (begin.time - Nanos::millis(15), begin.time + Nanos::millis(4));
        let state = fjbpf_model::event::State::Asleep(context.unwrap());
        let tid = fjbpf_model::units::Tid(42);
        events.push(Event::StateInterval(fjbpf_model::event::StateInterval {
            tid,
            start,
            end,
            state,
            count: 1,
            aggregated: None,
            ends_unwoken: false,
            waker: None,
        }));
        let mut window = Window::new(&begin, false);
        for event in events {
            window.apply(event);
        }
        let summary = window.analysis.outline(Default::default());
        let worker = summary.pools[0].workers.iter().find(|worker| worker.tid == tid).unwrap();
        assert_eq!(worker.idle_ns, Some(Nanos::millis(19)));
    }
}
