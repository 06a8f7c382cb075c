//! Names the collector's frames, and cuts its facts into stretches of events that each stand alone.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::fact::{Fact, Occasion, Trace};
use crate::event::{
    self, Allocation, Begin, Context, Event, Frame, FrameId, FrameKind, Process, Sample, Session, Spare,
    Spell, Stack, StackId, State, TaskLog, TaskType, Thread,
};
use crate::kernel;
use crate::symbols::{self, Symbols};
use crate::units::{Nanos, Pid, TaskTypeId, Tid};
use crate::unwind::{Gap, RawFrame};

/// A stretch ends at the first tick after this long.
const STRETCH: Nanos = Nanos::millis(900);
/// In stretches.
const TRIM_EVERY: u64 = 4;
const HOOK: &str = "java.util.concurrent.FjbpfHooks";

pub struct Encoder {
    session: Session,
    symbols: Symbols,
    stretch: Stretch,
    /// When the open stretch began, if one is open.
    began: Option<Nanos>,
    last_tick: Nanos,
    out: Vec<Event>,
}

/// What has been declared.
#[derive(Default)]
struct Stretch {
    processes: FxHashMap<Pid, Arc<Process>>,
    threads: FxHashMap<Tid, Arc<Thread>>,
    task_types: FxHashMap<(Pid, TaskTypeId), Arc<TaskType>>,
    places: FxHashMap<Place, Vec<FrameId>>,
    frames: FxHashMap<Frame, FrameId>,
    stacks: FxHashMap<Stack, StackId>,
    /// Each thread's last stack, from its root. The next one mostly starts the same way.
    last: FxHashMap<Tid, Vec<(Place, Option<StackId>)>>,
}

/// Tells apart frames that may have different names.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Java(u64, Option<u32>, FrameKind),
    Native(u64, u64),
    Generated(Tid, u64),
    Kernel(u64),
    Gap(Gap),
    Class(Arc<str>),
}

fn is_news<K: Hash + Eq, V>(declared: &mut FxHashMap<K, Arc<V>>, key: K, value: &Arc<V>) -> bool {
    declared.insert(key, value.clone()).is_none_or(|old| !Arc::ptr_eq(&old, value))
}

impl Encoder {
    pub fn new(session: Session, symbols: Symbols) -> Self {
        Self {
            session,
            symbols,
            stretch: Stretch::default(),
            began: None,
            last_tick: session.start,
            out: Vec::new(),
        }
    }

    pub fn encode(&mut self, facts: Vec<Fact>) -> Vec<Event> {
        for fact in facts {
            if self.began.is_none() {
                self.begin();
            }
            let stretch = &mut self.stretch;
            match fact {
                Fact::Process(it) if is_news(&mut stretch.processes, it.pid, &it) => {
                    self.out.push(Event::Process((*it).clone()))
                }
                Fact::Thread(it) if is_news(&mut stretch.threads, it.tid, &it) => {
                    self.out.push(Event::Thread((*it).clone()))
                }
                Fact::Process(_) | Fact::Thread(_) => {}
                Fact::TaskType(it) => drop(self.task_type(&it)),
                Fact::Traced(tid, trace, occasion) => {
                    let event = self.traced(tid, &trace, occasion);
                    self.out.extend(event);
                }
                Fact::TaskLog(log, threads, clock_offset) => {
                    let pack = |records: Vec<[u64; 2]>| {
                        records
                            .into_iter()
                            .map(|record| event::Entry::of_record(record, clock_offset))
                            .collect()
                    };
                    let threads = threads.into_iter().map(|(tid, records)| (tid, pack(records))).collect();
                    self.out.push(Event::TaskLog(TaskLog { threads, ..log }));
                }
                Fact::Event(Event::Tick(tick)) => {
                    self.out.push(Event::Tick(tick));
                    self.last_tick = tick.time;
                    // Opening the next stretch at once lets a recorder write this one.
                    if self.began.is_some_and(|began| tick.time - began >= STRETCH) {
                        self.begin();
                    }
                }
                Fact::Event(event) => self.out.push(event),
            }
        }
        std::mem::take(&mut self.out)
    }

    fn begin(&mut self) {
        let time = self.last_tick;
        self.stretch = Stretch::default();
        self.symbols.tidy();
        if (time - self.session.start).0 / STRETCH.0 % TRIM_EVERY == 1 {
            crate::heap::trim();
        }
        self.began = Some(time);
        let wall_clock = kernel::wall_clock() - (kernel::now() - time);
        self.out.push(Event::Begin(Begin { session: self.session, time, wall_clock }));
    }

    fn task_type(&mut self, it: &Arc<TaskType>) -> TaskTypeId {
        if is_news(&mut self.stretch.task_types, (it.pid, it.id), it) {
            self.out.push(Event::TaskType((**it).clone()));
        }
        it.id
    }

    fn traced(&mut self, tid: Tid, trace: &Trace, occasion: Occasion) -> Option<Event> {
        let mut stack = self.stack(tid, trace);
        if let Occasion::Allocation { class, .. } = &occasion {
            stack = self.push(stack, Place::Class(class.clone()), |_| {
                vec![symbols::frame(&**class, FrameKind::Class)]
            });
        }
        let stack = stack.or_else(|| self.push(None, Place::Kernel(0), |symbols| vec![symbols.kernel(0)]))?;
        let [executing, unforked] =
            [&trace.executing, &trace.unforked].map(|it| Some(self.task_type(it.as_ref()?)));
        let context = Context { stack, executing, unforked };
        Some(match occasion {
            Occasion::Sample { time, cpu, cycles } => {
                let complete = !trace.frames.iter().any(|frame| matches!(frame, RawFrame::Gap(_)));
                Event::Sample(Sample { time, tid, context, complete, cpu, cycles })
            }
            Occasion::Sleep(spell) => Event::Spell(Spell { state: State::Asleep(context), ..spell }),
            Occasion::Spare { time } => Event::Spare(Spare { time, tid, context }),
            Occasion::Allocation { time, bytes, objects, .. } => {
                Event::Allocation(Allocation { time, tid, context, bytes, objects })
            }
        })
    }

    fn stack(&mut self, tid: Tid, trace: &Trace) -> Option<StackId> {
        let (mut stack, mut last) = (None, self.stretch.last.remove(&tid).unwrap_or_default());
        for (depth, raw) in shown(&trace.frames).rev().enumerate() {
            let place = match raw {
                RawFrame::Java { method, line, kind } => Place::Java(method.id, *line, *kind),
                RawFrame::Native { file, address } => Place::Native(file.id, *address),
                RawFrame::Stub { pc, .. } | RawFrame::Anonymous { pc } => Place::Generated(tid, *pc),
                RawFrame::Gap(gap) => Place::Gap(*gap),
            };
            if last.get(depth).is_none_or(|(known, _)| *known != place) {
                last.truncate(depth);
                last.push((
                    place.clone(),
                    self.push(stack, place, |symbols| symbols.user(raw, trace.perf_map.as_ref())),
                ));
            }
            stack = last[depth].1;
        }
        self.stretch.last.insert(tid, last);
        for (depth, address) in trace.kernel.iter().enumerate().rev() {
            // A return address may be the first byte of the next function.
            let address = address.wrapping_sub((depth > 0).into());
            stack = self.push(stack, Place::Kernel(address), |symbols| vec![symbols.kernel(address)]);
        }
        stack
    }

    fn push(
        &mut self,
        mut callers: Option<StackId>,
        place: Place,
        name: impl FnOnce(&mut Symbols) -> Vec<Frame>,
    ) -> Option<StackId> {
        let Stretch { places, frames, stacks, .. } = &mut self.stretch;
        let ids = places.entry(place).or_insert_with(|| {
            let declare = |frame: Frame| {
                let next = FrameId(frames.len() as u32);
                *frames.entry(frame).or_insert_with_key(|frame| {
                    self.out.push(Event::Frame(frame.clone()));
                    next
                })
            };
            name(&mut self.symbols).into_iter().rev().map(declare).collect()
        });
        for frame in ids {
            let next = StackId(stacks.len() as u32);
            callers = Some(match stacks.entry(Stack { callers, frame: *frame }) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    self.out.push(Event::Stack(*new.key()));
                    *new.insert(next)
                }
            });
        }
        callers
    }
}

/// The frames that the program itself would show: without the C++ that started a Java thread, and without
/// the agent's wrapper around `exec()`, unless the time is the wrapper's own.
fn shown(frames: &[RawFrame]) -> impl DoubleEndedIterator<Item = &RawFrame> {
    let java_name = |index: usize| match frames.get(index) {
        Some(RawFrame::Java { method, .. }) => Some(&*method.name),
        _ => None,
    };
    let outermost =
        frames.iter().rposition(|frame| matches!(frame, RawFrame::Java { .. } | RawFrame::Gap(_)));
    let is_wrapper = move |index: usize| {
        java_name(index).is_some_and(|name| name.starts_with(HOOK))
            && java_name(index.wrapping_sub(1)).is_some_and(|callee| callee.ends_with(".exec"))
    };
    let kept = &frames[..outermost.map_or(frames.len(), |outermost| outermost + 1)];
    kept.iter().enumerate().filter(move |(index, _)| !is_wrapper(*index)).map(|(_, frame)| frame)
}
