//! Finds where a sample of the threads that wait for locks are, and where those locks' holders are.

use fjbpf_hotspot::{Contended, Holding, HotSpot, Party, Presence, UnmountedState, Whereabouts};
use fjbpf_model::units::Nanos;

use super::{RawFrame, anchored, unmounted};

/// A thread's Java frames, leaf first.
pub struct Located {
    pub frames: Vec<RawFrame>,
    /// Set for a virtual thread that has no carrier.
    pub unmounted: Option<UnmountedState>,
}

/// Walks the stacks that were copied. The ids in them are those of [`HotSpot::methods`] afterwards.
pub fn contended(jvm: &mut HotSpot, locks: Vec<Contended>, now: Nanos) -> Vec<Contended<Located>> {
    jvm.metered(|jvm| {
        let walked = locks.into_iter().map(|Contended { kind, class, waiters, holding, watches }| {
            let waiters = waiters
                .iter()
                .filter_map(|(place, weight)| Some((locate(jvm, place, now)?, *weight)))
                .collect();
            let holding = match holding {
                Holding::Nobody => Holding::Nobody,
                Holding::NotFound => Holding::NotFound,
                Holding::Running => Holding::Running,
                Holding::At(place) => match locate(jvm, &place, now) {
                    Some(it) if is_at_work_in_jvm(jvm, &place, &it.frames) => Holding::Running,
                    located => located.map_or(Holding::NotFound, Holding::At),
                },
            };
            Contended { kind, class, waiters, holding, watches }
        });
        walked.filter(|lock: &Contended<Located>| !lock.waiters.is_empty()).collect()
    })
}

/// The same for the threads of a wait-for graph.
pub fn parties(jvm: &mut HotSpot, parties: Vec<Party>, now: Nanos) -> Vec<Party<Located>> {
    jvm.metered(|jvm| {
        let walked = parties.into_iter().map(|Party { id, presence, awaits }| {
            let presence = match presence {
                Presence::Unmounted(place) => {
                    locate(jvm, &place, now).map_or(Presence::Moving, Presence::Unmounted)
                }
                Presence::On(inner_tid) => Presence::On(inner_tid),
                Presence::Ended(name) => Presence::Ended(name),
                Presence::Moving => Presence::Moving,
            };
            Party { id, presence, awaits }
        });
        walked.collect()
    })
}

/// `None` if no Java frame can be told.
fn locate(jvm: &mut HotSpot, place: &Whereabouts, now: Nanos) -> Option<Located> {
    let located = match place {
        Whereabouts::Running => return None,
        Whereabouts::Stopped(stack) => Located { frames: anchored::frames(jvm, stack, now), unmounted: None },
        Whereabouts::Unmounted(thread) => {
            Located { frames: unmounted::stack(jvm, thread, now)?, unmounted: Some(thread.state) }
        }
    };
    matches!(located.frames.first()?, RawFrame::Java { .. }).then_some(located)
}

/// A holder's time is shared between two sources. In a native method, or blocked, its stack is read from outside. Anywhere else it is
/// left to the sampler, which cannot tell the JVM's work from Java code.
fn is_at_work_in_jvm(jvm: &HotSpot, place: &Whereabouts, frames: &[RawFrame]) -> bool {
    matches!(place, Whereabouts::Stopped(stack) if !stack.is_blocked)
        && matches!(frames[0], RawFrame::Java { method, .. } if !jvm.methods()[method].is_native)
}
