//! Holds stacks that were saved from `tests/java/Chain.java`, so that the unwinder can be tested with no root and no
//! JVM.
//!
//! A file holds samples at many different instructions, the bytes of the JVM that walking them read, the
//! native steps that they took, and the chain of calls as that JVM reported it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use fjbpf_common::arch::{self, REGISTER_WORDS};
use fjbpf_hotspot::{HotSpot, Memory, ReadError};
use fjbpf_model::units::Nanos;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use super::{CallFrames, Cursor, LastWalk, Natives, RawFrame, Registers, StackCopy, Step, walk};

pub const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];
pub const SAMPLES: usize = 400;

#[derive(Default, Encode, Decode)]
pub struct Saved {
    #[n(0)]
    pub chain: Vec<String>,
    #[n(1)]
    pub exports: BTreeMap<String, u64>,
    /// By address and length.
    #[n(2)]
    pub memory: BTreeMap<(u64, u64), ByteVec>,
    /// From a pc, sp and fp to the caller's, or to the root.
    #[n(3)]
    pub native_steps: BTreeMap<[u64; 3], Option<[u64; 3]>>,
    /// The registers, and the stack with its address.
    #[n(4)]
    pub samples: Vec<([u64; REGISTER_WORDS], u64, ByteVec)>,
    /// The same memory by address alone, with pieces that touch joined, so that it can be read in any other way too.
    #[cbor(skip)]
    pub joined: OnceLock<BTreeMap<u64, Vec<u8>>>,
}

impl Saved {
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        if let Some(as_read) = self.memory.get(&(address, len as u64)) {
            return Some(as_read);
        }
        let (start, bytes) = self.joined.get_or_init(|| self.join()).range(..=address).next_back()?;
        bytes.get((address - start) as usize..)?.get(..len)
    }

    fn join(&self) -> BTreeMap<u64, Vec<u8>> {
        let mut joined = BTreeMap::<u64, Vec<u8>>::new();
        for ((address, _), bytes) in &self.memory {
            match joined.last_entry().filter(|last| last.key() + last.get().len() as u64 >= *address) {
                Some(mut last) => {
                    let known = (last.key() + last.get().len() as u64 - address) as usize;
                    last.get_mut().extend(bytes.iter().skip(known));
                }
                None => drop(joined.insert(*address, bytes.to_vec())),
            }
        }
        joined
    }
}

pub fn path(version: u32) -> PathBuf {
    directory().join(format!("jdk-{version}.cbor.zst"))
}

/// That of the CPU which the unwinder was built for.
pub fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/saved-stacks").join(arch::NAME)
}

/// Answers from what it holds. Given a live source, it adds to that.
#[derive(Clone)]
pub struct Tape(pub Arc<Mutex<Saved>>, pub Option<Arc<std::fs::File>>);

impl Memory for Tape {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        let (mut saved, len) = (self.0.lock().unwrap(), into.len() as u64);
        if let Some(bytes) = self.1.as_ref().and_then(|live| live.bytes(address, len)) {
            saved.memory.entry((address, len)).or_insert(bytes.into());
        }
        into.copy_from_slice(saved.bytes(address, into.len()).ok_or(ReadError::Unmapped)?);
        Ok(())
    }
}

impl Natives for (Tape, Option<CallFrames>) {
    fn is_code(&mut self, pc: u64) -> bool {
        self.1.is_some() || self.0.0.lock().unwrap().native_steps.keys().any(|from| from[0] == pc)
    }

    fn unwind(&mut self, at: Cursor, leaf: Option<&Registers>, stack: StackCopy) -> Option<(RawFrame, Step)> {
        let (steps, from) = (&mut self.0.0.lock().unwrap().native_steps, [at.pc, at.sp, at.fp]);
        let code = |range: Range<u64>| self.0.1.as_ref()?.bytes(range.start, range.end - range.start);
        match self.1.as_mut().map(|live| live.step(at, leaf, stack, code)) {
            Some(Step::Caller(Cursor { pc, sp, fp }) | Step::Guess(Cursor { pc, sp, fp })) => {
                _ = steps.insert(from, Some([pc, sp, fp]))
            }
            Some(Step::Root) => _ = steps.insert(from, None),
            _ => {}
        }
        let step = steps.get(&from)?.map_or(Step::Root, |[pc, sp, fp]| Step::Caller(Cursor { pc, sp, fp }));
        Some((RawFrame::Anonymous { pc: at.pc }, step))
    }
}

/// Each sample's Java frames, root first, or `None` if it did not reach its root.
pub fn walk_all(tape: &Tape, live: Option<CallFrames>) -> Vec<Option<Vec<String>>> {
    let (exports, samples) =
        tape.0.lock().map(|saved| (saved.exports.clone(), saved.samples.clone())).unwrap();
    let mut jvm = HotSpot::read(tape, Box::new(tape.clone()), &exports.into_iter().collect()).unwrap();
    let (mut natives, mut last) = ((tape.clone(), live), LastWalk::default());
    let walk_one = |(index, (registers, start, bytes)): (u64, &(_, u64, ByteVec))| {
        // The clock runs, so that cached code and methods expire and are checked again.
        let (stack, now) = (StackCopy::of(*start, bytes), Nanos::millis(5 * index));
        let registers = Registers::from_kernel(registers);
        let frames = walk(registers, stack, Some(&mut jvm), &mut natives, Some(&mut last), now);
        assert_eq!(
            frames,
            walk(registers, stack, Some(&mut jvm), &mut natives, None, now),
            "a whole walk differs"
        );
        let java = |frame: &RawFrame| match frame {
            RawFrame::Java { method, line, .. } => {
                let line = line.map_or(String::new(), |line| format!(":{line}"));
                Some(Some(jvm.methods()[*method].name.clone() + &line))
            }
            RawFrame::Gap(_) => Some(None),
            _ => None,
        };
        frames.iter().rev().filter_map(java).collect()
    };
    (0..).zip(&samples).map(walk_one).collect()
}
