//! Makes the rows for the places in the user's code where threads allocated.

use rustc_hash::FxHashMap;

use super::reading::Reading;
use crate::profile::summary::{AllocatedClass, AllocatingPlace, Allocations};
use crate::profile::weight::{Measure, Weight, group};

impl Allocations {
    /// Drops some places, and takes them off their classes.
    pub fn retain(&mut self, keeps: impl Fn(&AllocatingPlace) -> bool) {
        let mut dropped = FxHashMap::<_, Weight>::default();
        for it in self.places.extract_if(.., |place| !keeps(place)) {
            *dropped.entry(it.class).or_default() +=
                Weight { count: it.objects, amount: it.bytes, cycles: 0 };
        }
        self.classes.retain_mut(|it| {
            let Some(weight) = dropped.get(&it.class) else { return true };
            it.bytes = it.bytes.saturating_sub(weight.amount);
            it.objects = it.objects.saturating_sub(weight.count);
            it.bytes > 0
        });
        self.classes.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    }
}

pub fn allocations(reading @ Reading { catalog, totals, .. }: Reading) -> Allocations {
    let stacks = catalog.stacks();
    // The class that was allocated is the leaf of each stack.
    let class = |stack| stacks.leaf_to_root(stack).next().map(|frame| frame.name.clone()).unwrap_or_default();
    let classes =
        totals.weights.by_stack(Measure::Alloc, false).map(|(stack, weight)| (class(stack), stack, weight));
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
