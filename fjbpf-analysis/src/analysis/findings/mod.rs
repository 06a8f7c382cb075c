//! Turns a summary's figures into advice. Each kind of finding is one function, which holds its own thresholds.

mod capacity;
mod memory;
mod overhead;
mod waiting;

use fjbpf_model::units::Nanos;

use crate::profile::summary::{Finding, Jvm, Load, Pool, Summary, Task, Worker};

/// A pool that has had less than this to do says too little.
const LEAST_BUSY: Nanos = Nanos::millis(100);

/// All but the first need the scheduler's events.
const OF_POOLS: [fn(&Case) -> Option<Finding>; 8] = [
    overhead::too_fine,
    overhead::churn,
    capacity::idle_workers,
    capacity::oversubscribed,
    waiting::blocking,
    waiting::compensation,
    waiting::starved_submissions,
    waiting::pinned,
];

/// The worst first.
pub fn find(summary: &Summary) -> Vec<Finding> {
    let (mut found, rules) = (Vec::new(), if summary.ebpf { &OF_POOLS[..] } else { &OF_POOLS[..1] });
    for jvm in &summary.jvms {
        let cases =
            summary.pools.iter().filter(|pool| pool.pid == jvm.pid).map(|pool| Case { summary, jvm, pool });
        found.extend(
            cases
                .filter(|case| case.busy() >= LEAST_BUSY)
                .flat_map(|case| rules.iter().filter_map(move |rule| rule(&case))),
        );
        found.extend(
            [memory::gc_bound(summary, jvm), memory::gc_imbalance(jvm), capacity::long_span(summary, jvm)]
                .into_iter()
                .flatten(),
        );
    }
    found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    found
}

/// One pool, in its JVM.
struct Case<'a> {
    summary: &'a Summary,
    jvm: &'a Jvm,
    pool: &'a Pool,
}

impl<'a> Case<'a> {
    fn workers(&self) -> impl Iterator<Item = &'a Worker> {
        self.pool.workers.iter().filter(|worker| !worker.helper)
    }

    fn sum(&self, part: fn(&Worker) -> Option<Nanos>) -> Nanos {
        self.workers().filter_map(part).sum()
    }

    /// The workers' time with something to do.
    fn busy(&self) -> Nanos {
        self.on_cpu() + self.sum(|it| it.runnable_ns) + self.sum(|it| it.blocked_ns)
    }

    fn on_cpu(&self) -> Nanos {
        let sampled = || self.pool.overhead_ns + self.pool.tasks.iter().map(|it| it.cpu_ns).sum();
        if self.summary.ebpf { self.sum(|it| it.on_cpu_ns) } else { sampled() }
    }

    /// Without the time in which the JVM recompiled for the agent, since fjbpf caused that.
    fn load(&self) -> Load {
        let whole = Load {
            scheduling: self.pool.scheduling_ns,
            work: self.pool.tasks.iter().map(|it| it.cpu_ns).sum(),
            scanning: self.sum(|it| it.scanning_ns),
            on_cpu: self.on_cpu(),
            runnable: self.sum(|it| it.runnable_ns),
        };
        whole - self.pool.while_recompiling
    }

    fn most_workers(&self) -> u32 {
        self.pool.most_workers.unwrap_or(self.workers().count() as u32)
    }

    /// How many workers there were in each step.
    fn live(&self) -> &'a [u32] {
        self.pool.timeline.workers.as_deref().unwrap_or_default()
    }

    /// The types that ran in this pool, with their sampled time there, most first.
    fn tasks(&self) -> impl Iterator<Item = (&'a Task, Nanos)> {
        let (all, pid) = (&self.summary.tasks, self.pool.pid);
        let task = move |name: &str| all.iter().find(|task| task.pid == pid && task.name == name);
        self.pool.tasks.iter().take(20).filter_map(move |share| Some((task(&share.name)?, share.cpu_ns)))
    }

    /// The name of the pool's main task type, or else of the pool itself.
    fn subject(&self) -> String {
        self.tasks().next().map_or(&self.pool.name, |(task, _)| &task.name).clone()
    }

    /// The CPUs that the process can have, in whole or in part.
    fn cpus(&self) -> Option<f64> {
        self.pool.cpu_limit.map(|limit| limit.quota_cpus.unwrap_or(f64::MAX).min(limit.cpus.into()))
    }

    /// How many workers could run at once in a step of the timeline.
    fn width_at(&self, step: usize) -> f64 {
        let then = self.pool.timeline.parallelism.as_ref().and_then(|all| all.get(step).copied());
        let parallelism = then.or(self.pool.parallelism).unwrap_or(self.most_workers());
        f64::from(parallelism).min(self.cpus().unwrap_or(f64::MAX))
    }

    /// The most that could at any time.
    fn width(&self) -> f64 {
        let parallelism = self.most_parallelism().unwrap_or(self.most_workers());
        f64::from(parallelism).min(self.cpus().unwrap_or(f64::MAX))
    }

    fn most_parallelism(&self) -> Option<u32> {
        self.pool.parallelism_range().map(|(_, most)| most)
    }

    /// For how much of the profile its JVM was alive.
    fn life(&self) -> Nanos {
        self.summary.life(self.pool.pid)
    }

    fn finding(
        &self,
        kind: &'static str,
        subject: String,
        weight: f64,
        evidence: String,
        advice: String,
    ) -> Option<Finding> {
        Some(Finding { kind, subject, evidence, advice, pid: self.pool.pid, weight: weight.min(1.0) })
    }

    /// For each step of the timeline, how many threads were in these states on average.
    fn mean_in(
        &self,
        threads: &[&Worker],
        states: fn(&crate::profile::summary::WorkerTimeline, usize) -> Nanos,
    ) -> Vec<f64> {
        let mean = |step| {
            threads.iter().filter_map(|it| it.timeline.as_ref()).map(|it| states(it, step)).sum::<Nanos>()
        };
        (0..self.live().len()).map(|step| share(mean(step), self.summary.step_ns)).collect()
    }
}

fn share(part: Nanos, whole: Nanos) -> f64 {
    part.0 as f64 / whole.0.max(1) as f64
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// One of 2, 5, 10, 20, 50 and so on.
fn roughly(factor: f64) -> u64 {
    let steps = (0..12).flat_map(|power| [2, 5, 10].map(|digit| digit * 10_u64.pow(power)));
    steps
        .min_by(|a, b| (*a as f64 / factor).ln().abs().total_cmp(&(*b as f64 / factor).ln().abs()))
        .unwrap_or(2)
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::{CpuLimit, Event, HookedTime, ThreadTimes};
    use fjbpf_model::testing::events;
    use fjbpf_model::units::{Nanos, Pid, Tid};

    use crate::analysis::Analysis;
    use crate::profile::Measure;

    /// Three more seconds of a run. In the one that is `starved`, the workers mostly wait for a CPU.
    fn is_oversubscribed(starved: u64, recompiling: Option<u64>) -> bool {
        let (mut analysis, pid, second) = (Analysis::default(), Pid(40), Nanos::millis(1000));
        for event in events(&[]) {
            analysis.apply(event);
        }
        for which in 2..5 {
            let (time, none) = (Nanos::millis(1000 * which), Nanos(0));
            let [on_cpu, runnable] =
                if which == starved { [100, 9000] } else { [900, 100] }.map(Nanos::millis);
            let times = ThreadTimes { time, tid: Tid(41), on_cpu, runnable, ..Default::default() };
            let limit = CpuLimit { time, pid, cpus: 1, quota: None, throttled: none, throttled_periods: 0 };
            let recompiling = if recompiling == Some(which) { second } else { none };
            analysis.apply(Event::ThreadTimes(times));
            analysis.apply(Event::CpuLimit(limit));
            analysis.apply(Event::HookedTime(HookedTime { time, pid, counted: second, recompiling }));
        }
        analysis.summary(Measure::Cpu).findings.unwrap().iter().any(|it| it.kind == "oversubscribed")
    }

    #[test]
    fn trouble_while_recompiling_raises_no_finding_and_later_trouble_does() {
        assert!(is_oversubscribed(2, None));
        assert!(!is_oversubscribed(2, Some(2)));
        assert!(is_oversubscribed(3, Some(2)));
    }
}
