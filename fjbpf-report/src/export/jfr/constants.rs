//! Gives keys to the threads, stacks, methods, classes and strings that events refer to, and writes those that a chunk has used.
//!
//! A thing keeps its key from chunk to chunk, since the JDK's reader does not look at a key that the chunk before had too.

use std::collections::BTreeMap;
use std::hash::Hash;

use fjbpf_analysis::profile::{Profile, ThreadIndex};
use fjbpf_model::event::{Frame, FrameId, FrameKind, StackId};
use fjbpf_model::text::printable;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::types::Type;
use super::wire::{Bytes, Value};

const CONSTANTS: u64 = 1;
pub const RUNNABLE: u64 = 1;
/// Their keys are their places, as async-profiler's reader expects.
const FRAME_TYPES: [&str; 6] = ["Interpreted", "JIT compiled", "Inlined", "Native", "C++", "Kernel"];
const NO_LINE: u64 = u32::MAX as u64;
/// For native code, and for a recording that has no descriptors.
const NO_DESCRIPTOR: &str = "()V";
const PRIMITIVES: [(&str, char); 8] = [
    ("boolean", 'Z'),
    ("byte", 'B'),
    ("char", 'C'),
    ("short", 'S'),
    ("int", 'I'),
    ("long", 'J'),
    ("float", 'F'),
    ("double", 'D'),
];

/// Numbers things from 1.
struct Keys<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Keys<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> Keys<T> {
    fn of(&mut self, thing: T) -> u64 {
        self.0.insert_full(thing).0 as u64 + 1
    }
}

#[derive(Default)]
pub struct Constants {
    threads: Keys<ThreadIndex>,
    symbols: Keys<String>,
    /// By the keys of the class, the name and the descriptor. A class's key is that of its name.
    methods: Keys<[u64; 3]>,
    chunk: Chunk,
}

/// What the open chunk has used.
#[derive(Default)]
struct Chunk {
    /// Each type's entries.
    pools: BTreeMap<Type, (u64, Bytes)>,
    added: FxHashSet<(u64, u64)>,
    threads: IndexSet<ThreadIndex, FxBuildHasher>,
    frames: FxHashMap<FrameId, [u64; 4]>,
}

impl Chunk {
    /// Where to write the constant's fields, unless the chunk has it already.
    fn entry(&mut self, pool: Type, key: u64) -> Option<&mut Bytes> {
        if !self.added.insert((pool as u64, key)) {
            return None;
        }
        let (count, entries) = self.pools.entry(pool).or_default();
        *count += 1;
        entries.number(key);
        Some(entries)
    }

    fn add<'a>(&mut self, pool: Type, key: u64, fields: impl IntoIterator<Item = Value<'a>>) -> u64 {
        if let Some(entry) = self.entry(pool, key) {
            entry.values(fields);
        }
        key
    }
}

impl Constants {
    /// In bytes, of the open chunk's.
    pub fn size(&self) -> usize {
        self.chunk.pools.values().map(|(_, entries)| entries.0.len()).sum()
    }

    pub fn thread(&mut self, thread: ThreadIndex) -> u64 {
        self.chunk.threads.insert(thread);
        self.threads.of(thread)
    }

    fn symbol(&mut self, text: &str) -> u64 {
        self.chunk.add(Type::Symbol, self.symbols.of(text.into()), [Value::Text(Some(text))])
    }

    /// `name` is as in Java's source.
    pub fn class(&mut self, name: &str) -> u64 {
        let name = self.symbol(&internal_name(&printable(name)));
        let (loader, package, modifiers) = (0, 0, 0);
        self.chunk.add(Type::Class, name, [loader, name, package, modifiers].map(Value::Number))
    }

    fn method(&mut self, frame: &Frame) -> u64 {
        let split = frame.name.rsplit_once('.').filter(|_| frame.kind.is_java());
        let (class, name) = split.unwrap_or(("", &frame.name));
        let descriptor = frame.descriptor.as_deref().filter(|it| is_descriptor(it)).unwrap_or(NO_DESCRIPTOR);
        let [class, name, descriptor] =
            [self.class(class), self.symbol(&printable(name)), self.symbol(&printable(descriptor))];
        let (key, modifiers, is_hidden) = (self.methods.of([class, name, descriptor]), 0, 0);
        self.chunk.add(Type::Method, key, [class, name, descriptor, modifiers, is_hidden].map(Value::Number))
    }

    fn frame(&mut self, id: FrameId, frame: &Frame) -> [u64; 4] {
        if let Some(known) = self.chunk.frames.get(&id) {
            return *known;
        }
        let frame_type = match frame.kind {
            FrameKind::Interpreted => 0,
            FrameKind::Compiled | FrameKind::ForeignJit => 1,
            FrameKind::Inlined => 2,
            FrameKind::Native if frame.name.contains("::") => 4,
            FrameKind::Native | FrameKind::Stub | FrameKind::Gap | FrameKind::Class => 3,
            FrameKind::Kernel => 5,
        };
        let line = frame.line.filter(|_| frame.kind.is_java()).map_or(NO_LINE, u64::from);
        let fields = [self.method(frame), line, 0, frame_type];
        self.chunk.frames.insert(id, fields);
        fields
    }

    pub fn stack(&mut self, profile: &Profile, stack: Option<StackId>) -> u64 {
        let Some(stack) = stack else { return 0 };
        let (key, stacks) = (u64::from(stack.0) + 1, profile.stacks());
        if !self.chunk.added.contains(&(Type::StackTrace as u64, key)) {
            let frames: Vec<_> = stacks
                .upwards(stack)
                .map(|(id, frame)| self.frame(stacks.node(id).stack.frame, frame))
                .collect();
            let head = [stacks.node(stack).has_gap.into(), frames.len() as u64];
            let fields = head.into_iter().chain(frames.into_iter().flatten());
            self.chunk.add(Type::StackTrace, key, fields.map(Value::Number));
        }
        key
    }

    /// The body of the event that holds the open chunk's. Threads are named last, since they are often renamed after they start.
    pub fn take(&mut self, profile: &Profile) -> Bytes {
        let mut chunk = std::mem::take(&mut self.chunk);
        for index in std::mem::take(&mut chunk.threads) {
            let (thread, process) = profile.thread_and_process(index);
            let (key, name) = (self.threads.of(index), printable(&thread.name));
            let java_name = process.jvm_version.as_ref().map(|_| &*name);
            let (tid, group) = (Value::Number(thread.tid.0.into()), Value::Number(0));
            // Java's own id is not known. Readers tell threads apart by this one.
            let java_id = Value::Number(key);
            chunk.add(
                Type::Thread,
                key,
                [Value::Text(Some(&name)), tid, Value::Text(java_name), java_id, group],
            );
        }
        for (key, name) in (0..).zip(FRAME_TYPES) {
            chunk.add(Type::Tier, key, [Value::Text(Some(name))]);
        }
        chunk.add(Type::ThreadState, RUNNABLE, [Value::Text(Some("STATE_RUNNABLE"))]);
        let mut body = Bytes::default();
        let (start, duration, to_earlier, flags) = (0, 0, 0, 1);
        body.numbers([CONSTANTS, start, duration, to_earlier, flags, chunk.pools.len() as u64]);
        for (pool, (count, entries)) in chunk.pools {
            body.numbers([pool as u64, count]);
            body.0.extend(entries.0);
        }
        body
    }
}

/// As `java/util/Map` or `[[J`.
fn internal_name(name: &str) -> String {
    let element = name.trim_end_matches("[]");
    let dimensions = "[".repeat((name.len() - element.len()) / 2);
    match PRIMITIVES.iter().find(|(its_name, _)| *its_name == element) {
        _ if dimensions.is_empty() => element.replace('.', "/"),
        Some((_, letter)) => format!("{dimensions}{letter}"),
        None => format!("{dimensions}L{};", element.replace('.', "/")),
    }
}

/// Readers fail on one that lacks its parentheses.
fn is_descriptor(text: &str) -> bool {
    text.starts_with('(') && text.contains(')')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_named_as_the_jvm_names_them() {
        let names = ["java.util.Map", "long[][]", "java.lang.String[]", "int"].map(internal_name);
        assert_eq!(names, ["java/util/Map", "[[J", "[Ljava/lang/String;", "int"]);
    }
}
