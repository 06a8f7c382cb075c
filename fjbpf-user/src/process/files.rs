//! Opens files that a target controls, without following links out of its root or waiting on a FIFO.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

/// A process's root directory.
pub struct Root {
    directory: OwnedFd,
    /// The process's.
    pub user: u32,
}

impl Root {
    pub fn new(directory: OwnedFd, user: u32) -> Self {
        Self { directory, user }
    }

    pub fn own() -> io::Result<Self> {
        Ok(Self::new(rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?, 0))
    }

    /// An `O_PATH` descriptor, which opens nothing yet.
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

    pub fn open(&self, path: &str) -> io::Result<File> {
        open_regular(&self.locate(path, OFlags::empty())?, OFlags::RDONLY)
    }

    /// Refuses a file that the process could not read itself, but could have linked or mounted there.
    pub fn open_as_user(&self, path: &str, flags: OFlags) -> io::Result<File> {
        let located = self.locate(path, flags)?;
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
        let root = Root::new(File::open(dir.path()).unwrap().into(), 0);
        assert_eq!(["/plain", "/link", "/fifo"].map(|path| root.open(path).is_ok()), [true, false, false]);
    }
}
