//! Gathers what the findings need of one JVM.

mod callers;
mod crews;
mod exceptions;
mod parties;
mod spots;

use crews::Roster;
use exceptions::Fate;
use fjbpf_common::frameworks::Meaning;
use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;

use super::reading::Reading;
use crate::profile::catalog::ProcessIndex;
use crate::profile::stacks::Stacks;
use crate::profile::summary::Evidence;

const RECENT: Nanos = Nanos::millis(2000);

pub fn of(reading @ Reading { catalog, totals, .. }: Reading, process: ProcessIndex) -> Evidence {
    let (roster, places, stacks) = (Roster::of(reading, process), &totals.places, catalog.stacks());
    let limit = totals.jvms.get(process).and_then(|jvm| jvm.limit);
    let with_call = |stack| (stacks.place(stack), stacks.jdk_call(stack).map(|frame| frame.name.clone()));
    let starting = places.starting.iter().filter(|(thread, _)| roster.crew_of(**thread).is_some());
    // All that a short-lived thread does outside Java code is to begin and to end.
    let has_started = |thread| totals.threads.get(thread).and_then(|it| it.times.as_ref()?.starts) > Some(0);
    let is_javas = |thread| places.meanings.get(&thread).is_none_or(|it| it.contains(Meaning::JDK));
    let thread_life_cpu = starting
        .map(|(thread, [making, outside])| {
            *making + if has_started(*thread) && is_javas(*thread) { *outside } else { Nanos(0) }
        })
        .sum();
    let throws = |fate: fn(Fate) -> bool| {
        let all = places.throws.iter().filter(|((_, stack), _)| fate(exceptions::fate(stacks, *stack)));
        let chosen = all.map(|(key, weight)| (*key, *weight)).collect();
        spots::of(&chosen, &roster, |stack| exceptions::thrower(stacks, stack))
    };
    Evidence {
        failures: throws(|it| matches!(it, Fate::EndsTask | Fate::EndsTimer)),
        ended_timers: throws(|it| it == Fate::EndsTimer),
        failures_reported: throws(|it| it == Fate::Reports)
            .iter()
            .map(|it| it.count)
            .fold(0, u64::saturating_add),
        throws_counted_for: (places.many_throws.get(&process))
            .filter(|_| catalog.process(process).has_too_many_throws)
            .map(|(first, last)| *last - *first),
        cpus: limit.map(|limit| limit.quota_cpus.unwrap_or(f64::MAX).min(limit.cpus.into())),
        shows_standstills: catalog.process(process).shows_standstills,
        parties: parties::rows(reading, process, &roster),
        recent_load: recent_load(reading, process, roster.end),
        throwing: spots::of(&places.throwing, &roster, |stack| exceptions::thrower(stacks, stack)),
        contended: spots::of(&places.contended, &roster, with_call),
        rereading: spots::of(&places.rereading, &roster, with_call),
        rereading_for: totals
            .standing
            .rereading
            .get(&process)
            .map_or(Nanos(0), |(first, last)| *last - *first),
        late_for_safepoints: spots::of(&totals.laggards.stacks, &roster, |stack| (stacks.place(stack), None)),
        explicit_gc: spots::of(&places.explicit_gc, &roster, with_call),
        stopping: spots::of(&places.stopping, &roster, with_call),
        needing_heap: spots::of(&places.needing_heap, &roster, with_call),
        helping: spots::of(&places.helping, &roster, |stack| (job_place(stacks, stack), None)),
        defining_classes: spots::of(&places.defining_classes, &roster, with_call),
        spawns: spots::of(&places.spawns, &roster, with_call),
        thread_life_cpu,
        crews: roster.rows(reading, process),
    }
}

/// The line from which a thread outside the pools began to run tasks.
fn job_place(stacks: &Stacks, stack: StackId) -> Option<String> {
    let (began, _) = stacks.upwards(stack).filter(|(_, frame)| frame.is(Meaning::EXECUTION)).last()?;
    stacks.place(began)
}

fn recent_load(Reading { totals, steps, .. }: Reading, process: ProcessIndex, end: Nanos) -> f64 {
    let load = totals.standing.load.get(&process).map(|it| it.in_steps(steps)).unwrap_or_default();
    let recent = steps.each().zip(load).filter(|((start, stop), _)| *stop > end - RECENT && *start < end);
    let (time, cpu) = recent
        .fold((Nanos(1), Nanos(0)), |(time, cpu), ((start, stop), more)| (time + (stop - start), cpu + more));
    cpu.seconds() / time.seconds()
}
