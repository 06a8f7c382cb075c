//! Decides when each job is done for one JVM, and what follows when it fails.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::{HeapError, HotSpot, Variables};
use fjbpf_model::units::{Nanos, unique_id};

use super::awaited::{Finder, Listing};
use super::budget::{Budget, RecentCosts};
use super::executors::Executors;
use super::footprint::Footprints;
use super::locks::Locks;
use super::names::Names;
use super::pools::Pools;
use super::standstill::Standstill;
use super::surveys::Surveys;
use super::thread_per_task::ThreadPerTask;
use super::waits::Waits;
use super::{Lacking, Reading};
use crate::capture::long_sleeps::Sleep;
use crate::kernel::{clock_offsets, now, thread_cpu};
use crate::process::Handle;

/// A job that fails is tried again after a quarter of the time that it has failed for, within these bounds.
const RETRY_AFTER: (Nanos, Nanos) = (Nanos::millis(4), Nanos::millis(100));
/// A job that has failed for this long is reported. At the end of a run, less will do.
const HOPELESS_AFTER: (Nanos, Nanos) = (Nanos::millis(5000), Nanos::millis(500));
/// The samples of waits and of locks give way to the other jobs for about this long. Where the budget is short it becomes the time
/// between them, so it is varied by up to a half.
const WAITS_PATIENCE: Nanos = Nanos::millis(200);
/// The pools and executors are read no more often than this where the waits need the budget.
const POOLS_BESIDE_WAITS: Nanos = Nanos::millis(100);
/// The most of a CPU that the locks take: as a rule, and where the waits need the budget.
const LOCKS_SHARE: (f64, f64) = (0.006, 0.003);
/// A random delay of up to this much keeps the readings out of step with a program that repeats itself.
const JITTER: Nanos = Nanos::millis(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    Names,
    Pools,
    Executors,
    Standstill,
    Locks,
    Waits,
    Footprint,
}

const JOBS: [Job; 7] =
    [Job::Names, Job::Pools, Job::Executors, Job::Standstill, Job::Locks, Job::Waits, Job::Footprint];

/// The earliest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub at: Nanos,
    due: Nanos,
    pub job: Job,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    due: Nanos,
    failing_since: Option<Nanos>,
    has_reported_failing: bool,
    /// The JVM lacks something that the job needs.
    is_given_up: bool,
}

pub struct Watched {
    jvm: HotSpot,
    footprints: Footprints,
    surveys: Surveys,
    out: SyncSender<Reading>,
    names: Names,
    pools: Pools,
    executors: Executors,
    thread_per_task: ThreadPerTask,
    standstill: Standstill,
    locks: Locks,
    waits: Waits,
    has_sent_references: bool,
    finder: Finder,
    progress: [Progress; JOBS.len()],
    random: fastrand::Rng,
    jitter: Nanos,
    patience: Nanos,
    costs: [RecentCosts; JOBS.len()],
}

impl Watched {
    pub fn new(
        jvm: HotSpot,
        process: Handle,
        variables: Variables,
        out: SyncSender<Reading>,
        now: Nanos,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(now.0 ^ unique_id());
        let (names, pools, progress, jitter, costs) = Default::default();
        let clock_offset = clock_offsets(&process.read("timens_offsets").unwrap_or_default())[0];
        let process = Arc::new(process);
        Self {
            executors: Executors::new(clock_offset),
            jvm,
            out,
            names,
            pools,
            thread_per_task: ThreadPerTask::default(),
            standstill: Standstill::new(random.u64(..)),
            locks: Locks::new(random.u64(..)),
            has_sent_references: false,
            waits: Waits::new(random.u64(..), now),
            finder: Finder::new(process.clone()),
            footprints: Footprints::new(process, variables),
            surveys: Surveys::default(),
            progress,
            random,
            jitter,
            patience: WAITS_PATIENCE,
            costs,
        }
    }

    fn is_wanted(&self, job: Job) -> bool {
        !self.progress[job as usize].is_given_up
            && match job {
                Job::Names | Job::Footprint => true,
                Job::Pools => self.names.has_workers(),
                Job::Executors => !self.executors.is_empty(),
                Job::Standstill => self.standstill.has_work() || self.may_have_virtual_sleepers(),
                Job::Locks => self.locks.has_work(),
                Job::Waits => self.waits.have_begun(),
            }
    }

    fn may_have_virtual_sleepers(&self) -> bool {
        let for_another_thread = Meaning::LOCK
            | Meaning::ACQUIRE
            | Meaning::FUTURE
            | Meaning::PERMIT
            | Meaning::CONDITION
            | Meaning::OBJECT_WAIT;
        self.waits.have_begun() && self.waits.has_waiter_in(for_another_thread)
    }

    pub fn follow_sleepers(&mut self, inner_tids: Vec<u32>) {
        self.standstill.sleepers = inner_tids;
    }

    pub fn next_turn(&self, budget: &Budget) -> Option<Turn> {
        let turn = |job: Job| {
            let due = self.progress[job as usize].due;
            let allowed = match job {
                Job::Locks | Job::Waits => {
                    (budget.ample_at() + self.jitter).min(budget.open_at().max(due + self.patience))
                }
                Job::Standstill if self.standstill.is_urgent() => due,
                Job::Names | Job::Pools | Job::Executors | Job::Standstill | Job::Footprint => {
                    budget.open_at()
                }
            };
            Turn { at: due.max(allowed), due, job }
        };
        JOBS.into_iter().filter(|job| self.is_wanted(*job)).map(turn).min()
    }

    pub fn hasten_names(&mut self, now: Nanos) {
        let Progress { due, failing_since, .. } = &mut self.progress[Job::Names as usize];
        if failing_since.is_none() {
            *due = now.min(*due);
        }
    }

    pub fn call_for_survey(&mut self) {
        self.surveys.is_called_for = true;
    }

    pub fn suspect(&mut self, inner_tids: Vec<u32>, now: Nanos) {
        for inner_tid in inner_tids {
            self.locks.suspect(inner_tid, now);
        }
    }

    pub fn answer(&mut self, sleep: Sleep, budget: &mut Budget, listing: &mut Listing) {
        let before = thread_cpu() - listing.cost;
        if let Some(reading) = self.finder.find(sleep, (&self.jvm, &self.names), listing) {
            let _ = self.out.send(reading);
        }
        budget.defer(thread_cpu() - listing.cost - before);
    }

    /// Costs a few reads, however many threads the JVM has.
    pub fn is_collecting(&self) -> bool {
        self.jvm.read_heap(|_| Ok(())) == Err(HeapError::Collecting)
    }

    /// Does the jobs whose counts are the difference of two readings. Returns whether a collection was in their way.
    pub fn read_counts(&mut self, is_last: bool) -> bool {
        self.read_each(&[Job::Names, Job::Pools, Job::Executors], is_last)
    }

    pub fn read_samples(&mut self, is_last: bool) {
        self.read_each(&[Job::Locks, Job::Waits, Job::Footprint], is_last);
    }

    fn read_each(&mut self, jobs: &[Job], is_last: bool) -> bool {
        let mut met_collection = false;
        for &job in jobs {
            if self.is_wanted(job) {
                met_collection |= self.read(job, is_last);
            }
        }
        met_collection
    }

    pub fn take_turn(&mut self, job: Job, budget: &mut Budget) {
        let before = thread_cpu();
        self.read(job, false);
        let (cost, progress) = (thread_cpu() - before, &mut self.progress[job as usize]);
        let is_sample = matches!(job, Job::Waits | Job::Executors) && progress.failing_since.is_none();
        let price = if is_sample { self.costs[job as usize].price(cost, self.random.f64()) } else { cost };
        progress.due += budget.reprice(cost, price, now());
    }

    /// Returns whether a collection was in the way.
    fn read(&mut self, job: Job, is_last: bool) -> bool {
        let (time, mut readings) = (now(), Vec::new());
        let least = if self.waits.have_begun() { POOLS_BESIDE_WAITS } else { Nanos(0) };
        let outcome = match job {
            Job::Names => {
                let pause = self.names.read(&self.jvm, time, &mut readings).and_then(|pause| {
                    self.executors.follow_threads(&self.jvm, &self.names, &mut readings).map(|()| pause)
                });
                // A JVM that has a thread, or that collects, has its first classes.
                if matches!(pause, Ok(_) | Err(HeapError::Collecting)) {
                    if !self.has_sent_references
                        && let Ok(references) = self.jvm.references()
                    {
                        readings.push(Reading::References(references));
                        self.has_sent_references = true;
                    }
                    self.waits.look_for_frozen_layout(&mut self.jvm, &mut readings);
                }
                if pause.is_ok() {
                    self.thread_per_task.read(&self.jvm, time, &mut readings);
                }
                self.waits.look_for_virtual_threads(&self.jvm, time, &mut readings);
                pause
            }
            Job::Pools => self
                .pools
                .read(&self.jvm, &self.names, time, is_last, &mut readings)
                .map(|pause| pause.max(least)),
            Job::Executors => {
                let jitter = Nanos(self.random.u64(..JITTER.0));
                self.executors
                    .read(&self.jvm, time, is_last, &mut readings)
                    .map(|pause| pause.max(least) + jitter)
            }
            Job::Footprint => {
                self.surveys.read(&self.jvm, time, is_last, &mut readings);
                Ok(self.footprints.read(&mut self.jvm, time, &mut readings))
            }
            Job::Standstill => {
                let with_virtual = self.may_have_virtual_sleepers();
                self.standstill.read(&mut self.jvm, &self.names, with_virtual, time, &mut readings)
            }
            Job::Locks => {
                let jitter = Nanos(self.random.u64(..JITTER.0));
                let share = if self.waits.have_begun() { LOCKS_SHARE.1 } else { LOCKS_SHARE.0 };
                self.locks
                    .read(&mut self.jvm, &self.names, time, share, &mut readings)
                    .map(|pause| pause + jitter)
            }
            Job::Waits => {
                self.jitter = Nanos(self.random.u64(..JITTER.0));
                self.patience = WAITS_PATIENCE.scaled(0.5 + self.random.f64());
                let pause = self.waits.read(&mut self.jvm, time, is_last, &mut readings);
                if pause.is_ok() && self.waits.has_waiter_in(Meaning::LOCK | Meaning::ACQUIRE) {
                    self.locks.suspect_virtual_threads(time);
                    // A lock that is seldom waited for is most easily met just after a waiter has been seen.
                    if self.is_wanted(Job::Locks)
                        && !self.locks.has_met_one_lately(time)
                        && self.waits.has_waiter_in(Meaning::LOCK)
                    {
                        self.read(Job::Locks, is_last);
                    }
                }
                pause.map(|pause| pause + self.jitter)
            }
        };
        let met_collection = outcome == Err(HeapError::Collecting);
        let pause = match outcome {
            Ok(pause) => {
                self.progress[job as usize].failing_since = None;
                pause
            }
            Err(error) => self.note_failure(job, error, time, is_last, &mut readings),
        };
        self.progress[job as usize].due = time + pause;
        // If nobody is listening, an order to forget this JVM is on its way.
        readings.into_iter().all(|reading| self.out.send(reading).is_ok());
        met_collection
    }

    /// Returns how long to leave the job.
    fn note_failure(
        &mut self,
        job: Job,
        error: HeapError,
        time: Nanos,
        is_last: bool,
        out: &mut Vec<Reading>,
    ) -> Nanos {
        let progress = &mut self.progress[job as usize];
        let lacking = |waits| {
            [
                Lacking::Names,
                Lacking::Pools,
                Lacking::Executors,
                Lacking::Standstills,
                Lacking::Holders,
                waits,
            ][job as usize]
        };
        if let HeapError::Unknown(_) = error {
            progress.is_given_up = true;
            out.push(Reading::Shortfall(lacking(Lacking::Waits), error));
            if job == Job::Names {
                // The footprint needs next to nothing from the heap.
                self.progress[..Job::Footprint as usize].iter_mut().for_each(|each| each.is_given_up = true);
            }
            return Nanos(0);
        }
        if error != HeapError::Collecting {
            out.push(Reading::Torn(1));
        }
        let failing_for = time - *progress.failing_since.get_or_insert(time);
        // A pause stops the program too, so what was read before it still holds.
        let is_brief_pause = error == HeapError::Collecting
            && failing_for < HOPELESS_AFTER.0
            && (job != Job::Waits || self.waits.has_reading());
        if is_brief_pause || failing_for < if is_last { HOPELESS_AFTER.1 } else { HOPELESS_AFTER.0 } {
            // The moment after a pause is like no other, since all the timers that came due in it fire at once. So where a sample
            // stands for a long time, it is taken at any moment of about that time.
            let spread = if job == Job::Waits && is_brief_pause {
                self.waits.age(time) - failing_for
            } else {
                Nanos(0)
            };
            let delay = failing_for.scaled(0.25).max(spread.min(RETRY_AFTER.1).scaled(self.random.f64()));
            return delay.clamp(RETRY_AFTER.0, RETRY_AFTER.1);
        }
        if job == Job::Waits {
            self.waits.forget(time);
        }
        if !std::mem::replace(&mut progress.has_reported_failing, true) {
            out.push(Reading::Shortfall(lacking(Lacking::SomeWaits), error));
        }
        RETRY_AFTER.1
    }
}
