//! Namespaces of a test's own, so that a system-wide run sees only what the test started.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::jdk::target_dir;

/// Inside, the build directory is here, where any user can reach it even if the checkout is under /tmp.
const TARGET: &str = "/mnt";

pub fn path(outside: impl AsRef<OsStr>) -> String {
    outside.as_ref().to_str().unwrap().replace(target_dir().to_str().unwrap(), TARGET)
}

/// A command as words for a script.
pub fn words(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| format!("'{}'", path(word))).collect::<Vec<_>>().join(" ")
}

/// Script that starts a workload, and waits until it is ready.
pub fn started(java: &Command) -> String {
    format!("exec {{fd}}< <(sleep 600 | {}); read -u $fd", words(java))
}

/// Runs a script as pid 1 of a new PID namespace, with a /tmp of its own.
pub fn shell(script: &str) -> Command {
    let mounts =
        format!("mount --bind '{}' {TARGET} && cd / && mount -t tmpfs tmp /tmp", target_dir().display());
    let mut command = Command::new("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "bash", "-ec", &format!("{mounts}\n{script}")]);
    command.env_remove("SUDO_UID").env_remove("JAVA_TOOL_OPTIONS");
    command
}

/// A cgroup of version 2, with others below it.
pub struct Cgroup {
    /// As `/proc/PID/cgroup` has it.
    pub name: String,
    pub inner: PathBuf,
    outer: PathBuf,
}

impl Cgroup {
    pub fn new(below: &str) -> Self {
        let mounts = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];
        let mount = mounts.into_iter().find(|it| Path::new(it).join("cgroup.controllers").exists());
        let name = format!("/fjbpf-test-{}", fastrand::u32(..));
        let outer = PathBuf::from(mount.unwrap().to_owned() + &name);
        std::fs::create_dir_all(outer.join(below)).unwrap();
        Self { name, inner: outer.join(below), outer }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = std::fs::write(self.outer.join("cgroup.kill"), "1");
        for cgroup in self.inner.ancestors().take_while(|it| it.starts_with(&self.outer)) {
            super::wait_until("the cgroup is empty", || std::fs::remove_dir(cgroup).is_ok());
        }
    }
}

/// The pid, as seen from outside, at the end of a chain of only children.
pub fn innermost(pid: u32) -> u32 {
    let parent = |entry: &std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    };
    let child = std::fs::read_dir("/proc").unwrap().flatten().find(|entry| parent(entry) == Some(pid));
    child.and_then(|entry| entry.file_name().to_str()?.parse().ok()).map_or(pid, innermost)
}

pub const NOBODY_ID: u32 = 65534;
/// For `setpriv`.
pub const NOBODY: [&str; 3] = ["--reuid=65534", "--regid=65534", "--clear-groups"];

pub fn setpriv(flags: &[&str], command: &Command) -> Command {
    let mut wrapper = Command::new("setpriv");
    wrapper.args(flags).arg(command.get_program()).args(command.get_args());
    wrapper
}

/// To go before a command in a script.
pub fn as_nobody() -> String {
    format!("setpriv {}", NOBODY.join(" "))
}
