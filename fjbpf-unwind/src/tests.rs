//! Tests the unwinder on saved stacks from each JDK, whole and damaged.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fjbpf_common::arch::REGISTER_PC;
use fjbpf_hotspot::{HotSpot, Memory, ReadError};
use fjbpf_model::units::Nanos;

use super::saved::{SAMPLES, Tape, VERSIONS, path, walk_all};
use super::{Registers, StackCopy, walk};

#[path = "../../tests/support/chain_match.rs"]
mod chain;

fn load(version: u32) -> Tape {
    load_file(&path(version))
}

pub fn load_file(path: &std::path::Path) -> Tape {
    let bytes = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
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
        for (.., stack) in tape.0.lock().unwrap().samples.iter_mut() {
            stack.truncate(256);
        }
        assert_eq!(walk_all(&tape, None).into_iter().flatten().next(), None, "JDK {version}");
    }
}

/// A tape's memory with some numbers changed. What the tape lacks reads as zeroes, or as a pointer to code.
#[derive(Clone)]
pub struct Forged(pub Tape, pub Arc<BTreeMap<(u64, u64), Vec<u8>>>, pub Option<u64>);

impl Memory for Forged {
    fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        if let Some(forged) = self.1.get(&(address, into.len() as u64)) {
            into.copy_from_slice(forged);
        } else if self.0.read(address, into).is_err() {
            let filler = self.2.ok_or(ReadError::Unmapped)?.to_le_bytes();
            let (words, rest) = into.as_chunks_mut();
            words.fill(filler);
            rest.copy_from_slice(&filler[..rest.len()]);
        }
        Ok(())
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
    fjbpf_properties::check(fjbpf_properties::slow_seeds(200), move |choices| {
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
        let mut last = crate::LastWalk::default();
        for (second, (mut registers, start, mut bytes)) in (0..).zip(samples) {
            for _ in 0..choices.below(3) {
                choices.overwrite(bytemuck::cast_slice_mut(&mut registers));
                choices.overwrite(&mut bytes);
            }
            let (registers, stack) = (Registers::from_kernel(&registers), StackCopy::of(start, &bytes));
            let frames = walk(
                registers,
                stack,
                Some(&mut jvm),
                &mut (tape.clone(), None),
                Some(&mut last),
                Nanos::millis(1000).scaled(f64::from(second).min(2.0)),
            );
            assert!(frames.len() <= super::walk::MAX_FRAMES + 1);
        }
        let _ = (jvm.readings(), jvm.flag("DisableAttachMechanism"));
    });
}
