//! Finds programs that start a thread for each task, or that make pools and never shut them down.

use fjbpf_model::text::{amount, count};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at_call, percent, share};
use super::{Draft, Kind};
use crate::profile::summary::{Crew, CrewKind, Started};

/// A thread that has been idle for this long since its work was done has not been shut down.
const LINGERS_FOR: Nanos = Nanos::millis(500);
/// Large servers have dozens of executors that they keep for good.
const TOO_MANY_POOLS: usize = 200;

pub fn thread_churn(case: &Case) -> Option<Draft> {
    let ended = |crew: &Crew| crew.started.iter().filter(|it| it.has_ended).count();
    let (all, worst) = (
        case.crews().map(|(_, crew)| ended(crew)).sum::<usize>(),
        case.crews().max_by_key(|(_, crew)| ended(crew))?.1,
    );
    let (rate, cost) = (all as f64 / case.life.seconds(), share(case.evidence.thread_life_cpu, case.cpu()));
    let spawns = case.evidence.spawns.first();
    let where_from =
        spawns.map(|it| format!(", mostly {}", at_call(it.place.as_deref(), it.detail.as_deref())));
    let is_futures =
        spawns.and_then(|it| it.detail.as_ref()).is_some_and(|call| call.contains("CompletableFuture"));
    (all >= 50 && rate >= 50.0 && cost >= 0.1 && case.mean(case.evidence.thread_life_cpu) >= 0.02).then(|| Draft {
        kind: Kind::ThreadChurn,
        subject: worst.name.clone(),
        place: spawns.and_then(|it| it.place.clone()),
        evidence: format!(
            "{} threads a second were started and soon ended{}. That took {} of the program's CPU time.",
            amount(rate), where_from.unwrap_or_default(), percent(cost.min(1.0)),
        ),
        advice: if is_futures {
            "Pass an executor to that call. Before JDK 25 a future with none gets a thread of its own, where the common pool has one worker."
        } else {
            "Run those tasks on one executor that is kept, and that keeps its threads."
        }
        .into(),
        weight: cost,
        crews: Vec::new(),
    })
}

pub fn leaked_pools(case: &Case) -> Option<Draft> {
    let lingers = |it: &&Started| !it.has_ended && it.idle >= LINGERS_FOR && share(it.idle, it.life) >= 0.8;
    // One executor that fills up with idle workers is no leak. A plain thread with only the JDK's code, as a timer's, is its own pool.
    let pools_of = |crew: &Crew| {
        let threads = crew.started.iter().filter(lingers).count();
        if crew.kind == CrewKind::Threads { threads } else { crew.instances.min(threads) }
    };
    let new_pools: usize = case.crews().map(|(_, crew)| pools_of(crew)).sum();
    let births: Vec<_> =
        case.crews().flat_map(|(_, crew)| &crew.started).filter(lingers).map(|it| it.at).collect();
    // A server that starts makes its pools all at once, and a leak goes on.
    let third = (case.life - LINGERS_FOR).scaled(1.0 / 3.0);
    let in_third = |which: f64| {
        births.iter().filter(|at| (third.scaled(which)..third.scaled(which + 1.0)).contains(at)).count()
    };
    let grows =
        new_pools >= 10 && [0.0, 1.0, 2.0].into_iter().all(|which| 8 * in_third(which) >= births.len());
    let idle = case.crews().filter(|(_, crew)| share(crew.idle, crew.alive) >= 0.8);
    let all_pools: usize = idle.map(|(_, crew)| crew.instances).sum();
    if !grows && all_pools < TOO_MANY_POOLS {
        return None;
    }
    let (spawns, (_, worst)) = (
        case.evidence.spawns.first(),
        case.crews().max_by_key(|(_, crew)| (pools_of(crew), crew.instances))?,
    );
    let where_from = spawns.map(|it| {
        format!(" Their threads are started {}.", at_call(it.place.as_deref(), it.detail.as_deref()))
    });
    let growth = format!(
        "{} pools were made and left idle, with {} threads a second.",
        count(new_pools as u64),
        amount(births.len() as f64 / case.life.seconds())
    );
    let size = format!("{} executors have threads and hardly any work.", count(all_pools as u64));
    Some(Draft {
        kind: Kind::LeakedPools,
        subject: fjbpf_model::text::without_numbers(&worst.name),
        place: spawns.and_then(|it| it.place.clone()),
        evidence: format!("{}{}", if grows { growth } else { size }, where_from.unwrap_or_default()),
        advice: "Make one and share it, or shut each down when it has done its work. The JVM will otherwise run out of threads or memory.".into(),
        // Nothing is lost until all is.
        weight: if grows { 0.5 } else { 0.1 },
        crews: Vec::new(),
    })
}
