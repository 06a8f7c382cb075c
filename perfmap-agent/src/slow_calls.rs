//! Passes slow calls on to the profiler, and keeps their number in bounds by raising what counts as slow.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use fjbpf_common::timings::{SLOW_CALLS, Timings};

use crate::{call_clock, lock};

const WINDOW: Duration = Duration::from_millis(250);
/// A method's threshold doubles for each so many slow calls in a window: if the user gave one, and if not.
const ALLOWANCE: (u32, u32) = (500, 5);

pub struct SlowCalls {
    timings: &'static Timings,
    state: Mutex<State>,
}

struct State {
    /// By method.
    paces: Vec<Pace>,
    window_start: Instant,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    given: Option<u64>,
    /// In this window: how many were slow, and the shortest since the threshold last rose.
    slow: u32,
    shortest: Option<u64>,
}

impl Pace {
    fn allowance(&self) -> u32 {
        if self.given.is_some() { ALLOWANCE.0 } else { ALLOWANCE.1 }
    }
}

impl SlowCalls {
    pub fn new(timings: &'static Timings) -> Self {
        Self { timings, state: Mutex::new(State { paces: Vec::new(), window_start: Instant::now() }) }
    }

    /// `given` is the user's threshold, in nanoseconds.
    pub fn begin(&self, method: usize, given: Option<u64>) {
        let paces = &mut lock(&self.state).paces;
        paces.resize(paces.len().max(method + 1), Pace::default());
        paces[method] = Pace { given, ..Pace::default() };
        self.timings.thresholds[method].store(given.unwrap_or(0), Relaxed);
        self.timings.highest_thresholds[method].store(0, Relaxed);
    }

    pub fn add(&self, method: usize, end: u64, nanos: u64, virtual_thread: &str) -> Option<()> {
        let (mut state, timings) = (lock(&self.state), self.timings);
        let pace = state.paces.get_mut(method)?;
        let number = timings.slow_written.load(Relaxed);
        let entry = &timings.slow[number as usize % SLOW_CALLS];
        entry.end.store(end, Relaxed);
        entry.nanos.store(nanos, Relaxed);
        entry.method.store(method as u32, Relaxed);
        entry.tid.store(rustix::thread::gettid().as_raw_pid() as u32, Relaxed);
        entry.virtual_thread.set(virtual_thread);
        timings.slow_written.store(number + 1, Release);

        pace.slow += 1;
        pace.shortest = Some(pace.shortest.unwrap_or(nanos).min(nanos));
        if pace.slow % pace.allowance() == 0 {
            let raised =
                timings.thresholds[method].load(Relaxed).saturating_mul(2).max(pace.shortest.take()?);
            timings.highest_thresholds[method].fetch_max(raised, Relaxed);
            timings.thresholds[method].store(raised, Relaxed);
        }
        Some(())
    }

    /// Lowers the thresholds that few calls have passed lately, and keeps the clock true.
    pub fn review(&self) {
        let mut state = lock(&self.state);
        if state.window_start.elapsed() < WINDOW {
            return;
        }
        state.window_start = Instant::now();
        call_clock::adjust();
        let cells = self.timings.thresholds.iter().zip(&self.timings.highest_thresholds);
        for (pace, (threshold, highest)) in state.paces.iter_mut().zip(cells) {
            let before = threshold.load(Relaxed);
            highest.fetch_max(before, Relaxed);
            if pace.slow <= pace.allowance() / 2 {
                threshold.store((before / 2).max(pace.given.unwrap_or(0)), Relaxed);
            }
            (pace.slow, pace.shortest) = (0, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_slow_calls_is_cut_short_and_the_longest_still_pass() {
        let timings = &crate::memory::create().unwrap().timings;
        let (calls, threshold) = (SlowCalls::new(timings), || timings.thresholds[3].load(Relaxed));
        calls.begin(3, Some(10));
        for nanos in (0..1_000_000).map(|call| if call % 100_000 == 99_999 { 1_000_000 } else { 100 }) {
            (nanos >= threshold()).then(|| calls.add(3, 0, nanos, ""));
        }
        let written = &timings.slow[..timings.slow_written.load(Relaxed) as usize];
        let longest = written.iter().filter(|it| it.nanos.load(Relaxed) == 1_000_000).count();
        assert_eq!((written.len(), longest, threshold()), (1010, 10, 200));
        for _ in 0..6 {
            lock(&calls.state).window_start -= WINDOW;
            calls.review();
        }
        assert_eq!((threshold(), timings.highest_thresholds[3].load(Relaxed)), (10, 200));
    }
}
