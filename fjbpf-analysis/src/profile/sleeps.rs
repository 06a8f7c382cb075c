//! Tells from its stack why a thread sleeps.

use fjbpf_common::frameworks::Meaning as M;
use fjbpf_model::event::FrameKind;
use serde::Serialize;

use super::stacks::Classified;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    /// The JVM has stopped it: for a GC pause or another safepoint, or until there is room in the heap.
    Stopped,
    /// The same, because its own allocation found no room.
    NeedsHeap,
    /// For a fork/join task to end.
    Joining(Wait),
    Waiting(Wait),
}

impl Why {
    pub fn wait(self) -> Option<Wait> {
        if let Self::Waiting(wait) | Self::Joining(wait) = self { Some(wait) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Wait {
    pub cause: Cause,
    pub kind: WaitKind,
    /// For work to come or a connection to accept, which holds nothing up.
    pub idle: bool,
    pub page_fault: bool,
    /// The thread is a virtual one that has no carrier.
    #[serde(rename = "virtual")]
    pub is_virtual: bool,
    /// That thread waits only for a carrier.
    pub runnable: bool,
}

/// A way of waiting at one line of the user's code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub place: Option<String>,
    pub wait: Wait,
}

/// What the thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    Lock,
    /// In `Object.wait`, or at a condition, a latch or a barrier.
    Condition,
    Permit,
    /// For a future, a task, a thread or a process to end.
    Future,
    Queue,
    /// For another thread to load or initialise a class.
    ClassInit,
    Sleep,
    Io,
    /// On a lock of the JVM's own, or for the kernel to give it memory.
    Vm,
    Other,
}

impl WaitKind {
    /// Whether one thread holds what the others wait for.
    pub fn can_be_held(self) -> bool {
        matches!(self, Self::Lock | Self::ClassInit)
    }

    /// The name that tables give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClassInit => "class init",
            Self::Io => "I/O",
            Self::Vm => "JVM",
            other => other.key(),
        }
    }

    /// The name that the JSON and the metrics give it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Condition => "condition",
            Self::Permit => "permit",
            Self::Future => "future",
            Self::Queue => "queue",
            Self::ClassInit => "class_init",
            Self::Sleep => "sleep",
            Self::Io => "io",
            Self::Vm => "vm",
            Self::Other => "other",
        }
    }
}

impl Serialize for WaitKind {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.key())
    }
}

/// The means by which it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Sleep,
    Io,
    /// Entering one, or in `Object.wait`.
    Monitor,
    Park,
    /// Held back under `--exact`, until fjbpf has caught up with the task log.
    Profiler,
    /// A page fault, a lock of the JVM's or of a native library's, or a sleep whose stack was not taken.
    Other,
}

impl Wait {
    pub fn name(self) -> &'static str {
        match self.kind {
            _ if self.runnable => "carrier",
            _ if self.idle => "idle",
            _ if self.cause == Cause::Profiler => "fjbpf",
            WaitKind::Io if self.page_fault => "I/O, page fault",
            WaitKind::Vm if self.page_fault => "JVM, page fault",
            WaitKind::Other if self.cause == Cause::Park => "park",
            kind => kind.name(),
        }
    }
}

/// What the frames at the top of a sleeping thread's stack mean. They tell what it waits for.
///
/// ```text
///   __futex_wait             native   the frames above the last Java one
///   Parker::park             native
///   Unsafe.park              calls    the JDK's frames above the code that called it; this one is the innermost
///   LockSupport.park         calls
///   ReentrantLock.lock       calls    the outermost
///   Account.transfer
/// ```
#[derive(Default)]
struct Top {
    /// `None` if the leaf is a Java frame.
    native: Option<M>,
    /// Empty if the last Java frame is not the JDK's.
    calls: M,
    innermost: M,
    outermost: M,
}

impl Top {
    fn of<'a>(leaf_to_root: impl Iterator<Item = &'a Classified> + Clone) -> Self {
        let native = leaf_to_root.clone().take_while(|frame| !frame.kind.is_java());
        let mut top = Self { native: native.map(Classified::meaning).reduce(M::union), ..Self::default() };
        let java = leaf_to_root.filter(|frame| frame.kind.is_java());
        for call in java.take_while(|frame| frame.is(M::JDK) && !frame.is(M::EXECUTION)) {
            if top.calls.is_empty() {
                top.innermost = call.meaning();
            }
            top.calls |= call.meaning();
            top.outermost = call.meaning();
        }
        top
    }

    fn in_native(&self, any_of: M) -> bool {
        self.native.is_some_and(|native| native.intersects(any_of))
    }

    fn in_call(&self, any_of: M) -> bool {
        self.calls.intersects(any_of)
    }

    fn takes_lock(&self) -> bool {
        self.in_native(M::VM_MONITOR) && !self.innermost.contains(M::OBJECT_WAIT)
            || self.in_call(M::LOCK)
            || self.outermost.contains(M::ACQUIRE)
    }

    fn cause(&self) -> Cause {
        if self.in_native(M::PAGE_READ) {
            Cause::Io
        } else if self.in_native(M::PAGE_FAULT) || self.native.is_none() {
            // Java code itself makes no system call, so with nothing above it that is a page fault too.
            Cause::Other
        } else if self.in_call(M::SLEEP) {
            Cause::Sleep
        } else if self.in_native(M::VM_MONITOR) || self.innermost.contains(M::OBJECT_WAIT) {
            Cause::Monitor
        } else if self.innermost.contains(M::PROFILER_WAIT) {
            Cause::Profiler
        } else if self.innermost.contains(M::PARK) {
            // A virtual thread that cannot unmount parks its carrier until the socket is ready.
            if self.in_call(M::SOCKET) && !self.takes_lock() { Cause::Io } else { Cause::Park }
        } else if self.in_native(M::VM_RUNTIME | M::VM_CLASS_INIT) {
            Cause::Other
        } else if self.innermost.contains(M::IO) || self.in_native(M::POLL) {
            Cause::Io
        } else {
            Cause::Other
        }
    }

    fn kind(&self, cause: Cause) -> WaitKind {
        match cause {
            Cause::Sleep => WaitKind::Sleep,
            Cause::Io => WaitKind::Io,
            Cause::Profiler => WaitKind::Other,
            _ if self.in_native(M::PAGE_FAULT) => WaitKind::Vm,
            _ if self.in_native(M::VM_CLASS_INIT) => WaitKind::ClassInit,
            Cause::Monitor if self.innermost.contains(M::LOAD_CLASS) => WaitKind::ClassInit,
            Cause::Other if self.in_native(M::VM_RUNTIME) => WaitKind::Vm,
            Cause::Other => WaitKind::Other,
            _ if self.takes_lock() => WaitKind::Lock,
            _ if self.in_call(M::FUTURE | M::JOIN) => WaitKind::Future,
            _ if self.in_call(M::QUEUE) => WaitKind::Queue,
            _ if self.in_call(M::PERMIT) => WaitKind::Permit,
            Cause::Monitor => WaitKind::Condition,
            _ if self.in_call(M::CONDITION) => WaitKind::Condition,
            _ if self.outermost.contains(M::TIMED_PARK) => WaitKind::Sleep,
            Cause::Park => WaitKind::Other,
        }
    }

    /// The JDK also polls for a read or a connect with a timeout. That is left out, since somebody is waiting for it.
    /// So is a select `in_task`, which is how some clients wait for a reply.
    fn awaits_connection_or_event(&self, in_task: bool) -> bool {
        self.in_call(M::ACCEPT)
            || self.in_call(M::SELECT) && !in_task
            || self.calls.is_empty() && self.in_native(M::EVENT_LOOP) && self.in_native(M::POLL)
    }
}

/// With `in_task` no wait is idle, since the thread has work.
pub fn why<'a>(leaf_to_root: impl Iterator<Item = &'a Classified> + Clone, in_task: bool) -> Why {
    let top = Top::of(leaf_to_root.clone());
    let page_fault = top.in_native(M::PAGE_FAULT);
    if top.in_native(M::VM_STOP) && !page_fault {
        return if top.in_native(M::VM_ALLOCATION) { Why::NeedsHeap } else { Why::Stopped };
    }
    // Where the library has no symbols, the stub that called into it still has a name.
    if top.in_native(M::VM_UNNAMED) && top.in_native(M::ALLOCATION_STUB) && !page_fault {
        return Why::NeedsHeap;
    }
    let (is_virtual, runnable) = (top.in_native(M::UNMOUNTED), top.in_native(M::RUNNABLE));
    if runnable {
        let (cause, kind) = (Cause::Other, WaitKind::Queue);
        return Why::Waiting(Wait { cause, kind, idle: false, page_fault, is_virtual, runnable });
    }
    let cause = top.cause();
    let kind = top.kind(cause);
    let may_be_users =
        |frame: &Classified| frame.kind == FrameKind::Gap || frame.kind.is_java() && !frame.is(M::JDK);
    let caller = leaf_to_root.clone().find(|frame| may_be_users(frame));
    let has = |any_of| leaf_to_root.clone().any(|frame| frame.is(any_of));
    let awaits_work = match kind {
        // Threads that accept on one socket take turns at its lock.
        WaitKind::Lock if top.in_call(M::ACCEPT) => true,
        // These hold up even a thread that is on its way to fetch work.
        WaitKind::Lock | WaitKind::ClassInit => false,
        // One of the JDK's own loops, as in a timer's thread or the finaliser.
        _ if caller.is_none() => !has(M::RUNS_TASKS) || has(M::IDLE | M::WORK_LOOP | M::SELECT | M::ACCEPT),
        WaitKind::Vm => false,
        WaitKind::Io if top.awaits_connection_or_event(has(M::RUNS_TASKS)) => true,
        _ => caller.is_some_and(|it| it.is(M::WORK_LOOP)) || has(M::IDLE),
    };
    let wait =
        Wait { cause, kind, idle: awaits_work && !in_task && !page_fault, page_fault, is_virtual, runnable };
    if top.in_call(M::JOIN) { Why::Joining(wait) } else { Why::Waiting(wait) }
}

/// What the JDK's frames above the code that called it mean.
pub fn calls<'a>(leaf_to_root: impl Iterator<Item = &'a Classified> + Clone) -> M {
    Top::of(leaf_to_root).calls
}

/// Whether a thread that is on a CPU is spinning for a lock, or going to sleep for one.
pub fn is_contending<'a>(leaf_to_root: impl Iterator<Item = &'a Classified> + Clone) -> bool {
    let top = Top::of(leaf_to_root);
    top.takes_lock() && (top.in_native(M::VM_MONITOR) || top.in_call(M::LOCK_QUEUE | M::PARK))
}

/// Why a virtual thread kept its carrier while it slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    /// The virtual thread holds a monitor, on a JDK before 24.
    Synchronized,
    ClassInit,
    NativeFrame,
    /// The call itself never lets go, as with a read from a file.
    BlockingCall,
}

impl Pin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Synchronized => "synchronized",
            Self::ClassInit => "class init",
            Self::NativeFrame => "native frame",
            Self::BlockingCall => "blocking call",
        }
    }
}

/// If a virtual thread is mounted: the reason, and the frame that pins it where that is not the blocking call.
pub fn pin<'a>(
    leaf_to_root: impl Iterator<Item = &'a Classified> + Clone,
    wait: Wait,
    monitors_pin: bool,
) -> Option<(Pin, Option<&'a Classified>)> {
    // Nothing in the program could avoid these.
    if wait.kind == WaitKind::Vm || wait.cause == Cause::Profiler {
        return None;
    }
    leaf_to_root.clone().find(|frame| frame.is(M::MOUNT))?;
    let mounted: Vec<_> = leaf_to_root.take_while(|frame| !frame.is(M::MOUNT)).collect();
    let is_entry = |frame: &&Classified| frame.kind == FrameKind::Gap || frame.is(M::CONTINUATION_ENTRY);
    let own = &mounted[..mounted.iter().position(is_entry)?];
    let java = &own[own.iter().position(|frame| frame.kind.is_java()).unwrap_or(own.len())..];
    let initialiser =
        java.iter().find(|frame| frame.is(M::CLASS_INITIALISER)).map(|frame| (Pin::ClassInit, frame));
    let native = || {
        let below = java.iter().skip_while(|frame| frame.kind != FrameKind::Native);
        Some((Pin::NativeFrame, below.into_iter().find(|frame| frame.kind.is_java())?))
    };
    // The outermost, since it is held for longest.
    let monitor = || Some((Pin::Synchronized, java.iter().rfind(|frame| frame.locks && monitors_pin)?));
    let itself = if wait.kind == WaitKind::ClassInit { Pin::ClassInit } else { Pin::BlockingCall };
    Some(
        initialiser
            .or_else(native)
            .or_else(monitor)
            .map_or((itself, None), |(pin, frame)| (pin, Some(*frame))),
    )
}

#[cfg(test)]
mod tests {
    use fjbpf_common::frameworks::{PAGE_FAULT, PAGE_READ};
    use fjbpf_model::testing::frames;

    use super::*;
    use crate::profile::stacks::classify_all;

    fn explain(stack: &str, in_task: bool) -> String {
        let park = "c.locks.LockSupport.park jdk.internal.misc.Unsafe.park !Parker::park";
        let mut frames = frames(&stack.replace("PARK", park).replace("READ", "!x").replace("FAULT", "!x"));
        for (word, name) in [("READ", PAGE_READ), ("FAULT", PAGE_FAULT)] {
            if stack.ends_with(word) {
                frames.last_mut().unwrap().name = name.into();
            }
        }
        match why(classify_all(frames).iter().rev(), in_task) {
            Why::Waiting(wait) => format!("{:?} {}", wait.cause, wait.name()),
            Why::Joining(wait) => format!("joining {}", wait.name()),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_sleep_is_explained_by_the_calls_above_the_users_code() {
        for (stack, expected) in [
            ("c.ForkJoinTask.join c.ForkJoinTask.awaitDone PARK", "joining future"),
            ("c.ForkJoinTask.awaitDone c.ForkJoinTask.doExec *B.compute PARK", "Park park"),
            ("sun.nio.ch.NioSocketImpl.read PARK", "Io I/O"),
            ("sun.nio.ch.NioSocketImpl.read c.locks.ReentrantLock.lock PARK", "Park lock"),
            ("java.io.PrintStream.println c.locks.ReentrantLock$Sync.lock PARK", "Park lock"),
            ("java.lang.Thread.sleep !JVM_Sleep", "Sleep sleep"),
            ("java.lang.Thread.sleep !JVM_Sleep !SafepointSynchronize::block", "Stopped"),
            ("!_new_array_Java ![libjvm.so]", "NeedsHeap"),
            ("!ObjectMonitor::enter", "Monitor lock"),
            ("java.lang.Object.wait !ObjectMonitor::wait", "Monitor condition"),
            ("java.lang.Thread.join java.lang.Object.wait0 !ObjectMonitor::wait", "Monitor future"),
            ("c.CompletableFuture.join c.CompletableFuture$Signaller.block PARK", "Park future"),
            (
                "c.ArrayBlockingQueue.take c.locks.AbstractQueuedSynchronizer$ConditionObject.await PARK",
                "Park queue",
            ),
            ("c.ArrayBlockingQueue.take c.locks.ReentrantLock.lockInterruptibly PARK", "Park lock"),
            ("c.locks.AbstractQueuedSynchronizer.acquire PARK", "Park lock"),
            ("c.Phaser.arriveAndAwaitAdvance c.Phaser$QNode.block PARK", "Park condition"),
            ("c.Semaphore.acquire PARK", "Park permit"),
            ("c.CountDownLatch.await PARK", "Park condition"),
            ("!InstanceKlass::initialize_impl !ObjectMonitor::wait", "Monitor class init"),
            ("java.io.File.length !SharedRuntime::resolve_helper !Mutex::lock", "Other JVM"),
            ("java.nio.ByteBuffer.allocate FAULT", "Other JVM, page fault"),
            ("java.nio.ByteBuffer.allocate", "Other other"),
            ("jdk.internal.misc.Unsafe.getByte !Unsafe_GetByte READ", "Io I/O, page fault"),
            ("N.call !Heap::x N.callback !sem_wait", "Other other"),
        ] {
            assert_eq!(explain(&format!("*A.compute {stack}"), true), expected, "{stack}");
        }
    }

    #[test]
    fn a_thread_with_nothing_to_do_is_idle_unless_it_is_in_a_task() {
        for (stack, outside, in_task) in [
            ("io.netty.Native.epollWait !netty_epoll_native_epollWait !epoll_wait", "Io idle", "Io I/O"),
            ("M.loop sun.nio.ch.SelectorImpl.select sun.nio.ch.EPoll.wait !epoll_wait", "Io idle", "Io I/O"),
            ("M.loop java.net.ServerSocket.accept sun.nio.ch.Net.accept !__libc_accept", "Io idle", "Io I/O"),
            ("M.call sun.nio.ch.NioSocketImpl.read sun.nio.ch.Net.poll !__GI___poll", "Io I/O", "Io I/O"),
            (
                "java.util.TimerThread.mainLoop java.lang.Object.wait !ObjectMonitor::wait",
                "Monitor idle",
                "Monitor condition",
            ),
            ("kotlinx.coroutines.DefaultExecutor.run PARK", "Park idle", "Park park"),
            ("kotlinx.coroutines.DefaultExecutor.run M.resume PARK", "Park park", "Park park"),
            ("c.ThreadPoolExecutor.runWorker sun.nio.ch.SocketDispatcher.read0 !read", "Io I/O", "Io I/O"),
            (
                "c.ThreadPoolExecutor.runWorker M.call sun.nio.ch.SelectorImpl.select !epoll_wait",
                "Io I/O",
                "Io I/O",
            ),
            ("c.ThreadPoolExecutor.runWorker M.loop sun.nio.ch.Net.accept !accept", "Io idle", "Io I/O"),
            (
                "c.ThreadPoolExecutor.runWorker java.lang.ProcessHandleImpl.waitForProcessExit0 !waitpid",
                "Io idle",
                "Io I/O",
            ),
            ("M.loop java.net.ServerSocket.accept c.locks.ReentrantLock.lock PARK", "Park idle", "Park lock"),
            ("M.call Driver.query !PQexec !__poll", "Io I/O", "Io I/O"),
            (
                "c.ThreadPoolExecutor.getTask M$Queue.take c.LinkedBlockingQueue.take PARK",
                "Park idle",
                "Park queue",
            ),
            (
                "c.ThreadPoolExecutor.getTask c.locks.ReentrantLock.lockInterruptibly PARK",
                "Park lock",
                "Park lock",
            ),
        ] {
            assert_eq!([false, true].map(|it| explain(stack, it)), [outside, in_task], "{stack}");
        }
    }
}
