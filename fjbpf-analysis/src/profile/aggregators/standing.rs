//! Follows what each thread is doing at the end, and for how long it has been: the same sleep, or the same few states on a CPU.

use fjbpf_model::event::{FullPipe, Party, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::classifier::Sleep;
use crate::profile::observed::{Sampled, Span};
use crate::profile::sleeps::{Wait, WaitKind};
use crate::profile::timeline::Timeline;

/// A loop's states are new at first, and a thread that spins does now and then run something else, such as a safepoint's code.
const NEW_STATES: (u64, f64) = (32, 0.1);
/// What is reported at every tick has missed one after this time.
const MISSED_TICK: Nanos = Nanos::millis(450);

/// Times are from the start of the profile.
#[derive(Default)]
pub struct Standing {
    pub sleeps: FxHashMap<ThreadIndex, LastSleep>,
    pub loops: FxHashMap<ThreadIndex, Loop>,
    /// The last look at each JVM's wait-for graph: its time and its parties.
    pub looks: FxHashMap<ProcessIndex, (Nanos, Vec<Seen>)>,
    /// By the thread that waits for the child: when it was first and last seen so.
    pub full_pipes: FxHashMap<ThreadIndex, (Nanos, Nanos, FullPipe)>,
    /// When each JVM was first and last sampled reading a stream's end again.
    pub rereading: FxHashMap<ProcessIndex, (Nanos, Nanos)>,
    /// Each JVM's CPU time in Java code.
    pub load: FxHashMap<ProcessIndex, Timeline<Nanos>>,
}

pub struct LastSleep {
    pub wait: Wait,
    pub stack: StackId,
    /// When the thread came to this place, and the end of its last sleep there.
    pub since: Nanos,
    pub end: Nanos,
    /// That sleep has not ended, or only its own time-out has ended it.
    pub may_go_on: bool,
}

/// A thread's samples since it last slept or was seen to make progress.
pub struct Loop {
    pub since: Nanos,
    pub end: Nanos,
    pub repeats: u64,
    pub new_states: u64,
    /// That of the last sample which was a repeat.
    pub stack: StackId,
}

pub struct Seen {
    /// Its stack, if it has one, is resolved.
    pub party: Party,
    pub thread: Option<ThreadIndex>,
    /// How an unmounted one waits.
    pub wait: Option<Wait>,
    /// When it was first seen just so.
    pub since: Nanos,
}

impl Standing {
    pub fn add_sample(&mut self, sampled @ &Sampled { index, situation, time, .. }: &Sampled) {
        if !sampled.stacks.node(situation.stack).has_java {
            return;
        }
        *self.load.entry(situation.process).or_default().at(time) += sampled.sample.cpu;
        if sampled.sample.rereads_end {
            self.rereading.entry(situation.process).or_insert((time, time)).1 = time;
        }
        let new = || Loop { since: time, end: time, repeats: 0, new_states: 0, stack: situation.stack };
        let known = self.loops.entry(index).or_insert_with(new);
        known.end = known.end.max(time);
        if sampled.sample.repeats {
            (known.repeats, known.stack) = (known.repeats + 1, situation.stack);
        } else if known.new_states < NEW_STATES.0 + (known.repeats as f64 * NEW_STATES.1) as u64 {
            known.new_states += 1;
        } else {
            *known = new();
        }
    }

    /// A thread that the JVM has stopped is where it was.
    pub fn add_sleep(&mut self, thread: ThreadIndex, sleep: &Sleep, span: Span) {
        let Some(wait) = sleep.wait().filter(|wait| wait.kind != WaitKind::Vm && !wait.page_fault) else {
            return;
        };
        self.loops.remove(&thread);
        // Data from another process wakes a thread as a time-out does. And who ended a sleep that was only summed is not known.
        let is_unwoken = span.ends_unwoken && wait.kind != WaitKind::Io
            || span.is_aggregated && wait.kind == WaitKind::Sleep;
        let is_open = !span.is_aggregated && !span.ends_unwoken && span.waker.is_none();
        let earlier = self.sleeps.get(&thread);
        let since = earlier.filter(|it| it.stack == sleep.shown && it.may_go_on).map(|it| it.since);
        let since = since.unwrap_or(if span.is_aggregated { span.end } else { span.start });
        let end = earlier.map_or(span.end, |it| it.end.max(span.end));
        let last = LastSleep { wait, stack: sleep.shown, since, end, may_go_on: is_unwoken || is_open };
        self.sleeps.insert(thread, last);
    }

    pub fn add_full_pipe(&mut self, thread: ThreadIndex, time: Nanos, pipe: FullPipe) {
        let goes_on = |(_, last, earlier): &&(_, _, FullPipe)| {
            earlier.child == pipe.child && time - *last < MISSED_TICK
        };
        let since = self.full_pipes.get(&thread).filter(goes_on).map_or(time, |(since, ..)| *since);
        self.full_pipes.insert(thread, (since, time, pipe));
    }

    /// The `since` of each is the time of this look.
    pub fn add_look(&mut self, process: ProcessIndex, time: Nanos, mut parties: Vec<Seen>) {
        if let Some((_, before)) = self.looks.get(&process) {
            let before: FxHashMap<_, _> = before.iter().map(|seen| (seen.party.id, seen)).collect();
            for seen in &mut parties {
                let same = before.get(&seen.party.id).filter(|earlier| earlier.party == seen.party);
                seen.since = same.map_or(time, |earlier| earlier.since);
            }
        }
        self.looks.insert(process, (time, parties));
    }
}
