//! Provides the Prometheus and the OpenTelemetry collector that the tests of `fjbpf serve` start.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use crate::install;
use crate::shell::{output, run, tools_dir, workspace};

const GO: &str = "go-nocgo=1.26";

fn source() -> PathBuf {
    workspace().join("tests/collector")
}

/// It is only unpacked, since installing it would start a server.
pub fn install_prometheus() -> Result<()> {
    install::programs(&[("openssl", "openssl")])?;
    let home = tools_dir().join("prometheus");
    if home.join("usr/bin/promtool").exists() {
        return Ok(());
    }
    let packages: Vec<_> = ["prometheus", "promtool"].into_iter().filter(|it| install::apt_has(it)).collect();
    install::unpack(&packages, &home)
}

/// The one on the path if it is new enough for the collector, or else conda-forge's.
fn go() -> Result<Command> {
    let go = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(source()).env("GOTOOLCHAIN", "local").env("CGO_ENABLED", "0");
        command
    };
    if output(go("go".into()).args(["list", "-m"])).is_some() {
        return Ok(go("go".into()));
    }
    if !tools_dir().join("go/bin/go").exists() {
        install::conda(GO, &tools_dir().join("go"), true)?;
    }
    Ok(go(tools_dir().join("go/bin/go")))
}

pub fn build_collector() -> Result<()> {
    let sources = [fs::read(source().join("main.go"))?, fs::read(source().join("go.mod"))?];
    let (wanted, stamp) = (Sha256::digest(sources.concat()).to_vec(), tools_dir().join("bin/otelcol.stamp"));
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        // It takes a few requests, and optimising it would double the build.
        run(go()?
            .args(["build", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o"])
            .arg(stamp.with_extension("")))?;
        fs::write(stamp, wanted)?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    let root = output(go()?.args(["env", "GOROOT"])).unwrap_or_default();
    let changes = output(Command::new(PathBuf::from(root).join("bin/gofmt")).arg("-d").arg(source()));
    ensure!(changes.as_deref() == Some(""), "tests/collector is not formatted; run gofmt -w on it");
    run(go()?.args(["vet", "-gcflags=all=-N -l -dwarf=false"]))
}
