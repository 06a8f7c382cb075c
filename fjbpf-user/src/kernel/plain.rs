//! Samples without eBPF, as `perf record` takes them. A user may do that to their own processes.
//!
//! Each thread has an event on each CPU, which the threads that it starts inherit. All of a CPU's events share a ring.
//! For the whole machine or a cgroup, which takes rights, there is one event on each CPU.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use fjbpf_common::kernel::{Identity, REGISTER_CALL, REGISTER_SP, Sample, occasion};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::Scope;
use super::clock::{boot_time, start_time};
use super::counter::{following, open_event, share_ring};
use super::perf_ring::{Record, Ring, records};
use crate::process::Handle;
use crate::units::{Pid, Tid};

/// A record holds less than 64 KiB.
const STACK_COPY: u32 = 64_000;
/// The general registers and the instruction pointer, and where each is in `struct pt_regs`.
const REGISTER_MASK: u64 = 0xff_01ff;
const REGISTER_PLACES: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0];
/// All rings together. They count against the user's locked memory, so smaller ones are tried too.
const RING_BUDGET: usize = 8 << 20;
/// perf allows each user twice this for each CPU, whatever their limit.
const SMALLEST_RING: usize = 128 << 10;
/// Processes that have exited and are still known, for the sake of their last samples.
const KEPT_EXITED: usize = 4096;

pub struct Plain {
    scope: Scope,
    attributes: sys::perf_event_attr,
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
    last_sample: u64,
}

impl Plain {
    pub fn open(sampling: sys::perf_event_attr, cpus: &[u32], scope: Scope) -> io::Result<Self> {
        let mut attributes = following(sampling);
        attributes.sample_type |=
            u64::from(sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
        (attributes.sample_regs_user, attributes.sample_stack_user) = (REGISTER_MASK, STACK_COPY);
        attributes.set_exclude_kernel(1);
        let open = |number: &u32, size| {
            // It is never enabled, and only holds the ring.
            let owner = open_event(&mut attributes.clone(), 0, number.cast_signed(), 0)?;
            Ok(Cpu { number: number.cast_signed(), ring: Ring::map(&owner, size)?, owner, last_sample: 0 })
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
        Ok(Self { scope, attributes, cpus, events, threads, exited, lost: 0 })
    }

    /// Starts to sample the machine or the cgroup, if that is the scope.
    pub fn sample_scope(&mut self) -> io::Result<()> {
        let (cgroup, flags) = match &self.scope {
            Scope::Listed => return Ok(()),
            Scope::Namespace => (None, 0),
            Scope::Cgroup { directory, .. } => (Some(File::open(directory)?), sys::PERF_FLAG_PID_CGROUP),
        };
        self.attributes.set_disabled(0);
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
            let event = open_event(&mut self.attributes, target, cpu.number, flags)?;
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
        let time = |record: Record| match record.kind()? {
            sys::PERF_RECORD_SAMPLE => record.word(16),
            _ => record.last_word(),
        };
        let all = rings.iter().enumerate().flat_map(|(cpu, bytes)| records(bytes).map(move |it| (cpu, it)));
        let mut all: Vec<_> = all.filter_map(|(cpu, record)| Some((time(record)?, cpu, record))).collect();
        all.sort_by_key(|(time, ..)| *time);
        for (time, cpu, record) in all {
            self.read(record, time, cpu).into_iter().for_each(|(sample, stack)| each(&sample, stack));
        }
    }

    fn read<'a>(&mut self, record: Record<'a>, time: u64, cpu: usize) -> Option<(Sample, &'a [u8])> {
        let (pid, tid) = (record.half(8)?, record.half(12)?);
        let mut sample = Sample { time, flags: Sample::KERNEL_ONLY, ..bytemuck::zeroed() };
        match record.kind()? {
            // A process outside fjbpf's PID namespace has no pid here.
            sys::PERF_RECORD_SAMPLE | sys::PERF_RECORD_COMM if pid == 0 => {}
            sys::PERF_RECORD_SAMPLE => {
                sample.who = self.identity(pid, tid);
                sample.values[0] =
                    time.saturating_sub(std::mem::replace(&mut self.cpus[cpu].last_sample, time));
                let stack = user_stack(record, &mut sample).unwrap_or_default();
                return Some((sample, stack));
            }
            sys::PERF_RECORD_COMM => {
                let mut who = Identity { comm: comm(record.text(16)?), ..self.identity(pid, tid) };
                who.image = who.image.wrapping_add(record.is_exec().into());
                self.threads.insert(tid, who);
                // A launched JVM waits to be found, so it must not take a sample to show it.
                (sample.who, sample.occasion) = (who, occasion::SPAWN);
                return record.is_exec().then_some((sample, &[]));
            }
            sys::PERF_RECORD_FORK => drop(self.threads.remove(&record.half(16)?)),
            sys::PERF_RECORD_EXIT if record.half(16)? != pid => drop(self.threads.remove(&record.half(16)?)),
            sys::PERF_RECORD_EXIT => self.retire(pid),
            sys::PERF_RECORD_LOST => self.lost = self.lost.saturating_add(record.word(16)?),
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

fn user_stack<'a>(record: Record<'a>, sample: &mut Sample) -> Option<&'a [u8]> {
    (record.word(24)? == u64::from(sys::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
    for (index, place) in REGISTER_PLACES.into_iter().enumerate() {
        sample.registers[place] = record.word(32 + 8 * index)?;
    }
    sample.registers[REGISTER_CALL] = u64::MAX;
    // The room that the copy has, the copy, and how much of that is filled.
    let room_at = 32 + 8 * REGISTER_PLACES.len();
    let (room, filled) = (record.word(room_at)?, record.last_word()?);
    let stack = record.0.get(room_at + 8..)?.get(..room.min(filled) as usize)?;
    sample.stack_start = sample.registers[REGISTER_SP];
    sample.flags = if filled == room { Sample::CUT } else { 0 };
    Some(stack)
}
