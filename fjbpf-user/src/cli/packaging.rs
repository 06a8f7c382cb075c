//! Writes what is installed beside the binary, and comes out of it: completions, manual pages and the agent.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap_complete::Shell;

use crate::AGENT;

pub fn completions(command: clap::Command, shell: Shell) -> Result<ExitCode> {
    // The generators would offer hidden commands too, and panic at a closed pipe.
    let (shown, mut script) = (command.get_subcommands().filter(|it| !it.is_hide_set()).cloned(), Vec::new());
    let mut command = clap::Command::new("fjbpf")
        .version(env!("CARGO_PKG_VERSION"))
        .args(command.get_arguments())
        .subcommands(shown);
    clap_complete::generate(shell, &mut command, "fjbpf", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn unpack(command: clap::Command, directory: &Path) -> Result<ExitCode> {
    let written = fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(command, directory))
        .and_then(|()| replace_agent(directory));
    written.map_err(|error| {
        anyhow!("cannot write to {}: {error}; name a writable directory", directory.display())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// A JVM may have the old one mapped, and would crash if that file were written to.
fn replace_agent(directory: &Path) -> io::Result<()> {
    let mut file =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o644)).tempfile_in(directory)?;
    file.write_all(AGENT)?;
    file.persist(directory.join("libperfmap_agent.so"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn unpacking_again_leaves_the_library_that_is_in_use_alone() {
        let directory = tempfile::tempdir().unwrap();
        let [in_use, new] = [(); 2].map(|()| {
            unpack(clap::Command::new("fjbpf"), directory.path()).unwrap();
            fs::File::open(directory.path().join("libperfmap_agent.so")).unwrap()
        });
        assert_ne!(in_use.metadata().unwrap().ino(), new.metadata().unwrap().ino());
        assert_eq!(new.metadata().unwrap().len(), AGENT.len() as u64);
    }
}
