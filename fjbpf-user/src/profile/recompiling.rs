//! Sets apart what a JVM spent while it recompiled its code for the agent, so that findings can leave that out.
//!
//! Only a quarter second that is over is known to have gone on recompiling. So the running sums are read as the hooks
//! go in, and again after each such quarter second.

use rustc_hash::FxHashMap;

use super::summary::{Load, Recompiling};
use super::{Measure, ProcessIndex, Profile};
use crate::event::HookedTime;
use crate::units::Nanos;

#[derive(Default)]
pub struct Mark {
    /// `None` unless the JVM has recompiled.
    time: Option<Recompiling>,
    at_start: Sums,
    at_end: Sums,
}

#[derive(Default)]
struct Sums {
    /// By the pool's id.
    pools: FxHashMap<u32, Load>,
    paused: Nanos,
    throttled: Nanos,
}

impl Mark {
    pub fn row(&self) -> Option<Recompiling> {
        let Self { at_start, at_end, .. } = self;
        let (paused, throttled) = (at_end.paused - at_start.paused, at_end.throttled - at_start.throttled);
        Some(Recompiling { paused, throttled, ..self.time? })
    }

    pub fn load_of(&self, pool: u32) -> Load {
        let [at_start, at_end] =
            [&self.at_start, &self.at_end].map(|sums| sums.pools.get(&pool).copied().unwrap_or_default());
        at_end - at_start
    }
}

impl Profile {
    pub(super) fn note_first_hooks(&mut self, process: ProcessIndex) {
        let at_start = self.sums(process);
        self.totals.jvms.entry(process).or_default().mark.at_start = at_start;
    }

    pub(super) fn add_hooked_time(&mut self, more: &HookedTime) -> Option<()> {
        let (process, time) = (*self.stretch.processes.get(&more.pid)?, self.offset(more.time));
        let at_end = (more.recompiling > Nanos(0)).then(|| self.sums(process));
        let jvm = self.totals.jvms.entry(process).or_default();
        *jvm.counted.get_or_insert_default() += more.counted;
        if let Some(at_end) = at_end {
            let first = Recompiling { from_ns: time - more.recompiling, ..Recompiling::default() };
            let marked = jvm.mark.time.get_or_insert(first);
            marked.total_ns += more.recompiling;
            marked.to_ns = time;
            jvm.mark.at_end = at_end;
        }
        Some(())
    }

    fn sums(&self, process: ProcessIndex) -> Sums {
        let mut sums = Sums::default();
        if let Some(jvm) = self.totals.jvms.get(&process) {
            sums.paused = jvm.paused;
            sums.throttled = jvm.limit.and_then(|limit| limit.throttled_ns).unwrap_or_default();
        }
        for (thread, spent) in &self.totals.threads {
            let Some((_, pool)) = self.pool_of(*thread).filter(|(its, _)| *its == process) else { continue };
            let load = sums.pools.entry(pool).or_default();
            load.scheduling += spent.scheduling;
            load.work += spent.tasks.values().copied().sum();
            load.scanning += spent.scanning().unwrap_or_default();
            load.on_cpu += if self.has(Measure::OffCpu) { spent.on_cpu() } else { spent.sampled };
            load.runnable += spent.times.as_ref().map_or(Nanos(0), |times| times.runnable);
        }
        sums
    }
}
