//! Names frames, and declares each frame and stack once in a chunk.

use std::ops::Range;
use std::sync::Arc;

use fjbpf_common::frameworks::Meaning;
use fjbpf_hotspot::UnmountedState;
use fjbpf_model::event::{Event, Frame, FrameId, Stack, StackId};
use fjbpf_model::stack_table::StackTable;
use fjbpf_model::units::Tid;
use fjbpf_unwind::{Gap, RawFrame};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::symbols::{Modules, Symbols, UserStack};

/// Names are kept from one chunk to the next until there are this many, which take about 3 MB.
const MOST_NAMED: usize = 16 << 10;

/// Tells apart frames that may have different names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    /// The id of its table of methods, and the frame.
    Java(u64, RawFrame),
    /// The id of its file, which processes share, and the address.
    Native(u64, u64),
    Generated(Tid, u64),
    Kernel(u64),
    Fault(u32),
    Unmounted(UnmountedState),
    Gap(Gap),
    Submitted,
    Class(Arc<str>),
}

pub struct Stacks {
    symbols: Symbols,
    /// Each place's frames are a part of `lists`, outermost first, which holds their indices in `frames`.
    places: FxHashMap<Place, Range<u32>>,
    lists: Vec<u32>,
    frames: IndexSet<Frame, FxBuildHasher>,
    /// By the same indices: the ids of those that this chunk has declared, and how many it has.
    declared: Vec<Option<FrameId>>,
    next_frame: u32,
    table: StackTable,
    last: FxHashMap<Tid, LastStack>,
}

/// A thread's next stack mostly starts as its last one did.
#[derive(Default)]
struct LastStack {
    /// What its frames' ids refer to.
    methods: Option<u64>,
    modules: Modules,
    /// From the root: its frames, and the stack up to each.
    frames: Vec<RawFrame>,
    stacks: Vec<Option<StackId>>,
}

impl Stacks {
    pub fn new(symbols: Symbols) -> Self {
        let (places, lists, frames, declared, table, last) = Default::default();
        Self { symbols, places, lists, frames, declared, next_frame: 0, table, last }
    }

    pub fn begin_chunk(&mut self) {
        self.symbols.tidy();
        if self.lists.len() > MOST_NAMED {
            (self.places, self.lists, self.frames, self.declared) = Default::default();
        }
        // Other code may take such an address.
        self.places.retain(|place, _| !matches!(place, Place::Generated(..)));
        self.declared.fill(None);
        self.next_frame = 0;
        self.table.clear();
        self.last.clear();
    }

    /// Puts a place's frames on top of a stack. `name` gives them, innermost first.
    pub fn push(
        &mut self,
        mut callers: Option<StackId>,
        place: Place,
        name: impl FnOnce(&mut Symbols) -> Vec<Frame>,
        out: &mut Vec<Event>,
    ) -> Option<StackId> {
        let list = self.places.entry(place).or_insert_with(|| {
            let (start, frames) = (self.lists.len() as u32, name(&mut self.symbols).into_iter().rev());
            self.lists.extend(frames.map(|frame| self.frames.insert_full(frame).0 as u32));
            self.declared.resize(self.frames.len(), None);
            start..self.lists.len() as u32
        });
        for index in &self.lists[list.start as usize..list.end as usize] {
            let frame = *self.declared[*index as usize].get_or_insert_with(|| {
                out.push(Event::Frame(self.frames[*index as usize].clone()));
                self.next_frame += 1;
                FrameId(self.next_frame - 1)
            });
            let stack = Stack { callers, frame };
            let (id, is_new) = self.table.add(stack);
            if is_new {
                out.push(Event::Stack(stack));
            }
            callers = Some(id);
        }
        callers
    }

    /// `tid` is any thread of the stack's process.
    pub fn push_all(
        &mut self,
        callers: Option<StackId>,
        tid: Tid,
        user: &UserStack,
        out: &mut Vec<Event>,
    ) -> Option<StackId> {
        (0..shown(user).len())
            .rev()
            .fold(callers, |stack, index| self.push_frame(stack, tid, user, index, out))
    }

    /// Only the frames that differ from the thread's last stack are looked up.
    pub fn of_thread(&mut self, tid: Tid, user: &UserStack, out: &mut Vec<Event>) -> Option<StackId> {
        let (mut last, frames) = (self.last.remove(&tid).unwrap_or_default(), shown(user));
        let methods = user.methods.as_ref().map(|it| it.id);
        if last.methods != methods || !last.modules.is(&user.modules) {
            last = LastStack { methods, modules: user.modules.clone(), ..LastStack::default() };
        }
        let same = frames.iter().rev().zip(&last.frames).take_while(|(new, old)| new == old).count();
        // Whether a frame is shown depends on the one that it calls.
        let kept = same.saturating_sub(1);
        last.frames.truncate(kept);
        last.stacks.truncate(kept);
        let mut stack = last.stacks.last().copied().flatten();
        for index in (0..frames.len() - kept).rev() {
            stack = self.push_frame(stack, tid, user, index, out);
            last.frames.push(frames[index]);
            last.stacks.push(stack);
        }
        self.last.insert(tid, last);
        stack
    }

    fn push_frame(
        &mut self,
        callers: Option<StackId>,
        tid: Tid,
        user: &UserStack,
        index: usize,
        out: &mut Vec<Event>,
    ) -> Option<StackId> {
        let raw = user.frames[index];
        let place = match raw {
            RawFrame::Java { .. } if is_wrapper(user, index) => return callers,
            RawFrame::Java { .. } => Place::Java(user.methods().id, raw),
            RawFrame::Native { module, address } => Place::Native(user.modules[module].id, address),
            RawFrame::Stub { pc, .. } | RawFrame::Anonymous { pc } => Place::Generated(tid, pc),
            RawFrame::Gap(gap) => Place::Gap(gap),
        };
        self.push(callers, place, |symbols| symbols.user(raw, user), out)
    }
}

/// Without the C++ that started a Java thread, which the program itself would not show.
fn shown(UserStack { frames, .. }: &UserStack) -> &[RawFrame] {
    let outermost =
        frames.iter().rposition(|frame| matches!(frame, RawFrame::Java { .. } | RawFrame::Gap(_)));
    &frames[..outermost.map_or(frames.len(), |outermost| outermost + 1)]
}

/// The agent's wrapper around `exec()` and the JVM's around a continuation are left out, unless the time is their own.
fn is_wrapper(stack: &UserStack, index: usize) -> bool {
    let means = |index: usize, wanted: Meaning| {
        stack.frames.get(index).and_then(|frame| stack.meaning(*frame)).is_some_and(|it| it.contains(wanted))
    };
    means(index, Meaning::EXEC_WRAPPER) && means(index.wrapping_sub(1), Meaning::EXEC)
        || means(index, Meaning::CONTINUATION_GLUE)
            && means(index.wrapping_sub(1), Meaning::CONTINUATION_ENTRY)
}
