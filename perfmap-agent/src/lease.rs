//! Keeps the hooks in for as long as a profiler shows signs of life, and no longer.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_common::agent::{Header, LEASE, UNCLAIMED};
use rustix::thread::futex;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long an exiting JVM waits for the profiler to read its last samples and counts.
const LINGER: Duration = Duration::from_secs(1);

pub fn watch(header: &Header, engage: impl Fn() -> Result<()>, disengage: impl Fn() -> Result<()>) -> ! {
    let mut last_sign = (0, 0, Instant::now());
    loop {
        let bell = header.bell.load(Acquire);
        let (owner, heartbeat) = (header.owner.load(Acquire), header.heartbeat.load(Relaxed));
        if (owner, heartbeat) != (last_sign.0, last_sign.1) {
            last_sign = (owner, heartbeat, Instant::now());
        } else if owner != 0 && last_sign.2.elapsed() > LEASE {
            let _ = header.owner.compare_exchange(owner, 0, SeqCst, SeqCst);
            continue;
        }
        match header.hooked_for.load(Relaxed) {
            hooked_for if hooked_for == owner => {}
            // A JVM that is being torn down is left alone.
            _ if header.dying.load(SeqCst) != 0 => {}
            _ if owner == 0 => {
                // Should this fail, the hooks stay, harmlessly, and are put in afresh next time.
                let _ = disengage();
                header.hooked_for.store(0, Release);
            }
            UNCLAIMED => header.hooked_for.store(owner, Release),
            _ if header.failed_for.load(Relaxed) == owner => {}
            _ => report(header, owner, engage()),
        }
        wait(header, bell, (owner != 0).then_some(CHECK_EVERY));
    }
}

/// Tells `owner` how hooking went.
pub fn report(header: &Header, owner: u64, outcome: Result<()>) {
    match outcome {
        Ok(()) => header.hooked_for.store(owner, Release),
        Err(error) => {
            header.error.set(&format!("{error:#}"));
            header.failed_for.store(owner, Release);
        }
    }
}

/// Called as the JVM exits: once it is gone, its last samples cannot be unwound.
pub fn linger(header: &Header) {
    header.dying.store(1, SeqCst);
    let start = Instant::now();
    loop {
        let bell = header.bell.load(Acquire);
        let awaited = header.owner.load(SeqCst) != 0 && header.death_seen.load(Acquire) == 0;
        match LINGER.checked_sub(start.elapsed()) {
            Some(left) if awaited => wait(header, bell, Some(left)),
            _ => return,
        }
    }
}

fn wait(header: &Header, bell: u32, limit: Option<Duration>) {
    let limit = limit.and_then(|limit| futex::Timespec::try_from(limit).ok());
    // Every way that this can end means "look again".
    let _ = futex::wait(&header.bell, futex::Flags::empty(), bell, limit.as_ref());
}
