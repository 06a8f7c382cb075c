//! Takes the stacks that the unwinder's tests run on, from a live JVM of each JDK.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use fjbpf_common::arch::REGISTER_WORDS;
use fjbpf_model::units::{Nanos, Pid};
use fjbpf_unwind::saved::{SAMPLES, Saved, Tape, VERSIONS, path, walk_all};
use fjbpf_unwind::{CallFrames, Registers};
use minicbor::bytes::ByteVec;

use super::chain;
use crate::jvm::libjvm;
use crate::kernel::{self, Kernel, Sampling, Scope};
use crate::process::{ElfFiles, Handle};

#[test]
#[ignore = "needs root and rewrites the saved stacks: run `cargo xtask save-stacks`"]
fn save_stacks() {
    for version in VERSIONS {
        let mut jvm =
            chain::command(version, 30, &[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(jvm.stdout.take().unwrap()).lines();
        let chain = chain::parse(
            &lines.find_map(|line| Some(line.ok()?.strip_prefix("chain=")?.to_owned())).unwrap(),
        );
        let process = Handle::open(Pid(jvm.id())).unwrap();
        let mut saved = Saved { chain, samples: distinct_samples(process.pid), ..Saved::default() };

        let (mut files, mut call_frames) = (ElfFiles::default(), CallFrames::default());
        for mapping in process.mappings().unwrap() {
            if let std::task::Poll::Ready(Some(file)) = files.open(Some(&process), &mapping)
                && let Some(bias) = file.bias(&mapping)
            {
                call_frames.add(&file.unwind, mapping.range, bias);
                saved.exports.extend(libjvm::exports(&file, bias).unwrap_or_default());
            }
        }
        let tape = Tape(Arc::new(Mutex::new(saved)), Some(process.memory().unwrap().into()));
        assert_eq!(walk_all(&tape, Some(call_frames)).len(), SAMPLES);
        jvm.wait().unwrap();
        super::save(&tape, &path(version));
    }
}

/// The chain's thread, once at each instruction that it is caught at, however the walk from there goes.
fn distinct_samples(pid: Pid) -> Vec<([u64; REGISTER_WORDS], u64, ByteVec)> {
    let mut kernel = Kernel::load(&Sampling {
        scope: Scope::Listed,
        counter: None,
        frequency: 5000,
        stacks_for: None,
        follows_allocators: false,
    })
    .unwrap();
    kernel.start(&[pid], kernel::now()).unwrap();
    // The first seconds go by while the JIT is still replacing code.
    let settled = kernel::now() + Nanos::millis(3000);
    let (mut seen, mut samples) = (BTreeSet::new(), Vec::new());
    // JDK 8 names no threads. There, only the chain's has used a whole second of CPU.
    let is_chain = |tid| {
        let read =
            |file| std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/{file}")).unwrap_or_default();
        ["chain", "java"].contains(&read("comm").trim()) && read("schedstat").find(' ') > Some(9)
    };
    while samples.len() < SAMPLES {
        std::thread::sleep(std::time::Duration::from_millis(5));
        kernel.samples.drain(kernel::now(), |sample, stack, _| {
            if sample.time > settled.0
                && is_chain(sample.who.tid)
                && seen.insert(Registers::from_kernel(&sample.registers).pc)
            {
                samples.push((sample.registers, sample.stack_start, stack.to_vec().into()));
            }
        });
    }
    samples.truncate(SAMPLES);
    samples
}
