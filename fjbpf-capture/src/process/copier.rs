//! Reads mapped files that are on FUSE, by having a child process copy them into memory.
//!
//! If the file system stalls, only that child waits, and only the frames in its files go without names.

use std::fs::File;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fjbpf_model::units::{Birth, Pid};
use rustc_hash::FxHashMap;
use rustix::fs::MemfdFlags;

use super::maps::FileId;
use super::{Handle, Mapping};

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "copy-helper";
const STALLED_AFTER: Duration = Duration::from_secs(2);
/// A copy that nobody has asked for again in this long is dropped.
const KEPT_FOR: Duration = Duration::from_secs(30);
const MAX_CHILDREN: usize = 16;
const MAX_FILE: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    pid: u32,
    birth: u64,
    /// The start of the mapping.
    address: u64,
    most_bytes: u64,
}

/// Copies the file to standard output.
pub fn run(args: &Args) -> Result<()> {
    let process = Handle::open_if_born(Pid(args.pid), Birth(args.birth)).context("it has exited")?;
    let mapping = process.mappings()?.into_iter().find(|it| it.range.contains(&args.address));
    let file = process.mapped_file(&mapping.context("it is no longer mapped")?)?;
    ensure!(file.metadata()?.len() <= args.most_bytes, "it is too large");
    io::copy(&mut file.take(args.most_bytes), &mut io::stdout().lock())?;
    Ok(())
}

#[derive(Default)]
pub struct Copier(FxHashMap<FileId, Job>);

struct Job {
    child: Child,
    copy: File,
    started: Instant,
    /// The process and its file, until a stall has been reported.
    subject: Option<(Pid, String)>,
}

impl Job {
    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        // They are not waited for, since one whose request the file system has taken does not even die.
        for job in self.0.values_mut() {
            drop(job.child.kill());
        }
    }
}

impl Copier {
    /// One file of a file system is copied at a time, so that one which stalls holds up one child.
    pub(super) fn is_busy_with(&mut self, mapping: &Mapping) -> bool {
        self.0.iter_mut().any(|((device, _), job)| *device == mapping.device && job.is_running())
    }

    /// Starts the copy, or gives the one that was started. It must not be busy with the mapping.
    pub(super) fn copy(
        &mut self,
        process: Option<&Handle>,
        mapping: &Mapping,
        room: u64,
    ) -> Poll<Option<File>> {
        let key = mapping.file_id();
        if let Some(mut job) = self.0.remove(&key) {
            return Poll::Ready(job.child.wait().is_ok_and(|status| status.success()).then_some(job.copy));
        }
        let process = process.filter(|_| self.0.len() < MAX_CHILDREN);
        let Some(job) = process.and_then(|process| start(process, mapping, room.min(MAX_FILE)).ok()) else {
            return Poll::Ready(None);
        };
        self.0.insert(key, job);
        Poll::Pending
    }

    /// Each process and file whose copy has stalled since the last call. It also clears up.
    pub fn newly_stalled(&mut self) -> Vec<(Pid, String)> {
        self.0.retain(|_, job| job.is_running() || job.started.elapsed() < KEPT_FOR);
        let stalled = |job: &mut Job| {
            let is_stalled = job.started.elapsed() > STALLED_AFTER && job.is_running();
            job.subject.take_if(|_| is_stalled)
        };
        self.0.values_mut().filter_map(stalled).collect()
    }
}

fn start(process: &Handle, mapping: &Mapping, most_bytes: u64) -> io::Result<Job> {
    let copy = File::from(rustix::fs::memfd_create("copy", MemfdFlags::CLOEXEC)?);
    let child = Command::new("/proc/self/exe")
        .arg(COMMAND)
        .args(
            [process.pid.0.into(), process.birth.0, mapping.range.start, most_bytes].map(|it| it.to_string()),
        )
        .env_clear()
        .stdin(Stdio::null())
        .stdout(copy.try_clone()?)
        .stderr(Stdio::null())
        .spawn()?;
    Ok(Job { child, copy, started: Instant::now(), subject: Some((process.pid, mapping.path.clone())) })
}
