//! The JVM's list of its Java threads, and what class of thread each is.
//!
//! The class is in the header of the thread's object, which the collector may move at any moment. So an answer
//! counts only if it leads up to `java.lang.Thread`.

use std::ops::Range;

use super::layout::{ThreadFields, ThreadList};
use super::{HotSpot, methods};
use crate::process::Memory;

/// More than the kernel's default limit on mappings allows a process.
const MAX_THREADS: u64 = 1 << 16;
const MAX_ANCESTORS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadKind {
    /// A `ForkJoinWorkerThread` that runs the program's tasks.
    Worker,
    /// One that runs virtual threads.
    Carrier,
    Other,
}

/// The first of these among a class and its ancestors decides.
const KINDS: [(&str, ThreadKind); 4] = [
    ("jdk/internal/misc/CarrierThread", ThreadKind::Carrier),
    ("java/lang/VirtualThread", ThreadKind::Carrier),
    ("java/util/concurrent/ForkJoinWorkerThread", ThreadKind::Worker),
    ("java/lang/Thread", ThreadKind::Other),
];

/// How this JVM's flags have it store references and classes.
struct Encoding {
    has_coloured_references: bool,
    has_compact_headers: bool,
    /// The base and the shift of compressed class pointers.
    compression: Option<(u64, u32)>,
}

impl HotSpot {
    /// The address of each `JavaThread`. A thread that starts or ends meanwhile may be missed.
    pub fn java_threads(&self) -> Option<Vec<u64>> {
        let memory = &self.memory;
        match &self.layout.threads.as_ref()?.list {
            ThreadList::Linked { first, next } => {
                let chain = std::iter::successors(first.read(memory, 0), |thread| next.read(memory, *thread));
                Some(chain.take_while(|thread| *thread != 0).take(MAX_THREADS as usize).collect())
            }
            ThreadList::Array { list, len, items } => {
                let list = list.read(memory, 0)?;
                memory.words(items.read(memory, list)?, 8 * len.read(memory, list)?.min(MAX_THREADS))
            }
        }
    }

    pub fn stack_of(&self, java_thread: u64) -> Option<Range<u64>> {
        let fields = self.layout.threads.as_ref()?;
        let base = fields.stack_base.read(&self.memory, java_thread)?;
        Some(base.checked_sub(fields.stack_size.read(&self.memory, java_thread)?)?..base)
    }

    /// The kinds of those threads whose objects could be read.
    pub fn thread_kinds(&self) -> Option<Vec<ThreadKind>> {
        let fields = self.layout.threads.as_ref()?;
        let is_on = |flag| self.flag(flag) == Some(true);
        let compression =
            fields.class_base.read(&self.memory, 0).zip(fields.class_shift.read(&self.memory, 0));
        let encoding = Encoding {
            // From JDK 24 on there is no such flag, and ZGC is always generational.
            has_coloured_references: is_on("UseZGC")
                && self.flag("ZGenerational").unwrap_or(self.feature_version() >= 24),
            has_compact_headers: is_on("UseCompactObjectHeaders"),
            compression: compression
                .filter(|_| self.flag("UseCompressedClassPointers") != Some(false))
                .map(|(base, shift)| (base, shift as u32)),
        };
        let mut by_class = rustc_hash::FxHashMap::default();
        let kind = |thread: u64| {
            fields.objects.iter().find_map(|field| {
                let class = self.class_of(field.read(&self.memory, thread)?, fields, &encoding)?;
                *by_class.entry(class).or_insert_with(|| self.kind_of(class))
            })
        };
        Some(self.java_threads()?.into_iter().filter_map(kind).collect())
    }

    fn class_of(&self, held: u64, fields: &ThreadFields, encoding: &Encoding) -> Option<u64> {
        let mut object = if fields.are_handles { self.memory.word(held)? } else { held };
        if encoding.has_coloured_references {
            // One of bits 12 to 15 is set, and the address starts at the bit above it.
            object = object.checked_shr(13 + (object >> 12 & 0xf).trailing_zeros())?;
        }
        let in_header = object.checked_add(fields.class)?;
        let Some((base, shift)) = encoding.compression else { return self.memory.word(in_header) };
        let compressed = match encoding.has_compact_headers {
            true => self.memory.word(object)? >> 42,
            false => self.memory.number(in_header, 4)?,
        };
        base.checked_add(compressed.checked_shl(shift)?)
    }

    fn kind_of(&self, class: u64) -> Option<ThreadKind> {
        let fields = &self.layout.method;
        let ancestors =
            std::iter::successors(Some(class), |class| fields.class_parent.read(&self.memory, *class));
        ancestors.take(MAX_ANCESTORS).find_map(|class| {
            let name =
                methods::symbol(&self.memory, &self.layout, fields.class_name.read(&self.memory, class)?)?;
            KINDS.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind)
        })
    }
}
