//! Decides how long the collector sleeps between two drains.
//!
//! Each wake-up costs as much as walking a few stacks, and finds the CPU's caches cold. But what comes and goes must be looked at
//! before it has gone. So the collector hurries for a while after any sign of that, and takes its time otherwise.

use std::time::Duration;

use fjbpf_common::kernel::RING_SIZE;
use fjbpf_model::units::Nanos;

/// Where classes are being unloaded, their code's place can be taken in little more than this.
pub const POLL: Duration = Duration::from_millis(5);
const CALM_POLL: Duration = Duration::from_millis(20);
const HURRY_FOR: Nanos = Nanos::millis(1000);
/// Above this rate a ring could fill during one calm sleep, if deep stacks began all at once.
const MOST_HERTZ: u32 = 1000;
/// A drain of this many bytes is a reason to hurry.
const MUCH: usize = RING_SIZE as usize / 8;

pub struct Pace {
    hurries_until: Nanos,
}

impl Pace {
    /// `is_urgent` tells that something else must always be read soon.
    pub fn new(hertz: u32, is_urgent: bool) -> Self {
        Self { hurries_until: Nanos(if is_urgent || hertz > MOST_HERTZ { u64::MAX } else { 0 }) }
    }

    pub fn hurry(&mut self, now: Nanos) {
        self.hurries_until = self.hurries_until.max(now + HURRY_FOR);
    }

    pub fn note_drained(&mut self, bytes: usize, now: Nanos) {
        if bytes >= MUCH {
            self.hurry(now);
        }
    }

    pub fn sleep(&self, now: Nanos) -> Duration {
        if now < self.hurries_until { POLL } else { CALM_POLL }
    }
}
