//! Works out what to profile from the user's words.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, bail, ensure};
use fjbpf_model::units::Pid;

use crate::jvm::libjvm;
use crate::kernel::Scope;
use crate::process::Handle;

const CGROUP_MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

pub enum Target {
    Everything,
    Processes(Vec<Handle>),
    Cgroup { directory: PathBuf, id: u64 },
    Command(Box<Command>),
}

impl Target {
    /// Whether the target takes in processes that were neither named nor launched.
    pub fn is_system_or_cgroup(&self) -> bool {
        matches!(self, Self::Everything | Self::Cgroup { .. })
    }

    /// For a refusal before any file is made. Other targets need none for plain perf events.
    pub fn check_rights(&self) -> Result<()> {
        if self.is_system_or_cgroup() { crate::kernel::check_rights() } else { Ok(()) }
    }

    /// Each name is a pid, or a JVM's main class or jar.
    pub fn processes(names: &[String]) -> Result<Self> {
        let find = |name: &String| name.parse().map_or_else(|_| by_name(name), by_pid);
        let mut processes = names.iter().map(find).collect::<Result<Vec<_>>>()?;
        processes.sort_by_key(|process| process.pid);
        processes.dedup_by_key(|process| process.pid);
        Ok(Self::Processes(processes))
    }

    /// `path` is a directory, or a cgroup as `/proc/PID/cgroup` names it.
    pub fn cgroup(path: &Path) -> Result<Self> {
        let below_mounts =
            CGROUP_MOUNTS.map(|mount| Path::new(mount).join(path.strip_prefix("/").unwrap_or(path)));
        let is_cgroup = |path: &PathBuf| {
            path.is_dir() && rustix::fs::statfs(path).is_ok_and(|it| it.f_type == libc::CGROUP2_SUPER_MAGIC)
        };
        let Some(directory) = [path.to_owned()].into_iter().chain(below_mounts).find(is_cgroup) else {
            bail!(
                "{} is not a cgroup of version 2; `cat /proc/PID/cgroup` shows a process's after \"0::\"",
                path.display()
            );
        };
        Ok(Self::Cgroup { id: directory.metadata()?.ino(), directory })
    }

    pub(super) fn scope(&self) -> Scope {
        match self {
            Self::Everything => Scope::Namespace,
            Self::Processes(_) | Self::Command(_) => Scope::Listed,
            Self::Cgroup { id, directory } => Scope::Cgroup { id: *id, directory: directory.clone() },
        }
    }
}

/// The processes in a cgroup and below it.
pub(super) fn members(directory: &Path) -> Vec<Handle> {
    let own = std::fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
    let mut found: Vec<_> = own.lines().filter_map(|pid| Handle::open(Pid(pid.parse().ok()?))).collect();
    let below =
        std::fs::read_dir(directory).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    found.extend(below.flat_map(|entry| members(&entry.path())));
    found
}

fn by_pid(pid: u32) -> Result<Handle> {
    let process = Handle::open(Pid(pid)).filter(Handle::is_alive);
    let process =
        process.ok_or_else(|| anyhow!("there is no process {pid}; `fjbpf doctor` lists the running JVMs"))?;
    let leader = process.status().map_or(pid, |status| status.tgid.cast_unsigned());
    ensure!(leader == pid, "{pid} is a thread of process {leader}; use --pid {leader}");
    Ok(process)
}

fn by_name(wanted: &str) -> Result<Handle> {
    let named = Handle::all().filter(libjvm::is_loaded_in).filter_map(|jvm| Some((jvm.name()?, jvm)));
    let (mut matching, others): (Vec<_>, Vec<_>) = named.partition(|(name, _)| answers_to(name, wanted));
    let list = |jvms: &[(String, Handle)]| {
        jvms.iter().map(|(name, jvm)| format!("{} {name}", jvm.pid)).collect::<Vec<_>>().join(", ")
    };
    match matching.len() {
        1 => Ok(matching.remove(0).1),
        0 if crate::kernel::check_rights().is_err() => {
            bail!(
                "no JVM of yours is called {wanted}, and there are no rights to see others'; run fjbpf with sudo"
            )
        }
        0 if others.is_empty() => bail!("no JVM is called {wanted}, and none is running; start it first"),
        0 => bail!("no JVM is called {wanted}; give the pid or name of one of: {}", list(&others)),
        _ => bail!("several JVMs are called {wanted}; give the pid of one of: {}", list(&matching)),
    }
}

/// A class may be given without its package, and a jar with its directory or without `.jar`.
fn answers_to(name: &str, wanted: &str) -> bool {
    let short =
        name.strip_suffix(".jar").or_else(|| name.strip_suffix(".java")).or_else(|| name.rsplit('.').next());
    wanted.rsplit('/').next() == Some(name) || short == Some(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jvm_answers_to_whole_names_only() {
        assert!(["com.acme.Main", "Main"].iter().all(|wanted| answers_to("com.acme.Main", wanted)));
        assert!(["app.jar", "app", "/srv/app.jar"].iter().all(|wanted| answers_to("app.jar", wanted)));
        assert!(!answers_to("com.acme.Main", "ain") && !answers_to("app.jar", "jar"));
    }
}
