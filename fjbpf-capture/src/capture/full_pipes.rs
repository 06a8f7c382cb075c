//! Follows the threads that wait for a child process, to see whether that child in turn waits for the JVM to read its output.

use fjbpf_model::event::FullPipe;
use fjbpf_model::units::{Nanos, Tid};
use rustc_hash::FxHashMap;

use crate::process::{BlockedWriter, Handle};

/// Each costs a few reads of `/proc` at every tick.
const MOST_FOLLOWED: usize = 4;

/// One JVM's.
#[derive(Default)]
pub struct FullPipes {
    /// Since the last tick.
    waiters: Vec<Tid>,
    /// By waiter: its child as it was at the last tick, and whether the pipe is the JVM's, once that has been looked up.
    writers: FxHashMap<Tid, (BlockedWriter, Option<bool>)>,
}

impl FullPipes {
    pub fn note_waiter(&mut self, tid: Tid) {
        self.waiters.push(tid);
    }

    /// Returns the children that have not run since the last tick.
    pub fn tick(&mut self, jvm: &Handle, time: Nanos) -> Vec<FullPipe> {
        let (before, mut waiters) = (std::mem::take(&mut self.writers), std::mem::take(&mut self.waiters));
        waiters.sort_unstable();
        waiters.dedup();
        let mut found = Vec::new();
        for tid in waiters.into_iter().take(MOST_FOLLOWED) {
            let Some(writer) = jvm.blocked_writer(tid) else { continue };
            let same = before.get(&tid).filter(|(earlier, _)| *earlier == writer);
            let is_jvms = same.map(|(_, known)| known.unwrap_or_else(|| jvm.has_pipe_of(&writer)));
            if is_jvms == Some(true) {
                found.push(FullPipe { time, tid, child: writer.pid, comm: writer.comm.clone() });
            }
            self.writers.insert(tid, (writer, is_jvms));
        }
        found
    }
}
