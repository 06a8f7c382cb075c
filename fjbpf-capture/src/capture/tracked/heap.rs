//! Takes in what the heap reader finds in a JVM.

use std::sync::Arc;

use fjbpf_hotspot::{HeapError, Party, PlatformThread, Presence, ThreadKind};
use fjbpf_model::event::{self, Event, Executor, ExecutorLoad, Footprint, PoolTakes, Queues, Reach};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::Subject;
use crate::capture::context::CaptureContext;
use crate::capture::heap_reader::{Lacking, Reading, Watch};
use crate::capture::long_sleeps::Sleep;
use crate::capture::raw_event::{JavaStack, RawEvent};
use crate::capture::threads::Description;
use crate::kernel::Maps;
use crate::process::Handle;

/// This reader does nothing until the process is found to be a JVM.
#[derive(Default)]
pub struct HeapIntake {
    watch: Option<Watch>,
    has_tried: bool,
    /// By their inner tids, executors' workers that the kernel has not shown yet.
    unplaced: FxHashMap<u32, Executor>,
}

impl HeapIntake {
    pub fn poll(&mut self, subject: &mut Subject, capture: &mut CaptureContext, maps: &mut Maps, now: Nanos) {
        self.start_watching(subject, capture);
        let Some(watch) = &self.watch else { return };
        let mut has_unknown_worker = false;
        for reading in watch.readings.try_iter() {
            match reading {
                Reading::Thread(address, thread) => {
                    has_unknown_worker |= add_thread(subject, address, thread, now)
                }
                Reading::Ended(inner_tid) => {
                    subject.carriers.remove_thread(inner_tid);
                    self.unplaced.remove(&inner_tid);
                }
                Reading::Worker(inner_tid, executor) => drop(self.unplaced.insert(inner_tid, executor)),
                Reading::References(references) => maps.set_references(subject.info.pid, Some(references)),
                Reading::Watches(offsets, list) => subject.locks.set(subject.info.pid, offsets, list, maps),
                Reading::FrozenLayout(layout) => subject.carriers.set_layout(subject.info.pid, layout, maps),
                Reading::Awaited { sleep, seen_at, name } => {
                    if let Some(known) = subject.threads.get(sleep.tid) {
                        known.ledger.name_subject(sleep.since, seen_at, name);
                    }
                }
                Reading::AskAgain(sleep) => subject.long_sleeps.ask_later(sleep, now),
                other => {
                    // A pool is known by its workers.
                    look_up_threads(subject, std::mem::take(&mut has_unknown_worker), now);
                    report(other, subject, capture);
                }
            }
        }
        look_up_threads(subject, has_unknown_worker, now);
        self.unplaced.retain(|inner_tid, executor| !subject.threads.set_executor(*inner_tid, executor));
        subject.carriers.tell_kernel(subject.info.pid, maps);
        if std::mem::take(&mut subject.threads.has_unnamed) {
            watch.list_threads();
        }
        if std::mem::take(&mut subject.heap_growth.has_grown) {
            watch.survey();
        }
        if !subject.locks.suspects.is_empty() {
            watch.suspect(std::mem::take(&mut subject.locks.suspects));
        }
        let Subject { long_sleeps, threads, .. } = subject;
        let mut goes_on =
            |sleep: Sleep| threads.get(sleep.tid).is_some_and(|it| it.ledger.may_be_in(sleep.since));
        while let Some(sleep) = long_sleeps.next(&mut capture.heap_reader.pace, now, &mut goes_on) {
            watch.ask_about(sleep);
        }
    }

    /// The scheduler's sums must have been read first.
    pub fn tick(&self, subject: &mut Subject) {
        if let Some((watch, inner_tids)) = self.watch.as_ref().zip(subject.sleepers.news()) {
            watch.follow_sleepers(inner_tids);
        }
    }

    fn start_watching(&mut self, subject: &mut Subject, capture: &mut CaptureContext) {
        let Some((jvm, process)) =
            subject.image.jvm.as_ref().zip(subject.handle.as_ref()).filter(|_| !self.has_tried)
        else {
            return;
        };
        self.has_tried = true;
        let Some(own_handle) = Handle::open_if_born(process.pid, process.birth) else { return };
        let jvm = process.memory().map(|memory| jvm.for_another_thread(Box::new(memory)));
        let variables = subject.image.library.as_ref().and_then(|(library, bias)| {
            let linked = capture.vm_sites.get(&library.id)?.variables.iter();
            Some(linked.map(|(name, address)| (name.clone(), address.wrapping_add(*bias))).collect())
        });
        match jvm.and_then(|jvm| capture.heap_reader.watch(jvm, own_handle, variables.unwrap_or_default())) {
            Ok(watch) => {
                self.watch = Some(watch);
                subject.update(capture, |info| {
                    (info.samples_virtual_waits, info.shows_executors, info.shows_standstills) =
                        (true, true, true)
                });
            }
            Err(error) if !subject.is_dead() => {
                subject.warn(capture, "has a heap that fjbpf cannot read", &error.into())
            }
            Err(_) => {}
        }
    }
}

/// Returns whether it is a worker that the kernel has not shown yet.
fn add_thread(subject: &mut Subject, address: u64, thread: PlatformThread, now: Nanos) -> bool {
    let (inner_tid, is_worker) = (thread.inner_tid, thread.pool.is_some());
    subject.carriers.add_thread(inner_tid, address, thread.java_id);
    if thread.kind == ThreadKind::Carrier {
        subject.carriers.mark(inner_tid);
    }
    !subject.threads.describe(inner_tid, Description::from(thread), now) && is_worker
}

fn look_up_threads(subject: &mut Subject, is_needed: bool, now: Nanos) {
    if let Some(process) = subject.handle.as_ref().filter(|_| is_needed) {
        subject.threads.list(process, now);
    }
}

fn report(reading: Reading, subject: &mut Subject, capture: &mut CaptureContext) {
    let (pid, pools) = (subject.info.pid, &subject.threads.pools);
    match reading {
        // While the agent's hooks are in, the agent reads the queues.
        Reading::Queues(key, queues) if !subject.info.hooked => {
            if let Some(pool) = pools.id_of_key(&key).filter(|_| queues.time >= capture.start) {
                subject.report(capture, [], Event::Queues(Queues { pid, pool, ..queues }));
            }
        }
        Reading::Takes(key, time, count) => {
            if let Some(pool) = pools.id_of_key(&key) {
                subject.report(capture, [], Event::PoolTakes(PoolTakes { time, pid, pool, count }));
            }
        }
        Reading::Load(load) if load.end >= capture.start => {
            // The first reading is made just before the run starts. All that is counted from it belongs to the run.
            let start = load.start.max(capture.start);
            subject.report(capture, [], Event::ExecutorLoad(ExecutorLoad { pid, start, ..load }))
        }
        Reading::Footprint(footprint) => {
            let time = footprint.time.max(capture.start);
            subject.report(capture, [], Event::Footprint(Box::new(Footprint { pid, time, ..*footprint })))
        }
        Reading::Reach(reach) if reach.time >= capture.start => {
            subject.report(capture, [], Event::Reach(Box::new(Reach { pid, ..*reach })))
        }
        // The JDK has virtual threads of its own, which poll sockets. Nobody asks where those are parked.
        Reading::Wait(wait) if wait.stack.frames.is_empty() || wait.stack.has_users_code() => {
            if !subject.info.has_virtual_threads {
                subject.update(capture, |info| info.has_virtual_threads = true);
            }
            subject.declare(capture, []);
            capture.raw_events.push(RawEvent::Unmounted(pid, wait));
        }
        Reading::LockWaiter(waiter) if waiter.time >= capture.start => {
            subject.declare(capture, []);
            capture.raw_events.push(RawEvent::LockWaiter(pid, waiter));
        }
        Reading::Standstill(time, parties) if time >= capture.start => {
            report_standstill(time, parties, subject, capture)
        }
        Reading::Torn(count) if !subject.is_dead() => capture.losses.add(Loss::TornHeapRead, count),
        Reading::Shortfall(lacking, error) if !subject.is_dead() => warn(lacking, error, subject, capture),
        _ => {}
    }
}

fn report_standstill(
    time: Nanos,
    found: Vec<Party<Arc<JavaStack>>>,
    subject: &mut Subject,
    capture: &mut CaptureContext,
) {
    let (mut threads, mut parties) = (Vec::new(), Vec::new());
    for Party { id, presence, awaits } in found {
        let (presence, stack) = match presence {
            Presence::On(inner_tid) => {
                let thread = subject.threads.by_inner(inner_tid).and_then(|tid| subject.thread(tid));
                let presence =
                    thread.as_ref().map_or(event::Presence::Moving, |it| event::Presence::On(it.tid));
                threads.extend(thread);
                (presence, None)
            }
            Presence::Unmounted(stack) => (event::Presence::Moving, Some(stack)),
            Presence::Ended(name) => (event::Presence::Ended(name), None),
            Presence::Moving => (event::Presence::Moving, None),
        };
        parties.push((event::Party { id, presence, awaits }, stack));
    }
    subject.declare(capture, threads);
    capture.raw_events.push(RawEvent::Standstill(subject.info.pid, time, parties));
}

fn warn(lacking: Lacking, error: HeapError, subject: &mut Subject, capture: &mut CaptureContext) {
    let is_unknown = matches!(error, HeapError::Unknown(_));
    let (what, why) = match lacking {
        Lacking::Names => (
            "has a heap that fjbpf cannot read, so its threads' names are cut and its pools' and executors' figures missing",
            error.into(),
        ),
        Lacking::Pools => ("has pools whose queues and own counts are missing", error.into()),
        Lacking::Executors => ("has executors whose queues and counts are missing", error.into()),
        Lacking::ThreadPerTask => (
            "has more threads in its thread-per-task executors than are shown",
            anyhow::anyhow!("it has more executors than fjbpf looks at"),
        ),
        Lacking::Holders => ("has locks whose holders are missing", error.into()),
        Lacking::Standstills => ("has waits that cannot be followed to their causes", error.into()),
        Lacking::FrozenFrames => ("has stacks of virtual threads that are cut short", error.into()),
        Lacking::Waits => ("has virtual threads whose waits are missing", error.into()),
        Lacking::SomeWaits => {
            ("has virtual threads whose waits are missing for a part of the run", error.into())
        }
        Lacking::UntrackedWaits => (
            "has virtual threads whose waits are missing unless an executor or a scope started them",
            anyhow::anyhow!("it runs with -Djdk.trackAllThreads=false; leave that out"),
        ),
    };
    subject.warn(capture, what, &why);
    if lacking == Lacking::Waits || lacking == Lacking::Names && is_unknown {
        subject.update(capture, |info| info.samples_virtual_waits = false);
    }
    if lacking == Lacking::Names && is_unknown {
        subject.update(capture, |info| (info.shows_executors, info.shows_standstills) = (false, false));
    }
}
