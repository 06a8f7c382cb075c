//! Cuts the collector's raw events into chunks of events that each stand alone.

mod stacks;

use std::hash::Hash;
use std::sync::Arc;

use fjbpf_common::frameworks::{
    AWAITING_CARRIER, PAGE_FAULT, PAGE_READ, SUBMITTED, UNMOUNTED, UNMOUNTED_AT_MONITOR,
};
use fjbpf_common::kernel::fault;
use fjbpf_hotspot::{Holding, UnmountedState};
use fjbpf_model::event::{
    Allocation, Begin, Context, Event, Frame, FrameKind, Held, HeldSum, Holder, Lock, LockWaiter, Party,
    Presence, Process, RunningHolder, Sample, Session, Spawn, StackId, Standstill, State, StateInterval,
    TaskType, Thread, Throw, VirtualWait,
};
use fjbpf_model::time_of_day::local_offset;
use fjbpf_model::units::{Nanos, Pid, TaskTypeId, Tid};
use rustc_hash::FxHashMap;
use stacks::{Place, Stacks};

use super::raw_event::{
    JavaStack, RawEvent, RawLock, RawSum, RawWaiter, Submitter, Trace, Trigger, UnmountedWait,
};
use crate::kernel::{self, Weight};
use crate::symbols::Symbols;

/// A chunk ends at the first tick after this long, or after this many entries of task logs. Writers and readers hold a whole chunk in memory.
const CHUNK_LENGTH: Nanos = Nanos::millis(900);
const CHUNK_ENTRIES: usize = 2 << 20;
/// In chunks.
const TRIM_EVERY: u64 = 4;

pub struct Encoder {
    session: Session,
    stacks: Stacks,
    chunk: Chunk,
    /// When the open chunk began, if one is open.
    began: Option<Nanos>,
    last_tick: Nanos,
    out: Vec<Event>,
}

/// What the open chunk has declared, and how full it is.
#[derive(Default)]
struct Chunk {
    processes: FxHashMap<Pid, Arc<Process>>,
    threads: FxHashMap<Tid, Arc<Thread>>,
    task_types: FxHashMap<(Pid, TaskTypeId), Arc<TaskType>>,
    /// By their addresses, which holding them keeps from being used again.
    submitters: FxHashMap<usize, (Arc<Submitter>, Option<StackId>)>,
    log_entries: usize,
}

fn is_news<K: Hash + Eq, V>(declared: &mut FxHashMap<K, Arc<V>>, key: K, value: &Arc<V>) -> bool {
    declared.insert(key, value.clone()).is_none_or(|old| !Arc::ptr_eq(&old, value))
}

impl Encoder {
    pub fn new(session: Session, symbols: Symbols) -> Self {
        Self {
            session,
            stacks: Stacks::new(symbols),
            chunk: Chunk::default(),
            began: None,
            last_tick: session.start,
            out: Vec::new(),
        }
    }

    pub fn encode(&mut self, raw_events: Vec<RawEvent>) -> Vec<Event> {
        for raw_event in raw_events {
            if self.began.is_none() {
                self.begin();
            }
            let chunk = &mut self.chunk;
            match raw_event {
                RawEvent::Process(it) if is_news(&mut chunk.processes, it.pid, &it) => {
                    self.out.push(Event::Process((*it).clone()))
                }
                RawEvent::Thread(it) if is_news(&mut chunk.threads, it.tid, &it) => {
                    self.out.push(Event::Thread((*it).clone()))
                }
                RawEvent::Process(_) | RawEvent::Thread(_) => {}
                RawEvent::TaskType(it) => drop(self.task_type(&it)),
                RawEvent::Traced(tid, trace, trigger) => {
                    let event = self.traced(tid, &trace, trigger);
                    self.out.extend(event);
                }
                RawEvent::Unmounted(pid, wait) => {
                    let event = self.unmounted(pid, wait);
                    self.out.extend(event);
                }
                RawEvent::LockWaiter(pid, waiter) => {
                    let event = self.lock_waiter(pid, waiter);
                    self.out.extend(event);
                }
                RawEvent::Standstill(pid, time, parties) => {
                    let with_stack = |(party, stack): (Party, Option<Arc<JavaStack>>)| {
                        let stack = stack.and_then(|stack| self.java_stack(&stack));
                        Party { presence: stack.map_or(party.presence, Presence::Unmounted), ..party }
                    };
                    let parties = parties.into_iter().map(with_stack).collect();
                    self.out.push(Event::Standstill(Standstill { time, pid, parties }));
                }
                RawEvent::Held(pid, kind, time, sums) => {
                    let named = |RawSum { thread, trace, what, amount }| {
                        Some(HeldSum {
                            tid: thread.tid,
                            context: self.context(thread.tid, &trace, Some(&what))?,
                            amount,
                        })
                    };
                    let sums = sums.into_iter().filter_map(named).collect();
                    self.out.push(Event::Held(Held { time, pid, kind, sums }));
                }
                RawEvent::Event(Event::Tick(tick)) => {
                    self.last_tick = tick.time;
                    self.out.push(Event::Tick(tick));
                    // Opening the next chunk at once lets a recorder write this one.
                    let is_full = chunk.log_entries >= CHUNK_ENTRIES;
                    if is_full || self.began.is_some_and(|began| self.last_tick - began >= CHUNK_LENGTH) {
                        self.begin();
                    }
                }
                RawEvent::Event(Event::TaskLog(log)) => {
                    chunk.log_entries +=
                        log.threads.iter().map(|(_, entries)| entries.count()).sum::<usize>();
                    self.out.push(Event::TaskLog(log));
                }
                RawEvent::PerfEventsChanged(events) => {
                    self.session.counter = events.ticker;
                    self.session.cycle_counter = events.cycle_counter;
                }
                RawEvent::Event(event) => self.out.push(event),
            }
        }
        std::mem::take(&mut self.out)
    }

    fn begin(&mut self) {
        let time = self.last_tick;
        self.chunk = Chunk::default();
        self.stacks.begin_chunk();
        if (time - self.session.start).0 / CHUNK_LENGTH.0 % TRIM_EVERY == 1 {
            crate::own_memory::trim();
        }
        self.began = Some(time);
        let wall_clock = kernel::wall_clock() - (kernel::now() - time);
        let utc_offset = local_offset(wall_clock);
        self.out.push(Event::Begin(Begin { session: self.session, time, wall_clock, utc_offset }));
    }

    fn task_type(&mut self, it: &Arc<TaskType>) -> TaskTypeId {
        if is_news(&mut self.chunk.task_types, (it.pid, it.id), it) {
            self.out.push(Event::TaskType((**it).clone()));
        }
        it.id
    }

    /// `allocated` becomes the stack's leaf.
    fn context(&mut self, tid: Tid, trace: &Trace, allocated: Option<&Arc<str>>) -> Option<Context> {
        let mut stack = self.stack(tid, trace);
        if let Some(class) = allocated {
            stack = self
                .push(stack, Place::Class(class.clone()), |_| vec![Frame::new(&**class, FrameKind::Class)]);
        }
        let stack = stack.or_else(|| self.push(None, Place::Kernel(0), |symbols| vec![symbols.kernel(0)]))?;
        let [executing, unforked] =
            [&trace.executing, &trace.unforked].map(|it| Some(self.task_type(it.as_ref()?)));
        let origin = trace.origin.as_ref().and_then(|origin| self.submitter(tid, origin.get()?));
        Some(Context { stack, executing, unforked, origin })
    }

    fn traced(&mut self, tid: Tid, trace: &Trace, trigger: Trigger) -> Option<Event> {
        let allocated = match &trigger {
            Trigger::Allocation { class: what, .. } | Trigger::NativeAllocation { what, .. } => Some(what),
            _ => None,
        };
        let context @ Context { stack, .. } = self.context(tid, trace, allocated)?;
        Some(match trigger {
            Trigger::Sample {
                time,
                weight: Weight { cpu, cycles, stride, cycles_are_estimated },
                repeats,
                is_contended,
                rereads_end,
            } => {
                let complete = !trace.user.has_gap();
                Event::Sample(Sample {
                    time,
                    tid,
                    context,
                    complete,
                    cpu,
                    cycles,
                    stride: Some(stride),
                    cycles_are_estimated,
                    repeats,
                    is_contended,
                    rereads_end,
                })
            }
            Trigger::Sleep(interval) => {
                Event::StateInterval(StateInterval { state: State::Asleep(context), ..interval })
            }
            Trigger::Holds { time, pid, lock, weight } => {
                Event::RunningHolder(RunningHolder { time, lock: self.lock(pid, &lock)?, stack, weight })
            }
            Trigger::Spawn { time, is_spare: true } => Event::Spare(Spawn { time, tid, context }),
            Trigger::Spawn { time, is_spare: false } => Event::Spawn(Spawn { time, tid, context }),
            Trigger::Throw { time, count } => Event::Throw(Throw { time, tid, context, count }),
            Trigger::Allocation { time, bytes, objects, .. } => {
                Event::Allocation(Allocation { time, tid, context, bytes, objects })
            }
            Trigger::NativeAllocation { time, bytes, count, .. } => {
                Event::NativeAllocation(Allocation { time, tid, context, bytes, objects: count })
            }
        })
    }

    fn unmounted(
        &mut self,
        pid: Pid,
        UnmountedWait { start, end, state, stack, time, grain }: UnmountedWait,
    ) -> Option<Event> {
        let stack = self.java_stack(&JavaStack { user: stack, unmounted: Some(state) })?;
        Some(Event::VirtualWait(VirtualWait { pid, start, end, stack, time, grain }))
    }

    fn lock(&mut self, pid: Pid, lock: &RawLock) -> Option<Lock> {
        Some(Lock { pid, class: lock.class.to_string(), awaited_at: self.java_stack(&lock.awaited_at)? })
    }

    fn lock_waiter(
        &mut self,
        pid: Pid,
        RawWaiter { time, lock, stack, weight, holder }: RawWaiter,
    ) -> Option<Event> {
        let holder = match holder {
            Holding::Nobody => Holder::Nobody,
            Holding::NotFound => Holder::NotFound,
            Holding::Running => Holder::Running,
            Holding::At(stack) => Holder::At(self.java_stack(&stack)?),
        };
        let (lock, stack) = (self.lock(pid, &lock)?, self.java_stack(&stack)?);
        Some(Event::LockWaiter(LockWaiter { time, lock, stack, weight, holder }))
    }

    fn java_stack(&mut self, stack: &JavaStack) -> Option<StackId> {
        // No thread has the tid 0.
        let callers = self.stacks.of_thread(Tid(0), &stack.user, &mut self.out);
        let Some(state) = stack.unmounted else { return callers };
        let name = match state {
            UnmountedState::Waiting => UNMOUNTED,
            UnmountedState::Blocked => UNMOUNTED_AT_MONITOR,
            UnmountedState::Runnable => AWAITING_CARRIER,
        };
        self.push(callers, Place::Unmounted(state), |_| vec![Frame::new(name, FrameKind::Stub)])
    }

    fn submitter(&mut self, tid: Tid, submitter: &Arc<Submitter>) -> Option<StackId> {
        if let Some((_, known)) = self.chunk.submitters.get(&Arc::as_ptr(submitter).addr()) {
            return *known;
        }
        let mut stack = submitter.earlier.as_ref().and_then(|earlier| self.submitter(tid, earlier));
        if stack.is_some() {
            stack = self.push(stack, Place::Submitted, |_| vec![Frame::new(SUBMITTED, FrameKind::Stub)]);
        }
        stack = self.stacks.push_all(stack, tid, &submitter.stack, &mut self.out);
        self.chunk.submitters.insert(Arc::as_ptr(submitter).addr(), (submitter.clone(), stack));
        stack
    }

    fn stack(&mut self, tid: Tid, trace: &Trace) -> Option<StackId> {
        let mut stack = self.stacks.of_thread(tid, &trace.user, &mut self.out);
        for (depth, address) in trace.kernel.iter().enumerate().rev() {
            // A return address may be the first byte of the next function.
            let address = address.wrapping_sub((depth > 0).into());
            stack = self.push(stack, Place::Kernel(address), |symbols| vec![symbols.kernel(address)]);
        }
        if trace.fault != fault::NONE {
            let name = if trace.fault == fault::READING { PAGE_READ } else { PAGE_FAULT };
            stack =
                self.push(stack, Place::Fault(trace.fault), |_| vec![Frame::new(name, FrameKind::Kernel)]);
        }
        stack
    }

    fn push(
        &mut self,
        callers: Option<StackId>,
        place: Place,
        name: impl FnOnce(&mut Symbols) -> Vec<Frame>,
    ) -> Option<StackId> {
        self.stacks.push(callers, place, name, &mut self.out)
    }
}
