//! Sets a hardware watchpoint that tells whether one thread has touched one word of memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use fjbpf_model::units::Tid;
use perf_event_open_sys::{bindings as sys, ioctls};

use super::perf_event::open_event;

/// A watchpoint switches itself off at the first touch, so it costs the thread one trap. The thread gets no signal.
pub struct Watchpoint(File);

impl Watchpoint {
    /// `address` is a multiple of 8.
    pub fn set(tid: Tid, address: u64) -> io::Result<Self> {
        let mut attributes = sys::perf_event_attr {
            type_: sys::PERF_TYPE_BREAKPOINT,
            bp_type: sys::HW_BREAKPOINT_RW,
            ..Default::default()
        };
        attributes.__bindgen_anon_1.sample_period = 1;
        attributes.__bindgen_anon_3.bp_addr = address;
        attributes.__bindgen_anon_4.bp_len = 8;
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(1);
        let event = open_event(&mut attributes, tid.0.cast_signed(), -1, 0)?;
        // SAFETY: the request takes a number, and the descriptor is a perf event's.
        match unsafe { ioctls::REFRESH(event.as_raw_fd(), 1) } {
            0 => Ok(Self(event.into())),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn was_touched(&self) -> io::Result<bool> {
        let mut count = [0; 8];
        (&self.0).read_exact(&mut count).map(|()| count != [0; 8])
    }
}
