//! Decides whether and when one JVM gets the agent, a step at a time. The run never waits for it.
//!
//! ```text
//! Observing -> Wanted -> (AwaitingWorkers) -> Loading -> Linked
//!                                              |   ^
//!                                              v   |
//!                                           ShortOfRoom          any failure that lasts -> Refused
//! ```

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use fjbpf_common::agent::extra;
use fjbpf_hotspot::ThreadKind;
use fjbpf_model::units::{Nanos, Pid};

use super::address_space::Sources;
use super::agent::Agent;
use super::image::Image;
use crate::jvm::attach::{Attempt, Demand, Shortage, helper};
use crate::jvm::{Extras, Link};
use crate::kernel::{Kernel, Maps, now};
use crate::process::Handle;

/// A process that is not a JVM yet is looked at less often as it gets older.
const LOOK_EVERY: (Nanos, Nanos) = (Nanos::millis(1), Nanos::millis(1000));
/// So is a JVM that has no room.
const RETRY_EVERY: (Nanos, Nanos) = (Nanos::millis(10_000), Nanos::millis(300_000));
/// Listing a JVM's threads takes at most one part in this many of the time.
const LISTING_SHARE: u64 = 100;

const AGENT_NEEDS: &str = "memfd_create, and a file size limit above 80 MB";

/// Which of the targets get the agent, if they have room for it.
#[derive(Clone, Copy, PartialEq, PartialOrd, Default)]
pub enum Attach {
    #[default]
    None,
    /// The JVMs that have fork/join workers, other than the carriers of virtual threads.
    WithWorkers,
    All,
}

/// What the user asked of every agent.
#[derive(Clone)]
pub struct Request {
    pub extras: Extras,
    pub is_forced: bool,
}

impl Request {
    /// `None` if room is not to be checked.
    fn demand(&self) -> Option<Demand> {
        let spans_classes =
            |glob: &String| glob.contains("**") || glob.rsplit_once('.').is_none_or(|it| it.0.contains('*'));
        (!self.is_forced).then(|| Demand {
            task_log: self.extras.flags & extra::EXACT != 0,
            many_classes: self.extras.globs.iter().any(spans_classes),
            unhooking: false,
        })
    }
}

#[derive(Default)]
pub struct Attachment {
    wish: Attach,
    since: Nanos,
    state: State,
    /// A thread has been seen that looks like a worker, and the JVM's threads have not been listed since.
    has_new_worker: bool,
    /// A sample has shown a worker in the program's own task.
    runs_tasks: bool,
    was_short: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Observing,
    /// The process is not yet a JVM that can run Java.
    Wanted {
        next_look: Nanos,
    },
    AwaitingWorkers {
        next_listing: Nanos,
    },
    Loading(Attempt),
    ShortOfRoom {
        next_attempt: Nanos,
    },
    Linked(Box<Agent>),
    /// Attaching was tried, and the user was told why it failed.
    Refused,
}

impl Attachment {
    pub fn want(&mut self, wish: Attach, now: Nanos) {
        if wish > self.wish {
            self.wish = wish;
            if matches!(self.state, State::Observing | State::AwaitingWorkers { .. }) {
                self.state = State::Wanted { next_look: now };
                self.since = now;
            }
        }
    }

    pub fn agent(&mut self) -> Option<&mut Agent> {
        if let State::Linked(agent) = &mut self.state { Some(agent) } else { None }
    }

    pub fn wanted_since(&self) -> Option<Nanos> {
        matches!(self.state, State::Wanted { .. }).then_some(self.since)
    }

    pub fn is_under_way(&self) -> bool {
        match &self.state {
            State::Loading(_) => !self.was_short,
            State::Linked(agent) => !agent.hooked,
            _ => false,
        }
    }

    pub fn awaits_workers(&self) -> bool {
        matches!(self.state, State::AwaitingWorkers { .. })
    }

    /// Notes a thread that looks like a worker. It may be a carrier of virtual threads, which has the same name and the
    /// same stack when it is idle.
    pub fn note_possible_worker(&mut self) {
        self.has_new_worker = true;
    }

    pub fn note_running_task(&mut self) {
        self.runs_tasks = true;
    }

    /// Whether it is time to see if the process has become a JVM.
    pub fn look_is_due(&mut self, now: Nanos) -> bool {
        let State::Wanted { next_look } = &mut self.state else { return false };
        let due = now >= *next_look;
        if due {
            *next_look = now + Nanos((now - self.since).0 / 16).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
        }
        due
    }

    /// An error gives the cause and the remedy. After it, the JVM is only observed, at least for a while.
    pub fn advance(
        &mut self,
        image: &mut Image,
        sources: &mut Sources,
        kernel: &mut Kernel,
        request: &Request,
    ) -> Result<()> {
        let Some(process) = sources.process else { return Ok(()) };
        let advanced = self.load(process, image, sources.now, request).and_then(|()| {
            // An agent that was loaded unasked touches no more than it came for.
            let executors = if self.wish == Attach::All { extra::EXECUTORS } else { 0 };
            let extras = || Extras { flags: request.extras.flags | executors, ..request.extras.clone() };
            self.agent().map_or(Ok(()), |agent| agent.advance(sources, kernel, &extras()))
        });
        let Err(error) = advanced else { return Ok(()) };
        self.release(sources.pid, &mut kernel.maps);
        if !error.is::<Shortage>() {
            self.state = State::Refused;
            return Err(error);
        }
        let pause = (sources.now - self.since).clamp(RETRY_EVERY.0, RETRY_EVERY.1);
        self.state = State::ShortOfRoom { next_attempt: sources.now + pause };
        if std::mem::replace(&mut self.was_short, true) { Ok(()) } else { Err(error) }
    }

    fn load(&mut self, process: &Handle, image: &mut Image, time: Nanos, request: &Request) -> Result<()> {
        let attempt = || Attempt::start(process, request.demand()).map(State::Loading);
        let linked = |link| State::Linked(Box::new(Agent::new(link)));
        self.state = match &mut self.state {
            State::Wanted { .. } if image.jvm.is_some() || image.has_unreadable_jvm => {
                // By the time it can run Java, a JVM has read its options and loaded the agents among them.
                let is_ready = image.jvm.as_mut().map(|jvm| jvm.entry_return() != 0);
                match (Link::find(process)?, is_ready) {
                    // A launched JVM's agent holds it back until its lease is taken.
                    (Some(link), _) if link.is_unclaimed() => linked(link),
                    (_, Some(false)) => return Ok(()),
                    (_, Some(true)) if self.wish == Attach::All || has_workers(image) => attempt()?,
                    (_, Some(true)) => State::AwaitingWorkers { next_listing: time },
                    (Some(link), None) if request.is_forced => linked(link),
                    (_, None) => {
                        bail!("it is not known to be safe to attach to; launch it with `fjbpf record --`")
                    }
                }
            }
            State::AwaitingWorkers { .. } if self.runs_tasks => attempt()?,
            State::AwaitingWorkers { next_listing } if self.has_new_worker && time >= *next_listing => {
                self.has_new_worker = false;
                let start = now();
                match has_workers(image) {
                    true => attempt()?,
                    false => State::AwaitingWorkers {
                        next_listing: time + Nanos((now() - start).0 * LISTING_SHARE),
                    },
                }
            }
            State::ShortOfRoom { next_attempt } if time >= *next_attempt => attempt()?,
            State::Loading(attempt) => {
                let Some(answer) = attempt.outcome().transpose()? else { return Ok(()) };
                let Some(link) = Link::find(process)? else {
                    bail!("the agent did not start in it ({answer}); that takes {AGENT_NEEDS}");
                };
                linked(link)
            }
            _ => return Ok(()),
        };
        Ok(())
    }

    /// At the end of the run. Gives the reason if the hooks were on their way and never went in.
    pub fn call_off(&mut self, patience: Duration) -> Option<anyhow::Error> {
        if !self.is_under_way() {
            return None;
        }
        let failure =
            if let State::Loading(attempt) = &mut self.state { attempt.call_off(patience) } else { None };
        Some(failure.unwrap_or_else(|| anyhow!(helper::TOO_LATE)))
    }

    /// At the end of the run. The JVM may have used up its room since the hooks went in.
    pub fn check_room_to_unhook(&mut self, process: &Handle, request: &Request) -> Option<Attempt> {
        self.agent().filter(|agent| agent.link.is_counting())?;
        let demand = Demand { unhooking: true, ..request.demand().unwrap_or_default() };
        Attempt::start(process, Some(demand)).ok()
    }

    /// Clears up what the kernel holds for the agent, and gives the lease back.
    pub fn release(&mut self, pid: Pid, maps: &mut Maps) {
        if let State::Linked(_) = std::mem::take(&mut self.state) {
            maps.set_slots(pid, None);
        }
    }

    /// After an `exec` or a lease that has lapsed, the process gets the agent again on the same terms.
    pub fn restart(&mut self, pid: Pid, maps: &mut Maps, now: Nanos) {
        self.release(pid, maps);
        let wish = std::mem::take(self).wish;
        self.want(wish, now);
    }
}

fn has_workers(image: &Image) -> bool {
    image.jvm.as_ref().and_then(|jvm| jvm.thread_kinds()).is_some_and(|it| it.contains(&ThreadKind::Worker))
}
