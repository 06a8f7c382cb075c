//! Tasks hold their workers while they wait, or wait for a worker.

use super::{Case, percent, share};
use crate::profile::summary::Finding;
use crate::profile::{Cause, Pin};
use crate::text::{count, duration};
use crate::units::Nanos;

pub fn blocking(case: &Case) -> Option<Finding> {
    let workers: Vec<_> = case.workers().collect();
    let blocked = case.mean_in(&workers, |it, at| it.blocked_ns[at]);
    let awake = case.mean_in(&workers, |it, at| it.on_cpu_ns[at] + it.runnable_ns[at] + it.gc_ns[at]);
    let idle = case.mean_in(&workers, |it, at| it.idle_ns[at]);
    let (timeline, width) = (&case.pool.timeline, case.width());
    // Without the agent, the sign that work is queued is that no worker is idle.
    let has_work = |at: usize| match timeline.queued.as_ref().zip(timeline.submitted.as_ref()) {
        Some((queued, submitted)) => queued[at] + submitted[at] >= 0.5,
        None => idle[at] < 0.1 && f64::from(case.live()[at]) >= case.cpus().unwrap_or(0.0),
    };
    let steps: f64 = (0..blocked.len())
        .filter(|at| has_work(*at))
        .map(|at| blocked[at].min(width - awake[at]).max(0.0))
        .sum();
    let lost = case.summary.step_ns.scaled(steps);
    let cost = share(lost, lost + case.sum(|it| it.on_cpu_ns));
    (cost >= 0.2 && lost >= Nanos::millis(200) && case.pool.pinned.as_ref()?.is_empty()).then_some(())?;
    let in_pool = |task: &String| case.pool.tasks.iter().any(|it| it.name == *task);
    let worst = case
        .summary
        .blocking
        .as_ref()?
        .iter()
        .find(|it| it.pid == case.pool.pid && it.task.as_ref().is_some_and(in_pool));
    let worst = worst.filter(|it| it.cause != Cause::Profiler)?;
    let (task, place) = (worst.task.clone()?, worst.place.as_ref().or(worst.stack.last())?);
    case.finding(
        "blocking",
        task,
        cost,
        format!(
            "Tasks slept for {} while work was queued in {} and CPUs were free. The most was {} in {} at {place}.",
            duration(lost), case.pool.name, duration(worst.time_ns), worst.cause.name(),
        ),
        format!(
            "Move that call to threads of its own, make it asynchronous, or wrap it in ForkJoinPool.managedBlock. The pool could do {} more work meanwhile.",
 duration(lost),
        ),
    )
}

pub fn compensation(case: &Case) -> Option<Finding> {
    let (pool, spares) = (case.pool, case.pool.spares.as_ref()?.first()?);
    let wanted = pool.parallelism.or(pool.cpu_limit.map(|limit| limit.cpus))?;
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
    (queues.longest_wait_ns >= Nanos::millis(200) + recompiling && runs_own_tasks).then_some(())?;
    let mean = queues.mean_wait_ns.map(|mean| format!(", and about {} on average,", duration(mean)));
    case.finding(
        "starved_submissions",
        task.name.clone(),
        share(queues.longest_wait_ns, case.summary.duration_ns),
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
    let cost = share(all, case.summary.duration_ns) / case.width();
    (cost >= 0.1 && worst.time_ns >= Nanos::millis(100)).then_some(())?;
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
