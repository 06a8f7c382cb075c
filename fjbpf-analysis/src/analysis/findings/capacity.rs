//! Finds pools whose work does not fit their cores: there is too little of it at a time, or too much.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;

use super::case::{Case, occupation};
use super::pool_case::PoolCase;
use super::words::{at, percent, roughly, share};
use super::{Draft, Kind};
use crate::profile::summary::{Load, Worker};

/// A task this long is worth splitting, even if it is not one of a job's parts.
const LONG_JOB: Nanos = Nanos::millis(200);

/// A time slice is some milliseconds, so few tasks of this length lose their CPU halfway.
const SELDOM_PREEMPTED: Nanos = Nanos(100_000);

/// From the timeline: steps in which some workers had a task and the others had none to take.
pub fn idle_workers(case: &PoolCase) -> Option<Draft> {
    let busy = |worker: &Worker| {
        case.mean_in(&[worker], |it, at| {
            it.on_cpu_ns[at] - it.scanning_ns[at].unwrap_or_default()
                + it.runnable_ns[at]
                + it.blocked_ns[at]
                + it.gc_ns[at]
        })
    };
    let all: Vec<_> = case.pool.workers.iter().map(|worker| (worker.helper, busy(worker))).collect();
    // The pool had work for as much of a step as its busiest worker did. A helper's time is not all in the pool's
    // tasks, so it only ever counts against a finding.
    let step = |at: usize| {
        let had_work =
            all.iter().filter(|(is_helper, _)| !is_helper).map(|(_, busy)| busy[at]).fold(0.0, f64::max);
        let (width, busy) = (case.width_at(at), all.iter().map(|(_, busy)| busy[at]).sum::<f64>());
        (had_work >= 0.02).then(|| (had_work, (busy / had_work).min(width), width))
    };
    let active: Vec<_> = (0..case.live().len()).filter_map(step).collect();
    let steps: f64 = active.iter().map(|(weight, ..)| weight).sum();
    let average = |of: fn(f64, f64) -> f64| {
        active.iter().map(|(weight, busy, width)| weight * of(*busy, *width)).sum::<f64>() / steps
    };
    let (mean, width) = (average(|busy, _| busy), average(|_, width| width));
    let (lost, time) = (1.0 - mean / width, case.summary.step_ns.scaled(steps));
    // A pool that serves independent requests is idle because few have come.
    let shares_jobs = match case.pool.submissions {
        Some(submissions) => {
            case.tasks().any(|(task, _)| task.forked > Some(submissions) || task.mean_ns >= Some(LONG_JOB))
        }
        None => case.sum(|it| it.join_ns) > time.scaled(0.05) || all.iter().any(|(is_helper, _)| *is_helper),
    };
    let is_notable = case.width() >= 2.0 && lost >= 0.25 && time >= Nanos::millis(300) && shares_jobs;
    if !is_notable {
        return None;
    }
    let full = average(|busy, width| f64::from(width > 1.0 && busy >= 0.9 * width));
    let (name, gain) =
        (&case.pool.name, format!("That could make it up to {:.1} times as fast.", width / mean));
    if full < 0.05 && mean < 1.2 {
        // The graph says it better.
        if span_of_graph(case.whole).is_some() {
            return None;
        }
        let evidence = format!(
            "While {name} had work, {mean:.1} of {width:.0} workers were busy on average, for {}.",
            duration(time)
        );
        return case.finding(Kind::LowParallelism, case.subject(), lost, evidence, format!("{SPLIT} {gain}"));
    }
    let longest = case
        .tasks()
        .filter_map(|(task, _)| Some((task.sizes.as_ref()?, task)))
        .max_by_key(|(sizes, _)| sizes.max_ns);
    let sizes = longest.map(|(it, _)| {
        format!(" Its longest task took {}, and its median one {}.", duration(it.max_ns), duration(it.p50_ns))
    });
    let factor = longest.map_or(0, |(it, _)| roughly(share(it.max_ns, it.p50_ns).min(10.0 * width)));
    case.finding(
        Kind::Imbalance,
        longest.map_or_else(|| case.subject(), |(_, task)| task.name.clone()),
        lost,
        format!(
            "Workers of {name} were idle for {} of the time that it had work, while a few tasks finished.{}",
            percent(lost),
            sizes.unwrap_or_default()
        ),
        format!(
            "Split the longest tasks{}, by their cost rather than their count. {gain}",
            if factor > 0 { format!(" about {factor} ways") } else { String::new() }
        ),
    )
}

const SPLIT: &str = "Split the work evenly and fork before joining; for a stream, use a source that splits well, such as an array or a range.";

/// A thread that starts a parallel stream works on it too, so the common pool is one wider than its parallelism.
/// Here that thread and the workers only ever take turns.
pub fn stream_on_one_thread(case: &Case) -> Option<Draft> {
    let job = case.evidence.helping.first().filter(|it| it.crews.len() == 1)?;
    let (caller, pool) =
        (case.crew(job.crews[0]), case.pools().find(|it| it.pool.name.contains("commonPool"))?);
    let joins = caller
        .waits
        .iter()
        .filter(|it| it.sleeping.calls.contains(Meaning::JOIN) && it.sleeping.place == job.place);
    let time = job.time + joins.map(|it| it.time).sum();
    let helped: Nanos = case.evidence.helping.iter().map(|it| it.time).sum();
    let (busy, width) =
        (share(helped + pool.busy(), time), (f64::from(pool.most_parallelism()?) + 1.0).min(pool.cpus()?));
    let is_notable = time >= Nanos::millis(300) && case.mean(time) >= 0.25 && (0.7..1.15).contains(&busy);
    (is_notable && case.mean(caller.alive) < 1.5 && width >= 2.0 && !case.is_short_of_cpus()).then(|| Draft {
        kind: Kind::LowParallelism,
        subject: job.place.clone().unwrap_or_else(|| pool.subject()),
        place: job.place.clone(),
        evidence: format!(
            "The parallel work that {} starts {} took {}, in which {busy:.1} of {width:.0} threads were busy on average.",
            caller.name, at(job.place.as_deref()), duration(time),
        ),
        advice: format!("{SPLIT} That could make it up to {:.1} times as fast.", width / busy.max(1.0)),
        weight: case.mean(time).min(1.0) * (1.0 - busy / width),
        crews: job.crews.iter().copied().chain(pool.crew()).collect(),
    })
}

/// From the task graph. Where one long task among many is most of the span, it is more exact to call that an imbalance.
pub fn long_span(case: &Case) -> Option<Draft> {
    let span = case.jvm.graph.as_ref()?.forked_span_ns;
    let is_lopsided = |pool: PoolCase| {
        pool.tasks().any(|(task, _)| task.sizes.as_ref().is_some_and(|it| it.max_ns >= span.scaled(0.5)))
            && idle_workers(&pool).is_some_and(|it| it.kind == Kind::Imbalance)
    };
    span_of_graph(case).filter(|_| !case.pools().any(is_lopsided))
}

fn span_of_graph(case: &Case) -> Option<Draft> {
    let graph = case.jvm.graph.as_ref().filter(|graph| graph.work_ns >= Nanos::millis(200))?;
    let pool = case.pools().max_by_key(|it| it.pool.tasks.first().map(|it| it.cpu_ns));
    let (cpus, crew) = (pool.as_ref().map_or(2.0, PoolCase::width).max(2.0), pool.and_then(|it| it.crew()));
    let (parallelism, main) = (share(graph.work_ns, graph.forked_span_ns), graph.roots.first()?);
    let shares_jobs = graph.forks > graph.submissions || main.work_ns >= LONG_JOB.scaled(main.count as f64);
    let is_notable = parallelism < (cpus / 2.0).max(1.5) && shares_jobs;
    if !is_notable {
        return None;
    }
    let critical = graph.forked_critical_path.first()?;
    Some(Draft {
        kind: Kind::LowParallelism,
        place: crew.and_then(|crew| occupation(case.crew(crew), |_| false)?.place),
        subject: critical.name.clone(),
        evidence: format!(
            "Of {} of work, {} must run in order, so no number of cores gives more than {parallelism:.1} times one. This type is {} of that path.",
            duration(graph.work_ns),
            duration(graph.forked_span_ns),
            percent(share(critical.time_ns, graph.forked_span_ns)),
        ),
        advice: format!(
            "{SPLIT} On {cpus} cores that could make it up to {:.1} times as fast.",
            cpus / parallelism.max(1.0)
        ),
        crews: crew.into_iter().collect(),
        weight: 1.0 - parallelism / cpus,
    })
}

pub fn oversubscribed(case: &PoolCase) -> Option<Draft> {
    let (Load { on_cpu, runnable, .. }, limit) = (case.load(), case.pool.cpu_limit?);
    let throttled =
        limit.throttled_ns.unwrap_or_default() - case.jvm.recompiling.unwrap_or_default().throttled;
    let waiting = share(runnable, on_cpu + runnable);
    let is_throttled = share(throttled, on_cpu + throttled) >= 0.15;

    let (cpus, workers) = (case.cpus()?, case.most_parallelism().unwrap_or(case.most_workers()));
    // Workers that mostly sleep are there to overlap their waits, and fewer would get less done.
    let wanted = on_cpu + runnable;
    let mostly_sleep = case.sum(|it| it.blocked_ns) > wanted.scaled(0.25);
    let has_too_many = f64::from(workers.max(case.most_workers() / 4)) > cpus.ceil() && !mostly_sleep;
    // Fewer workers would get no more done, and brief tasks would only wait in the queue instead.
    let heaviest = case.tasks().max_by_key(|(_, cpu)| *cpu);
    let has_brief_tasks =
        heaviest.and_then(|(task, _)| task.mean_ns).is_some_and(|mean| mean < SELDOM_PREEMPTED);
    // One busy neighbour can take half of a worker's CPU, which alone is no cause for a finding.
    // A pool that is mostly idle waits for a CPU at each wake-up, which is little of its work's time.
    let is_busy = case.whole.mean(wanted) >= 0.75 * case.width();
    let is_waiting = waiting >= 0.6 && is_busy && !mostly_sleep && !(has_too_many && has_brief_tasks);
    let is_notable = (is_waiting || is_throttled) && runnable.max(throttled) >= Nanos::millis(300);
    if !is_notable {
        return None;
    }
    let quota = limit
        .quota_cpus
        .map(|quota| format!(" and a quota of {quota}, which held it back for {}", duration(throttled)));
    let change = if has_too_many && f64::from(workers) > cpus.ceil() {
        format!("Lower the parallelism to {}, or give the JVM more CPUs.", cpus.ceil())
    } else if has_too_many {
        format!(
            "Its {} workers include spare threads: avoid the waits that started them.",
            case.most_workers()
        )
    } else if is_throttled {
        "Raise the CPU quota.".into()
    } else {
        "Other threads or processes take the CPUs: move them, or give the JVM more.".into()
    };
    case.finding(
        Kind::Oversubscribed,
        case.subject(),
        waiting.max(share(throttled, on_cpu + throttled)),
        format!(
            "The workers of {} waited for a CPU for {} of the time that they wanted one. It has a parallelism of {workers}, with {} CPUs{}.",
            case.pool.name, percent(waiting), limit.cpus, quota.unwrap_or_default(),
        ),
        format!("{change} Each task could then finish up to {:.1} times as fast.", 1.0 + share(runnable.max(throttled), on_cpu)),
    )
}
