//! Finds what a sleeping thread waits for: a monitor, the object that it gave to `park`, or a class's initialiser.

use rustc_hash::FxHashMap;

use super::continuations::UnmountedState;
use super::layout::Header;
use super::objects::{Object, Reference};
use super::threads::THREAD;
use super::{Heap, HeapError, Result};
use crate::{Memory, dotted};

/// The monitor that a thread is entering, and the one on which it has called `wait`.
const ENTERING: &str = "JavaThread::_current_pending_monitor|Thread::_current_pending_monitor";
const WAITING: &str = "JavaThread::_current_waiting_monitor|Thread::_current_waiting_monitor";
pub(super) const INITIALISING_THREAD: &str = "InstanceKlass::_init_thread";
pub(super) const MONITORS_OBJECT: &str = "ObjectMonitor::_object";
pub(super) const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
/// From this JDK on, a monitor has a handle for its object.
const FIRST_JDK_WITH_MONITOR_HANDLES: u32 = 16;
/// In the record of an unmounted thread's wait at a monitor, which the JVM does not describe: the index of the word that has a
/// handle for the thread. The monitor's address comes next.
const WAITERS_THREAD: usize = 3;
/// The JVM's own frames, from a thread's last Java frame to its wait for a class, take up less than this.
const RUNTIME_FRAMES: u64 = 4096;
/// What `Thread.getState()` calls `RUNNABLE`, as it does a thread that waits inside the JVM.
const RUNNABLE: i64 = 5;
const BEING_INITIALISED: u64 = 3;
const NO_MONITOR: HeapError = HeapError::Torn("a monitor");

/// Something that one thread can hold while others wait.
pub(super) enum Lock<'a> {
    /// The address of the JVM's record, and the object that it belongs to.
    Monitor(u64, Object<'a>),
    /// The state of a lock of `java.util.concurrent`, or of one that is built on it, and the reference that led to it.
    Synchronizer(Object<'a>, Reference),
    /// The address of the class.
    Initialiser(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockKind {
    Monitor,
    Synchronizer,
    Initialiser,
}

impl Lock<'_> {
    /// Tells it from any other in one reading.
    pub fn address(&self) -> u64 {
        match self {
            Self::Monitor(address, _) | Self::Initialiser(address) => *address,
            Self::Synchronizer(object, _) => object.address,
        }
    }

    pub fn is(&self, other: Option<Lock>) -> bool {
        other.is_some_and(|other| other.address() == self.address())
    }

    pub fn kind(&self) -> LockKind {
        match self {
            Self::Monitor(..) => LockKind::Monitor,
            Self::Synchronizer(..) => LockKind::Synchronizer,
            Self::Initialiser(_) => LockKind::Initialiser,
        }
    }
}

impl<'a> Heap<'a> {
    /// The class of what a `JavaThread` waits for, as the program knows it. `None` if it waits for no object.
    pub fn awaited_class(&'a self, java_thread: u64) -> Result<Option<String>> {
        self.steady(|| {
            for field in [ENTERING, WAITING] {
                if let Some(monitor) = self.monitor(self.field(java_thread, field)?)? {
                    return self.class_of_lock(&monitor).map(Some);
                }
            }
            let blocker = self.running_thread(java_thread)?.any("parkBlocker")?;
            Ok(blocker.map(|blocker| dotted(outer_class(&blocker.class.name))))
        })
    }

    /// The lock that a `JavaThread` is asleep for.
    pub(super) fn awaited_lock(&'a self, java_thread: u64) -> Result<Option<Lock<'a>>> {
        if !self.is_blocked(java_thread)? {
            return Ok(None);
        } else if let Some(monitor) = self.monitor(self.field(java_thread, ENTERING)?)? {
            return Ok(Some(monitor));
        }
        let thread = self.running_thread(java_thread)?;
        match thread.any("parkBlocker")? {
            Some(blocker) => as_lock(&thread, blocker),
            None if status(&self.thread_object(java_thread)?)? == RUNNABLE => {
                self.awaited_initialiser(java_thread)
            }
            None => Ok(None),
        }
    }

    /// The platform thread that a `JavaThread` has called `join` on. That waits on the thread's own monitor.
    pub(super) fn joined_thread(&'a self, java_thread: u64) -> Result<Option<Object<'a>>> {
        Ok(match self.monitor(self.field(java_thread, WAITING)?)? {
            // A thread of the program's own class may also wait on itself for work.
            Some(Lock::Monitor(_, object)) if object.class.is_a(THREAD) => {
                (object.number("eetop")?.cast_unsigned() != java_thread).then_some(object)
            }
            _ => None,
        })
    }

    /// The lock that a virtual thread has left its carrier for.
    pub(super) fn awaited_lock_of_unmounted(&'a self, thread: &Object<'a>) -> Result<Option<Lock<'a>>> {
        match self.states()?.of(thread)? {
            Some(UnmountedState::Waiting) => {
                thread.any("parkBlocker")?.map_or(Ok(None), |blocker| as_lock(thread, blocker))
            }
            Some(UnmountedState::Blocked) if thread.class.has("objectWaiter") => {
                let record = self
                    .words(thread.number("objectWaiter")?.cast_unsigned(), 8 * (WAITERS_THREAD as u64 + 2));
                let Some(&[.., handle, monitor]) = record.as_deref() else { return Err(NO_MONITOR) };
                let is_its_own =
                    self.root(handle, true)?.is_some_and(|waiter| waiter.address == thread.address);
                if is_its_own { self.monitor(monitor) } else { Err(NO_MONITOR) }
            }
            _ => Ok(None),
        }
    }

    fn monitor(&'a self, address: u64) -> Result<Option<Lock<'a>>> {
        if address == 0 {
            return Ok(None);
        }
        let is_handle = self.jvm.layout.feature_version >= FIRST_JDK_WITH_MONITOR_HANDLES;
        let object = self.root(self.field(address, MONITORS_OBJECT)?, is_handle)?;
        Ok(Some(Lock::Monitor(address, object.ok_or(NO_MONITOR)?)))
    }

    /// The JVM notes nowhere which class a thread waits for, but its own frames on that thread's stack point to it.
    fn awaited_initialiser(&'a self, java_thread: u64) -> Result<Option<Lock<'a>>> {
        let (sp, stack) = (self.anchor(java_thread)?.sp, self.jvm.stack_of(java_thread).unwrap_or_default());
        let classes = match self.layout.header {
            Header::Compressed { base, shift } | Header::Compact { base, shift } => {
                base.max(1 << 20)..base.saturating_add(1 << (32 + shift.min(3)))
            }
            Header::Wide => 1 << 20..1 << 47,
        };
        let mut counts = FxHashMap::<u64, u32>::default();
        for word in self.words(sp.saturating_sub(RUNTIME_FRAMES), RUNTIME_FRAMES).unwrap_or_default() {
            if word.is_multiple_of(8) && classes.contains(&word) && !stack.contains(&word) {
                *counts.entry(word).or_default() += 1;
            }
        }
        // JDK 21 has numbered the states in two ways, but it clears the thread when a class is done.
        let is_under_way = |class: u64| {
            let thread = self.field(class, INITIALISING_THREAD).unwrap_or(0);
            ![0, java_thread].contains(&thread)
                && (self.jvm.layout.feature_version == 21
                    || self.field(class, "InstanceKlass::_init_state") == Ok(BEING_INITIALISED))
                && self.living_thread(thread).is_ok()
                && self.class(class).is_ok()
        };
        let found = counts
            .into_iter()
            .filter(|(class, _)| is_under_way(*class))
            .max_by_key(|(class, count)| (*count, *class));
        Ok(found.map(|(class, _)| Lock::Initialiser(class)))
    }

    /// As the program knows it. A static synchronized method locks its class's `Class` object, which is named as in source code.
    pub(super) fn class_of_lock(&self, lock: &Lock) -> Result<String> {
        match lock {
            Lock::Monitor(_, object) if object.class.name == "java/lang/Class" => {
                let offset =
                    self.number(self.place("java_lang_Class::_klass_offset")?, 4).ok_or(NO_MONITOR)?;
                let class = self.class(self.word(object.address.wrapping_add(offset)).ok_or(NO_MONITOR)?)?;
                Ok(format!("{}.class", dotted(&class.name)))
            }
            Lock::Monitor(_, object) => Ok(dotted(&object.class.name)),
            Lock::Synchronizer(object, _) => Ok(dotted(outer_class(&object.class.name))),
            Lock::Initialiser(class) => Ok(dotted(&self.class(*class)?.name)),
        }
    }
}

/// Semaphores and latches are built as locks are, but nobody holds them.
fn as_lock<'a>(thread: &Object, blocker: Object<'a>) -> Result<Option<Lock<'a>>> {
    let name = outer_class(&blocker.class.name);
    let is_lock = name == "java/util/concurrent/locks/StampedLock"
        || blocker.class.is_a(OWNABLE)
            && !["java/util/concurrent/Semaphore", "java/util/concurrent/CountDownLatch"].contains(&name);
    Ok(is_lock.then_some(Lock::Synchronizer(blocker, thread.reference("parkBlocker")?)))
}

fn status(thread: &Object) -> Result<i64> {
    if thread.class.has("threadStatus") {
        return thread.number("threadStatus");
    }
    thread.object("holder", "java/lang/Thread$FieldHolder")?.number("threadStatus")
}

/// The JDK's synchronisers park on an object of an inner class, as `ReentrantLock$NonfairSync`.
fn outer_class(name: &str) -> &str {
    match name.split_once('$') {
        Some((_, "ConditionObject")) if name.starts_with("java/") => "java/util/concurrent/locks/Condition",
        Some((outer, _)) if name.starts_with("java/") => outer,
        _ => name,
    }
}
