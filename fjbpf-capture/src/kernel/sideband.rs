//! Reads perf's records of forks, execs and new code mappings.
//!
//! They let a process be unwound even if it has exited, or called `exec`, before `/proc` could be read.

use std::io;

use fjbpf_model::units::{Nanos, Pid};
use linux_perf_event_reader::{EventRecord, Mmap2FileId, RecordParseInfo};
use perf_event_open_sys::bindings as sys;

use super::cpus;
use super::perf_event::{following, open_event, record_layout};
use super::perf_ring::{Ring, records};
use crate::process::Mapping;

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

pub struct SideBand {
    rings: Vec<Ring>,
    layout: RecordParseInfo,
}

impl SideBand {
    /// For every process, or else for those that this thread starts from now on, and their offspring.
    pub fn open(everything: bool) -> io::Result<Self> {
        let cpus = if everything { cpus::online() } else { cpus::present() }?;
        let mut attributes = following(sys::perf_event_attr::default());
        attributes.type_ = sys::PERF_TYPE_SOFTWARE;
        attributes.config = sys::PERF_COUNT_SW_DUMMY.into();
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
        let rings = cpus.iter().map(ring).collect::<io::Result<_>>()?;
        Ok(Self { rings, layout: record_layout(attributes)? })
    }

    /// In order of time.
    pub fn drain(&mut self) -> Vec<(Nanos, Pid, Change)> {
        let mut changes = Vec::new();
        for ring in &mut self.rings {
            changes.extend(records(&ring.take(), self.layout).filter_map(parse));
        }
        changes.sort_by_key(|(time, ..)| *time);
        changes
    }
}

fn parse((time, record): (u64, EventRecord)) -> Option<(Nanos, Pid, Change)> {
    let (pid, change) = match record {
        EventRecord::Lost(_) => (0, Change::Lost),
        EventRecord::Fork(it) if it.tid == it.pid => {
            (it.pid, Change::Forked { parent: Pid(it.ppid.cast_unsigned()) })
        }
        EventRecord::Exit(it) if it.tid == it.pid => (it.pid, Change::Exited),
        EventRecord::Comm(it) if it.is_execve => (it.pid, Change::Exec),
        EventRecord::Mmap2(it) => {
            let Mmap2FileId::InodeAndVersion(file) = it.file_id else { return None };
            let mapping = Mapping {
                range: it.address..it.address.checked_add(it.length)?,
                offset: it.page_offset,
                device: (file.major, file.minor),
                inode: file.inode,
                path: String::from_utf8_lossy(&it.path.as_slice()).into_owned(),
            };
            (it.pid, Change::Mapped(mapping))
        }
        _ => return None,
    };
    // A process outside fjbpf's PID namespace has no pid here.
    (pid != 0 || matches!(change, Change::Lost)).then_some((Nanos(time), Pid(pid.cast_unsigned()), change))
}
