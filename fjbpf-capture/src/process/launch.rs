//! Starts a command as the user who called sudo.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::{Gid, Resource, Rlimit, Uid};

/// The user behind sudo.
#[derive(Clone, Copy)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
}

impl Caller {
    pub fn of_sudo() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok().filter(|id| *id != u32::MAX);
        rustix::process::geteuid().is_root().then_some(Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? })
    }

    /// Makes a new file theirs, if there is such a user and the file system allows it.
    pub fn give(file: impl AsFd) {
        if let Some(Self { uid, gid }) = Self::of_sudo() {
            let _ = std::os::unix::fs::fchown(file, Some(uid), Some(gid));
        }
    }
}

#[derive(Debug)]
pub struct StartError {
    program: OsString,
    cause: io::Error,
}

impl StartError {
    /// As a shell would exit.
    pub fn status(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl std::fmt::Display for StartError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let remedy = if self.status() == 127 {
            "give its full path, since sudo resets PATH"
        } else {
            "check that it is executable"
        };
        write!(f, "cannot start {}: {}; {remedy}", self.program.display(), self.cause)
    }
}

impl std::error::Error for StartError {}

/// The file that a command of this name would run.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search).map(|directory| directory.join(name));
    on_path.chain([name.into()]).find(|path| path.is_file())
}

/// What one of the system's own programs prints. A static fjbpf cannot itself ask a directory service such as LDAP.
fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok().filter(|it| it.status.success())?;
    String::from_utf8(output.stdout).ok()
}

/// Gives the command its user and its limits. `open_files` is the limit that fjbpf itself was started with.
pub fn prepare(command: &mut Command, open_files: Rlimit) {
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(Resource::Nofile, open_files)?)) };
    // SAFETY: likewise.
    unsafe { command.pre_exec(super::signals::restore_sigpipe) };
    if let Some(caller) = Caller::of_sudo() {
        let mut groups = vec![Gid::from_raw(caller.gid)];
        let account = ask("getent", &["passwd", &caller.uid.to_string()]).unwrap_or_default();
        if let [name, _, _, _, _, home, _] = account.split(':').collect::<Vec<_>>()[..] {
            command.env("HOME", home).env("USER", name).env("LOGNAME", name);
            let member_of = ask("id", &["-G", "--", name]).unwrap_or_default();
            let ids = member_of.split_whitespace().filter_map(|id| id.parse().ok());
            groups.extend(ids.filter(|id| ![caller.gid, u32::MAX].contains(id)).map(Gid::from_raw));
        }
        let (uid, gid) = (Uid::from_raw(caller.uid), Gid::from_raw(caller.gid));
        // SAFETY: likewise, with three.
        unsafe { command.pre_exec(move || become_user(uid, gid, &groups)) };
    }
}

pub fn launch(command: &mut Command) -> Result<Child, StartError> {
    command.spawn().map_err(|cause| StartError { program: command.get_program().into(), cause })
}

/// Changes the calling thread only, so the process must have no other.
pub fn become_user(uid: Uid, gid: Gid, groups: &[Gid]) -> io::Result<()> {
    rustix::thread::set_thread_groups(groups)?;
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(rustix::thread::set_thread_res_uid(uid, uid, uid)?)
}
