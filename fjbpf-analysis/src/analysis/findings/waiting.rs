//! Finds tasks that hold their workers while they wait, or that wait for a worker.

use fjbpf_model::text::{count, duration};
use fjbpf_model::units::Nanos;

use super::{Case, percent, share};
use crate::profile::summary::Finding;
use crate::profile::{Cause, Pin, WaitKind};

pub fn blocking(case: &Case) -> Option<Finding> {
    let workers: Vec<_> = case.workers().collect();
    let blocked = case.mean_in(&workers, |it, at| it.blocked_ns[at]);
    let awake = case.mean_in(&workers, |it, at| it.on_cpu_ns[at] + it.runnable_ns[at] + it.gc_ns[at]);
    let idle = case.mean_in(&workers, |it, at| it.idle_ns[at]);
    let timeline = &case.pool.timeline;
    // Without the agent, the sign that work is queued is that no worker is idle.
    let has_work = |at: usize| match timeline.queued.as_ref().zip(timeline.submitted.as_ref()) {
        Some((queued, submitted)) => queued[at] + submitted[at] >= 0.5,
        None => idle[at] < 0.1 && f64::from(case.live()[at]) >= case.cpus().unwrap_or(0.0),
    };
    let steps: f64 = (0..blocked.len())
        .filter(|at| has_work(*at))
        .map(|at| blocked[at].min(case.width_at(at) - awake[at]).max(0.0))
        .sum();
    let lost = case.summary.step_ns.scaled(steps);
    let cost = share(lost, lost + case.sum(|it| it.on_cpu_ns));
    let is_notable = cost >= 0.2 && lost >= Nanos::millis(200) && case.pool.pinned.as_ref()?.is_empty();
    if !is_notable {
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
    case.finding(
        "blocking",
        task,
        cost,
        format!(
            "Tasks slept for {}, {} of it at {place} ({}). Meanwhile {} had work queued, and CPUs stood free for {}.",
            duration(slept), duration(worst.time_ns), worst.wait.name(), case.pool.name, duration(lost),
        ),
        format!("{change} The pool could do up to {} more work meanwhile.", duration(lost)),
    )
}

pub fn compensation(case: &Case) -> Option<Finding> {
    let (pool, spares) = (case.pool, case.pool.spares.as_ref()?.first()?);
    let wanted = case.most_parallelism().or(pool.cpu_limit.map(|limit| limit.cpus))?;
    let extra = case
        .most_workers()
        .checked_sub(wanted)
        .filter(|extra| *extra >= wanted.max(8) && spares.count >= 4)?;
    let place = spares.place.as_ref().or(spares.stack.last())?;
    case.finding(
        "compensation",
        place.clone(),
        0.5 * f64::from(extra) / f64::from(case.most_workers()),
        format!("{} grew to {} workers where {wanted} would do. {} spare threads were started for waits at {place}.", pool.name, case.most_workers(), count(spares.count)),
        format!("Chain what follows with thenCompose or a CountedCompleter in place of waiting, or cap maximumPoolSize. That saves up to {extra} threads and their stacks."),
    )
}

pub fn starved_submissions(case: &Case) -> Option<Finding> {
    let queues = case.pool.queues.as_ref()?;
    let (task, _) = case.tasks().find(|(task, _)| task.forked > Some(0))?;
    // Submissions that only queue behind each other are a backlog, which no order would mend.
    let runs_own_tasks = task.forked? / 4 > case.pool.submissions? && queues.mean_queued > 0.1;
    let recompiling = case.jvm.recompiling.map_or(Nanos(0), |it| it.total_ns);
    let is_notable = queues.longest_wait_ns >= Nanos::millis(200) + recompiling && runs_own_tasks;
    if !is_notable {
        return None;
    }
    let mean = queues.mean_wait_ns.map(|mean| format!(", and about {} on average,", duration(mean)));
    case.finding(
        "starved_submissions",
        task.name.clone(),
        share(queues.longest_wait_ns, case.life()),
        format!(
            "Submissions to {} waited for over {}{} while the workers ran the tasks that this type forks.",
            case.pool.name, duration(queues.longest_wait_ns), mean.unwrap_or_default(),
        ),
        format!(
            "Workers empty their own queues first. Give urgent submissions a pool of their own, or submit the large job in pieces. They could start up to {} sooner.",
            duration(queues.longest_wait_ns),
        ),
    )
}

pub fn pinned(case: &Case) -> Option<Finding> {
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
    case.finding(
        "pinned",
        frame.clone(),
        cost,
        format!("Carriers slept for {} with a virtual thread mounted, {} of their time. The most was {} at {frame} ({}).", duration(all), percent(cost.min(1.0)), duration(worst.time_ns), worst.reason.name()),
        format!("{change} That frees the carriers for {}.", duration(worst.time_ns)),
    )
}
