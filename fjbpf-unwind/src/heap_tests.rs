//! Tests the heap reader on saved heaps, whole and damaged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fjbpf_hotspot::{HotSpot, Memory, ReadError};

use super::saved::Tape;
use super::saved_heaps::{HEAPS, WEIGHED, locks, path, read_all, weigh};
use super::tests::{Forged, load_file};

fn open(tape: &Tape) -> HotSpot {
    let exports = tape.0.lock().unwrap().exports.clone().into_iter().collect();
    HotSpot::read(tape, Box::new(tape.clone()), &exports).unwrap()
}

#[test]
fn saved_heaps_give_the_workloads_threads_pools_and_waits() {
    for heap @ (version, _) in HEAPS {
        let found = read_all(&mut open(&load_file(&path(heap))));
        let mut places = vec!["condition", "future", "idle", "io", "lock", "permit", "queue", "sleep"];
        places.extend(["conditionOfMonitor", "lockOfMonitor"].into_iter().filter(|_| version >= 24));
        places.sort_unstable();
        assert_eq!(found.errors, [], "{heap:?}");
        assert_eq!(Vec::from_iter(&found.places), places, "{heap:?}");
        assert_eq!(Vec::from_iter(&found.locks), locks(version), "{heap:?}");
        let load = &found.executors["java.util.concurrent.ThreadPoolExecutor"];
        assert_eq!((load.queued, load.executed.map(|count| count.all)), (Some(2), Some(2)), "{heap:?}");
        assert!(found.threads.contains("keeper of the secret") && found.pools.contains(&3), "{heap:?}");
    }
}

#[test]
fn a_saved_heap_gives_the_fields_that_keep_its_objects() {
    let (_, keepers) = weigh(&open(&load_file(&path(WEIGHED)))).unwrap();
    for field in ["Parked.LOCK", "Parked.MONITOR", "Parked.server", "a thread's object"] {
        assert!(keepers.iter().any(|it| it == field), "{field}: {keepers:?}");
    }
}

/// Counts the reads, which is what takes time in a live JVM.
struct Counted(Forged, Arc<AtomicU64>);

impl Memory for Counted {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        self.1.fetch_add(1, Relaxed);
        self.0.read(address, into)
    }
}

/// Besides changed numbers, objects take on the contents of others, which makes lists and chains run in circles.
#[test]
fn property_any_heap_gives_a_reading_that_ends_quickly() {
    let heaps = HEAPS.map(|heap| {
        let tape = load_file(&path(heap));
        let jvm = open(&tape);
        let all: Vec<_> = tape.0.lock().unwrap().memory.keys().copied().collect();
        // An object is first read with this length. Its class is within its first 12 bytes, and after its hash.
        let objects: Vec<_> = all.iter().copied().filter(|(_, len)| *len == 256).collect();
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for object in &objects {
            let head = &tape.0.lock().unwrap().memory[object];
            let class = if heap.1.contains("compact") { head[6..8].to_vec() } else { head[8..12].to_vec() };
            by_class.entry(class).or_default().push(*object);
        }
        let alike: Vec<_> = by_class.into_values().filter(|objects| objects.len() > 1).collect();
        let long = all.iter().copied().filter(|(_, len)| *len > 256).collect();
        (tape, jvm, [objects, long, all], alike)
    });
    fjbpf_properties::check(fjbpf_properties::slow_seeds(300), move |choices| {
        let (tape, jvm, places, alike) = choices.pick(&heaps);
        let (saved, mut forged) = (tape.0.lock().unwrap(), BTreeMap::new());
        for _ in 0..choices.below(4) {
            let objects = choices.pick(alike);
            let model = &saved.memory[choices.pick(objects)];
            forged.extend(objects.iter().map(|object| (*object, model.to_vec())));
        }
        for _ in 0..choices.below(32) {
            let places = choices.pick(places);
            let place = *choices.pick(places);
            let bytes = forged.entry(place).or_insert_with(|| saved.memory[&place].to_vec());
            // Most objects are much shorter than what is read of them.
            let used = if place.1 == 256 { *choices.pick(&[32, 64, 256]) } else { bytes.len() };
            choices.overwrite(&mut bytes[..used]);
        }
        drop(saved);
        let filler = *choices.pick(&[None, Some(0), Some(places[0][0].0), Some(u64::MAX)]);
        let reads = Arc::new(AtomicU64::new(0));
        let memory = Counted(Forged(tape.clone(), forged.into(), filler), reads.clone());
        let mut jvm = jvm.for_another_thread(Box::new(memory));
        read_all(&mut jvm);
        // That is less than a second's worth, for four readings, one of them with two counts, and their walks.
        assert!(reads.swap(0, Relaxed) < 800_000);
        let _ = weigh(&jvm);
        assert!(reads.load(Relaxed) < 800_000);
    });
}
