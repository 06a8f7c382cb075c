//! Keeps the sampled allocations that a process still has, within a bound, and sums them up for a report.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use fjbpf_model::event::{HeldAmount, Thread};
use fjbpf_model::units::Nanos;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::raw_event::{RawSum, Trace};

/// Beyond this many, a third are let go by lot, and the rest stand for them.
const MOST: usize = 20_000;
/// Between two reports: the least time and the most, and the time for each sample that is held.
const PAUSE: (Nanos, Nanos) = (Nanos::millis(400), Nanos::millis(4000));
const PAUSE_A_SAMPLE: u64 = 200_000;

/// One sample, with all that it stands for.
pub struct Holding {
    pub thread: Arc<Thread>,
    pub trace: Arc<Trace>,
    /// The class, or the kind of block.
    pub what: Arc<str>,
    pub born: Nanos,
    pub bytes: f64,
    pub count: f64,
}

impl Holding {
    pub fn scale(&mut self, factor: f64) {
        (self.bytes, self.count) = (self.bytes * factor, self.count * factor);
    }
}

/// `K` tells whether one is still there.
pub struct Holdings<K> {
    pub all: Vec<(K, Holding)>,
    /// By a hash. Equal stacks are kept once.
    traces: FxHashMap<u64, Weak<Trace>>,
    due: Nanos,
}

impl<K> Default for Holdings<K> {
    fn default() -> Self {
        Self { all: Vec::new(), traces: FxHashMap::default(), due: Nanos(0) }
    }
}

/// All that decides how a stack is named and attributed, but for the files that its native frames are in.
fn identity(trace: &Trace) -> impl Hash + Eq {
    let types = [&trace.executing, &trace.unforked].map(|it| it.as_ref().map(|it| it.id));
    (
        &trace.user.frames,
        trace.user.methods.as_ref().map(|it| it.id),
        types,
        trace.origin.as_ref().map(Arc::as_ptr),
    )
}

impl<K> Holdings<K> {
    pub fn add(&mut self, key: K, mut holding: Holding) {
        let known = self.traces.entry(FxBuildHasher.hash_one(identity(&holding.trace))).or_default();
        let is_same = |it: &Arc<Trace>| {
            identity(it) == identity(&holding.trace) && it.user.modules.is(&holding.trace.user.modules)
        };
        match known.upgrade().filter(is_same) {
            Some(same) => holding.trace = same,
            None => *known = Arc::downgrade(&holding.trace),
        }
        self.all.push((key, holding));
    }

    pub fn is_due(&self, now: Nanos) -> bool {
        now >= self.due || self.all.len() > MOST
    }

    /// Lets some go if there are too many, and returns those. The light ones have the worse chances, and no sum is biased.
    pub fn thin(&mut self) -> Vec<K> {
        self.traces.retain(|_, trace| trace.strong_count() > 0);
        if self.all.len() <= MOST {
            return Vec::new();
        }
        let kept_at = |least: f64| self.all.iter().map(|(_, it)| (it.bytes / least).min(1.0)).sum::<f64>();
        let candidates = (0..200).map(|step| 1024.0 * 1.2_f64.powi(step));
        let least =
            candidates.into_iter().find(|least| kept_at(*least) <= (MOST * 2 / 3) as f64).unwrap_or(f64::MAX);
        let loses = |(_, it): &mut (K, Holding)| {
            let chance = (it.bytes / least).min(1.0);
            it.scale(1.0 / chance);
            fastrand::f64() >= chance
        };
        self.all.extract_if(.., loses).map(|(key, _)| key).collect()
    }

    /// Those that `count`, by thread and stack.
    pub fn report(&mut self, now: Nanos, counts: impl Fn(&K, &Holding) -> bool) -> Vec<RawSum> {
        self.due = now + Nanos(self.all.len() as u64 * PAUSE_A_SAMPLE).clamp(PAUSE.0, PAUSE.1);
        let mut sums = FxHashMap::<_, (&Holding, HeldAmount, f64)>::default();
        for (_, it) in self.all.iter().filter(|(key, it)| counts(key, it)) {
            let key = (it.thread.tid, it.thread.birth, Arc::as_ptr(&it.trace), &it.what);
            let (_, amount, count) = sums.entry(key).or_insert((it, HeldAmount::default(), 0.0));
            *amount += HeldAmount {
                bytes: it.bytes as u64,
                count: 0,
                mean_age: now - it.born,
                oldest: now - it.born,
            };
            *count += it.count;
        }
        let sum = |(it, amount, count): (&Holding, HeldAmount, f64)| RawSum {
            thread: it.thread.clone(),
            trace: it.trace.clone(),
            what: it.what.clone(),
            amount: HeldAmount { count: count.round() as u64, ..amount },
        };
        sums.into_values().map(sum).collect()
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::units::{Birth, Pid, Tid};

    use super::*;
    use crate::symbols::UserStack;

    #[test]
    fn however_many_are_held_few_are_kept_and_each_sum_stays_right() {
        fastrand::seed(1);
        let thread = Thread {
            pid: Pid(1),
            tid: Tid(1),
            birth: Birth(0),
            name: String::new(),
            pool: None,
            executor: None,
        };
        let (thread, mut holdings) = (Arc::new(thread), Holdings::default());
        let modules = UserStack::default().modules;
        for number in 0..300_000 {
            let user = UserStack { modules: modules.clone(), ..UserStack::default() };
            let (what, bytes) = if number % 1000 == 0 { ("large", 1e7) } else { ("small", 1e4) };
            let (thread, trace, born) =
                (thread.clone(), Arc::new(Trace { user, ..Trace::default() }), Nanos(1000 * number));
            holdings.add((), Holding { thread, trace, what: what.into(), born, bytes, count: 1.0 });
            if number % 1000 == 999 {
                holdings.thin();
                assert!(holdings.all.len() <= MOST);
            }
        }
        let mut sums = holdings.report(Nanos::millis(300), |_, _| true);
        sums.sort_by_key(|it| it.what.clone());
        let [large, small] = [0, 1].map(|index| sums[index].amount);
        assert_eq!((sums.len(), large.bytes, large.count), (2, 3_000_000_000, 300));
        assert!(
            small.bytes.abs_diff(2_997_000_000) < 90_000_000
                && small.mean_age.0.abs_diff(150_000_000) < 5_000_000,
            "{small:?}"
        );
    }
}
