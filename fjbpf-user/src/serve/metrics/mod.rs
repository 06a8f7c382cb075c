//! Adds each chunk's summary to counters and gauges, under a bounded set of labels.

mod bounded;
mod families;
mod levels;
mod values;

use std::collections::BTreeMap;
use std::fmt;

use bounded::Bounded;
use families::*;
use fjbpf_analysis::profile::summary::{CpuSplit, Executor, Jvm, Pool, Summary, Task, ThreadGroup, Worker};
use fjbpf_model::units::{Nanos, Pid};
use levels::Levels;
use values::{Page, Update, Values, label};

use super::{keeper, otlp, rotation};

const MOST_JVMS: usize = 100;
/// In each JVM.
const MOST_TASK_TYPES: usize = 100;
const MOST_POOLS: usize = 20;
const MOST_THREAD_GROUPS: usize = 50;
const MOST_LOCKS: usize = 20;
const MOST_METHODS: usize = 50;
/// The class of a lock whose waits no sample has met.
const UNKNOWN: &str = "(unknown)";
/// In all, the worst first.
const MOST_FINDINGS: usize = 200;
const OTHERS: &str = "(others)";

/// A name and a container. There is no pid, so a JVM that starts again carries its series on.
type Who = [String; 2];

#[derive(Default)]
pub struct Metrics {
    /// From the start of the run.
    now: Nanos,
    event: Option<&'static str>,
    own: Values,
    exports: Values,
    recording: Values,
    jvms: Bounded<Who, OfJvm, MOST_JVMS>,
    levels: Levels,
    /// By JVM, kind and subject.
    findings: BTreeMap<(Who, &'static str, String), f64>,
}

#[derive(Default)]
struct OfJvm {
    own: Values,
    /// CPU time that waits for a sample to tell how much of it was in the kernel.
    undivided: Nanos,
    tasks: Bounded<String, Values, MOST_TASK_TYPES>,
    pools: Bounded<String, Values, MOST_POOLS>,
    threads: Bounded<String, Values, MOST_THREAD_GROUPS>,
    executors: Bounded<String, Values, MOST_POOLS>,
    locks: Bounded<String, Values, MOST_LOCKS>,
    methods: Bounded<String, Values, MOST_METHODS>,
}

fn who(summary: &Summary, pid: Pid) -> Who {
    let process = summary.processes.iter().find(|process| process.pid == pid);
    [process.map(|it| &*it.name), process.and_then(|it| it.container.as_deref())]
        .map(|it| label(it.unwrap_or_default()))
}

/// No name may pass for the shared entry.
fn name(text: &str) -> String {
    if text == OTHERS { format!("{OTHERS}'") } else { label(text) }
}

impl Metrics {
    pub fn add_chunk(&mut self, summary: &Summary) {
        // A gauge takes equal times for one moment.
        self.now += summary.duration_ns.max(Nanos(1));
        let now = self.now;
        self.event = summary.event;
        let mut own = self.own.at(now);
        own.add(SAMPLES, Some(summary.samples.total));
        own.add(SAMPLES_LOST, Some(summary.samples.lost));
        own.add(EVENTS_LOST, Some(summary.events_lost));
        own.add(FREQUENCY, summary.lowest_frequency);

        self.jvms.drop_stale(now);
        self.levels.forget_ended(summary);
        for jvm in &summary.jvms {
            let series = self.jvms.entry(who(summary, jvm.pid), now);
            let cpu =
                if summary.ebpf { divide(jvm.cpu.clone(), &mut series.undivided) } else { jvm.cpu.clone() };
            add_jvm(series.own.at(now), jvm, &cpu);
            self.levels.add(summary, jvm, series.own.at(now));
            for method in summary.traced.iter().flatten().filter(|it| it.pid == jvm.pid) {
                let mut values = series.methods.entry(name(&method.method), now).at(now);
                values.add(CALLS, Some(method.calls));
                values.add(CALL_TIME, Some(method.total_ns));
                values.add(SLOW_CALLS, Some(method.slow));
            }
            for task in summary.tasks.iter().filter(|task| task.pid == jvm.pid) {
                add_task(series.tasks.entry(name(&task.name), now).at(now), task);
            }
            for pool in summary.pools.iter().filter(|pool| pool.pid == jvm.pid) {
                add_pool(series.pools.entry(name(&pool.name), now).at(now), pool);
            }
            for executor in summary.executors.iter().flatten().filter(|executor| executor.pid == jvm.pid) {
                add_executor(
                    series.executors.entry(name(&executor.name), now).at(now),
                    executor,
                    summary.duration_ns,
                );
            }
            for group in summary.threads.iter().filter(|group| group.pid == jvm.pid) {
                add_threads(series.threads.entry(name(&group.pattern), now).at(now), group);
            }
            for lock in summary.locks.iter().flatten().filter(|it| it.pid == jvm.pid && it.kind.can_be_held())
            {
                let class = name(lock.class.as_deref().unwrap_or(UNKNOWN));
                series.locks.entry(class, now).at(now).add(LOCK_WAITS, Some(lock.wait_ns));
            }
            for it in summary.blocking.iter().flatten().filter(|it| it.pid == jvm.pid && !it.wait.idle) {
                series.own.at(now).add_to(WAITS, Some(("kind", it.wait.kind.key())), Some(it.time_ns));
            }
        }
    }

    pub fn set_findings(&mut self, summary: &Summary) {
        // Of two that are labelled alike, the worse is collected last.
        let findings = summary.findings.as_deref().unwrap_or_default().iter().take(MOST_FINDINGS).rev();
        self.findings =
            findings.map(|it| ((who(summary, it.pid), it.kind, label(&it.subject)), it.weight)).collect();
    }

    pub fn set_exports(&mut self, tally: otlp::Tally) {
        self.exports = Values::default();
        let mut values = self.exports.at(self.now);
        values.add(SENT, Some(tally.sent));
        values.add_to(DROPPED, Some(("reason", "rejected")), Some(tally.rejected));
        values.add_to(DROPPED, Some(("reason", "queue_full")), Some(tally.crowded_out));
        values.add(RETRIES, Some(tally.retries));
        values.add(WAITING, Some(tally.bytes));
    }

    pub fn set_recording(&mut self, tally: rotation::Tally, kept: Option<keeper::Tally>) {
        self.recording = Values::default();
        let mut values = self.recording.at(self.now);
        values.add(RECORDED, tally.bytes);
        values.add(UNRECORDED, Some(tally.chunks_lost));
        values.add(KEPT_BYTES, kept.as_ref().map(|it| it.bytes));
        for (kind, count) in kept.into_iter().flat_map(|it| it.findings) {
            values.add_to(KEPT, Some(("kind", kind)), Some(count));
        }
    }
}

/// Holds the time of a chunk with no sample back, and divides it as the next chunk that has one.
fn divide(cpu: CpuSplit, undivided: &mut Nanos) -> CpuSplit {
    let Some(kernel) = cpu.kernel_ns.filter(|kernel| *kernel + cpu.application_ns > Nanos(0)) else {
        *undivided += cpu.application_ns;
        return CpuSplit { application_ns: Nanos(0), kernel_ns: Some(Nanos(0)), ..cpu };
    };
    let (held, all) = (std::mem::take(undivided), kernel + cpu.application_ns);
    let in_kernel = held.scaled(kernel.0 as f64 / all.0 as f64);
    CpuSplit {
        application_ns: cpu.application_ns + (held - in_kernel),
        kernel_ns: Some(kernel + in_kernel),
        ..cpu
    }
}

fn add_jvm(mut values: Update, jvm: &Jvm, cpu: &CpuSplit) {
    for (state, is_so) in [("true", jvm.attached), ("false", !jvm.attached)] {
        values.add_to(ATTACHED, Some(("attached", state)), Some(u32::from(is_so)));
    }
    for (part, time) in [
        ("application", Some(cpu.application_ns)),
        ("gc", Some(cpu.gc_ns)),
        ("jit", Some(cpu.jit_ns)),
        ("kernel", cpu.kernel_ns),
    ] {
        values.add_to(JVM_CPU, Some(("part", part)), time);
    }
    values.add(COLLECTIONS, jvm.gc_count);
    values.add(GC_PAUSES, jvm.gc_pause_ns);
    if let Some(timeline) = &jvm.timeline {
        for (family, steps) in
            [(HEAP_USED, &timeline.heap_used_bytes), (HEAP_COMMITTED, &timeline.heap_committed_bytes)]
        {
            values.add(family, steps.iter().rev().find_map(|bytes| *bytes));
        }
    }
}

fn add_task(mut values: Update, task: &Task) {
    for (family, count) in [
        (TASKS, task.count),
        (STOLEN, task.stolen),
        (FORKED, task.forked),
        (UNFORKED, task.unforked),
        (TASK_ALLOCATED, task.alloc_bytes),
    ] {
        values.add(family, count);
    }
    values.add(TASK_CPU, Some(task.cpu_ns));
    values.add(TASK_BLOCKED, task.blocked_ns);
}

fn add_executor(mut values: Update, executor: &Executor, period: Nanos) {
    values.add(EXECUTED, executor.executed);
    values.add(REJECTED, executor.rejected);
    values.add(QUEUE_TIME, executor.queue_wait.total_ns);
    values.add(EXECUTOR_WORKERS, executor.most_workers);
    values.add(BUSY_WORKERS, executor.busy_time.map(|time| time.0 as f64 / period.0.max(1) as f64));
}

fn add_threads(mut values: Update, group: &ThreadGroup) {
    values.add(THREADS_STARTED, group.started);
    for (state, time) in
        [("on_cpu", Some(group.cpu_ns)), ("runnable", group.runnable_ns), ("blocked", group.blocked_ns)]
    {
        values.add_to(THREAD_TIME, Some(("state", state)), time);
    }
}

fn add_pool(mut values: Update, pool: &Pool) {
    values.add(STEALS, pool.steals);
    values.add(SUBMISSIONS, pool.submissions);
    values.add(POOL_OVERHEAD, Some(pool.overhead_ns));
    values.add(WORKERS, pool.most_workers);
    values.add(PARALLELISM, pool.parallelism);
    values.add_to(QUEUED, Some(("queue", "workers")), pool.queues.as_ref().map(|it| it.mean_queued));
    values.add_to(QUEUED, Some(("queue", "submissions")), pool.queues.as_ref().map(|it| it.mean_submitted));
    for worker in pool.workers.iter().filter(|worker| !worker.helper) {
        let Worker { on_cpu_ns, runnable_ns, blocked_ns, join_ns, gc_ns, idle_ns, .. } = *worker;
        let states = ["on_cpu", "runnable", "blocked", "join", "gc", "idle"];
        for (state, time) in
            states.into_iter().zip([on_cpu_ns, runnable_ns, blocked_ns, join_ns, gc_ns, idle_ns])
        {
            values.add_to(WORKER_TIME, Some(("state", state)), time);
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut page = Page::default();
        page.add_line(
            BUILD,
            [("version", env!("CARGO_PKG_VERSION")), ("event", self.event.unwrap_or_default())].into_iter(),
            1.0,
        );
        for values in [&self.own, &self.exports, &self.recording] {
            page.add(values, &[], self.now);
        }
        for (who, jvm) in self.jvms.iter() {
            let [process, container] = who.map_or([OTHERS; 2], |who| who.each_ref().map(String::as_str));
            let [process, container] = [("process", process), ("container_id", container)];
            page.add(&jvm.own, &[process, container], self.now);
            let (tasks, pools) =
                (jvm.tasks.iter().map(|it| ("task", it)), jvm.pools.iter().map(|it| ("pool", it)));
            let (threads, executors) = (
                jvm.threads.iter().map(|it| ("threads", it)),
                jvm.executors.iter().map(|it| ("executor", it)),
            );
            let others =
                jvm.locks.iter().map(|it| ("lock", it)).chain(jvm.methods.iter().map(|it| ("method", it)));
            for (kind, (name, values)) in tasks.chain(pools).chain(threads).chain(executors).chain(others) {
                page.add(
                    values,
                    &[process, container, (kind, name.map_or(OTHERS, String::as_str))],
                    self.now,
                );
            }
        }
        for (([process, container], kind, subject), weight) in &self.findings {
            let labels =
                [("process", &**process), ("container_id", container), ("kind", kind), ("subject", subject)];
            page.add_line(FINDING, labels.into_iter(), *weight);
        }
        page.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::Measure;
    use fjbpf_analysis::profile::testing::profile;

    use super::*;

    fn lines(metrics: &Metrics, start: &str) -> Vec<String> {
        metrics.to_string().lines().filter(|line| line.starts_with(start)).map(Into::into).collect()
    }

    #[test]
    fn counters_add_up_gauges_do_not_and_an_exited_jvm_goes() {
        let (mut metrics, summary) =
            (Metrics::default(), profile(&[("*Tile.compute", 250)]).summary(Measure::Cpu));
        for _ in 0..2 {
            metrics.add_chunk(&summary);
        }
        for line in [
            r#"fjbpf_tasks_total{process="Render",task="Tile"} 60"#,
            r#"fjbpf_task_cpu_seconds_total{process="Render",task="Tile"} 0.5"#,
            r#"fjbpf_steals_total{process="Render",pool="render"} 6"#,
            r#"fjbpf_worker_seconds_total{process="Render",pool="render",state="on_cpu"} 3.6"#,
            r#"fjbpf_thread_seconds_total{process="Render",threads="render-*",state="runnable"} 0.4"#,
            r#"fjbpf_pool_parallelism{process="Render",pool="render"} 2"#,
        ] {
            assert_eq!(lines(&metrics, line), [line], "{metrics}");
        }
        assert!(
            lines(&metrics, "fjbpf_task_allocated").is_empty() && lines(&metrics, "fjbpf_otlp").is_empty()
        );
        for (seconds, counters) in [(2, 1), (300, 0)] {
            metrics.add_chunk(&Summary { duration_ns: Nanos::millis(1000 * seconds), ..Summary::default() });
            assert_eq!(
                ["fjbpf_steals", "fjbpf_pool_parallelism"].map(|it| lines(&metrics, it).len()),
                [counters, 0]
            );
        }
    }

    #[test]
    fn any_number_of_names_make_few_series_and_lose_no_count() {
        let (mut metrics, mut summary) = (Metrics::default(), profile(&[]).summary(Measure::Cpu));
        let hostile = [OTHERS.into(), "a\"} 1\n\\".into(), "x".repeat(999), "x".repeat(998)];
        let names = hostile.into_iter().chain((0..996).map(|number| format!("T{number}")));
        summary.tasks = names.map(|name| Task { name, ..summary.tasks[0].clone() }).collect();
        metrics.add_chunk(&summary);
        let lines = lines(&metrics, "fjbpf_tasks_total");
        let (series, counts): (std::collections::BTreeSet<_>, Vec<_>) =
            lines.iter().map(|it| it.rsplit_once(' ').unwrap()).unzip();
        assert_eq!((series.len(), counts.len()), (MOST_TASK_TYPES + 1, MOST_TASK_TYPES + 1));
        assert_eq!(counts.iter().map(|it| it.parse::<u64>().unwrap()).sum::<u64>(), 30 * 1000);
        assert!(series.contains(r#"fjbpf_tasks_total{process="Render",task="a\"} 1\\n\\"}"#), "{series:#?}");
    }
}
