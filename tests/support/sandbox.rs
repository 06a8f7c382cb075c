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
    // Debian's newest JDKs name their C library by its path in the build directory, so that is kept too.
    let mounts = format!(
        "mount --bind '{0}' {TARGET} && cd / && mount -t tmpfs tmp /tmp \
         && {{ [ -d '{0}' ] || {{ mkdir -p '{0}' && mount --bind {TARGET} '{0}'; }} }}",
        target_dir().display()
    );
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

/// A cgroup that has a controller, in whichever version has that here.
pub struct Limited(PathBuf);

impl Limited {
    pub fn new(controller: &str) -> Self {
        let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let in_version_1 = own.lines().find_map(|line| Some(line.split_once(&format!(":{controller}:"))?.1));
        let parent =
            in_version_1.map_or("/sys/fs/cgroup".into(), |own| format!("/sys/fs/cgroup/{controller}{own}"));
        let directory = Path::new(&parent).join(format!("fjbpf-test-{}", fastrand::u32(..)));
        std::fs::create_dir(&directory).unwrap();
        Self(directory)
    }

    pub fn holding(&self, command: &Command) -> Command {
        let procs = self.0.join("cgroup.procs");
        super::wrapped(&["sh", "-c", "echo $$ > \"$0\" && exec \"$@\"", procs.to_str().unwrap()], command)
    }

    /// `names` are what each version calls it.
    fn file(&self, names: &[&str]) -> PathBuf {
        let found = names.iter().map(|name| self.0.join(name)).find(|file| file.exists());
        found.unwrap_or_else(|| panic!("{} has no {names:?}; enable its controller", self.0.display()))
    }

    pub fn get(&self, names: &[&str]) -> u64 {
        std::fs::read_to_string(self.file(names)).unwrap().trim().parse().unwrap()
    }

    pub fn set(&self, names: &[&str], value: u64) {
        std::fs::write(self.file(names), value.to_string()).unwrap();
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        super::wait_until("the cgroup is empty", || std::fs::remove_dir(&self.0).is_ok());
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
    super::wrapped(&[&["setpriv"], flags].concat(), command)
}

/// To go before a command in a script.
pub fn as_nobody() -> String {
    format!("setpriv {}", NOBODY.join(" "))
}
