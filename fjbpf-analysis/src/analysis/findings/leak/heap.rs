//! Tells a leak in the heap from garbage that waits for an old collection, which makes the same curve.

use fjbpf_model::text::bytes;
use fjbpf_model::units::Nanos;

use super::super::words::at;
use super::{Case, Draft, Leak, growth};
use crate::profile::summary::{Doubt, Memory};

/// Growth that is seen for less than this may be a buffer's or a backlog's, if over the JVM's life it would have made the heap so many
/// times as large as it is.
const BRIEF: (Nanos, f64) = (Nanos::millis(120_000), 10.0);
/// An estimate of so many times the resident heap has counted something too often.
const TOO_MUCH: f64 = 1.5;

pub fn find(case: &Case, memory: &Memory) -> Option<Draft> {
    let (leak, what) = judge(case, memory)?.ok()?;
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
    let kept = keeper(case, memory, &leak);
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

pub fn doubt(case: &Case) -> Option<Doubt> {
    judge(case, case.jvm.memory.as_ref()?)?.err()
}

/// The level that shows a leak, with its name. `None` if the heap does not grow steadily.
fn judge(case: &Case, memory: &Memory) -> Option<Result<(Leak, &'static str), Doubt>> {
    let (timeline, limit) = (&memory.timeline, memory.heap_limit_bytes.map(|it| (it, "-Xmx")));
    let after_gc = Leak::of(case, &timeline.heap_after_gc_bytes, limit);
    let has_judged_old = case.has_collected_old_lately();
    let is_alive = |leak: &Leak| {
        has_judged_old
            || growth::keeps_up(&timeline.reachable_bytes, case.summary.step_ns, leak.growth.rate)
            || untouched_queue(case, memory).is_some()
    };
    // These two show a leak where the first level is too uneven: beside much garbage, or under a concurrent collector.
    let of_sparse =
        |series: &[Option<u64>]| Leak::of(case, series, limit).filter(|_| growth::is_recent(series));
    let after_old = || of_sparse(&growth::troughs(&timeline.heap_after_gc_bytes)).filter(|_| has_judged_old);
    let fits =
        |it: &Leak| memory.parts.heap_bytes.is_none_or(|heap| it.level as f64 <= TOO_MUCH * heap as f64);
    let reachable = || of_sparse(&timeline.reachable_bytes).filter(fits);

    let has_grown = after_gc.is_some();
    let in_use = after_gc.filter(is_alive).or_else(after_old).map(|it| (it, "The heap after collections"));
    match in_use.or_else(|| Some((reachable()?, "By estimate, what the program keeps in the heap"))) {
        Some((leak, _)) if may_be_brief(case, memory, &leak) => Some(Err(Doubt::MayBeBrief)),
        Some(found) => Some(Ok(found)),
        None => has_grown.then_some(Err(Doubt::MayBeGarbage)),
    }
}

/// A heap that is half full has no time for doubt, and whoever records with `--live` expects a leak.
fn may_be_brief(case: &Case, memory: &Memory, leak: &Leak) -> bool {
    let is_expected =
        case.summary.allocations.iter().flat_map(|all| &all.classes).any(|it| it.live_bytes.is_some());
    leak.growth.time < BRIEF.0
        && leak.growth.rate * memory.age.seconds() > BRIEF.1 * leak.level as f64
        && leak.limit.is_some_and(|(limit, _)| leak.level < limit / 2)
        && !is_expected
}

/// The field that keeps a queue which has only been added to for half of the run.
fn untouched_queue<'a>(case: &Case, memory: &'a Memory) -> Option<&'a str> {
    let (field, since) = memory.untouched_queue.as_ref()?;
    (*since <= case.summary.duration_ns.scaled(0.5)).then_some(field)
}

/// A sentence that names the field which has grown the most, if that explains the leak.
fn keeper(case: &Case, memory: &Memory, leak: &Leak) -> Option<String> {
    let grown =
        memory.keepers.iter().flatten().map(|it| (it, it.bytes.saturating_sub(it.first_bytes.unwrap_or(0))));
    match grown.max_by_key(|(_, grown)| *grown).filter(|(_, grown)| leak.is_explained_by(*grown)) {
        Some((it, _)) => Some(format!(" About {} is kept by {}.", bytes(it.bytes.min(leak.level)), it.field)),
        None => Some(format!(
            " A long queue is kept by {}, and nothing is taken from it.",
            untouched_queue(case, memory)?
        )),
    }
}
