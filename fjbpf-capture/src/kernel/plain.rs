//! Samples without eBPF, as `perf record` takes them. A user may do that to their own processes.
//!
//! Each thread has an event on each CPU, which the threads that it starts inherit. All of a CPU's events share a ring.
//! For the whole machine or a cgroup, which takes rights, there is one event on each CPU.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use fjbpf_common::arch::{REGISTER_CALL, REGISTER_SP};
use fjbpf_common::kernel::{Identity, Sample, trigger};
use fjbpf_model::event::Counter;
use fjbpf_model::units::{Nanos, Pid, Tid};
use linux_perf_event_reader::{EventRecord, RawData, RecordParseInfo, SampleRecord};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::clock::{boot_time, start_time};
use super::perf_event::{following, open_event, record_layout, sampling, share_ring};
use super::perf_ring::{Ring, records};
use super::{Scope, cpus};
use crate::arch::{PERF_REGISTER_MASK, place_of_perf_register};
use crate::process::Handle;

/// A record holds less than 64 KiB.
const STACK_COPY: u32 = 64_000;
/// All rings together. They count against the user's locked memory, so smaller ones are tried too.
const RING_BUDGET: usize = 8 << 20;
/// perf allows each user twice this for each CPU, whatever their limit.
const SMALLEST_RING: usize = 128 << 10;
/// Processes that have exited and are still known, for the sake of their last samples.
const KEPT_EXITED: usize = 4096;

pub struct Plain {
    scope: Scope,
    attributes: sys::perf_event_attr,
    layout: RecordParseInfo,
    cpus: Vec<Cpu>,
    events: Vec<OwnedFd>,
    /// By tid.
    threads: FxHashMap<u32, Identity>,
    /// The first threads of processes that have exited, the oldest first.
    exited: VecDeque<Identity>,
    pub lost: u64,
}

struct Cpu {
    number: i32,
    ring: Ring,
    owner: OwnedFd,
}

impl Plain {
    pub fn open(period: Nanos, scope: Scope) -> io::Result<Self> {
        let (mut attributes, cpus) = (following(sampling(Counter::CpuClock, 0, period.0)), cpus::present()?);
        attributes.sample_type |=
            u64::from(sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
        attributes.sample_regs_user = PERF_REGISTER_MASK;
        attributes.sample_stack_user = STACK_COPY;
        attributes.set_exclude_kernel(1);
        let open = |number: &u32, size| {
            // It is never enabled, and only holds the ring.
            let owner = open_event(&mut attributes.clone(), 0, number.cast_signed(), 0)?;
            Ok(Cpu { number: number.cast_signed(), ring: Ring::map(&owner, size)?, owner })
        };
        let mut size = (RING_BUDGET / cpus.len().next_power_of_two()).max(2 * SMALLEST_RING);
        let cpus = loop {
            match cpus.iter().map(|cpu| open(cpu, size)).collect::<io::Result<_>>() {
                Err(_) if size > SMALLEST_RING => size /= 2,
                cpus => break cpus?,
            }
        };
        attributes.set_inherit(matches!(scope, Scope::Listed).into());
        let (events, threads, exited) = Default::default();
        Ok(Self {
            scope,
            attributes,
            layout: record_layout(attributes)?,
            cpus,
            events,
            threads,
            exited,
            lost: 0,
        })
    }

    /// Starts to sample the machine or the cgroup, if that is the scope, in place of any earlier events.
    pub fn sample_scope(&mut self) -> io::Result<()> {
        let (cgroup, flags) = match &self.scope {
            Scope::Listed => return Ok(()),
            Scope::Namespace => (None, 0),
            Scope::Cgroup { directory, .. } => (Some(File::open(directory)?), sys::PERF_FLAG_PID_CGROUP),
        };
        self.attributes.set_disabled(0);
        self.events.clear();
        self.open_on_each_cpu(cgroup.as_ref().map_or(-1, File::as_raw_fd), flags)
    }

    pub fn sample(&mut self, process: &Handle) -> io::Result<()> {
        self.attributes.set_disabled(0);
        process.tids().into_iter().try_for_each(|tid| match self.follow(tid) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => Ok(()),
            outcome => outcome,
        })
    }

    /// What this thread starts from now on, once that has called `exec`.
    pub fn sample_children(&mut self) -> io::Result<()> {
        self.attributes.set_enable_on_exec(1);
        self.follow(Tid(0))
    }

    fn follow(&mut self, tid: Tid) -> io::Result<()> {
        self.open_on_each_cpu(tid.0.cast_signed(), 0)
    }

    fn open_on_each_cpu(&mut self, target: i32, flags: u32) -> io::Result<()> {
        for cpu in &self.cpus {
            let event = match open_event(&mut self.attributes, target, cpu.number, flags) {
                // It is offline.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => continue,
                event => event?,
            };
            share_ring(&event, &cpu.owner)?;
            self.events.push(event);
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        self.events.clear();
    }

    pub fn drain(&mut self, mut each: impl FnMut(&Sample, &[u8])) {
        let rings: Vec<_> = self.cpus.iter_mut().map(|cpu| cpu.ring.take()).collect();
        let mut all: Vec<_> = rings.iter().flat_map(|bytes| records(bytes, self.layout)).collect();
        all.sort_by_key(|(time, _)| *time);
        for (time, record) in all {
            if let Some((sample, stack)) = self.read(record, time) {
                each(&sample, stack);
            }
        }
    }

    fn read<'a>(&mut self, record: EventRecord<'a>, time: u64) -> Option<(Sample, &'a [u8])> {
        let mut sample = Sample { time, flags: Sample::KERNEL_ONLY, ..bytemuck::zeroed() };
        // A process outside fjbpf's PID namespace has no pid here.
        let visible = |id: i32| Some(id.cast_unsigned()).filter(|id| *id != 0);
        match record {
            EventRecord::Sample(it) => {
                sample.who = self.identity(visible(it.pid?)?, it.tid?.cast_unsigned());
                let stack = user_stack(it, &mut sample).unwrap_or_default();
                return Some((sample, stack));
            }
            EventRecord::Comm(it) => {
                let known = self.identity(visible(it.pid)?, it.tid.cast_unsigned());
                let image = known.image.wrapping_add(it.is_execve.into());
                sample.who = Identity { comm: comm(&it.name.as_slice()), image, ..known };
                self.threads.insert(known.tid, sample.who);
                // A launched JVM waits to be found, so it must not take a sample to show it.
                sample.trigger = trigger::SPAWN;
                return it.is_execve.then_some((sample, &[]));
            }
            EventRecord::Exit(it) if it.tid == it.pid => self.retire(it.pid.cast_unsigned()),
            EventRecord::Fork(it) | EventRecord::Exit(it) => {
                self.threads.remove(&it.tid.cast_unsigned());
            }
            EventRecord::Lost(it) => self.lost = self.lost.saturating_add(it.count),
            _ => {}
        }
        None
    }

    fn retire(&mut self, pid: u32) {
        self.exited.extend(self.threads.get(&pid));
        if self.exited.len() > KEPT_EXITED
            && let Some(oldest) = self.exited.pop_front()
            && self.threads.get(&oldest.tid).is_some_and(|it| it.thread_start == oldest.thread_start)
        {
            self.threads.remove(&oldest.tid);
        }
    }

    fn identity(&mut self, pid: u32, tid: u32) -> Identity {
        let mut known = |tid: u32| {
            *self.threads.entry(tid).or_insert_with(|| {
                let listed = Handle::open(Pid(pid)).and_then(|process| process.thread(Tid(tid)));
                let start = listed.as_ref().map_or_else(boot_time, |it| start_time(it.birth));
                let (inner_tid, comm) =
                    listed.map_or((tid, [0; 16]), |it| (it.inner_tid, comm(it.comm.as_bytes())));
                Identity { process_start: start, thread_start: start, pid, tid, inner_tid, image: 0, comm }
            })
        };
        let first = known(pid);
        Identity { process_start: first.process_start, image: first.image, ..known(tid) }
    }
}

fn comm(name: &[u8]) -> [u8; 16] {
    std::array::from_fn(|at| name.get(at).copied().unwrap_or(0))
}

fn user_stack<'a>(record: SampleRecord<'a>, sample: &mut Sample) -> Option<&'a [u8]> {
    let (registers, (RawData::Single(copy), filled)) = (record.user_regs?, record.user_stack?) else {
        return None;
    };
    let numbers = (0..64).filter(|number| PERF_REGISTER_MASK >> number & 1 != 0);
    for (index, number) in numbers.enumerate() {
        sample.registers[place_of_perf_register(index)] = registers.get(number)?;
    }
    sample.registers[REGISTER_CALL] = u64::MAX;
    sample.stack_start = sample.registers[REGISTER_SP];
    sample.flags = if filled == copy.len() as u64 { Sample::CUT } else { 0 };
    Some(copy.get(..filled as usize).unwrap_or(copy))
}
