//! Finds the file or the socket that a sleeping thread waits for, from its system call.
//!
//! A socket's peer is looked up in `/proc/PID/net`. Asking the socket itself would take a copy of its descriptor, and the
//! kernel would then give its traffic the class and priority of fjbpf's cgroup.

use std::net::SocketAddr;

use fjbpf_model::units::Tid;
use libc::*;
use procfs::process::FDTarget;
use rustc_hash::FxHashMap;

use super::Handle;
use crate::arch::POLL_CALLS;

/// The system calls that can sleep, and whose first argument is a descriptor.
#[rustfmt::skip]
const CALLS_ON_A_DESCRIPTOR: [i64; 18] = [
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_sendfile,
    SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg,
    SYS_fsync, SYS_fdatasync, SYS_ftruncate, SYS_fallocate, SYS_fcntl, SYS_flock,
];

pub enum Awaited {
    /// A monitor, a lock or the like, which only the process's own memory can name.
    Futex,
    /// Its path, or the kernel's name for a pipe.
    File(String),
    /// By its inode.
    Socket(u64),
}

/// The other ends of TCP connections, by the inodes of their sockets.
pub type Peers = FxHashMap<u64, SocketAddr>;

impl Handle {
    /// `None` if the thread is running, or waits for anything else. `read_int` reads the process's memory.
    pub fn awaited(&self, tid: Tid, read_int: impl Fn(u64) -> Option<i32>) -> Option<Awaited> {
        let (call, arguments) = self.system_call(tid)?;
        let descriptor = match arguments {
            _ if call == SYS_futex => return Some(Awaited::Futex),
            (first, _) if CALLS_ON_A_DESCRIPTOR.contains(&call) => first as i32,
            // That is how the JDK reads from a socket with a timeout.
            (array, 1) if POLL_CALLS.contains(&call) => read_int(array)?,
            _ => return None,
        };
        let link = self.name_of(descriptor)?;
        Some(if let Ok(FDTarget::Socket(inode)) = link.parse() {
            Awaited::Socket(inode)
        } else {
            Awaited::File(link)
        })
    }

    /// The inode of a socket or a pipe. Unlike a file, these have nothing more to give once they have ended.
    pub fn stream(&self, descriptor: i32) -> Option<u64> {
        match self.name_of(descriptor)?.parse() {
            Ok(FDTarget::Socket(inode) | FDTarget::Pipe(inode)) => Some(inode),
            _ => None,
        }
    }

    /// The name of the file or the pipe, if the thread is asleep in a write.
    pub(super) fn file_being_written(&self, tid: Tid) -> Option<String> {
        let (_, (descriptor, _)) =
            self.system_call(tid).filter(|(call, _)| [SYS_write, SYS_writev].contains(call))?;
        self.name_of(descriptor as i32)
    }

    /// The call that the thread sleeps in, with its first two arguments.
    fn system_call(&self, tid: Tid) -> Option<(i64, (u64, u64))> {
        let line = self.read(&format!("task/{tid}/syscall")).ok()?;
        let mut words = line.split(' ');
        let call = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some((call, (argument()?, argument()?)))
    }

    fn name_of(&self, descriptor: i32) -> Option<String> {
        let link = rustix::fs::readlinkat(&self.dir, format!("fd/{descriptor}"), Vec::new()).ok()?;
        Some(link.to_string_lossy().into_owned())
    }

    /// Of all the connections in the process's network namespace, so it can take milliseconds.
    pub fn peers(&self) -> Peers {
        let all = [self.proc.tcp(), self.proc.tcp6()].into_iter().flatten().flatten();
        all.filter(|it| it.remote_address.port() != 0)
            .map(|it| {
                (it.inode, SocketAddr::new(it.remote_address.ip().to_canonical(), it.remote_address.port()))
            })
            .collect()
    }
}
