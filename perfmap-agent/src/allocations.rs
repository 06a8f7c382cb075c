//! Passes the JVM's sampled allocations to the `fjbpf:allocation` probe, where the kernel takes the stack.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use fjbpf_common::agent::{ALLOCATION_PERIOD, LIVE_PERIOD, Shared};
use fjbpf_common::names::stable_class_name;
use rustc_hash::FxBuildHasher;

use crate::allocation_pace::Pace;
use crate::followed::Followed;
use crate::jvm::{Event, Jvmti, MethodId};
use crate::lock;

const MAX_NAMES: usize = 16 * 1024;

pub struct Allocations {
    jvmti: Jvmti,
    java_version: u32,
    /// Never freed, since the profiler reads a name a little after the probe.
    names: Mutex<HashSet<&'static str>>,
    pace: Mutex<Pace>,
    follows: AtomicBool,
    followed: Followed,
}

impl Allocations {
    pub fn new(jvmti: Jvmti, java_version: u32, shared: &'static Shared) -> Self {
        let (names, pace, follows) = Default::default();
        Self { jvmti, java_version, names, pace, follows, followed: Followed::new(shared) }
    }

    pub fn start(&self, follows: bool) -> Result<()> {
        self.jvmti.hold_allocation_sampler(period(follows))?;
        self.follows.store(follows, Relaxed);
        self.jvmti.enable(Event::SampledObjectAlloc, true)
    }

    /// Only one agent can sample allocations, so the right is given back.
    pub fn stop(&self) {
        let _ = self
            .jvmti
            .enable(Event::SampledObjectAlloc, false)
            .and_then(|()| self.jvmti.release_allocation_sampler());
        self.follows.store(false, Relaxed);
        self.followed.forget_all();
    }

    /// If the sampled objects are being followed.
    pub fn followed(&self) -> Option<&Followed> {
        self.follows.load(Relaxed).then_some(&self.followed)
    }

    /// Where the JVM allocates fast, only some of its samples are passed on. `frame` is the innermost, and `follow` gives the object a number.
    pub fn report_sample(
        &self,
        size: u64,
        frame: Option<(MethodId, i64)>,
        class: impl FnOnce() -> Result<String>,
        follow: impl FnOnce(&Followed) -> Option<u32>,
    ) -> Result<()> {
        let place = FxBuildHasher.hash_one((frame, size.checked_ilog2()));
        let Some(weight) = lock(&self.pace).weight(place, Instant::now()) else { return Ok(()) };
        let period = f64::from(period(self.followed().is_some()));
        let objects = objects_per_sample(size as f64 / period, self.java_version) * weight;
        let name = self.intern(&source_name(&class()?));
        fire(
            name,
            self.followed().and_then(follow).unwrap_or(0),
            (objects * size as f64) as u64,
            objects.round() as u64,
        );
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

fn period(follows: bool) -> u32 {
    if follows { LIVE_PERIOD } else { ALLOCATION_PERIOD }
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
fn fire(class: &'static str, number: u32, bytes: u64, objects: u64) {
    let len_and_number = class.len() as u64 | u64::from(number) << 32;
    probe::probe!(fjbpf, allocation, class.as_ptr(), len_and_number, bytes, objects);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_named_as_in_source_code() {
        assert_eq!(["[[I", "[Ljava.lang.Long", "B"].map(source_name), ["int[][]", "java.lang.Long[]", "B"]);
    }
}
