//! Reads how much memory a JVM has resident, and shares that out among its parts.

use std::ops::Range;
use std::sync::Arc;

use fjbpf_hotspot::{HeapRegion, HotSpot, Variables};
use fjbpf_model::event::{Footprint, MemoryLimits};
use fjbpf_model::units::Nanos;

use super::Reading;
use crate::kernel::thread_cpu;
use crate::process::{Handle, Resident, memory_left_on_machine};

/// A short run needs close readings to show a trend, and a long one does not. So the time between two is this share of the run so far,
/// within these bounds.
const OF_THE_RUN: f64 = 1.0 / 16.0;
const EVERY: (Nanos, Nanos) = (Nanos::millis(400), Nanos::millis(2000));
/// It is longer if reading would take more than this share of a CPU.
const SHARE: f64 = 0.003;
/// The parts and the limits are read again after this long. The parts are also read if the whole has changed by this much.
const TRUSTED_FOR: Nanos = Nanos::millis(10_000);
const CHANGE: u64 = 512 << 10;
/// So many threads' stacks stand for all.
const STACKS: usize = 48;

pub struct Footprints {
    process: Arc<Handle>,
    variables: Variables,
    first_read: Option<Nanos>,
    /// As of the last reading of the parts.
    last: Option<Footprint>,
    limits: Option<(Nanos, MemoryLimits)>,
    /// These can be read only between collections.
    direct_buffers: Option<(u64, Option<u64>)>,
}

impl Footprints {
    pub fn new(process: Arc<Handle>, variables: Variables) -> Self {
        Self { process, variables, first_read: None, last: None, limits: None, direct_buffers: None }
    }

    /// Returns how soon to read again.
    pub fn read(&mut self, jvm: &mut HotSpot, time: Nanos, out: &mut Vec<Reading>) -> Nanos {
        let (before, is_first) = (thread_cpu(), self.last.is_none());
        out.extend(self.footprint(jvm, time).map(Box::new).map(Reading::Footprint));
        let usual = (time - *self.first_read.get_or_insert(time)).scaled(OF_THE_RUN).clamp(EVERY.0, EVERY.1);
        // The first reading has the JDK's classes to find, which says nothing of the next.
        if is_first { usual } else { (thread_cpu() - before).scaled(1.0 / SHARE).max(usual) }
    }

    fn footprint(&mut self, jvm: &mut HotSpot, time: Nanos) -> Option<Footprint> {
        let (region, Resident { anonymous, files, shared }) =
            (jvm.heap_region_in_memory()?, self.process.resident()?);
        let (in_shared, files) = match region {
            HeapRegion::Within(_) => (None, files + shared),
            HeapRegion::Shared { is_counted_again } => {
                let heap = jvm.readings().and_then(|it| it.heap_committed).unwrap_or(shared).min(shared);
                (Some(heap), if is_counted_again { files } else { files + shared - heap })
            }
        };
        let resident = anonymous + files + in_shared.unwrap_or(0);
        let holds =
            |last: &Footprint| last.resident.abs_diff(resident) < CHANGE && time - last.time < TRUSTED_FOR;
        let parts = self.last.filter(holds).unwrap_or_else(|| {
            let heap = if let HeapRegion::Within(reserved) = region {
                self.heap_within(reserved)
            } else {
                in_shared
            };
            let code = jvm.code_regions().and_then(|code| self.process.resident_in(&code));
            let (stacks, metaspace) = (self.stacks(jvm), self.metaspace(jvm));
            *self.last.insert(Footprint {
                time,
                resident,
                heap,
                code,
                stacks,
                metaspace,
                ..Footprint::default()
            })
        });
        self.direct_buffers = jvm.read_heap(|heap| heap.direct_buffers()).ok().or(self.direct_buffers);
        let (direct_buffers, most_direct) = self.direct_buffers.unzip();
        let limits =
            MemoryLimits { direct_buffers: most_direct.flatten(), ..self.limits(jvm, resident, time) };
        Some(Footprint { time, age: self.process.age(), resident, files, direct_buffers, limits, ..parts })
    }

    fn heap_within(&self, reserved: Range<u64>) -> Option<u64> {
        let committed =
            self.process.mapped_within(reserved)?.into_iter().filter(|(_, is_writable)| *is_writable);
        self.process.resident_in(&committed.map(|(range, _)| range).collect::<Vec<_>>())
    }

    fn stacks(&self, jvm: &HotSpot) -> Option<u64> {
        let threads = jvm.java_threads()?;
        // The oldest come first, so that the same ones are chosen each time.
        let chosen = threads.iter().rev().step_by(threads.len().div_ceil(STACKS).max(1));
        let stacks: Vec<_> = chosen.filter_map(|thread| jvm.stack_of(*thread)).collect();
        self.process
            .resident_in(&stacks)?
            .saturating_mul(threads.len() as u64)
            .checked_div(stacks.len() as u64)
    }

    /// What is committed, nearly all of which has been written to.
    fn metaspace(&self, jvm: &mut HotSpot) -> Option<u64> {
        let [rest, classes] = jvm.metaspace(&self.variables);
        let counted = rest.map(|rest| rest.used + classes.map_or(0, |it| it.used));
        counted.or_else(|| jvm.readings()?.metaspace.filter(|it| *it > 0))
    }

    fn limits(&mut self, jvm: &HotSpot, resident: u64, time: Nanos) -> MemoryLimits {
        let known = self.limits.map(|(_, limits)| limits);
        if let Some((_, limits)) = self.limits.filter(|(read, _)| time - *read < TRUSTED_FOR) {
            return limits;
        }
        let flags = known.unwrap_or_else(|| MemoryLimits {
            heap: jvm.limit("MaxHeapSize"),
            metaspace: jvm.limit("MaxMetaspaceSize"),
            ..MemoryLimits::default()
        });
        let cgroup = self.process.memory_limit();
        let in_cgroup = cgroup.and_then(|_| self.process.memory_left_in_cgroup());
        let left = in_cgroup.into_iter().chain(memory_left_on_machine()).min();
        self.limits
            .insert((time, MemoryLimits { cgroup, resident: left.map(|left| resident + left), ..flags }))
            .1
    }
}
