//! Asks a JVM to load the agent. It gives up root first, so the JVM's files cannot lead it anywhere that the
//! JVM could not go itself.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fjbpf_common::agent::ATTACHED_OPTION;
use fjbpf_hotspot::{Memory, Usage};
use fjbpf_model::units::{Birth, Pid};
use procfs::process::Status;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{AtFlags, Mode, OFlags, StatVfsMountFlags};
use rustix::process::{Gid, PidfdFlags, Signal, Uid};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Demand, within};
use crate::jvm::libjvm::{self, Library};
use crate::jvm::{Link, library};
use crate::process::{Handle, Root, become_user, path_through};

/// The hidden subcommand that runs [`run`].
pub const COMMAND: &str = "attach-helper";
/// The helper's exit status when the JVM has no room.
pub const SHORT_OF_ROOM: u8 = 3;
/// A directory must have this many times the library's size free, to hold it for a moment.
const ROOM_FOR_LIBRARY: u64 = 8;
const TURN_LIMIT: Duration = Duration::from_secs(3);
/// How long a listener that another tool has started gets to make its socket.
const SOCKET_LIMIT: Duration = Duration::from_secs(2);
const LISTEN_LIMIT: Duration = Duration::from_secs(6);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// A JVM that is still starting may drop the signal.
const SIGNAL_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub const TOO_LATE: &str = "the run ended before the hooks were in; record for longer";
const NO_JVM: &str = "it is no longer running a JVM";
pub(super) const NO_TMP: &str = "it cannot make its attach socket; give it a writable /tmp";
pub(super) const NO_SIGNAL: &str =
    "it has no attach socket and does not catch SIGQUIT, as under -Xrs; restart it";
pub(super) const SOCKET_GONE: &str =
    "its attach socket was deleted, and JDK 8 cannot make another; restart it";

pub(super) fn socket_path(inner_pid: u32) -> String {
    format!("/tmp/.java_pid{inner_pid}")
}

#[derive(clap::Args)]
pub struct Args {
    pid: u32,
    birth: u64,
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    demand: Demand,
}

struct Target {
    process: Handle,
    pidfd: OwnedFd,
    inner_pid: u32,
    usage: Usage,
    root: Root,
    /// An address in the JVM's library, which stays readable through this file until an `exec`.
    memory: (File, u64),
}

/// `agent` is the library to load. Returns what the JVM answered.
pub fn run(args: &Args, agent: &[u8]) -> Result<String> {
    let (pid, birth) = (Pid(args.pid), Birth(args.birth));
    // Ctrl-C is for fjbpf: ending midway would leave files behind, or a signal without its trigger.
    let _ = rustix::process::setsid();
    let raw_pid = rustix::process::Pid::from_raw(pid.0.cast_signed()).context("pid 0")?;
    let pidfd = rustix::process::pidfd_open(raw_pid, PidfdFlags::empty()).context("it has exited")?;
    let process = Handle::open_if_born(pid, birth).context("it has exited")?;
    let status = process.status().context("it has exited")?;
    let library = Library::find(&process)?;
    let mut usage = library.usage(&process)?;
    let memory = process.memory().context("it has exited")?;
    if args.demand.unhooking {
        super::room::check(&process, &mut usage, args.demand)?;
        return Ok("it has room".into());
    }
    take_turn(&memory)?;
    let is_loaded = Link::find(&process)?.is_some();
    if !is_loaded {
        super::check_lasting(&process, &usage.jvm)?;
    }
    // Putting the hooks in takes most of the room, so that holds for an agent that is loaded already too.
    if !args.force {
        super::check_harmless(&process, &mut usage, args.demand)?;
    }
    ensure!(is_still_wanted(), TOO_LATE);
    if is_loaded {
        return Ok("it was loaded already".into());
    }
    let root = process.root().context("it has exited")?;
    let cwd = process.open_entry("cwd", OFlags::PATH).context("it has exited")?;
    let library = process.mappings()?.into_iter().find(|mapping| mapping.file_name() == libjvm::LIBRARY);
    let memory = (memory, library.context(NO_JVM)?.range.start);
    let rights = rustix::thread::capabilities(None)?.effective;
    take_on_user(&status, rights)?;
    let target = Target { inner_pid: process.inner_pid(), process, pidfd, usage, root, memory };

    let directories = library::PLACES
        .iter()
        .filter_map(|path| Some((*path, target.root.locate(path, OFlags::DIRECTORY).ok()?)));
    let (path, library) = directories
        .chain([("/proc/self/cwd", cwd)])
        .find_map(|it| place_library(it, agent))
        .with_context(|| {
            format!(
                "it has no writable, executable directory with room for the agent; mount one on any of {}",
                library::PLACES.join(", ")
            )
        })?;
    let start = Instant::now();
    loop {
        let answer = target.load(&path)?;
        // A JVM listens a little before it has finished starting, and until then turns agents away.
        if !answer.contains("live phase") || start.elapsed() > LISTEN_LIMIT {
            // Without these, fjbpf can open the library only by its name.
            if !rights.intersects(CapabilitySet::SYS_ADMIN | CapabilitySet::CHECKPOINT_RESTORE) {
                std::mem::forget(library);
            }
            return Ok(format!("the JVM answered {answer}"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// fjbpf closes the helper's input when its run ends, or when it dies.
fn is_still_wanted() -> bool {
    let input = io::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    rustix::event::poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready == 0)
}

/// Two helpers at once would signal twice, which means a thread dump, and load two agents. The lock is on
/// `/proc/PID/mem`, since that leaves no file behind and other users cannot open it.
fn take_turn(memory: &File) -> Result<()> {
    let is_ours = || (!matches!(memory.try_lock(), Err(TryLockError::WouldBlock))).then_some(());
    within(TURN_LIMIT, is_ours).context("another fjbpf is attaching to it; try again when that has ended")
}

/// With no capability left, whichever user that is.
fn take_on_user(status: &Status, rights: CapabilitySet) -> Result<()> {
    let (uid, gid) = (Uid::from_raw(status.euid), Gid::from_raw(status.egid));
    let is_same = (uid, gid) == (rustix::process::geteuid(), rustix::process::getegid());
    if !is_same || rights.contains(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        let groups: Vec<_> = status.groups.iter().map(|group| Gid::from_raw(*group)).collect();
        become_user(uid, gid, &groups)
            .ok()
            .context("fjbpf cannot become its user, which takes root, or CAP_SETUID and CAP_SETGID")?;
    }
    let none = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

/// A file that is removed when this is dropped.
struct Temporary {
    directory: OwnedFd,
    name: String,
}

impl Temporary {
    fn create(directory: OwnedFd, name: String, content: &[u8]) -> io::Result<Self> {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let _ = rustix::fs::unlinkat(&directory, &name, AtFlags::empty());
        let mut file = File::from(rustix::fs::openat(&directory, &name, flags, Mode::RUSR | Mode::XUSR)?);
        let temporary = Self { directory, name };
        file.write_all(content).map(|()| temporary)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.directory, &self.name, AtFlags::empty());
    }
}

/// Returns the library's path as the JVM sees it.
fn place_library((path, directory): (&str, OwnedFd), agent: &[u8]) -> Option<(String, Temporary)> {
    let system = rustix::fs::fstatvfs(&directory).ok()?;
    let is_cramped = system.f_blocks > 0
        && system.f_bavail.saturating_mul(system.f_frsize) < ROOM_FOR_LIBRARY * agent.len() as u64;
    if is_cramped || system.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return None;
    }
    let name = format!("libperfmap_agent-{}.so", std::process::id());
    Some((format!("{path}/{name}"), Temporary::create(directory, name, agent).ok()?))
}

impl Target {
    /// Returns the last line of the answer.
    fn load(&self, library: &str) -> Result<String> {
        let mut socket = self.connect()?;
        ensure!(is_still_wanted(), TOO_LATE);
        socket.set_read_timeout(Some(ANSWER_LIMIT))?;
        socket.write_all(format!("1\0load\0{library}\0true\0{ATTACHED_OPTION}\0").as_bytes())?;
        let mut answer = Vec::new();
        socket
            .take(2048)
            .read_to_end(&mut answer)
            .context("it did not answer; try again when it is less busy")?;
        Ok(String::from_utf8_lossy(&answer).lines().last().unwrap_or("nothing").to_owned())
    }

    fn connect(&self) -> Result<UnixStream> {
        if let Some(socket) = self.try_connect() {
            return Ok(socket);
        }
        // A JVM that is listening takes the signal as a call for a thread dump. JDK 8 listens once in its life.
        let is_taken = self.root.locate(&socket_path(self.inner_pid), OFlags::NOFOLLOW).is_ok();
        if (is_taken || self.usage.jvm.feature_version() <= 8) && super::has_listener(&self.process) {
            return within(SOCKET_LIMIT, || self.try_connect()).context(if is_taken {
                "its attach socket refuses or is another JVM's; delete it, or give each JVM its own /tmp"
            } else {
                SOCKET_GONE
            });
        }
        let trigger = self
            .root
            .locate("/tmp", OFlags::DIRECTORY)
            .and_then(|tmp| Temporary::create(tmp, format!(".attach_pid{}", self.inner_pid), &[]));
        let trigger = trigger.map_err(|error| anyhow!("{NO_TMP} ({error})"))?;

        let start = Instant::now();
        let mut signalled: Option<Instant> = None;
        while start.elapsed() < LISTEN_LIMIT {
            let due = signalled.is_none_or(|last| {
                self.usage.jvm.feature_version() > 8
                    && self.process.is_young()
                    && last.elapsed() > SIGNAL_AGAIN_AFTER
            });
            if due && self.catches_quit()? {
                rustix::process::pidfd_send_signal(&self.pidfd, Signal::QUIT).context("it has exited")?;
                signalled = Some(Instant::now());
            }
            std::thread::sleep(Duration::from_millis(2));
            if let Some(socket) = self.try_connect() {
                return Ok(socket);
            }
        }
        ensure!(signalled.is_some(), NO_SIGNAL);
        if self.may_yet_handle_signal() {
            // Without the trigger, that would mean a thread dump.
            std::mem::forget(trigger);
        }
        ensure!(
            self.process.descriptors_left().is_none_or(|left| left > 0),
            "it has no file descriptor left for its attach socket; raise its ulimit -n"
        );
        bail!("it opened no attach socket within {LISTEN_LIMIT:?}; try again when it is less busy")
    }

    /// The thread that handles signals needs a CPU, and cannot run during a safepoint.
    fn may_yet_handle_signal(&self) -> bool {
        let threads = self.process.tids().into_iter().filter_map(|tid| self.process.thread_stat(tid));
        let names = ["Signal Dispatch", "Signal ..atcher"];
        let is_idle = threads.filter(|it| names.contains(&it.comm.as_str())).map(|it| it.state == 'S').next();
        is_idle != Some(true) || self.usage.is_at_safepoint() != Some(false)
    }

    fn catches_quit(&self) -> Result<bool> {
        ensure!(self.memory.0.word(self.memory.1).is_some() && !self.process.is_bare_fork(), NO_JVM);
        Ok(self.process.status().context("it has exited")?.sigcgt & 1 << (Signal::QUIT.as_raw() - 1) != 0)
    }

    fn try_connect(&self) -> Option<UnixStream> {
        let located = self.root.locate(&socket_path(self.inner_pid), OFlags::NOFOLLOW).ok()?;
        let socket = UnixStream::connect(path_through(&located)).ok()?;
        // JVMs in different PID namespaces can share a /tmp, and so a socket's name.
        let peer = rustix::net::sockopt::socket_peercred(&socket).ok()?;
        (peer.pid.as_raw_pid().cast_unsigned() == self.process.pid.0).then_some(socket)
    }
}
