//! Finds work that queues: for an executor's threads, for permits or connections, or behind one slow task.
//!
//! Healthy programs have long sleeps too, so each rule starts from work that is kept waiting.

use fjbpf_common::frameworks::Meaning as M;
use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;

use super::case::{Case, Occupation, occupation};
use super::words::{at_call, counted, percent, share};
use super::{Draft, Kind};
use crate::profile::WaitKind;
use crate::profile::summary::{Crew, CrewKind, CrewWait};

const LEAST_LOST: Nanos = Nanos::millis(500);
/// A busy machine delays a thread by less than this.
const NOTABLE_DELAY: Nanos = Nanos::millis(10);

pub fn for_executors(case: &Case) -> Vec<Draft> {
    case.crews().filter_map(|(index, crew)| for_executor(case, index, crew)).collect()
}

fn for_executor(case: &Case, index: usize, crew: &Crew) -> Option<Draft> {
    let executor = case.executor_of(crew)?;
    let waited = executor.queue_wait.total_ns.filter(|it| *it >= LEAST_LOST && case.mean(*it) >= 0.2)?;
    let tasks = executor.executed.unwrap_or(0) + crew.left_queued.unwrap_or(0);
    let mean = executor.queue_wait.mean_ns.unwrap_or(waited.scaled(1.0 / tasks.max(1) as f64));
    let (doing, workers) = (occupation(crew, |_| true)?, executor.most_workers?);
    // Time without a CPU is no fault of the tasks'.
    let (at_work, busy) = (crew.active() - crew.runnable, executor.busy?);
    let is_shared = crew.meanings.contains(M::TIMER) || crew.is_event_loop;
    let is_asleep = crew.on_cpu.scaled(2.0) < at_work;
    if mean < NOTABLE_DELAY
        || case.mean(at_work) < 0.15
        || case.is_short_of_cpus() && !is_asleep && !is_shared
    {
        return None;
    }
    let queued = format!("Tasks waited for {} on average in the queue of {}", duration(mean), crew.name);
    let spent = format!("{} of its work was {}.", percent(share(doing.time, at_work).min(1.0)), doing.words);
    let (kind, evidence, advice) = if is_shared || busy < 0.8 && workers == 1 {
        let evidence = format!(
            "{queued}, behind one that kept the thread. It has {}, and {spent}",
            counted(workers.into(), "thread")
        );
        (Kind::HeldUp, evidence, MOVE_IT.into())
    } else if busy >= 0.8 && waited >= crew.active().scaled(0.5) && !case.is_short_of_cpus() {
        let evidence = format!(
            "{queued}. With {}, it was busy for {} of the time, and {spent}",
            counted(workers.into(), "thread"),
            percent(busy)
        );
        (Kind::ExhaustedThreads, evidence, more_of("threads", case, crew, &doing))
    } else if let Some(swamped) = swamped(case, crew).filter(|_| busy < 0.8) {
        let evidence = format!(
            "{queued}. That is {} executors, of which {swamped} had a backlog all along while others had none. In all, {spent}",
            crew.instances
        );
        (Kind::Imbalance, evidence, SPREAD_IT.into())
    } else {
        return None;
    };
    let weight = share(waited, waited + crew.active());
    Some(Draft {
        kind,
        subject: crew.name.clone(),
        place: doing.place,
        evidence,
        advice,
        weight,
        crews: case.with_dependents(index),
    })
}

/// Of several executors that share a name and their work: how many have a backlog, if a fair part of the others has none.
fn swamped(case: &Case, crew: &Crew) -> Option<usize> {
    let depths = crew.queue_waits.iter().map(|it| case.mean(*it));
    let (swamped, free) =
        (depths.clone().filter(|it| *it >= 2.0).count(), depths.filter(|it| *it < 0.1).count());
    (swamped > 0 && 4 * free >= crew.instances && !case.is_short_of_cpus()).then_some(swamped)
}

const SPREAD_IT: &str = "Mend the hash or the key that picks an executor for each task, or let them share one queue if the tasks' order does not matter.";
const MOVE_IT: &str =
    "Hand that work to an executor of its own, so that the shared thread is free again at once.";

/// More are of use only as far as the CPUs go, and as far as whatever they wait for can serve them.
fn more_of(what: &str, case: &Case, crew: &Crew, doing: &Occupation) -> String {
    let room = 1.0 + case.free_cpus() / case.mean(crew.on_cpu).max(0.01);
    let room = if room >= 10.0 { "over 10 times".into() } else { format!("about {room:.1} times") };
    match doing.wait {
        None => format!("Allow more {what}: the CPUs have room for {room} that work."),
        Some(_) => format!(
            "Shorten that wait. Or allow more {what}, if what they wait for can serve more at once: the CPUs have room for {room} that work."
        ),
    }
}

pub fn for_resources(case: &Case) -> Vec<Draft> {
    let of_crew = |(index, crew): (usize, &Crew)| {
        crew.waits.iter().find_map(|wait| for_resource(case, index, crew, wait))
    };
    case.crews().filter(|_| !case.is_short_of_cpus()).filter_map(of_crew).collect()
}

fn for_resource(case: &Case, index: usize, crew: &Crew, wait: &CrewWait) -> Option<Draft> {
    let it = &wait.sleeping;
    let (waiting, cost) = (case.mean(wait.time), share(wait.time, crew.active()));
    let may_be_for_one = matches!(it.wait.kind, WaitKind::Permit | WaitKind::Queue | WaitKind::Condition)
        && !it.wait.runnable
        && !it.calls.contains(M::RENDEZVOUS)
        || it.frames.contains(M::BORROW) && !it.wait.kind.can_be_held() && it.wait.kind != WaitKind::Io;
    if !may_be_for_one || wait.time < LEAST_LOST || waiting < 1.0 || cost < 0.3 {
        return None;
    }
    // Consumers wait at queues and conditions too. But producers wake those, whereas a resource is handed on by one that has used it.
    let is_put = it.calls.contains(M::PUT);
    let is_resource = match wait.ended_by_peers {
        _ if it.frames.contains(M::BORROW) => true,
        _ if is_put => wait.threads > 1 || crew.kind == CrewKind::Virtual,
        Some(by_peers) => by_peers >= 0.97,
        None => crew.kind == CrewKind::Virtual && it.wait.kind == WaitKind::Permit,
    };
    let holders = if is_put { case.crew(wait.ended_by?) } else { crew };
    let doing = occupation(holders, |other| other.sleeping.place != it.place).filter(|_| is_resource)?;
    let (what, holder) = if is_put {
        ("consumers", "The consumers")
    } else {
        ("permits or connections", "Those that had one")
    };
    Some(Draft {
        kind: Kind::Exhausted,
        subject: it.place.clone().unwrap_or_else(|| crew.name.clone()),
        evidence: format!(
            "On average {waiting:.1} of {} waited {}, for {} of their time. {holder} were mostly {}.",
            crew.name,
            at_call(it.place.as_deref(), it.call.as_deref()),
            percent(cost.min(1.0)),
            doing.words,
        ),
        advice: more_of(what, case, crew, &doing),
        place: doing.place.or(it.place.clone()),
        weight: cost,
        crews: case.with_dependents(index),
    })
}

/// An event loop's work waits in its sockets, where it cannot be counted. So any long sleep of the loop's is taken to hold some up.
pub fn blocked_event_loops(case: &Case) -> Vec<Draft> {
    let of_crew = |(index, crew): (usize, &Crew)| {
        let wait = crew
            .waits
            .iter()
            .find(|wait| wait.sleeping.place.is_some() && !wait.sleeping.wait.kind.can_be_held())?;
        let (it, mean, cost) =
            (&wait.sleeping, wait.time.scaled(1.0 / wait.count.max(1) as f64), case.mean(wait.time));
        let longest = case.blocking_at(it).and_then(|row| row.max_ns);
        (cost >= 0.2 && wait.time >= LEAST_LOST && mean >= Nanos::millis(1)).then(|| Draft {
            kind: Kind::HeldUp,
            subject: crew.name.clone(),
            place: it.place.clone(),
            evidence: format!(
                "The event loop {} waited for {} in all {}{}. That is {} at a time on average{}. Meanwhile it served none of its other connections.",
                crew.name,
                duration(wait.time),
                at_call(it.place.as_deref(), it.call.as_deref()),
                it.caller.as_ref().map(|line| format!(", called from {line}")).unwrap_or_default(),
                duration(mean),
                longest.map(|time| format!(", and up to {}", duration(time))).unwrap_or_default(),
            ),
            advice: MOVE_IT.into(),
            weight: share(wait.time, crew.active()),
            crews: case.with_dependents(index),
        })
    };
    case.crews().filter(|(_, crew)| crew.is_event_loop).filter_map(of_crew).collect()
}

/// One thread ends the waits of many, as a rule at once, but now and then it is taken up for long with something else. There may be
/// several such, as with one for each connection.
///
/// If those waits needed that work, as a group commit needs its flush, the usual one would be about as long as it.
pub fn behind_one_thread(case: &Case) -> Vec<Draft> {
    let of_wait = |crew: &Crew, wait: &CrewWait| {
        let (it, index) = (&wait.sleeping, wait.ended_by?);
        let server =
            Some(case.crew(index)).filter(|it| case.mean(it.alive) < 1.5 || it.kind == CrewKind::Threads)?;
        let is_rare = |its: &CrewWait| {
            matches!(its.sleeping.wait.kind, WaitKind::Sleep | WaitKind::Io | WaitKind::Future)
                && its.count.saturating_mul(8) <= wait.count
        };
        let doing = occupation(server, is_rare)?;
        let taken_up = if doing.wait.is_some() { doing.time } else { server.on_cpu };
        let row = case.blocking_at(it)?;
        let (usual, slow) = (row.p50_ns?, row.p99_ns?);
        let is_for_reply = it.wait.kind == WaitKind::Future || it.calls.contains(M::RENDEZVOUS);
        // That the thread had no CPU is no fault of its work's.
        let beyond_usual =
            wait.time - usual.scaled(wait.count as f64) - server.runnable.scaled(wait.threads as f64);
        let lost = beyond_usual.min(taken_up.scaled(wait.threads as f64));
        let (cost, busy) = (share(lost, crew.unpaced()), share(taken_up, server.alive));
        let is_held_up = is_for_reply
            && slow >= NOTABLE_DELAY.max(usual.scaled(30.0))
            && lost >= taken_up.scaled(1.5).max(LEAST_LOST);
        (is_held_up && cost >= 0.3 && busy >= 0.1).then(|| Draft {
            kind: Kind::HeldUp,
            subject: server.name.clone(),
            place: doing.place,
            evidence: format!(
                "{} waited for {} {}, until {} answered. That usually takes {}, but one in a hundred took {}. For {} of the time it was busy, mostly {}.",
                crew.name, duration(wait.time), at_call(it.place.as_deref(), it.call.as_deref()), server.name, duration(usual),
                duration(slow), percent(busy), doing.words,
            ),
            advice: MOVE_IT.into(),
            weight: cost,
            crews: case.with_dependents(index),
        })
    };
    case.crews().filter_map(|(_, crew)| crew.waits.iter().find_map(|wait| of_wait(crew, wait))).collect()
}

/// A thread hands its tasks to a pool, and waits for each before it hands on the next.
pub fn one_at_a_time(case: &Case) -> Vec<Draft> {
    let of_wait = |wait: &CrewWait| {
        let (it, index) = (&wait.sleeping, wait.ended_by?);
        let pool = case.crew(index);
        let width = match pool.kind {
            CrewKind::Pool(id) => case.pools().find(|it| it.pool.id == id)?.width(),
            _ => f64::from(case.executor_of(pool)?.most_workers?),
        };
        // On a busy machine, workers that are woken in vain wait for a CPU too. A wait for each task tells that they had none.
        let waits_for_each =
            case.tasks_run(pool).is_some_and(|tasks| tasks as f64 <= 1.1 * wait.count as f64);
        let [with_queueing, running] =
            [pool.active(), pool.active() - pool.runnable].map(|it| share(it, wait.time));
        let busy = if waits_for_each { with_queueing.min(running.max(1.0)) } else { with_queueing };
        let is_serial = it.wait.kind == WaitKind::Future
            && wait.threads == 1
            && wait.count >= 4
            && (0.8..1.2).contains(&busy);
        (is_serial && width >= 2.0 && case.mean(wait.time) >= 0.7 && wait.time >= LEAST_LOST).then(|| Draft {
            kind: Kind::LowParallelism,
            subject: pool.name.clone(),
            place: it.place.clone(),
            evidence: format!(
                "One thread waited {} times {}, and meanwhile {busy:.1} of {width:.0} workers of {} were busy. It waits for each task before it starts the next.",
                wait.count, at_call(it.place.as_deref(), it.call.as_deref()), pool.name,
            ),
            advice: format!("If those tasks do not depend on each other, start them all and then join them; collect a stream of futures into a list first. That could make it up to {width:.1} times as fast."),
            weight: 1.0 - busy / width,
            crews: vec![index],
        })
    };
    case.crews().filter_map(|(_, crew)| of_wait(crew.waits.first()?)).collect()
}
