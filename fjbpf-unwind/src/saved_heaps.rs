//! Names the heaps that were saved from `tests/java21/Parked.java`, and reads all that fjbpf reads of one.
//!
//! A file is as for saved stacks, with no samples. It holds only the bytes that [`read_all`] asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fjbpf_hotspot::{Census, Contention, ExecutorLoad, HeapError, Holding, HotSpot, Survey};
use fjbpf_model::units::Nanos;

use super::{RawFrame, contended, frozen_layout, waiting};

/// Each has a way of its own to store a reference. The names are those of `tests/support/collectors.rs`.
pub const HEAPS: [(u32, &str); 4] = [(21, "zgc"), (21, "shenandoah"), (25, "zgc"), (25, "compact_headers")];
/// Only this one also has what [`weigh`] asks for, which is as much again.
pub const WEIGHED: (u32, &str) = HEAPS[3];
/// One sample looks at only a part of a large table of virtual threads.
const LOCK_SAMPLES: usize = 4;
const SURVEY_STEPS: usize = 2;

pub fn path((version, collector): (u32, &str)) -> PathBuf {
    super::saved::directory().join(format!("heap-{version}-{collector}.cbor.zst"))
}

/// The classes of the workload's contended locks. A virtual thread leaves its carrier to wait for a monitor from JDK 24 on.
pub fn locks(version: u32) -> &'static [&'static str] {
    &["java.lang.StringBuilder", "java.util.concurrent.locks.ReentrantLock"][usize::from(version < 24)..]
}

#[derive(Default)]
pub struct Found {
    pub threads: BTreeSet<String>,
    /// The parallelism of each pool.
    pub pools: BTreeSet<u32>,
    /// By their classes.
    pub executors: BTreeMap<String, ExecutorLoad>,
    /// The workload's innermost method in each unmounted thread.
    pub places: BTreeSet<String>,
    /// The classes of the contended locks whose holders were found.
    pub locks: BTreeSet<String>,
    pub errors: Vec<HeapError>,
}

/// The bytes of direct buffers, and the names of the fields that keep objects.
pub fn weigh(jvm: &HotSpot) -> Result<(u64, Vec<String>), HeapError> {
    let (direct, mut survey) = (jvm.read_heap(|heap| heap.direct_buffers()), Survey::begin(jvm)?);
    for _ in 0..SURVEY_STEPS {
        survey.step(jvm)?;
    }
    let mut keepers: Vec<_> = survey.keepers(jvm, usize::MAX).into_iter().map(|(name, _)| name).collect();
    keepers.sort_unstable();
    Ok((direct?.0, keepers))
}

pub fn read_all(jvm: &mut HotSpot) -> Found {
    let mut found = Found::default();
    let threads = jvm.java_threads().unwrap_or_default();
    let outcome = jvm.read_heap(|heap| {
        for address in &threads {
            let thread = heap.platform_thread(*address)?;
            found.threads.insert(thread.name);
            heap.awaited_class(*address)?;
            if let Some((_, class)) = heap.executor_of(*address)? {
                found.executors.insert(class, heap.executor_load(*address, 0, true)?);
            }
            found.pools.extend(
                thread.pool.map(|pool| heap.pool(*address, &pool.key)).transpose()?.map(|it| it.parallelism),
            );
        }
        Ok(())
    });
    found.errors.extend(outcome.err().into_iter().chain(frozen_layout(jvm).err()));
    let contention = jvm.read_heap(|heap| {
        heap.thread_offsets()?;
        heap.thread_per_task_executors()?;
        let mut contention = Contention::with_seed(0);
        let samples =
            (0..LOCK_SAMPLES).map(|_| contention.sample(heap, threads.clone(), true, true, |_, _| {}));
        samples.collect::<Result<Vec<_>, _>>()
    });
    match contention {
        Ok(locks) => {
            let locks = contended(jvm, locks.into_iter().flatten().collect(), Nanos(0));
            found.locks.extend(
                locks.into_iter().filter(|it| matches!(it.holding, Holding::At(_))).map(|it| it.class),
            );
        }
        Err(error) => found.errors.push(error),
    }
    match waiting(jvm, &mut Census::with_seed(0), Nanos(0)) {
        Ok(waiting) => {
            let name = |frame: &RawFrame| match frame {
                RawFrame::Java { method, .. } => {
                    jvm.methods()[*method].name.strip_prefix("Parked.").map(String::from)
                }
                _ => None,
            };
            let places = waiting.stacks.keys().filter_map(|(_, frames)| frames.iter().find_map(name));
            found.places.extend(places.filter(|name| !name.starts_with("lambda$")));
        }
        Err(error) => found.errors.push(error),
    }
    found
}
