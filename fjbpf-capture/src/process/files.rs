//! Opens files that a target controls, without following links out of its root or waiting on a FIFO or on FUSE.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use super::mounts::Mounts;

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// A process's root directory.
pub struct Root {
    directory: OwnedFd,
    /// As they were when this was made. Later ones are not entered.
    mounts: Mounts,
    /// The process's.
    pub user: u32,
}

impl Root {
    pub(super) fn new(directory: OwnedFd, mounts: Mounts, user: u32) -> Self {
        Self { directory, mounts, user }
    }

    pub fn own() -> io::Result<Self> {
        Ok(Self::new(
            rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
            Mounts::around(None),
            0,
        ))
    }

    /// An `O_PATH` descriptor, which opens nothing yet. It may wait for FUSE, so it is for helper processes.
    pub fn locate(&self, path: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Ok(rustix::fs::openat2(
            &self.directory,
            path,
            flags | OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            resolve,
        )?)
    }

    /// The same, a name at a time, so that it can stop where the path leads into a mount that may stall.
    fn locate_promptly(&self, path: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let names = |path: &Path| -> Vec<_> {
            let kept =
                path.components().filter(|it| matches!(it, Component::Normal(_) | Component::ParentDir));
            kept.rev().map(|it| it.as_os_str().to_owned()).collect()
        };
        self.refuse_stalling(&self.directory)?;
        let (mut left, mut entered, mut links) = (names(Path::new(path)), Vec::new(), 0);
        while let Some(name) = left.pop() {
            if name == ".." {
                entered.pop();
                continue;
            }
            let located = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let next =
                rustix::fs::openat(entered.last().unwrap_or(&self.directory), &name, located, Mode::empty())?;
            self.refuse_stalling(&next)?;
            let follows = !(left.is_empty() && flags.contains(OFlags::NOFOLLOW));
            match rustix::fs::readlinkat(&next, "", Vec::new()) {
                Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) if follows => {
                    let target = Path::new(OsStr::from_bytes(target.as_bytes()));
                    if target.is_absolute() {
                        entered.clear();
                    }
                    left.extend(names(target));
                    links += 1;
                }
                _ => entered.push(next),
            }
        }
        Ok(entered.pop().ok_or(Errno::ISDIR)?)
    }

    fn refuse_stalling(&self, located: &OwnedFd) -> io::Result<()> {
        // With this flag the kernel answers from what it has, and asks no file system.
        let found = rustix::fs::statx(
            located,
            "",
            AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
            StatxFlags::MNT_ID,
        )?;
        if self.mounts.mount_may_stall(found.stx_mnt_id) {
            Err(io::Error::other("it is on FUSE"))
        } else {
            Ok(())
        }
    }

    pub(super) fn device_may_stall(&self, device: (u32, u32)) -> bool {
        self.mounts.device_may_stall(device)
    }

    pub fn open(&self, path: &str) -> io::Result<File> {
        open_regular(&self.locate_promptly(path, OFlags::empty())?, OFlags::RDONLY)
    }

    /// Refuses a file that the process could not read itself, but could have linked or mounted there.
    pub fn open_as_user(&self, path: &str, flags: OFlags) -> io::Result<File> {
        let located = self.locate_promptly(path, flags)?;
        let found = rustix::fs::fstat(&located)?;
        if ![0, found.st_uid].contains(&self.user) && found.st_mode & Mode::ROTH.bits() == 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        open_regular(&located, OFlags::RDONLY)
    }
}

/// Opens what an `O_PATH` descriptor names, if it is a regular file: opening a device can have effects.
pub fn open_regular(located: &OwnedFd, access: OFlags) -> io::Result<File> {
    if FileType::from_raw_mode(rustix::fs::fstat(located)?.st_mode) != FileType::RegularFile {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(rustix::fs::open(path_through(located), access | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())?
        .into())
}

/// A path that leads to the open file, whatever has taken its name since.
pub fn path_through(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_stay_inside_the_root_and_fifos_are_refused() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/etc/passwd", dir.path().join("link")).unwrap();
        std::fs::write(dir.path().join("plain"), "").unwrap();
        rustix::fs::mknodat(rustix::fs::CWD, dir.path().join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        let root = Root::new(File::open(dir.path()).unwrap().into(), Mounts::around(None), 0);
        assert_eq!(["/plain", "/link", "/fifo"].map(|path| root.open(path).is_ok()), [true, false, false]);
        for (name, target) in [("up", "../../etc/passwd"), ("inside", "/../plain"), ("circle", "circle")] {
            std::os::unix::fs::symlink(target, dir.path().join(name)).unwrap();
        }
        assert_eq!(["/up", "/inside", "/circle"].map(|path| root.open(path).is_ok()), [false, true, false]);
    }
}
