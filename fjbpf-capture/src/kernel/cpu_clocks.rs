//! Reads another process's CPU time, and measures the CPU's nominal frequency.
#![allow(unsafe_code)]

use std::time::Duration;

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

/// To the nearest megahertz.
pub fn nominal_hertz() -> u64 {
    (crate::arch::measure_hertz() / 1e6).round() as u64 * 1_000_000
}
