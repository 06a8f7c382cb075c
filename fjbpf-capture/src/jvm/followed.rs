//! Reads the agent's table of the objects that it follows, under `--live`.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use fjbpf_common::agent::Followed;
use rustc_hash::FxHashMap;

pub struct FollowedObjects<'a>(pub(super) &'a Followed);

impl FollowedObjects<'_> {
    /// See [`Followed::sweeps`].
    pub fn sweeps(&self) -> u64 {
        self.0.sweeps.load(SeqCst)
    }

    /// The numbers of the objects that have not been found dead, each with its place, and the number of the youngest that has.
    /// `None` if the agent was sweeping at each of so many tries, which are a millisecond apart.
    pub fn alive(&self, tries: u32) -> Option<(FxHashMap<u32, usize>, u32)> {
        (0..tries).find_map(|attempt| {
            std::thread::sleep(Duration::from_millis(attempt.min(1).into()));
            let sweeps = self.sweeps();
            let numbers = self.0.objects.iter().map(|number| number.load(Relaxed)).zip(0..);
            let found =
                (numbers.filter(|(number, _)| *number != 0).collect(), self.0.youngest_dead.load(SeqCst));
            (sweeps.is_multiple_of(2) && sweeps == self.sweeps()).then_some(found)
        })
    }

    pub fn let_go(&self, place: usize, number: u32) {
        let _ = self.0.objects[place].compare_exchange(number, 0, SeqCst, SeqCst);
    }
}
