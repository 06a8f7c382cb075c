//! Finds a child process that cannot go on, because its parent does not read its output.

use fjbpf_model::units::{Pid, Tid};

use super::Handle;

/// A shell or a wrapper may stand between the parent and the process that writes.
const MOST_LOOKED_AT: usize = 32;

/// A thread that is asleep in a write to a full pipe.
#[derive(Clone, PartialEq)]
pub struct BlockedWriter {
    pub pid: Pid,
    pub comm: String,
    /// As `pipe:[1234]`.
    pipe: String,
    /// Its counts from the scheduler, which stay the same for as long as it does not run.
    runs: String,
}

impl Handle {
    /// Among the descendants of one thread.
    pub fn blocked_writer(&self, parent: Tid) -> Option<BlockedWriter> {
        let (mut to_look_at, mut looks) = (self.children_of(parent), 0..MOST_LOOKED_AT);
        while let Some(child) = to_look_at.pop() {
            for (task, _) in child.proc.tasks().into_iter().flatten().flatten().zip(&mut looks) {
                let tid = Tid(task.tid.cast_unsigned());
                if let Some(writer) = child.as_blocked_writer(tid) {
                    return Some(writer);
                }
                to_look_at.extend(child.children_of(tid));
            }
        }
        None
    }

    /// Whether this process has an end of that pipe. It takes a look at each of its descriptors.
    pub fn has_pipe_of(&self, writer: &BlockedWriter) -> bool {
        self.proc.fd().into_iter().flatten().flatten().any(|it| {
            // Output that the child has only inherited is somebody else's to read.
            it.fd > 2 && matches!(it.target, procfs::process::FDTarget::Pipe(inode) if writer.pipe == format!("pipe:[{inode}]"))
        })
    }

    fn children_of(&self, tid: Tid) -> Vec<Self> {
        let listed = self.read(&format!("task/{tid}/children")).unwrap_or_default();
        listed.split(' ').take(MOST_LOOKED_AT).filter_map(|pid| Self::open(Pid(pid.parse().ok()?))).collect()
    }

    fn as_blocked_writer(&self, tid: Tid) -> Option<BlockedWriter> {
        let pipe = self.file_being_written(tid).filter(|it| it.starts_with("pipe:"))?;
        let runs = self.read(&format!("task/{tid}/schedstat")).ok()?;
        Some(BlockedWriter { pid: self.pid, comm: self.stat()?.comm, pipe, runs })
    }
}
