//! Installs what is missing, from apt, rustup, PyPI or conda-forge, and says so.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use anyhow::{Context, Result, ensure};

use crate::shell::{as_root, cargo, on_path, output, run, rustc, tools_dir, workspace};

/// Takes pairs of a program and the Debian package that has it.
pub fn programs(wanted: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<_> = wanted.iter().filter(|(program, _)| !on_path(program)).map(|pair| pair.1).collect();
    if missing.is_empty() { Ok(()) } else { apt(&missing) }
}

pub fn apt(packages: &[&str]) -> Result<()> {
    ensure!(
        on_path("apt-get"),
        "there is no apt-get here; install the likes of {} by hand",
        packages.join(", ")
    );
    update_apt();
    eprintln!("xtask: installing with apt: {}", packages.join(", "));
    let install = [
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "install",
        "--yes",
        "--quiet",
        "--no-install-recommends",
        // A new machine is often busy with its own upgrades.
        "--option=DPkg::Lock::Timeout=300",
    ];
    run(as_root("env").args(install).args(packages))
}

/// Puts apt's packages' files in a directory, and installs nothing.
pub fn unpack(packages: &[&str], directory: &Path) -> Result<()> {
    ensure!(
        !packages.is_empty(),
        "apt has nothing to put in {}; run this on Debian or Ubuntu",
        directory.display()
    );
    std::fs::create_dir_all(directory)?;
    let script =
        r#"apt-get download --quiet "$@"; for deb in *.deb; do dpkg-deb --extract "$deb" .; rm "$deb"; done"#;
    run(Command::new("sh").args(["-ec", script, "sh"]).args(packages).current_dir(directory))
}

pub fn apt_has(package: &str) -> bool {
    update_apt();
    let policy = output(Command::new("apt-cache").env("LC_ALL", "C").args(["policy", package]));
    policy.is_some_and(|policy| policy.contains("Candidate:") && !policy.contains("Candidate: (none)"))
}

fn update_apt() {
    static ONCE: Once = Once::new();
    // One unreachable source fails the update, and need not fail the installation.
    ONCE.call_once(|| drop(run(as_root("apt-get").args(["update", "--quiet=2"]))));
}

pub fn perf() -> Result<()> {
    if output(Command::new("perf").arg("--version")).is_some() {
        return Ok(());
    }
    let ubuntu = format!("linux-tools-{}", rustix::system::uname().release().to_string_lossy());
    apt(&[if apt_has("linux-perf") { "linux-perf" } else { &ubuntu }])
}

/// Fetches the jars of libraries that the tests profile. `name` is that of their list in `tests/maven`.
pub fn java_libraries(name: &str) -> Result<()> {
    let pom = format!("tests/maven/{name}.xml");
    let (jars, wanted) = (tools_dir().join(name), std::fs::read(workspace().join(&pom))?);
    if std::fs::read(jars.join("complete")).ok().as_ref() != Some(&wanted) {
        let _ = std::fs::remove_dir_all(&jars);
        let goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
        run(Command::new("mvn")
            .current_dir(workspace())
            .args(["--quiet", "--batch-mode", "--file", &pom, goal])
            .arg(format!("-Dmaven.repo.local={}", tools_dir().join("maven").display()))
            .arg(format!("-DoutputDirectory={}", jars.display())))?;
        std::fs::write(jars.join("complete"), wanted)?;
    }
    Ok(())
}

/// Fetches what `mvn exec:java` needs, so that the test of it can run offline.
pub fn maven_plugin() -> Result<()> {
    let (repository, done) = (tools_dir().join("maven"), tools_dir().join("maven/complete"));
    if !done.exists() {
        let flags = ["--quiet", "--batch-mode", "--file", "tests/maven/pom.xml", "-Dexec.skip", "exec:java"];
        run(Command::new("mvn")
            .current_dir(workspace())
            .args(flags)
            .arg(format!("-Dmaven.repo.local={}", repository.display())))?;
        std::fs::write(done, "")?;
    }
    Ok(())
}

/// Puts CentOS 7's C library in `target/tools/glibc-2.17`.
pub fn old_glibc() -> Result<()> {
    let prefix = tools_dir().join("glibc-2.17");
    if prefix.join("conda-meta").exists() { Ok(()) } else { conda("sysroot_linux-64=2.17", &prefix, false) }
}

pub fn rust_component(component: &str, subcommand: &str) -> Result<()> {
    if output(cargo().args([subcommand, "--version"])).is_some() {
        return Ok(());
    }
    run(Command::new("rustup").args(["component", "add", component]))
}

/// Does what micromamba does, with the conda project's own library.
const RATTLER: &str = "
import asyncio, sys, rattler
async def main(prefix, spec, alone):
    found = await rattler.solve(['conda-forge'], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install([r for r in found if not alone or r.name.normalized == spec.split('=')[0]], prefix)
asyncio.run(main(sys.argv[1], sys.argv[2], len(sys.argv) > 3))
";

/// Installs one conda-forge package, such as `openjdk=21`, into a directory of its own.
pub fn conda(package: &str, prefix: &Path, with_dependencies: bool) -> Result<()> {
    eprintln!("xtask: installing {package} from conda-forge into {}", prefix.display());
    let alone = (!with_dependencies).then_some("--no-deps");
    if let Some(installer) = ["micromamba", "mamba", "conda"].into_iter().find(|name| on_path(name)) {
        let flags =
            ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
        return run(Command::new(installer).args(flags).arg(prefix).arg(package).args(alone));
    }
    let home = tools_dir().join("rattler");
    let python = python_package(&home, "py-rattler", "rattler")?;
    std::fs::write(home.join("install.py"), RATTLER)?;
    run(Command::new(python).arg(home.join("install.py")).arg(prefix).arg(package).args(alone))
}

/// Returns the Python of a virtual environment at `home`, in which `module` can be imported.
pub fn python_package(home: &Path, requirement: &str, module: &str) -> Result<PathBuf> {
    let python = home.join("bin/python");
    if output(Command::new(&python).args(["-c", &format!("import {module}")])).is_none() {
        if output(Command::new("python3").args(["-c", "import ensurepip"])).is_none() {
            apt(&["python3-venv"])?;
        }
        run(Command::new("python3").args(["-m", "venv"]).arg(home))?;
        run(Command::new(&python).args(["-m", "pip", "install", "--quiet", requirement]))?;
    }
    Ok(python)
}

/// The source of Rust's own library.
pub fn rust_library() -> Result<PathBuf> {
    let version = rustc("--version")?.split(' ').nth(1).context("rustc gives no version")?.to_owned();
    let prefix = tools_dir().join(format!("rust-src-{version}"));
    let places = [PathBuf::from(rustc("--print=sysroot")?), prefix.clone()];
    let find =
        || places.iter().map(|root| root.join("lib/rustlib/src/rust/library")).find(|dir| dir.exists());
    if find().is_none() {
        // Where rustup's server cannot be reached, it tries for a very long time.
        let _ = run(Command::new("timeout").args(["30", "rustup", "component", "add", "rust-src"]));
    }
    if find().is_none() {
        conda(&format!("rust-src={version}"), &prefix, false)?;
    }
    find().context("cannot get the source of Rust's library; run `rustup component add rust-src`")
}
