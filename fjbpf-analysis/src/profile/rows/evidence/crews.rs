//! Divides a JVM's own threads into crews, and sums where the time of each went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fjbpf_common::kernel::JvmThreadKind;
use fjbpf_common::names::AGENT_THREAD;
use fjbpf_model::event::{Executor, StackId, Thread};
use fjbpf_model::text::{common_name, without_numbers};
use fjbpf_model::units::{Nanos, Tid};
use rustc_hash::{FxHashMap, FxHashSet};

use super::callers;
use crate::profile::catalog::{ProcessIndex, ThreadIndex, VIRTUAL_THREADS};
use crate::profile::classifier::SiteIndex;
use crate::profile::observed::jvm_thread_kind;
use crate::profile::rows::Reading;
use crate::profile::sleeps::{self, Wait};
use crate::profile::stacks::Stacks;
use crate::profile::summary::{Crew, CrewKind, CrewWait, Sleeping, Spot, Started};
use crate::profile::weight::Weight;

/// What is reported at each tick is up to date if it is no older than this.
pub const CURRENT: Nanos = Nanos::millis(600);
/// Only so many of a crew's heaviest places are kept.
const MOST_PLACES: usize = 16;

/// Who is in which crew.
pub struct Roster {
    crews: Vec<((CrewKind, String), Vec<ThreadIndex>)>,
    places: FxHashMap<ThreadIndex, usize>,
    /// When the JVM was last seen, from the start of the profile.
    pub end: Nanos,
}

fn key(thread: &Thread) -> (CrewKind, String) {
    match (&thread.pool, &thread.executor) {
        (Some(pool), _) => (CrewKind::Pool(pool.id), pool.name.clone()),
        (_, Some(executor)) => (CrewKind::Executor(executor.class.clone()), executor.name.clone()),
        _ if thread.tid == Tid(0) => (CrewKind::Virtual, VIRTUAL_THREADS.into()),
        _ => (CrewKind::Threads, without_numbers(&thread.name)),
    }
}

pub fn sleeping(stacks: &Stacks, stack: StackId, wait: Wait) -> Sleeping {
    let frames = stacks.leaf_to_root(stack);
    Sleeping {
        wait,
        place: stacks.place(stack),
        caller: callers::caller(stacks, stack),
        nested: callers::nested(stacks, stack),
        call: stacks.jdk_call(stack).map(|frame| frame.name.clone()),
        calls: sleeps::calls(frames.clone()),
        frames: frames.map(|frame| frame.meaning()).collect(),
    }
}

impl Roster {
    pub fn of(reading @ Reading { catalog, .. }: Reading, process: ProcessIndex) -> Self {
        let mut crews = BTreeMap::<_, Vec<_>>::new();
        for (index, thread) in catalog.threads().filter(|(index, _)| catalog.process_of(*index) == process) {
            if jvm_thread_kind(thread) == JvmThreadKind::Application && thread.name != AGENT_THREAD {
                crews.entry(key(thread)).or_default().push(index);
            }
        }
        let members = crews.values().enumerate();
        let places = members.flat_map(|(crew, threads)| threads.iter().map(move |it| (*it, crew))).collect();
        let end = reading.threads_of(process).filter_map(|(_, spent)| Some(spent.life?.1)).max();
        Self { crews: crews.into_iter().collect(), places, end: end.unwrap_or(reading.steps.duration) }
    }

    pub fn crew_of(&self, thread: ThreadIndex) -> Option<usize> {
        self.places.get(&thread).copied()
    }

    pub fn of_virtual_threads(&self) -> Option<usize> {
        self.crews.iter().position(|((kind, _), _)| *kind == CrewKind::Virtual)
    }

    pub fn members(&self) -> impl Iterator<Item = (ThreadIndex, usize)> {
        self.crews
            .iter()
            .enumerate()
            .flat_map(|(crew, (_, threads))| threads.iter().map(move |it| (*it, crew)))
    }

    pub fn rows(&self, reading: Reading, process: ProcessIndex) -> Vec<Crew> {
        let mut rows: Vec<_> =
            self.crews.iter().map(|(key, threads)| self.row(reading, process, key, threads)).collect();
        self.add_running(reading, &mut rows);
        self.add_waits(reading, &mut rows);
        if let Some(crew) = self.of_virtual_threads() {
            let spent = reading.totals.groups.virtual_threads.get(&process).copied().unwrap_or_default();
            let row = &mut rows[crew];
            (row.on_cpu, row.runnable, row.alive) =
                (spent.cpu, spent.runnable, spent.cpu + spent.runnable + spent.blocked);
        }
        rows
    }

    fn row(
        &self,
        Reading { catalog, totals, .. }: Reading,
        process: ProcessIndex,
        (kind, name): &(CrewKind, String),
        threads: &[ThreadIndex],
    ) -> Crew {
        let mut crew = Crew { name: name.clone(), kind: kind.clone(), ..Crew::default() };
        for (index, spent) in threads.iter().filter_map(|it| Some((it, totals.threads.get(*it)?))) {
            let (first, last) = spent.life.unwrap_or_default();
            let meanings = totals.places.meanings.get(index).copied().unwrap_or_default();
            crew.meanings |= meanings;
            crew.is_event_loop |= totals.places.event_loops.contains(index);
            crew.alive += last - first;
            crew.idle += spent.without_work;
            crew.on_cpu += spent.on_cpu();
            crew.runnable += spent.runnable();
            if spent.times.as_ref().and_then(|times| times.starts) > Some(0) {
                let has_ended = self.end - last > CURRENT;
                crew.started.push(Started {
                    at: first,
                    life: last - first,
                    idle: spent.without_work,
                    has_ended,
                });
            }
        }
        match kind {
            CrewKind::Threads => {
                crew.name = common_name(threads.iter().map(|it| catalog.thread(*it).name.as_str()))
            }
            CrewKind::Executor(class) => {
                let read =
                    totals.executors.get(&(process, Executor { name: name.clone(), class: class.clone() }));
                let living = read
                    .into_iter()
                    .flat_map(|it| it.instances.values())
                    .filter(|it| self.end - it.end <= CURRENT);
                crew.instances = living.clone().count();
                crew.queue_waits = living.clone().map(|it| it.waited).collect();
                crew.queue_waits.sort_by_key(|it| Reverse(*it));
                crew.left_queued = living.filter_map(|it| it.left_queued).reduce(u64::saturating_add);
            }
            CrewKind::Pool(id) => {
                let last = totals.pools.get((process, *id)).and_then(|pool| pool.last_reading);
                crew.instances = 1;
                crew.left_queued =
                    Some(last.filter(|(time, _)| self.end - *time <= CURRENT).map_or(0, |(_, tasks)| tasks));
            }
            CrewKind::Virtual => {}
        }
        crew
    }

    fn add_running(&self, Reading { catalog, totals, .. }: Reading, rows: &mut [Crew]) {
        let mut sums = FxHashMap::<_, Nanos>::default();
        for ((thread, frame), time) in &totals.places.running {
            if let Some(crew) = self.crew_of(*thread) {
                *sums.entry((crew, *frame)).or_default() += *time;
            }
        }
        // One line has a frame for each way in which its method ran.
        let mut lines = BTreeMap::<_, Nanos>::new();
        for ((crew, frame), time) in sums {
            *lines.entry((crew, frame.map(|it| catalog.stacks().frame(it).with_line()))).or_default() += time;
        }
        for ((crew, place), time) in lines {
            rows[crew].running.push(Spot { time, place, crews: vec![crew], ..Spot::default() });
        }
        for row in rows {
            row.running.sort_by_key(|spot| Reverse(spot.time));
            row.running.truncate(MOST_PLACES);
        }
    }

    fn add_waits(&self, Reading { catalog, totals, classifier, .. }: Reading, rows: &mut [Crew]) {
        let mut sums = BTreeMap::<(usize, SiteIndex), (Weight, u32, usize)>::new();
        let mut waiters = FxHashSet::default();
        for ((thread, site), (weight, stack)) in &totals.places.waits {
            let Some(crew) = self.crew_of(*thread) else { continue };
            let (sum, example, threads) = sums.entry((crew, *site)).or_default();
            *sum += *weight;
            (*example, *threads) = (stack.0.max(*example), *threads + 1);
            waiters.insert((*site, *thread));
        }
        let mut endings = FxHashMap::<SiteIndex, Endings>::default();
        for (key @ (site, waker), (count, last)) in &totals.places.wakers {
            let Some(crew) = self.crew_of(*waker) else { continue };
            let endings = endings.entry(*site).or_default();
            *endings.by_crew.entry(crew).or_default() += count;
            endings.by_peers += if waiters.contains(key) { *count } else { 0 };
            endings.last = endings.last.max(*last);
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, (weight, ..))| Reverse(weight.amount));
        for ((crew, site), (weight, stack, threads)) in sums {
            if rows[crew].waits.len() < MOST_PLACES {
                let endings = endings.get(&site);
                rows[crew].waits.push(CrewWait {
                    sleeping: sleeping(catalog.stacks(), StackId(stack), classifier.site(site).wait),
                    time: Nanos(weight.amount),
                    count: weight.count,
                    threads,
                    ended_by_peers: endings
                        .map(|it| it.by_peers as f64 / it.by_crew.values().sum::<u64>() as f64),
                    ended_by: endings
                        .and_then(|it| Some(*it.by_crew.iter().max_by_key(|(_, count)| **count)?.0)),
                    last_ended: endings.map(|it| self.end - it.last),
                });
            }
        }
    }
}

/// Who was seen to end the waits at one site.
#[derive(Default)]
struct Endings {
    by_crew: BTreeMap<usize, u64>,
    by_peers: u64,
    last: Nanos,
}
