//! Adds up what each JVM did for itself.

use std::cmp::Reverse;

use fjbpf_common::frameworks::Meaning;
use fjbpf_common::kernel::JvmThreadKind;
use fjbpf_model::event::{self, Activity, ActivityKind, Gauges};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::gc::{self, Pause, Phases};
use super::memory::MemoryTotals;
use super::recompiling::Mark;
use crate::profile::catalog::ProcessIndex;
use crate::profile::observed::{Sampled, jvm_thread_kind};
use crate::profile::summary::{ClassInit, CpuLimit, JvmTimeline, Safepoints, Timed};
use crate::profile::timeline::{Merge, Steps, Timeline};

/// The most names of compiled methods and initialised classes that are kept. A large server has a fifth as many.
const MAX_NAMES: usize = 500_000;

#[derive(Default)]
pub struct Jvms(FxHashMap<ProcessIndex, JvmTotals>);

#[derive(Default)]
pub struct JvmTotals {
    pub collections: u64,
    pub phases: Phases,
    pub memory: MemoryTotals,
    activities: FxHashMap<(ActivityKind, String), Spent>,
    gauges: Timeline<Levels>,
    /// When they were first and last read.
    pub life: Option<(Nanos, Nanos)>,
    pub limit: Option<CpuLimit>,
    /// In GC pauses, including those that `phases` has yet to settle.
    pub paused: Nanos,
    pub counted: Option<Nanos>,
    /// When the JVM was recompiling for the agent, and what it spent then.
    pub mark: Mark,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    count: u64,
    total: Nanos,
    own: Nanos,
    /// The longest that any one of them took, without what was nested in it.
    longest_own: Nanos,
}

/// The highest of each within a step: heap used and committed, threads, and classes.
#[derive(Clone, Default)]
struct Levels([Option<u64>; 4]);

impl Merge for Levels {
    fn merge(&mut self, later: &Self) {
        for (level, other) in self.0.iter_mut().zip(later.0) {
            *level = other.max(*level);
        }
    }
}

impl Jvms {
    pub fn of(&mut self, process: ProcessIndex) -> &mut JvmTotals {
        self.0.entry(process).or_default()
    }

    pub fn get(&self, process: ProcessIndex) -> Option<&JvmTotals> {
        self.0.get(&process)
    }

    pub fn add_any_sample(&mut self, sampled: &Sampled) {
        if sampled.process.probes.safepoints && jvm_thread_kind(sampled.thread) == JvmThreadKind::GcWorker {
            let mut frames = sampled.stacks.leaf_to_root(sampled.situation.stack);
            let is_spinning = frames.any(|frame| frame.is(Meaning::GC_SPIN));
            self.of(sampled.situation.process).phases.add_sample(sampled.sample.time, is_spinning);
        }
    }

    /// All up to `time` has been reported.
    pub fn settle(&mut self, time: Nanos) {
        for jvm in self.0.values_mut() {
            jvm.phases.settle(time);
        }
    }
}

impl JvmTotals {
    pub fn add_activity(&mut self, Activity { kind, name, start, end, nested, earlier, .. }: Activity) {
        if kind == ActivityKind::Operation && gc::is_pause(&name) {
            self.paused += end - start;
            return self.phases.add_pause(Pause { name, start, end, continues: earlier.is_some() });
        }
        let mut key = (kind, name);
        if self.activities.len() >= MAX_NAMES
            && kind != ActivityKind::Safepoint
            && !self.activities.contains_key(&key)
        {
            key.1 = "(others)".into();
        }
        let spent = self.activities.entry(key).or_default();
        let own = end - start - nested;
        *spent = Spent {
            count: spent.count + u64::from(earlier.is_none()),
            total: spent.total + (end - start),
            own: spent.own + own,
            longest_own: spent.longest_own.max(earlier.unwrap_or_default() + own).min(spent.own + own),
        };
    }

    pub fn add_gauges(&mut self, time: Nanos, gauges: &Gauges) {
        self.life = Some((self.life.map_or(time, |(first, _)| first), time));
        self.gauges.at(time).merge(&Levels([
            // The JVM's counters read zero until its first collection, though no heap is empty.
            gauges.heap_used.filter(|used| *used > 0),
            gauges.heap_committed,
            gauges.threads,
            gauges.classes,
        ]));
    }

    pub fn add_limit(&mut self, more: &event::CpuLimit) {
        let limit = self.limit.get_or_insert_default();
        limit.cpus = more.cpus;
        limit.quota_cpus = more.quota.map(|quota| f64::from(quota) / 1000.0);
        if more.quota.is_some() {
            *limit.throttled_ns.get_or_insert_default() += more.throttled;
            let periods = limit.throttled_periods.get_or_insert_default();
            *periods = periods.saturating_add(more.throttled_periods);
        }
    }

    /// The longest first.
    fn of_kind(&self, wanted: ActivityKind) -> Vec<(&String, Spent)> {
        let of_kind = self.activities.iter().filter(|((kind, _), _)| *kind == wanted);
        let mut found: Vec<_> = of_kind.map(|((_, name), spent)| (name, *spent)).collect();
        found.sort_by_key(|(name, spent)| (Reverse(spent.own), *name));
        found
    }

    pub fn timed(&self, kind: ActivityKind) -> Vec<Timed> {
        let row = |(name, spent): (&String, Spent)| Timed {
            total_ns: spent.total,
            name: name.clone(),
            count: spent.count,
        };
        self.of_kind(kind).into_iter().map(row).collect()
    }

    pub fn safepoints(&self) -> Safepoints {
        let all = self.of_kind(ActivityKind::Safepoint).first().map(|(_, spent)| *spent).unwrap_or_default();
        Safepoints {
            total_ns: all.total,
            count: all.count,
            reaching_ns: all.own,
            max_reaching_ns: all.longest_own,
        }
    }

    pub fn class_inits(&self) -> Vec<ClassInit> {
        let row = |(class, spent): (&String, Spent)| ClassInit {
            self_ns: spent.own,
            total_ns: spent.total,
            class: class.clone(),
            count: spent.count,
        };
        self.of_kind(ActivityKind::ClassInit).into_iter().map(row).collect()
    }

    /// A level holds from one reading to the next.
    pub fn timeline(&self, steps: Steps) -> Option<JvmTimeline> {
        let levels = self.gauges.in_steps(steps);
        let last = levels.iter().rposition(|levels| levels.0 != [None; 4])?;
        let series = |which: usize| {
            let hold = |held: &mut Option<u64>, (step, levels): (usize, &Levels)| {
                *held = levels.0[which].or(*held).filter(|_| step <= last);
                Some(*held)
            };
            levels.iter().enumerate().scan(None, hold).collect()
        };
        Some(JvmTimeline {
            heap_used_bytes: series(0),
            heap_committed_bytes: series(1),
            threads: series(2),
            classes: series(3),
        })
    }
}
