//! Follows the sampled blocks of a process's native allocators, under `--native-memory`.

use std::fs::File;
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use fjbpf_common::kernel::NativeBlock;
use fjbpf_hotspot::Memory;
use fjbpf_model::event::HeldKind;
use fjbpf_model::units::Nanos;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Subject;
use crate::capture::allocator_pace::Watching;
use crate::capture::allocator_probes::{Allocator, AllocatorProbes};
use crate::capture::allocator_sites::{AllocatorSites, may_hold_allocator};
use crate::capture::context::CaptureContext;
use crate::capture::holdings::{Holding, Holdings};
use crate::capture::raw_event::{RawEvent, Trigger};
use crate::kernel::{Kernel, Maps};

/// Allocators are looked for at every turn in a process's first moments, and then this often.
const EAGER_FOR: Nanos = Nanos::millis(200);
const LOOK_EVERY: Nanos = Nanos::millis(2000);
const NONE_AFTER: Nanos = Nanos::millis(1000);
/// Sampling that is still going on stands for the gap before it only once it has lasted this long.
const LEAST_SAMPLED: Nanos = Nanos::millis(100);
/// An allocator writes to the start of a block that is freed, and so as a rule does its next owner.
const START: u64 = 32;

struct Block {
    sample: NativeBlock,
    /// A hash of its first bytes, if it was there when frees ceased to be watched.
    start: Option<u64>,
}

#[derive(Default)]
pub struct NativeMemoryReader {
    probes: Option<AllocatorProbes>,
    /// When allocators were first looked for, and last.
    looked: Option<(Nanos, Nanos)>,
    is_over: bool,
    has_warned_of_gaps: bool,
    /// The samples that have yet to be weighed for the time without probes.
    fresh: Vec<(Block, Holding)>,
    holdings: Holdings<Block>,
}

fn start_of(block: &NativeBlock, memory: &File) -> Option<u64> {
    Some(FxBuildHasher.hash_one(memory.bytes(block.address, block.size.min(START))?))
}

impl NativeMemoryReader {
    pub fn poll(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) {
        if !self.is_over
            && let Err(why) = self.follow(subject, capture, kernel, now)
        {
            self.release(subject, &mut kernel.maps);
            if !subject.is_dead() {
                subject.warn(capture, "has no native memory sampled", &why);
            }
        }
    }

    fn follow(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) -> Result<()> {
        let (first, last) = *self.looked.get_or_insert((now, now));
        if now - first < EAGER_FOR || now - last >= LOOK_EVERY || self.probes.is_none() {
            self.looked = Some((first, now));
            self.look_for_allocators(subject, capture, kernel, now)?;
        }
        let Some(probes) = &mut self.probes else {
            let why = "it has no malloc that fjbpf can find; a static program needs its symbols";
            return if now - first < NONE_AFTER { Ok(()) } else { Err(anyhow!(why)) };
        };
        let before = probes.watching();
        probes.keep_to_budget(kernel)?;
        if probes.watching() == Watching::Nothing && before != Watching::Nothing {
            self.note_starts(subject, &kernel.maps);
            if !std::mem::replace(&mut self.has_warned_of_gaps, true) {
                let why = anyhow!(
                    "it calls its allocator too often for every call to be followed; the bytes may be too low, and a block that lives \
                    for seconds may pass for unfreed"
                );
                subject.warn(capture, "has its native memory estimated from short windows", &why);
            }
        }
        Ok(())
    }

    fn look_for_allocators(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) -> Result<()> {
        let (pid, space) = (subject.info.pid, &mut subject.image.space);
        let sources = &mut capture.sources(pid, subject.handle.as_ref(), now);
        space.refresh(sources, true);
        for (file, bias) in space.libraries(may_hold_allocator, sources) {
            let sites = capture
                .allocator_sites
                .entry(file.id)
                .or_insert_with(|| Arc::new(AllocatorSites::find(&file)))
                .clone();
            if sites.freeing.is_empty() || self.probes.as_ref().is_some_and(|probes| probes.has(&file)) {
                continue;
            }
            let probes = match &mut self.probes {
                Some(probes) => probes,
                none => none.insert(AllocatorProbes::start(pid, kernel, now)?),
            };
            probes.add(Allocator { file, bias, sites }, kernel)?;
            subject.update(capture, |info| info.samples_native_memory = true);
        }
        Ok(())
    }

    pub fn has_probe_at(&self, address: u64) -> bool {
        self.probes.as_ref().is_some_and(|probes| probes.has_probe_at(address))
    }

    pub fn add(&mut self, sample: NativeBlock, holding: Holding, maps: &mut Maps) {
        if self.probes.as_ref().is_some_and(|probes| probes.was_sampling_at(holding.born)) {
            self.fresh.push((Block { sample, start: None }, holding));
        } else {
            maps.forget_block(holding.thread.pid, sample.address);
        }
    }

    /// From here on a block may be freed unseen. It is then taken to have been if its first bytes change.
    fn note_starts(&mut self, subject: &Subject, maps: &Maps) {
        let Some(memory) = subject.handle.as_ref().and_then(|process| process.memory().ok()) else { return };
        let unfreed: FxHashSet<_> = maps.blocks(subject.info.pid).into_iter().collect();
        for (Block { sample, start }, holding) in self.fresh.iter_mut().chain(&mut self.holdings.all) {
            if start.is_none() && sample.is_mapping == 0 && unfreed.contains(&(sample.address, holding.born))
            {
                *start = start_of(sample, &memory).or(Some(0));
            }
        }
    }

    /// The samples up to `time` must have been taken in.
    pub fn tick(
        &mut self,
        subject: &Subject,
        capture: &mut CaptureContext,
        maps: &mut Maps,
        time: Nanos,
        is_last: bool,
    ) {
        let is_last = is_last || subject.exited.is_some();
        let Some(probes) = &mut self.probes else { return };
        if probes.sampled > Nanos(0)
            && (is_last || probes.watching() < Watching::All || probes.sampled >= LEAST_SAMPLED)
        {
            let [sampled, unsampled] = [&mut probes.sampled, &mut probes.unsampled].map(std::mem::take);
            for (block, mut it) in self.fresh.drain(..) {
                it.scale((sampled + unsampled).seconds() / sampled.seconds());
                let (bytes, count) = (it.bytes as u64, it.count.round() as u64);
                let trigger =
                    Trigger::NativeAllocation { time: it.born, what: it.what.clone(), bytes, count };
                subject.declare(capture, [it.thread.clone()]);
                capture.raw_events.push(RawEvent::Traced(it.thread.tid, it.trace.clone(), trigger));
                self.holdings.add(block, it);
            }
        }
        if is_last || self.holdings.is_due(time) {
            self.drop_freed(subject, maps);
            subject.report_held(capture, HeldKind::Native, time, self.holdings.report(time, |_, _| true));
        }
        if is_last {
            self.release(subject, maps);
        }
    }

    fn drop_freed(&mut self, subject: &Subject, maps: &mut Maps) {
        let (pid, all) = (subject.info.pid, &mut self.holdings.all);
        let unfreed: FxHashSet<_> = maps.blocks(pid).into_iter().collect();
        all.retain(|(block, it)| unfreed.contains(&(block.sample.address, it.born)));
        // One `munmap` may cover several mappings, and a process that is gone cannot be asked.
        let process = subject.handle.as_ref();
        let mapped = process
            .filter(|_| all.iter().any(|(it, _)| it.sample.is_mapping != 0))
            .and_then(|it| it.mapped_within(0..u64::MAX));
        let memory = process.and_then(|process| process.memory().ok());
        let has_gone = |Block { sample, start }: &Block| match (&mapped, &memory) {
            (Some(mapped), _) if sample.is_mapping != 0 => {
                let after = mapped.partition_point(|(range, _)| range.end <= sample.address);
                !mapped.get(after).is_some_and(|(range, _)| range.contains(&sample.address))
            }
            (_, Some(memory)) => start.is_some() && *start != start_of(sample, memory),
            _ => false,
        };
        let gone: FxHashSet<_> =
            all.iter().filter(|(block, _)| has_gone(block)).map(|(block, _)| block.sample.address).collect();
        let gone = if gone.is_empty() || subject.is_dead() { FxHashSet::default() } else { gone };
        all.retain(|(block, _)| !gone.contains(&block.sample.address));
        for address in gone.into_iter().chain(self.holdings.thin().into_iter().map(|it| it.sample.address)) {
            maps.forget_block(pid, address);
        }
    }

    /// Takes the probes off for good, and clears up what the kernel holds.
    pub fn release(&mut self, subject: &Subject, maps: &mut Maps) {
        if self.probes.take().is_some() {
            maps.forget_allocators(subject.info.pid);
        }
        self.is_over = true;
    }
}
