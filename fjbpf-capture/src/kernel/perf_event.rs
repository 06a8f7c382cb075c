//! Wraps the system calls on perf events.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use byteorder::NativeEndian;
use fjbpf_model::event::Counter;
use linux_perf_event_reader::{Endianness, PerfEventAttr, RecordParseInfo};
use perf_event_open_sys::{bindings as sys, ioctls, perf_event_open};

/// `pmu` is the type of one kind of core's PMU on a machine with several kinds, and 0 on any other.
pub fn attributes(counter: Counter, pmu: u32) -> sys::perf_event_attr {
    let hardware = |config: u32| (sys::PERF_TYPE_HARDWARE, u64::from(pmu) << 32 | u64::from(config));
    let mut attributes = sys::perf_event_attr::default();
    (attributes.type_, attributes.config) = match counter {
        Counter::RefCycles => hardware(sys::PERF_COUNT_HW_REF_CPU_CYCLES),
        Counter::Cycles => hardware(sys::PERF_COUNT_HW_CPU_CYCLES),
        Counter::CpuClock => (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK.into()),
    };
    attributes
}

/// The attributes of an event that ticks after each `period` of its own units, once it is enabled.
pub fn sampling(counter: Counter, pmu: u32, period: u64) -> sys::perf_event_attr {
    let mut attributes = attributes(counter, pmu);
    attributes.sample_period = period;
    attributes.set_disabled(1);
    attributes.set_exclude_idle((counter == Counter::CpuClock).into());
    attributes
}

/// Adds timed records of forks, exits, execs and new names.
pub fn following(mut attributes: sys::perf_event_attr) -> sys::perf_event_attr {
    attributes.sample_type = sys::PERF_SAMPLE_TIME.into();
    attributes.clockid = rustix::time::ClockId::Monotonic as i32;
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes
}

/// How the records of an event with these attributes are laid out.
pub fn record_layout(mut attributes: sys::perf_event_attr) -> io::Result<RecordParseInfo> {
    attributes.size = size_of_val(&attributes) as u32;
    // SAFETY: the struct is the kernel's, which has no implicit padding, and it was zeroed when it was made.
    let bytes =
        unsafe { std::slice::from_raw_parts((&raw const attributes).cast::<u8>(), size_of_val(&attributes)) };
    let (attributes, _) = PerfEventAttr::parse::<_, NativeEndian>(bytes)?;
    Ok(RecordParseInfo::new(&attributes, Endianness::NATIVE))
}

pub fn share_ring(event: &OwnedFd, owner: &OwnedFd) -> io::Result<()> {
    // SAFETY: two open perf events.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

/// Has the program run on each of the event's ticks.
pub fn set_program(event: &OwnedFd, program: BorrowedFd) -> io::Result<()> {
    // SAFETY: an open perf event and an open program.
    check(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_raw_fd().cast_unsigned()) }).map(drop)
}

pub fn set_period(event: &OwnedFd, period: u64) -> io::Result<()> {
    // SAFETY: an open perf event, and the kernel reads one `u64` from the address.
    check(unsafe { ioctls::PERIOD(event.as_raw_fd(), &raw const period as u64) }).map(drop)
}

pub fn enable(event: &OwnedFd) -> io::Result<()> {
    // SAFETY: an open perf event, and the request takes no pointer.
    check(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) }).map(drop)
}

pub fn disable(event: &OwnedFd) -> io::Result<()> {
    // SAFETY: an open perf event, and the request takes no pointer.
    check(unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) }).map(drop)
}

/// Reads an event's count, and what else its `read_format` asks for.
pub fn read<const WORDS: usize>(event: &OwnedFd) -> io::Result<[u64; WORDS]> {
    let mut words = [0; WORDS];
    rustix::io::read(event, bytemuck::cast_slice_mut::<u64, u8>(&mut words))?;
    Ok(words)
}

pub fn open_event(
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
