//! Gives the rules for fork/join pools their view of one pool.

use fjbpf_model::units::Nanos;

use super::case::{Case, occupation};
use super::words::share;
use super::{Draft, Kind};
use crate::profile::summary::{CrewKind, Jvm, Load, Pool, Summary, Task, Worker};

/// One pool, in its JVM.
pub struct PoolCase<'a> {
    pub whole: &'a Case<'a>,
    pub summary: &'a Summary,
    pub jvm: &'a Jvm,
    pub pool: &'a Pool,
}

impl<'a> PoolCase<'a> {
    pub fn workers(&self) -> impl Iterator<Item = &'a Worker> {
        self.pool.workers.iter().filter(|worker| !worker.helper)
    }

    pub fn sum(&self, part: fn(&Worker) -> Option<Nanos>) -> Nanos {
        self.workers().filter_map(part).sum()
    }

    /// The workers' time with something to do.
    pub fn busy(&self) -> Nanos {
        self.on_cpu() + self.sum(|it| it.runnable_ns) + self.sum(|it| it.blocked_ns)
    }

    pub fn on_cpu(&self) -> Nanos {
        let sampled = || self.pool.overhead_ns + self.pool.tasks.iter().map(|it| it.cpu_ns).sum();
        if self.summary.ebpf { self.sum(|it| it.on_cpu_ns) } else { sampled() }
    }

    /// Without the time in which the JVM recompiled for the agent, since fjbpf caused that.
    pub fn load(&self) -> Load {
        let whole = Load {
            scheduling: self.pool.scheduling_ns,
            work: self.pool.tasks.iter().map(|it| it.cpu_ns).sum(),
            scanning: self.sum(|it| it.scanning_ns),
            on_cpu: self.on_cpu(),
            runnable: self.sum(|it| it.runnable_ns),
        };
        whole - self.pool.while_recompiling
    }

    pub fn most_workers(&self) -> u32 {
        self.pool.most_workers.unwrap_or(self.workers().count() as u32)
    }

    /// How many workers there were in each step.
    pub fn live(&self) -> &'a [u32] {
        self.pool.timeline.workers.as_deref().unwrap_or_default()
    }

    /// The types that ran in this pool, with their sampled time there, most first.
    pub fn tasks(&self) -> impl Iterator<Item = (&'a Task, Nanos)> {
        let (all, pid) = (&self.summary.tasks, self.pool.pid);
        let task = move |name: &str| all.iter().find(|task| task.pid == pid && task.name == name);
        self.pool.tasks.iter().take(20).filter_map(move |share| Some((task(&share.name)?, share.cpu_ns)))
    }

    /// The name of the pool's main task type, or else of the pool itself.
    pub fn subject(&self) -> String {
        self.tasks().next().map_or(&self.pool.name, |(task, _)| &task.name).clone()
    }

    /// The CPUs that the process can have, in whole or in part.
    pub fn cpus(&self) -> Option<f64> {
        self.pool.cpu_limit.map(|limit| limit.quota_cpus.unwrap_or(f64::MAX).min(limit.cpus.into()))
    }

    pub fn parallelism_at(&self, step: usize) -> Option<u32> {
        self.pool
            .timeline
            .parallelism
            .as_ref()
            .and_then(|all| all.get(step).copied())
            .or(self.pool.parallelism)
    }

    /// How many workers could run at once in a step of the timeline.
    pub fn width_at(&self, step: usize) -> f64 {
        let parallelism = self.parallelism_at(step).unwrap_or(self.most_workers());
        f64::from(parallelism).min(self.cpus().unwrap_or(f64::MAX))
    }

    /// The most that could at any time.
    pub fn width(&self) -> f64 {
        let parallelism = self.most_parallelism().unwrap_or(self.most_workers());
        f64::from(parallelism).min(self.cpus().unwrap_or(f64::MAX))
    }

    pub fn most_parallelism(&self) -> Option<u32> {
        self.pool.parallelism_range().map(|(_, most)| most)
    }

    /// For how much of the profile its JVM was alive.
    pub fn life(&self) -> Nanos {
        self.summary.life(self.pool.pid)
    }

    /// Its place among the JVM's crews.
    pub fn crew(&self) -> Option<usize> {
        self.whole.crews().position(|(_, crew)| crew.kind == CrewKind::Pool(self.pool.id))
    }

    /// Its place is where the workers spent most of their time.
    pub fn finding(
        &self,
        kind: Kind,
        subject: String,
        weight: f64,
        evidence: String,
        advice: String,
    ) -> Option<Draft> {
        let place = self.crew().and_then(|crew| occupation(self.whole.crew(crew), |_| true)?.place);
        Some(Draft {
            kind,
            subject,
            place,
            weight,
            evidence,
            advice,
            crews: self.crew().into_iter().collect(),
        })
    }

    /// For each step of the timeline, how many threads were in these states on average.
    pub fn mean_in(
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
