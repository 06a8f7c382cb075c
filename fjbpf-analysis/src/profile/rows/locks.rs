//! Makes the rows for the locks.
//!
//! The time that was waited at each place is known from the sleeps. The samples of the locks tell how to share that out: among the
//! locks that are waited for there, and among the places where their holders were.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fjbpf_common::frameworks::{Meaning, class_and_method};
use fjbpf_model::event::{Holder, StackId};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::reading::{MOST_ESTIMATED, Reading};
use crate::profile::aggregators::locks::Locks;
use crate::profile::catalog::ProcessIndex;
use crate::profile::sleeps::WaitKind;
use crate::profile::stacks::Stacks;
use crate::profile::summary::{Lock, LockHolder, LockWaiters};
use crate::profile::weight::{Measure, group};

/// Fewer samples of a lock's running holders do not tell where most of the time went.
const LEAST_RUNNING_SAMPLES: u64 = 8;

type Place = Option<String>;
/// A class of lock, at a place where threads wait for it.
type Use = (ProcessIndex, Option<String>, Place);

/// A lock, where its holder was, and the waiting that the sample stands for.
type Sighting = (Use, Holder, f64);

/// Times by stack.
#[derive(Default)]
struct Spread(BTreeMap<u32, f64>);

/// What the samples say.
#[derive(Default)]
struct Sampled {
    /// Uses that were seen to share an object are of one lock, which the first of them stands for.
    earlier: BTreeMap<Use, Use>,
    /// By the place of the wait.
    waits: BTreeMap<(ProcessIndex, Place), Vec<Sighting>>,
    running: BTreeMap<Use, Spread>,
    /// The waiting in which each lock was seen free, and seen to have a running holder.
    active: BTreeMap<Use, [f64; 2]>,
    /// How many CPU samples were of each lock's holders.
    running_samples: BTreeMap<Use, u64>,
}

#[derive(Default)]
struct Sums {
    waiters: BTreeMap<Place, Spread>,
    /// The part of that which is from samples of virtual threads.
    estimated: f64,
    is_sampled: bool,
    /// By stack, the holders that were not running. The time of the others is shared out at the end.
    stopped: Spread,
    running: f64,
    free: f64,
    unexplained: f64,
}

impl Spread {
    fn add(&mut self, stack: StackId, time: f64) {
        *self.0.entry(stack.0).or_default() += time;
    }

    fn total(&self) -> f64 {
        self.0.values().sum()
    }

    fn heaviest(&self, stacks: &Stacks) -> Vec<String> {
        self.0
            .iter()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .map_or_else(Vec::new, |(stack, _)| stacks.names(StackId(*stack)))
    }
}

impl Sampled {
    fn of(locks: &Locks, stacks: &Stacks) -> Self {
        let (mut sampled, mut places) = (Self::default(), FxHashMap::default());
        let mut place =
            |stack: StackId| places.entry(stack).or_insert_with(|| place_of_wait(stacks, stack)).clone();
        for (key, seen) in locks {
            let own = (key.process, Some(key.class.clone()), place(key.awaited_at));
            for ((stack, holder), time) in seen.waiters.iter().filter(|(_, time)| **time > Nanos(0)) {
                let other = (key.process, own.1.clone(), place(*stack));
                sampled.waits.entry((key.process, other.2.clone())).or_default().push((
                    own.clone(),
                    *holder,
                    time.0 as f64,
                ));
                let [a, b] = [&own, &other].map(|it| sampled.lock_of(it).clone());
                if a != b {
                    sampled.earlier.insert(a.clone().max(b.clone()), a.min(b));
                }
            }
        }
        let mut samples = BTreeMap::<Use, u64>::new();
        for (key, seen) in locks {
            let lock =
                sampled.lock_of(&(key.process, Some(key.class.clone()), place(key.awaited_at))).clone();
            *samples.entry(lock.clone()).or_default() += seen.running_samples;
            for (stack, time) in seen.running_holders.iter().filter(|(_, time)| **time > Nanos(0)) {
                sampled.running.entry(lock.clone()).or_default().add(*stack, time.0 as f64);
            }
            for ((_, holder), time) in
                seen.waiters.iter().filter(|((_, it), _)| matches!(it, Holder::Nobody | Holder::Running))
            {
                sampled.active.entry(lock.clone()).or_default()[usize::from(*holder == Holder::Running)] +=
                    time.0 as f64;
            }
        }
        sampled.running.retain(|lock, _| samples[lock] >= LEAST_RUNNING_SAMPLES);
        Self { running_samples: samples, ..sampled }
    }

    /// The part of a lock's free time, as the heap reader saw it, in which the sampler found it held.
    ///
    /// The reader is too slow for a lock that changes hands in microseconds. It also takes a CPU, which the next holder may
    /// be waiting for. So it finds such a lock free too often.
    fn wrongly_free(&self, lock: &Use) -> f64 {
        match (self.active.get(lock), self.running.get(lock)) {
            (Some([free, running]), Some(held)) if *free > 0.0 => {
                ((held.total() - running) / free).clamp(0.0, 1.0)
            }
            _ => 0.0,
        }
    }

    fn lock_of<'a>(&'a self, mut at: &'a Use) -> &'a Use {
        while let Some(earlier) = self.earlier.get(at) {
            at = earlier;
        }
        at
    }
}

/// Where all the code is the JDK's, it is the line that takes the lock. Those locks would otherwise be one.
fn place_of_wait(stacks: &Stacks, stack: StackId) -> Place {
    stacks.place(stack).or_else(|| {
        let java: Vec<_> = stacks.leaf_to_root(stack).filter(|frame| frame.kind.is_java()).collect();
        let in_lock = java.iter().rposition(|frame| frame.is(Meaning::LOCK | Meaning::ACQUIRE));
        java.get(in_lock.map_or(0, |outermost| outermost + 1)).map(|frame| frame.with_line())
    })
}

/// The JDK's class whose method the program called in order to wait.
fn called_class(stacks: &Stacks, stack: StackId, kind: WaitKind) -> Option<String> {
    let meaning = match kind {
        WaitKind::Lock => Meaning::LOCK,
        WaitKind::Permit => Meaning::PERMIT,
        WaitKind::Queue => Meaning::QUEUE,
        WaitKind::Future => Meaning::FUTURE | Meaning::JOIN,
        WaitKind::Condition => Meaning::CONDITION | Meaning::OBJECT_WAIT,
        _ => return None,
    };
    let java = stacks.leaf_to_root(stack).filter(|frame| frame.kind.is_java());
    let calls = java.take_while(|frame| frame.is(Meaning::JDK) && !frame.is(Meaning::EXECUTION));
    let (class, _) = class_and_method(&calls.filter(|frame| frame.is(meaning)).last()?.name);
    Some(match class.split_once('$') {
        Some((_, "ConditionObject")) => "java.util.concurrent.locks.Condition".into(),
        parts => parts.map_or(class, |(outer, _)| outer).into(),
    })
}

/// Those that can have holders come first.
pub fn rows(Reading { catalog, totals, classifier, .. }: Reading) -> Vec<Lock> {
    let stacks = catalog.stacks();
    let sampled = Sampled::of(&totals.locks, stacks);
    let sleeps = totals.weights.each(Measure::OffCpu).filter_map(|(stack, origin, weight)| {
        let site = classifier.site(origin.site?);
        let is_at_something = site.wait.kind.can_be_held()
            || matches!(
                site.wait.kind,
                WaitKind::Permit | WaitKind::Queue | WaitKind::Future | WaitKind::Condition
            );
        let is_wanted = is_at_something && !origin.is_idle && !site.wait.runnable;
        let place = || site.place.clone().or_else(|| place_of_wait(stacks, stack));
        is_wanted.then(|| ((origin.process, place(), site.wait.kind, site.wait.is_virtual), stack, weight))
    });
    let mut locks = BTreeMap::<(Use, WaitKind), Sums>::new();
    for ((process, place, kind, is_virtual), stack, weight) in group(sleeps) {
        let time = weight.amount as f64;
        let Some(seen) = sampled.waits.get(&(process, place.clone())).filter(|_| kind.can_be_held()) else {
            // Without a sample, nothing tells that two places have the same lock.
            let key =
                (process, called_class(stacks, stack, kind), place.clone().filter(|_| kind.can_be_held()));
            let key = if kind.can_be_held() { sampled.lock_of(&key).clone() } else { key };
            let sums = locks.entry((key, kind)).or_default();
            sums.add_waiters(&place, stack, time, is_virtual);
            sums.unexplained += time;
            continue;
        };
        let all: f64 = seen.iter().map(|(.., weight)| weight).sum();
        for (lock, holder, weight) in seen {
            let (lock, time) = (sampled.lock_of(lock), time * weight / all);
            let sums = locks.entry((lock.clone(), kind)).or_default();
            sums.add_waiters(&place, stack, time, is_virtual);
            sums.add_holder(*holder, sampled.running.contains_key(lock), time);
        }
    }
    let mut rows: Vec<_> = locks
        .into_iter()
        .map(|((lock, kind), mut sums)| {
            let held = sums.free * sampled.wrongly_free(&lock);
            (sums.free, sums.running) = (sums.free - held, sums.running + held);
            let (waiters, holders) = sums.places(stacks, sampled.running.get(&lock));
            let samples = sampled.running_samples.get(&lock).copied().unwrap_or(0);
            let frequency = catalog.session().map_or(1, |session| session.frequency.max(1));
            let (process, class, _) = lock;
            let if_sampled = |time: f64| sums.is_sampled.then_some(Nanos(time as u64));
            let wait_ns: Nanos = waiters.iter().map(|it| it.time_ns).sum();
            Lock {
                wait_ns,
                estimated: Nanos(sums.estimated as u64) > wait_ns.scaled(MOST_ESTIMATED),
                pid: catalog.process(process).pid,
                class,
                kind,
                waiters,
                holders: sums.is_sampled.then_some(holders),
                free_ns: if_sampled(sums.free),
                unexplained_ns: if_sampled(sums.unexplained),
                held_cpu: Nanos::millis(1000).scaled(samples as f64 / f64::from(frequency)),
            }
        })
        .collect();
    rows.sort_by_key(|row| (!row.kind.can_be_held(), Reverse(row.wait_ns)));
    rows
}

impl Sums {
    fn add_waiters(&mut self, place: &Place, stack: StackId, time: f64, is_virtual: bool) {
        self.waiters.entry(place.clone()).or_default().add(stack, time);
        self.estimated += if is_virtual { time } else { 0.0 };
    }

    fn add_holder(&mut self, holder: Holder, has_running_holders: bool, time: f64) {
        self.is_sampled = true;
        match holder {
            Holder::Nobody => self.free += time,
            Holder::At(stack) => self.stopped.add(stack, time),
            Holder::Running if has_running_holders => self.running += time,
            Holder::Running | Holder::NotFound => self.unexplained += time,
        }
    }

    /// `running` has the lock's holders that the sampler met. The heaviest of each comes first.
    fn places(&self, stacks: &Stacks, running: Option<&Spread>) -> (Vec<LockWaiters>, Vec<LockHolder>) {
        let mut holders = BTreeMap::<Place, (Spread, f64)>::new();
        let running = running.filter(|_| self.running > 0.0).map(|it| (it, self.running / it.total(), true));
        for (spread, scale, is_running) in running.into_iter().chain([(&self.stopped, 1.0, false)]) {
            for (stack, time) in spread.0.iter().map(|(stack, time)| (StackId(*stack), time * scale)) {
                let (all, running) = holders.entry(stacks.place(stack)).or_default();
                all.add(stack, time);
                *running += if is_running { time } else { 0.0 };
            }
        }
        let time = |time: f64| Nanos(time.round() as u64);
        let waiters = self.waiters.iter().map(|(place, spread)| LockWaiters {
            time_ns: time(spread.total()),
            place: place.clone(),
            stack: spread.heaviest(stacks),
        });
        let holders = holders.iter().map(|(place, (spread, running))| LockHolder {
            time_ns: Nanos(spread.total() as u64),
            running_ns: Nanos(running.min(spread.total()) as u64),
            place: place.clone(),
            stack: spread.heaviest(stacks),
        });
        let (mut waiters, mut holders): (Vec<_>, Vec<_>) = (waiters.collect(), holders.collect());
        waiters.sort_by_key(|it| Reverse(it.time_ns));
        holders.sort_by_key(|it| Reverse(it.time_ns));
        (waiters, holders)
    }
}
