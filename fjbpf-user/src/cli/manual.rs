//! `fjbpf completions` and `fjbpf man-pages`: the command line, described for shells and for `man`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::Shell;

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

pub fn man_pages(command: clap::Command, directory: &Path) -> Result<ExitCode> {
    clap_mangen::generate_to(command, directory)
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    Ok(ExitCode::SUCCESS)
}
