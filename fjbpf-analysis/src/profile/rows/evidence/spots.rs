//! Sums stacks by the line of the user's code that they stand for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fjbpf_model::event::StackId;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::crews::Roster;
use crate::profile::aggregators::places::ByStack;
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
