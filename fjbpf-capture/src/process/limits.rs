//! Tells how far a process is from each limit that the kernel sets it. `None` means that there is none, or none known.

use procfs::process::{Limit, LimitValue, Limits};
use procfs::{Current, Meminfo};

use super::{Handle, cgroup};

fn soft(limit: Limit) -> Option<u64> {
    match limit.soft_limit {
        LimitValue::Value(value) => Some(value),
        LimitValue::Unlimited => None,
    }
}

impl Handle {
    fn limit(&self, which: fn(Limits) -> Limit) -> Option<u64> {
        soft(which(self.proc.limits().ok()?))
    }

    pub fn descriptors_left(&self) -> Option<u64> {
        let limit = self.limit(|it| it.max_open_files)?;
        let open = self.numbers_in("fd").into_iter().filter(|fd| u64::from(*fd) < limit).count();
        Some(limit.saturating_sub(open as u64))
    }

    pub fn has_visible_cgroups(&self) -> bool {
        cgroup::are_visible(self)
    }

    pub fn threads_left_in_cgroup(&self) -> Option<u64> {
        cgroup::pids_left(self)
    }

    /// Under `ulimit -u`, which counts all threads of the user's and does not bind root.
    pub fn threads_left_for_user(&self) -> Option<u64> {
        let user = self.status().map(|status| status.ruid).filter(|user| *user != 0)?;
        let limit = self.limit(|it| it.max_processes)?;
        let theirs = Self::all().filter_map(|process| process.status()).filter(|status| status.ruid == user);
        Some(limit.saturating_sub(theirs.map(|status| status.threads).sum()))
    }

    pub fn memory_limit(&self) -> Option<u64> {
        cgroup::memory_limit(self)
    }

    pub fn memory_left_in_cgroup(&self) -> Option<u64> {
        cgroup::memory_left(self)
    }

    /// Under `ulimit -v`.
    pub fn address_space_left(&self) -> Option<u64> {
        Some(self.limit(|it| it.max_address_space)?.saturating_sub(self.stat()?.vsize))
    }

    /// Under `ulimit -d`, which counts all writable private mappings.
    pub fn data_left(&self) -> Option<u64> {
        Some(self.limit(|it| it.max_data_size)?.saturating_sub(1024 * self.status()?.vmdata?))
    }

    /// Under `vm.max_map_count`.
    pub fn mappings_left(&self) -> Option<u64> {
        let mapped = self.read("maps").ok()?.lines().count() as u64;
        Some(procfs::sys::vm::max_map_count().ok()?.saturating_sub(mapped))
    }
}

pub fn memory_left_on_machine() -> Option<u64> {
    Meminfo::current().ok()?.mem_available
}
