//! Finds the object that a sleeping platform thread waits for: a monitor's, or the one that it gave to `park`.

use super::objects::Object;
use super::{Heap, HeapError, Result};
use crate::{Memory, dotted};

/// The monitor that a thread is entering, and the one on which it has called `wait`.
const MONITORS: [&str; 2] = [
    "JavaThread::_current_pending_monitor|Thread::_current_pending_monitor",
    "JavaThread::_current_waiting_monitor|Thread::_current_waiting_monitor",
];
/// From this JDK on, a monitor has a handle for its object.
const FIRST_JDK_WITH_MONITOR_HANDLES: u32 = 16;
const NO_MONITOR: HeapError = HeapError::Torn("a monitor");

impl<'a> Heap<'a> {
    /// The class of what a `JavaThread` waits for, as the program knows it. `None` if it waits for no object.
    pub fn awaited_class(&'a self, java_thread: u64) -> Result<Option<String>> {
        self.steady(|| {
            if let Some(locked) = self.awaited_monitor(java_thread)? {
                return self.name_of_locked(&locked).map(Some);
            }
            let blocker = self.thread_object(java_thread)?.any("parkBlocker")?;
            Ok(blocker.map(|blocker| dotted(outer_class(&blocker.class.name))))
        })
    }

    fn place(&self, names: &str) -> Result<u64> {
        self.jvm.tables.place(names).map_err(|error| HeapError::Unknown(error.to_string()))
    }

    fn awaited_monitor(&'a self, java_thread: u64) -> Result<Option<Object<'a>>> {
        let field = |holder: u64, names| self.word(holder.wrapping_add(self.place(names)?)).ok_or(NO_MONITOR);
        for names in MONITORS {
            if let monitor @ 1.. = field(java_thread, names)? {
                let is_handle = self.jvm.layout.feature_version >= FIRST_JDK_WITH_MONITOR_HANDLES;
                return self.root(field(monitor, "ObjectMonitor::_object")?, is_handle);
            }
        }
        Ok(None)
    }

    /// A static synchronized method locks its class's `Class` object, which is named as in source code.
    fn name_of_locked(&self, object: &Object) -> Result<String> {
        if object.class.name != "java/lang/Class" {
            return Ok(dotted(&object.class.name));
        }
        let offset = self.number(self.place("java_lang_Class::_klass_offset")?, 4).ok_or(NO_MONITOR)?;
        let class = self.class(self.word(object.address.wrapping_add(offset)).ok_or(NO_MONITOR)?)?;
        Ok(format!("{}.class", dotted(&class.name)))
    }
}

/// The JDK's synchronisers park on an object of an inner class, as `ReentrantLock$NonfairSync`.
fn outer_class(name: &str) -> &str {
    match name.split_once('$') {
        Some((_, "ConditionObject")) if name.starts_with("java/") => "java/util/concurrent/locks/Condition",
        Some((outer, _)) if name.starts_with("java/") => outer,
        _ => name,
    }
}
