//! A live run: chooses the targets, and merges the kernel's and the agents' reports into events.
//!
//! Two threads do it. The collector drains the kernel every few milliseconds and unwinds at once, before
//! compiled code can be freed. The encoder then names the frames, which can take much longer.

mod address_space;
mod attachment;
mod collector;
mod encoder;
mod fact;
mod history;
mod image;
mod ledger;
mod pools;
mod tallies;
mod target;
mod threads;
mod tracked;
mod vm_sites;
mod vm_watch;

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use collector::Collector;
use encoder::Encoder;
pub use target::Target;

use crate::event::{Counter, Event};
use crate::jvm::Extras;
use crate::symbols::Symbols;
use crate::units::Pid;

/// Batches that may wait between the threads. Beyond that the kernel's rings fill, and count their losses.
const QUEUE: usize = 256;

pub struct Plan {
    pub target: Target,
    pub duration: Option<Duration>,
    pub frequency: u32,
    pub counter: Option<Counter>,
    /// Load the agent into every JVM among the targets.
    pub attach: bool,
    pub extras: Extras,
}

enum Request {
    Attach(Pid),
    Stop,
}

/// Dropping it ends the run, and waits for the agents to take their hooks off.
pub struct Capture {
    requests: Sender<Request>,
    events: Option<Receiver<Vec<Event>>>,
    threads: Vec<JoinHandle<()>>,
    backlog: Arc<AtomicUsize>,
}

impl Capture {
    /// Returns once sampling has begun, with the command if the target was one.
    pub fn start(plan: Plan) -> Result<(Self, Option<Child>)> {
        crate::heap::keep_small();
        let is_wide = plan.target.is_wide();
        let backlog = Arc::new(AtomicUsize::new(0));
        let (collector, session, child) = Collector::start(plan, backlog.clone())?;
        let (requests, inbox) = mpsc::channel();
        let (facts_out, facts) = mpsc::sync_channel(QUEUE);
        let (events_out, events) = mpsc::sync_channel(QUEUE);
        let encode = move || {
            let mut encoder = Encoder::new(session, Symbols::new(is_wide));
            let _ = facts.into_iter().try_for_each(|batch| events_out.send(encoder.encode(batch)));
        };
        let threads = vec![
            Builder::new().name("fjbpf-collect".into()).spawn(move || collector.run(&inbox, &facts_out))?,
            Builder::new().name("fjbpf-encode".into()).spawn(encode)?,
        ];
        Ok((Self { requests, events: Some(events), threads, backlog }, child))
    }

    /// The events that arrive within `patience`, if any. `None` once the run is over.
    pub fn next(&mut self, patience: Duration) -> Option<Vec<Event>> {
        match self.events.as_ref()?.recv_timeout(patience) {
            Ok(events) => {
                self.backlog.fetch_sub(
                    events.iter().filter(|event| matches!(event, Event::TaskLog(_))).count(),
                    Ordering::Relaxed,
                );
                Some(events)
            }
            Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => {
                // A thread that panicked must not pass for a run that ended.
                let panics: Vec<_> =
                    self.threads.drain(..).filter_map(|thread| thread.join().err()).collect();
                panics.into_iter().next().map(|panic| std::panic::resume_unwind(panic))
            }
        }
    }

    pub fn attach(&self, pid: Pid) {
        let _ = self.requests.send(Request::Attach(pid));
    }

    /// The last events still follow.
    pub fn stop(&self) {
        let _ = self.requests.send(Request::Stop);
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.stop();
        self.events = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
