//! Lists the reasons for which something that happened is missing from a profile. `fjbpf report -v` counts each.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

/// Recordings hold these numbers, so a number is never given another meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Loss {
    #[n(0)]
    UndeclaredProcess,
    #[n(1)]
    UndeclaredThread,
    #[n(2)]
    UndeclaredTaskType,
    #[n(3)]
    UndeclaredStack,
    #[n(4)]
    BeforeBegin,
    #[n(5)]
    SampleRingFull,
    #[n(6)]
    NoTimeForSample,
    #[n(7)]
    KernelMapFull,
    #[n(8)]
    NoTimeForStack,
    #[n(9)]
    EarlierProcess,
    #[n(10)]
    AgentTableFull,
    #[n(11)]
    TakeOfUnknownThread,
    #[n(12)]
    TaskLogGap,
    #[n(13)]
    StealOfUnknownThread,
    #[n(14)]
    StealOfUnknownType,
    #[n(15)]
    StackOutsideJava,
    #[n(16)]
    SleepStackUnreadable,
    #[n(17)]
    SleepOverTooSoon,
    #[n(18)]
    SumOfUnknownThread,
    #[n(19)]
    TornHeapRead,
    #[n(20)]
    SlowCallUnread,
}

/// What is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    /// The loss counts in `samples.lost`.
    Sample,
    /// The loss counts in `events_lost`.
    Event,
    /// Only a stack or a time is missing, and the totals are whole.
    Detail,
}

impl Loss {
    /// What is lost, and why in the user's words.
    pub fn explain(self) -> (Lost, &'static str) {
        match self {
            Self::UndeclaredProcess => (Lost::Event, "the recording does not declare its process"),
            Self::UndeclaredThread => (Lost::Event, "the recording does not declare its thread"),
            Self::UndeclaredTaskType => (Lost::Event, "the recording does not declare its task type"),
            Self::UndeclaredStack => (Lost::Event, "the recording does not declare its stack"),
            Self::BeforeBegin => (Lost::Event, "it comes before the recording's beginning"),
            Self::SampleRingFull => {
                (Lost::Sample, "the kernel's ring was full, since fjbpf was late to read it")
            }
            Self::NoTimeForSample => (Lost::Sample, "fjbpf had used up its time for unwinding"),
            Self::KernelMapFull => (Lost::Event, "a ring or a map in the kernel was full"),
            Self::NoTimeForStack => {
                (Lost::Event, "fjbpf had no time left to unwind a sleep or an allocation")
            }
            Self::EarlierProcess => (Lost::Event, "its process had exited, and another had its pid"),
            Self::AgentTableFull => {
                (Lost::Event, "the agent had no room for more threads, task types, methods or objects")
            }
            Self::TakeOfUnknownThread => {
                (Lost::Event, "a task was taken by or from a thread that was never seen")
            }
            Self::SlowCallUnread => {
                (Lost::Event, "a slow call was overwritten before it was read, or its thread was never seen")
            }
            Self::TaskLogGap => (Lost::Event, "the task log has a gap"),
            Self::StealOfUnknownThread => {
                (Lost::Detail, "a steal has no time, since its victim was not known yet")
            }
            Self::StealOfUnknownType => {
                (Lost::Detail, "a steal has no time, since its task type was not known yet")
            }
            Self::StackOutsideJava => {
                (Lost::Detail, "the JVM allocated for itself, with no Java frame on the stack")
            }
            Self::SleepStackUnreadable => (Lost::Detail, "a sleeping thread's stack could not be read"),
            Self::SleepOverTooSoon => (Lost::Detail, "a sleeping thread woke while its stack was being read"),
            Self::TornHeapRead => {
                (Lost::Detail, "a read of the heap was thrown away, since the heap changed under it")
            }
            Self::SumOfUnknownThread => {
                (Lost::Detail, "short sleeps were summed for a thread that was not known")
            }
        }
    }
}

/// A counter for each reason.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Losses(#[n(0)] BTreeMap<Loss, u64>);

impl Losses {
    pub fn add(&mut self, reason: Loss, count: u64) {
        if count > 0 {
            let total = self.0.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Counts the failure, if it is one.
    pub fn note(&mut self, outcome: Result<(), Loss>) {
        if let Err(reason) = outcome {
            self.add(reason, 1);
        }
    }

    pub fn each(&self) -> impl Iterator<Item = (Loss, u64)> {
        self.0.iter().map(|(reason, count)| (*reason, *count))
    }

    pub fn total(&self, what: Lost) -> u64 {
        let counts = self.each().filter(|(reason, _)| reason.explain().0 == what);
        counts.fold(0, |total, (_, count)| total.saturating_add(count))
    }
}
