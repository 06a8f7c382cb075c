//! Holds the tests that run this crate's own code against live JVMs, and those that save what pure tests run on.

#[path = "../../../tests/support/chain.rs"]
mod chain;
#[path = "../../../tests/support/collectors.rs"]
mod collectors;
#[path = "../../../tests/support/jdk.rs"]
mod jdk;
mod save_heaps;
mod save_stacks;
mod walks;

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use fjbpf_model::units::Pid;
use fjbpf_unwind::saved::Tape;

use crate::process::Handle;

/// A workload that has said "ready". It ends with this.
struct Workload {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Workload {
    fn start(version: u32, collector: &str, words: &[&str]) -> Self {
        let mut java = jdk::java(version, &collectors::with(collector, words));
        // A saved heap has the working directory in it.
        let mut child = java.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut workload = Self { child, lines };
        assert!(workload.lines.any(|line| line.unwrap() == "ready"));
        workload
    }

    fn process(&self) -> Handle {
        Handle::open(Pid(self.child.id())).unwrap()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn save(tape: &Tape, path: &Path) {
    let bytes = minicbor::to_vec(&*tape.0.lock().unwrap()).unwrap();
    std::fs::write(path, zstd::encode_all(&bytes[..], 19).unwrap()).unwrap();
}
