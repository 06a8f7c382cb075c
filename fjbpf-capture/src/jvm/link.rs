//! Holds an agent's lease, and reads what its hooks count.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::mem::offset_of;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use anyhow::Result;
use fjbpf_common::agent::{
    Calls, MEMFD_NAME, NEVER_COUNTED, NOTES, Name, READINGS, Shared, Text, UNCLAIMED, extra,
};
use fjbpf_common::kernel::SlotTable;
use fjbpf_model::event::{CallTimes, Counts, Executor, ExecutorTasks, Queues};
use fjbpf_model::units::{Nanos, Pid, TaskTypeId};
use rustix::thread::futex;

use super::executor_counts::ExecutorReader;
use super::followed::FollowedObjects;
use super::shared_memory::SharedMemory;
use super::task_log::{Batch, LogReader};
use super::timings::{SlowCall, TimingReader};
use crate::process::Handle;

#[derive(Debug, PartialEq)]
pub enum Lease {
    /// Another profiler has it, or had it moments ago. Its heartbeat tells which.
    Taken {
        heartbeat: u64,
    },
    Hooking,
    Hooked,
    Failed(String),
}

/// What is asked of the agent beyond its usual hooks.
#[derive(Clone, Default)]
pub struct Extras {
    /// From `fjbpf_common::agent::extra`.
    pub flags: u32,
    /// As [the agent takes them](fjbpf_common::agent::Header::globs).
    pub globs: Vec<String>,
}

impl Extras {
    /// A warning, if a glob names a package in which no calls are counted.
    pub fn uncounted_packages(&self) -> Option<String> {
        let starts = || {
            self.globs
                .iter()
                .filter_map(|glob| glob.split(['*', '=']).next())
                .filter(|start| !start.is_empty())
        };
        let is_named =
            |package: &&str| starts().any(|start| start.starts_with(package) || package.starts_with(start));
        let named: Vec<_> =
            NEVER_COUNTED.into_iter().filter(is_named).map(|it| it.trim_end_matches('.')).collect();
        (!named.is_empty()).then(|| {
            format!(
                "{} leaves out {}, which the hooks themselves run on; name their callers",
                if self.flags & extra::CALLS != 0 { "--count" } else { "--trace" },
                named.join(", ")
            )
        })
    }
}

/// The program's classes that the agent left without the hooks that were asked for.
#[derive(Default)]
pub struct Spared {
    /// All of them, since a debugger is loaded.
    pub for_debugger: bool,
    /// A method of each that was in a long call, as `com.acme.Main.run`.
    pub methods: Vec<String>,
}

/// A Java thread, as the agent described it.
pub struct Note {
    pub java_id: u64,
    pub vm_thread: u64,
    pub inner_tid: Option<u32>,
    pub name: String,
    /// The agent's id for the thread's pool, and its parallelism.
    pub pool: Option<(u32, u32)>,
}

/// The Java ids of the thief and the victim, and the count. No victim means a submission queue.
pub type Take = (u64, Option<u64>, u64);

/// Dropping it gives the lease back, and the agent then takes its hooks off.
pub struct Link {
    shared: SharedMemory,
    token: u64,
    notes_read: u64,
    readings_read: u64,
    counters: Vec<Counts>,
    /// Each pair's generation and count.
    pairs: Vec<(u32, u64)>,
    executors: ExecutorReader,
    timings: TimingReader,
    log: LogReader,
    /// Each counted method's calls, and whether it has been reported.
    calls: Vec<(u64, bool)>,
    agent_lost: u64,
    notes_lost: u64,
}

pub(super) fn text<const N: usize>(text: &Text<N>) -> String {
    String::from_utf8_lossy(&text.bytes().collect::<Vec<_>>()).into_owned()
}

pub(super) fn name(shared: &Shared, name: &Name) -> String {
    String::from_utf8_lossy(&shared.names.bytes(name).collect::<Vec<_>>()).into_owned()
}

pub(super) fn used<'a, T>(table: &'a [T], count: &AtomicU32) -> &'a [T] {
    &table[..table.len().min(count.load(Acquire) as usize)]
}

impl Link {
    /// `None` if the process has no agent yet.
    pub fn find(process: &Handle) -> Result<Option<Self>> {
        let agents = process.memfds(MEMFD_NAME).iter().map(SharedMemory::map).collect::<Result<Vec<_>>>()?;
        // The user may have loaded a copy too. Only one can define the hooks: that which has seen threads.
        let shared = agents
            .into_iter()
            .flatten()
            .max_by_key(|it| (it.header.notes_written.load(Relaxed), it.header.owner.load(Relaxed)));
        Ok(shared.map(Self::new))
    }

    fn new(shared: SharedMemory) -> Self {
        Self {
            shared,
            token: RandomState::new().hash_one(std::process::id()).max(UNCLAIMED + 1),
            notes_read: 0,
            readings_read: 0,
            counters: Vec::new(),
            pairs: Vec::new(),
            executors: ExecutorReader::default(),
            timings: TimingReader::default(),
            log: LogReader::default(),
            calls: Vec::new(),
            agent_lost: 0,
            notes_lost: 0,
        }
    }

    /// Takes the lease if it is free.
    pub fn take_lease(&mut self, extras: &Extras) {
        let owner = self.shared.header.owner.load(SeqCst);
        // A launched JVM has been counting for us from its start. What any other holds is old.
        if owner == 0 {
            self.notes_read = self.shared.header.notes_written.load(Acquire);
            self.skip_counts();
        }
        if owner <= UNCLAIMED {
            self.shared.header.globs.set(&extras.globs.join("\n"));
            self.shared.header.wanted.store(extras.flags, SeqCst);
            let _ = self.shared.header.owner.compare_exchange(owner, self.token, SeqCst, SeqCst);
            self.ring();
        }
    }

    pub fn granted(&self) -> u32 {
        self.shared.header.granted.load(SeqCst)
    }

    pub fn lease(&self) -> Lease {
        let header = &self.shared.header;
        if !self.holds_lease() && !self.is_free() {
            return Lease::Taken { heartbeat: header.heartbeat.load(Relaxed) };
        }
        if header.hooked_for.load(Acquire) == self.token {
            Lease::Hooked
        } else if header.failed_for.load(Acquire) == self.token {
            Lease::Failed(text(&header.error))
        } else {
            Lease::Hooking
        }
    }

    /// Whether the pool's hooks are in for us, which is some time before all are.
    pub fn is_counting(&self) -> bool {
        self.holds_lease() && self.shared.header.counting_for.load(Acquire) == self.token
    }

    /// Has the agent only switch our hooks off when the lease ends, and replace no class.
    pub fn note_no_room_to_unhook(&self) {
        self.shared.header.no_room_to_unhook_for.store(self.token, SeqCst);
    }

    /// Once the hooks are in.
    pub fn spared(&self) -> Spared {
        let table = &self.shared.spared;
        let methods =
            used(&table.methods, &table.methods_used).iter().map(|it| name(&self.shared, it)).collect();
        Spared { for_debugger: table.for_debugger.load(Relaxed) != 0, methods }
    }

    /// Whether putting our hooks in was the first time that an agent which came late replaced a class.
    pub fn was_first_to_replace(&self) -> bool {
        self.shared.header.first_replaced_for.load(Acquire) == self.token
    }

    /// The JVM was launched with the agent, and no profiler has found it yet.
    pub fn is_unclaimed(&self) -> bool {
        self.shared.header.owner.load(SeqCst) == UNCLAIMED
    }

    /// Leaves out all that has been counted so far.
    fn skip_counts(&mut self) {
        let _ =
            (self.new_counts(), self.new_takes(), self.new_losses(), self.new_readings(), self.new_calls());
        self.executors.skip(&self.shared);
        self.timings.skip(&self.shared);
        for (_, is_reported) in &mut self.calls {
            *is_reported = false;
        }
    }

    pub fn is_free(&self) -> bool {
        self.shared.header.owner.load(SeqCst) <= UNCLAIMED
    }

    pub fn holds_lease(&self) -> bool {
        self.shared.header.owner.load(SeqCst) == self.token
    }

    /// Keeps the lease, and tells the agent that all counts have been read once more.
    pub fn beat(&self) {
        if self.holds_lease() {
            self.shared.header.heartbeat.fetch_add(1, SeqCst);
        }
    }

    /// Returns whether the hooks are still in place for us.
    pub fn release(&self) -> bool {
        self.stop_log();
        if self.shared.header.owner.compare_exchange(self.token, 0, SeqCst, SeqCst).is_ok() {
            self.ring();
        }
        self.shared.header.hooked_for.load(Acquire) == self.token
            && self.shared.header.dying.load(SeqCst) == 0
    }

    /// The JVM is exiting, and waits for [`Self::let_die`].
    pub fn waits_to_die(&self) -> bool {
        self.shared.header.dying.load(SeqCst) != 0 && self.shared.header.death_seen.load(SeqCst) == 0
    }

    pub fn let_die(&self) {
        self.shared.header.death_seen.store(1, SeqCst);
        self.ring();
    }

    fn ring(&self) {
        self.shared.header.bell.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.shared.header.bell, futex::Flags::empty(), i32::MAX as u32);
    }

    /// An address inside the agent's library.
    pub fn code_address(&self) -> u64 {
        self.shared.header.code_address.load(Relaxed)
    }

    pub fn slot_table(&self) -> SlotTable {
        let at = |offset: usize| self.shared.header.address.load(Relaxed).wrapping_add(offset as u64);
        SlotTable { index: at(offset_of!(Shared, slot_index)), slots: at(offset_of!(Shared, slots)) }
    }

    /// What a thread's slot holds now, or 0. With eBPF the sampler reads it instead, at the very moment.
    pub fn running(&self, inner_tid: u32) -> u32 {
        let index = self.shared.slot_index[inner_tid as usize % SlotTable::INDEX_LEN].load(Relaxed);
        let slot =
            self.shared.slots.get(usize::from(index)).filter(|slot| slot.tid.load(Relaxed) == inner_tid);
        slot.map_or(0, |slot| slot.task_types.load(Relaxed))
    }

    /// A type's name, and the class that declares its body.
    pub fn task_type(&self, id: TaskTypeId) -> Option<(String, Option<String>)> {
        let entry = used(&self.shared.types, &self.shared.header.types_used)
            .get(id.0 as usize)
            .filter(|_| id.0 != 0)?;
        Some((
            name(&self.shared, &entry.name),
            Some(name(&self.shared, &entry.body)).filter(|body| !body.is_empty()),
        ))
    }

    pub fn new_notes(&mut self) -> Vec<Note> {
        let written = self.shared.header.notes_written.load(Acquire);
        let first = self.notes_read.clamp(written.saturating_sub(NOTES as u64), written);
        self.notes_lost = self.notes_lost.saturating_add(first.saturating_sub(self.notes_read));
        self.notes_read = written;
        let note = |number: u64| {
            let note = &self.shared.notes[number as usize % NOTES];
            Note {
                java_id: note.java_id.load(Relaxed),
                vm_thread: note.vm_thread.load(Relaxed),
                inner_tid: Some(note.tid.load(Relaxed)).filter(|tid| *tid != 0),
                name: text(&note.name),
                pool: Some((note.pool.load(Relaxed), note.parallelism.load(Relaxed)))
                    .filter(|(id, _)| *id != 0),
            }
        };
        (first..written).map(note).collect()
    }

    /// With the agent's ids for the pools, and no time or pid.
    pub fn new_readings(&mut self) -> Vec<Queues> {
        let written = self.shared.header.readings_written.load(Acquire);
        let first =
            std::mem::replace(&mut self.readings_read, written).max(written.saturating_sub(READINGS as u64));
        let reading = |number: u64| {
            let reading = &self.shared.readings[number as usize % READINGS];
            let [pool, queued, submitted] =
                [&reading.pool, &reading.queued, &reading.submitted].map(|it| it.load(Relaxed));
            let [waited, covers] = [&reading.waited, &reading.covers].map(|it| Nanos(it.load(Relaxed)));
            let parallelism = Some(reading.parallelism.load(Relaxed)).filter(|it| *it > 0);
            Queues {
                time: Nanos(0),
                pid: Pid(0),
                pool,
                queued,
                submitted,
                waited,
                covers,
                parallelism,
                taken: None,
            }
        };
        (first..written).map(reading).collect()
    }

    pub fn new_counts(&mut self) -> BTreeMap<TaskTypeId, Counts> {
        let counters = used(&self.shared.counters, &self.shared.header.counters_used);
        self.counters.resize(counters.len().max(self.counters.len()), Counts::default());
        let mut new: BTreeMap<_, Counts> = BTreeMap::new();
        for (counter, last) in counters.iter().zip(&mut self.counters) {
            let [executed, stolen, forked, unforked] =
                [&counter.executed, &counter.stolen, &counter.forked, &counter.unforked]
                    .map(|count| count.load(Relaxed));
            let counts = Counts { executed, stolen, forked, unforked };
            if counts != *last {
                let sum = new.entry(TaskTypeId(counter.task_type.load(Relaxed))).or_default();
                *sum = sum.combine(counts.combine(*last, u64::saturating_sub), u64::saturating_add);
                *last = counts;
            }
        }
        new
    }

    pub fn new_takes(&mut self) -> Vec<Take> {
        let pairs = used(&self.shared.pairs, &self.shared.header.pairs_used);
        self.pairs.resize(pairs.len().max(self.pairs.len()), (0, 0));
        let mut new = Vec::new();
        for (pair, last) in pairs.iter().zip(&mut self.pairs) {
            let generation = pair.generation.load(SeqCst);
            let [count, thief, victim] =
                [&pair.count, &pair.thief, &pair.victim].map(|field| field.load(SeqCst));
            if generation % 2 == 0 && generation == pair.generation.load(SeqCst) {
                let more = if generation == last.0 { count.saturating_sub(last.1) } else { count };
                new.extend((more > 0).then_some((thief, Some(victim).filter(|id| *id != 0), more)));
                *last = (generation, count);
            }
        }
        new
    }

    /// See [`ExecutorReader::read`].
    pub fn new_executor_tasks(
        &mut self,
        executor_of: impl Fn(u64) -> Option<Executor>,
    ) -> Vec<ExecutorTasks> {
        self.executors.read(&self.shared, executor_of)
    }

    /// The calls of each counted method. A method is reported at least once, even if it is never called.
    /// One that cannot be counted has no number.
    pub fn new_calls(&mut self) -> Vec<(String, Option<u64>)> {
        let Calls { methods_used, methods, counts } = &self.shared.calls;
        let methods = used(methods, methods_used);
        self.calls.resize(methods.len().max(self.calls.len()), (0, false));
        let mut new = Vec::new();
        for (id, (method, (last, is_reported))) in methods.iter().zip(&mut self.calls).enumerate() {
            let total = counts.iter().fold(0_u64, |sum, stripe| sum.wrapping_add(stripe[id].load(Relaxed)));
            let more = total.saturating_sub(std::mem::replace(last, total));
            if method.counted_for.load(Acquire) == self.token
                && (!std::mem::replace(is_reported, true) || more > 0)
            {
                new.push((
                    name(&self.shared, &method.name),
                    (method.is_uncountable.load(Relaxed) == 0).then_some(more),
                ));
            }
        }
        new
    }

    /// See [`TimingReader::times`].
    pub fn new_call_times(&mut self) -> Vec<Result<CallTimes, String>> {
        self.timings.times(&self.shared, self.token)
    }

    /// With the number that were overwritten before they were read.
    pub fn new_slow_calls(&mut self) -> (Vec<SlowCall>, u64) {
        (self.timings.slow_calls(&self.shared, self.token), std::mem::take(&mut self.timings.slow_lost))
    }

    pub fn followed(&self) -> FollowedObjects<'_> {
        FollowedObjects(&self.shared.followed)
    }

    /// Has the hooks of `--exact` start to log, if they have not.
    /// Returns whether it had not been started yet.
    pub fn start_log(&mut self) -> bool {
        let is_new = !self.log.is_started();
        self.log.start(&self.shared.log);
        is_new
    }

    /// Has the hooks stop logging, and go on counting.
    pub fn stop_log(&self) {
        self.log.stop(&self.shared.log);
    }

    /// The task log's new records, and whether it has lost any. `None` until it is started.
    pub fn new_records(&mut self) -> Option<(Batch<'_>, bool)> {
        self.log.is_started().then(|| (self.log.take(&self.shared.log), self.log.is_broken(&self.shared.log)))
    }

    /// Facts for which the agent had no room, or that were overwritten before they were read.
    pub fn new_losses(&mut self) -> u64 {
        let lost = self.shared.header.lost.load(Relaxed);
        lost.saturating_sub(std::mem::replace(&mut self.agent_lost, lost))
            .saturating_add(std::mem::take(&mut self.notes_lost))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use fjbpf_common::agent::{MAX_FOLLOWED, MAX_METHODS, MAX_NAME, MAX_PAIRS, VERSION};
    use fjbpf_common::task_log::{CHUNK_RECORDS, CHUNKS};
    use fjbpf_common::timings::{MAX_TIMED, SLOW_CALLS};
    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

    use super::*;

    #[test]
    fn property_any_shared_memory_gives_no_more_than_its_tables_hold() {
        let tables = [
            offset_of!(Shared, types),
            offset_of!(Shared, counters),
            offset_of!(Shared, pairs),
            offset_of!(Shared, notes),
            offset_of!(Shared, readings),
            offset_of!(Shared, calls),
            offset_of!(Shared, timings),
            offset_of!(Shared, timings.totals),
            offset_of!(Shared, timings.slow_written),
            offset_of!(Shared, followed),
            offset_of!(Shared, spared),
            offset_of!(Shared, log),
            offset_of!(Shared, log.heads),
            offset_of!(Shared, log.records),
        ];
        fjbpf_properties::check(100, move |choices| {
            let file = File::from(memfd_create(MEMFD_NAME, MemfdFlags::ALLOW_SEALING).unwrap());
            file.set_len(size_of::<Shared>() as u64).unwrap();
            fcntl_add_seals(&file, SealFlags::SHRINK).unwrap();
            file.write_all_at(&VERSION.to_le_bytes(), 0).unwrap();
            let mut link = Link::new(SharedMemory::map(&file).unwrap().unwrap());
            link.take_lease(&Extras::default());
            link.start_log();
            for _ in 0..3 {
                for _ in 0..choices.below(16) {
                    let at = if choices.below(2) == 0 { 0 } else { *choices.pick(&tables) as u64 };
                    let mut bytes = [0; 128];
                    file.read_exact_at(&mut bytes, at).unwrap();
                    choices.overwrite(&mut bytes);
                    file.write_all_at(&bytes, at).unwrap();
                }
                assert!(link.new_notes().len() <= NOTES && link.new_readings().len() <= READINGS);
                assert!(link.new_takes().len() <= MAX_PAIRS && link.new_calls().len() <= MAX_METHODS);
                assert!(
                    link.new_call_times().len() <= MAX_TIMED && link.new_slow_calls().0.len() <= SLOW_CALLS
                );
                assert!(link.followed().alive(1).is_none_or(|(all, _)| all.len() <= MAX_FOLLOWED));
                let names = link.new_counts().into_keys().filter_map(|id| link.task_type(id));
                assert!(names.into_iter().all(|(name, _)| name.chars().count() <= MAX_NAME));
                let records =
                    link.new_records().unwrap().0.threads().flat_map(|(_, records)| records).count();
                assert!(records <= CHUNKS * CHUNK_RECORDS);
                let _ = (link.new_losses(), link.lease(), link.slot_table(), link.spared());
            }
        });
    }
}
