//! Reads another process's CPU time, and measures the CPU's nominal frequency.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use fjbpf_model::units::{Nanos, Pid};

/// The kernel's account of a process's CPU time, with or without what it spent in the kernel.
pub fn process_cpu(pid: Pid, with_kernel: bool) -> Option<Nanos> {
    // That is how `clock_getcpuclockid` makes a clock's id. It offers only the first of these two.
    let clock = !pid.0.cast_signed() << 3 | if with_kernel { 2 } else { 1 };
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    if unsafe { libc::clock_gettime(clock, &raw mut time) } != 0 {
        return None;
    }
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?).into())
}

/// The time-stamp counter ticks at the nominal frequency, as reference cycles do.
pub fn nominal_hertz() -> u64 {
    let read = || {
        // Of several tries, the quickest was not interrupted between its two clocks.
        let tries = (0..5).map(|_| {
            let before = Instant::now();
            let ticks = crate::arch::time_stamp_counter();
            (before.elapsed(), before, ticks)
        });
        tries.min().map_or((Instant::now(), 0), |(_, time, ticks)| (time, ticks))
    };
    let (start, first) = read();
    std::thread::sleep(Duration::from_millis(2));
    let (end, last) = read();
    (last.wrapping_sub(first) as f64 / (end - start).as_secs_f64() / 1e6).round() as u64 * 1_000_000
}
