//! Tests the unwinder on stacks saved from `tests/java/Chain.java`, with no root and no JVM.
//!
//! A file holds samples at many different instructions, the bytes of the JVM that walking them read, the
//! native steps that they took, and the chain of calls as that JVM reported it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use fjbpf_common::kernel::{REGISTER_PC, REGISTER_WORDS};
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use super::{CallFrames, Cursor, Natives, RawFrame, Registers, StackCopy, Step, walk};
use crate::jvm::hotspot::{self, HotSpot};
use crate::kernel::{self, Kernel, Sampling, Scope};
use crate::process::{ElfFiles, Handle, Memory};
use crate::units::{Nanos, Pid};

#[path = "../../../tests/support/chain.rs"]
mod chain;
#[path = "../../../tests/support/jdk.rs"]
mod jdk;

const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];
const SAMPLES: usize = 400;

#[derive(Default, Encode, Decode)]
struct Saved {
    #[n(0)]
    chain: Vec<String>,
    #[n(1)]
    exports: BTreeMap<String, u64>,
    #[n(2)]
    memory: BTreeMap<(u64, u64), ByteVec>,
    /// From a pc, sp and fp to the caller's, or to the root.
    #[n(3)]
    native_steps: BTreeMap<[u64; 3], Option<[u64; 3]>>,
    /// The registers, and the stack with its address.
    #[n(4)]
    samples: Vec<([u64; REGISTER_WORDS], u64, ByteVec)>,
}

fn path(version: u32) -> PathBuf {
    jdk::tests_dir().join(format!("saved-stacks/jdk-{version}.cbor.zst"))
}

/// Answers from what it holds. Given a live source, it adds to that.
#[derive(Clone)]
struct Tape(Arc<Mutex<Saved>>, Option<Arc<std::fs::File>>);

impl Memory for Tape {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let (mut saved, len) = (self.0.lock().unwrap(), into.len() as u64);
        if let Some(bytes) = self.1.as_ref().and_then(|live| live.bytes(address, len)) {
            saved.memory.entry((address, len)).or_insert(bytes.into());
        }
        saved.memory.get(&(address, len)).map(|bytes| into.copy_from_slice(bytes))
    }
}

impl Natives for (Tape, Option<CallFrames>) {
    fn is_code(&mut self, pc: u64) -> bool {
        self.1.is_some() || self.0.0.lock().unwrap().native_steps.keys().any(|from| from[0] == pc)
    }

    fn unwind(&mut self, at: Cursor, is_leaf: bool, stack: StackCopy) -> Option<(RawFrame, Step)> {
        let (steps, from) = (&mut self.0.0.lock().unwrap().native_steps, [at.pc, at.sp, at.fp]);
        match self.1.as_mut().map(|live| live.step(at, is_leaf, stack)) {
            Some(Step::Caller(Cursor { pc, sp, fp })) => _ = steps.insert(from, Some([pc, sp, fp])),
            Some(Step::Root) => _ = steps.insert(from, None),
            _ => {}
        }
        let step = steps.get(&from)?.map_or(Step::Root, |[pc, sp, fp]| Step::Caller(Cursor { pc, sp, fp }));
        Some((RawFrame::Anonymous { pc: at.pc }, step))
    }
}

/// Each sample's Java frames, root first, or `None` if it did not reach its root.
fn walk_all(tape: &Tape, live: Option<CallFrames>) -> Vec<Option<Vec<String>>> {
    let (exports, samples) =
        tape.0.lock().map(|saved| (saved.exports.clone(), saved.samples.clone())).unwrap();
    let mut jvm = HotSpot::read(tape, Box::new(tape.clone()), &exports.into_iter().collect()).unwrap();
    let mut natives = (tape.clone(), live);
    let java = |frame: &RawFrame| match frame {
        RawFrame::Java { method, line, .. } => {
            Some(Some(method.name.clone() + &line.map_or(String::new(), |line| format!(":{line}"))))
        }
        RawFrame::Gap(_) => Some(None),
        _ => None,
    };
    let walk_one = |(registers, start, bytes): &(_, u64, ByteVec)| {
        let stack = StackCopy { start: *start, bytes, cut: false };
        walk(Registers::from_kernel(registers), stack, Some(&mut jvm), &mut natives, Nanos(0))
            .iter()
            .rev()
            .filter_map(java)
            .collect()
    };
    samples.iter().map(walk_one).collect()
}

fn load(version: u32) -> Tape {
    let bytes = zstd::decode_all(std::fs::File::open(path(version)).unwrap()).unwrap();
    Tape(Arc::new(Mutex::new(minicbor::decode(&bytes).unwrap())), None)
}

#[test]
fn saved_stacks_from_each_jdk_match_the_jvms_own_trace() {
    for version in VERSIONS {
        let tape = load(version);
        let (stacks, expected) = (walk_all(&tape, None), tape.0.lock().unwrap().chain.clone());
        let right = stacks.iter().flatten().filter(|stack| chain::matches(stack, &expected)).count();
        let wrong =
            stacks.iter().find(|stack| !stack.as_ref().is_some_and(|stack| chain::matches(stack, &expected)));
        assert!(
            stacks.len() == SAMPLES && right * 100 >= SAMPLES * 99,
            "JDK {version}: {right} of {}; one that is wrong: {wrong:?}, against {expected:?}",
            stacks.len()
        );
    }
}

#[test]
fn a_stack_that_is_cut_short_ends_in_a_gap() {
    for version in VERSIONS {
        let tape = load(version);
        tape.0.lock().unwrap().samples.iter_mut().for_each(|(.., stack)| stack.truncate(256));
        assert!(walk_all(&tape, None).iter().all(Option::is_none), "JDK {version}");
    }
}

/// A tape's memory with some numbers changed. What the tape lacks reads as zeroes, or as a pointer to code.
#[derive(Clone)]
struct Forged(Tape, Arc<BTreeMap<(u64, u64), Vec<u8>>>, Option<u64>);

impl Memory for Forged {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let forged = self.1.get(&(address, into.len() as u64)).map(|bytes| into.copy_from_slice(bytes));
        forged.or_else(|| self.0.read(address, into)).or_else(|| {
            into.iter_mut()
                .zip(self.2?.to_le_bytes().into_iter().cycle())
                .for_each(|(byte, filler)| *byte = filler);
            Some(())
        })
    }
}

#[test]
fn property_any_tables_code_and_stack_give_a_walk_that_ends() {
    let tapes = VERSIONS.map(|version| {
        let tape = load(version);
        let those = |wanted: fn(&[u8]) -> bool| -> Vec<_> {
            tape.0
                .lock()
                .unwrap()
                .memory
                .iter()
                .filter(|(_, bytes)| wanted(bytes))
                .map(|(place, _)| *place)
                .collect()
        };
        // Offsets and sizes; headers, code and its tables; and anything.
        let places = [
            those(|it| matches!(it, [1..=255, _, 0, 0, 0, 0, 0, 0])),
            those(|it| it.len() > 64),
            those(|_| true),
        ];
        (tape, places)
    });
    fjbpf_properties::check(200, move |choices| {
        let (tape, places) = choices.pick(&tapes);
        let (saved, mut forged) = (tape.0.lock().unwrap(), BTreeMap::new());
        for _ in 0..choices.below(32) {
            let places = choices.pick(places);
            let place = *choices.pick(places);
            choices.overwrite(forged.entry(place).or_insert_with(|| saved.memory[&place].to_vec()));
        }
        let exports = saved.exports.clone().into_iter().collect();
        let samples: Vec<_> = (0..8).map(|_| choices.pick(&saved.samples).clone()).collect();
        drop(saved);
        let memory = Forged(
            tape.clone(),
            forged.into(),
            *choices.pick(&[None, Some(0), Some(samples[0].0[REGISTER_PC])]),
        );
        let Ok(mut jvm) = HotSpot::read(&memory, Box::new(memory.clone()), &exports) else { return };
        for (mut registers, start, mut bytes) in samples {
            for _ in 0..choices.below(3) {
                choices.overwrite(bytemuck::cast_slice_mut(&mut registers));
                choices.overwrite(&mut bytes);
            }
            let (registers, stack) =
                (Registers::from_kernel(&registers), StackCopy { start, bytes: &bytes, cut: false });
            let frames = walk(registers, stack, Some(&mut jvm), &mut (tape.clone(), None), Nanos(0));
            assert!(frames.len() <= super::walk::MAX_FRAMES + 1);
        }
        let _ = (jvm.readings(), jvm.flag("DisableAttachMechanism"));
    });
}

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
                call_frames.add(&file, mapping.range, bias);
                saved.exports.extend(hotspot::exports(&file, bias).unwrap_or_default());
            }
        }
        let tape = Tape(Arc::new(Mutex::new(saved)), Some(process.memory().unwrap().into()));
        assert_eq!(walk_all(&tape, Some(call_frames)).len(), SAMPLES);
        jvm.wait().unwrap();
        let bytes = minicbor::to_vec(&*tape.0.lock().unwrap()).unwrap();
        std::fs::write(path(version), zstd::encode_all(&bytes[..], 19).unwrap()).unwrap();
    }
}

/// The chain's thread, once at each instruction that it is caught at, however the walk from there goes.
fn distinct_samples(pid: Pid) -> Vec<([u64; REGISTER_WORDS], u64, ByteVec)> {
    let mut kernel =
        Kernel::load(&Sampling { scope: Scope::Listed, counter: None, frequency: 5000, allocations: false })
            .unwrap();
    kernel.start(&[pid], kernel::now()).unwrap();
    // The first seconds go by while the JIT is still replacing code.
    let settled = kernel::now() + Nanos::millis(3000);
    let (mut seen, mut samples) = (BTreeSet::new(), Vec::new());
    let is_chain = |tid| {
        std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat"))
            .is_ok_and(|it| it.find(' ') > Some(9))
    };
    while samples.len() < SAMPLES {
        std::thread::sleep(std::time::Duration::from_millis(5));
        kernel.samples.drain(kernel::now(), |sample, stack| {
            // Only the chain's thread has used a whole second of CPU.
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
