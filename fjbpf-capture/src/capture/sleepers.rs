//! Picks the threads whose waits the heap reader follows to their causes: those that have work, and have been asleep for long.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::units::Nanos;
use fjbpf_unwind::RawFrame;
use rustc_hash::FxHashMap;

use crate::symbols::UserStack;

pub const LONG: Nanos = Nanos::millis(200);
/// A crowd at one line must not keep the other lines from being looked at.
const AT_A_PLACE: usize = 8;
const MOST: usize = 128;
/// A thread that waits for a monitor wakes once a second to try again, and its next sleep is short at first. So a thread
/// is followed for this many ticks after the last at which it was chosen.
const MORE_TICKS: usize = 2;

/// One JVM's, by their inner tids.
#[derive(Default)]
pub struct Sleepers {
    /// Since the last tick, by their innermost frame outside the JDK.
    noted: FxHashMap<Option<RawFrame>, Vec<u32>>,
    /// Those that were chosen at the last ticks, the latest first.
    earlier: [Vec<u32>; MORE_TICKS],
    /// What the heap reader was last told.
    told: Vec<u32>,
}

impl Sleepers {
    pub fn note(&mut self, inner_tid: u32, stack: &UserStack, asleep_for: Nanos) {
        let needs_nobody = Meaning::SLEEP | Meaning::SELECT | Meaning::ACCEPT;
        let is_idle = stack.has(Meaning::IDLE) && !stack.has(Meaning::LOCK) || !stack.has_users_code();
        if asleep_for < LONG || is_idle || stack.meanings().any(|it| it.intersects(needs_nobody)) {
            return;
        }
        let is_users =
            |frame: &&RawFrame| stack.meaning(**frame).is_some_and(|it| !it.contains(Meaning::JDK));
        self.noted.entry(stack.frames.iter().find(is_users).copied()).or_default().push(inner_tid);
    }

    /// At a tick: the threads to look at from now on, if they are other ones than before.
    pub fn news(&mut self) -> Option<Vec<u32>> {
        let ranked = |mut crowd: Vec<u32>| {
            crowd.sort_unstable();
            crowd.into_iter().take(AT_A_PLACE).enumerate()
        };
        let mut all: Vec<_> = std::mem::take(&mut self.noted).into_values().flat_map(ranked).collect();
        all.sort_unstable();
        let latest: Vec<_> = all.into_iter().take(MOST).map(|(_, inner_tid)| inner_tid).collect();
        let mut chosen = latest.clone();
        for inner_tid in self.earlier.iter().flatten() {
            if chosen.len() < MOST && !chosen.contains(inner_tid) {
                chosen.push(*inner_tid);
            }
        }
        self.earlier.rotate_right(1);
        self.earlier[0] = latest;
        (chosen != self.told).then(|| {
            self.told.clone_from(&chosen);
            chosen
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_followed_through_the_ticks_at_which_it_has_just_tried_its_monitor_again() {
        let mut sleepers = Sleepers::default();
        let news = [true, true, false, true, false, false, false].map(|is_long| {
            sleepers.noted.extend(is_long.then_some((None, vec![7])));
            sleepers.news()
        });
        assert_eq!(news, [Some(vec![7]), None, None, None, None, None, Some(vec![])]);
    }
}
