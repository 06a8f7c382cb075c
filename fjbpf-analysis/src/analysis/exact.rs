//! Puts one JVM's task graph into the summary, where its measured figures replace the sampled ones.

use std::cmp::Reverse;

use fjbpf_common::names::OTHER_TYPES;
use fjbpf_model::event::TaskLog;
use fjbpf_model::units::{Nanos, Pid, TaskTypeId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::path::{Chain, Kind};
use super::graph::sums::{self, ThreadSums};
use super::graph::{Graph, Window};
use super::speedup::{Program, Tasks};
use crate::profile::summary::{
    self, Bucket, CriticalPart, Depth, GraphTimeline, RootKind, Selection, Sizes, Summary, Task,
};
use crate::profile::{Merge, Steps, Timeline};

const LEAST_BEHIND: Nanos = Nanos::millis(50);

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
    pub fn new(keeps_executions: bool, window: Window) -> Self {
        let mut graph = Graph::default();
        graph.executions = keeps_executions.then(Vec::new);
        graph.window = window;
        Self { graph, names: FxHashMap::default(), most: Timeline::default(), last: Nanos(0) }
    }

    pub fn name(&mut self, id: TaskTypeId, name: &str) {
        self.names.insert(id.0 as Kind, name.into());
    }

    pub fn name_of(&self, kind: Kind) -> &str {
        self.names.get(&kind).map_or("(unknown)", |name| name)
    }

    /// What comes before the range is followed all the same, for the tasks that reach into it. So is what comes after
    /// it, until they have ended.
    pub fn apply(&mut self, log: &TaskLog, time: Nanos) {
        if self.graph.is_past_window() {
            return;
        }
        let (since, last) = (Most(self.graph.take_most()), std::mem::replace(&mut self.last, time));
        self.graph.apply(log);
        let most = Most(self.graph.take_most());
        if time > last {
            self.most.spread(last, time, 0, |step, _| step.merge(&since));
        }
        if time > last || self.graph.window.holds(log.time) {
            self.most.at(time).merge(&most);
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
        let critical =
            [parts_since(&longest.run, &sums.origin.run), parts_since(&longest.forked, &sums.origin.forked)];
        self.measure_tasks(pid, nominal_hertz, &critical, summary);
        let (overhead, uncharted) = self.measure_pools(pid, summary);

        let work: Nanos = sums.types.iter().map(|it| Nanos(it.cpu)).sum();
        if uncharted > work.scaled(0.05) + LEAST_BEHIND {
            summary.warnings.push(format!(
                "the task graph of pid {pid} lacks {} of tasks that were running before the hooks went in; launch it with `fjbpf record --exact --`",
                fjbpf_model::text::duration(uncharted),
            ));
        }
        let executions = sums.depths.iter().filter_map(|it| it.histogram.as_ref()).map(|it| it.len()).sum();
        let span = Nanos(longest.run.length) - Nanos(sums.origin.run.length);
        let forked_span = Nanos(longest.forked.length) - Nanos(sums.origin.forked.length);
        let hops = longest.hops.saturating_sub(sums.origin.hops);
        let root = |(kind, sums): (Kind, sums::RootSums)| RootKind {
            work_ns: Nanos(sums.work),
            span_ns: Nanos(sums.span.length()),
            parallelism: ratio(sums.work, sums.span.length()),
            forked_span_ns: Nanos(sums.forked_span.length()),
            forked_parallelism: ratio(sums.work, sums.forked_span.length()),
            count: sums.count,
            name: self.name_of(kind).into(),
        };
        let mut roots: Vec<_> = self.graph.root_sums().into_iter().map(root).collect();
        roots.sort_by(|a, b| (b.work_ns, &a.name).cmp(&(a.work_ns, &b.name)));
        let [critical_path, forked_critical_path] = critical.map(|parts| {
            let part = |(kind, time_ns)| CriticalPart { time_ns, name: self.name_of(kind).into() };
            let mut parts: Vec<_> = parts.into_iter().map(part).collect();
            parts.sort_by(|a, b| (b.time_ns, &a.name).cmp(&(a.time_ns, &b.name)));
            parts
        });
        let most = self.most.in_steps(Steps::covering(summary.duration_ns));
        let [active, queued] = [0, 1].map(|which| most.iter().map(|step| step.0[which]).collect());
        let per_task = overhead.scaled(1.0 / sums.forks.saturating_add(sums.submissions).max(1) as f64);
        let overhead_on_span = per_task.scaled(hops as f64);
        let tasks = Tasks {
            work,
            overhead,
            span: forked_span,
            overhead_on_span,
            shape: &sums.shape,
            busy: Nanos(sums.busy),
        };
        let (elapsed, is_whole_run, has_waits) = (summary.counted_time(pid), summary.whole_run, summary.ebpf);
        let Some(jvm) = summary.jvms.iter_mut().rfind(|jvm| jvm.pid == pid) else { return };
        let (serial, gc_pauses) = (jvm.serial, jvm.gc_pause_ns.unwrap_or_default());
        let shows_locks = has_waits && serial.task_threads > 1;
        let program = Program { serial, shows_locks, gc_pauses, elapsed, is_whole_run };
        jvm.graph = Some(summary::Graph {
            work_ns: work,
            span_ns: span,
            parallelism: ratio(work.0, span.0),
            forked_span_ns: forked_span,
            forked_parallelism: ratio(work.0, forked_span.0),
            serial_ns: serial.outside,
            lock_wait_ns: shows_locks.then_some(serial.at_locks),
            other_wait_ns: has_waits.then_some(serial.other_waits),
            idle_ns: tasks.idle_time(&program),
            counts_idle_time: is_whole_run,
            executions,
            carried_over: sums.types.iter().map(|it| it.carried_over).sum(),
            unfinished: self.graph.unfinished().count(),
            forks: sums.forks,
            submissions: sums.submissions,
            joins: sums.joins,
            unforks: sums.unforks,
            reuses: sums.reuses,
            cancelled: sums.cancelled,
            exceptions: sums.types.iter().map(|it| it.threw).sum(),
            guesses: self.graph.guesses(),
            overhead_ns: overhead,
            hooks_ns: sums.threads.values().map(|it| Nanos(it.hooks)).sum(),
            hook_cost_ns: Nanos(self.graph.hook_cost),
            roots,
            critical_path,
            forked_critical_path,
            speedup: tasks.speedup(),
            on_one_core: tasks.on_one_core(&program),
            what_if: None,
            program_speedup: tasks.program_speedup(&program),
            depths: sums
                .depths
                .iter()
                .enumerate()
                .filter_map(|(depth, it)| Some(Depth { depth, sizes: sizes(it)? }))
                .collect(),
            timeline: GraphTimeline { active, queued },
        });
    }

    /// A type that has only been sampled, such as one that was already running, keeps its sampled figures.
    fn measure_tasks(
        &self,
        pid: Pid,
        nominal_hertz: u64,
        critical: &[FxHashMap<Kind, Nanos>; 2],
        summary: &mut Summary,
    ) {
        let (is_range, tasks) = (summary.selection == Selection::Range, &mut summary.tasks);
        // Core cycles follow the clock's speed, which only the samples know.
        let sum = |part: fn(&Task) -> u64| tasks.iter().map(part).fold(0, u64::saturating_add);
        let usual_rate =
            ratio(sum(|it| it.cycles), sum(|it| it.cpu_ns.0)).unwrap_or(nominal_hertz as f64 / 1e9);
        let mut places: FxHashMap<_, _> = tasks
            .iter()
            .enumerate()
            .filter(|(_, it)| it.pid == pid)
            .map(|(place, it)| (it.name.clone(), place))
            .collect();
        let unfinished: FxHashSet<_> = self.graph.unfinished().map(|execution| execution.kind).collect();
        for place in places.values() {
            let task = &mut tasks[*place];
            task.direct = task.count.filter(|_| !task.is_spared).map(|_| 0);
            task.failed = task.count.map(|_| 0);
            if is_range {
                // The log knows when each began, so these need no sharing out.
                task.count = task.count.map(|_| 0);
            }
        }
        for (kind, sums) in (0..=Kind::MAX).zip(&self.graph.sums.types) {
            let (sizes, name) = (sizes(&sums.sizes), self.name_of(kind));
            if sizes.is_none() && !(is_range && sums.executed > 0) {
                continue;
            }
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
            task.direct = (!task.is_spared).then_some(sums.direct);
            task.failed = Some(sums.threw);
            task.count = if is_range { Some(sums.executed) } else { task.count };
            // The samples of those types are in rows of their own, under the names that their stacks give.
            let Some(sizes) = sizes.filter(|_| name != OTHER_TYPES) else { continue };
            let cpu = Nanos(sums.cpu) + task.uncounted_cpu;
            // The log has a running task's time only up to its last entry.
            let is_behind = unfinished.contains(&kind) && task.cpu_ns > cpu.scaled(1.1) + LEAST_BEHIND;
            let rate = ratio(task.cycles, task.cpu_ns.0).unwrap_or(usual_rate);
            task.cpu_ns = if is_behind { task.cpu_ns } else { cpu };
            task.cycles = task.cpu_ns.scaled(rate).0;
            task.p50_ns = Some(sizes.p50_ns);
            task.p99_ns = Some(sizes.p99_ns);
            task.sizes = Some(sizes);
            let runs = task.runs().map(|runs| runs.saturating_add(sums.carried_over));
            task.mean_ns = runs.and_then(|runs| sums.cpu.checked_div(runs)).map(Nanos);
            task.mean_is_per_fork &= task.is_spared;
            task.uncertain_ns =
                task.uncertain_ns.min(if is_behind { task.cpu_ns } else { task.uncounted_cpu });
            [task.critical_ns, task.forked_critical_ns] =
                critical.each_ref().map(|parts| Some(parts.get(&kind).copied().unwrap_or_default()));
        }
        for task in tasks.iter_mut().filter(|_| is_range) {
            task.stolen = task.stolen.min(task.count);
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
            pool.overhead_ns = in_calls + between + pool.uncounted_overhead;
            pool.hooks_ns = Some(hooks);
            overhead += between;
        }
        summary.pools.sort_by_key(|pool| Reverse(pool.overhead_ns));
        (overhead, uncharted)
    }
}

/// What a chain has of each task type beyond its `origin`.
fn parts_since(chain: &Chain, origin: &Chain) -> FxHashMap<Kind, Nanos> {
    let before: FxHashMap<_, _> = origin.parts().into_iter().collect();
    let more = |(kind, part)| (kind, Nanos(part) - Nanos(before.get(&kind).copied().unwrap_or(0)));
    chain.parts().into_iter().map(more).collect()
}

fn sizes(sums: &sums::Sizes) -> Option<Sizes> {
    let histogram = sums.histogram.as_ref().filter(|it| !it.is_empty())?;
    let at = |share: f64| Nanos(histogram.value_at_quantile(share).min(sums.max));
    let mut counts = [0; 65];
    for it in histogram.iter_recorded() {
        counts[(u64::BITS - it.value_iterated_to().leading_zeros()) as usize] += it.count_at_value()
    }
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
