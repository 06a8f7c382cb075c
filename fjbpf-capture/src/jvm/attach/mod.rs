//! Loads the agent into a running JVM.
//!
//! HotSpot starts listening when it gets SIGQUIT and finds a trigger file. The same signal kills a process
//! that does not catch it, and makes a JVM that will not listen print a thread dump. And the agent can kill a JVM
//! that is short of room. So whatever can be known beforehand is checked first. A child process does all of it,
//! since it can take seconds.

pub mod helper;
mod polls;
mod room;

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fjbpf_hotspot::{HotSpot, Usage};
pub use room::{Demand, Shortage};
use rustix::fs::{OFlags, StatVfsMountFlags};

use super::Link;
use crate::process::Handle;

/// The helper has shorter limits of its own, but its user may stop it.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const START_UP: Duration = Duration::from_secs(4);

/// Fails with the cause and the remedy if attaching cannot work or is not safe. The JVM must have read its options.
pub fn check(process: &Handle, usage: &mut Usage) -> Result<()> {
    if Link::find(process)?.is_none() {
        let has_socket = check_lasting(process, &usage.jvm)?;
        ensure!(has_socket || usage.jvm.feature_version() > 8 || !has_listener(process), helper::SOCKET_GONE);
    }
    check_harmless(process, usage, Demand::default())
}

/// What `--force-attach` overrides.
fn check_harmless(process: &Handle, usage: &mut Usage, demand: Demand) -> Result<()> {
    // By the time that it starts a second Java thread, a JVM has made its heap and settled its flags.
    if process.is_young() {
        within(START_UP, || usage.jvm.java_threads().is_none_or(|threads| threads.len() > 1).then_some(()));
    }
    // Classes that were replaced or patched would be left out of the archive, or stored with their hooks.
    let jvm = &usage.jvm;
    let writes_archive = jvm.text_flag("ArchiveClassesAtExit").is_some()
        || jvm.flag("RecordDynamicDumpInfo") == Some(true)
        || jvm.text_flag("AOTCacheOutput").is_some()
        || jvm.text_flag("AOTMode").is_some_and(|mode| ["record", "create"].contains(&&*mode));
    ensure!(
        !writes_archive,
        "it is to write an archive of its classes (CDS), which an agent would spoil; attach to a run that only reads one"
    );
    Ok(room::check(process, usage, demand)?)
}

fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let before = Instant::now();
        match attempt() {
            None if start.elapsed() < limit => {
                std::thread::sleep(before.elapsed().max(Duration::from_millis(2)))
            }
            outcome => return outcome,
        }
    }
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
    let state = process.stat().context("it has exited")?.state;
    ensure!(!matches!(state, 'T' | 't'), "it is stopped; continue it first");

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
    /// `None` only while this is dropped.
    helper: Option<Child>,
    started: Instant,
}

impl Attempt {
    /// `demand` is `None` to attach whether or not there is room.
    pub fn start(process: &Handle, demand: Option<Demand>) -> Result<Self> {
        let flags = [
            ("--force", demand.is_none()),
            ("--task-log", demand.is_some_and(|it| it.task_log)),
            ("--unhooking", demand.is_some_and(|it| it.unhooking)),
            ("--many-classes", demand.is_some_and(|it| it.many_classes)),
        ];
        let helper = Command::new("/proc/self/exe")
            .args([helper::COMMAND, &process.pid.to_string(), &process.birth.to_string()])
            .args(flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag))
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start fjbpf's attach helper")?;
        Ok(Self { helper: Some(helper), started: Instant::now() })
    }

    /// `None` until it has ended. Success gives the JVM's answer, but only the agent's own word counts. The error
    /// is a [`Shortage`] if a later attempt may succeed.
    pub fn outcome(&mut self) -> Option<Result<String>> {
        match self.helper.as_mut()?.try_wait() {
            Ok(None) if self.started.elapsed() < TIME_LIMIT => None,
            Ok(None) => {
                Some(Err(anyhow!("attaching took more than {TIME_LIMIT:?}; try again when it is less busy")))
            }
            Ok(Some(status)) => Some(self.answer(status.code())),
            Err(error) => Some(Err(error.into())),
        }
    }

    /// Waits for the outcome until the helper has run for `limit`.
    pub fn outcome_within(&mut self, limit: Duration) -> Option<Result<String>> {
        within(limit.saturating_sub(self.started.elapsed()), || self.outcome())
    }

    /// Has the helper stop short of loading the agent, and gives its failure if that comes within `patience`.
    pub fn call_off(&mut self, patience: Duration) -> Option<anyhow::Error> {
        self.helper.as_mut()?.stdin = None;
        within(patience, || self.outcome())?.err()
    }

    fn answer(&mut self, status: Option<i32>) -> Result<String> {
        let mut answer = String::new();
        let output = self.helper.as_mut().and_then(|helper| helper.stdout.take());
        output.context("the helper has no output")?.read_to_string(&mut answer)?;
        let answer = answer.trim().to_owned();
        match status {
            Some(0) => Ok(answer),
            Some(status) if status == i32::from(helper::SHORT_OF_ROOM) => Err(Shortage(answer).into()),
            _ => bail!("{answer}"),
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let Some(mut helper) = self.helper.take() else { return };
        // A helper that is still within its time is left to finish, so that it removes its files.
        if self.started.elapsed() >= TIME_LIMIT {
            let _ = helper.kill();
        }
        // One that waits for a stalled file system does not even die, so another thread reaps it.
        if matches!(helper.try_wait(), Ok(None)) {
            let _ = std::thread::Builder::new().name("fjbpf-reap".into()).spawn(move || helper.wait());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_that_outlasts_its_attempt_leaves_no_zombie() {
        // Like the helper, it ends when its input does.
        let mut helper = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (input, entry) = (helper.stdin.take(), format!("/proc/{}", helper.id()));
        drop(Attempt { helper: Some(helper), started: Instant::now() });
        let is_gone = || !std::fs::exists(&entry).unwrap();
        assert!(!is_gone());
        drop(input);
        assert!(within(Duration::from_secs(20), || is_gone().then_some(())).is_some());
    }
}
