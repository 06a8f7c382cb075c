//! Tells from its name what a frame means: a pool's own code, a join, a lock, an idle wait and so on.
//!
//! All such knowledge is in `table.rs`, and that of executors' objects in `executors.rs`. A method is classified once, when it is interned, and the rules elsewhere
//! look only at its [`Meaning`].

mod executors;
mod meaning;
mod table;

pub use executors::{Counted, ExecutorKind, Hooked, is_part_of_an_executor};
pub use meaning::Meaning;

/// Every fork/join task extends this class.
pub const TASK_CLASS: &str = "java.util.concurrent.ForkJoinTask";
/// On a later JDK, what cannot be checked as it is read is confirmed first, or else left out.
pub const NEWEST_TESTED_JDK: u32 = 27;
/// From this JDK on, a virtual thread that holds a monitor can leave its carrier.
pub const FIRST_JDK_WITH_UNPINNED_MONITORS: u32 = 24;

/// These stand on top of the stack of a thread that slept in a page fault: for a page to be read, or for anything else.
pub const PAGE_READ: &str = "[page fault, reading]";
pub const PAGE_FAULT: &str = "[page fault]";
/// One of these stands on top of the stack of a virtual thread that has no carrier.
pub const UNMOUNTED: &str = "[unmounted]";
pub const UNMOUNTED_AT_MONITOR: &str = "[unmounted at a monitor]";
pub const AWAITING_CARRIER: &str = "[waiting for a carrier]";
/// In wall-clock time, these stand on top of a thread that was runnable, and of one that the JVM had stopped.
pub const AWAITING_CPU: &str = "[waiting for a CPU]";
pub const STOPPED: &str = "[stopped by the JVM]";
/// Stands between the stack that submitted a task and the one that runs it.
pub const SUBMITTED: &str = "[submitted]";

/// Whether a dotted class name belongs to the JDK rather than to the user's program.
pub fn is_jdk_class(name: &str) -> bool {
    table::JDK_PACKAGES.iter().any(|package| name.starts_with(package))
}

impl Meaning {
    /// For a Java method, named as `java.util.HashMap.put`.
    pub fn of_java(name: &str) -> Self {
        let (class, method) = class_and_method(name);
        let (base, jdk_rows) = if is_jdk_class(name) {
            (Self::JDK | Self::FRAMEWORK, table::JDK)
        } else {
            (Self::empty(), &[][..])
        };
        let matching = jdk_rows.iter().chain(table::LIBRARIES).filter(|(_, classes, methods)| {
            matches(classes, class) && methods.iter().any(|pattern| matches(pattern, method))
        });
        matching.fold(base, |all, (meaning, ..)| all | *meaning)
    }

    /// For a demangled native function, a stub of the JVM's or a kernel function.
    pub fn of_native(name: &str) -> Self {
        // The C library has several names for each call, such as `__GI___poll` for `poll`.
        let name = name.trim_start_matches("__GI_").trim_start_matches("__libc_").trim_start_matches('_');
        let matching = table::NATIVE
            .iter()
            .filter(|(_, patterns)| patterns.iter().any(|pattern| matches(pattern, name)));
        matching.fold(Self::empty(), |all, (meaning, _)| all | *meaning)
    }
}

/// Splits `java.util.HashMap.put` at its last dot.
pub fn class_and_method(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

/// The patterns are explained at the head of the table.
fn matches(pattern: &str, name: &str) -> bool {
    if let Some(excluded) = pattern.strip_prefix('!') {
        return name != excluded;
    }
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (false, false) => name == text,
        (false, true) => name.starts_with(text),
        (true, false) => name.ends_with(text),
        (true, true) => name.contains(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jdks_rows_do_not_apply_to_a_users_method_of_the_same_name() {
        assert!(Meaning::of_java("jdk.internal.misc.Unsafe.park").contains(Meaning::PARK | Meaning::JDK));
        for name in ["com.acme.Car.park", "com.acme.Index.scan", "com.acme.MyBlockingQueue.take"] {
            assert_eq!(Meaning::of_java(name), Meaning::empty(), "{name}");
        }
    }

    #[test]
    fn a_tasks_constructor_is_not_the_pools_code() {
        let is_pools = |method| Meaning::of_java(method).contains(Meaning::POOL);
        assert!(is_pools("java.util.concurrent.ForkJoinTask.fork"));
        assert!(!is_pools("java.util.concurrent.ForkJoinTask.<init>"));
    }

    #[test]
    fn a_call_of_the_c_library_is_known_by_each_of_its_names() {
        for name in ["poll", "__poll", "__GI___poll", "__libc_accept"] {
            assert!(Meaning::of_native(name).contains(Meaning::POLL), "{name}");
        }
        assert!(!Meaning::of_native("SafepointMechanism::poll").contains(Meaning::POLL));
    }
}
