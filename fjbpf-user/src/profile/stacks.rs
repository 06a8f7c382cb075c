//! Every distinct stack, as a tree of interned frames.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::attribution::is_pool_frame;
use crate::event::{Frame, FrameId, FrameKind, Stack, StackId};

/// Frames of one name, whatever their line or tier, are one method.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MethodId(pub u32);

/// What stands for all the pool's own frames, where they are folded.
pub const POOL: MethodId = MethodId(0);
/// Twice what the unwinder keeps.
const MAX_DEPTH: u16 = 32 << 10;
const POOL_NAME: &str = "[fork/join pool]";

/// Cheap enough to copy for each refresh of a view.
#[derive(Clone)]
pub struct Stacks {
    methods: Vec<Arc<str>>,
    frames: Vec<Known>,
    /// Callers always come before their callees.
    nodes: Vec<Node>,
}

#[derive(Clone)]
struct Known {
    frame: Arc<Frame>,
    method: MethodId,
    is_pools: bool,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub stack: Stack,
    depth: u16,
    pub has_gap: bool,
    pub has_java: bool,
    /// Otherwise it is neither a task's nor a pool's.
    pub may_be_tasks: bool,
}

/// Adds to [`Stacks`], each thing once.
#[derive(Default)]
pub struct Interner {
    pub stacks: Stacks,
    methods: FxHashMap<Arc<str>, MethodId>,
    frames: FxHashMap<Arc<Frame>, FrameId>,
    nodes: FxHashMap<Stack, StackId>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { methods: vec![POOL_NAME.into()], frames: Vec::new(), nodes: Vec::new() }
    }
}

impl Interner {
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        if let Some(id) = self.frames.get(&frame) {
            return *id;
        }
        let Stacks { methods, frames, .. } = &mut self.stacks;
        let method = *self.methods.entry(frame.name.as_str().into()).or_insert_with_key(|name| {
            methods.push(name.clone());
            MethodId(methods.len() as u32 - 1)
        });
        let (id, frame) = (FrameId(frames.len() as u32), Arc::new(frame));
        frames.push(Known { method, is_pools: is_pool_frame(&frame), frame: frame.clone() });
        self.frames.insert(frame, id);
        id
    }

    /// A stack that is too deep ends at its last caller that is not.
    pub fn add_stack(&mut self, stack: Stack) -> StackId {
        let stacks = &mut self.stacks;
        if let Some(callers) = stack.callers.filter(|id| stacks.nodes[id.0 as usize].depth == MAX_DEPTH) {
            return callers;
        }
        *self.nodes.entry(stack).or_insert_with(|| {
            let (Known { frame, is_pools, .. }, callers) =
                (&stacks.frames[stack.frame.0 as usize], stack.callers.map(|id| stacks.nodes[id.0 as usize]));
            let has_gap = frame.kind == FrameKind::Gap || callers.is_some_and(|it| it.has_gap);
            stacks.nodes.push(Node {
                stack,
                depth: callers.map_or(1, |it| it.depth + 1),
                has_gap,
                has_java: frame.kind.is_java() || callers.is_some_and(|it| it.has_java),
                may_be_tasks: *is_pools
                    || has_gap
                    || frame.role.is_some()
                    || callers.is_some_and(|it| it.may_be_tasks),
            });
            StackId(stacks.nodes.len() as u32 - 1)
        })
    }
}

impl Stacks {
    pub fn has_java(&self, stack: StackId) -> bool {
        self.nodes[stack.0 as usize].has_java
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize].frame
    }

    pub fn frame_ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.frames.len() as u32).map(FrameId)
    }

    pub fn method(&self, frame: FrameId, folds_pool: bool) -> MethodId {
        let known = &self.frames[frame.0 as usize];
        if folds_pool && known.is_pools { POOL } else { known.method }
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

    pub fn leaf_to_root(&self, stack: StackId) -> impl Iterator<Item = &Frame> + Clone {
        self.upwards(stack).map(|(_, frame)| frame)
    }

    /// Each frame with the stack that it is the leaf of.
    pub fn upwards(&self, stack: StackId) -> impl Iterator<Item = (StackId, &Frame)> + Clone {
        self.chain(Some(stack)).map(|(id, stack)| (id, self.frame(stack.frame)))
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
