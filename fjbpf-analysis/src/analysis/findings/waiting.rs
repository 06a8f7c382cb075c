//! Finds tasks that hold their workers while they wait, or that wait for a worker.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::text::{count, duration};
use fjbpf_model::units::Nanos;

use super::pool_case::PoolCase;
use super::words::{percent, share};
use super::{Draft, Kind};
use crate::profile::summary::CrewKind;
use crate::profile::{Cause, Pin, WaitKind};

/// The most spare threads that the common pool has by default.
const SPARE_LIMIT: u32 = 256;

pub fn blocking(case: &PoolCase) -> Option<Draft> {
    let workers: Vec<_> = case.workers().collect();
    let blocked = case.mean_in(&workers, |it, at| it.blocked_ns[at]);
    let awake = case.mean_in(&workers, |it, at| it.on_cpu_ns[at] + it.runnable_ns[at] + it.gc_ns[at]);
    let idle = case.mean_in(&workers, |it, at| it.idle_ns[at]);
    let timeline = &case.pool.timeline;
    // Without the agent, the sign that work is queued is that no worker is idle.
    let has_work = |at: usize| match timeline.queued.as_ref().zip(timeline.submitted.as_ref()) {
        // A pool with fewer workers at work than its parallelism is about to take what is queued.
        Some((queued, submitted)) => {
            // A forked task may hold much more work. Submissions count if they wait for a fair part of what they take to run.
            (queued[at] >= 0.25 || submitted[at] >= 0.2 * blocked[at])
                && queued[at] + submitted[at] >= 0.5
                && f64::from(case.live()[at]) - idle[at] + 0.5
                    > f64::from(case.parallelism_at(at).unwrap_or(case.live()[at]))
        }
        None => idle[at] < 0.1 && f64::from(case.live()[at]) >= case.cpus().unwrap_or(0.0),
    };
    let steps: f64 = (0..blocked.len())
        .filter(|at| has_work(*at))
        .map(|at| blocked[at].min(case.width_at(at) - awake[at]).max(0.0))
        .sum();
    let lost = case.summary.step_ns.scaled(steps);
    let cost = share(lost, lost + case.sum(|it| it.on_cpu_ns));
    let is_notable = cost >= 0.2 && lost >= Nanos::millis(200) && case.pool.pinned.as_ref()?.is_empty();
    // Other threads of the JVM may be using the CPUs that the workers leave.
    if !is_notable || case.whole.is_short_of_cpus() {
        return None;
    }
    let in_pool = |task: &String| case.pool.tasks.iter().any(|it| it.name == *task);
    // An unmounted virtual thread keeps no worker.
    let waits = case.summary.blocking.as_ref()?.iter().filter(|it| !it.wait.is_virtual);
    let waits = waits.filter(|it| it.pid == case.pool.pid && it.task.as_ref().is_some_and(in_pool));
    let worst = waits.clone().next().filter(|it| it.wait.cause != Cause::Profiler)?;
    let (task, place) = (worst.task.clone()?, worst.place.as_ref().or(worst.stack.last())?);
    let slept = waits.map(|it| it.time_ns).sum::<Nanos>().max(case.sum(|it| it.blocked_ns));
    let change = match worst.wait.kind {
        WaitKind::Lock => "Hold that lock for less of each task, or give each task data of its own.",
        _ => {
            "Move that call to threads of its own, make it asynchronous, or wrap it in ForkJoinPool.managedBlock."
        }
    };
    let draft = case.finding(
        Kind::Blocking,
        task,
        cost,
        format!(
            "Tasks slept for {}, {} of it at {place} ({}). Meanwhile {} had work queued, and CPUs stood free for {}.",
            duration(slept), duration(worst.time_ns), worst.wait.name(), case.pool.name, duration(lost),
        ),
        format!("{change} The pool could do up to {} more work meanwhile.", duration(lost)),
    )?;
    Some(Draft { place: worst.place.clone(), ..draft })
}

pub fn compensation(case: &PoolCase) -> Option<Draft> {
    let pool = case.pool;
    let wanted = case.most_parallelism().or(pool.cpu_limit.map(|limit| limit.cpus))?;
    let extra = case.most_workers().checked_sub(wanted).filter(|extra| *extra >= wanted.max(8))?;
    let mut waits = case.crew().into_iter().flat_map(|crew| &case.whole.crew(crew).waits);
    let (place, cause) = match pool.spares.as_ref()?.first().filter(|it| it.count >= 4) {
        Some(it) => (
            it.place.as_ref().or(it.stack.last())?,
            format!("{} spare threads were started for waits", count(it.count)),
        ),
        // Those that were started before the recording are told by the waits that they stand in for.
        None => {
            let managed = waits.clone().find(|it| it.sleeping.frames.contains(Meaning::MANAGED_BLOCK))?;
            let waiting = Some(case.whole.mean(managed.time)).filter(|it| *it >= f64::from(extra) / 2.0)?;
            (managed.sleeping.place.as_ref()?, format!("Spare threads stand in for {waiting:.0} that wait"))
        }
    };
    let is_at_limit = extra >= SPARE_LIMIT;
    // A task that calls `managedBlock` itself asks for its spare.
    if waits.any(|it| {
        it.sleeping.frames.contains(Meaning::MANAGED_BLOCK)
            && !it.sleeping.calls.contains(Meaning::MANAGED_BLOCK)
    }) && !is_at_limit
    {
        return None;
    }
    let limit = if is_at_limit {
        format!(
            " The common pool starts at most {SPARE_LIMIT}, and beyond that a join is rejected with a RejectedExecutionException."
        )
    } else {
        String::new()
    };
    let draft = case.finding(
        Kind::Compensation,
        place.clone(),
        if is_at_limit { 1.0 } else { 0.5 } * f64::from(extra) / f64::from(case.most_workers()),
        format!("{} grew to {} workers where {wanted} would do. {cause} at {place}.{limit}", pool.name, case.most_workers()),
        format!("Chain what follows with thenCompose or a CountedCompleter in place of waiting. That saves up to {extra} threads and their stacks."),
    )?;
    Some(Draft { place: Some(place.clone()), ..draft })
}

pub fn starved_submissions(case: &PoolCase) -> Option<Draft> {
    let queues = case.pool.queues.as_ref()?;
    let (task, _) = case.tasks().max_by_key(|(task, _)| task.count.max(task.forked))?;
    // Submissions that only queue behind each other are a backlog, which no order would mend.
    let runs_own_tasks = task.count.max(task.forked)? / 4 > case.pool.submissions?;
    let recompiling = case.jvm.recompiling.map_or(Nanos(0), |it| it.total_ns);
    // So are a job's own parts, which were all submitted at its start. Somebody must have come later, or be waiting.
    let mut waits =
        case.whole.crews().filter(|(index, _)| Some(*index) != case.crew()).flat_map(|(_, crew)| &crew.waits);
    let is_awaited = waits.any(|it| {
        let is_for_result =
            it.sleeping.wait.kind == WaitKind::Future || it.sleeping.calls.contains(Meaning::RENDEZVOUS);
        is_for_result
            && (it.ended_by.is_none() || it.ended_by == case.crew())
            && !it.sleeping.calls.contains(Meaning::AWAITS_END)
            && it.time >= queues.longest_wait_ns.scaled(0.8)
    });
    let is_notable = queues.longest_wait_ns >= Nanos::millis(200) + recompiling
        && runs_own_tasks
        && (queues.has_latecomers || is_awaited);
    if !is_notable {
        return None;
    }
    let mean = queues.mean_wait_ns.map(|mean| format!(", and about {} on average,", duration(mean)));
    case.finding(
        Kind::StarvedSubmissions,
        task.name.clone(),
        share(queues.longest_wait_ns, case.life()),
        format!(
            "Submissions to {} waited for over {}{} while the workers ran the tasks that this type forks or submits.",
            case.pool.name, duration(queues.longest_wait_ns), mean.unwrap_or_default(),
        ),
        format!(
            "Workers empty their own queues first. Give urgent submissions a pool of their own, or submit the large job in pieces. They could start up to {} sooner.",
            duration(queues.longest_wait_ns),
        ),
    )
}

pub fn pinned(case: &PoolCase) -> Option<Draft> {
    let pins = case.pool.pinned.as_ref()?;
    let (worst, all) = (pins.first()?, pins.iter().map(|it| it.time_ns).sum());
    let cost = share(all, case.life()) / case.width();
    let is_notable = cost >= 0.1 && worst.time_ns >= Nanos::millis(100);
    if !is_notable {
        return None;
    }
    let frame = worst.frame.as_ref().or(worst.stack.last())?;
    let change = match worst.reason {
        Pin::Synchronized => {
            "Use a ReentrantLock there, block outside the monitor, or move to JDK 24 or later."
        }
        Pin::ClassInit => "Initialise that class before the virtual threads need it.",
        Pin::NativeFrame | Pin::BlockingCall => "Make that call on a platform thread.",
    };
    let draft = case.finding(
        Kind::Pinned,
        frame.clone(),
        cost,
        format!("Carriers slept for {} with a virtual thread mounted, {} of their time. The most was {} at {frame} ({}).", duration(all), percent(cost.min(1.0)), duration(worst.time_ns), worst.reason.name()),
        format!("{change} That frees the carriers for {}.", duration(worst.time_ns)),
    )?;
    let virtual_threads =
        case.whole.crews().filter(|(_, crew)| crew.kind == CrewKind::Virtual).map(|(index, _)| index);
    Some(Draft { place: worst.place.clone(), crews: virtual_threads.chain(case.crew()).collect(), ..draft })
}
