//! Makes a `.deb`, an `.rpm` and a tarball of one static binary, which holds the manual pages and the agent too.

mod deb;
mod rpm;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
pub use deb::deb_in;

use crate::cpu::Cpu;
use crate::licences;
use crate::shell::{output, run, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const AGENT: &str = "lib/fjbpf/libperfmap_agent.so";
const SUMMARY: &str = "eBPF profiler for JVMs that run fork/join work";
const DESCRIPTION: &str = "Attributes CPU time to the tasks of ForkJoinPool, parallel streams,
CompletableFuture and virtual threads, and shows steals, idle workers and what
to change. It needs no JVM flags, and Linux 5.15 or later with BTF.";
/// The project has no mail address, and `.invalid` says so.
const MAINTAINER: &str = "The fjbpf project <fjbpf@packages.invalid>";

/// Adds the packages for `cpu` to the directory `out`, beside the bare program.
pub fn build(cpu: Cpu, fjbpf: &Path, out: &Path) -> Result<()> {
    let (staging, name) = (tempfile::tempdir()?, format!("fjbpf-{VERSION}-{}-linux", cpu.name()));
    let (staging, tree) = (staging.path(), staging.path().join(&name));
    fs::create_dir_all(out)?;
    lay_out(cpu, fjbpf, &tree, &staging.join("unpacked"))?;
    fs::copy(tree.join("bin/fjbpf"), out.join(&name))?;
    run(Command::new("tar")
        .current_dir(staging)
        .args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(out.join(format!("{name}.tar.gz")))
        .arg(name))?;
    deb::build(cpu, &under_usr(&tree, &staging.join("deb"))?, out)?;
    rpm::build(cpu, &under_usr(&tree, &staging.join("rpm"))?, out)?;
    eprintln!("xtask: made the packages for {} in {}", cpu.name(), out.display());
    Ok(())
}

/// Copies the tree to `usr` in `root`, adds the service's settings, and returns `root`.
fn under_usr(tree: &Path, root: &Path) -> Result<PathBuf> {
    fs::create_dir_all(root.join("etc/default"))?;
    run(Command::new("cp").arg("--archive").args([tree, &root.join("usr")]))?;
    readable(root)?;
    // It may be given a collector's credentials.
    put(&root.join("etc/default/fjbpf"), source("packaging/default")?, 0o600)?;
    Ok(root.into())
}

fn put(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, content)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

fn source(path: &str) -> Result<Vec<u8>> {
    fs::read(workspace().join(path)).with_context(|| format!("cannot read {path}"))
}

/// As under `/usr/local`.
fn lay_out(cpu: Cpu, fjbpf: &Path, tree: &Path, unpacked: &Path) -> Result<()> {
    put(&tree.join("bin/fjbpf"), fs::read(fjbpf)?, 0o755)?;
    run(cpu.running(fjbpf)?.arg("unpack").arg(unpacked))?;
    put(&tree.join(AGENT), fs::read(unpacked.join("libperfmap_agent.so"))?, 0o644)?;
    fs::remove_file(unpacked.join("libperfmap_agent.so"))?;
    run(Command::new(cpu.tool("strip"))
        .arg("--strip-unneeded")
        .args([tree.join("bin/fjbpf"), tree.join(AGENT)]))?;
    fs::create_dir_all(tree.join("share/man"))?;
    fs::rename(unpacked, tree.join("share/man/man1"))?;
    for (shell, path) in [
        ("bash", "bash-completion/completions/fjbpf"),
        ("zsh", "zsh/site-functions/_fjbpf"),
        ("fish", "fish/vendor_completions.d/fjbpf.fish"),
    ] {
        let script =
            output(cpu.running(fjbpf)?.args(["completions", shell])).context("fjbpf gave no completions")?;
        put(&tree.join("share").join(path), script + "\n", 0o644)?;
    }
    put(&tree.join("lib/systemd/system/fjbpf.service"), source("packaging/fjbpf.service")?, 0o644)?;
    let documents = tree.join("share/doc/fjbpf");
    put(&documents.join("third-party-licences"), licences::notices(cpu)?, 0o644)?;
    let own = [
        "README.md",
        "CHANGELOG.md",
        "LICENSE-MIT",
        "LICENSE-APACHE",
        "docs",
        "packaging/Containerfile",
        "packaging/kubernetes.yaml",
        "packaging/monitoring",
    ];
    run(Command::new("cp")
        .current_dir(workspace())
        .args(["--recursive", "--parents"])
        .args(own)
        .arg(&documents))?;
    run(Command::new("gzip")
        .args(["-9n", "--recursive"])
        .args([tree.join("share/man"), documents.join("third-party-licences")]))?;
    readable(tree)
}

/// Whatever the umask.
fn readable(tree: &Path) -> Result<()> {
    run(Command::new("chmod").args(["--recursive", "u=rwX,go=rX"]).arg(tree))
}
