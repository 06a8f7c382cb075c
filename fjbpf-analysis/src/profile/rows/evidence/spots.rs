//! Sums stacks by the line of the user's code that they stand for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fjbpf_common::frameworks::{Meaning, class_and_method};
use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::crews::Roster;
use crate::profile::aggregators::places::ByStack;
use crate::profile::stacks::Stacks;
use crate::profile::summary::Spot;
use crate::profile::weight::{Weight, add};

/// A place, and a detail of what was done there.
pub type Described = (Option<String>, Option<String>);

/// A place's detail is that with the most time.
pub fn of(by_stack: &ByStack, roster: &Roster, describe: impl Fn(StackId) -> Described) -> Vec<Spot> {
    let mut sums = FxHashMap::<_, Weight>::default();
    for ((thread, stack), weight) in by_stack {
        if let Some(crew) = roster.crew_of(*thread) {
            *sums.entry((*stack, crew)).or_default() += *weight;
        }
    }
    let mut places = BTreeMap::<_, (Spot, BTreeMap<String, u64>)>::new();
    for ((stack, crew), weight) in sums {
        let (place, detail) = describe(stack);
        let (spot, details) = places.entry(place).or_default();
        spot.time += Nanos(weight.amount);
        add(&mut spot.count, weight.count);
        spot.crews.push(crew);
        detail.into_iter().for_each(|detail| add(details.entry(detail).or_default(), weight.amount));
    }
    let finish = |(place, (mut spot, details)): (_, (Spot, BTreeMap<_, _>))| {
        spot.crews.sort_unstable();
        spot.crews.dedup();
        Spot {
            place,
            detail: details.into_iter().max_by_key(|(_, time)| *time).map(|(name, _)| name),
            ..spot
        }
    };
    let mut spots: Vec<_> = places.into_iter().map(finish).collect();
    spots.sort_by_key(|spot| Reverse(spot.time));
    spots
}

/// The line that makes an exception, and its class: that of the outermost constructor which leads to `Throwable`'s.
pub fn thrower(stacks: &Stacks, stack: StackId) -> Described {
    let java = stacks.upwards(stack).filter(|(_, frame)| frame.kind.is_java());
    let making = java.skip_while(|(_, frame)| !frame.is(Meaning::THROW));
    let making = making.take_while(|(_, frame)| frame.is(Meaning::THROW | Meaning::CONSTRUCTOR));
    // An object's constructor may throw too, and exceptions are named as such.
    let is_exception =
        |class: &str| ["Exception", "Error", "Throwable"].iter().any(|end| class.ends_with(end));
    let mut last = None;
    for (stack, frame) in making {
        let class = class_and_method(&frame.name).0;
        if last.is_some_and(|(_, last)| is_exception(last) && !is_exception(class) && !is_subclassed(last)) {
            break;
        }
        last = Some((stack, class));
    }
    match last {
        Some((made, class)) => {
            (stacks.node(made).stack.callers.and_then(|it| stacks.place(it)), Some(class.into()))
        }
        None => (stacks.place(stack), None),
    }
}

/// Whether programs extend this class, and seldom throw it as it is.
fn is_subclassed(class: &str) -> bool {
    matches!(class.strip_prefix("java.lang."), Some("Throwable" | "Exception" | "RuntimeException" | "Error"))
}
