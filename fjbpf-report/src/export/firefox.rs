//! Writes each thread's samples over time, in the Firefox Profiler's processed format.

use std::io::{self, Write};

use fjbpf_analysis::profile::trace::Traced;
use fjbpf_analysis::profile::{Measure, Profile, ThreadIndex};
use fjbpf_model::event::{Frame, FrameKind, StackId};
use fjbpf_model::text::printable;
use fjbpf_model::units::{Birth, Nanos, Pid};
use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, ProcessHandle,
    ReferenceTimestamp, SamplingInterval, StackHandle, ThreadHandle, Timestamp, WeightType,
};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Follower;
use super::folded::Detail;

const MILLISECOND: u64 = 1_000_000;
/// A weight has 31 bits, and this many of them hold the largest Java array.
const MAX_PARTS: u64 = 16;

pub struct Samples {
    measure: Measure,
    detail: Detail,
    out: fx::Profile,
    categories: FxHashMap<&'static str, CategoryHandle>,
    processes: FxHashMap<(Pid, Birth), ProcessHandle>,
    threads: IndexMap<ThreadIndex, (ProcessHandle, ThreadHandle), FxBuildHasher>,
    /// Each with its time asleep so far.
    stacks: FxHashMap<(ThreadIndex, StackId), (Option<StackHandle>, Nanos)>,
}

fn at(time: Nanos) -> Timestamp {
    Timestamp::from_nanos_since_reference(time.0)
}

fn colour(kind: FrameKind) -> CategoryColor {
    match kind {
        FrameKind::Interpreted => CategoryColor::LightGreen,
        FrameKind::Compiled | FrameKind::ForeignJit => CategoryColor::Green,
        FrameKind::Inlined => CategoryColor::LightBlue,
        FrameKind::Stub => CategoryColor::Purple,
        FrameKind::Native => CategoryColor::Yellow,
        FrameKind::Kernel => CategoryColor::Orange,
        FrameKind::Gap => CategoryColor::DarkGray,
        FrameKind::Class => CategoryColor::Blue,
    }
}

impl Follower for Samples {
    fn take(&mut self, profile: &Profile, traced: Traced) -> io::Result<()> {
        let Traced::Stack { measure, time, thread, stack, weight, .. } = traced else { return Ok(()) };
        if !self.measure.parts().contains(&measure) {
            return Ok(());
        }
        let handle = self.thread(profile, thread);
        let (interned, slept) = self.stacks.get(&(thread, stack)).copied().unwrap_or_else(|| {
            let frames: Vec<_> = profile.stacks().leaf_to_root(stack).map(|it| self.frame(it)).collect();
            (self.out.intern_stack_frames(handle, frames.into_iter().rev()), Nanos(0))
        });
        let millis = |time: Nanos| time.0.saturating_add(MILLISECOND / 2) / MILLISECOND;
        let (cpu, asleep, mut left) = match self.measure {
            Measure::Cpu => (weight.amount, slept, weight.count),
            // Weights are whole milliseconds, so a stack's remainder is carried to its next sleep.
            Measure::OffCpu | Measure::Wall => {
                let asleep = slept + Nanos(weight.amount);
                (
                    if measure == Measure::Cpu { weight.amount } else { 0 },
                    asleep,
                    millis(asleep) - millis(slept),
                )
            }
            Measure::Alloc | Measure::Live | Measure::NativeMemory => (0, slept, weight.amount),
        };
        self.stacks.insert((thread, stack), (interned, asleep));
        for _ in 0..left.div_ceil(i32::MAX as u64).min(MAX_PARTS) {
            let part = left.try_into().unwrap_or(i32::MAX);
            self.out.add_sample(handle, at(time), interned, CpuDelta::from_nanos(cpu), part);
            left -= part as u64;
        }
        Ok(())
    }
}

impl Samples {
    pub fn new(measure: Measure, detail: Detail) -> Self {
        let (began, interval) =
            (ReferenceTimestamp::from_millis_since_unix_epoch(0.0), SamplingInterval::from_millis(1));
        Self {
            measure,
            detail,
            out: fx::Profile::new("fjbpf", began, interval),
            categories: FxHashMap::default(),
            processes: FxHashMap::default(),
            threads: IndexMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    fn thread(&mut self, profile: &Profile, index: ThreadIndex) -> ThreadHandle {
        let add = || {
            let (thread, process) = profile.thread_and_process(index);
            let process = *self
                .processes
                .entry((process.pid, process.birth))
                .or_insert_with(|| self.out.add_process("", process.pid.0, at(Nanos(0))));
            (process, self.out.add_thread(process, thread.tid.0, at(Nanos(0)), thread.tid.0 == thread.pid.0))
        };
        self.threads.entry(index).or_insert_with(add).1
    }

    fn frame(&mut self, frame: &Frame) -> FrameInfo {
        let name = if self.detail.lines { frame.with_line() } else { frame.name.clone() };
        let category = self
            .categories
            .entry(frame.kind.name())
            .or_insert_with(|| self.out.add_category(frame.kind.name(), colour(frame.kind)));
        FrameInfo {
            frame: fx::Frame::Label(self.out.intern_string(&printable(&name))),
            category_pair: (*category).into(),
            flags: FrameFlags::empty(),
        }
    }

    /// `began` is the profile's start since the Unix epoch.
    pub fn write(mut self, profile: &Profile, began: Nanos, out: &mut dyn Write) -> io::Result<()> {
        // Threads and processes are often named only after their first samples.
        for (&index, &(process_handle, handle)) in &self.threads {
            let (thread, process) = profile.thread_and_process(index);
            self.out.set_process_name(process_handle, &printable(&process.name));
            self.out.set_thread_name(handle, &printable(&thread.name));
            let weight = match self.measure {
                Measure::Cpu => WeightType::Samples,
                Measure::OffCpu | Measure::Wall => WeightType::TracingMs,
                Measure::Alloc | Measure::Live | Measure::NativeMemory => WeightType::Bytes,
            };
            self.out.set_thread_samples_weight_type(handle, weight);
        }
        if let Some(session) = profile.session() {
            self.out.set_interval(SamplingInterval::from_nanos(
                1_000_000_000 / u64::from(session.frequency.max(1)),
            ));
        }
        self.out
            .set_reference_timestamp(ReferenceTimestamp::from_millis_since_unix_epoch(began.seconds() * 1e3));
        self.out.set_symbolicated(true);
        serde_json::to_writer(&mut *out, &self.out)?;
        writeln!(out)
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::testing::profile;
    use fjbpf_model::event::{Allocation, Context, Event};
    use fjbpf_model::units::Tid;

    use super::*;

    #[test]
    fn an_allocation_too_large_for_one_weight_keeps_its_bytes() {
        let (mut profile, bytes) = (profile(&[("M.main", 1)]), 5_000_000_000);
        let context = Context { stack: StackId(0), executing: None, unforked: None, origin: None };
        profile.keep_trace();
        profile.apply(Event::Allocation(Allocation {
            time: Nanos(1),
            tid: Tid(41),
            context,
            objects: 1,
            bytes,
        }));
        let (mut samples, mut out) = (Samples::new(Measure::Alloc, Detail::default()), Vec::new());
        profile.take_trace().into_iter().try_for_each(|it| samples.take(&profile, it)).unwrap();
        samples.write(&profile, Nanos(0), &mut out).unwrap();
        let written: serde_json::Value = serde_json::from_slice(&out).unwrap();
        let weights = written["threads"][0]["samples"]["weight"].as_array().unwrap();
        assert_eq!(weights.iter().map(|weight| weight.as_u64().unwrap()).sum::<u64>(), bytes);
    }
}
