//! Keeps every distinct stack, as a tree of interned frames.

use std::ops::Deref;
use std::sync::Arc;

use fjbpf_common::frameworks::{Meaning, SUBMITTED};
use fjbpf_model::event::{Frame, FrameId, FrameKind, Stack, StackId};
use fjbpf_model::stack_table::StackTable;
use rustc_hash::FxHashMap;

/// Frames of one name, whatever their line or tier, are one method.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MethodId(pub u32);

/// What stands for all the pool's own frames, where they are folded.
pub const POOL: MethodId = MethodId(0);
/// Twice what the unwinder keeps.
const MAX_DEPTH: u16 = 32 << 10;
/// Each submitter has a copy of its tasks' stacks, so a small recording could ask for any number. These take about 150 MB.
const MAX_JOINED_NODES: usize = 4 << 20;
const POOL_NAME: &str = "[fork/join pool]";

/// A part of the JVM that has threads of its own. People are shown each as one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runtime {
    Compiler,
    Collector,
}

impl Runtime {
    pub const ALL: [Self; 2] = [Self::Compiler, Self::Collector];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compiler => "[JIT compiler]",
            Self::Collector => "[garbage collector]",
        }
    }
}

/// Which frames of each stack are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Frames {
    All,
    /// Native and kernel code is charged to the Java frame that called it, and each [`Runtime`] is one frame.
    #[default]
    Java,
}

/// Cheap enough to copy for each refresh of a view.
#[derive(Clone)]
pub struct Stacks {
    methods: Vec<Arc<str>>,
    frames: Vec<Classified>,
    /// Callers always come before their callees.
    nodes: Vec<Node>,
    /// By [`Runtime`]: the stack of one frame that stands for all of its threads' stacks, once there are any.
    runtimes: [Option<StackId>; 2],
}

/// A frame, with what its name means.
#[derive(Clone)]
pub struct Classified {
    frame: Arc<Frame>,
    method: MethodId,
    meaning: Meaning,
}

impl Classified {
    /// Whether it means any of these.
    pub fn is(&self, any_of: Meaning) -> bool {
        self.meaning.intersects(any_of)
    }

    pub fn meaning(&self) -> Meaning {
        self.meaning
    }

    /// Also if that line is only not known.
    fn has_line(&self) -> bool {
        self.line.is_some() || self.is_vague && !self.is(Meaning::LAMBDA)
    }

    /// Whether it lies between one task's body and the next.
    fn is_pools(&self) -> bool {
        self.is(Meaning::POOL | Meaning::POOL_GLUE)
    }
}

impl Deref for Classified {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

/// Java code that only a perf map names counts as Java.
fn classify(frame: &Frame) -> Meaning {
    if frame.kind.is_java() || frame.kind == FrameKind::ForeignJit {
        Meaning::of_java(&frame.name)
    } else {
        Meaning::of_native(&frame.name)
    }
}

/// For tests: frames that belong to no [`Stacks`].
#[cfg(test)]
pub fn classify_all(frames: Vec<Frame>) -> Vec<Classified> {
    let mut interner = Interner::default();
    let ids: Vec<_> = frames.into_iter().map(|frame| interner.add_frame(frame)).collect();
    ids.into_iter().map(|id| interner.stacks.frames[id.0 as usize].clone()).collect()
}

#[derive(Clone, Copy)]
pub struct Node {
    pub stack: Stack,
    depth: u16,
    pub has_gap: bool,
    pub has_java: bool,
    /// A carrier is running a virtual thread.
    pub is_mounted: bool,
    /// If this is false, the stack is neither a task's nor a pool's.
    pub may_be_tasks: bool,
    /// It is running a fork/join task.
    pub is_in_execution: bool,
    /// It is making an exception or looking for its handler; it is making, starting or ending a thread.
    pub is_throwing: bool,
    pub is_starting_thread: bool,
    pub is_defining_class: bool,
    /// The innermost line of the user's code. A method that has no lines, as in a lambda's own class, is the last resort.
    pub place: Option<FrameId>,
}

/// Adds to [`Stacks`], each thing once.
#[derive(Default)]
pub struct Interner {
    pub stacks: Stacks,
    methods: FxHashMap<Arc<str>, (MethodId, Meaning)>,
    frames: FxHashMap<Arc<Frame>, FrameId>,
    nodes: StackTable,
    marks: FxHashMap<&'static str, FrameId>,
    joined: FxHashMap<(StackId, StackId), StackId>,
    joined_nodes: usize,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { methods: vec![POOL_NAME.into()], frames: Vec::new(), nodes: Vec::new(), runtimes: [None; 2] }
    }
}

impl Interner {
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        if let Some(id) = self.frames.get(&frame) {
            return *id;
        }
        let Stacks { methods, frames, .. } = &mut self.stacks;
        let (method, meaning) = *self.methods.entry(frame.name.as_str().into()).or_insert_with_key(|name| {
            methods.push(name.clone());
            (MethodId(methods.len() as u32 - 1), classify(&frame))
        });
        let (id, frame) = (FrameId(frames.len() as u32), Arc::new(frame));
        frames.push(Classified { method, meaning, frame: frame.clone() });
        self.frames.insert(frame, id);
        id
    }

    /// Puts a frame that is no code on top of a stack.
    pub fn add_mark(&mut self, callers: Option<StackId>, name: &'static str) -> StackId {
        let known = self.marks.get(name).copied();
        let frame = known.unwrap_or_else(|| self.add_frame(Frame::new(name, FrameKind::Stub)));
        self.marks.insert(name, frame);
        self.add_stack(Stack { callers, frame })
    }

    /// Puts a stack on top of its submitter's, with a frame between that says so. `None` once too many have been joined.
    pub fn join(&mut self, submitter: StackId, stack: StackId) -> Option<StackId> {
        if let Some(known) = self.joined.get(&(submitter, stack)) {
            return Some(*known);
        } else if self.joined_nodes >= MAX_JOINED_NODES {
            return None;
        }
        let before = self.stacks.nodes.len();
        let frames: Vec<_> =
            self.stacks.upwards(stack).map(|(id, _)| self.stacks.node(id).stack.frame).collect();
        let mark = self.add_mark(Some(submitter), SUBMITTED);
        let joined = frames
            .into_iter()
            .rev()
            .fold(mark, |callers, frame| self.add_stack(Stack { callers: Some(callers), frame }));
        self.joined.insert((submitter, stack), joined);
        self.joined_nodes += self.stacks.nodes.len() - before;
        Some(joined)
    }

    pub fn add_runtime(&mut self, runtime: Runtime) {
        if self.stacks.runtimes[runtime as usize].is_none() {
            self.stacks.runtimes[runtime as usize] = Some(self.add_mark(None, runtime.name()));
        }
    }

    /// A stack that is too deep ends at its last caller that is not.
    pub fn add_stack(&mut self, stack: Stack) -> StackId {
        let stacks = &mut self.stacks;
        if let Some(callers) = stack.callers.filter(|id| stacks.nodes[id.0 as usize].depth == MAX_DEPTH) {
            return callers;
        }
        let (id, is_new) = self.nodes.add(stack);
        if is_new {
            let frame = &stacks.frames[stack.frame.0 as usize];
            let callers = stack.callers.map(|id| stacks.nodes[id.0 as usize]);
            let has_gap = frame.kind == FrameKind::Gap || callers.is_some_and(|it| it.has_gap);
            let (is_users, earlier) =
                (frame.kind.is_java() && !frame.is(Meaning::JDK), callers.and_then(|it| it.place));
            let is_place = is_users
                && (frame.has_line() || earlier.is_none_or(|it| !stacks.frames[it.0 as usize].has_line()));
            stacks.nodes.push(Node {
                stack,
                place: if is_place { Some(stack.frame) } else { earlier },
                is_in_execution: frame.is(Meaning::EXECUTION) || callers.is_some_and(|it| it.is_in_execution),
                is_throwing: frame.is(Meaning::THROW) || callers.is_some_and(|it| it.is_throwing),
                is_starting_thread: frame.is(Meaning::THREAD_LIFE)
                    || callers.is_some_and(|it| it.is_starting_thread),
                is_defining_class: frame.is(Meaning::DEFINES_CLASS)
                    || callers.is_some_and(|it| it.is_defining_class),
                depth: callers.map_or(1, |it| it.depth + 1),
                has_gap,
                has_java: frame.kind.is_java() || callers.is_some_and(|it| it.has_java),
                is_mounted: frame.is(Meaning::CARRIER) || callers.is_some_and(|it| it.is_mounted),
                may_be_tasks: frame.is_pools()
                    || has_gap
                    || frame.role.is_some()
                    || callers.is_some_and(|it| it.may_be_tasks),
            });
        }
        id
    }
}

impl Stacks {
    pub fn node(&self, stack: StackId) -> Node {
        self.nodes[stack.0 as usize]
    }

    /// The stack up to its innermost Java frame.
    pub fn java_part(&self, stack: StackId) -> Option<StackId> {
        self.upwards(stack).find(|(_, frame)| frame.kind.is_java()).map(|(stack, _)| stack)
    }

    /// `runtime` is set if the stack is from one of that one's threads.
    pub fn shown(&self, stack: StackId, runtime: Option<Runtime>, frames: Frames) -> StackId {
        let stays = |leaf: &Classified| leaf.is(Meaning::STATE) || leaf.kind == FrameKind::Class;
        match runtime {
            _ if frames == Frames::All => None,
            Some(runtime) => self.runtimes[runtime as usize],
            None if self.leaf_to_root(stack).next().is_some_and(stays) || !self.node(stack).has_java => None,
            None => self.java_part(stack),
        }
        .unwrap_or(stack)
    }

    /// See [`Node::place`].
    pub fn place(&self, stack: StackId) -> Option<String> {
        self.node(stack).place.map(|frame| self.frame(frame).with_line())
    }

    /// The JDK's method that the program has called, if the stack ends in one.
    pub fn jdk_call(&self, stack: StackId) -> Option<&Classified> {
        let java = self.leaf_to_root(stack).filter(|frame| frame.kind.is_java());
        java.take_while(|frame| frame.is(Meaning::JDK) && !frame.is(Meaning::EXECUTION | Meaning::RUNS_TASKS))
            .last()
    }

    /// Each frame's name and line, root first.
    pub fn names(&self, stack: StackId) -> Vec<String> {
        let mut names: Vec<_> = self.leaf_to_root(stack).map(|frame| frame.with_line()).collect();
        names.reverse();
        names
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize].frame
    }

    pub fn frame_ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        self.frame_ids_from(0)
    }

    pub(super) fn frame_ids_from(&self, first: usize) -> impl Iterator<Item = FrameId> + use<> {
        (first as u32..self.frames.len() as u32).map(FrameId)
    }

    pub fn method(&self, frame: FrameId, folds_pool: bool) -> MethodId {
        let known = &self.frames[frame.0 as usize];
        if folds_pool && known.is_pools() { POOL } else { known.method }
    }

    pub fn name(&self, method: MethodId) -> &str {
        &self.methods[method.0 as usize]
    }

    pub fn method_count(&self) -> usize {
        self.methods.len()
    }

    pub fn method_named(&self, name: &str) -> Option<MethodId> {
        self.methods.iter().position(|known| **known == *name).map(|index| MethodId(index as u32))
    }

    /// Whether any frame at all means this.
    pub fn has_frame(&self, meaning: Meaning) -> bool {
        self.frames.iter().any(|frame| frame.is(meaning))
    }

    pub fn leaf_to_root(&self, stack: StackId) -> impl Iterator<Item = &Classified> + Clone {
        self.upwards(stack).map(|(_, frame)| frame)
    }

    /// Each frame with the stack that it is the leaf of.
    pub fn upwards(&self, stack: StackId) -> impl Iterator<Item = (StackId, &Classified)> + Clone {
        self.chain(Some(stack)).map(|(id, stack)| (id, &self.frames[stack.frame.0 as usize]))
    }

    /// By [`StackId`].
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn chain(&self, leaf: Option<StackId>) -> impl Iterator<Item = (StackId, Stack)> + Clone {
        let node = |id: Option<StackId>| Some((id?, self.nodes.get(id?.0 as usize)?.stack));
        std::iter::successors(node(leaf), move |(_, stack)| node(stack.callers))
    }
}
