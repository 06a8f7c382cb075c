//! Runs `fjbpf demo`.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow};
use fjbpf_capture::capture::Target;
use fjbpf_capture::process::StartError;

use super::capture_args::CaptureArgs;
use super::live::Live;
use super::top::{self, ViewArgs};
use crate::tui::{Page, Start};

const JAR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/demo.jar"));

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    capture: CaptureArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut jar = tempfile::Builder::new()
        .prefix("fjbpf-demo-")
        .suffix(".jar")
        .tempfile()
        .context("cannot unpack the demo")?;
    jar.write_all(JAR)?;
    jar.as_file().set_permissions(Permissions::from_mode(0o644))?;
    let in_home = std::env::var_os("JAVA_HOME")
        .map(|home| Path::new(&home).join("bin/java"))
        .filter(|java| java.exists());
    let mut java = Command::new(in_home.unwrap_or("java".into()));
    java.args(["-Xmx256m", "-cp"])
        .arg(jar.path())
        .arg("Demo")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());

    let mut live = Live::start(args.capture.plan(Target::Command(java.into()))).map_err(|error| {
        match error.is::<StartError>() {
            true => anyhow!("the demo cannot start java; install a JDK, or set JAVA_HOME"),
            false => error,
        }
    })?;
    let shown = top::show(
        &mut live,
        &args.view,
        Start { page: Page::TASKS, showing: args.view.showing(), offer_attach: false },
    );
    live.kill();
    shown.map(|()| ExitCode::SUCCESS)
}
