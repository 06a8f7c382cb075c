//! The clock by which `--trace` times calls.
//!
//! `System.nanoTime` waits for all earlier instructions to end. Where the kernel itself keeps time by x86's time-stamp counter, reading
//! that directly costs less. Its rate is measured against the monotonic clock, so both give the same lengths.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::lock;

const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
/// The first measurement of the rate takes this long.
const FIRST_SPAN: Duration = Duration::from_millis(20);
/// Later ones span from this many nanoseconds to twice as many, and so follow the corrections that NTP makes.
const SPAN: u64 = 2_000_000_000;

/// It never changes once a call has been timed, since a call may outlast its profiler.
static USES_COUNTER: AtomicBool = AtomicBool::new(false);
/// The bits of an `f64`.
static NANOS_A_TICK: AtomicU64 = AtomicU64::new(1_f64.to_bits());
/// The moment that the rate is measured from, and the next such.
static ANCHORS: Mutex<Option<[Moment; 2]>> = Mutex::new(None);

#[derive(Clone, Copy)]
struct Moment {
    ticks: u64,
    nanos: u64,
}

impl Moment {
    /// Of several tries, the quickest was not interrupted between its clocks.
    fn now() -> Self {
        let read = |_| (monotonic(), ticks(), monotonic());
        let quickest = (0..8).map(read).min_by_key(|(before, _, after)| after - before);
        let (before, ticks, after) = quickest.unwrap_or_default();
        Self { ticks, nanos: before.midpoint(after) }
    }
}

fn monotonic() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec).cast_unsigned()
}

pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if USES_COUNTER.load(Relaxed) {
        #[allow(unsafe_code, reason = "Rust has no safe way to read the counter")]
        // SAFETY: every x86-64 CPU has the instruction, and the C library's own clock uses it in this process.
        return unsafe { std::arch::x86_64::_rdtsc() };
    }
    monotonic()
}

pub fn nanos_since(began: u64) -> u64 {
    (ticks().wrapping_sub(began).cast_signed() as f64 * f64::from_bits(NANOS_A_TICK.load(Relaxed))) as u64
}

/// Must come before any call is timed.
pub fn start() {
    let mut anchors = lock(&ANCHORS);
    if anchors.is_none() {
        USES_COUNTER.store(std::fs::read(SOURCE).is_ok_and(|name| name == b"tsc\n"), Relaxed);
    }
    *anchors = Some([Moment::now(); 2]);
    drop(anchors);
    if USES_COUNTER.load(Relaxed) {
        std::thread::sleep(FIRST_SPAN);
        adjust();
    }
}

/// Measures the counter's rate again.
pub fn adjust() {
    if let Some([from, next]) = lock(&ANCHORS).as_mut().filter(|_| USES_COUNTER.load(Relaxed)) {
        let now = Moment::now();
        if now.nanos - next.nanos >= SPAN {
            (*from, *next) = (*next, now);
        }
        // The counter may start again when the machine wakes.
        if now.ticks > from.ticks {
            NANOS_A_TICK.store(
                ((now.nanos - from.nanos) as f64 / (now.ticks - from.ticks) as f64).to_bits(),
                Relaxed,
            );
        }
    }
}
