//! The embedded agent library, and how a launched JVM is told to load it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fjbpf_common::agent::LAUNCHED_OPTION;
use rustix::fs::StatVfsMountFlags;
use tempfile::NamedTempFile;

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libperfmap_agent.so"));
/// Where a library may be put for a JVM to load, in order of preference.
pub const PLACES: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];
const VARIABLE: &str = "JAVA_TOOL_OPTIONS";

/// While this lives, JVMs started with its environment count tasks from their first line.
pub struct Invitation {
    library: PathBuf,
    marker: NamedTempFile,
}

impl Invitation {
    pub fn new() -> Result<Self> {
        let library = PLACES.iter().find_map(|place| install(Path::new(place)).ok());
        let library = library
            .with_context(|| format!("none of {} can hold the agent; use --no-attach", PLACES.join(", ")))?;
        let marker = NamedTempFile::new_in(library.parent().unwrap_or(&library))?;
        marker.as_file().set_permissions(Permissions::from_mode(0o644))?;
        marker.as_file().lock()?;
        Ok(Self { library, marker })
    }

    pub fn environment(&self) -> (&'static str, OsString) {
        let mut options = std::env::var_os(VARIABLE).unwrap_or_default();
        options.push(if options.is_empty() { "" } else { " " });
        options.push(format!(
            "-agentpath:{}={LAUNCHED_OPTION}{}",
            self.library.display(),
            self.marker.path().display()
        ));
        (VARIABLE, options)
    }
}

/// A JVM on musl would refuse to start, if told to load a library that needs glibc.
pub fn is_on_musl(program: &OsStr) -> bool {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&search).map(|directory| directory.join(program));
    let found = on_path.chain([program.into()]).find(|path| path.is_file());
    // An ELF file names its dynamic loader near its start.
    let mut head = Vec::new();
    let _ =
        found.and_then(|path| fs::File::open(path).ok()).map(|file| file.take(1024).read_to_end(&mut head));
    head.windows(8).any(|window| window == b"/ld-musl")
}

/// The file is never removed: a daemon may inherit the option, and a JVM that misses its agent won't start.
fn install(place: &Path) -> io::Result<PathBuf> {
    if rustix::fs::statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let uid = rustix::process::geteuid().as_raw();
    let directory = place.join(format!("fjbpf-{uid}"));
    if fs::create_dir(&directory).is_ok() {
        fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
    }
    // Anyone could have made a directory of that name first, to have their own code loaded.
    let found = fs::symlink_metadata(&directory)?;
    if !found.is_dir() || found.uid() != uid || found.mode() & 0o022 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let library = directory.join(format!("libperfmap_agent-{:08x}.so", crc32fast::hash(BYTES)));
    if !fs::read(&library).is_ok_and(|bytes| bytes == BYTES) {
        let mut draft = NamedTempFile::new_in(&directory)?;
        draft.write_all(BYTES)?;
        draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
        draft.persist(&library)?;
    }
    Ok(library)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_known_to_be_on_musl_by_its_loader() {
        let program = NamedTempFile::new().unwrap();
        fs::write(&program, b"\x7fELF\0\0/lib/ld-musl-x86_64.so.1\0").unwrap();
        assert!(is_on_musl(program.path().as_os_str()) && !is_on_musl("sh".as_ref()));
    }
}
