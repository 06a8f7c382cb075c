//! Watches what one JVM does for itself: through probes, its performance counters, and its cgroup.

use std::sync::Arc;

use fjbpf_common::kernel::Payload;
use fjbpf_hotspot::{HotSpot, Readings, SAFEPOINT_STATE, SafepointState, dotted};
use fjbpf_model::event::{self, ActivityKind, Collections, Event, Gauges, Probes};
use fjbpf_model::units::{Nanos, Pid, Tid};

use super::activities::{Activities, UNKNOWN};
use super::collections;
use super::vm_sites::{Name, Signal, VmSites};
use crate::kernel::{Kernel, Maps, Probe};
use crate::process::{CpuLimit, ElfFile, Handle};

/// Each park costs its thread a microsecond or two while the probe is in. It comes off above this rate.
const MAX_PARKS_A_SECOND: f64 = 4000.0;
/// The same for exceptions. By then enough of their stacks have been taken, and the samples show the rest.
const MAX_THROWS_A_SECOND: f64 = 2000.0;
/// The gauges are read more often in the first seconds, for the sake of short runs.
const READ_EVERY: (Nanos, Nanos) = (Nanos::millis(10), Nanos::millis(250));
/// A quota can be changed, and a process moved.
const LIMIT_TRUSTED_FOR: Nanos = Nanos::millis(5000);

pub struct VmWatch {
    pid: Pid,
    pub probes: Probes,
    is_probed_for_collections: bool,
    sites: Arc<VmSites>,
    bias: u64,
    _probe: Probe,
    park_probe: Option<Probe>,
    throw_probe: Option<Probe>,
    pub activities: Activities,
    pub collections: collections::Collections,
    has_heap_gauge: bool,
    since: Nanos,
    next_reading: Nanos,
    readings: Option<Readings>,
    limit: Option<(CpuLimit, Nanos)>,
    throttled: Option<(Nanos, u64)>,
}

impl VmWatch {
    /// Also gives the reason if the kernel refused the probes. The rest is watched all the same.
    pub fn start(
        pid: Pid,
        (library, bias): (&ElfFile, u64),
        sites: Arc<VmSites>,
        kernel: &mut Kernel,
        now: Nanos,
    ) -> (Self, Option<anyhow::Error>) {
        let (probe, probes, refusal) = match kernel.probe(pid, library, &sites.sites) {
            Ok(probe) => (probe, sites.probes, None),
            Err(error) => (Probe::default(), Probes::default(), Some(error)),
        };
        let park_probe = probes.parks.then(|| kernel.probe(pid, library, &sites.parks).ok()).flatten();
        let throw_probe = refusal.is_none().then(|| kernel.probe(pid, library, &sites.throws).ok()).flatten();
        let watch = Self {
            pid,
            probes: Probes { parks: park_probe.is_some(), ..probes },
            is_probed_for_collections: probes.collections,
            sites,
            bias,
            _probe: probe,
            park_probe,
            throw_probe,
            activities: Activities::default(),
            collections: Default::default(),
            has_heap_gauge: false,
            since: now,
            next_reading: now,
            readings: None,
            limit: None,
            throttled: None,
        };
        (watch, refusal)
    }

    pub fn has_probe_at(&self, address: u64) -> bool {
        let linked = address.wrapping_sub(self.bias);
        self.sites
            .sites
            .iter()
            .chain(&self.sites.parks)
            .chain(&self.sites.throws)
            .any(|site| site.address == linked)
    }

    /// `None` unless the library has symbols, and its safepoints are watched.
    pub fn safepoint_state(&self, jvm: &HotSpot) -> Option<SafepointState> {
        jvm.safepoint_state(
            self.sites
                .variables
                .get(SAFEPOINT_STATE)
                .filter(|_| self.probes.safepoints)?
                .wrapping_add(self.bias),
        )
    }

    /// Probe `number` has fired. Returns the events that this completes.
    pub fn take_probe(
        &mut self,
        number: u32,
        arguments: Payload,
        tid: Tid,
        time: Nanos,
        jvm: &mut HotSpot,
    ) -> Vec<Event> {
        match Signal::of(number) {
            Some(Signal::Collected) if arguments[0] != 0 => {
                let one = self.collections.probed((time, self.pid), arguments, (&self.sites, self.bias), jvm);
                let count = Event::Collections(Collections { time, pid: self.pid, count: 1 });
                [count].into_iter().chain(one.map(Event::Collected)).collect()
            }
            Some(Signal::Collected) | None => Vec::new(),
            Some(Signal::Begin(kind, name)) => {
                let name = self.name(kind, name, arguments, jvm, time).unwrap_or_else(|| UNKNOWN.into());
                self.activities.begin(tid, kind, name, time);
                Vec::new()
            }
            Some(Signal::End(kind)) => {
                Vec::from_iter(self.activities.end(tid, kind, time).map(Event::Activity))
            }
        }
    }

    /// Tells the kernel where to read how full the heap is, once the JVM has one.
    pub fn place_heap_gauge(&mut self, jvm: &HotSpot, maps: &mut Maps) {
        // By the time that it starts its second thread, its heap is whole.
        if !self.has_heap_gauge && jvm.java_threads().is_some_and(|all| all.len() > 1) {
            self.has_heap_gauge = true;
            maps.set_heap_gauge(self.pid, jvm.heap_gauge());
        }
    }

    fn name(
        &self,
        kind: ActivityKind,
        name: Name,
        arguments: Payload,
        jvm: &mut HotSpot,
        now: Nanos,
    ) -> Option<String> {
        let [address, len, second, second_len] = arguments;
        Some(match (name, kind) {
            (Name::None, _) => String::new(),
            (Name::Text, ActivityKind::Operation) => jvm.text(address, len)?,
            (Name::Text, ActivityKind::Compilation) => {
                format!("{}.{}", dotted(&jvm.text(address, len)?), jvm.text(second, second_len)?)
            }
            (Name::Text, _) => dotted(&jvm.text(address, len)?),
            (Name::Symbol, _) => dotted(&jvm.symbol(address)?),
            (Name::Method, _) => {
                let method = jvm.method(address, None, now)?;
                jvm.methods()[method].name.clone()
            }
            (Name::Table, _) => self.sites.operations.get(&address.wrapping_sub(self.bias))?.clone(),
        })
    }

    pub fn gauges_are_due(&self, now: Nanos) -> bool {
        now >= self.next_reading
    }

    pub fn read_gauges(&mut self, jvm: &mut HotSpot, time: Nanos) -> Vec<Event> {
        self.next_reading = time + Nanos((time - self.since).0 / 16).clamp(READ_EVERY.0, READ_EVERY.1);
        let Some(readings) = jvm.readings() else { return Vec::new() };
        let Readings { heap_used, heap_committed, threads, classes, collections, .. } = readings;
        // The counters are set only at collections, on some JDKs.
        let heap_used = jvm.heap_in_use().filter(|used| *used > 0).or(heap_used);
        let mut events =
            vec![Event::Gauges(Gauges { time, pid: self.pid, heap_used, heap_committed, threads, classes })];
        // With no symbols to probe, the collectors' own counters stand in.
        let before = self.readings.replace(readings).and_then(|before| before.collections);
        if let Some(total) = collections.filter(|_| !self.is_probed_for_collections) {
            self.probes.collections = true;
            let count = total.saturating_sub(before.unwrap_or(total));
            if count > 0 {
                events.push(Event::Collections(Collections { time, pid: self.pid, count }));
                events.push(Event::Collected(collections::counted(time, self.pid, readings, jvm)));
            }
        }
        events
    }

    /// Takes either probe off for good if it has fired too often in the last `period`. Returns whether that of exceptions has just come off.
    pub fn limit_probes(&mut self, parks: u64, throws: u64, period: Nanos) -> bool {
        let seconds = period.seconds().max(0.25);
        if parks as f64 > MAX_PARKS_A_SECOND * seconds {
            self.park_probe = None;
            self.probes.parks = false;
        }
        self.throw_probe.take_if(|_| throws as f64 > MAX_THROWS_A_SECOND * seconds).is_some()
    }

    pub fn read_limit(&mut self, process: &Handle, time: Nanos) -> Option<Event> {
        if self.limit.as_ref().is_none_or(|(_, read)| time - *read > LIMIT_TRUSTED_FOR) {
            let limit = CpuLimit::of(process)?;
            if self.limit.replace((limit.clone(), time)).is_none_or(|(old, _)| old != limit) {
                self.throttled = None;
            }
        }
        let (limit, _) = self.limit.as_ref()?;
        let total = limit.throttled();
        let more = total.zip(std::mem::replace(&mut self.throttled, total));
        let (throttled, throttled_periods) = more.map_or_else(Default::default, |(now, before)| {
            (now.0 - before.0, now.1.saturating_sub(before.1))
        });
        let quota = limit.quota.as_ref().map(|(quota, _)| *quota);
        Some(Event::CpuLimit(event::CpuLimit {
            time,
            pid: self.pid,
            cpus: limit.cpus,
            quota,
            throttled,
            throttled_periods,
        }))
    }
}
