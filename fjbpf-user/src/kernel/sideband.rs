//! perf's records of forks, execs and new code mappings.
//!
//! They let a process be unwound even if it has exited, or called `exec`, before `/proc` could be read.

use std::io;

use perf_event_open_sys::bindings as sys;

use super::counter::{following, open_event};
use super::perf_ring::{Record, Ring, records};
use crate::process::Mapping;
use crate::units::{Nanos, Pid};

/// All rings together, and the least and the most for each.
const RING_BUDGET: usize = 16 << 20;
const RING_SIZES: (usize, usize) = (32 << 10, 256 << 10);

pub enum Change {
    Forked {
        parent: Pid,
    },
    Exec,
    Mapped(Mapping),
    Exited,
    /// Records were dropped, for any process.
    Lost,
}

pub struct SideBand(Vec<Ring>);

impl SideBand {
    /// For every process, or else for those that this thread starts from now on, and their offspring.
    pub fn open(everything: bool, cpus: &[u32]) -> io::Result<Self> {
        let mut attributes = following(sys::perf_event_attr::default());
        (attributes.type_, attributes.config) = (sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
        attributes.set_exclude_kernel(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_inherit((!everything).into());
        let size = (RING_BUDGET / cpus.len().next_power_of_two()).clamp(RING_SIZES.0, RING_SIZES.1);
        let ring = |cpu: &u32| {
            Ring::map(
                &open_event(&mut attributes, if everything { -1 } else { 0 }, cpu.cast_signed(), 0)?,
                size,
            )
        };
        cpus.iter().map(ring).collect::<io::Result<_>>().map(Self)
    }

    /// In order of time.
    pub fn drain(&mut self) -> Vec<(Nanos, Pid, Change)> {
        let mut changes = Vec::new();
        self.0.iter_mut().for_each(|ring| changes.extend(records(&ring.take()).filter_map(parse)));
        changes.sort_by_key(|(time, ..)| *time);
        changes
    }
}

fn parse(record: Record) -> Option<(Nanos, Pid, Change)> {
    let (half, word) = (|at| record.half(at), |at| record.word(at));
    let (time, pid) = (Nanos(record.last_word()?), half(8)?);
    let change = match record.kind()? {
        sys::PERF_RECORD_LOST => return Some((time, Pid(0), Change::Lost)),
        sys::PERF_RECORD_FORK if half(16)? == pid => Change::Forked { parent: Pid(half(12)?) },
        sys::PERF_RECORD_EXIT if half(16)? == pid => Change::Exited,
        sys::PERF_RECORD_MMAP2 => Change::Mapped(Mapping {
            range: word(16)?..word(16)?.checked_add(word(24)?)?,
            offset: word(32)?,
            device: (half(40)?, half(44)?),
            inode: word(48)?,
            path: String::from_utf8_lossy(record.text(72)?).into_owned(),
        }),
        _ if record.is_exec() => Change::Exec,
        _ => return None,
    };
    // A process outside our PID namespace has no pid here.
    (pid != 0).then_some((time, Pid(pid), change))
}
