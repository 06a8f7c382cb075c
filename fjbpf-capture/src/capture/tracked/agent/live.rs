//! Reads which of the sampled objects are still alive, under `--live`.

use fjbpf_model::event::HeldKind;
use fjbpf_model::units::Nanos;

use crate::capture::context::CaptureContext;
use crate::capture::holdings::{Holding, Holdings};
use crate::capture::tracked::Subject;

/// The end of the run waits so many milliseconds for a sweep to end.
const LAST_TRIES: u32 = 50;

/// An object is known to have outlived a collection if a younger one has died, or if a collection has ended since and the agent has
/// swept after that.
#[derive(Default)]
pub struct LiveReader {
    /// By the agent's numbers.
    holdings: Holdings<u32>,
    /// All objects from before this moment have been through a collection, and have been swept since.
    judged_until: Nanos,
    /// The next such moment, and the count of sweeps when it became known.
    awaited: Option<(Nanos, u64)>,
}

impl LiveReader {
    pub fn add(&mut self, number: u32, holding: Holding) {
        self.holdings.add(number, holding);
    }

    /// `examined_until` is from the JVM's collections.
    pub fn tick(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        examined_until: Nanos,
        time: Nanos,
        is_last: bool,
    ) {
        let follows = subject.info.follows_objects;
        let Some(link) =
            subject.attachment.agent().map(|it| &it.link).filter(|it| follows && it.holds_lease())
        else {
            // An agent that has lost its lease has let its objects go.
            *self = Self::default();
            return;
        };
        // Whoever asks for this looks for a leak, so the first survey does not wait for two collections.
        subject.heap_growth.has_grown |= self.awaited.is_none();
        let sweeps = link.followed().sweeps();
        // One may have been under way, and the count rises as each begins and ends.
        if let Some((moment, _)) =
            self.awaited.take_if(|(_, then)| sweeps.wrapping_sub(*then & !1) >= 2 + 2 * (*then & 1))
        {
            self.judged_until = moment;
        }
        self.awaited.get_or_insert((examined_until, sweeps));
        if !(is_last || link.waits_to_die() || self.holdings.is_due(time)) || subject.exited.is_some() {
            return;
        }
        let Some((alive, youngest_dead)) = link.followed().alive(if is_last { LAST_TRIES } else { 1 }) else {
            return;
        };
        self.holdings.all.retain(|(number, _)| alive.contains_key(number));
        for number in self.holdings.thin() {
            link.followed().let_go(alive[&number], number);
        }
        let judged_until = self.judged_until;
        if youngest_dead > 0 || judged_until > Nanos(0) {
            let sums =
                self.holdings.report(time, |number, it| *number < youngest_dead || it.born < judged_until);
            subject.report_held(capture, HeldKind::Heap, time, sums);
        }
    }
}
