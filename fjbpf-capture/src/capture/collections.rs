//! Describes each of a JVM's collections: by which collector, for what cause, and what it left.

use fjbpf_common::kernel::Payload;
use fjbpf_hotspot::{HotSpot, Readings};
use fjbpf_model::event::Collected;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::vm_sites::VmSites;

/// From JDK 11 on, a `MemoryManager` has its name after its virtual table, its ten pools and their number.
const NAME_AT: u64 = 12 * 8;
const MAX_NAME: usize = 64;
/// A JVM has a few collectors and a few dozen causes.
const MOST_KNOWN: usize = 256;

#[derive(Default)]
pub struct Collections {
    /// By the address of the collector, and the number of the cause.
    names: FxHashMap<(u64, u64), [Option<String>; 2]>,
    /// Each object that was allocated before this moment has been through a collection that would have cleared a weak reference to it.
    pub examined_until: Nanos,
    last_cycle: Nanos,
}

fn name_at(jvm: &HotSpot, address: u64) -> Option<String> {
    let is_sound = |name: &String| name.bytes().all(|it| it == b' ' || it.is_ascii_graphic());
    jvm.c_string(address).filter(|name| (1..=MAX_NAME).contains(&name.len()) && is_sound(name))
}

impl Collections {
    /// From the probe at a collection's end. `None` for a pause that is only a part of one.
    pub fn probed(
        &mut self,
        (time, pid): (Nanos, Pid),
        [_, cause, manager, used]: Payload,
        (sites, bias): (&VmSites, u64),
        jvm: &HotSpot,
    ) -> Option<Collected> {
        if self.names.len() > MOST_KNOWN {
            self.names.clear();
        }
        let names = || [collector(manager, sites, bias, jvm), cause_name(cause as u32, sites, bias, jvm)];
        let [collector, cause] = self.names.entry((manager, cause)).or_insert_with(names).clone();
        match collector.as_deref() {
            Some(name) if name.ends_with("Pauses") => return None,
            // ZGC takes weak references for strong ones in its young collections.
            Some("ZGC Minor Cycles" | "G1 Concurrent GC") | None => {}
            // What is allocated during a concurrent cycle outlives it.
            Some(name) if name.ends_with("Cycles") => {
                self.examined_until = std::mem::replace(&mut self.last_cycle, time)
            }
            Some(_) => self.examined_until = time,
        }
        // Before JDK 17, ZGC has this one name, and reports its cycle as ended before it has freed anything.
        let heap_after = Some(used).filter(|used| *used > 0 && collector.as_deref() != Some("ZGC"));
        Some(Collected { time, pid, collector, cause, heap_after })
    }
}

/// With no symbol to probe: the last of those that the performance counters have counted since they were last read.
pub fn counted(time: Nanos, pid: Pid, readings: Readings, jvm: &HotSpot) -> Collected {
    // Only a collection fills the other spaces, and it leaves this one empty.
    let new = readings.survivors_used.and(readings.eden_used);
    let heap_after = readings.heap_used.zip(new).map(|(all, new)| all.saturating_sub(new));
    Collected {
        time,
        pid,
        collector: None,
        cause: jvm.last_gc_cause().filter(|it| it.len() <= MAX_NAME),
        heap_after,
    }
}

fn collector(manager: u64, sites: &VmSites, bias: u64, jvm: &HotSpot) -> Option<String> {
    let by_class =
        || sites.collectors.get(&jvm.word(manager)?.wrapping_sub(bias)).map(|name| name.to_string());
    // Some updates of JDK 8 have the field, and none of the classes.
    if sites.collectors.is_empty() {
        name_at(jvm, jvm.word(manager.checked_add(NAME_AT)?)?)
    } else {
        by_class()
    }
}

/// The numbers differ from one update of a JDK to the next, so its own function is asked.
fn cause_name(cause: u32, sites: &VmSites, bias: u64, jvm: &HotSpot) -> Option<String> {
    let (code, start) = sites.cause_name.as_ref()?;
    let number = |address, width: u64| Some(jvm.word(address)? & (u64::MAX >> (64 - 8 * width)));
    let name =
        |cause| name_at(jvm, fjbpf_unwind::switch_result(code, start.wrapping_add(bias), cause, number)?);
    // The first is the same everywhere, and shows that the function has been understood.
    name(0).filter(|first| first == "System.gc()").and(name(cause))
}
