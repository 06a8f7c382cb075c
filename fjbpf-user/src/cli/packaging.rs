//! What is installed beside the binary, and comes out of it: completions, manual pages and the agent.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap_complete::Shell;

use crate::jvm::library;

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
        .and_then(|()| fs::write(directory.join("libperfmap_agent.so"), library::BYTES));
    written.map_err(|error| {
        anyhow!("cannot write to {}: {error}; name a writable directory", directory.display())
    })?;
    Ok(ExitCode::SUCCESS)
}
