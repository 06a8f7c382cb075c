//! Reads the agent's task log, in batches that never hold an effect without its cause.
//!
//! A hook publishes its record before the step that another thread could see, such as queueing a task. So once a
//! record of some time is visible, so is all that led to any record up to that time.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use fjbpf_common::task_log::{CHUNK_RECORDS, CHUNKS, Log, state};

/// The records of one thread, by the tid that it has for itself.
pub type Records = (u32, Vec<[u64; 2]>);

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

    /// In the order that they were written, for each thread.
    pub fn take(&mut self, log: &Log) -> Vec<Records> {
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
        let mut chunks = Vec::new();
        for index in 0..used(log) {
            let (Some((is_sealed, records)), head, read) =
                (look(index), &log.heads[index], &mut self.read[index])
            else {
                continue;
            };
            let new =
                records.iter().skip(*read).map(|record| record.each_ref().map(|word| word.load(Relaxed)));
            let new: Vec<_> = new.take_while(|[time, _]| *time <= latest).collect();
            *read += new.len();
            chunks.extend(
                (!new.is_empty()).then(|| (head.tid.load(Relaxed), head.sequence.load(Relaxed), new)),
            );
            if is_sealed && *read >= records.len() {
                *read = 0;
                head.state.store(state::FREE, Release);
            }
        }
        chunks.sort_by_key(|(tid, sequence, _)| (*tid, *sequence));
        let mut threads: Vec<Records> = Vec::new();
        for (tid, _, records) in chunks {
            match threads.last_mut().filter(|(last, _)| *last == tid) {
                Some((_, earlier)) => earlier.extend(records),
                None => threads.push((tid, records)),
            }
        }
        threads
    }
}

fn used(log: &Log) -> usize {
    CHUNKS.min(log.chunks_used.load(Acquire) as usize)
}
