//! Runs the thread that reads every JVM's heap: for its threads' names, its pools and executors, its virtual threads' waits,
//! its locks' holders, what its long sleeps are on, who waits for whom, and where its memory is.
//!
//! A reading can take longer than the collector may be kept waiting. All JVMs share one budget of CPU time, so with
//! more to read, each is read less often.

mod awaited;
mod budget;
mod executors;
mod footprint;
mod locks;
mod names;
mod pools;
mod standstill;
mod surveys;
mod thread_per_task;
mod wait_times;
mod waits;
mod watched;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use awaited::Listing;
use budget::Budget;
use fjbpf_common::kernel::{FrozenLayout, References, ThreadOffsets};
use fjbpf_hotspot::{HeapError, HotSpot, Party, PlatformThread, Variables};
use fjbpf_model::event::{Executor, ExecutorLoad, Footprint, Queues, Reach};
use fjbpf_model::units::{Nanos, unique_id};
use rustc_hash::FxHashMap;
pub use surveys::HeapGrowth;
use watched::Watched;

use super::lock_watches::WatchedLock;
use super::long_sleeps::{Pace, Sleep};
use super::raw_event::{JavaStack, RawWaiter, UnmountedWait};
use crate::kernel::{now, thread_cpu};
use crate::process::Handle;

/// Readings that may wait for the collector. Beyond that, the reader waits.
const QUEUE: usize = 256;
/// How often the first and the last reading are tried while a JVM collects.
const DURING_COLLECTION: Duration = Duration::from_millis(2);
/// What those tries leave of their time for the samples of locks and waits.
const TIME_FOR_SAMPLES: Nanos = Nanos::millis(50);

/// What the reader tells the collector of one JVM.
pub enum Reading {
    /// With the address of its `JavaThread`. A thread is read when it is new, and again from time to time.
    Thread(u64, PlatformThread),
    /// The thread with this inner tid has ended.
    Ended(u32),
    References(References),
    FrozenLayout(FrozenLayout),
    /// The pool with this key. The event has no pid and no id yet.
    Queues(String, Queues),
    /// The pool with this key has counted so many more takes by this time.
    Takes(String, Nanos, u64),
    /// The thread with this inner tid works for that executor.
    Worker(u32, Executor),
    /// The event has no pid yet.
    Load(ExecutorLoad),
    /// The same.
    Footprint(Box<Footprint>),
    /// The same.
    Reach(Box<Reach>),
    Wait(UnmountedWait),
    LockWaiter(RawWaiter),
    Standstill(Nanos, Vec<Party<Arc<JavaStack>>>),
    /// The locks that the sampler is to watch from now on.
    Watches(ThreadOffsets, Vec<WatchedLock>),
    /// What the thread was waiting for just before `seen_at`. That is the sleep's subject only if it lasted until then.
    Awaited {
        sleep: Sleep,
        seen_at: Nanos,
        name: String,
    },
    /// That cannot be told just now.
    AskAgain(Sleep),
    /// So many reads were thrown away.
    Torn(u64),
    Shortfall(Lacking, HeapError),
}

/// What a JVM's figures lack.
#[derive(Clone, Copy, PartialEq)]
pub enum Lacking {
    Names,
    Pools,
    Executors,
    /// Some of the executors that start a thread for each task.
    ThreadPerTask,
    Holders,
    Standstills,
    FrozenFrames,
    Waits,
    /// Only for a time.
    SomeWaits,
    /// Those of the threads that belong to no executor or scope.
    UntrackedWaits,
}

enum Order {
    Watch(u64, Box<Watched>),
    ListThreads(u64),
    Survey(u64),
    Ask(u64, Sleep),
    /// The threads with these inner tids may be waiting for locks.
    Suspect(u64, Vec<u32>),
    /// Those with these inner tids have been asleep for long.
    Sleepers(u64, Vec<u32>),
    Forget(u64),
    /// Read all of each JVM now, whatever the budget, and wait for its collection to end if need be.
    ReadAll {
        is_last: bool,
        deadline: Nanos,
        /// Dropping it is the answer.
        _done: Sender<()>,
    },
}

/// The collector's end. Dropping it, with every [`Watch`], ends the thread.
///
/// The thread is never waited for, since a target can hold up a read of its memory.
#[derive(Default)]
pub struct HeapReader {
    orders: Option<Sender<Order>>,
    /// Of the calls of [`Watch::ask_about`].
    pub pace: Pace,
}

/// One JVM's readings. Dropping it ends them.
pub struct Watch {
    id: u64,
    orders: Sender<Order>,
    pub readings: Receiver<Reading>,
}

impl HeapReader {
    /// Starts the thread, for the first JVM.
    pub fn watch(&mut self, jvm: HotSpot, process: Handle, variables: Variables) -> io::Result<Watch> {
        let orders = match &self.orders {
            Some(orders) => orders.clone(),
            None => {
                let (orders, inbox) = mpsc::channel();
                std::thread::Builder::new().name("fjbpf-heap".into()).spawn(move || run(&inbox))?;
                self.orders.insert(orders).clone()
            }
        };
        let (id, (out, readings)): (_, (SyncSender<_>, _)) = (unique_id(), mpsc::sync_channel(QUEUE));
        let _ = orders.send(Order::Watch(id, Box::new(Watched::new(jvm, process, variables, out, now()))));
        Ok(Watch { id, orders, readings })
    }

    /// Has every JVM read at once. The result is disconnected when that is done.
    pub fn read_all(&self, is_last: bool, deadline: Nanos) -> Receiver<()> {
        let (done, answer) = mpsc::channel();
        if let Some(orders) = &self.orders {
            let _ = orders.send(Order::ReadAll { is_last, deadline, _done: done });
        }
        answer
    }
}

impl Watch {
    /// Has the JVM's new threads read soon.
    pub fn list_threads(&self) {
        let _ = self.orders.send(Order::ListThreads(self.id));
    }

    /// Its heap has grown.
    pub fn survey(&self) {
        let _ = self.orders.send(Order::Survey(self.id));
    }

    pub fn suspect(&self, inner_tids: Vec<u32>) {
        let _ = self.orders.send(Order::Suspect(self.id, inner_tids));
    }

    pub fn follow_sleepers(&self, inner_tids: Vec<u32>) {
        let _ = self.orders.send(Order::Sleepers(self.id, inner_tids));
    }

    pub fn ask_about(&self, sleep: Sleep) {
        let _ = self.orders.send(Order::Ask(self.id, sleep));
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Forget(self.id));
    }
}

fn run(orders: &Receiver<Order>) {
    // A reader that had to wait for a free CPU would see mostly the JVM's quiet moments.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
    let (mut jvms, mut budget) = (FxHashMap::<u64, Box<Watched>>::default(), Budget::default());
    let mut listing = Listing::default();
    loop {
        budget.charge(thread_cpu() - listing.cost, now());
        let next = jvms
            .values_mut()
            .filter_map(|jvm| Some((jvm.next_turn(&budget)?, jvm)))
            .min_by_key(|(turn, _)| *turn);
        let patience =
            next.as_ref().map_or(Duration::MAX, |(turn, _)| Duration::from_nanos((turn.at - now()).0));
        match orders.recv_timeout(patience) {
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                if let Some((turn, jvm)) = next {
                    jvm.take_turn(turn.job, &mut budget);
                }
            }
            Ok(Order::Watch(id, jvm)) => drop(jvms.insert(id, jvm)),
            Ok(Order::Forget(id)) => drop(jvms.remove(&id)),
            Ok(Order::ListThreads(id)) => {
                if let Some(jvm) = jvms.get_mut(&id) {
                    jvm.hasten_names(now());
                }
            }
            Ok(Order::Survey(id)) => jvms.get_mut(&id).into_iter().for_each(|jvm| jvm.call_for_survey()),
            Ok(Order::Suspect(id, inner_tids)) => {
                if let Some(jvm) = jvms.get_mut(&id) {
                    jvm.suspect(inner_tids, now());
                }
            }
            Ok(Order::Sleepers(id, inner_tids)) => {
                if let Some(jvm) = jvms.get_mut(&id) {
                    jvm.follow_sleepers(inner_tids);
                }
            }
            Ok(Order::Ask(id, sleep)) => {
                if let Some(jvm) = jvms.get_mut(&id) {
                    jvm.answer(sleep, &mut budget, &mut listing);
                }
            }
            Ok(Order::ReadAll { is_last, deadline, _done }) => {
                let before = thread_cpu();
                read_all(&mut jvms, is_last, deadline);
                // The first reading meets every thread and class anew. At its full price, nothing more would be read for seconds.
                let cost = thread_cpu() - before;
                budget.reprice(cost, cost, now());
            }
        }
    }
}

fn read_all(jvms: &mut FxHashMap<u64, Box<Watched>>, is_last: bool, deadline: Nanos) {
    let mut uncounted: Vec<_> = jvms.values_mut().collect();
    uncounted.retain_mut(|jvm| jvm.read_counts(is_last));
    while !uncounted.is_empty() && now() + TIME_FOR_SAMPLES <= deadline {
        std::thread::sleep(DURING_COLLECTION);
        uncounted.retain_mut(|jvm| jvm.is_collecting() || jvm.read_counts(is_last));
    }
    // These come last, so that they cover the time that was spent waiting.
    for jvm in jvms.values_mut() {
        jvm.read_samples(is_last);
    }
}
