//! A cgroup with a CPU quota, in whichever version has the CPU controller here. A benchmark shares this file.
#![allow(dead_code, reason = "each of the two uses a part of it")]

use std::path::PathBuf;
use std::{fs, io};

/// The kernel's default, in microseconds.
const PERIOD: f64 = 100_000.0;

pub struct Quota(PathBuf);

impl Quota {
    pub fn of(cpus: f64) -> io::Result<Self> {
        let is_version_2 = fs::read_to_string("/sys/fs/cgroup/cgroup.subtree_control")
            .is_ok_and(|on| on.split_whitespace().any(|it| it == "cpu"));
        let (parent, file) = if is_version_2 {
            ("/sys/fs/cgroup", "cpu.max")
        } else {
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us")
        };
        let cgroup = Self(PathBuf::from(parent).join(format!("fjbpf-test-{}", std::process::id())));
        fs::create_dir(&cgroup.0)?;
        fs::write(cgroup.0.join(file), format!("{:.0}", cpus * PERIOD))?;
        Ok(cgroup)
    }

    pub fn hold(&self, pid: u32) -> io::Result<()> {
        fs::write(self.0.join("cgroup.procs"), pid.to_string())
    }

    pub fn throttled_periods(&self) -> Option<u64> {
        self.figure("nr_throttled ")
    }

    pub fn throttled_ns(&self) -> Option<u64> {
        self.figure("throttled_time ").or_else(|| Some(1000 * self.figure("throttled_usec ")?))
    }

    fn figure(&self, key: &str) -> Option<u64> {
        let stat = fs::read_to_string(self.0.join("cpu.stat")).ok()?;
        stat.lines().find_map(|line| line.strip_prefix(key))?.parse().ok()
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
