//! Takes the heaps that the heap reader's tests run on, each from a JVM that is stopped meanwhile.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fjbpf_hotspot::HotSpot;
use fjbpf_unwind::saved::{Saved, Tape};
use fjbpf_unwind::saved_heaps::{HEAPS, WEIGHED, locks, path, read_all, weigh};
use rustix::process::{Pid, Signal, kill_process};

use super::Workload;
use crate::jvm::libjvm::Library;

#[test]
#[ignore = "rewrites the saved heaps: run `cargo xtask save-stacks`"]
fn save_heaps() {
    for heap @ (version, collector) in HEAPS {
        let workload =
            Workload::start(version, collector, &["-Djdk.virtualThreadScheduler.parallelism=3", "Parked"]);
        let process = workload.process();
        let exports = Library::find(&process).unwrap().exports;
        let signal = |signal| {
            kill_process(Pid::from_child(&workload.child), signal).unwrap();
            std::thread::sleep(Duration::from_millis(300));
        };
        // It may be stopped in the middle of a pause, and waiters are sampled.
        let try_once = |_| {
            signal(Signal::CONT);
            signal(Signal::STOP);
            let saved = Saved { exports: exports.clone().into_iter().collect(), ..Saved::default() };
            let tape = Tape(Arc::new(Mutex::new(saved)), Some(process.memory().unwrap().into()));
            let mut jvm = HotSpot::read(&tape, Box::new(tape.clone()), &exports).unwrap();
            let found = read_all(&mut jvm);
            let is_whole = found.errors.is_empty() && (heap != WEIGHED || weigh(&jvm).is_ok());
            (is_whole && Vec::from_iter(&found.locks) == locks(version)).then_some(tape)
        };
        super::save(&(0..20).find_map(try_once).unwrap(), &path(heap));
    }
}
