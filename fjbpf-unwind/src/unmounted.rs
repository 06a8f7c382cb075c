//! Finds where a JVM's unmounted virtual threads are at this moment: a sample of them, and their stacks.

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{Census, HeapError, HotSpot, Unmounted, UnmountedState};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::{RawFrame, frozen};

/// Where more than a few of the threads, and one in this many, are left out, the rest are no fair sample.
const MOST_TORN: (u64, u64) = (2, 10);

#[derive(Default)]
pub struct Waiting {
    /// For each state and stack, leaf first: about how many threads are there. One that has not run has no frames.
    pub stacks: FxHashMap<(UnmountedState, Vec<RawFrame>), f64>,
    /// How many threads each one that was walked stands for, on average. It is 1 if they are all that there are.
    pub weight: f64,
    /// How many threads were left out, since they changed while they were read.
    pub torn: u64,
    /// See [`fjbpf_hotspot::Count::lacks_root_set`].
    pub lacks_root_set: bool,
}

/// The ids in the stacks are those of [`HotSpot::methods`] afterwards.
pub fn waiting(jvm: &mut HotSpot, census: &mut Census, now: Nanos) -> Result<Waiting, HeapError> {
    let count = jvm.read_heap(|heap| census.count(heap))?;
    let threads: f64 = count.unmounted.iter().map(|(_, weight)| weight).sum();
    let mut waiting = Waiting {
        weight: (threads / count.unmounted.len() as f64).max(1.0),
        torn: count.torn,
        lacks_root_set: count.lacks_root_set,
        ..Waiting::default()
    };
    jvm.metered(|jvm| {
        for (thread, weight) in &count.unmounted {
            match stack(jvm, thread, now) {
                Some(frames) => *waiting.stacks.entry((thread.state, frames)).or_default() += weight,
                None => waiting.torn += 1,
            }
        }
    });
    if waiting.torn > MOST_TORN.0 && waiting.torn * MOST_TORN.1 > count.unmounted.len() as u64 + count.torn {
        return Err(HeapError::Torn("whole stacks of virtual threads"));
    }
    Ok(waiting)
}

/// Without the frames that only take the thread off its carrier.
pub fn stack(
    jvm: &mut HotSpot,
    Unmounted { state, chunks }: &Unmounted,
    now: Nanos,
) -> Option<Vec<RawFrame>> {
    if chunks.copies.is_empty() {
        return (*state == UnmountedState::Runnable).then(Vec::new);
    }
    let mut frames = frozen::frames(jvm, chunks, now)?;
    let yields = frames.iter().take_while(|frame| frozen::means(jvm, Some(frame), Meaning::YIELD)).count();
    if *state == UnmountedState::Waiting
        && yields == 0
        && !frozen::means(jvm, frames.first(), Meaning::OBJECT_WAIT)
    {
        return None;
    }
    frames.drain(..yields);
    Some(frames)
}
