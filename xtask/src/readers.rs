//! Provides the programs that read the exports back in the tests, and that check the HTML page's scripts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::shell::{run, tools_dir, workspace};

/// The Firefox Profiler's command line needs a newer one than most distributions have.
const NODE: &str = "nodejs=24";
const PERFETTO: &str = "perfetto==0.59.1";
const PAGE: &str = "../../fjbpf-report/src/export/html/page";

fn directory() -> PathBuf {
    workspace().join("tests/readers")
}

/// One of Node's own commands, or of the pinned packages'.
fn node_tool(name: &str) -> Result<Command> {
    let (first, rest) = (
        [tools_dir().join("node/bin"), directory().join("node_modules/.bin")],
        std::env::var_os("PATH").unwrap_or_default(),
    );
    let mut command = Command::new(name);
    command.current_dir(directory());
    command.env("PATH", std::env::join_paths(first.into_iter().chain(std::env::split_paths(&rest)))?);
    Ok(command)
}

pub fn install_all() -> Result<()> {
    install::programs(&[("chromium", "chromium"), ("tesseract", "tesseract-ocr")])?;
    install::java_libraries("jfr-readers")?;
    install::python_package(&tools_dir().join("perfetto"), PERFETTO, "perfetto.protos")?;
    if !tools_dir().join("node/bin/npm").exists() {
        install::conda(NODE, &tools_dir().join("node"), true)?;
    }
    let (wanted, installed) =
        (fs::read(directory().join("package-lock.json"))?, directory().join("node_modules/installed.json"));
    if fs::read(&installed).ok().as_ref() != Some(&wanted) {
        run(node_tool("npm")?.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]))?;
        fs::write(installed, wanted)?;
    }
    Ok(())
}

/// Checks the types, the lints and the formatting of the page's files and of the readers.
pub fn lint() -> Result<()> {
    run(&mut node_tool("tsc")?)?;
    run(node_tool("biome")?.args(["ci", "--error-on-warnings", "--config-path", ".", ".", PAGE]))
}
