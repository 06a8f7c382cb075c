//! The perf events that drive the sampler, and what one of their ticks is worth.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::{ioctls, perf_event_open};

use super::budget::Budget;
use super::refusals;
use crate::event::Counter;
use crate::units::Nanos;

const RATE_LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

pub struct Counters {
    pub counter: Counter,
    weigher: Weigher,
    budget: Budget,
    /// As asked for, in the counter's own units.
    period: u64,
    pub nominal_hertz: u64,
    events: Vec<OwnedFd>,
}

impl Counters {
    /// Opens `wanted`, or else the first counter that works, on each CPU, disabled.
    pub fn open(wanted: Option<Counter>, frequency: u32, cpus: &[u32], program: BorrowedFd) -> Result<Self> {
        Self::choose(wanted, frequency, |it| {
            cpus.iter().map(|cpu| sampling_event(it, *cpu, program)).collect()
        })
    }

    /// For events that are opened elsewhere, whose rate stays as it is.
    pub fn unopened(wanted: Option<Counter>, frequency: u32) -> Result<Self> {
        Self::choose(wanted, frequency, |_| Ok(Vec::new()))
    }

    fn choose(
        wanted: Option<Counter>,
        frequency: u32,
        open_events: impl Fn(sys::perf_event_attr) -> io::Result<Vec<OwnedFd>>,
    ) -> Result<Self> {
        // Above its limit the kernel drops ticks unannounced, and every time would come out too short.
        let limit = std::fs::read_to_string(RATE_LIMIT)
            .ok()
            .and_then(|limit| limit.trim().parse().ok())
            .unwrap_or(u32::MAX);
        ensure!(frequency <= limit, "this kernel allows {limit} samples a second ({RATE_LIMIT}); lower -F");
        let nominal_hertz = nominal_hertz();
        let weigher = Weigher::new(frequency, nominal_hertz);
        let open = |counter: Counter| {
            Self::works(counter)?;
            let period = if counter == Counter::CpuClock { weigher.period.0 } else { weigher.cycles };
            let weigher = Weigher { varies: counter == Counter::Cycles, ..weigher };
            let it = Self {
                counter,
                weigher,
                budget: Budget::default(),
                period,
                nominal_hertz,
                events: Vec::new(),
            };
            io::Result::Ok(Self { events: open_events(it.attributes())?, ..it })
        };
        let counter = wanted.unwrap_or(Counter::CpuClock);
        let better = Counter::ALL.into_iter().take_while(|it| wanted.is_none() && *it != counter);
        better.map(open).find(Result::is_ok).unwrap_or_else(|| open(counter)).map_err(|error| match counter {
            Counter::CpuClock => refusals::of_perf(&error).context("cannot open cpu-clock"),
            _ => anyhow!("this machine cannot count {} ({error}); use -e cpu-clock", counter.name()),
        })
    }

    /// Of a sampling event, disabled.
    pub(super) fn attributes(&self) -> sys::perf_event_attr {
        let mut attributes = attributes(self.counter);
        attributes.sample_period = self.period;
        attributes.set_disabled(1);
        attributes.set_exclude_idle((self.counter == Counter::CpuClock).into());
        attributes
    }

    /// Some hypervisors let a counter be opened and never advance it.
    pub fn works(counter: Counter) -> io::Result<()> {
        let mut attributes = attributes(counter);
        attributes.set_exclude_kernel(1);
        let mut event = File::from(open_event(&mut attributes, 0, -1, 0)?);
        (0..10_000).for_each(|step| _ = std::hint::black_box(step));
        let mut count = [0; 8];
        event.read_exact(&mut count)?;
        if count == [0; 8] { Err(io::Error::other("it stays at zero")) } else { Ok(()) }
    }

    /// A sample's CPU time and its cycles. `gap` is the time since its CPU's previous tick.
    pub fn weigh(&mut self, taken: Nanos, gap: Nanos, stack_bytes: usize) -> (Nanos, u64) {
        let stride = self.budget.charge(taken, stack_bytes);
        let (time, cycles) = self.weigher.weigh(Nanos(gap.0 / stride));
        (Nanos(time.0 * stride), cycles * stride)
    }

    /// Fits the rate to the samples of the last `period`, of which `lost` found no room.
    pub fn keep_to_budget(&mut self, period: Nanos, lost: u64) {
        let Some(stride) = self.budget.review(period, lost) else { return };
        let length = self.period * stride;
        // SAFETY: each is an open perf event, and the kernel reads one `u64` from the address.
        let set =
            |event: &OwnedFd| unsafe { ioctls::PERIOD(event.as_raw_fd(), &raw const length as u64) } == 0;
        if self.events.iter().filter(|event| set(event)).count() > 0 {
            self.budget.changed(stride, super::now());
        }
    }

    pub fn enable(&self, on: bool) -> Result<()> {
        let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: each is an open perf event, and the request takes no pointer.
        let switch = |event: &OwnedFd| check(unsafe { request(event.as_raw_fd(), 0) }).map(drop);
        self.events.iter().try_for_each(switch).context("cannot switch the counters")
    }
}

fn attributes(counter: Counter) -> sys::perf_event_attr {
    let (kind, config) = match counter {
        Counter::RefCycles => (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_REF_CPU_CYCLES),
        Counter::Cycles => (sys::PERF_TYPE_HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES),
        Counter::CpuClock => (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK),
    };
    let mut attributes = sys::perf_event_attr::default();
    (attributes.type_, attributes.config) = (kind, config.into());
    attributes
}

/// Adds timed records of forks, exits, execs and new names.
pub(super) fn following(mut attributes: sys::perf_event_attr) -> sys::perf_event_attr {
    (attributes.sample_type, attributes.clockid) =
        (sys::PERF_SAMPLE_TIME.into(), rustix::time::ClockId::Monotonic as i32);
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes
}

pub(super) fn share_ring(event: &OwnedFd, owner: &OwnedFd) -> io::Result<()> {
    // SAFETY: two open perf events.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

fn sampling_event(
    mut attributes: sys::perf_event_attr,
    cpu: u32,
    program: BorrowedFd,
) -> io::Result<OwnedFd> {
    let event = open_event(&mut attributes, -1, cpu.cast_signed(), 0)?;
    // SAFETY: an open perf event and an open program.
    check(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd().cast_unsigned()) })?;
    Ok(event)
}

pub(super) fn open_event(
    attributes: &mut sys::perf_event_attr,
    pid: i32,
    cpu: i32,
    flags: u32,
) -> io::Result<OwnedFd> {
    attributes.size = size_of_val(attributes) as u32;
    // SAFETY: the attributes are valid for their stated size, and a descriptor that comes back is ours alone.
    unsafe {
        let fd =
            check(perf_event_open(attributes, pid, cpu, -1, (flags | sys::PERF_FLAG_FD_CLOEXEC).into()))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The time-stamp counter ticks at the nominal frequency, as reference cycles do.
fn nominal_hertz() -> u64 {
    let read = || {
        // Of several tries, the quickest was not interrupted between its two clocks.
        let tries = (0..5).map(|_| {
            let before = Instant::now();
            // SAFETY: every x86-64 CPU has the instruction.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (before.elapsed(), before, ticks)
        });
        tries.min().map_or((Instant::now(), 0), |(_, time, ticks)| (time, ticks))
    };
    let (start, first) = read();
    std::thread::sleep(Duration::from_millis(2));
    let (end, last) = read();
    (last.wrapping_sub(first) as f64 / (end - start).as_secs_f64() / 1e6).round() as u64 * 1_000_000
}

/// Gives each sample its CPU time and its cycles.
#[derive(Clone, Copy)]
struct Weigher {
    period: Nanos,
    cycles: u64,
    /// The core's clock is being counted, whose speed changes.
    varies: bool,
    recent: Nanos,
}

impl Weigher {
    fn new(frequency: u32, nominal_hertz: u64) -> Self {
        let period = Nanos(1_000_000_000 / u64::from(frequency));
        Self { period, cycles: nominal_hertz / u64::from(frequency), varies: false, recent: period }
    }

    fn weigh(&mut self, gap: Nanos) -> (Nanos, u64) {
        // A gap much longer than the nominal period includes idle time, and says nothing of the speed.
        if self.varies && gap.0 <= self.period.0 + self.period.0 / 8 {
            self.recent = Nanos((7 * self.recent.0 + gap.0) / 8);
        }
        (self.recent, self.cycles)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_cycles_take_less_time_under_turbo_and_idle_gaps_are_ignored() {
        let mut weigher = Weigher { varies: true, ..Weigher::new(1000, 2_000_000_000) };
        for _ in 0..200 {
            weigher.weigh(Nanos(600_000));
        }
        assert_eq!(weigher.weigh(Nanos::millis(50)), (Nanos(600_000), 2_000_000));
    }
}
