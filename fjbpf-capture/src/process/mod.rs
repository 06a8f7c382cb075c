//! Reads another process through `/proc`. fjbpf is root and the process is not, so all of it is untrusted input.

mod cgroup;
mod children;
mod command_line;
mod container;
pub mod copier;
mod elf;
mod elf_files;
mod files;
mod launch;
mod limits;
mod maps;
mod mounts;
mod open_files;
mod residence;
pub mod signals;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

pub use cgroup::CpuLimit;
pub use children::BlockedWriter;
pub use elf::{ElfFile, Parsed};
pub use elf_files::{ElfFiles, Opened};
pub use files::{Root, open_regular, path_through};
use fjbpf_model::units::{Birth, Nanos, Pid, Tid};
pub use launch::{Caller, StartError, become_user, find_program, launch, prepare};
pub use limits::memory_left_on_machine;
pub use maps::Mapping;
use mounts::Mounts;
pub use open_files::{Awaited, Peers};
use procfs::process::{Stat, StatFlags, Status};
pub use residence::Resident;
use rustix::fs::{AtFlags, MemfdFlags, Mode, OFlags, SealFlags, StatxFlags};

const MAX_MEMFDS: usize = 4;

/// Stays with its process even if the pid is reused.
pub struct Handle {
    pub pid: Pid,
    pub birth: Birth,
    proc: procfs::process::Process,
    dir: OwnedFd,
}

/// A thread as `/proc` lists it.
pub struct Listed {
    pub tid: Tid,
    /// The number that the thread has for itself, in its own PID namespace.
    pub inner_tid: u32,
    pub birth: Birth,
    pub comm: String,
}

impl Handle {
    pub fn open(pid: Pid) -> Option<Self> {
        let dir =
            rustix::fs::open(format!("/proc/{pid}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let proc = procfs::process::Process::new(pid.0.try_into().ok()?).ok()?;
        Some(Self { pid, birth: Birth(proc.stat().ok()?.starttime), proc, dir })
    }

    /// `None` if the pid has gone to another process.
    pub fn open_if_born(pid: Pid, birth: Birth) -> Option<Self> {
        Self::open(pid).filter(|process| process.birth == birth)
    }

    /// Every process but fjbpf itself and the kernel's threads.
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|pid| *pid != std::process::id())
            .filter_map(|pid| Self::open(Pid(pid)))
            .filter(Self::is_alive)
    }

    pub fn stat(&self) -> Option<Stat> {
        self.proc.stat().ok()
    }

    pub fn status(&self) -> Option<Status> {
        // The name in the first line need not be UTF-8, which the parser would refuse.
        procfs::FromBufRead::from_buf_read(self.read("status").ok()?.as_bytes()).ok()
    }

    /// False for zombies, and for the kernel's threads.
    pub fn is_alive(&self) -> bool {
        self.stat().is_some_and(|stat| stat.vsize > 0 || stat.num_threads > 1)
    }

    /// Nothing of it will run again. Freeing a large heap can take long after it has ceased to be alive.
    pub fn is_gone(&self) -> bool {
        self.stat().is_none_or(|stat| matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1)
    }

    /// Whether the process is still a one-thread copy of its parent, and so has a JVM's memory without being one.
    pub fn is_bare_fork(&self) -> bool {
        self.stat()
            .is_some_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0 && stat.num_threads == 1)
    }

    /// Started within the last few seconds.
    pub fn is_young(&self) -> bool {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec.cast_unsigned();
        uptime.saturating_sub(self.birth.0 / 100) < 5
    }

    pub fn age(&self) -> Nanos {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        Nanos::from(std::time::Duration::try_from(uptime).unwrap_or_default())
            - Nanos::millis(self.birth.0 * 10)
    }

    /// The pid that the process has for itself.
    pub fn inner_pid(&self) -> u32 {
        innermost(self.status()).unwrap_or(self.pid.0)
    }

    /// A JVM's main class or jar, or else the kernel's name for the process.
    pub fn name(&self) -> Option<String> {
        let comm = self.stat()?.comm;
        let main = || command_line::java_main(self.read("cmdline").ok()?.split('\0'));
        Some(if comm == "java" { main().unwrap_or(comm) } else { comm })
    }

    /// How often its living threads have been given a CPU. Where they are many, it is estimated from some.
    pub fn switches(&self) -> u64 {
        const MOST_READ: usize = 256;
        let tids = self.tids();
        let stride = tids.len().div_ceil(MOST_READ).max(1);
        let of = |tid| {
            self.read(&format!("task/{tid}/schedstat")).ok()?.split_whitespace().nth(2)?.parse::<u64>().ok()
        };
        tids.into_iter().step_by(stride).filter_map(of).sum::<u64>() * stride as u64
    }

    pub fn tids(&self) -> Vec<Tid> {
        self.numbers_in("task").into_iter().map(Tid).collect()
    }

    pub fn thread_stat(&self, tid: Tid) -> Option<Stat> {
        self.proc.task_from_tid(tid.0.try_into().ok()?).ok()?.stat().ok()
    }

    pub fn thread(&self, tid: Tid) -> Option<Listed> {
        let stat = self.thread_stat(tid)?;
        let status =
            procfs::FromBufRead::from_buf_read(self.read(&format!("task/{tid}/status")).ok()?.as_bytes());
        let inner_tid = innermost(status.ok()).unwrap_or(tid.0);
        Some(Listed { tid, inner_tid, birth: Birth(stat.starttime), comm: stat.comm })
    }

    /// The executable mappings.
    pub fn mappings(&self) -> io::Result<Vec<Mapping>> {
        Ok(maps::parse(&self.read("maps")?))
    }

    /// Reads fail once the process exits or calls `exec`.
    pub fn memory(&self) -> io::Result<File> {
        self.open_entry("mem", OFlags::RDONLY).map(File::from)
    }

    pub fn root(&self) -> io::Result<Root> {
        let user = self.status().ok_or(io::ErrorKind::NotFound)?.euid;
        Ok(Root::new(
            self.open_entry("root", OFlags::PATH | OFlags::DIRECTORY)?,
            Mounts::around(Some(self)),
            user,
        ))
    }

    /// An `O_PATH` descriptor for the very file behind a mapping, even if it has been deleted or replaced.
    fn locate_mapped(&self, mapping: &Mapping) -> io::Result<OwnedFd> {
        self.open_entry(&format!("map_files/{:x}-{:x}", mapping.range.start, mapping.range.end), OFlags::PATH)
    }

    /// Opens the file behind a mapping. That may wait for FUSE, so only helper processes call this.
    pub fn mapped_file(&self, mapping: &Mapping) -> io::Result<File> {
        let located =
            self.locate_mapped(mapping).or_else(|_| self.root()?.locate(&mapping.path, OFlags::empty()));
        open_regular(&located?, OFlags::RDONLY)
    }

    /// The first few memfds of this name that the process holds open, and that cannot shrink.
    pub fn memfds(&self, name: &str) -> Vec<File> {
        let link = format!("/memfd:{name} (deleted)");
        let open = |entry: String| {
            let target = rustix::fs::readlinkat(&self.dir, &entry, Vec::new()).ok()?;
            if target.as_bytes() != link.as_bytes() {
                return None;
            }
            // By now that number may stand for another file, and any file can have such a name. Only memory has seals.
            let located = self.open_entry(&entry, OFlags::PATH).ok()?;
            if !is_memfd(&located) {
                return None;
            }
            let seals = rustix::fs::fcntl_get_seals(open_regular(&located, OFlags::RDONLY).ok()?).ok()?;
            seals.contains(SealFlags::SHRINK).then(|| open_regular(&located, OFlags::RDWR).ok())?
        };
        self.numbers_in("fd").into_iter().filter_map(|fd| open(format!("fd/{fd}"))).take(MAX_MEMFDS).collect()
    }

    pub fn open_entry(&self, entry: &str, flags: OFlags) -> io::Result<OwnedFd> {
        Ok(rustix::fs::openat(&self.dir, entry, flags | OFlags::CLOEXEC, Mode::empty())?)
    }

    pub fn read(&self, entry: &str) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(16 * 1024);
        io::Read::read_to_end(&mut File::from(self.open_entry(entry, OFlags::RDONLY)?), &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn numbers_in(&self, directory: &str) -> Vec<u32> {
        let directory =
            self.open_entry(directory, OFlags::RDONLY).ok().and_then(|fd| rustix::fs::Dir::new(fd).ok());
        let entries = directory.into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
    }
}

/// All memfds are on one device. Asking a file for its kind of file system would wait, if that were FUSE.
fn is_memfd(located: &OwnedFd) -> bool {
    let device = |file: &OwnedFd| {
        let found =
            rustix::fs::statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::empty());
        found.map(|it| (it.stx_dev_major, it.stx_dev_minor))
    };
    let own = rustix::fs::memfd_create("probe", MemfdFlags::CLOEXEC).and_then(|own| device(&own));
    own.is_ok() && own == device(located)
}

fn innermost(status: Option<Status>) -> Option<u32> {
    status?.nspid?.last().map(|number| number.cast_unsigned())
}
