//! Sets apart what a JVM spent while it recompiled its code for the agent, so that findings can leave that out.
//!
//! Only a quarter second that is over is known to have gone on recompiling. So the running sums are read as the hooks
//! go in, and again after each such quarter second.

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::summary::{Load, Recompiling};

#[derive(Default)]
pub struct Mark {
    /// `None` unless the JVM has recompiled.
    time: Option<Recompiling>,
    at_start: Sums,
    at_end: Sums,
}

#[derive(Default)]
pub struct Sums {
    /// By the pool's id.
    pub pools: FxHashMap<u32, Load>,
    pub paused: Nanos,
    pub throttled: Nanos,
}

impl Mark {
    /// As the hooks first go in.
    pub fn start(&mut self, sums: Sums) {
        self.at_start = sums;
    }

    /// The JVM recompiled for `length`, up to `time`.
    pub fn extend(&mut self, time: Nanos, length: Nanos, sums: Sums) {
        let marked =
            self.time.get_or_insert(Recompiling { from_ns: time - length, ..Recompiling::default() });
        marked.total_ns += length;
        marked.to_ns = time;
        self.at_end = sums;
    }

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
