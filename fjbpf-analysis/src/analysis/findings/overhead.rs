//! Finds pools whose own code takes too much of the CPU.

use fjbpf_model::text::{amount, duration};
use fjbpf_model::units::Nanos;

use super::pool_case::PoolCase;
use super::words::{percent, roughly, share};
use super::{Draft, Kind};
use crate::profile::summary::{CrewKind, Load};

/// A task of this size pays a hundredth for its scheduling, and leaves plenty to steal.
const GOOD_SIZE: Nanos = Nanos(20_000);
const SMALL: Nanos = Nanos(3000);

/// A pool that hardly runs, or whose tasks mostly sleep, has little to save, whatever the share.
fn matters(case: &PoolCase, on_cpu: Nanos) -> bool {
    // A virtual thread's sleep is not its carrier's, and any of the JVM's pools may be the carriers.
    let virtual_threads = case.whole.crews().filter(|(_, crew)| crew.kind == CrewKind::Virtual);
    let parked: Nanos = virtual_threads.flat_map(|(_, crew)| &crew.waits).map(|it| it.time).sum();
    let least_load = if parked > on_cpu { 0.15 } else { 0.05 };
    on_cpu >= super::LEAST_BUSY.max(case.sum(|it| it.blocked_ns)) && case.whole.mean(on_cpu) >= least_load
}

pub fn too_fine(case: &PoolCase) -> Option<Draft> {
    // Under --exact the pool's measured time has some of the hooks' in it, so the samples are asked instead.
    let Load { scheduling, work, on_cpu, .. } = case.load();
    let cost = share(scheduling, scheduling + work);
    let is_notable = cost >= 0.15 && matters(case, on_cpu);
    if !is_notable {
        return None;
    }
    let small = case.tasks().filter(|(task, _)| task.mean_ns.is_none_or(|mean| mean <= SMALL));
    let (task, _) = small.max_by_key(|(task, cpu)| {
        (task.runs().filter(|_| task.forked > Some(0) || task.count > Some(0)), *cpu)
    })?;
    // A task that is never forked has no cut-off to raise, and if workers wake for each, that is what it costs.
    if task.forked == Some(0) && churn(case).is_some() {
        return None;
    }
    let (size, how_much) = match task.mean_ns.filter(|mean| mean.0 > 0) {
        Some(mean) => (
            format!(
                " average {}{}, and",
                duration(mean),
                if task.mean_is_per_fork { " of CPU for each fork" } else { "" }
            ),
            format!("about {} times", roughly(share(GOOD_SIZE, mean))),
        ),
        None => (" are so small that".into(), "at least 10 times".into()),
    };
    case.finding(
        Kind::TooFine,
        task.name.clone(),
        cost,
        format!("Its tasks{size} {} spends {} as much CPU on scheduling tasks as on running them.", case.pool.name, percent(share(scheduling, work))),
        format!("Raise the cut-off {how_much}, or batch the submissions. That could save up to {} of the pool's CPU.", percent(cost)),
    )
}

pub fn churn(case: &PoolCase) -> Option<Draft> {
    let Load { scanning, on_cpu, .. } = case.load();
    let wakeups = case.pool.wakeups.as_ref()?.iter().map(|it| it.count as f64).sum::<f64>();
    let (cost, rate) = (share(scanning, on_cpu), wakeups / case.life().seconds());
    let is_notable = cost >= 0.25 && rate >= 500.0 && matters(case, on_cpu);
    if !is_notable {
        return None;
    }
    let runs: Option<f64> = case.tasks().map(|(task, _)| task.count.map(|count| count as f64)).sum();
    let per_task =
        runs.filter(|runs| *runs > 0.0).map(|runs| format!(", {:.2} for each task", wakeups / runs));
    case.finding(
        Kind::Churn,
        case.subject(),
        cost,
        format!(
            "The workers of {} spend {} of their CPU looking for work, parking and waking: {} wake-ups a second{}.",
            case.pool.name, percent(cost), amount(rate), per_task.unwrap_or_default(),
        ),
        format!("Submit work in larger batches, run small jobs on the calling thread, or lower the parallelism. That could save up to {} of CPU.", duration(scanning)),
    )
}
