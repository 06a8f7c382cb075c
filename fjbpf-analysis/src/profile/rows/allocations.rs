//! Makes the rows for the places in the user's code where threads allocated, in the Java heap and outside it.

use std::cmp::Reverse;
use std::hash::Hash;

use fjbpf_model::event::{HeldAmount, StackId};
use rustc_hash::FxHashMap;

use super::reading::Reading;
use crate::profile::summary::{AllocatedClass, AllocatingPlace, Allocations, NativePlace};
use crate::profile::weight::{Measure, Weight, add};
use crate::profile::{Origin, Stacks};

/// So many native functions tell apart the allocations that no Java code has made.
const CALLERS: usize = 3;

/// What was allocated at a place, and what of that is still there.
#[derive(Default)]
struct Sums {
    allocated: Weight,
    held: HeldAmount,
    /// The bytes of each stack: those that are held, and those that were allocated.
    stacks: FxHashMap<StackId, [u64; 2]>,
}

impl Sums {
    fn example(&self, stacks: &Stacks) -> Vec<String> {
        let heaviest = self.stacks.iter().max_by_key(|(stack, bytes)| (**bytes, stack.0));
        heaviest.map(|(stack, _)| stacks.names(*stack)).unwrap_or_default()
    }
}

/// Those that hold the most come first, and then those that allocated the most.
fn by_place<K: Hash + Ord>(
    allocated: impl Iterator<Item = (K, StackId, Weight)>,
    held: impl Iterator<Item = (K, StackId, HeldAmount)>,
) -> Vec<(K, Sums)> {
    let mut places = FxHashMap::<K, Sums>::default();
    for (key, stack, weight) in allocated {
        let sums = places.entry(key).or_default();
        sums.allocated += weight;
        add(&mut sums.stacks.entry(stack).or_default()[1], weight.amount);
    }
    for (key, stack, amount) in held {
        let sums = places.entry(key).or_default();
        sums.held += amount;
        add(&mut sums.stacks.entry(stack).or_default()[0], amount.bytes);
    }
    let (mut places, rank): (Vec<_>, _) =
        (places.into_iter().collect(), |it: &Sums| Reverse((it.held.bytes, it.allocated.amount)));
    places.sort_by(|a, b| (rank(&a.1), &a.0).cmp(&(rank(&b.1), &b.0)));
    places
}

impl Allocations {
    fn of(places: Vec<AllocatingPlace>) -> Self {
        let mut classes = FxHashMap::default();
        for it in &places {
            let new = || AllocatedClass { bytes: 0, objects: 0, class: it.class.clone(), live_bytes: None };
            let class = classes.entry(&it.class).or_insert_with(new);
            add(&mut class.bytes, it.bytes);
            add(&mut class.objects, it.objects);
            it.live_bytes.inspect(|bytes| add(class.live_bytes.get_or_insert(0), *bytes));
        }
        let mut classes: Vec<_> = classes.into_values().collect();
        classes.sort_by(|a, b| (b.live_bytes, b.bytes, &a.class).cmp(&(a.live_bytes, a.bytes, &b.class)));
        Self { classes, places }
    }

    /// Drops some places, and takes them off their classes.
    pub fn retain(&mut self, keeps: impl Fn(&AllocatingPlace) -> bool) {
        *self = Self::of(std::mem::take(&mut self.places).into_iter().filter(keeps).collect());
    }
}

pub fn allocations(reading @ Reading { catalog, totals, .. }: Reading) -> Allocations {
    let stacks = catalog.stacks();
    // The class that was allocated is the leaf of each stack.
    let class = |stack| stacks.leaf_to_root(stack).next().map(|frame| &frame.name);
    let key =
        |stack, origin: Origin| (stacks.place(stack), class(stack), origin.process, origin.owner.task());
    let allocated = totals
        .weights
        .each(Measure::Alloc)
        .map(|(stack, origin, weight)| (key(stack, origin), stack, weight));
    let held = totals.held.each(Measure::Live).map(|it| (key(it.stack, it.origin), it.stack, it.amount));
    let row = |((place, class, process, task), sums): ((_, Option<&String>, _, _), Sums)| {
        let live = totals.held.reports.contains_key(&(process, Measure::Live)).then_some(sums.held);
        let aged = live.filter(|it| it.bytes > 0);
        AllocatingPlace {
            bytes: sums.allocated.amount,
            objects: sums.allocated.count,
            pid: catalog.process(process).pid,
            class: class.cloned().unwrap_or_default(),
            task: reading.task_name(task),
            place,
            stack: sums.example(stacks),
            live_bytes: live.map(|it| it.bytes),
            live_objects: live.map(|it| it.count),
            mean_age_ns: aged.map(|it| it.mean_age),
            oldest_ns: aged.map(|it| it.oldest),
        }
    };
    Allocations::of(by_place(allocated, held).into_iter().map(row).collect())
}

/// `None` until some process has reported what it holds.
pub fn native(Reading { catalog, totals, .. }: Reading) -> Option<Vec<NativePlace>> {
    let (stacks, held) = (catalog.stacks(), &totals.held);
    held.reports.keys().find(|(_, measure)| *measure == Measure::NativeMemory)?;
    let key = |process, stack| {
        let (place, callers) = (stacks.place(stack), stacks.leaf_to_root(stack).skip(1));
        let java = callers.clone().find(|frame| frame.kind.is_java()).map(|frame| frame.name.clone());
        let native = callers.take(CALLERS).map(|frame| &*frame.name);
        (place, java.unwrap_or_else(|| native.collect::<Vec<_>>().join(" < ")), process)
    };
    let allocated = held.native.iter().map(|(&(process, stack), &amount)| {
        (key(process, stack), stack, Weight { amount, ..Weight::default() })
    });
    let unfreed =
        held.each(Measure::NativeMemory).map(|it| (key(it.origin.process, it.stack), it.stack, it.amount));
    let row = |((place, call, process), sums): (_, Sums)| NativePlace {
        unfreed_bytes: sums.held.bytes,
        bytes: sums.allocated.amount,
        pid: catalog.process(process).pid,
        place,
        call,
        unfreed_blocks: sums.held.count,
        mean_age_ns: Some(sums.held.mean_age).filter(|_| sums.held.bytes > 0),
        oldest_ns: Some(sums.held.oldest).filter(|_| sums.held.bytes > 0),
        stack: sums.example(stacks),
    };
    Some(by_place(allocated, unfreed).into_iter().map(row).collect())
}
