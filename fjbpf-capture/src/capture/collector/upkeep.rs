//! Sees to it after each tick that the sampler still samples what it should.

use fjbpf_model::units::Nanos;

use super::Collector;
use crate::capture::history::History;
use crate::capture::raw_event::RawEvent;
use crate::kernel::{SideBand, now};

impl Collector {
    /// In the `period` up to `time`, `lost` samples found no room.
    pub(super) fn keep_sampling(&mut self, time: Nanos, period: Nanos, lost: u64) {
        let (before, kernel) = (self.kernel.sampler.events, &mut self.kernel);
        kernel.sampler.keep_to_budget(now(), period, lost);
        let has_new_cpus = kernel.follow_cpus(now());
        if has_new_cpus && self.is_system_or_cgroup {
            self.capture.history = History::new(SideBand::open(true).ok());
        }
        // A shortfall that the user has just been told of need not be found again.
        let is_explained = lost > 0 || !kernel.sampler.warnings.is_empty();
        let (sample_period, with_kernel, mut found) = (kernel.sampler.period(), kernel.has_ebpf(), None);
        for process in self.processes.by_pid.values_mut().filter(|process| process.subject.exited.is_none()) {
            if is_explained || found.is_some() {
                process.stacks.audit.restart();
            }
            found =
                found.or(process.stacks.check_samples(&process.subject, time, sample_period, with_kernel));
        }
        if let Some((name, discrepancy)) = found {
            kernel.heed(name.as_deref(), discrepancy);
        }
        if kernel.sampler.events != before {
            self.capture.raw_events.push(RawEvent::PerfEventsChanged(kernel.sampler.events));
        }
        self.pass_on_warnings();
    }

    pub(super) fn pass_on_warnings(&mut self) {
        for warning in self.kernel.sampler.warnings.drain(..) {
            self.capture.warn(warning);
        }
    }
}
