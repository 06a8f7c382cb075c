//! Takes the lease of one JVM's agent once that is loaded, and puts the kernel's probes in it.

use std::sync::Arc;
use std::task::Poll;

use anyhow::{Context, Result, bail};
use fjbpf_common::agent::{LEASE, extra};
use fjbpf_common::kernel::{KernelEvent, trigger};
use fjbpf_model::event::TaskType;
use fjbpf_model::units::{Nanos, Pid, TaskTypeId};
use rustc_hash::FxHashMap;

use super::address_space::Sources;
use crate::jvm::{Extras, Lease, Link};
use crate::kernel::{Action, Kernel, Probe, Usdt};
use crate::process::Opened;

/// A library that is on FUSE is copied first.
const COPY_PATIENCE: Nanos = Nanos::millis(2000);

pub struct Agent {
    pub link: Link,
    pub hooked: bool,
    /// The other profiler's heartbeat when we first found the lease taken, and the time.
    rival: Option<(u64, Nanos)>,
    copying_since: Option<Nanos>,
    probe: Option<Probe>,
    /// The [`extra`]s that need a probe which could not be put in.
    unprobed: u32,
    types: FxHashMap<TaskTypeId, Arc<TaskType>>,
}

impl Agent {
    pub fn new(link: Link) -> Self {
        Self {
            link,
            hooked: false,
            rival: None,
            copying_since: None,
            probe: None,
            unprobed: 0,
            types: FxHashMap::default(),
        }
    }

    pub fn advance(&mut self, sources: &mut Sources, kernel: &mut Kernel, extras: &Extras) -> Result<()> {
        if self.probe.is_none() && self.link.is_free() {
            let library = self.library(sources);
            if library.is_pending()
                && sources.now - *self.copying_since.get_or_insert(sources.now) < COPY_PATIENCE
            {
                return Ok(());
            }
            kernel.maps.set_slots(sources.pid, Some(self.link.slot_table()));
            // Steals are counted without the probe too. The report then says that none was timed.
            self.probe = Some(probe(sources.pid, library, kernel, extras).unwrap_or_else(|error| {
                log::debug!("no probes in the agent: {error:#}");
                self.unprobed = extra::ALLOCATIONS | extra::LIVE | extra::ORIGINS;
                Probe::default()
            }));
        }
        if self.probe.is_some() && self.link.is_free() {
            self.link.take_lease(&Extras { flags: extras.flags & !self.unprobed, ..extras.clone() });
        }
        let lease = self.link.lease();
        self.hooked = lease == Lease::Hooked;
        match lease {
            Lease::Failed(reason) if reason.contains("OutOfMemory") || reason.contains("OUT_OF_MEMORY") => {
                bail!("it ran out of memory as the hooks went in ({reason}); give it more heap or Metaspace")
            }
            Lease::Failed(reason) => {
                bail!("its agent could not hook the pool ({reason}); use a JDK from 8 to 27")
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

    fn library(&self, sources: &mut Sources) -> Opened {
        // It may be newer than the mappings that the unwinder has.
        let mut mappings = sources.process.and_then(|process| process.mappings().ok()).into_iter().flatten();
        let mapping = mappings.find(|mapping| mapping.range.contains(&self.link.code_address()));
        mapping.map_or(Poll::Ready(None), |it| sources.files.open(sources.process, &it))
    }

    pub fn task_type(&mut self, pid: Pid, id: TaskTypeId) -> Option<Arc<TaskType>> {
        if !self.types.contains_key(&id) {
            let (name, body) = self.link.task_type(id)?;
            self.types.insert(id, Arc::new(TaskType { pid, id, name, body }));
        }
        self.types.get(&id).cloned()
    }
}

fn probe(pid: Pid, library: Opened, kernel: &mut Kernel, extras: &Extras) -> Result<Probe> {
    let Poll::Ready(Some(library)) = library else { bail!("its library cannot be opened") };
    let usdt = Usdt::of(&library);
    let mut sites =
        usdt.sites("fjbpf:steal", Action::Notify(KernelEvent::STEAL), &[0, 1]).context("no steal probe")?;
    if extras.flags & extra::ALLOCATIONS != 0 {
        sites.extend(
            usdt.sites("fjbpf:allocation", Action::Stack(trigger::ALLOCATION), &[0, 1, 2, 3])
                .context("no allocation probe")?,
        );
    }
    if extras.flags & extra::ORIGINS != 0 {
        sites.extend(
            usdt.sites("fjbpf:submit", Action::Stack(trigger::SUBMISSION), &[0])
                .context("no submit probe")?,
        );
    }
    kernel.probe(pid, &library, &sites)
}
