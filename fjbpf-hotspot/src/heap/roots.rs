//! Finds where the program's objects hang: its classes' static fields, its threads, and their outermost frames' variables.

use fjbpf_common::frameworks::is_jdk_class;

use super::classes::{Class, NO_CLASS};
use super::objects::{Object, Reference};
use super::{Heap, HeapError, Result};
use crate::{HeapRegion, HotSpot, Memory, dotted};

const MAX_CLASSES: usize = 60_000;
/// Only so many of the oldest threads have their variables read, and so much of each stack. What lasts is in the first frames.
const STACKS: usize = 32;
const OUTERMOST: u64 = 8 << 10;
/// ZGC spreads its heap over this many times the addresses that it needs.
const ZGC_SPREAD: u64 = 16;
const POINTERS: std::ops::Range<u64> = 1 << 32..1 << 48;

/// None of these moves at a collection.
#[derive(Clone, Copy)]
pub enum Root {
    /// A class, and how many of its static fields are references.
    Statics { class: u64, count: u64 },
    /// A `JavaThread`'s object.
    Thread(u64),
    /// The same thread's variables.
    Locals(u64),
}

/// What refers to an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Referrer {
    Static { class: u64, offset: u32 },
    Field { class: u64, offset: u32 },
    Thread,
    Local,
}

impl HotSpot {
    /// The JDK's own static fields are not among them. An object counts for the first that leads to it, so those with the best names come first.
    pub(super) fn roots(&self) -> Result<Vec<Root>> {
        let threads = self.java_threads().ok_or(HeapError::Torn("its threads"))?;
        let (rest, oldest) = threads.split_at(threads.len().saturating_sub(STACKS));
        let mut roots = self.heap()?.classes_with_statics()?;
        for (threads, root) in
            [(oldest, Root::Thread as fn(u64) -> Root), (oldest, Root::Locals), (rest, Root::Thread)]
        {
            roots.extend(threads.iter().rev().copied().map(root));
        }
        Ok(roots)
    }
}

impl<'a> Heap<'a> {
    /// Each class lists those that extend it.
    fn classes_with_statics(&self) -> Result<Vec<Root>> {
        let field = |name| self.vm_field(name);
        let (kind, loader) = (self.layout.class.layout_helper, self.layout.class.loader);
        let links = [field("Klass::_subklass")?, field("Klass::_next_sibling")?];
        let statics = field("InstanceKlass::_static_oop_field_count")?;
        let len = links.iter().chain([&kind, &loader, &statics]).map(|it| it.offset.saturating_add(8)).max();
        let boot = self.boot_loader();
        let (mut roots, mut unread) = (Vec::new(), vec![self.object_class().ok_or(NO_CLASS)?]);
        for _ in 0..MAX_CLASSES {
            let Some(class) = unread.pop() else { break };
            // It may just have been unloaded.
            let Some(copy) = len.and_then(|len| self.bytes(class, len)) else { continue };
            unread.extend(links.iter().filter_map(|link| link.get(&copy)).filter(|next| *next != 0));
            let is_programs = kind.get_signed(&copy) > Some(0) && loader.get(&copy) != boot;
            let count = statics.get(&copy).filter(|count| *count > 0 && is_programs);
            roots.extend(count.map(|count| Root::Statics { class, count }));
        }
        Ok(roots)
    }

    /// The addresses of the objects that it refers to.
    pub(super) fn held_by(&'a self, root: Root) -> Result<Vec<(Referrer, u64)>> {
        match root {
            // The JDK's hidden classes have loaders' lists of their own.
            Root::Statics { class, .. }
                if self.class_name(class).is_none_or(|it| is_jdk_class(&dotted(&it))) =>
            {
                Ok(Vec::new())
            }
            Root::Statics { class, count } => {
                // They follow the fields that every `Class` has, with the references first.
                let (mirror, width) = (self.mirror(class)?, u64::from(self.layout.references.width));
                let first = mirror.size()?;
                let held = |offset: u64| {
                    let referrer = Referrer::Static { class, offset: offset as u32 };
                    Ok((referrer, self.target(mirror.reference_at(offset)?)?))
                };
                (0..count.min(1024)).map(|index| held(first + index * width)).collect()
            }
            Root::Thread(thread) => Ok(vec![(Referrer::Thread, self.living_thread(thread)?.address)]),
            Root::Locals(thread) => {
                Ok(self.locals(thread)?.iter().map(|it| (Referrer::Local, it.address)).collect())
            }
        }
    }

    /// Whatever looks like a reference is taken for one. A dead variable may then lead to garbage, but that does not grow.
    fn locals(&'a self, thread: u64) -> Result<Vec<Object<'a>>> {
        let any_object = self.identity(self.living_thread(thread)?.address);
        let region = match self.jvm.heap_region_in_memory() {
            Some(HeapRegion::Within(reserved)) => reserved,
            _ => {
                let spread = self.jvm.limit("MaxHeapSize").unwrap_or(0).saturating_mul(ZGC_SPREAD);
                any_object.saturating_sub(spread)..any_object.saturating_add(spread)
            }
        };
        let frames =
            self.jvm.stack_of(thread).and_then(|it| self.words(it.end.checked_sub(OUTERMOST)?, OUTERMOST));
        let words = frames.ok_or(HeapError::Torn("a stack"))?;
        // Compiled code may keep a reference compressed. The halves of a pointer are none, and would lead to pages that were never used.
        let halves = words
            .iter()
            .filter(|it| self.layout.references.width == 4 && !POINTERS.contains(it))
            .flat_map(|it| [it >> 32, it & 0xffff_ffff]);
        let expanded = halves.filter_map(|half| self.target(Reference(half)).ok());
        let mut candidates: Vec<_> =
            expanded.chain(words.iter().copied()).filter(|it| region.contains(&self.identity(*it))).collect();
        candidates.sort_unstable();
        candidates.dedup();
        let objects = candidates.into_iter().filter_map(|it| self.object_on_stack(it).ok()?);
        // The nodes and arrays of the JDK's collections are weighed with those. On a stack they are often ones that have been replaced.
        let is_part = |class: &Class| {
            class.name.starts_with("[Ljava/")
                || !class.is_programs && class.references.iter().any(|it| it.is_link)
        };
        let mut objects: Vec<_> =
            objects.filter(|it| it.class.is_a("java/lang/Object") && !is_part(&it.class)).collect();
        // The program's own come first, so that their fields give names to the rest.
        objects.sort_by_key(|it| !it.class.is_programs);
        Ok(objects)
    }
}
