//! Reads the stacks that are taken in a process, whatever their trigger.

use std::sync::Arc;

use fjbpf_common::arch::{REGISTER_PC, REGISTER_SP};
use fjbpf_common::frameworks::Meaning;
use fjbpf_common::kernel::{Allocation, Identity, NativeBlock, Sample, Schedule, Site, Sleep, Submission};
use fjbpf_hotspot::{Chunks, Method};
use fjbpf_model::event::Process;
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Tid};
use fjbpf_unwind::{Cursor, Gap, RawFrame, Registers, StackCopy};

use super::Subject;
use crate::arch::TRAP_LEN;
use crate::capture::context::CaptureContext;
use crate::capture::holdings::Holding;
use crate::capture::image::Image;
use crate::capture::lock_watches::{SampledThread, WatchedLock};
use crate::capture::long_sleeps;
use crate::capture::progress::{AtomicUpdates, EndedStreams};
use crate::capture::raw_event::{Trace, Trigger};
use crate::kernel::{self, Audit, Discrepancy, Weight};
use crate::symbols::UserStack;

/// The most of a sleeping thread's stack that is read from outside.
const MAX_SNAPSHOT: u64 = 1 << 20;
const MAX_CLASS_NAME: u64 = 1024;

/// A sample as the kernel hands it over.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    pub sample: &'a Sample,
    pub bytes: &'a [u8],
    pub frozen: Option<&'a Chunks>,
}

impl Taken<'_> {
    fn time(&self) -> Nanos {
        Nanos(self.sample.time)
    }

    fn registers(&self) -> Registers {
        Registers::from_kernel(&self.sample.registers)
    }

    fn stack(&self) -> StackCopy<'_> {
        StackCopy {
            start: self.sample.stack_start,
            bytes: self.bytes,
            cut: self.sample.flags & Sample::CUT != 0,
            frozen: self.frozen,
        }
    }

    /// How many bytes the kernel copied.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.frozen.iter().flat_map(|chunks| &chunks.copies).map(Vec::len).sum::<usize>()
    }

    pub fn has_user_stack(&self) -> bool {
        self.sample.flags & Sample::KERNEL_ONLY == 0
    }
}

#[derive(Default)]
pub struct StackReader {
    /// Compares the sampled time with the kernel's account of the process.
    pub audit: Audit,
    has_warned_of_audit: bool,
    atomic_updates: AtomicUpdates,
    ended_streams: EndedStreams,
}

impl StackReader {
    /// `is_probed` tells whether fjbpf has a probe at an address.
    pub fn add_sample(
        &mut self,
        subject: &mut Subject,
        taken: Taken,
        weight: Weight,
        is_current: bool,
        is_probed: impl Fn(u64) -> bool,
        capture: &mut CaptureContext,
    ) {
        let (sample, time) = (taken.sample, taken.time());
        let user = if !taken.has_user_stack() {
            UserStack::default()
        } else if is_current {
            unwind_from_probe(subject, taken, is_probed, capture).unwrap_or_else(|| {
                unwind(subject, taken.registers(), taken.stack(), Some(Tid(sample.who.tid)), capture, time)
            })
        } else {
            let (mut earlier, sources) =
                (Image::default(), &mut capture.sources(subject.info.pid, None, time));
            earlier.space.refresh(sources, true);
            earlier.unwind(taken.registers(), taken.stack(), None, sources)
        };
        if user.fresh().contains(&RawFrame::Gap(Gap::Unmounted)) {
            subject.carriers.mark(sample.who.inner_tid);
        }
        let known = subject.threads.see(&sample.who, time);
        let tid = known.thread.tid;
        let repeats = shows_its_progress(&user) && known.states.repeats(taken.registers(), taken.bytes);
        let slot = if sample.task_types == 0 { known.steady_slot() } else { sample.task_types };
        self.audit.add_sample(weight.cpu);
        let is_in_java = sample.kernel_len == 0
            && is_current
            && matches!(user.frames.first(), Some(RawFrame::Java { .. }));
        let jvm = subject.image.jvm.as_mut().filter(|_| is_in_java);
        let updated =
            jvm.and_then(|jvm| fjbpf_unwind::atomic_update(jvm, taken.registers(), taken.stack(), time));
        let is_contended =
            updated.is_some_and(|it| self.atomic_updates.is_contended(it, tid, sample.cpu, time));
        let rereads_end =
            ended_stream(subject, taken, &user).is_some_and(|it| self.ended_streams.is_read_again(it));
        let kernel = sample.kernel.iter().take(sample.kernel_len as usize).copied().collect();
        let origin = subject.origins.get(sample.origin);
        let trace = Arc::new(Trace { kernel, origin, ..trace(subject, tid, user, slot, capture, time) });
        subject.report_traced(
            capture,
            tid,
            trace.clone(),
            Trigger::Sample { time, weight, repeats, is_contended, rereads_end },
        );
        for WatchedLock { lock, waiters, .. } in held_locks(subject, sample, &trace.user) {
            let holds =
                Trigger::Holds { time, pid: subject.info.pid, lock, weight: weight.cpu.scaled(waiters) };
            subject.report_traced(capture, tid, trace.clone(), holds);
        }
    }

    /// Keeps the stack of a sleep that has begun, for when the scheduler reports its end.
    pub fn add_sleep(
        &self,
        subject: &mut Subject,
        taken: Taken,
        Sleep { fault, .. }: Sleep,
        capture: &mut CaptureContext,
    ) {
        let (sample, time) = (taken.sample, taken.time());
        let tid = subject.threads.see(&sample.who, time).thread.tid;
        let user = unwind(subject, taken.registers(), taken.stack(), None, capture, time);
        let origin = subject.origins.get(sample.origin);
        let trace = Trace { fault, origin, ..trace(subject, tid, user, sample.task_types, capture, time) };
        let site = Site { sp: sample.registers[REGISTER_SP], task_types: sample.task_types, fault };
        keep_sleep(subject, &sample.who, (time, site), trace, time);
    }

    /// A thread is starting another.
    pub fn add_spawn(&self, subject: &mut Subject, taken: Taken, capture: &mut CaptureContext) {
        if let Ok((tid, trace)) = java_trace(subject, taken, capture) {
            let spawn =
                Trigger::Spawn { time: taken.time(), is_spare: trace.user.has(Meaning::COMPENSATION) };
            subject.report_traced(capture, tid, Arc::new(trace), spawn);
        }
    }

    /// A thread is making an exception, which stands for `count` of them.
    pub fn add_throw(&self, subject: &mut Subject, taken: Taken, count: u64, capture: &mut CaptureContext) {
        if let Ok((tid, trace)) = java_trace(subject, taken, capture) {
            subject.report_traced(
                capture,
                tid,
                Arc::new(trace),
                Trigger::Throw { time: taken.time(), count },
            );
        }
    }

    /// A thread is handing a task on.
    pub fn add_submission(
        &self,
        subject: &mut Subject,
        taken: Taken,
        submission: Submission,
        capture: &mut CaptureContext,
    ) -> Result<(), Loss> {
        let (_, trace) = java_trace(subject, taken, capture)?;
        subject.origins.add(submission.origin as u32, trace.user, trace.origin);
        Ok(())
    }

    pub fn add_allocation(
        &self,
        subject: &mut Subject,
        taken: Taken,
        allocation: Allocation,
        capture: &mut CaptureContext,
    ) -> Result<Holding, Loss> {
        let (tid, trace) = java_trace(subject, taken, capture)?;
        let Allocation { class_name, class_name_len, bytes, objects, .. } = allocation;
        let class = subject
            .image
            .jvm
            .as_ref()
            .and_then(|jvm| jvm.bytes(class_name, u64::from(class_name_len).min(MAX_CLASS_NAME)));
        let what: Arc<str> = String::from_utf8_lossy(class.as_deref().unwrap_or(b"[unknown]")).into();
        let (born, trace) = (taken.time(), Arc::new(trace));
        subject.report_traced(
            capture,
            tid,
            trace.clone(),
            Trigger::Allocation { time: born, class: what.clone(), bytes, objects },
        );
        let thread = subject.threads.see(&taken.sample.who, born).thread.clone();
        Ok(Holding { thread, trace, what, born, bytes: bytes as f64, count: objects as f64 })
    }

    /// An allocator is about to return this block.
    pub fn native_block(
        &self,
        subject: &mut Subject,
        taken: Taken,
        block: NativeBlock,
        capture: &mut CaptureContext,
    ) -> Holding {
        let (sample, born) = (taken.sample, taken.time());
        let thread = subject.threads.see(&sample.who, born).thread.clone();
        let mut user = unwind(subject, taken.registers(), taken.stack(), None, capture, born);
        // Which of its functions the allocator returns from is its own affair.
        if matches!(user.frames.first(), Some(RawFrame::Native { .. })) {
            user.frames.remove(0);
        }
        let origin = subject.origins.get(sample.origin);
        let trace =
            Arc::new(Trace { origin, ..trace(subject, thread.tid, user, sample.task_types, capture, born) });
        let (what, bytes) =
            (if block.is_mapping == 0 { "malloc" } else { "mmap" }.into(), block.bytes as f64);
        Holding { thread, trace, what, born, bytes, count: bytes / block.size.max(1) as f64 }
    }

    /// Reads a sleeping thread's stack from outside. It is kept only if the thread `sleeps_on` afterwards.
    pub fn add_snapshot(
        &self,
        subject: &mut Subject,
        schedule: &Schedule,
        sleeps_on: impl Fn() -> bool,
        capture: &mut CaptureContext,
        now: Nanos,
    ) -> Result<(), Loss> {
        let (at, tid) = (schedule.asleep_at, Tid(schedule.who.tid));
        let len = at.stack_top.saturating_sub(at.site.sp);
        // A thread that has not run yet has no stack.
        let Some(jvm) = subject.image.jvm.as_ref().filter(|_| len > 0) else { return Ok(()) };
        let bytes = jvm.bytes(at.site.sp, len.min(MAX_SNAPSHOT)).ok_or(Loss::SleepStackUnreadable)?;
        let frozen = subject.carriers.frozen_frames(jvm, schedule.who.inner_tid);
        if !sleeps_on() {
            return Err(Loss::SleepOverTooSoon);
        }
        let stack =
            StackCopy { start: at.site.sp, bytes: &bytes, cut: len > MAX_SNAPSHOT, frozen: frozen.as_ref() };
        let registers = Registers::asleep(Cursor { pc: at.pc, sp: at.site.sp, fp: at.fp }, at.link);
        // The thread is still in these methods, so this stack is not late.
        let user = unwind(subject, registers, stack, None, capture, kernel::now());
        let origin = subject.origins.get(at.origin as u32);
        let trace = Trace {
            fault: at.site.fault,
            origin,
            ..trace(subject, tid, user, at.site.task_types, capture, now)
        };
        keep_sleep(subject, &schedule.who, (Nanos(schedule.since), at.site), trace, now);
        Ok(())
    }

    /// If the process's samples have parted from the kernel's account: its name for the user, the first time, and by
    /// how much. `period` is what a sample stands for.
    pub fn check_samples(
        &mut self,
        subject: &Subject,
        now: Nanos,
        period: Nanos,
        with_kernel: bool,
    ) -> Option<(Option<String>, Discrepancy)> {
        let Process { pid, name, .. } = &*subject.info;
        let switches = || subject.handle.as_ref().map_or(0, |process| process.switches());
        let found = self.audit.check(now, period, || kernel::process_cpu(*pid, with_kernel), switches);
        let found = found.filter(|_| !subject.is_dead())?;
        let is_news = !std::mem::replace(&mut self.has_warned_of_audit, true);
        Some((is_news.then(|| format!("pid {pid} ({name})")), found))
    }
}

/// Whether the thread is in Java code whose state changes as it gets on. A call for I/O can move data with no such change.
fn shows_its_progress(stack: &UserStack) -> bool {
    let is_io = |it: &Method| it.is_native && it.meaning.contains(Meaning::IO);
    stack.innermost_method().is_some_and(|it| !is_io(it) || stack.has(Meaning::SELECT))
}

/// The inode of the socket or the pipe whose end a sample's thread has just read.
fn ended_stream(subject: &Subject, taken: Taken, stack: &UserStack) -> Option<u64> {
    let descriptor = taken.registers().descriptor_that_gave_nothing()?;
    stack.innermost_method().filter(|it| it.meaning.contains(Meaning::READ))?;
    subject.handle.as_ref()?.stream(descriptor)
}

/// The contended locks that a sample's thread held. In a native method it is left out, since the heap reader sees it there.
fn held_locks(subject: &Subject, sample: &Sample, stack: &UserStack) -> Vec<WatchedLock> {
    let is_wanted = sample.owners.generation != 0 && stack.innermost_method().is_some_and(|it| !it.is_native);
    let Some((java_thread, id, is_carrier)) =
        is_wanted.then(|| subject.carriers.describe(sample.who.inner_tid)).flatten()
    else {
        return Vec::new();
    };
    let stack = sample.stack_start..sample.stack_start.saturating_add(sample.stack_len.into());
    subject.locks.held(&sample.owners, &SampledThread { java_thread, id, is_carrier, stack })
}

fn keep_sleep(subject: &mut Subject, who: &Identity, (since, site): (Nanos, Site), trace: Trace, now: Nanos) {
    let sleep = long_sleeps::Sleep { tid: Tid(who.tid), inner_tid: who.inner_tid, since };
    subject.long_sleeps.add(sleep, &trace.user);
    subject.locks.note_sleep(who.inner_tid, &trace.user, now);
    subject.threads.find(who, now).ledger.add_stack(since, site, Arc::new(trace));
}

fn unwind(
    subject: &mut Subject,
    registers: Registers,
    stack: StackCopy,
    running: Option<Tid>,
    capture: &mut CaptureContext,
    time: Nanos,
) -> UserStack {
    subject.look_for_jvm(capture, false, time);
    subject.image.unwind(
        registers,
        stack,
        running,
        &mut capture.sources(subject.info.pid, subject.handle.as_ref(), time),
    )
}

/// For a sample that came while the kernel was handling one of fjbpf's probes: see [`TRAP_LEN`].
fn unwind_from_probe(
    subject: &mut Subject,
    taken: Taken,
    is_probed: impl Fn(u64) -> bool,
    capture: &mut CaptureContext,
) -> Option<UserStack> {
    let mut registers = taken.sample.registers;
    registers[REGISTER_PC] = registers[REGISTER_PC].wrapping_sub(TRAP_LEN);
    if taken.sample.kernel_len == 0 || !is_probed(registers[REGISTER_PC]) {
        return None;
    }
    // This walk fails late in the trap, when the kernel has carried the instruction out.
    Some(unwind(subject, Registers::from_kernel(&registers), taken.stack(), None, capture, taken.time()))
        .filter(|user| !user.has_gap())
}

/// The stack from its innermost Java frame on. The rest is how the JVM starts a thread, or reports an allocation.
fn java_trace(
    subject: &mut Subject,
    taken: Taken,
    capture: &mut CaptureContext,
) -> Result<(Tid, Trace), Loss> {
    let time = taken.time();
    let tid = subject.threads.see(&taken.sample.who, time).thread.tid;
    let mut user = unwind(subject, taken.registers(), taken.stack(), None, capture, time);
    let innermost =
        user.frames.iter().position(|frame| matches!(frame, RawFrame::Java { .. } | RawFrame::Gap(_)));
    user.frames.drain(..innermost.ok_or(Loss::StackOutsideJava)?);
    let origin = subject.origins.get(taken.sample.origin);
    Ok((tid, Trace { origin, ..trace(subject, tid, user, taken.sample.task_types, capture, time) }))
}

/// Adds to a stack what the thread's `slot` in the agent held, and notes what the stack shows of the thread.
fn trace(
    subject: &mut Subject,
    tid: Tid,
    mut user: UserStack,
    slot: u32,
    capture: &mut CaptureContext,
    time: Nanos,
) -> Trace {
    let sources = capture.sources(subject.info.pid, subject.handle.as_ref(), time);
    user.perf_map = subject.image.perf_map(user.fresh(), subject.info.hooked, &sources);
    if let Some(outsider) = subject.threads.get(tid).filter(|known| known.thread.pool.is_none()) {
        let mut fresh = user.fresh().iter().filter_map(|frame| user.meaning(*frame));
        outsider.helps = outsider.helps || fresh.any(|it| it.contains(Meaning::EXECUTION));
        if !subject.info.hooked && is_worker(&user) {
            subject.threads.mark_worker(tid);
        }
    }
    if subject.attachment.awaits_workers() && is_worker(&user) && is_worker_in_task(&user) {
        subject.attachment.note_running_task();
    }
    let [executing, unforked] = subject.task_types(slot);
    Trace { user, executing, unforked, ..Trace::default() }
}

fn is_worker(stack: &UserStack) -> bool {
    stack.meanings().rev().take(8).any(|it| it.contains(Meaning::WORKER_LOOP))
}

/// Whether a pool's worker is running the program's code, and not on behalf of a virtual thread.
fn is_worker_in_task(stack: &UserStack) -> bool {
    let mut in_pool = stack.meanings().rev().skip_while(|it| !it.contains(Meaning::WORKER_LOOP));
    in_pool
        .find(|it| it.contains(Meaning::VIRTUAL_THREAD) || !it.contains(Meaning::JDK))
        .is_some_and(|it| !it.contains(Meaning::JDK))
        && stack.has(Meaning::EXECUTION)
}
