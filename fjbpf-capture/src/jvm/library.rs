//! Puts the agent's library where a launched JVM can read it, and tells that JVM to load it.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use fjbpf_common::agent::LAUNCHED_OPTION;
use rustix::fs::StatVfsMountFlags;
use tempfile::NamedTempFile;

use super::archive_options;

/// Where a library may be put for a JVM to load, in order of preference.
pub const PLACES: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];
/// Every JVM takes options from both. The second is used only if the first has no room.
const VARIABLES: [&str; 2] = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"];
/// JDK 8 ignores all of a variable that is longer, and the options past this many.
const MAX_LENGTH: usize = 1023;
const MAX_OPTIONS: usize = 64;

/// While this lives, JVMs started with its environment count tasks from their first line.
pub struct Invitation {
    library: PathBuf,
    marker: NamedTempFile,
}

impl Invitation {
    /// Adds the agent to the command's environment. Fails, with the reason, where a JVM would suffer from that.
    pub fn extend_to(command: &mut Command, agent: &[u8]) -> Result<Self> {
        if let Some(option) = archive_options::find(command) {
            bail!(
                "a JVM that writes an archive of its classes, as under {option}, does not start with an agent"
            );
        }
        let invitation = Self::new(agent)?;
        let (library, marker) = (invitation.library.display(), invitation.marker.path().display());
        let option = format!("-agentpath:{library}={LAUNCHED_OPTION}{marker}");
        let with_room = |name| Some((name, appended(std::env::var_os(name).unwrap_or_default(), &option)?));
        let (name, options) = VARIABLES.into_iter().find_map(with_room).with_context(|| {
            format!(
                "{} have no room for it within the {MAX_LENGTH} bytes that JDK 8 reads",
                VARIABLES.join(" and ")
            )
        })?;
        command.env(name, options);
        Ok(invitation)
    }

    fn new(agent: &[u8]) -> Result<Self> {
        let library = PLACES.iter().find_map(|place| install(Path::new(place), agent).ok());
        let library =
            library.with_context(|| format!("none of {} can hold its library", PLACES.join(", ")))?;
        let marker = NamedTempFile::new_in(library.parent().unwrap_or(&library))?;
        marker.as_file().set_permissions(Permissions::from_mode(0o644))?;
        marker.as_file().lock()?;
        Ok(Self { library, marker })
    }
}

fn appended(mut options: OsString, option: &str) -> Option<OsString> {
    options.push(if options.is_empty() { "" } else { " " });
    options.push(option);
    let words = options.as_encoded_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    (options.len() <= MAX_LENGTH && words.count() <= MAX_OPTIONS).then_some(options)
}

/// The file is never removed: a daemon may inherit the option, and a JVM that misses its agent won't start.
fn install(place: &Path, agent: &[u8]) -> io::Result<PathBuf> {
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
    let library = directory.join(format!("libperfmap_agent-{:08x}.so", crc32fast::hash(agent)));
    if !fs::read(&library).is_ok_and(|bytes| bytes == agent) {
        let mut draft = NamedTempFile::new_in(&directory)?;
        draft.write_all(agent)?;
        draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
        draft.persist(&library)?;
    }
    Ok(library)
}
