//! Runs `fjbpf top` or `view` in a pseudo-terminal.

use std::process::Command;

use anyhow::{Result, ensure};
use fjbpf_terminal::Terminal;

use super::setup::Bench;

pub fn open(bench: &Bench, arguments: &[&str]) -> Terminal {
    Terminal::of_size(Command::new(&bench.fjbpf).args(arguments), 40, 160)
}

pub fn quit(mut view: Terminal) -> Result<()> {
    view.press("q");
    ensure!(view.finish() == 0, "fjbpf failed: {}", view.text());
    Ok(())
}
