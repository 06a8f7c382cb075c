//! Getting one JVM's agent loaded and hooked, a step at a time, and letting go of it again.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use fjbpf_common::agent::{LEASE, extra};
use fjbpf_common::kernel::Notice;
use rustc_hash::FxHashMap;

use super::address_space::Sources;
use super::image::Image;
use crate::event::TaskType;
use crate::jvm::attach::Attempt;
use crate::jvm::{Extras, Lease, Link};
use crate::kernel::{Action, Kernel, Maps, Probe, Usdt};
use crate::units::{Nanos, Pid, TaskTypeId};

/// A process that is not a JVM yet is looked at less often as it gets older.
const LOOK_EVERY: (Nanos, Nanos) = (Nanos::millis(1), Nanos::millis(1000));

const AGENT_NEEDS: &str =
    "a glibc as new as fjbpf was built on, memfd_create, and a file size limit above 80 MB";

#[derive(Default)]
pub enum Attachment {
    #[default]
    Observing,
    Wanted {
        since: Nanos,
        next_look: Nanos,
    },
    Loading(Attempt),
    Linked(Box<Agent>),
    /// It was tried, and the user was told why it failed.
    Refused,
}

pub struct Agent {
    pub link: Link,
    pub hooked: bool,
    /// The other profiler's heartbeat when we first found the lease taken, and the time.
    rival: Option<(u64, Nanos)>,
    probe: Option<Probe>,
    /// The [`extra`]s that need a probe which could not be put in.
    unprobed: u32,
    types: FxHashMap<TaskTypeId, Arc<TaskType>>,
}

impl Attachment {
    pub fn want(&mut self, now: Nanos) {
        if matches!(self, Self::Observing) {
            *self = Self::Wanted { since: now, next_look: now };
        }
    }

    pub fn agent(&mut self) -> Option<&mut Agent> {
        if let Self::Linked(agent) = self { Some(agent) } else { None }
    }

    pub fn wanted_since(&self) -> Option<Nanos> {
        if let Self::Wanted { since, .. } = self { Some(*since) } else { None }
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Loading(_)) || matches!(self, Self::Linked(agent) if !agent.hooked)
    }

    /// Whether it is time to see if the process has become a JVM.
    pub fn look_is_due(&mut self, now: Nanos) -> bool {
        let Self::Wanted { since, next_look } = self else { return false };
        let due = now >= *next_look;
        if due {
            *next_look = now + Nanos((now - *since).0 / 16).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
        }
        due
    }

    /// An error gives the cause and the remedy. After it, the JVM is only observed.
    pub fn advance(
        &mut self,
        image: &mut Image,
        sources: &mut Sources,
        kernel: &mut Kernel,
        extras: &Extras,
    ) -> Result<()> {
        self.try_advance(image, sources, kernel, extras)
            .inspect_err(|_| self.end(sources.pid, &mut kernel.maps, Self::Refused))
    }

    fn try_advance(
        &mut self,
        image: &mut Image,
        sources: &mut Sources,
        kernel: &mut Kernel,
        extras: &Extras,
    ) -> Result<()> {
        let Some(process) = sources.process else { return Ok(()) };
        // By the time it can run Java, a JVM has read its options and loaded the agents among them.
        let is_ready = |image: &mut Image| {
            image.has_unreadable_jvm || image.jvm.as_mut().is_some_and(|jvm| jvm.entry_return() != 0)
        };
        match self {
            Self::Wanted { .. } if is_ready(image) => {
                *self = match (Link::find(process)?, &image.jvm) {
                    (Some(link), _) => Self::linked(link),
                    (None, Some(jvm)) => Self::Loading(Attempt::start(process, jvm)?),
                    (None, None) => {
                        bail!("it is not known to be safe to signal; launch it with `fjbpf record --`")
                    }
                }
            }
            // A launched JVM's agent holds it back until its lease is taken.
            Self::Wanted { .. } if image.jvm.is_some() => {
                if let Some(link) = Link::find(process)? {
                    *self = Self::linked(link);
                }
            }
            Self::Loading(attempt) => {
                let Some(answer) = attempt.outcome().transpose()? else { return Ok(()) };
                let Some(link) = Link::find(process)? else {
                    bail!("the agent did not start in it ({answer}); that takes {AGENT_NEEDS}");
                };
                *self = Self::linked(link);
            }
            _ => {}
        }
        self.agent().map_or(Ok(()), |agent| agent.advance(sources, kernel, extras))
    }

    fn linked(link: Link) -> Self {
        Self::Linked(Box::new(Agent {
            link,
            hooked: false,
            rival: None,
            probe: None,
            unprobed: 0,
            types: FxHashMap::default(),
        }))
    }

    /// Clears up what the kernel holds for the agent, and gives the lease back.
    pub fn end(&mut self, pid: Pid, maps: &mut Maps, next: Self) {
        if let Self::Linked(_) = std::mem::replace(self, next) {
            maps.set_slots(pid, None);
        }
    }
}

impl Agent {
    fn advance(&mut self, sources: &mut Sources, kernel: &mut Kernel, extras: &Extras) -> Result<()> {
        if self.probe.is_none() && self.link.is_free() {
            kernel.maps.set_slots(sources.pid, Some(self.link.slot_table()));
            // Steals are counted without the probe too. The report then says that none was timed.
            self.probe = Some(self.probe(sources, kernel, extras).unwrap_or_else(|error| {
                log::debug!("no probes in the agent: {error:#}");
                self.unprobed = extra::ALLOCATIONS;
                Probe::default()
            }));
        }
        if self.probe.is_some() && self.link.is_free() {
            self.link.take_lease(&Extras { flags: extras.flags & !self.unprobed, ..extras.clone() });
        }
        let lease = self.link.lease();
        self.hooked = lease == Lease::Hooked;
        match lease {
            Lease::Failed(reason) => {
                bail!("its agent could not hook the pool ({reason}); use a JDK from 8 to 25")
            }
            // A profiler that was killed leaves its lease to run out, and that is worth waiting for.
            Lease::Taken { heartbeat } => {
                let (first, since) = *self.rival.get_or_insert((heartbeat, sources.now));
                if heartbeat != first || sources.now - since > Nanos::from(2 * LEASE) {
                    bail!("another fjbpf is attached to it; stop that one first");
                }
            }
            Lease::Hooking | Lease::Hooked => self.rival = None,
        }
        Ok(())
    }

    fn probe(&self, sources: &mut Sources, kernel: &mut Kernel, extras: &Extras) -> Result<Probe> {
        // The library may be newer than the mappings that the unwinder has.
        let mut mappings = sources.process.and_then(|process| process.mappings().ok()).into_iter().flatten();
        let mapping = mappings.find(|mapping| mapping.range.contains(&self.link.code_address()));
        let library = mapping.and_then(|mapping| sources.files.open(sources.process, &mapping));
        let library = library.context("its library cannot be opened")?;
        let usdt = Usdt::of(&library);
        let mut sites =
            usdt.sites("fjbpf:steal", Action::Notify(Notice::STEAL), &[0, 1]).context("no steal probe")?;
        if extras.flags & extra::ALLOCATIONS != 0 {
            sites.extend(
                usdt.sites("fjbpf:allocation", Action::Allocation, &[0, 1, 2, 3])
                    .context("no allocation probe")?,
            );
        }
        kernel.probe(sources.pid, &library, &sites)
    }

    pub fn task_type(&mut self, pid: Pid, id: TaskTypeId) -> Option<Arc<TaskType>> {
        if !self.types.contains_key(&id) {
            let (name, body) = self.link.task_type(id)?;
            self.types.insert(id, Arc::new(TaskType { pid, id, name, body }));
        }
        self.types.get(&id).cloned()
    }
}
