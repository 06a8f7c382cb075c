//! Makes a live run: chooses the targets, and merges the kernel's and the agents' reports into events.
//!
//! Two threads do most of it. The collector drains the kernel every few milliseconds and unwinds at once, before
//! compiled code can be freed. The encoder then names the frames, which can take much longer. A third thread
//! reads the JVMs' heaps, and tells the collector what it finds.

mod activities;
mod address_space;
mod agent;
mod allocator_pace;
mod allocator_probes;
mod allocator_sites;
mod attachment;
mod backlog;
mod carriers;
mod collections;
mod collector;
mod context;
mod encoder;
mod full_pipes;
mod heap_reader;
mod history;
mod holdings;
mod image;
mod ledger;
mod lock_watches;
mod long_sleeps;
mod origins;
mod pools;
mod progress;
mod raw_event;
mod recompilation;
mod sleepers;
mod tallies;
mod target;
mod task_records;
mod threads;
mod tracked;
mod vm_sites;
mod vm_watch;

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::Result;
pub use attachment::Attach;
use backlog::Backlog;
use collector::Collector;
use encoder::Encoder;
use fjbpf_model::event::{Counter, Event};
use fjbpf_model::units::Pid;
pub use target::Target;

use crate::jvm::Extras;
use crate::symbols::Symbols;

/// Batches that may wait between the threads. Beyond that the kernel's rings fill, and count their losses.
const QUEUE: usize = 256;

pub struct Plan {
    pub target: Target,
    pub duration: Option<Duration>,
    pub frequency: u32,
    pub counter: Option<Counter>,
    pub attach: Attach,
    /// Load the agent even into a JVM that seems to have no room for it.
    pub force_attach: bool,
    /// Use eBPF even on a kernel that is known to freeze under it.
    pub force_ebpf: bool,
    pub extras: Extras,
    /// Sample `malloc` and `mmap`.
    pub native_memory: bool,
    /// The agent's library, for a command that is launched.
    pub agent: &'static [u8],
}

/// What the collector and the reader of its events tell each other, beside the events.
#[derive(Default)]
struct Status {
    backlog: Backlog,
    /// Each JVM that was there at the start has its hooks in, or is only observed.
    is_settled: AtomicBool,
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
    status: Arc<Status>,
}

impl Capture {
    /// Returns once sampling has begun, with the command if the target was one.
    pub fn start(plan: Plan) -> Result<(Self, Option<Child>)> {
        crate::own_memory::keep_small();
        let is_system_or_cgroup = plan.target.is_system_or_cgroup();
        let status = Arc::<Status>::default();
        let (collector, session, child) = Collector::start(plan, status.clone())?;
        let (requests, inbox) = mpsc::channel();
        let (raw_events_out, raw_events) = mpsc::sync_channel(QUEUE);
        let (events_out, events) = mpsc::sync_channel(QUEUE);
        let encode = move || {
            let mut encoder = Encoder::new(session, Symbols::new(is_system_or_cgroup));
            let _ = raw_events.into_iter().try_for_each(|batch| events_out.send(encoder.encode(batch)));
        };
        let threads = vec![
            Builder::new()
                .name("fjbpf-collect".into())
                .spawn(move || collector.run(&inbox, &raw_events_out))?,
            Builder::new().name("fjbpf-encode".into()).spawn(encode)?,
        ];
        Ok((Self { requests, events: Some(events), threads, status }, child))
    }

    /// The events that arrive within `patience`, if any. `None` once the run is over.
    pub fn next(&mut self, patience: Duration) -> Option<Vec<Event>> {
        match self.events.as_ref()?.recv_timeout(patience) {
            Ok(events) => {
                self.status
                    .backlog
                    .remove(events.iter().filter(|it| matches!(it, Event::TaskLog(_))).count());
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

    /// Whether the attempts to attach that began with the run are over. Sampling does not wait for that.
    pub fn is_settled(&self) -> bool {
        self.status.is_settled.load(Ordering::Acquire)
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
        for thread in self.threads.drain(..) {
            drop(thread.join());
        }
    }
}
