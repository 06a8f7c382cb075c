//! Tells which file systems a process could make fjbpf wait for: those of FUSE, which any user can serve.
//!
//! Every call on such a file system may wait for ever, even `fstat` or `close`, and a thread that waits there cannot
//! be killed. So this is found out from `mountinfo` alone. A mount that is listed nowhere may have been detached to
//! hide it, and counts as FUSE.

use procfs::process::MountInfo;

use super::Handle;

struct Mount {
    id: u64,
    device: (u32, u32),
    is_fuse: bool,
}

#[derive(Default)]
pub struct Mounts(Vec<Mount>);

impl Mounts {
    /// The mounts that the process, fjbpf and init can see. A process under `chroot` does not see the mount that it is
    /// in.
    pub fn around(process: Option<&Handle>) -> Self {
        let others =
            ["self", "1"].map(|pid| std::fs::read(format!("/proc/{pid}/mountinfo")).unwrap_or_default());
        let others = others.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let tables = process.and_then(|process| process.read("mountinfo").ok()).into_iter().chain(others);
        Self(tables.flat_map(|table| parse(&table).filter_map(Mount::of).collect::<Vec<_>>()).collect())
    }

    pub fn mount_may_stall(&self, id: u64) -> bool {
        self.0.iter().find(|mount| mount.id == id).is_none_or(|mount| mount.is_fuse)
    }

    pub fn device_may_stall(&self, device: (u32, u32)) -> bool {
        // Only root can put FUSE on a block device, whose major number is not 0.
        self.0.iter().find(|mount| mount.device == device).map_or(device.0 == 0, |mount| mount.is_fuse)
    }
}

/// The mounts in the text of a `mountinfo` file.
pub fn parse(table: &str) -> impl Iterator<Item = MountInfo> {
    table.lines().filter_map(|line| MountInfo::from_line(line).ok())
}

impl Mount {
    fn of(info: MountInfo) -> Option<Self> {
        let (major, minor) = info.majmin.split_once(':')?;
        let device = (major.parse().ok()?, minor.parse().ok()?);
        Some(Self { id: info.mnt_id.try_into().ok()?, device, is_fuse: info.fs_type.starts_with("fuse") })
    }
}
