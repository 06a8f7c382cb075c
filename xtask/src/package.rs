//! Makes a `.deb` and a tarball of one binary, which holds the manual pages and the agent too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{output, run, workspace};
use crate::{install, licences};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const AGENT: &str = "lib/fjbpf/libperfmap_agent.so";
const DESCRIPTION: &str = "eBPF profiler for JVMs that run fork/join work
 Attributes CPU time to the tasks of ForkJoinPool, parallel streams,
 CompletableFuture and virtual threads, and shows steals, idle workers and what
 to change. It needs no JVM flags, and Linux 5.15 or later with BTF.";

pub fn build(fjbpf: &Path, out: &Path) -> Result<()> {
    install::programs(&[("strip", "binutils"), ("dpkg-shlibdeps", "dpkg-dev")])?;
    let _ = fs::remove_dir_all(out);
    let (staging, name) = (out.join("staging"), format!("fjbpf-{VERSION}-x86_64-linux"));
    let tree = staging.join(&name);
    lay_out(fjbpf, &tree, &staging.join("unpacked"))?;
    let tarball = out.join(format!("{name}.tar.gz"));
    run(Command::new("tar")
        .current_dir(&staging)
        .args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(&tarball)
        .arg(name))?;
    let deb = out.join(format!("fjbpf_{VERSION}_amd64.deb"));
    debian(&tree, &staging, &deb)?;
    fs::remove_dir_all(staging)?;
    eprintln!("xtask: made {} and {}", deb.display(), tarball.display());
    Ok(())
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
fn lay_out(fjbpf: &Path, tree: &Path, unpacked: &Path) -> Result<()> {
    put(&tree.join("bin/fjbpf"), fs::read(fjbpf)?, 0o755)?;
    run(Command::new("strip").arg("--strip-debug").arg(tree.join("bin/fjbpf")))?;
    run(Command::new(fjbpf).arg("unpack").arg(unpacked))?;
    fs::create_dir_all(tree.join(AGENT).with_file_name(""))?;
    fs::rename(unpacked.join("libperfmap_agent.so"), tree.join(AGENT))?;
    fs::create_dir_all(tree.join("share/man"))?;
    fs::rename(unpacked, tree.join("share/man/man1"))?;
    for (shell, path) in [
        ("bash", "bash-completion/completions/fjbpf"),
        ("zsh", "zsh/site-functions/_fjbpf"),
        ("fish", "fish/vendor_completions.d/fjbpf.fish"),
    ] {
        let script =
            output(Command::new(fjbpf).args(["completions", shell])).context("fjbpf gave no completions")?;
        put(&tree.join("share").join(path), script + "\n", 0o644)?;
    }
    put(&tree.join("lib/systemd/system/fjbpf.service"), source("packaging/fjbpf.service")?, 0o644)?;
    let documents = tree.join("share/doc/fjbpf");
    put(&documents.join("third-party-licences"), licences::notices()?, 0o644)?;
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

fn debian(tree: &Path, staging: &Path, deb: &Path) -> Result<()> {
    let (root, usr) = (staging.join("root"), staging.join("root/usr"));
    ["DEBIAN", "etc/default"].iter().try_for_each(|directory| fs::create_dir_all(root.join(directory)))?;
    fs::rename(tree, &usr)?;
    fs::rename(usr.join("share/zsh/site-functions"), usr.join("share/zsh/vendor-completions"))?;
    let copyright = "fjbpf is under MIT, below, or /usr/share/common-licenses/Apache-2.0, at your\nchoice. The libraries in it are listed in third-party-licences.gz.\n\n";
    put(
        &usr.join("share/doc/fjbpf/copyright"),
        [copyright.as_bytes(), &source("LICENSE-MIT")?].concat(),
        0o644,
    )?;
    readable(&root)?;
    // It may be given a collector's credentials.
    put(&root.join("etc/default/fjbpf"), source("packaging/debian/default")?, 0o600)?;
    put(&root.join("DEBIAN/conffiles"), "/etc/default/fjbpf\n", 0o644)?;
    for script in ["postinst", "prerm"] {
        put(&root.join("DEBIAN").join(script), source(&format!("packaging/debian/{script}"))?, 0o755)?;
    }

    // The tool runs only where there is such a file.
    put(&staging.join("debian/control"), "", 0o644)?;
    let libraries = output(
        Command::new("dpkg-shlibdeps")
            .current_dir(staging)
            .arg("-O")
            .args([usr.join("bin/fjbpf"), usr.join(AGENT)]),
    );
    let depends = libraries
        .as_deref()
        .and_then(|it| it.strip_prefix("shlibs:Depends="))
        .context("dpkg-shlibdeps failed; run this on Debian or Ubuntu")?;
    let size = output(Command::new("du").args(["--summarize", "--apparent-size", "-k"]).arg(&root))
        .unwrap_or_default();
    let fields = [
        ("Package", "fjbpf"),
        ("Version", VERSION),
        ("Architecture", "amd64"),
        ("Maintainer", "The fjbpf project"),
        ("Installed-Size", size.split('\t').next().unwrap_or_default()),
        ("Depends", depends),
        ("Suggests", "ca-certificates, default-jre-headless"),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", DESCRIPTION),
    ];
    put(
        &root.join("DEBIAN/control"),
        fields.map(|(name, value)| format!("{name}: {value}\n")).concat(),
        0o644,
    )?;
    run(Command::new("dpkg-deb").args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).args([&root, deb]))
}
