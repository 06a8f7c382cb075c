//! Finds threads that queue for one lock, or fight over one variable.

use fjbpf_model::text::{duration, without_packages};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at, at_call, one, percent, share};
use super::{Draft, Kind};
use crate::profile::summary::{Crew, CrewWait, Lock};

/// The share of their time that threads must lose.
const NOTABLE: f64 = 0.3;
const LEAST_LOST: Nanos = Nanos::millis(300);

pub fn of_locks(case: &Case) -> Vec<Draft> {
    let locks = case.summary.locks.iter().flatten();
    locks
        .filter(|lock| lock.pid == case.jvm.pid && lock.kind.can_be_held())
        .filter_map(|lock| of_lock(case, lock))
        .collect()
}

fn of_lock(case: &Case, lock: &Lock) -> Option<Draft> {
    let waiting = case.mean(lock.wait_ns);
    if lock.wait_ns < LEAST_LOST || waiting < NOTABLE {
        return None;
    }
    let is_for_it = |wait: &&CrewWait| {
        wait.sleeping.wait.kind == lock.kind && lock.waiters.iter().any(|it| it.place == wait.sleeping.place)
    };
    // Sleeps may stand for work too, so they are left out only where somebody is always waiting.
    let time_at_stake = |crew: &Crew| {
        if waiting >= 1.0 { crew.unpaced().max(crew.active().scaled(0.15)) } else { crew.active() }
    };
    // A crew that meets the lock only in passing does not thin out what the others lose.
    let lost_by = |(index, crew): (usize, &Crew)| {
        let lost: Nanos = crew.waits.iter().filter(is_for_it).map(|wait| wait.time).sum();
        (lost >= lock.wait_ns.scaled(0.1)).then_some((index, time_at_stake(crew)))
    };
    let (crews, active): (Vec<_>, Vec<_>) = case.crews().filter_map(lost_by).unzip();
    let cost = share(lock.wait_ns, active.into_iter().sum());
    let holders = lock.holders.as_deref().unwrap_or_default();
    let asleep = share(holders.iter().map(|it| it.time_ns - it.running_ns).sum(), lock.wait_ns);
    // Where CPUs are short, threads also pile up behind a holder that has lost its own. Such a lock is hardly ever in use.
    let running = crews.iter().flat_map(|crew| &case.crew(*crew).running);
    let at_holders = running.filter(|spot| {
        holders.iter().any(|it| it.place == spot.place && share(it.time_ns, lock.wait_ns) >= 0.1)
    });
    let held = lock.held_cpu.max(at_holders.map(|spot| spot.time).sum());
    let is_in_use = !case.is_short_of_cpus() || asleep >= 0.5 || case.mean(held) >= NOTABLE;
    if crews.is_empty() || cost < NOTABLE || !is_in_use || asleep >= 0.9 && is_held_in_idle_wait(case, lock) {
        return None;
    }
    let (waiters, class) = (lock.waiters.first()?, lock.class.as_deref().unwrap_or("lock"));
    let holder = holders.first().filter(|it| share(it.time_ns, lock.wait_ns) >= 0.25);
    let held = match holder {
        Some(it) => format!(
            " For {} of that its holder was {} {}.",
            percent(share(it.time_ns, lock.wait_ns)),
            if it.running_ns.scaled(2.0) > it.time_ns { "running" } else { "in a call" },
            at(it.place.as_deref()),
        ),
        None if lock.free_ns > Some(lock.wait_ns.scaled(0.25)) => {
            " It changes hands so often that much of that goes on waking the next thread.".into()
        }
        None => String::new(),
    };
    let change = if asleep >= 0.5 {
        "Make that call without holding the lock."
    } else {
        "Do less under that lock, or give each thread or each key a lock of its own."
    };
    Some(Draft {
        kind: Kind::Contention,
        subject: class.into(),
        place: holder.and_then(|it| it.place.clone()).or(waiters.place.clone()),
        evidence: format!(
            "On average {waiting:.1} threads waited for {} {}, for {} or {} of their time.{held}",
            one(class),
            at(waiters.place.as_deref()),
            duration(lock.wait_ns),
            percent(cost.min(1.0)),
        ),
        advice: change.into(),
        weight: cost,
        crews,
    })
}

/// Threads may take turns at waiting for work: one polls with the lock, and the others wait for that.
pub fn is_held_in_idle_wait(case: &Case, lock: &Lock) -> bool {
    let Some(holder) = lock.holders.iter().flatten().next() else { return false };
    let there =
        case.summary.blocking.iter().flatten().filter(|it| it.pid == lock.pid && it.place == holder.place);
    let mut there = there.filter(|it| !it.wait.kind.can_be_held());
    there.next().is_some_and(|longest| longest.wait.idle)
}

pub fn of_variable(case: &Case) -> Option<Draft> {
    let worst = case.evidence.contended.first()?;
    let lost: Nanos =
        case.evidence.contended.iter().filter(|it| it.crews == worst.crews).map(|it| it.time).sum();
    let cost = share(lost, worst.crews.iter().map(|crew| case.crew(*crew).on_cpu).sum());
    let called = worst.detail.as_deref().map(|call| call.rsplit_once('.').map_or(call, |(class, _)| class));
    (cost >= 0.2 && lost >= LEAST_LOST && case.mean(lost) >= 0.1).then(|| Draft {
        kind: Kind::Contention,
        subject: called.map(String::from).or(worst.place.clone()).unwrap_or_default(),
        place: worst.place.clone(),
        evidence: format!(
            "Several threads keep updating one variable {}. Its atomic updates alone took {}, {} of their CPU time.",
            at_call(worst.place.as_deref(), worst.detail.as_deref()), duration(lost), percent(cost.min(1.0)),
        ),
        advice: match called.map(without_packages) {
            Some("Random" | "Math") => "Use ThreadLocalRandom, or a SplittableRandom for each task.",
            _ => "Give each thread a copy of its own and merge them at the end, or count with a LongAdder.",
        }
        .into(),
        weight: cost,
        crews: worst.crews.clone(),
    })
}
