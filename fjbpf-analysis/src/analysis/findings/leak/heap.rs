//! Tells a leak in the heap from garbage that waits for an old collection, which makes the same curve.

use fjbpf_model::event::collects_young_only;
use fjbpf_model::text::bytes;

use super::super::words::at;
use super::{Case, Draft, Leak, growth};
use crate::profile::summary::Memory;

pub fn find(case: &Case, memory: &Memory) -> Option<Draft> {
    let in_use = after_collections(case, memory).filter(|it| is_alive(case, memory, it));
    let (leak, what) = match in_use {
        Some(leak) => (leak, "The heap after collections"),
        None => (reachable(case, memory)?, "By estimate, what the program keeps in the heap"),
    };
    // Each class has objects too, which are a part of that leak.
    let classes = Leak::of(case, &memory.timeline.parts.metaspace_bytes, None);
    if classes.is_some_and(|classes| classes.growth.rate >= leak.growth.rate) {
        return None;
    }
    let places =
        case.summary.allocations.iter().flat_map(|all| &all.places).filter(|it| it.pid == case.jvm.pid);
    let maker = places.filter_map(|it| Some((it, it.live_bytes?))).max_by_key(|(_, live)| *live);
    let maker = maker.filter(|(_, live)| leak.is_explained_by(*live));
    let made = maker.map(|(it, live)| {
        format!(
            " About {} of {} that was made {} is still alive.",
            bytes(live),
            it.class,
            at(it.place.as_deref())
        )
    });
    let kept = keeper(memory, &leak);
    let advice = match (&kept, maker) {
        (Some(_), Some(_)) => "Remove those objects from it when they are done with, or bound it.",
        (Some(_), None) => {
            "Remove objects from it when they are done with, or bound it. --live names the lines that make them."
        }
        (None, Some(_)) => {
            "Find what keeps those objects, such as a map, a queue or a list of listeners, and remove them from it or bound it."
        }
        (None, None) => "Record with --live, which names the lines whose objects stay alive.",
    };
    let more: String = made.into_iter().chain(kept).collect();
    Some(leak.draft("heap", what, maker.and_then(|(it, _)| it.place.clone()), &more, advice))
}

pub fn may_be_garbage(case: &Case) -> bool {
    case.jvm.memory.as_ref().is_some_and(|memory| {
        after_collections(case, memory).is_some_and(|it| !is_alive(case, memory, &it))
            && reachable(case, memory).is_none()
    })
}

fn after_collections(case: &Case, memory: &Memory) -> Option<Leak> {
    Leak::of(case, &memory.timeline.heap_after_gc_bytes, memory.heap_limit_bytes.map(|it| (it, "-Xmx")))
}

/// This shows a leak beside much garbage, or under a concurrent collector, where the heap after collections is too uneven.
fn reachable(case: &Case, memory: &Memory) -> Option<Leak> {
    let series = &memory.timeline.reachable_bytes;
    let is_recent = 5 * series.iter().rposition(Option::is_some)? >= 4 * series.len();
    let leak = Leak::of(case, series, memory.heap_limit_bytes.map(|it| (it, "-Xmx")))?;
    // An estimate that does not fit in the heap has counted something too often.
    (is_recent && leak.level <= memory.heap_limit_bytes?).then_some(leak)
}

fn is_alive(case: &Case, memory: &Memory, leak: &Leak) -> bool {
    growth::keeps_up(&memory.timeline.reachable_bytes, case.summary.step_ns, leak.growth.rate)
        || memory.untouched_queue.is_some()
        || has_judged_old_objects(case, memory)
}

/// Whether old garbage has gone late in the run, so that it cannot be what has grown.
fn has_judged_old_objects(case: &Case, memory: &Memory) -> bool {
    // G1's marking frees little. What it finds goes in later collections, so it takes a second cycle to be sure of the first.
    let pauses_of_marking = |(part, in_two_cycles): (&str, u64)| {
        let pauses = case.jvm.pauses.iter().flatten().filter(|it| it.name.contains(part));
        pauses.map(|it| it.count).fold(0, u64::saturating_add) >= in_two_cycles
    };
    let frees_old = |collector: &str| !collects_young_only(collector) && collector != "G1 Concurrent GC";
    let (late, mut collections) = (case.summary.duration_ns.scaled(0.5), memory.collections.iter());
    [("Remark", 2), ("G1Concurrent", 4), ("CGC_", 4)].into_iter().any(pauses_of_marking)
        || collections.any(|it| it.end_ns >= late && it.collector.as_deref().is_some_and(frees_old))
}

/// A sentence that names the field which has grown the most, if that explains the leak.
fn keeper(memory: &Memory, leak: &Leak) -> Option<String> {
    let grown =
        memory.keepers.iter().flatten().map(|it| (it, it.bytes.saturating_sub(it.first_bytes.unwrap_or(0))));
    match grown.max_by_key(|(_, grown)| *grown).filter(|(_, grown)| leak.is_explained_by(*grown)) {
        Some((it, _)) => Some(format!(" About {} is kept by {}.", bytes(it.bytes), it.field)),
        None => Some(format!(
            " A long queue is kept by {}, and nothing is taken from it.",
            memory.untouched_queue.as_ref()?
        )),
    }
}
