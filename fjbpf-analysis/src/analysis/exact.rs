//! Puts one JVM's task graph into the summary, where its measured figures replace the sampled ones.

use std::cmp::Reverse;

use fjbpf_common::names::OTHER_TYPES;
use fjbpf_model::event::{
    GraphCounts, GraphResults, OwnTimes, RootResults, TaskGraph, TaskLog, ThreadSums, TypeResults,
};
use fjbpf_model::units::{Nanos, Pid, TaskTypeId};
use rustc_hash::FxHashMap;

use super::graph::Window;
use super::graph::path::Kind;
use super::model::{Model, Most};
use super::speedup::{Program, Tasks};
use crate::profile::summary::{
    self, Bucket, CriticalPart, Depth, GraphTimeline, RootKind, Selection, Sizes, Summary, Task,
};
use crate::profile::{Merge, Steps, Timeline};

const LEAST_BEHIND: Nanos = Nanos::millis(50);

pub struct Exact {
    pub model: Model,
    names: FxHashMap<Kind, String>,
    /// The log is passed over, since the recorder's results are to come.
    pub awaits_results: bool,
    pub has_log: bool,
    stored: Option<Result<GraphResults, String>>,
}

pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Exact {
    pub fn new(keeps_executions: bool, window: Window) -> Self {
        let model = Model::new(keeps_executions, window);
        Self { model, names: FxHashMap::default(), awaits_results: false, has_log: true, stored: None }
    }

    pub fn name(&mut self, id: TaskTypeId, name: &str) {
        self.names.insert(id.0 as Kind, name.into());
    }

    pub fn name_of(&self, kind: Kind) -> &str {
        self.names.get(&kind).map_or("(unknown)", |name| name)
    }

    pub fn apply(&mut self, log: &TaskLog, time: Nanos, may_skip: bool) {
        self.awaits_results |= may_skip && self.model.graph.window.is_whole();
        if !self.awaits_results {
            self.model.apply(log, time);
        }
    }

    pub fn take_results(&mut self, TaskGraph { has_log, results, .. }: &TaskGraph) {
        self.has_log = *has_log;
        if !has_log && !self.model.graph.window.is_whole() {
            self.model.graph.withhold("--no-task-log keeps it only for the whole run");
        } else if std::mem::take(&mut self.awaits_results) || !has_log {
            self.stored = Some(results.clone());
        }
    }

    pub fn fault(&self, pid: Pid) -> Option<String> {
        let stored = || Some(&**self.stored.as_ref()?.as_ref().err()?);
        Some(format!(
            "the task graph of pid {pid} is withheld, because {}",
            self.model.graph.fault().or_else(stored)?
        ))
    }

    pub fn add_to(&self, pid: Pid, nominal_hertz: u64, summary: &mut Summary) {
        if let Some(fault) = self.fault(pid) {
            return summary.warnings.push(fault);
        }
        // The log was asked for, but the hooks could not be put in. The user has been told why.
        if !summary.jvms.iter().any(|jvm| jvm.pid == pid && jvm.attached) {
            return;
        }
        let Ok(results) = &self.stored.clone().unwrap_or_else(|| self.model.results()) else { return };
        self.measure_tasks(pid, nominal_hertz, results, summary);
        let (overhead, uncharted) = measure_pools(pid, results, summary);

        let work: Nanos = results.types.iter().map(|it| it.cpu).sum();
        if uncharted > work.scaled(0.05) + LEAST_BEHIND {
            summary.warnings.push(format!(
                "the task graph of pid {pid} lacks {} of tasks that were running before the hooks went in; launch it with `fjbpf record --exact --`",
                fjbpf_model::text::duration(uncharted),
            ));
        }
        let ([span, forked_span], GraphCounts { forks, submissions, joins, unforks, reuses, cancelled }) =
            (results.spans, results.counts);
        let root = |&RootResults { kind, count, work, spans: [span, forked_span] }| RootKind {
            work_ns: work,
            span_ns: span,
            parallelism: ratio(work.0, span.0),
            forked_span_ns: forked_span,
            forked_parallelism: ratio(work.0, forked_span.0),
            count,
            name: self.name_of(kind).into(),
        };
        let mut roots: Vec<_> = results.roots.iter().map(root).collect();
        roots.sort_by(|a, b| (b.work_ns, &a.name).cmp(&(a.work_ns, &b.name)));
        let [critical_path, forked_critical_path] = results.critical.each_ref().map(|parts| {
            let part = |&(kind, time_ns)| CriticalPart { time_ns, name: self.name_of(kind).into() };
            let mut parts: Vec<_> = parts.iter().map(part).collect();
            parts.sort_by(|a, b| (b.time_ns, &a.name).cmp(&(a.time_ns, &b.name)));
            parts
        });
        let mut most = Timeline::<Most>::default();
        results.most.iter().for_each(|(time, it)| most.at(*time).merge(&Most(*it)));
        let most = most.in_steps(Steps::covering(summary.duration_ns));
        let [active, queued] = [0, 1].map(|which| most.iter().map(|step| step.0[which]).collect());
        let per_task = overhead.scaled(1.0 / forks.saturating_add(submissions).max(1) as f64);
        let overhead_on_span = per_task.scaled(results.hops as f64);
        let (shape, busy) = (&results.shape, results.busy);
        let tasks = Tasks { work, overhead, span: forked_span, overhead_on_span, shape, busy };
        let of_types =
            |part: fn(&TypeResults) -> u64| results.types.iter().map(part).fold(0, u64::saturating_add);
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
            executions: results.depths.iter().flatten().map(|it| it.count).fold(0, u64::saturating_add),
            carried_over: of_types(|it| it.carried_over),
            unfinished: results.unfinished,
            forks,
            submissions,
            joins,
            unforks,
            reuses,
            cancelled,
            exceptions: of_types(|it| it.threw),
            guesses: results.guesses,
            overhead_ns: overhead,
            hooks_ns: results.threads.iter().map(|(_, it)| Nanos(it.hooks)).sum(),
            hook_cost_ns: results.hook_cost,
            roots,
            critical_path,
            forked_critical_path,
            speedup: tasks.speedup(),
            on_one_core: tasks.on_one_core(&program),
            what_if: None,
            program_speedup: tasks.program_speedup(&program),
            depths: results
                .depths
                .iter()
                .enumerate()
                .filter_map(|(depth, it)| Some(Depth { depth, sizes: sizes(it.as_ref()?) }))
                .collect(),
            timeline: GraphTimeline { active, queued },
        });
    }

    /// A type that has only been sampled, such as one that was already running, keeps its sampled figures.
    fn measure_tasks(&self, pid: Pid, nominal_hertz: u64, results: &GraphResults, summary: &mut Summary) {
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
        let critical = results.critical.each_ref().map(|parts| FxHashMap::from_iter(parts.iter().copied()));
        for place in places.values() {
            let task = &mut tasks[*place];
            task.direct = task.count.filter(|_| !task.is_spared).map(|_| 0);
            task.failed = task.count.map(|_| 0);
            if is_range {
                // The log knows when each began, so these need no sharing out.
                task.count = task.count.map(|_| 0);
            }
        }
        for sums @ &TypeResults { kind, .. } in &results.types {
            let (sizes, name) = (sums.sizes.as_ref().map(sizes), self.name_of(kind));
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
            let cpu = sums.cpu + task.uncounted_cpu;
            // The log has a running task's time only up to its last entry.
            let is_behind = sums.has_unfinished && task.cpu_ns > cpu.scaled(1.1) + LEAST_BEHIND;
            let rate = ratio(task.cycles, task.cpu_ns.0).unwrap_or(usual_rate);
            task.cpu_ns = if is_behind { task.cpu_ns } else { cpu };
            task.cycles = task.cpu_ns.scaled(rate).0;
            task.p50_ns = Some(sizes.p50_ns);
            task.p99_ns = Some(sizes.p99_ns);
            task.sizes = Some(sizes);
            let runs = task.runs().map(|runs| runs.saturating_add(sums.carried_over));
            task.mean_ns = runs.and_then(|runs| sums.cpu.0.checked_div(runs)).map(Nanos);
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
}

/// Returns the overhead on all threads, and the workers' time in tasks that the log does not have.
fn measure_pools(pid: Pid, results: &GraphResults, summary: &mut Summary) -> (Nanos, Nanos) {
    let mut uncharted = Nanos(0);
    let threads = FxHashMap::from_iter(results.threads.iter().copied());
    let mut overhead: Nanos = threads.values().map(|it| Nanos(it.in_calls)).sum();
    for pool in summary.pools.iter_mut().filter(|pool| pool.pid == pid) {
        let sum = |part: fn(&ThreadSums) -> u64| -> Nanos {
            let own = pool.workers.iter().filter(|worker| !worker.helper);
            own.filter_map(|worker| threads.get(&worker.tid)).map(|sums| Nanos(part(sums))).sum()
        };
        let [in_calls, between, hooks] = [sum(|it| it.in_calls), sum(|it| it.between), sum(|it| it.hooks)];
        uncharted += sum(|it| it.uncharted);
        pool.overhead_ns = in_calls + between + pool.uncounted_overhead;
        pool.hooks_ns = Some(hooks);
        overhead += between;
    }
    summary.pools.sort_by_key(|pool| Reverse(pool.overhead_ns));
    (overhead, uncharted)
}

fn sizes(OwnTimes { count, total, percentiles, histogram }: &OwnTimes) -> Sizes {
    let [p50_ns, p90_ns, p99_ns, max_ns] = *percentiles;
    let histogram = histogram.iter().map(|&(below_ns, count)| Bucket { below_ns, count }).collect();
    Sizes { count: *count, total_ns: *total, p50_ns, p90_ns, p99_ns, max_ns, histogram }
}
