//! Reads what a process's cgroups allow it: CPU, memory and threads. Versions 1 and 2.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use fjbpf_model::units::Nanos;
use rustix::fs::OFlags;

use super::{Handle, path_through};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuLimit {
    pub cpus: u32,
    /// The tightest quota, in thousandths of a CPU, and the cgroup that sets it.
    pub quota: Option<(u32, PathBuf)>,
}

impl CpuLimit {
    pub fn of(process: &Handle) -> Option<Self> {
        let ranges = process.status()?.cpus_allowed_list?;
        let online = aya::util::online_cpus().ok()?;
        let cpus =
            online.iter().filter(|cpu| ranges.iter().any(|(first, last)| (first..=last).contains(cpu)));
        let quotas = lineage(process, "cpu").into_iter().filter_map(|cgroup| Some((quota(&cgroup)?, cgroup)));
        let quota = quotas.min();
        Some(Self { cpus: cpus.count() as u32, quota })
    }

    /// The time and the periods for which that cgroup has been throttled in all its life.
    pub fn throttled(&self) -> Option<(Nanos, u64)> {
        let stat = fs::read_to_string(self.quota.as_ref()?.1.join("cpu.stat")).ok()?;
        let time =
            figure(&stat, "throttled_time").or_else(|| figure(&stat, "throttled_usec")?.checked_mul(1000))?;
        Some((Nanos(time), figure(&stat, "nr_throttled")?))
    }
}

/// The bytes that the tightest of its cgroups allows.
pub fn memory_limit(process: &Handle) -> Option<u64> {
    Visible::of(process, "memory").tightest(|cgroup| own_memory_limit(&cgroup))
}

fn own_memory_limit(cgroup: &Path) -> Option<u64> {
    let limits = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(|name| number(cgroup, name));
    // Version 1 has a huge number for none.
    limits.into_iter().flatten().min().filter(|limit| *limit < 1 << 60)
}

/// The bytes that the tightest of its cgroups has left. Cached files count as free, unless they are mapped.
pub fn memory_left(process: &Handle) -> Option<u64> {
    let left = |cgroup: PathBuf| {
        let limit = own_memory_limit(&cgroup)?;
        let used = number(&cgroup, "memory.current").or_else(|| number(&cgroup, "memory.usage_in_bytes"))?;
        let stat = fs::read_to_string(cgroup.join("memory.stat")).unwrap_or_default();
        // In version 1, only the totals cover the cgroups below.
        let [active, inactive, mapped] = [
            ["total_active_file", "active_file"],
            ["total_inactive_file", "inactive_file"],
            ["total_mapped_file", "file_mapped"],
        ]
        .map(|names| names.into_iter().find_map(|name| figure(&stat, name)).unwrap_or(0));
        let reclaimable = (active + inactive).saturating_sub(mapped);
        Some(limit.saturating_sub(used.saturating_sub(reclaimable)))
    };
    Visible::of(process, "memory").tightest(left)
}

/// The threads that the tightest of its cgroups still allows.
pub fn pids_left(process: &Handle) -> Option<u64> {
    let left =
        |cgroup: PathBuf| Some(number(&cgroup, "pids.max")?.saturating_sub(number(&cgroup, "pids.current")?));
    Visible::of(process, "pids").tightest(left)
}

/// Whether the two above can tell a limit from none.
pub fn are_visible(process: &Handle) -> bool {
    let cgroups = process.read("cgroup").unwrap_or_default();
    ["memory", "pids"].into_iter().all(|controller| {
        membership(controller, &cgroups).is_none_or(|(_, path)| path == "/")
            || !Visible::of(process, controller).cgroups.is_empty()
    })
}

/// A process's cgroups through fjbpf's own mounts or else, as from another container, through that process's.
#[derive(Default)]
struct Visible {
    cgroups: Vec<PathBuf>,
    /// The paths may lead through this.
    _mount: Option<OwnedFd>,
}

impl Visible {
    fn of(process: &Handle, controller: &str) -> Self {
        match lineage(process, controller) {
            cgroups if cgroups.is_empty() => Self::from_inside(process, controller).unwrap_or_default(),
            cgroups => Self { cgroups, _mount: None },
        }
    }

    fn from_inside(process: &Handle, controller: &str) -> Option<Self> {
        let [cgroups, mounts] = ["cgroup", "mountinfo"].map(|name| process.read(name).unwrap_or_default());
        let (place, own) = directory(controller, &cgroups, &mounts)?;
        let mount = process.root().ok()?.locate(place.to_str()?, OFlags::DIRECTORY).ok()?;
        let kind = rustix::fs::fstatfs(&mount).ok()?.f_type;
        if ![libc::CGROUP_SUPER_MAGIC, libc::CGROUP2_SUPER_MAGIC].contains(&kind) {
            return None;
        }
        let cgroups = own.strip_prefix(&place).ok()?.ancestors().map(|it| path_through(&mount).join(it));
        Some(Self { cgroups: cgroups.collect(), _mount: Some(mount) })
    }

    fn tightest(&self, left: impl Fn(PathBuf) -> Option<u64>) -> Option<u64> {
        self.cgroups.iter().cloned().filter_map(left).min()
    }
}

/// `None` for "max" too.
fn number(cgroup: &Path, name: &str) -> Option<u64> {
    fs::read_to_string(cgroup.join(name)).ok()?.trim().parse().ok()
}

fn figure(stat: &str, name: &str) -> Option<u64> {
    stat.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
}

/// The process's cgroup for a controller, and those above it.
fn lineage(process: &Handle, controller: &str) -> Vec<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let Some((mount, own)) = process.read("cgroup").ok().and_then(|it| directory(controller, &it, &mounts))
    else {
        return Vec::new();
    };
    own.ancestors().take_while(|it| it.starts_with(&mount)).map(PathBuf::from).collect()
}

fn is_listed(controller: &str, list: &str) -> bool {
    list.split(',').any(|name| name == controller)
}

/// The controllers of the hierarchy that has this one, which are none in version 2, and the process's place there.
fn membership<'a>(controller: &str, cgroups: &'a str) -> Option<(&'a str, &'a str)> {
    let lines = || cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    lines().find(|(list, _)| is_listed(controller, list)).or_else(|| lines().find(|it| it.0.is_empty()))
}

/// Where the controller is mounted, and the process's cgroup below that.
fn directory(controller: &str, cgroups: &str, mounts: &str) -> Option<(PathBuf, PathBuf)> {
    let (controllers, path) = membership(controller, cgroups)?;
    super::mounts::parse(mounts).find_map(|mount| {
        let fits = match &*mount.fs_type {
            "cgroup2" => controllers.is_empty(),
            "cgroup" => mount.super_options.contains_key(controller),
            _ => false,
        };
        // A cgroup outside fjbpf's cgroup namespace is shown with `..`, and cannot be reached.
        let below =
            Path::new(path).strip_prefix(mount.root).ok().filter(|below| fits && !below.starts_with(".."))?;
        Some((mount.mount_point.clone(), mount.mount_point.join(below)))
    })
}

fn quota(cgroup: &Path) -> Option<u32> {
    let read = |name: &str| fs::read_to_string(cgroup.join(name)).ok();
    let both = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut figures = both.split_whitespace().map(|figure| figure.parse::<u64>().ok());
    figures.next()??.checked_mul(1000)?.checked_div(figures.next()??)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_controller_is_found_in_either_version() {
        let mounts = "30 25 0:26 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
                      31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      32 25 0:28 /pod /sys/fs/cgroup/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n";
        let found = |cgroups| directory("cpu", cgroups, mounts).map(|(_, own)| own.display().to_string());
        assert_eq!(found("3:cpuset:/x\n2:cpu,cpuacct:/pod/app\n0::/y\n").unwrap(), "/sys/fs/cgroup/cpu/app");
        assert_eq!(found("0::/y\n").unwrap(), "/sys/fs/cgroup/unified/y");
        assert_eq!(found("0::/../y\n"), None);
    }

    #[test]
    fn version_2_gives_its_quota_and_its_throttling_in_microseconds() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("cpu.max"), "max 100000\n").unwrap();
        assert_eq!(quota(dir.path()), None);
        fs::write(dir.path().join("cpu.max"), "150000 100000\n").unwrap();
        fs::write(dir.path().join("cpu.stat"), "nr_periods 9\nnr_throttled 4\nthrottled_usec 7\n").unwrap();
        let limit = CpuLimit { cpus: 2, quota: quota(dir.path()).map(|quota| (quota, dir.path().into())) };
        assert_eq!((limit.quota.as_ref().unwrap().0, limit.throttled()), (1500, Some((Nanos(7000), 4))));
    }
}
