//! Unpacks packages of any Debian release and CPU into a directory, with all that they depend on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cpu::Cpu;
use crate::install;
use crate::shell::{as_root, output, run, tools_dir};

/// Returns `target/tools/NAME`. Nothing in the packages is run, so that they may be for the other CPU.
pub fn tree(name: &str, release: &str, cpu: Cpu, packages: &[&str]) -> Result<PathBuf> {
    let (root, wanted) = (tools_dir().join(name), format!("{release} {}", packages.join(",")));
    if fs::read_to_string(root.join("complete")).ok().as_ref() != Some(&wanted) {
        let _ = fs::remove_dir_all(&root);
        fs::create_dir_all(tools_dir())?;
        run(mmdebstrap()?
            .args(["--variant=extract", "--skip=check/qemu"])
            .arg(format!("--architectures={}", cpu.debian_name()))
            .arg(format!("--include={}", packages.join(",")))
            .arg(release)
            .arg(&root))?;
        let owner = format!("{}", rustix::process::getuid().as_raw());
        run(as_root("chown").args(["--recursive", "--no-dereference", &owner]).arg(&root))?;
        fs::write(root.join("complete"), wanted)?;
    }
    Ok(root)
}

/// Writes `target/tools/debian-base.tar`, which stands in for the image `debian:12-slim`. It has the one package that
/// the Containerfile would fetch, and no archive to fetch from.
pub fn base_image() -> Result<()> {
    let image = tools_dir().join("debian-base.tar");
    if image.exists() {
        return Ok(());
    }
    let flags =
        ["--variant=apt", "--include=ca-certificates", r#"--customize-hook=rm "$1/etc/apt/sources.list""#];
    run(mmdebstrap()?.args(flags).arg("bookworm").arg(image))
}

/// It reaches the archive as this machine's own apt does.
fn mmdebstrap() -> Result<Command> {
    install::programs(&[("mmdebstrap", "mmdebstrap")])?;
    let settings = ["dump", "Acquire::http", "Acquire::Check-Valid-Until", "Acquire::Check-Date"];
    let settings = output(Command::new("apt-config").args(settings)).unwrap_or_default();
    let mut command = as_root("mmdebstrap");
    command.arg("--quiet").args(settings.lines().map(|setting| format!("--aptopt={setting}")));
    Ok(command)
}

/// The file in `directory` whose name starts so.
pub fn file_in(directory: &Path, start: &str) -> Result<PathBuf> {
    let entry =
        fs::read_dir(directory)?.flatten().find(|it| it.file_name().to_string_lossy().starts_with(start));
    entry.map(|it| it.path()).with_context(|| format!("{} has no {start}*", directory.display()))
}
