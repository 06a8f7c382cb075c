//! Adds up what each JVM did for itself.

use std::cmp::Reverse;

use fjbpf_common::kernel::Duty;
use rustc_hash::FxHashMap;

use super::gc::{self, Phases};
use super::recompiling::Mark;
use super::summary::{ClassInit, CpuLimit, CpuSplit, Jvm, JvmTimeline, Safepoints, ThreadCpu, Timed};
use super::timeline::{Merge, Steps, Timeline};
use super::{Measure, ProcessIndex, Profile, threads};
use crate::event::{self, Activity, ActivityKind, Gauges};
use crate::units::Nanos;

/// Of compiled methods and initialised classes. A large server has a fifth as many.
const MAX_NAMES: usize = 500_000;

#[derive(Default)]
pub struct JvmTotals {
    pub collections: u64,
    pub phases: Phases,
    activities: FxHashMap<(ActivityKind, String), Spent>,
    gauges: Timeline<Levels>,
    /// When they were first and last read.
    life: Option<(Nanos, Nanos)>,
    pub limit: Option<CpuLimit>,
    /// In GC pauses, including those that `phases` has yet to settle.
    pub paused: Nanos,
    pub counted: Option<Nanos>,
    pub mark: Mark,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    count: u64,
    total: Nanos,
    own: Nanos,
}

/// The highest of each within a step: heap used and committed, threads, and classes.
#[derive(Clone, Default)]
struct Levels([Option<u64>; 4]);

impl Merge for Levels {
    fn merge(&mut self, later: &Self) {
        self.0.iter_mut().zip(later.0).for_each(|(level, other)| *level = other.max(*level));
    }
}

impl JvmTotals {
    pub fn add_activity(&mut self, Activity { kind, name, start, end, nested, .. }: Activity) {
        if kind == ActivityKind::Operation && gc::is_pause(&name) {
            self.paused += end - start;
            return self.phases.add_pause(name, start, end);
        }
        let mut key = (kind, name);
        if self.activities.len() >= MAX_NAMES
            && kind != ActivityKind::Safepoint
            && !self.activities.contains_key(&key)
        {
            key.1 = "(others)".into();
        }
        let spent = self.activities.entry(key).or_default();
        *spent = Spent {
            count: spent.count + 1,
            total: spent.total + (end - start),
            own: spent.own + (end - start - nested),
        };
    }

    pub fn add_gauges(&mut self, time: Nanos, gauges: &Gauges) {
        self.life = Some((self.life.map_or(time, |(first, _)| first), time));
        self.gauges.at(time).merge(&Levels([
            gauges.heap_used,
            gauges.heap_committed,
            gauges.threads,
            gauges.classes,
        ]));
    }

    pub fn add_limit(&mut self, more: &event::CpuLimit) {
        let limit = self.limit.get_or_insert_default();
        (limit.cpus, limit.quota_cpus) = (more.cpus, more.quota.map(|quota| f64::from(quota) / 1000.0));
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

    fn timed(&self, kind: ActivityKind) -> Vec<Timed> {
        let row = |(name, spent): (&String, Spent)| Timed {
            total_ns: spent.total,
            name: name.clone(),
            count: spent.count,
        };
        self.of_kind(kind).into_iter().map(row).collect()
    }

    /// A level holds from one reading to the next.
    fn timeline(&self, steps: Steps) -> Option<JvmTimeline> {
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

impl Profile {
    pub(super) fn jvm_rows(&self, steps: Steps) -> Vec<Jvm> {
        let mut rows: Vec<_> =
            (0..self.processes.len()).filter_map(|index| self.jvm_row(ProcessIndex(index), steps)).collect();
        rows.sort_by_key(|jvm| jvm.pid);
        rows
    }

    fn jvm_row(&self, index: ProcessIndex, steps: Steps) -> Option<Jvm> {
        let (known, none) = (&self.processes[index.0], JvmTotals::default());
        let (version, probes) = (known.latest.jvm_version.clone()?, known.latest.probes);
        let totals = self.totals.jvms.get(&index).unwrap_or(&none);
        let thread_cpu = |index, cpu_ns| ThreadCpu {
            cpu_ns,
            tid: self.thread(index).1.tid,
            name: self.thread(index).1.name.clone(),
        };

        let has_accounts = self.has(Measure::OffCpu);
        let mut cpu = CpuSplit { kernel_ns: has_accounts.then_some(Nanos(0)), ..CpuSplit::default() };
        let (mut gc_workers, mut parks, mut life) = (Vec::new(), 0_u64, totals.life);
        for (thread, spent) in
            self.totals.threads.iter().filter(|(thread, _)| self.thread(**thread).0 == index)
        {
            let on_cpu = if has_accounts { spent.on_cpu() } else { spent.sampled };
            let duty = threads::duty(self.thread(*thread).1);
            match duty {
                Duty::Gc | Duty::GcWorker => cpu.gc_ns += on_cpu,
                Duty::Jit => cpu.jit_ns += on_cpu,
                Duty::Application => {
                    let in_kernel = on_cpu.scaled(spent.in_kernel.0 as f64 / spent.sampled.0.max(1) as f64);
                    cpu.kernel_ns.iter_mut().for_each(|time| *time += in_kernel);
                    cpu.application_ns += on_cpu - in_kernel;
                }
            }
            gc_workers.extend((duty == Duty::GcWorker).then(|| thread_cpu(*thread, on_cpu)));
            parks = parks.saturating_add(spent.times.as_ref().map_or(0, |times| times.parks));
            life = [life, spent.life].into_iter().flatten().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        }
        gc_workers.sort_by(ThreadCpu::order);

        let [pauses, concurrent] =
            totals.phases.rows(thread_cpu).map(|rows| probes.safepoints.then_some(rows));
        let stops =
            totals.of_kind(ActivityKind::Safepoint).first().map(|(_, spent)| *spent).unwrap_or_default();
        let class_init = |(class, spent): (&String, Spent)| ClassInit {
            self_ns: spent.own,
            total_ns: spent.total,
            class: class.clone(),
            count: spent.count,
        };

        Some(Jvm {
            pid: known.latest.pid,
            version,
            attached: known.ever_hooked,
            counted_ns: totals.counted,
            recompiling: totals.mark.row(),
            probes: probes.safepoints.then_some(if probes.usdt { "usdt" } else { "symbols" }),
            elapsed_ns: life.map(|(first, last)| (last - first).min(steps.duration)),
            jit_cpu_ns: Some(cpu.jit_ns),
            cpu,
            gc_count: probes.collections.then_some(totals.collections),
            gc_pause_ns: pauses.as_ref().map(|pauses| pauses.iter().map(|pause| pause.total_ns).sum()),
            pauses,
            concurrent,
            gc_workers,
            safepoints: probes.safepoints.then_some(Safepoints {
                total_ns: stops.total,
                count: stops.count,
                reaching_ns: stops.own,
            }),
            vm_operations: probes.safepoints.then(|| totals.timed(ActivityKind::Operation)),
            compilations: probes.compilations.then(|| totals.timed(ActivityKind::Compilation)),
            class_inits: probes
                .class_inits
                .then(|| totals.of_kind(ActivityKind::ClassInit).into_iter().map(class_init).collect()),
            park_calls: probes.parks.then_some(parks),
            timeline: totals.timeline(steps),
            graph: None,
        })
    }
}
