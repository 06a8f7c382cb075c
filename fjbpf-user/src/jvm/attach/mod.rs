//! Loads the agent into a running JVM.
//!
//! HotSpot starts listening when it gets SIGQUIT and finds a trigger file. The same signal kills a process
//! that does not catch it, and makes a JVM that will not listen print a thread dump. So whatever can be
//! known beforehand is checked here, and a child process running as the JVM's user does the rest.

pub mod helper;

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{OFlags, StatVfsMountFlags};

use super::hotspot::HotSpot;
use crate::process::Handle;

/// The helper has shorter limits of its own, but its user may stop it.
const TIME_LIMIT: Duration = Duration::from_secs(25);

/// Fails with the cause and the remedy if attaching cannot work. The JVM must have read its options.
pub fn check(process: &Handle, jvm: &HotSpot) -> Result<()> {
    let has_socket = check_lasting(process, jvm)?;
    ensure!(has_socket || jvm.feature_version() > 8 || !has_listener(process), helper::SOCKET_GONE);
    Ok(())
}

/// Only for what waiting would not change. Returns whether the JVM has a socket.
fn check_lasting(process: &Handle, jvm: &HotSpot) -> Result<bool> {
    let without = "restart it without that, or under `fjbpf record --`";
    ensure!(
        jvm.flag("DisableAttachMechanism") != Some(true),
        "it runs with -XX:+DisableAttachMechanism; {without}"
    );
    ensure!(
        jvm.flag("EnableDynamicAgentLoading") != Some(false),
        "it runs with -XX:-EnableDynamicAgentLoading; {without}"
    );
    let mappings = process.mappings().context("it has exited")?;
    let on_musl = mappings
        .iter()
        .any(|it| it.file_name().starts_with("ld-musl") || it.file_name().starts_with("libc.musl"));
    ensure!(!on_musl, "it runs on musl and the agent needs glibc; use an image based on glibc");
    ensure!(
        process.stat().is_some_and(|stat| !matches!(stat.state, 'T' | 't')),
        "it is stopped; continue it first"
    );

    let root = process.root().context("fjbpf may not look into its root directory; run with sudo")?;
    let flags =
        |path: &str| Some(rustix::fs::fstatvfs(root.locate(path, OFlags::DIRECTORY).ok()?).ok()?.f_flag);
    let allows = |path, banned| flags(path).is_some_and(|flags| !flags.intersects(banned));
    let has_socket = root.locate(&helper::socket_path(process.inner_pid()), OFlags::NOFOLLOW).is_ok();
    if !has_socket {
        ensure!(allows("/tmp", StatVfsMountFlags::RDONLY), helper::NO_TMP);
        // Under `-Xrs` a JVM opens its socket unasked, near the end of its start-up.
        ensure!(jvm.flag("ReduceSignalUsage") != Some(true) || process.is_young(), helper::NO_SIGNAL);
    }
    Ok(has_socket)
}

fn has_listener(process: &Handle) -> bool {
    process
        .tids()
        .into_iter()
        .filter_map(|tid| process.thread(tid))
        .any(|thread| thread.comm == "Attach Listener")
}

/// The helper at work.
pub struct Attempt {
    helper: Child,
    started: Instant,
}

impl Attempt {
    pub fn start(process: &Handle, jvm: &HotSpot) -> Result<Self> {
        check_lasting(process, jvm)?;
        let helper = Command::new("/proc/self/exe")
            .args([
                helper::COMMAND,
                &process.pid.to_string(),
                &process.birth.to_string(),
                &jvm.feature_version().to_string(),
            ])
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start fjbpf's attach helper")?;
        Ok(Self { helper, started: Instant::now() })
    }

    /// `None` until it has ended. Success gives the JVM's answer, but only the agent's own word counts.
    pub fn outcome(&mut self) -> Option<Result<String>> {
        match self.helper.try_wait() {
            Ok(None) if self.started.elapsed() < TIME_LIMIT => None,
            Ok(None) => {
                Some(Err(anyhow!("attaching took more than {TIME_LIMIT:?}; try again when it is less busy")))
            }
            Ok(Some(status)) => Some(self.answer(status.success())),
            Err(error) => Some(Err(error.into())),
        }
    }

    fn answer(&mut self, success: bool) -> Result<String> {
        let mut answer = String::new();
        self.helper.stdout.take().context("the helper has no output")?.read_to_string(&mut answer)?;
        if !success {
            bail!("{}", answer.trim());
        }
        Ok(answer.trim().to_owned())
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        // A helper that is still within its time is left to finish, so that it removes its files.
        if self.started.elapsed() >= TIME_LIMIT {
            let _ = self.helper.kill();
            let _ = self.helper.wait();
        }
    }
}
