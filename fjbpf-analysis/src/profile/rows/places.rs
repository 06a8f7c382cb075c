//! Makes the rows for the places in the user's code where threads blocked or allocated.

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::reading::{MOST_ESTIMATED, Reading};
use crate::profile::observed::Origin;
use crate::profile::summary::{AllocatedClass, AllocatingPlace, Allocations, Blocking};
use crate::profile::weight::{Measure, Weight, group};

/// The idle ones come last.
pub fn blocking(reading @ Reading { catalog, totals, .. }: Reading) -> Vec<Blocking> {
    let key = |it: Origin| Some((reading.classifier.site(it.site?), it.process, it.owner.task()));
    let mut aggregated = FxHashMap::<_, Nanos>::default();
    for (origin, time) in &totals.blocking.aggregated {
        *aggregated.entry(key(*origin)).or_default() += *time;
    }
    let sleeps = totals.weights.each(Measure::OffCpu);
    let mut rows: Vec<_> =
        group(sleeps.filter_map(|(stack, origin, weight)| Some((key(origin)?, stack, weight))))
            .map(|(key @ (site, process, task), stack, weight)| Blocking {
                time_ns: Nanos(weight.amount),
                count: (!site.wait.is_virtual).then_some(weight.count),
                pid: catalog.process(process).pid,
                wait: site.wait,
                estimated: aggregated
                    .get(&Some(key))
                    .is_some_and(|it| *it > Nanos(weight.amount).scaled(MOST_ESTIMATED)),
                task: reading.task_name(task),
                place: site.place.clone(),
                stack: catalog.stacks().names(stack),
            })
            .collect();
    rows.sort_by_key(|row| row.wait.idle);
    rows
}

pub fn allocations(reading @ Reading { catalog, totals, .. }: Reading) -> Allocations {
    let stacks = catalog.stacks();
    // The class that was allocated is the leaf of each stack.
    let class = |stack| stacks.leaf_to_root(stack).next().map(|frame| frame.name.clone()).unwrap_or_default();
    let classes =
        totals.weights.by_stack(Measure::Alloc).map(|(stack, weight)| (class(stack), stack, weight));
    let mut whatever_the_pool = FxHashMap::<_, Weight>::default();
    for (stack, origin, weight) in totals.weights.each(Measure::Alloc) {
        *whatever_the_pool.entry((origin.process, origin.owner.task(), stack)).or_default() += weight;
    }
    let places = whatever_the_pool.into_iter().map(|((process, task, stack), weight)| {
        ((stacks.place(stack), class(stack), process, task), stack, weight)
    });
    Allocations {
        classes: group(classes)
            .map(|(class, _, weight)| AllocatedClass { bytes: weight.amount, objects: weight.count, class })
            .collect(),
        places: group(places)
            .map(|((place, class, process, task), stack, weight)| AllocatingPlace {
                bytes: weight.amount,
                objects: weight.count,
                pid: catalog.process(process).pid,
                class,
                task: reading.task_name(task),
                place,
                stack: stacks.names(stack),
            })
            .collect(),
    }
}
