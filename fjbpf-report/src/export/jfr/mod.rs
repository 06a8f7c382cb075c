//! Writes samples, waits, pauses and allocations as a JDK Flight Recorder file, in the JDK's own event types where it has any.

mod chunks;
mod constants;
mod metadata;
mod types;
mod wire;

use std::collections::BTreeMap;
use std::io::{self, Write};

use chunks::Chunks;
use fjbpf_analysis::profile::trace::{Operation, Traced, TracedWait};
use fjbpf_analysis::profile::{Cause, Measure, Profile, ThreadIndex, WaitKind, Weight};
use fjbpf_model::event::StackId;
use fjbpf_model::text::printable;
use fjbpf_model::units::Nanos;
use types::Type;
use wire::UNKNOWN;
use wire::Value::{Number, Text};

use super::Follower;

/// JFR's samples and waits have no weights, so one record of fjbpf's may make many. Only a forged one would make more than this.
const MOST_SAMPLES: u64 = 1024;
const MOST_WAITS: u64 = 100_000;
/// No thread sleeps and wakes more often.
const SHORTEST_WAIT: Nanos = Nanos(1000);

pub struct Recording<'a> {
    chunks: Chunks<'a>,
    /// Long ones arrive in parts, so each thread's last is held back.
    waits: BTreeMap<ThreadIndex, TracedWait>,
    operations: BTreeMap<ThreadIndex, Operation>,
    pauses: u64,
}

impl Follower for Recording<'_> {
    fn begin(&mut self, began: Nanos, utc_offset: i32) {
        self.chunks.clock = (began, utc_offset);
    }

    fn take(&mut self, profile: &Profile, traced: Traced) -> io::Result<()> {
        match traced {
            Traced::Stack { measure: Measure::Cpu, time, thread, stack, weight, .. } => {
                let constants = &mut self.chunks.constants;
                let fields =
                    [constants.thread(thread), constants.stack(profile, Some(stack)), constants::RUNNABLE];
                for _ in 0..weight.count.min(MOST_SAMPLES) {
                    self.chunks.add(Type::ExecutionSample, time, fields.map(Number));
                }
            }
            Traced::Stack { measure, time, thread, stack, weight, .. } if measure.is_in_bytes() => {
                self.add_allocation(profile, (measure, time), thread, stack, weight);
            }
            Traced::SlowCall(call) => {
                let (method, name) = (printable(&call.method), call.virtual_thread.as_deref().map(printable));
                let thread = Number(self.chunks.constants.thread(call.thread));
                let fields =
                    [Number((call.end - call.start).0), thread, Text(Some(&method)), Text(name.as_deref())];
                self.chunks.add(Type::SlowCall, call.start, fields);
            }
            Traced::Wait(wait) => match self.waits.get_mut(&wait.thread) {
                _ if wait.aggregated.is_some() => self.add_wait(profile, &wait),
                Some(earlier) if wait.continues => {
                    earlier.time += wait.time;
                    earlier.subject = wait.subject.or(earlier.subject.take());
                }
                _ => {
                    if let Some(over) = self.waits.insert(wait.thread, wait) {
                        self.add_wait(profile, &over);
                    }
                }
            },
            Traced::Operation(operation) => match self.operations.get_mut(&operation.thread) {
                Some(earlier) if operation.continues && earlier.name == operation.name => {
                    earlier.time += operation.time;
                }
                _ => {
                    if let Some(over) = self.operations.insert(operation.thread, operation) {
                        self.add_operation(&over);
                    }
                }
            },
            Traced::Stack { .. } | Traced::StateInterval { .. } | Traced::Steal { .. } => {}
        }
        if self.chunks.is_full() { self.chunks.close(profile) } else { Ok(()) }
    }
}

impl<'a> Recording<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { chunks: Chunks::new(out), waits: BTreeMap::new(), operations: BTreeMap::new(), pauses: 0 }
    }

    /// The leaf of the stack is the class.
    fn add_allocation(
        &mut self,
        profile: &Profile,
        (measure, time): (Measure, Nanos),
        thread: ThreadIndex,
        stack: StackId,
        weight: Weight,
    ) {
        let (leaf, constants) = (profile.stacks().node(stack).stack, &mut self.chunks.constants);
        let class = constants.class(&profile.stacks().frame(leaf.frame).name);
        let fields = [constants.thread(thread), constants.stack(profile, leaf.callers), class, weight.amount];
        let event = match measure {
            Measure::Live => Type::Alive,
            Measure::NativeMemory => Type::Unfreed,
            _ => Type::AllocationSample,
        };
        self.chunks.add(event, time, fields.map(Number));
    }

    fn add_wait(&mut self, profile: &Profile, wait: &TracedWait) {
        let (how, constants) = (profile.site(wait.site).wait, &mut self.chunks.constants);
        let head = [constants.thread(wait.thread), constants.stack(profile, Some(wait.stack))].map(Number);
        let subject = wait.subject.as_deref().map(printable);
        let mut class = || Number(subject.as_deref().map_or(0, |name| constants.class(name)));
        let (event, tail) = match (how.cause, how.kind) {
            _ if how.is_virtual => (Type::VirtualWait, vec![Text(Some(how.name())), Number(wait.time.0)]),
            (Cause::Park, _) => {
                (Type::ThreadPark, vec![class(), Number(UNKNOWN), Number(UNKNOWN), Number(0)])
            }
            (Cause::Monitor, WaitKind::Lock | WaitKind::ClassInit) => {
                (Type::MonitorEnter, vec![class(), Number(0), Number(0)])
            }
            (Cause::Monitor, _) => (Type::MonitorWait, vec![class(), Number(0)]),
            (Cause::Sleep, _) => (Type::ThreadSleep, vec![]),
            _ => (Type::OtherWait, vec![Text(Some(how.name())), Text(subject.as_deref())]),
        };
        let (period, count) = wait.aggregated.unwrap_or((wait.time, 1));
        let (time, count) = match how.is_virtual {
            true => (period, 1),
            false => (wait.time, count.min(period.0 / SHORTEST_WAIT.0).clamp(1, MOST_WAITS)),
        };
        // Waits that were only summed are given their mean length, and spread evenly.
        for number in 0..count {
            let length = time.0 / count + u64::from(number < time.0 % count);
            let fields = [Number(length)].into_iter().chain(head).chain(tail.iter().copied());
            self.chunks.add(event, wait.start + Nanos(period.0 / count * number), fields);
        }
    }

    fn add_operation(&mut self, Operation { thread, name, start, time, is_pause, .. }: &Operation) {
        let (name, thread) = (printable(name), self.chunks.constants.thread(*thread));
        let (time, thread, name) = (Number(time.0), Number(thread), Text(Some(&name)));
        self.chunks.add(Type::VmOperation, *start, [time, thread, name]);
        if *is_pause {
            self.pauses += 1;
            self.chunks.add(Type::GcPause, *start, [time, thread, Number(self.pauses), name]);
        }
    }

    /// Mission Control takes an event type that is not said to be enabled for one that was not recorded.
    fn add_settings(&mut self, profile: &Profile) {
        let mut add = |event: Type, name, value: &str| {
            let (duration, thread) = (Number(0), Number(0));
            let fields = [duration, thread, Number(event as u64), Text(Some(name)), Text(Some(value))];
            self.chunks.add(Type::ActiveSetting, Nanos(0), fields);
        };
        if let Some(session) = profile.session() {
            add(Type::ExecutionSample, "period", &format!("{} ns", 1_000_000_000 / session.frequency.max(1)));
        }
        for (measure, events) in [
            (Measure::Cpu, &[Type::ExecutionSample][..]),
            (Measure::OffCpu, &[Type::ThreadPark, Type::MonitorEnter, Type::MonitorWait, Type::ThreadSleep]),
            (Measure::Alloc, &[Type::AllocationSample]),
        ] {
            for event in events {
                add(*event, "enabled", &profile.has(measure).to_string());
            }
        }
    }

    pub fn finish(mut self, profile: &Profile) -> io::Result<()> {
        for wait in std::mem::take(&mut self.waits).values() {
            self.add_wait(profile, wait);
        }
        for operation in std::mem::take(&mut self.operations).values() {
            self.add_operation(operation);
        }
        self.add_settings(profile);
        for process in profile.processes() {
            if let Some(version) = &process.jvm_version {
                let [version, name] = [version, &process.name].map(|text| printable(text));
                let fields = [Text(Some(&version)), Text(Some(&name)), Number(process.pid.0.into())];
                self.chunks.add(Type::JvmInformation, Nanos(0), fields);
            }
        }
        self.chunks.close(profile)
    }
}
