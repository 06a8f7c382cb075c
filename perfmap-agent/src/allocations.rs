//! Passes the JVM's sampled allocations to the `fjbpf:allocation` probe, where the kernel takes the stack.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_common::agent::ALLOCATION_PERIOD;
use fjbpf_common::names::stable_class_name;

use crate::jvm::{Event, Jvmti};
use crate::lock;

/// A thread with more samples than this in a window passes on only every so many, which stand for the rest.
const BUDGET: u32 = 50;
const WINDOW: Duration = Duration::from_millis(100);
const MAX_NAMES: usize = 16 * 1024;

#[derive(Default)]
pub struct Allocations {
    /// Never freed, since the profiler reads a name a little after the probe.
    names: Mutex<HashSet<&'static str>>,
}

#[derive(Clone, Copy)]
struct Pace {
    window_start: Instant,
    seen: u32,
    stride: u32,
    skipped: u32,
}

thread_local!(static PACE: Cell<Option<Pace>> = const { Cell::new(None) });

impl Allocations {
    pub fn start(&self, jvmti: Jvmti) -> Result<()> {
        jvmti.hold_allocation_sampler(ALLOCATION_PERIOD)?;
        jvmti.enable(Event::SampledObjectAlloc, true)
    }

    /// Only one agent can sample allocations, so the right is given back.
    pub fn stop(&self, jvmti: Jvmti) {
        let _ =
            jvmti.enable(Event::SampledObjectAlloc, false).and_then(|()| jvmti.release_allocation_sampler());
    }

    /// A thread that allocates fast reports only some of its samples, each for those that it skipped.
    pub fn report_sample(
        &self,
        size: u64,
        java_version: u32,
        class: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        let Some(samples) = PACE.try_with(pace)? else { return Ok(()) };
        let objects =
            f64::from(samples) * objects_per_sample(size as f64 / f64::from(ALLOCATION_PERIOD), java_version);
        let name = self.intern(&source_name(&class()?));
        fire(name, (objects * size as f64) as u64, objects.round() as u64);
        Ok(())
    }

    fn intern(&self, name: &str) -> &'static str {
        let mut names = lock(&self.names);
        match names.get(name) {
            Some(known) => known,
            None if names.len() >= MAX_NAMES => "(other classes)",
            None => {
                let name = name.to_owned().leak();
                names.insert(name);
                name
            }
        }
    }
}

/// An object is sampled with a chance that grows with its size, here in intervals.
fn objects_per_sample(size: f64, java_version: u32) -> f64 {
    // Older JVMs take the rest of a sampled object off the distance to the next sample.
    if java_version < 13 { 1.0 + (-size).exp() / size } else { 1.0 / -(-size).exp_m1() }
}

/// How many samples this one stands for, unless it is skipped.
fn pace(cell: &Cell<Option<Pace>>) -> Option<u32> {
    let now = Instant::now();
    let mut pace = cell.get().unwrap_or(Pace { window_start: now, seen: 0, stride: 1, skipped: 0 });
    let windows = (now - pace.window_start).div_duration_f64(WINDOW);
    if windows >= 1.0 {
        let stride = (f64::from(pace.seen) / windows / f64::from(BUDGET)).ceil() as u32;
        pace = Pace { window_start: now, seen: 0, stride, ..pace };
    }
    pace.seen += 1;
    pace.skipped += 1;
    let stands_for = (pace.skipped >= pace.stride).then(|| std::mem::take(&mut pace.skipped));
    cell.set(Some(pace));
    stands_for
}

/// From `[[I` to `int[][]`.
fn source_name(class: &str) -> String {
    let element = class.trim_start_matches('[');
    let dimensions = class.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').unwrap_or(element),
    };
    stable_class_name(element).to_owned() + &"[]".repeat(dimensions)
}

#[inline(never)]
#[allow(unsafe_code, reason = "the macro is a nop in inline assembly, and a note that describes it")]
fn fire(class: &'static str, bytes: u64, objects: u64) {
    probe::probe!(fjbpf, allocation, class.as_ptr(), class.len(), bytes, objects);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_named_as_in_source_code() {
        assert_eq!(["[[I", "[Ljava.lang.Long", "B"].map(source_name), ["int[][]", "java.lang.Long[]", "B"]);
    }
}
