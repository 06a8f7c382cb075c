//! Puts one JVM's task graph into the summary, where its measured figures replace the sampled ones.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Graph;
use super::graph::path::Kind;
use super::graph::shape::Shape;
use super::graph::sums::{self, ThreadSums};
use crate::event::TaskLog;
use crate::profile::summary::{
    self, Bucket, CriticalPart, Depth, GraphTimeline, RootKind, Sizes, Speedup, Summary, Task,
};
use crate::profile::{Merge, Steps, Timeline};
use crate::units::{Nanos, Pid, TaskTypeId};

const LEAST_BEHIND: Nanos = Nanos::millis(50);
const CORES: [u32; 8] = [2, 4, 8, 16, 32, 64, 128, 256];

pub struct Exact {
    pub graph: Graph,
    names: FxHashMap<Kind, String>,
    most: Timeline<Most>,
    /// When the last batch came.
    last: Nanos,
}

/// Active, and queued.
#[derive(Clone, Default)]
struct Most([u64; 2]);

impl Merge for Most {
    fn merge(&mut self, later: &Self) {
        self.0 = [0, 1].map(|which| self.0[which].max(later.0[which]));
    }
}

pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Exact {
    pub fn new(keeps_executions: bool) -> Self {
        let mut graph = Graph::default();
        graph.executions = keeps_executions.then(Vec::new);
        Self { graph, names: FxHashMap::default(), most: Timeline::default(), last: Nanos(0) }
    }

    pub fn name(&mut self, id: TaskTypeId, name: &str) {
        self.names.insert(id.0 as Kind, name.into());
    }

    pub fn name_of(&self, kind: Kind) -> &str {
        self.names.get(&kind).map_or("(unknown)", |name| name)
    }

    /// With `is_early`, nothing of it is counted.
    pub fn apply(&mut self, log: &TaskLog, time: Nanos, is_early: bool) {
        let since = Most(self.graph.take_most());
        self.most.spread(std::mem::replace(&mut self.last, time), time, 0, |step, _| step.merge(&since));
        self.graph.apply(log);
        self.most.at(time).merge(&Most(self.graph.take_most()));
        if is_early {
            self.reset();
        }
    }

    pub fn reset(&mut self) {
        self.graph.reset();
        (self.most, self.last) = Default::default();
    }

    pub fn fault(&self, pid: Pid) -> Option<String> {
        Some(format!("the task graph of pid {pid} is withheld, because {}", self.graph.fault()?))
    }

    pub fn add_to(&self, pid: Pid, nominal_hertz: u64, summary: &mut Summary) {
        if let Some(fault) = self.fault(pid) {
            return summary.warnings.push(fault);
        }
        // The log was asked for, but the hooks could not be put in. The user has been told why.
        if !summary.jvms.iter().any(|jvm| jvm.pid == pid && jvm.attached) {
            return;
        }
        let (sums, longest) = (&self.graph.sums, self.graph.longest());
        let before: FxHashMap<_, _> = sums.origin.parts().into_iter().collect();
        let critical: FxHashMap<_, _> = longest
            .parts()
            .into_iter()
            .map(|(kind, part)| (kind, Nanos(part) - Nanos(before.get(&kind).copied().unwrap_or(0))))
            .collect();
        // Core cycles follow the clock's speed, which only the samples know.
        let nominal_hertz = Some(nominal_hertz).filter(|_| summary.cycles_source != Some("cycles"));
        self.measure_tasks(pid, nominal_hertz, &critical, &mut summary.tasks);
        let (overhead, uncharted) = self.measure_pools(pid, summary);

        let work: Nanos = sums.types.iter().map(|it| Nanos(it.cpu)).sum();
        if uncharted > work.scaled(0.05) + LEAST_BEHIND {
            summary.warnings.push(format!(
                "the task graph of pid {pid} lacks {} of tasks that were running before the hooks went in; launch it with `fjbpf record --exact --`",
                crate::text::duration(uncharted),
            ));
        }
        let executions = sums.depths.iter().filter_map(|it| it.histogram.as_ref()).map(|it| it.len()).sum();
        let span = Nanos(longest.length) - Nanos(sums.origin.length);
        let forked_span = Nanos(longest.forked_length) - Nanos(sums.origin.forked_length);
        let hops = longest.hops.saturating_sub(sums.origin.hops);
        let root = |(kind, sums): (Kind, sums::RootSums)| RootKind {
            work_ns: Nanos(sums.work),
            span_ns: Nanos(sums.span),
            parallelism: ratio(sums.work, sums.span),
            forked_span_ns: Nanos(sums.forked_span),
            count: sums.count,
            name: self.name_of(kind).into(),
        };
        let mut roots: Vec<_> = self.graph.root_sums().into_iter().map(root).collect();
        roots.sort_by(|a, b| (b.work_ns, &a.name).cmp(&(a.work_ns, &b.name)));
        let mut critical_path: Vec<_> = critical
            .iter()
            .map(|(kind, time)| CriticalPart { time_ns: *time, name: self.name_of(*kind).into() })
            .collect();
        critical_path.sort_by(|a, b| (b.time_ns, &a.name).cmp(&(a.time_ns, &b.name)));
        let most = self.most.in_steps(Steps::covering(summary.duration_ns));
        let [active, queued] = [0, 1].map(|which| most.iter().map(|step| step.0[which]).collect());
        let per_task = overhead.scaled(1.0 / sums.forks.saturating_add(sums.submissions).max(1) as f64);
        let graph = summary::Graph {
            work_ns: work,
            span_ns: span,
            parallelism: ratio(work.0, span.0),
            forked_span_ns: forked_span,
            executions,
            unfinished: self.graph.unfinished().count(),
            forks: sums.forks,
            submissions: sums.submissions,
            joins: sums.joins,
            unforks: sums.unforks,
            reuses: sums.reuses,
            cancelled: sums.cancelled,
            exceptions: sums.threw,
            guesses: self.graph.guesses(),
            overhead_ns: overhead,
            hooks_ns: sums.threads.values().map(|it| Nanos(it.hooks)).sum(),
            hook_cost_ns: Nanos(self.graph.hook_cost),
            roots,
            critical_path,
            speedup: speedup([work, overhead, forked_span, per_task.scaled(hops as f64)], &sums.shape),
            depths: sums
                .depths
                .iter()
                .enumerate()
                .filter_map(|(depth, it)| Some(Depth { depth, sizes: sizes(it)? }))
                .collect(),
            timeline: GraphTimeline { active, queued },
        };
        summary
            .jvms
            .iter_mut()
            .rfind(|jvm| jvm.pid == pid)
            .into_iter()
            .zip([graph])
            .for_each(|(jvm, graph)| jvm.graph = Some(graph));
    }

    /// A type that has only been sampled, such as one that was already running, keeps its sampled figures.
    fn measure_tasks(
        &self,
        pid: Pid,
        nominal_hertz: Option<u64>,
        critical: &FxHashMap<Kind, Nanos>,
        tasks: &mut Vec<Task>,
    ) {
        let mut places: FxHashMap<_, _> = tasks
            .iter()
            .enumerate()
            .filter(|(_, it)| it.pid == pid)
            .map(|(place, it)| (it.name.clone(), place))
            .collect();
        let unfinished: FxHashSet<_> = self.graph.unfinished().map(|execution| execution.kind).collect();
        places.values().for_each(|place| {
            tasks[*place].direct = tasks[*place].count.filter(|_| !tasks[*place].is_spared).map(|_| 0)
        });
        for (kind, sums) in (0..=Kind::MAX).zip(&self.graph.sums.types) {
            let (Some(sizes), name) = (sizes(&sums.sizes), self.name_of(kind)) else { continue };
            let place = *places.entry(name.into()).or_insert_with(|| {
                let [count, stolen, forked, unforked] = [Some(0); 4];
                tasks.push(Task {
                    pid,
                    name: name.into(),
                    count,
                    stolen,
                    forked,
                    unforked,
                    blocked_ns: Some(Nanos(0)),
                    ..Task::default()
                });
                tasks.len() - 1
            });
            let task = &mut tasks[place];
            let cpu = Nanos(sums.cpu) + task.uncounted_cpu;
            // The log has a running task's time only up to its last entry.
            let is_behind = unfinished.contains(&kind) && task.cpu_ns > cpu.scaled(1.1) + LEAST_BEHIND;
            let per_nano =
                nominal_hertz.map(|hertz| hertz as f64 / 1e9).or(ratio(task.cycles, task.cpu_ns.0));
            (task.cpu_ns, task.direct) =
                (if is_behind { task.cpu_ns } else { cpu }, (!task.is_spared).then_some(sums.direct));
            task.cycles = task.cpu_ns.scaled(per_nano.unwrap_or(0.0)).0;
            task.mean_ns = task.runs().and_then(|runs| sums.cpu.checked_div(runs)).map(Nanos);
            (task.p50_ns, task.p99_ns) = (Some(sizes.p50_ns), Some(sizes.p99_ns));
            (task.critical_ns, task.sizes) =
                (Some(critical.get(&kind).copied().unwrap_or_default()), Some(sizes));
        }
        tasks.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
    }

    /// Returns the overhead on all threads, and the workers' time in tasks that the log does not have.
    fn measure_pools(&self, pid: Pid, summary: &mut Summary) -> (Nanos, Nanos) {
        let mut uncharted = Nanos(0);
        let threads = &self.graph.sums.threads;
        let mut overhead: Nanos = threads.values().map(|it| Nanos(it.in_calls)).sum();
        for pool in summary.pools.iter_mut().filter(|pool| pool.pid == pid) {
            let sum = |part: fn(&ThreadSums) -> u64| -> Nanos {
                let own = pool.workers.iter().filter(|worker| !worker.helper);
                own.filter_map(|worker| threads.get(&worker.tid)).map(|sums| Nanos(part(sums))).sum()
            };
            let [in_calls, between, hooks] =
                [sum(|it| it.in_calls), sum(|it| it.between), sum(|it| it.hooks)];
            uncharted += sum(|it| it.uncharted);
            (pool.overhead_ns, pool.hooks_ns) = (in_calls + between + pool.uncounted_overhead, Some(hooks));
            overhead += between;
        }
        summary.pools.sort_by_key(|pool| Reverse(pool.overhead_ns));
        (overhead, uncharted)
    }
}

/// The span bears the mean overhead of each task on it. No schedule beats the high figure. Any that leaves no core idle while a task is queued reaches the low one.
fn speedup(times: [Nanos; 4], shape: &Shape) -> Vec<Speedup> {
    let [work, overhead, span, overhead_on_span] = times.map(|time| time.0 as f64);
    let all = work + overhead;
    let burdened = (span + overhead_on_span).min(all);
    let on = |count: u32| {
        let cores = f64::from(count);
        let (low, high) = (all / ((all - burdened) / cores + burdened), (all / burdened).min(cores));
        let likely = all / (shape.time_on(count) + (overhead / cores).max(overhead_on_span));
        Speedup { cores: count, low, likely: likely.min(high).max(low), high }
    };
    CORES.into_iter().filter(|_| span > 0.0).map(on).collect()
}

fn sizes(sums: &sums::Sizes) -> Option<Sizes> {
    let histogram = sums.histogram.as_ref().filter(|it| !it.is_empty())?;
    let at = |share: f64| Nanos(histogram.value_at_quantile(share).min(sums.max));
    let mut counts = [0; 65];
    histogram.iter_recorded().for_each(|it| {
        counts[(u64::BITS - it.value_iterated_to().leading_zeros()) as usize] += it.count_at_value()
    });
    let used = counts.iter().position(|count| *count > 0)?..=counts.iter().rposition(|count| *count > 0)?;
    Some(Sizes {
        count: histogram.len(),
        total_ns: Nanos(sums.total),
        p50_ns: at(0.5),
        p90_ns: at(0.9),
        p99_ns: at(0.99),
        max_ns: Nanos(sums.max),
        histogram: used
            .map(|bits| Bucket {
                below_ns: Nanos(1_u64.checked_shl(bits as u32).unwrap_or(u64::MAX)),
                count: counts[bits],
            })
            .collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_up_lies_between_the_span_law_and_the_greedy_bound() {
        let range = |it: &Speedup| format!("{}: {:.2} to {:.2}", it.cores, it.low, it.high);
        let curve = speedup([900, 100, 90, 10].map(Nanos), &Shape::default());
        assert_eq!([&curve[0], &curve[7]].map(range), ["2: 1.82 to 2.00", "256: 9.66 to 10.00"]);
    }
}
