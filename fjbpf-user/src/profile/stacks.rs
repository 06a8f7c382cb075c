//! Every distinct stack, as a tree of interned frames.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use crate::event::{Frame, FrameId, Stack, StackId};

/// Frames of one name, whatever their line or tier, are one method.
#[derive(Clone, Copy, PartialEq)]
pub struct MethodId(pub usize);

#[derive(Default)]
pub struct Stacks {
    methods: IndexSet<String, FxBuildHasher>,
    frames: IndexMap<Frame, MethodId, FxBuildHasher>,
    /// Callers always come before their callees.
    nodes: IndexMap<Stack, Node, FxBuildHasher>,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub method: MethodId,
    /// The method is among its own callers.
    pub recursive: bool,
    has_java: bool,
}

impl Stacks {
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        let index = self.frames.get_index_of(&frame).unwrap_or_else(|| {
            let method = MethodId(self.methods.insert_full(frame.name.clone()).0);
            self.frames.insert_full(frame, method).0
        });
        FrameId(index as u32)
    }

    pub fn add_stack(&mut self, stack: Stack) -> StackId {
        let index = self.nodes.get_index_of(&stack).unwrap_or_else(|| {
            let method = self.frames[stack.frame.0 as usize];
            let recursive = self.chain(stack.callers).any(|(_, caller)| caller.method == method);
            let has_java =
                self.frame(stack.frame).kind.is_java() || stack.callers.is_some_and(|id| self.has_java(id));
            self.nodes.insert_full(stack, Node { method, recursive, has_java }).0
        });
        StackId(index as u32)
    }

    pub fn has_java(&self, stack: StackId) -> bool {
        self.nodes[stack.0 as usize].has_java
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        self.frames.get_index(id.0 as usize).expect("frame ids come from this table").0
    }

    pub fn leaf_to_root(&self, stack: StackId) -> impl Iterator<Item = &Frame> + Clone {
        self.upwards(stack).map(|(_, frame)| frame)
    }

    /// Each frame with the stack that it is the leaf of.
    pub fn upwards(&self, stack: StackId) -> impl Iterator<Item = (StackId, &Frame)> + Clone {
        let node = |id: StackId| Some((id, *self.nodes.get_index(id.0 as usize)?.0));
        let chain = std::iter::successors(node(stack), move |(_, stack)| node(stack.callers?));
        chain.map(|(id, stack)| (id, self.frame(stack.frame)))
    }

    /// By [`MethodId`].
    pub fn method_names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.methods.iter()
    }

    /// By [`StackId`].
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&Stack, &Node)> + DoubleEndedIterator {
        self.nodes.iter()
    }

    fn chain(&self, leaf: Option<StackId>) -> impl Iterator<Item = (&Stack, &Node)> {
        let node = |id: Option<StackId>| self.nodes.get_index(id?.0 as usize);
        std::iter::successors(node(leaf), move |(stack, _)| node(stack.callers))
    }
}
