//! Tells from its stack why a thread sleeps.

use fjbpf_common::names::is_jdk_class;
use serde::Serialize;

use super::attribution::split;
use crate::event::{Frame, FrameKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    /// The JVM has stopped it: for a GC pause or another safepoint, or until there is room in the heap.
    Stopped,
    /// The same, because its own allocation found no room.
    NeedsHeap,
    Joining,
    Waiting(Cause),
}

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

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Io => "I/O",
            Self::Monitor => "monitor",
            Self::Park => "park",
            Self::Profiler => "fjbpf",
            Self::Other => "other",
        }
    }
}

/// Parts of the names of HotSpot's functions and stubs.
const STOPPED: [&str; 12] = [
    "Safepoint",
    "VMThread::execute",
    "CollectedHeap::",
    "Heap::",
    "CollectorPolicy::",
    "Allocator::",
    "GCLocker",
    "GC_locker",
    "ShenandoahPacer",
    "ShenandoahControl",
    "ShenandoahGenerationalControl",
    "ZDriver",
];
const MONITOR: [&str; 4] = ["ObjectMonitor::", "ObjectSynchronizer::", "monitorenter", "monitor_locking"];
const IO_PACKAGES: [&str; 5] = ["java.io.", "java.net.", "java.nio.", "sun.nio.", "java.lang.Process"];

pub fn why<'a>(leaf_to_root: impl Iterator<Item = &'a Frame> + Clone) -> Why {
    let in_the_jvm = |names: &[&str]| {
        let mut native = leaf_to_root.clone().take_while(|frame| !frame.kind.is_java());
        native.any(|frame| names.iter().any(|name| frame.name.contains(name)))
    };
    if in_the_jvm(&STOPPED) {
        return if in_the_jvm(&["llocat"]) { Why::NeedsHeap } else { Why::Stopped };
    }
    // Where the library has no symbols, the stub that called into it still has a name.
    if in_the_jvm(&["[libjvm.so]"]) && in_the_jvm(&["new_instance", "_array"]) {
        return Why::NeedsHeap;
    }
    // The JDK's frames above the code that called it.
    let java = leaf_to_root.clone().filter(|frame| frame.kind.is_java());
    let calls: Vec<_> =
        java.take_while(|frame| is_jdk_class(&frame.name) && split(frame).1 != "doExec").map(split).collect();
    let any = |test: fn(&str, &str) -> bool| calls.iter().any(|(class, method)| test(class, method));
    if any(is_join) {
        return Why::Joining;
    }
    let leaf_is =
        |test: fn(&str, &str) -> bool| calls.first().is_some_and(|(class, method)| test(class, method));
    Why::Waiting(if any(|class, method| class == "java.lang.Thread" && method.starts_with("sleep")) {
        Cause::Sleep
    } else if in_the_jvm(&MONITOR)
        || leaf_is(|class, method| class == "java.lang.Object" && method.starts_with("wait"))
    {
        Cause::Monitor
    } else if leaf_is(is_io) || any(|class, _| class.starts_with("sun.nio.ch.")) {
        Cause::Io
    } else if leaf_is(|class, method| class.starts_with("fjbpf.agent.") && method == "nextChunk") {
        Cause::Profiler
    } else if leaf_is(|_, method| method == "park") {
        Cause::Park
    } else {
        Cause::Other
    })
}

fn is_io(class: &str, _: &str) -> bool {
    IO_PACKAGES.iter().any(|package| class.starts_with(package))
}

fn is_join(class: &str, method: &str) -> bool {
    match class {
        "java.util.concurrent.ForkJoinTask" => {
            method.contains("waitDone") || matches!(method, "doJoin" | "doInvoke" | "get")
        }
        "java.util.concurrent.ForkJoinPool" => method == "awaitJoin" || method.contains("Quiesce"),
        _ => false,
    }
}

/// Why a virtual thread kept its carrier while it slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    /// It holds a monitor, on a JDK before 24.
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
    leaf_to_root: impl Iterator<Item = &'a Frame> + Clone,
    monitors_pin: bool,
) -> Option<(Pin, Option<&'a Frame>)> {
    let is_mount = |frame: &&Frame| {
        frame.kind == FrameKind::Gap || frame.name.starts_with("jdk.internal.vm.Continuation.enter")
    };
    leaf_to_root.clone().find(|frame| frame.name == "jdk.internal.vm.Continuation.run")?;
    let mounted: Vec<_> =
        leaf_to_root.take_while(|frame| frame.name != "jdk.internal.vm.Continuation.run").collect();
    let own = &mounted[..mounted.iter().position(is_mount)?];
    let java = &own[own.iter().position(|frame| frame.kind.is_java()).unwrap_or(own.len())..];
    let initialiser =
        java.iter().find(|frame| frame.name.ends_with(".<clinit>")).map(|frame| (Pin::ClassInit, frame));
    let native = || {
        let below = java.iter().skip_while(|frame| frame.kind != FrameKind::Native);
        Some((Pin::NativeFrame, below.into_iter().find(|frame| frame.kind.is_java())?))
    };
    // The outermost, since it is held for longest.
    let monitor = || Some((Pin::Synchronized, java.iter().rfind(|frame| frame.locks && monitors_pin)?));
    Some(
        initialiser
            .or_else(native)
            .or_else(monitor)
            .map_or((Pin::BlockingCall, None), |(pin, frame)| (pin, Some(*frame))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::frames;

    #[test]
    fn a_sleep_is_explained_by_the_calls_above_the_users_code() {
        let park = "c.locks.LockSupport.park jdk.internal.misc.Unsafe.park !Parker::park";
        for (stack, expected) in [
            (format!("*A.compute c.ForkJoinTask.join c.ForkJoinTask.awaitDone {park}"), Why::Joining),
            (
                format!("*A.compute c.ForkJoinTask.awaitDone c.ForkJoinTask.doExec *B.compute {park}"),
                Why::Waiting(Cause::Park),
            ),
            (format!("*A.compute sun.nio.ch.NioSocketImpl.read {park}"), Why::Waiting(Cause::Io)),
            (format!("*A.compute java.io.PrintStream.println {park}"), Why::Waiting(Cause::Park)),
            ("*A.compute java.lang.Thread.sleep !JVM_Sleep".into(), Why::Waiting(Cause::Sleep)),
            (
                "*A.compute java.lang.Thread.sleep !JVM_Sleep !SafepointSynchronize::block".into(),
                Why::Stopped,
            ),
            ("*A.compute !_new_array_Java ![libjvm.so]".into(), Why::NeedsHeap),
            ("*A.compute !ObjectMonitor::enter".into(), Why::Waiting(Cause::Monitor)),
            ("!JavaCalls::call_helper !Heap::x *A.compute".into(), Why::Waiting(Cause::Other)),
        ] {
            assert_eq!(why(frames(&stack).iter().rev()), expected, "{stack}");
        }
    }
}
