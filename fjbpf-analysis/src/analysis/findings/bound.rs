//! Says in a line what bounds a JVM, whether or not anything is wrong with it.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::contention::is_held_in_idle_wait;
use super::words::{at, at_call, percent, share};
use crate::profile::WaitKind;

/// A JVM whose threads have less work than this share of one is idle.
const IDLE: f64 = 0.05;
const LIGHT: f64 = 0.5;

pub fn describe(case: &Case) -> Option<String> {
    let (cpu, crews) = (case.cpu(), &case.evidence.crews);
    let running =
        crews.iter().flat_map(|crew| &crew.running).filter(|it| it.place.is_some()).max_by_key(|it| it.time);
    // A sleep outside any task may only pace a loop, and one wait may be that of a thread with nothing to do.
    let calls = crews.iter().flat_map(|crew| &crew.waits).filter(|it| match it.sleeping.wait.kind {
        WaitKind::Io => it.count > it.threads as u64 || it.sleeping.wait.is_virtual,
        _ if it.sleeping.calls.contains(Meaning::AWAITS_CHILD) => true,
        kind => (kind == WaitKind::Sleep || kind.can_be_held()) && it.sleeping.is_in_task(),
    });
    let call = calls.max_by_key(|it| it.time).filter(|it| it.time > cpu && !case.is_short_of_cpus());
    if case.life == Nanos(0) {
        return None;
    }
    let bound = match (call, running) {
        (Some(call), _) if case.mean(call.time) >= IDLE => format!(
            "Its work mostly waits: on average {:.1} threads {}.",
            case.mean(call.time),
            at_call(call.sleeping.place.as_deref(), call.sleeping.call.as_deref()),
        ),
        (_, Some(spot)) if case.mean(cpu) >= IDLE => format!(
            "{}: it keeps {:.1}{} CPUs busy, {} of that {}.",
            if case.mean(cpu) < LIGHT { "Its load is light" } else { "Its work mostly runs" },
            case.mean(cpu),
            case.evidence.cpus.map(|cpus| format!(" of {cpus}")).unwrap_or_default(),
            percent(share(spot.time, cpu).min(1.0)),
            at(spot.place.as_deref()),
        ),
        _ if case.mean(cpu) >= IDLE => {
            format!("It keeps {:.1} CPUs busy, in the JDK's own code.", case.mean(cpu))
        }
        _ if case.summary.ebpf => "It is idle.".into(),
        _ => "It hardly runs.".into(),
    };
    let compiling = Some(case.jvm.cpu.jit_ns).filter(|it| *it > cpu && case.mean(*it) >= IDLE);
    let warming = compiling.map(|it| format!(" Its JIT compilers keep {:.1} CPUs busy.", case.mean(it)));
    let lock = longest_lock_wait(case).filter(|_| call.is_none());
    Some(bound + &lock.unwrap_or_default() + &warming.unwrap_or_default())
}

/// A lock may cost its threads too little of their time for a finding, and yet more than all that they do on a CPU.
fn longest_lock_wait(case: &Case) -> Option<String> {
    let locks =
        case.summary.locks.iter().flatten().filter(|it| it.pid == case.jvm.pid && it.kind.can_be_held());
    let lock = locks.filter(|it| !is_held_in_idle_wait(case, it)).max_by_key(|it| it.wait_ns)?;
    let (waiting, place) = (case.mean(lock.wait_ns), &lock.waiters.first()?.place);
    (lock.wait_ns > case.cpu() && waiting >= IDLE)
        .then(|| format!(" On average {waiting:.1} threads also wait for a lock {}.", at(place.as_deref())))
}
