//! Reads the agent's task log, in batches that never hold an effect without its cause.
//!
//! A hook publishes its record before the step that another thread could see, such as queueing a task. So once a
//! record of some time is visible, so is all that led to any record up to that time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use fjbpf_common::task_log::{CHUNK_RECORDS, CHUNKS, ChunkHead, Log, state};

/// New records, where the agent wrote them. Dropping it gives their chunks back.
pub struct Batch<'a> {
    /// Each with its chunk's tid and sequence number, and in their order.
    parts: Vec<(u32, u64, &'a [[AtomicU64; 2]])>,
    used_up: Vec<&'a ChunkHead>,
}

#[derive(Default)]
pub struct LogReader {
    session: u32,
    /// How many of each chunk's records have been read.
    read: Vec<usize>,
}

impl LogReader {
    pub fn start(&mut self, log: &Log) {
        if self.session == 0 {
            let earlier = log.heads[..used(log)].iter().map(|head| head.session.load(Relaxed));
            self.session = earlier.fold(log.broken.load(SeqCst), u32::max).saturating_add(1);
            // An earlier run may have left every chunk full.
            self.take(log);
            log.session.store(self.session, SeqCst);
        }
    }

    pub fn stop(&self, log: &Log) {
        let _ = log.session.compare_exchange(self.session, 0, SeqCst, SeqCst);
    }

    pub fn is_started(&self) -> bool {
        self.session != 0
    }

    pub fn is_broken(&self, log: &Log) -> bool {
        log.broken.load(SeqCst) == self.session
    }

    pub fn take<'a>(&mut self, log: &'a Log) -> Batch<'a> {
        // The state first: a chunk that was sealed by then has all its records.
        let look = |index: usize| {
            let head = &log.heads[index];
            let state = Some(head.state.load(Acquire))
                .filter(|state| [state::OPEN, state::SEALED].contains(state))?;
            let is_ours = head.session.load(Relaxed) == self.session;
            let written = if is_ours { CHUNK_RECORDS.min(head.written.load(Acquire) as usize) } else { 0 };
            Some((state == state::SEALED, &log.records[index][..written]))
        };
        let latest = (0..used(log))
            .filter_map(|index| Some(look(index)?.1.last()?[0].load(Relaxed)))
            .max()
            .unwrap_or(0);
        self.read.resize(CHUNKS, 0);
        let (mut parts, mut used_up) = (Vec::new(), Vec::new());
        for index in 0..used(log) {
            let (Some((is_sealed, records)), head, read) =
                (look(index), &log.heads[index], &mut self.read[index])
            else {
                continue;
            };
            let unread = records.get(*read..).unwrap_or_default();
            let new = &unread[..unread.partition_point(|[time, _]| time.load(Relaxed) <= latest)];
            *read += new.len();
            parts.extend(
                (!new.is_empty()).then(|| (head.tid.load(Relaxed), head.sequence.load(Relaxed), new)),
            );
            if is_sealed && *read >= records.len() {
                *read = 0;
                used_up.push(head);
            }
        }
        parts.sort_by_key(|(tid, sequence, _)| (*tid, *sequence));
        Batch { parts, used_up }
    }
}

impl Batch<'_> {
    /// Each thread by the tid that it has for itself, with its records in the order that they were written.
    pub fn threads(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = [u64; 2]>)> {
        self.parts.chunk_by(|a, b| a.0 == b.0).map(|parts| {
            let records = parts.iter().flat_map(|(.., records)| *records);
            (parts[0].0, records.map(|[time, word]| [time.load(Relaxed), word.load(Relaxed)]))
        })
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.used_up.iter().for_each(|head| head.state.store(state::FREE, Release));
    }
}

fn used(log: &Log) -> usize {
    CHUNKS.min(log.chunks_used.load(Acquire) as usize)
}
