//! Provides each JDK of the test matrix as `target/tools/jdk-N`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cpu::Cpu;
use crate::shell::tools_dir;
use crate::{debian, install};

pub const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];

/// For `--thorough`. The last is newer than any that fjbpf knows.
const OTHERS: [u32; 6] = [22, 23, 24, 26, 27, 28];
/// Only Debian's unstable release has this one and the later ones.
const FIRST_FROM_DEBIAN: u32 = 26;

pub fn install_all() -> Result<()> {
    provide(&VERSIONS)
}

pub fn install_others() -> Result<()> {
    provide(&OTHERS)
}

fn provide(versions: &[u32]) -> Result<()> {
    fs::create_dir_all(tools_dir())?;
    for &version in versions {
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

/// It needs a newer C library than this machine may have, so its programs are pointed to the one that comes with it.
fn from_debian(version: u32) -> Result<PathBuf> {
    const SCRIPT: &str = r#"
        for link in $(find "$1" -type l -lname '/*' ! -lname "$0/*"); do ln -sfn "$0$(readlink $link)" $link; done
        for program in "$1"/bin/* "$1/lib/jspawnhelper"; do
            patchelf --set-interpreter "$2"/ld-linux-* --force-rpath --set-rpath "$1/lib:$2" $program
            for library in libm.so.6 libz.so.1 libstdc++.so.6 libgcc_s.so.1; do patchelf --add-needed $library $program; done
        done"#;
    install::programs(&[("patchelf", "patchelf")])?;
    let (cpu, package) = (Cpu::NATIVE, format!("openjdk-{version}-jdk-headless"));
    let root = debian::tree(&format!("debian-openjdk-{version}"), "sid", cpu, &[&package])?;
    let home = root.join(format!("usr/lib/jvm/java-{version}-openjdk-{}", cpu.debian_name()));
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", cpu.name()));
    let status = Command::new("sh").args(["-ec", SCRIPT]).args([&root, &home, &libraries]).status()?;
    ensure!(status.success() && is_jdk(&home, version), "Debian's JDK {version} does not run here");
    Ok(home)
}

fn download(version: u32) -> Result<PathBuf> {
    if version >= FIRST_FROM_DEBIAN {
        return from_debian(version);
    }
    from_conda(version)
}

/// In `target/tools/conda-openjdk-N`. These are built for glibc 2.17.
pub fn from_conda(version: u32) -> Result<PathBuf> {
    let prefix = tools_dir().join(format!("conda-openjdk-{version}"));
    if !prefix.join("bin/javac").exists() {
        install::conda(&format!("openjdk={version}"), &prefix, true)?;
    }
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
