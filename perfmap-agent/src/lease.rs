//! Keeps the hooks in for as long as a profiler shows signs of life, and no longer.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_common::agent::{Header, LEASE, READ_QUEUES_EVERY, UNCLAIMED};
use rustix::thread::futex;

use crate::jvm::Daemon;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long an exiting JVM waits for the profiler to read its last samples and counts.
const LINGER: Duration = Duration::from_secs(1);

/// How long a launched JVM waits for the profiler to put its probes in.
const CLAIM_PATIENCE: Duration = Duration::from_millis(500);

/// What the agent's thread does.
pub trait Duties {
    /// Calls `report` as soon as the hooks are in, or have failed.
    fn engage(&mut self, report: &dyn Fn(Result<()>));
    fn disengage(&mut self) -> Result<()>;
    /// Reads queues and looks for dead objects. Returns whether there is any such work.
    fn do_rounds(&mut self) -> bool;
    /// An exiting JVM would wait 300 ms for a thread that is still attached to it.
    fn leave_jvm(&mut self);
}

pub fn watch(header: &Header, duties: &mut impl Duties) -> ! {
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
                let _ = duties.disengage();
                header.hooked_for.store(0, Release);
            }
            UNCLAIMED if header.wanted.load(SeqCst) == 0 => header.hooked_for.store(owner, Release),
            _ if header.failed_for.load(Relaxed) == owner => {}
            _ => duties.engage(&|outcome| report(header, owner, outcome)),
        }
        if header.dying.load(SeqCst) != 0 {
            duties.leave_jvm();
        }
        let is_reading =
            header.hooked_for.load(Relaxed) != 0 && header.dying.load(SeqCst) == 0 && duties.do_rounds();
        wait(header, bell, (owner != 0).then_some(if is_reading { READ_QUEUES_EVERY } else { CHECK_EVERY }));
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
    ring(header);
    wait_while(header, LINGER, || {
        Daemon::exists() || header.owner.load(SeqCst) != 0 && header.death_seen.load(Acquire) == 0
    });
}

/// Called before a launched JVM has run any Java code, so that the profiler misses none of it.
pub fn await_claim(header: &Header) {
    wait_while(header, CLAIM_PATIENCE, || header.owner.load(SeqCst) == UNCLAIMED);
}

fn wait_while(header: &Header, patience: Duration, awaited: impl Fn() -> bool) {
    let start = Instant::now();
    loop {
        let bell = header.bell.load(Acquire);
        match patience.checked_sub(start.elapsed()) {
            Some(left) if awaited() => wait(header, bell, Some(left)),
            _ => return,
        }
    }
}

/// Wakes the agent's thread.
pub fn ring(header: &Header) {
    header.bell.fetch_add(1, SeqCst);
    let _ = futex::wake(&header.bell, futex::Flags::empty(), i32::MAX as u32);
}

fn wait(header: &Header, bell: u32, limit: Option<Duration>) {
    let limit = limit.and_then(|limit| futex::Timespec::try_from(limit).ok());
    // Every way that this can end means "look again".
    let _ = futex::wait(&header.bell, futex::Flags::empty(), bell, limit.as_ref());
}
