//! Makes the rows for the places where threads waited, and for the longest single waits.

use std::cmp::Reverse;

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::reading::{MOST_ESTIMATED, Reading};
use crate::profile::aggregators::waits::{Place, PlaceKey, SingleWait, place_key};
use crate::profile::observed::Origin;
use crate::profile::summary::{Blocking, LongWait};
use crate::profile::weight::{Measure, group};

const LONGEST: usize = 200;

/// The idle ones come last.
pub fn blocking(
    reading @ Reading { catalog, totals, .. }: Reading,
    places: &FxHashMap<PlaceKey, Place>,
) -> Vec<Blocking> {
    let mut aggregated = FxHashMap::<_, Nanos>::default();
    for (origin, time) in &totals.blocking.aggregated {
        *aggregated.entry(place_key(*origin)).or_default() += *time;
    }
    // Equal times are ordered by the site, which comes first for that reason.
    let key = |it: Origin| Some((reading.classifier.site(it.site?), place_key(it)));
    let sleeps = totals.weights.each(Measure::OffCpu);
    let sums = group(sleeps.filter_map(|(stack, origin, weight)| Some((key(origin)?, stack, weight))));
    let mut rows: Vec<_> = sums
        .map(|((site, key @ (_, process, task)), stack, weight)| Blocking {
            time_ns: Nanos(weight.amount),
            count: (!site.wait.is_virtual).then_some(weight.count),
            p50_ns: places.get(&key).and_then(|place| place.percentile(0.5)),
            p99_ns: places.get(&key).and_then(|place| place.percentile(0.99)),
            max_ns: places.get(&key).and_then(Place::max),
            pid: catalog.process(process).pid,
            wait: site.wait,
            estimated: aggregated
                .get(&key)
                .is_some_and(|it| *it > Nanos(weight.amount).scaled(MOST_ESTIMATED)),
            task: reading.task_name(task),
            place: site.place.clone(),
            stack: catalog.stacks().names(stack),
        })
        .collect();
    rows.sort_by_key(|row| row.wait.idle);
    rows
}

/// Idle waits are never among them.
pub fn longest(
    reading @ Reading { catalog, totals, steps, .. }: Reading,
    places: &FxHashMap<PlaceKey, Place>,
) -> Vec<LongWait> {
    let mut waits: Vec<_> =
        places.values().flat_map(|place| &place.longest).filter(|it| !it.origin.is_idle).collect();
    waits.sort_by_key(|it| (Reverse(it.time), it.start, it.thread));
    let row = |it: &SingleWait| {
        let (site, thread) = (reading.classifier.site(it.origin.site?), catalog.thread(it.thread));
        Some(LongWait {
            time_ns: it.time,
            start_ns: it.start,
            start_time: catalog.clock().at(reading.beginning + it.start),
            pid: thread.pid,
            tid: thread.tid,
            thread: thread.name.clone(),
            wait: site.wait,
            task: reading.task_name(it.origin.owner.task()),
            place: site.place.clone(),
            // A wait that goes on is reported up to each tick, and the profile ends at one.
            open: it.end == steps.duration
                || totals.threads.get(it.thread).is_some_and(|spent| spent.died_in_sleep_at(it.end)),
            on: it.subject.clone(),
            stack: catalog.stacks().names(it.stack),
        })
    };
    waits.into_iter().take(LONGEST).filter_map(row).collect()
}
