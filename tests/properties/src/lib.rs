//! A property is a test that takes its input from a string of choices. `cargo test` makes those from fixed seeds,
//! and `cargo xtask fuzz` has libFuzzer search for them.

#[cfg(fuzzing)]
mod fuzzer;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const CHOICES: usize = 512;

/// Once they run out, every choice is 0.
#[derive(Clone)]
pub struct Choices<'a>(&'a [u8]);

/// For a property that takes milliseconds a seed. `cargo xtask test` tries them all, and plain `cargo test` the
/// first fifth, so that it stays quick enough to run after each edit.
pub fn slow_seeds(all: u64) -> u64 {
    if std::env::var_os("FJBPF_ALL_SEEDS").is_some() { all } else { all / 5 }
}

/// Runs the property on this many seeds, and names the one that fails.
pub fn check(seeds: u64, property: impl Fn(&mut Choices) + 'static) {
    #[cfg(fuzzing)]
    let property = fuzzer::search(property);
    for seed in 0..seeds {
        let mut choices = [0; CHOICES];
        fastrand::Rng::with_seed(seed).fill(&mut choices);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| property(&mut Choices(&choices)))) {
            eprintln!("the property fails for seed {seed}");
            resume_unwind(panic);
        }
    }
}

impl Choices<'_> {
    fn bytes(&mut self, count: u32) -> u64 {
        (0..count).fold(0, |sum, _| sum << 8 | u64::from(self.0.split_off_first().copied().unwrap_or(0)))
    }

    /// 0 if the bound is.
    pub fn below(&mut self, bound: usize) -> usize {
        self.bytes(bound.max(1).ilog(256) + 2) as usize % bound.max(1)
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// A number near `old`, at an edge, or anywhere.
    pub fn near(&mut self, old: u64) -> u64 {
        let (small, bit) = (self.bytes(1), 1_u64 << (self.bytes(1) % 64));
        match self.bytes(1) % 8 {
            0 => small % 4,
            1 => old.wrapping_add(small),
            2 => old.wrapping_sub(small),
            3 => old ^ bit,
            4 => bit.wrapping_sub(small % 2),
            5 => u64::MAX - small,
            6 => u64::from(u32::MAX) - small,
            _ => self.bytes(8),
        }
    }

    /// Changes one number of 1 to 8 bytes, if there is room for it.
    pub fn overwrite(&mut self, bytes: &mut [u8]) {
        let width = 1 << self.below(4);
        let at = self.below(bytes.len() / width) * width;
        if let Some(place) = bytes.get_mut(at..at + width) {
            let old = place.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
            place.copy_from_slice(&self.near(old).to_le_bytes()[..width]);
        }
    }

    /// A copy with a few numbers changed, and sometimes a piece cut out, repeated or cut off.
    pub fn damaged(&mut self, sound: &[u8]) -> Vec<u8> {
        let mut bytes = sound.to_vec();
        for _ in 0..=self.below(4) {
            let start = self.below(bytes.len());
            let piece = start..bytes.len().min(start + self.below(64));
            match self.below(12) {
                9 => drop(bytes.drain(piece)),
                10 => drop(bytes.splice(start..start, bytes[piece].to_vec())),
                11 => bytes.truncate(start),
                _ => self.overwrite(&mut bytes),
            }
        }
        bytes
    }
}
