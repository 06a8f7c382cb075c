//! Provides each JDK of the test matrix as `target/tools/jdk-N`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::install;
use crate::shell::tools_dir;

pub const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];

pub fn install_all() -> Result<()> {
    fs::create_dir_all(tools_dir())?;
    for version in VERSIONS {
        let link = tools_dir().join(format!("jdk-{version}"));
        if !is_jdk(&link, version) {
            let home = installed(version).map_or_else(|| download(version), Ok)?;
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(home, link)?;
        }
    }
    Ok(())
}

fn installed(version: u32) -> Option<PathBuf> {
    fs::read_dir("/usr/lib/jvm").ok()?.flatten().map(|entry| entry.path()).find(|home| is_jdk(home, version))
}

fn download(version: u32) -> Result<PathBuf> {
    let prefix = tools_dir().join(format!("conda-openjdk-{version}"));
    install::conda(&format!("openjdk={version}"), &prefix, true)?;
    let home = [prefix.join("lib/jvm"), prefix].into_iter().find(|home| is_jdk(home, version));
    home.with_context(|| format!("conda-forge's openjdk={version} holds no JDK {version}"))
}

fn is_jdk(home: &Path, version: u32) -> bool {
    // JDK 8's sources are the tree that the tests have javac compile.
    if version == 8 && !home.join("src.zip").exists() {
        return false;
    }
    let number = if version == 8 { "1.8".to_owned() } else { version.to_string() };
    // JDK 8 has no `--version`, and prints `-version` on standard error.
    let answer = Command::new(home.join("bin/javac")).arg("-version").output();
    answer.is_ok_and(|it| [it.stdout, it.stderr].concat().starts_with(format!("javac {number}").as_bytes()))
}
