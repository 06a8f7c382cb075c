//! Takes a random sample of the threads that wait for locks, and finds where each of those locks' holders is.

use fastrand::Rng;
use fjbpf_common::kernel::{LockWatch, ThreadOffsets, moves};

use super::continuations::VIRTUAL_THREAD;
use super::holders::{EXCLUSIVE_OWNER, FIRST_READER, Holder, OWNER, RUNNING_ID, Search, read_count};
use super::layout::HeapLayout;
use super::locks::{INITIALISING_THREAD, Lock, LockKind, MONITORS_OBJECT, OWNABLE};
use super::objects::Object;
use super::threads::THREAD;
use super::whereabouts::Whereabouts;
use super::{Heap, HeapError, Result};
use crate::Memory;

/// Of each kind of thread: the most that one sample looks at, and the most waiters that it takes.
const LOOKED_AT: usize = 24;
const WAITERS: usize = 2;
/// A waiter's stack is wanted only as far as the program's own code.
const WAITERS_STACK: u64 = 8 << 10;
const HOLDERS_STACK: u64 = 64 << 10;
const NO_LOCK: HeapError = HeapError::Torn("a lock");
const ENTERING_THREADS: &str = "ObjectMonitor::_contentions|ObjectMonitor::_count";

/// What is kept from one sample to the next.
pub struct Contention {
    random: Rng,
    search: Search,
}

/// One lock, at one moment. `T` tells where a thread is.
pub struct Contended<T = Whereabouts> {
    pub kind: LockKind,
    pub class: String,
    /// Each with the number of waiters that it stands for.
    pub waiters: Vec<(T, f64)>,
    pub holding: Holding<T>,
    pub watches: Vec<Watch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holding<T> {
    /// The lock is free, and a waiter is yet to take it.
    Nobody,
    NotFound,
    /// The holder's stack is changing.
    Running,
    At(T),
}

/// A way for the sampler to tell whether the thread that it has stopped holds the lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watch {
    pub addresses: LockWatch,
    /// For an owner's word that names no thread: its present value, and the `JavaThread` that holds the lock while it has that.
    pub present: Option<(u64, u64)>,
}

type Waiters<'a> = Vec<(Lock<'a>, Vec<(Whereabouts, f64)>)>;

impl Contention {
    pub fn with_seed(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), search: Search::with_seed(seed) }
    }

    /// `suspects` are the `JavaThread`s that may be waiting, in the order to look at them. Each one that is looked at is passed to `note`, with whether it is.
    /// A sample that `is_thorough` takes every waiter that it looks at.
    pub fn sample<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        suspects: Vec<u64>,
        with_virtual: bool,
        is_thorough: bool,
        mut note: impl FnMut(u64, bool),
    ) -> Result<Vec<Contended>> {
        let (mut locks, most) = (Waiters::new(), if is_thorough { LOOKED_AT } else { WAITERS });
        add_waiters(&mut locks, most, suspects.into_iter().map(|it| (it, 1.0)).collect(), |thread| {
            let lock = heap.awaited_lock(*thread);
            note(*thread, matches!(lock, Ok(Some(_))));
            let Some(lock) = lock? else { return Ok(None) };
            let place = heap.whereabouts(*thread, WAITERS_STACK)?;
            // A class is waited for only once, and is dear to find.
            let has_stayed = lock.kind() == LockKind::Initialiser || lock.is(heap.awaited_lock(*thread)?);
            Ok(has_stayed.then_some((lock, place)))
        })?;
        if with_virtual {
            let mut drawn = self.search.census.draw(heap, LOOKED_AT)?;
            self.random.shuffle(&mut drawn);
            add_waiters(&mut locks, most, drawn, |thread| {
                let afresh = || {
                    heap.object_at(thread.address)?.ok_or(HeapError::Torn(THREAD))?.of_class(VIRTUAL_THREAD)
                };
                let thread = afresh()?;
                let Some(lock) = heap.awaited_lock_of_unmounted(&thread)? else { return Ok(None) };
                let place = heap.whereabouts_of(&thread, WAITERS_STACK)?;
                Ok(lock.is(heap.awaited_lock_of_unmounted(&afresh()?)?).then_some((lock, place)))
            })?;
        }
        let contended = locks.into_iter().map(|(lock, waiters)| {
            let (holding, holder) =
                unless_torn(self.holding(heap, &lock))?.unwrap_or((Holding::NotFound, None));
            let watches = unless_torn(watches(heap, &lock, holder))?.unwrap_or_default();
            Ok(Contended { kind: lock.kind(), class: heap.class_of_lock(&lock)?, waiters, holding, watches })
        });
        contended.filter_map(|it| unless_torn(it).transpose()).collect()
    }

    /// Also returns the `JavaThread` that the holder runs on.
    fn holding<'a>(
        &mut self,
        heap: &'a Heap<'a>,
        lock: &Lock<'a>,
    ) -> Result<(Holding<Whereabouts>, Option<u64>)> {
        let key = |holder: &Holder| match holder {
            Holder::Platform(address) | Holder::Thread(Object { address, .. }) => Some(*address),
            Holder::Nobody | Holder::NotFound => None,
        };
        let holder = self.search.holder(heap, lock)?;
        let (place, java_thread) = match &holder {
            Holder::Nobody => return Ok((Holding::Nobody, None)),
            Holder::NotFound => return Ok((Holding::NotFound, None)),
            Holder::Platform(thread) => (heap.whereabouts(*thread, HOLDERS_STACK)?, Some(*thread)),
            Holder::Thread(thread) => {
                (heap.whereabouts_of(thread, HOLDERS_STACK)?, heap.java_thread_of(thread)?)
            }
        };
        // A thread that has let go meanwhile has run, and its stack may be from afterwards.
        let has_stayed =
            !matches!(place, Whereabouts::Running) && key(&self.search.holder(heap, lock)?) == key(&holder);
        Ok((if has_stayed { Holding::At(place) } else { Holding::Running }, java_thread))
    }
}

fn unless_torn<T>(result: Result<T>) -> Result<Option<T>> {
    if let Err(HeapError::Torn(_)) = result { Ok(None) } else { result.map(Some) }
}

/// Looks at the threads in turn, until `most` are found to wait. Those that it has looked at stand for the rest.
fn add_waiters<'a, T>(
    locks: &mut Waiters<'a>,
    most: usize,
    threads: Vec<(T, f64)>,
    mut look: impl FnMut(&T) -> Result<Option<(Lock<'a>, Whereabouts)>>,
) -> Result<()> {
    let (mut found, mut looked_at) = (Vec::new(), 0);
    for (thread, weight) in threads.iter().take(LOOKED_AT) {
        looked_at += 1;
        let waiter =
            unless_torn(look(thread))?.flatten().filter(|(_, place)| !matches!(place, Whereabouts::Running));
        found.extend(waiter.map(|waiter| (waiter, *weight)));
        if found.len() == most {
            break;
        }
    }
    for ((lock, place), weight) in found {
        let waiter = (place, weight * threads.len() as f64 / f64::from(looked_at));
        match locks.iter_mut().find(|(known, _)| known.address() == lock.address()) {
            Some((_, waiters)) => waiters.push(waiter),
            None => locks.push((lock, vec![waiter])),
        }
    }
    Ok(())
}

/// `holder` is the `JavaThread` that the present one runs on.
fn watches<'a>(heap: &'a Heap<'a>, lock: &Lock<'a>, holder: Option<u64>) -> Result<Vec<Watch>> {
    let word = |address: u64| heap.word(address).ok_or(NO_LOCK);
    let at = |base: u64, field| Ok(base.wrapping_add(heap.place(field)?));
    let plain = |owner: u64, queue, guards| {
        let addresses = LockWatch { owner, is_reference: 0, queue, guards };
        Ok(Watch { addresses, present: holder.map(|thread| Ok((word(owner)?, thread))).transpose()? })
    };
    match lock {
        Lock::Monitor(monitor, _) => {
            let guard = at(*monitor, MONITORS_OBJECT)?;
            Ok(vec![plain(
                at(*monitor, OWNER)?,
                [at(*monitor, ENTERING_THREADS)?, 0],
                [[guard, word(guard)?]; 2],
            )?])
        }
        Lock::Initialiser(class) => {
            let (owner, guard) =
                (at(*class, INITIALISING_THREAD)?, at(*class, "InstanceKlass::_init_state")?);
            Ok(vec![plain(owner, [owner, 0], [[guard, word(guard)?]; 2])?])
        }
        Lock::Synchronizer(_, reference) if heap.may_move_unseen(*reference) => Ok(Vec::new()),
        Lock::Synchronizer(object, _) if object.class.is_a(OWNABLE) && object.class.has("tail") => {
            let queue = [object.address_of("head")?, object.address_of("tail")?];
            let guards = guards_of(heap, object)?;
            let named = [EXCLUSIVE_OWNER, FIRST_READER]
                .into_iter()
                .filter(|field| object.class.has(field))
                .map(|field| {
                    let addresses =
                        LockWatch { owner: object.address_of(field)?, is_reference: 1, queue, guards };
                    Ok(Watch { addresses, present: None })
                });
            let reader = holder
                .filter(|_| object.class.has(FIRST_READER) && !is_zgc(heap))
                .map(|it| heap.running_thread(it))
                .transpose()?;
            let count = reader.map(|reader| read_count(heap, object, &reader)).transpose()?.flatten();
            named
                .chain(count.map(|it| plain(it.address_of("count")?, queue, guards_of(heap, &it)?)))
                .collect()
        }
        Lock::Synchronizer(..) => Ok(Vec::new()),
    }
}

fn is_zgc(heap: &Heap) -> bool {
    heap.layout.references.moves >= moves::BY_ONE_TABLE
}

/// Words that change when the object is moved, with their values. Every collector but ZGC writes over the old copy's header. ZGC moves it
/// only in a later phase, unless it [may do so now](Heap::may_move_unseen). Its colours come round again, so its cycles are counted too.
fn guards_of(heap: &Heap, object: &Object) -> Result<[[u64; 2]; 2]> {
    if !is_zgc(heap) {
        return Ok([[object.address, object.mark()?]; 2]);
    }
    let cycles = heap.layout.collected_heap.wrapping_add(heap.layout.collections.offset);
    Ok([
        [heap.layout.references.zgc.good_colour, heap.good_colour],
        [cycles, heap.word(cycles).ok_or(NO_LOCK)?],
    ])
}

impl Heap<'_> {
    /// What the sampler needs to tell which thread a lock names.
    pub fn thread_offsets(&self) -> Result<ThreadOffsets> {
        let carrier = self
            .jvm
            .may_have_virtual_threads()
            .then(|| self.needed_class(VIRTUAL_THREAD)?.slot("carrierThread"));
        let thread_class = HeapLayout::thread_class(self.jvm).ok().and_then(|variable| self.word(variable));
        Ok(ThreadOffsets {
            id: self.class(thread_class.ok_or(HeapError::Torn(THREAD))?)?.slot("tid")?.offset,
            carrier: carrier.transpose()?.map_or(0, |slot| slot.offset),
            running_id: self.place(RUNNING_ID).map_or(0, |offset| offset as u32),
            padding: 0,
        })
    }
}
