//! Samples a JVM's contended locks at intervals, while it has any.
//!
//! Looking at every thread would cost too much. So the collector names the *suspects*: the threads that it has seen go to sleep for what
//! may be a lock.

use std::sync::Arc;

use fjbpf_common::kernel::{MAX_WATCHED_LOCKS, ThreadOffsets};
use fjbpf_hotspot::{Contended, Contention, HeapError, Holding, HotSpot};
use fjbpf_model::units::Nanos;
use fjbpf_unwind::Located;
use rustc_hash::FxHashMap;

use super::Reading;
use super::names::Names;
use crate::capture::lock_watches::WatchedLock;
use crate::capture::raw_event::{JavaStack, RawLock, RawWaiter};
use crate::kernel::thread_cpu;
use crate::symbols::UserStack;

/// The time between two samples: while waiters are found, and at most while none are.
const EVERY: (Nanos, Nanos) = (Nanos::millis(5), Nanos::millis(80));
/// It is made longer, up to this, where samples are dear.
const LONGEST_PAUSE: Nanos = Nanos::millis(400);
/// More new suspects than this would take several samples to get round.
const NEW_TOGETHER: usize = 4;
/// A thread is suspected, and a lock watched, for this long after the last sign of a wait.
const SUSPECTED_FOR: Nanos = Nanos::millis(3000);
const WATCHED_FOR: Nanos = Nanos::millis(1000);

pub struct Locks {
    contention: Contention,
    /// By their inner tids.
    suspects: FxHashMap<u32, Suspect>,
    random: fastrand::Rng,
    /// The last sign of a virtual thread that has left its carrier for a lock.
    virtual_sign: Option<Nanos>,
    has_looked_at_virtual: bool,
    /// Each with the time at which it was last seen contended, the latest first.
    watched: Vec<(WatchedLock, Nanos)>,
    offsets: Option<ThreadOffsets>,
    read_at: Nanos,
    /// When a sample last found a waiter.
    met_at: Nanos,
    pause: Nanos,
}

#[derive(Default)]
struct Suspect {
    /// Of its `JavaThread`, once that is known.
    address: Option<u64>,
    /// The last sign of a wait.
    sign: Nanos,
    looked_at: Option<Nanos>,
}

impl Locks {
    pub fn new(seed: u64) -> Self {
        let (suspects, virtual_sign, watched, offsets, read_at) = Default::default();
        Self {
            contention: Contention::with_seed(seed),
            random: fastrand::Rng::with_seed(seed),
            suspects,
            virtual_sign,
            has_looked_at_virtual: false,
            watched,
            offsets,
            read_at,
            met_at: Nanos(0),
            pause: EVERY.0,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.suspects.is_empty() || self.virtual_sign.is_some() || !self.watched.is_empty()
    }

    pub fn has_met_one_lately(&self, now: Nanos) -> bool {
        now - self.met_at < LONGEST_PAUSE
    }

    pub fn suspect(&mut self, inner_tid: u32, now: Nanos) {
        self.suspects.entry(inner_tid).or_default().sign = now;
    }

    pub fn suspect_virtual_threads(&mut self, now: Nanos) {
        self.virtual_sign = Some(now);
    }

    /// Returns how soon to read again, so as to keep to this share of a CPU.
    pub fn read(
        &mut self,
        jvm: &mut HotSpot,
        names: &Names,
        now: Nanos,
        share: f64,
        out: &mut Vec<Reading>,
    ) -> Result<Nanos, HeapError> {
        let before = thread_cpu();
        self.suspects.retain(|inner_tid, Suspect { address, sign, .. }| match address {
            Some(address) => names.is_living((*address, *inner_tid)),
            None => {
                *address = names.java_thread(*inner_tid);
                address.is_some() || now - *sign < SUSPECTED_FOR
            }
        });
        self.virtual_sign.take_if(|sign| now - *sign > SUSPECTED_FOR);
        // A hung JVM's locks are wanted at once, so a first look takes all the waiters that it finds.
        let is_new = |it: &Suspect| it.address.is_some() && it.looked_at.is_none();
        let is_thorough = self.virtual_sign.is_some() && !self.has_looked_at_virtual
            || self.suspects.values().filter(|it| is_new(it)).count() > NEW_TOGETHER;
        // They take turns, so that a few samples meet every lock.
        let turn = |it: &Suspect| Some((it.looked_at, self.random.u32(..), it.address?));
        let mut turns: Vec<_> = self.suspects.values().filter_map(turn).collect();
        turns.sort_unstable();
        let (suspects, mut waits) =
            (turns.into_iter().map(|(.., address)| address).collect(), FxHashMap::default());
        let (locks, offsets) = jvm.read_heap(|heap| {
            let note = |thread, is_waiting| _ = waits.insert(thread, is_waiting);
            let locks =
                self.contention.sample(heap, suspects, self.virtual_sign.is_some(), is_thorough, note)?;
            Ok((locks, self.offsets.map_or_else(|| heap.thread_offsets(), Ok)?))
        })?;
        self.suspects.retain(|_, suspect| {
            let Some(is_waiting) = suspect.address.and_then(|it| waits.get(&it)) else { return true };
            suspect.looked_at = Some(now);
            suspect.sign = if *is_waiting { now } else { suspect.sign };
            now - suspect.sign < SUSPECTED_FOR
        });

        let locks = fjbpf_unwind::contended(jvm, locks, now);
        self.pause = if locks.is_empty() { self.pause.scaled(1.5).min(EVERY.1) } else { EVERY.0 };
        let covers = (now - std::mem::replace(&mut self.read_at, now)).min(LONGEST_PAUSE);
        let mut has_changed = self.watched.extract_if(.., |(_, seen)| now - *seen > WATCHED_FOR).count() > 0;
        for lock in locks {
            self.met_at = now;
            has_changed |= self.add(jvm, lock, (now, covers), out);
        }
        (self.offsets, self.has_looked_at_virtual) = (Some(offsets), self.virtual_sign.is_some());
        out.extend(
            has_changed
                .then(|| Reading::Watches(offsets, self.watched.iter().map(|(it, _)| it.clone()).collect())),
        );
        Ok(self.pause.max((thread_cpu() - before).scaled(1.0 / share).min(LONGEST_PAUSE)))
    }

    /// Returns whether the list of watched locks has changed.
    fn add(
        &mut self,
        jvm: &HotSpot,
        found: Contended<Located>,
        (time, covers): (Nanos, Nanos),
        out: &mut Vec<Reading>,
    ) -> bool {
        let stack = |Located { frames, unmounted }| {
            Arc::new(JavaStack {
                user: UserStack { frames, methods: Some(jvm.methods().clone()), ..UserStack::default() },
                unmounted,
            })
        };
        let holder = match found.holding {
            Holding::Nobody => Holding::Nobody,
            Holding::NotFound => Holding::NotFound,
            Holding::Running => Holding::Running,
            Holding::At(place) => Holding::At(stack(place)),
        };
        let count = found.waiters.iter().map(|(_, weight)| weight).sum();
        let waiters: Vec<_> =
            found.waiters.into_iter().map(|(place, weight)| (stack(place), covers.scaled(weight))).collect();
        let lock = RawLock { class: found.class.into(), awaited_at: waiters[0].0.clone() };
        let waiter =
            |(stack, weight)| RawWaiter { time, lock: lock.clone(), stack, weight, holder: holder.clone() };
        out.extend(waiters.into_iter().map(waiter).map(Reading::LockWaiter));

        let mut has_changed = false;
        for watch in found.watches {
            let is_same =
                |(it, _): &mut (WatchedLock, Nanos)| it.watch.addresses.owner == watch.addresses.owner;
            let known = self.watched.extract_if(.., is_same).next();
            has_changed |= known.is_none_or(|(known, _)| (known.watch, known.waiters) != (watch, count));
            self.watched.truncate(MAX_WATCHED_LOCKS - 1);
            self.watched.insert(0, (WatchedLock { watch, lock: lock.clone(), waiters: count }, time));
        }
        has_changed
    }
}
