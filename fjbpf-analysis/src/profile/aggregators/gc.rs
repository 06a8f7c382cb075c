//! Adds up the collector's pauses and its concurrent work between them, and how its workers shared each.

use std::collections::{BTreeMap, VecDeque};

use fjbpf_model::event::Burst;
use fjbpf_model::units::Nanos;
use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;

use crate::profile::catalog::ThreadIndex;
use crate::profile::summary::{Balance, GcPhase, ThreadCpu};

/// A worker's burst is reported when it next sleeps, which can be this long after its pause has ended.
const LATE: Nanos = Nanos::millis(200);

/// Less than this between two pauses is a worker starting up, or going back to sleep.
const LEAST_WORK: Nanos = Nanos(300_000);
/// With no pause before it, less than this is a new JVM starting its workers.
const LEAST_FIRST_WORK: Nanos = Nanos::millis(20);

/// Whether a VM operation is the collector's, as `G1CollectForAllocation` and `ZMarkStart` are.
pub fn is_pause(operation: &str) -> bool {
    let is_zs = operation.strip_prefix(['Z', 'X']).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    is_zs
        || ["GC", "Collect"].iter().any(|part| operation.contains(part))
        || ["G1", "CMS", "Shenandoah"].iter().any(|collector| operation.starts_with(collector))
}

fn take<'a, T>(sorted: &mut &'a [T], is_early: impl FnMut(&T) -> bool) -> &'a [T] {
    sorted.split_off(..sorted.partition_point(is_early)).unwrap_or_default()
}

#[derive(Clone, Default)]
pub struct Phases {
    /// What cannot be matched up yet.
    pauses: VecDeque<Pause>,
    bursts: Vec<(ThreadIndex, Burst)>,
    /// The workers' samples, each with whether it was spinning.
    samples: Vec<(Nanos, bool)>,
    last_pause: Option<String>,
    /// By whether it is concurrent, and its name.
    kinds: BTreeMap<(bool, String), Kind>,
}

#[derive(Clone)]
pub struct Pause {
    pub name: String,
    pub start: Nanos,
    pub end: Nanos,
    /// This is a later part of a pause that began earlier, and was counted then.
    pub continues: bool,
}

#[derive(Clone)]
struct Kind {
    count: u64,
    total: Nanos,
    max: Nanos,
    lengths: Histogram<u64>,
    cpu: FxHashMap<ThreadIndex, Nanos>,
    /// The sum, over the phases, of the CPU time of the worker that used the most.
    busiest: Nanos,
    /// What they would have used if all that took part had done as much.
    capacity: Nanos,
    most_workers: usize,
    samples: u64,
    spinning: u64,
}

impl Phases {
    pub fn add_pause(&mut self, pause: Pause) {
        match self.pauses.back_mut().filter(|last| pause.continues && last.end == pause.start) {
            Some(last) => last.end = pause.end,
            None => self.pauses.push_back(pause),
        }
    }

    pub fn add_burst(&mut self, worker: ThreadIndex, burst: Burst) {
        self.bursts.push((worker, burst));
    }

    pub fn add_sample(&mut self, time: Nanos, is_spinning: bool) {
        self.samples.push((time, is_spinning));
    }

    /// Gives each burst to the pause that it began in, or else to the concurrent work before the next.
    pub fn settle(&mut self, now: Nanos) {
        self.bursts.sort_by_key(|(_, burst)| burst.start);
        self.samples.sort_unstable();
        let mut bursts = &std::mem::take(&mut self.bursts)[..];
        let mut samples = &std::mem::take(&mut self.samples)[..];
        while let Some(Pause { name, start, end, continues }) =
            self.pauses.pop_front_if(|it| it.end + LATE <= now)
        {
            self.add_concurrent(
                take(&mut bursts, |(_, burst)| burst.start < start),
                take(&mut samples, |(time, _)| *time < start),
            );
            self.add(
                (false, name.clone()),
                (end - start, !continues),
                take(&mut bursts, |(_, burst)| burst.start <= end),
                take(&mut samples, |(time, _)| *time <= end),
            );
            self.last_pause = Some(name);
        }
        self.bursts = bursts.to_vec();
        self.samples = samples.to_vec();
    }

    fn add_concurrent(&mut self, bursts: &[(ThreadIndex, Burst)], samples: &[(Nanos, bool)]) {
        let least = if self.last_pause.is_some() { LEAST_WORK } else { LEAST_FIRST_WORK };
        if bursts.iter().map(|(_, burst)| burst.cpu).sum::<Nanos>() < least {
            return;
        }
        // It lasts for as long as some worker is awake.
        let (mut length, mut until) = (Nanos(0), Nanos(0));
        for (_, Burst { start, end, .. }) in bursts {
            length += *end - until.max(*start);
            until = until.max(*end);
        }
        let name = self
            .last_pause
            .as_ref()
            .map_or("before the first pause".into(), |pause| format!("after {pause}"));
        self.add((true, name), (length, true), bursts, samples);
    }

    fn add(
        &mut self,
        key: (bool, String),
        (length, counts): (Nanos, bool),
        bursts: &[(ThreadIndex, Burst)],
        samples: &[(Nanos, bool)],
    ) {
        let kind = self.kinds.entry(key).or_insert_with(|| Kind {
            count: 0,
            total: Nanos(0),
            max: Nanos(0),
            lengths: Histogram::new(2).expect("two digits are allowed"),
            cpu: FxHashMap::default(),
            busiest: Nanos(0),
            capacity: Nanos(0),
            most_workers: 0,
            samples: 0,
            spinning: 0,
        });
        kind.total += length;
        kind.max = kind.max.max(length);
        kind.count += u64::from(counts);
        kind.samples += samples.len() as u64;
        kind.spinning += samples.iter().filter(|(_, is_spinning)| *is_spinning).count() as u64;
        let _ = kind.lengths.record(length.0);
        let mut shares: FxHashMap<ThreadIndex, Nanos> = FxHashMap::default();
        for (worker, burst) in bursts {
            *shares.entry(*worker).or_default() += burst.cpu;
            *kind.cpu.entry(*worker).or_default() += burst.cpu;
        }
        let busiest = shares.values().copied().max().unwrap_or_default();
        kind.busiest += busiest;
        kind.capacity += busiest.scaled(shares.len() as f64);
        kind.most_workers = kind.most_workers.max(shares.len());
    }

    /// The pauses, and the concurrent work.
    pub fn rows(&self, worker: impl Fn(ThreadIndex, Nanos) -> ThreadCpu) -> [Vec<GcPhase>; 2] {
        let mut all = self.clone();
        all.settle(Nanos(u64::MAX));
        let (bursts, samples) = (std::mem::take(&mut all.bursts), std::mem::take(&mut all.samples));
        all.add_concurrent(&bursts, &samples);
        let mut rows = [Vec::new(), Vec::new()];
        for ((is_concurrent, name), kind) in all.kinds {
            let at = |share: f64| Nanos(kind.lengths.value_at_quantile(share)).min(kind.max);
            let mut workers: Vec<_> = kind.cpu.iter().map(|(index, cpu)| worker(*index, *cpu)).collect();
            workers.sort_by(ThreadCpu::order);
            let cpu: Nanos = kind.cpu.values().copied().sum();
            let spinning = (kind.samples > 0).then(|| cpu.scaled(kind.spinning as f64 / kind.samples as f64));
            let busy = ((cpu - spinning.unwrap_or_default()).0 as f64 / kind.busiest.0 as f64).max(1.0);
            let balance = Balance {
                busy_workers: busy,
                spinning_ns: spinning,
                most_workers: kind.most_workers,
                imbalance: kind.capacity.0 as f64 / kind.busiest.0 as f64 / busy,
                workers,
            };
            rows[usize::from(is_concurrent)].push(GcPhase {
                total_ns: kind.total,
                name,
                count: kind.count,
                mean_ns: Nanos(kind.total.0 / kind.lengths.len().max(1)),
                p50_ns: at(0.5),
                p90_ns: at(0.9),
                p99_ns: at(0.99),
                max_ns: kind.max,
                balance: (kind.busiest > Nanos(0)).then_some(balance),
            });
        }
        for rows in rows.iter_mut() {
            rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::units::Tid;

    use super::*;

    #[test]
    fn imbalance_shows_even_when_the_busy_worker_changes_from_pause_to_pause() {
        let (mut phases, ms) = (Phases::default(), Nanos::millis);
        let burst = |phases: &mut Phases, worker, start, cpu| {
            phases.add_burst(
                ThreadIndex(worker),
                Burst { tid: Tid(0), start: ms(start), end: ms(start + cpu), cpu: ms(cpu) },
            )
        };
        for (round, start) in [100, 1100].into_iter().enumerate() {
            burst(&mut phases, round, start, 9);
            for (start, end, continues) in [(start, start + 4, false), (start + 4, start + 10, true)] {
                phases.add_pause(Pause { name: "Mark".into(), start: ms(start), end: ms(end), continues });
            }
            phases.settle(ms(start + 20));
            // It is reported after its pause, and belongs to it all the same.
            burst(&mut phases, 1 - round, start + 1, 1);
            for worker in 0..2 {
                burst(&mut phases, worker, start + 50, 30);
            }
            phases.settle(ms(start + 500));
        }
        let [pauses, concurrent] =
            phases.rows(|index, cpu_ns| ThreadCpu { cpu_ns, tid: Tid(index.0 as u32), name: String::new() });
        let figures = |rows: &[GcPhase]| {
            (
                rows.len(),
                rows[0].count,
                rows[0].total_ns,
                format!("{:.2}", rows[0].balance.as_ref().unwrap().imbalance),
            )
        };
        assert_eq!(figures(&pauses), (1, 2, ms(20), "1.80".into()));
        assert_eq!(
            (figures(&concurrent), &*concurrent[0].name),
            ((1, 2, ms(60), "1.00".into()), "after Mark")
        );
    }
}
