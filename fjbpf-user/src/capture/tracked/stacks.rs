//! The stacks that are taken in a process, on whatever occasion.

use std::sync::Arc;

use fjbpf_common::kernel::{Duty, REGISTER_PC, REGISTER_SP, Sample, Schedule, Site, occasion};
use fjbpf_common::names::is_jdk_class;

use super::{Common, Sources, Tracked, sources};
use crate::capture::fact::{Fact, Occasion, Trace};
use crate::capture::image::Image;
use crate::units::{Nanos, Tid};
use crate::unwind::{Cursor, RawFrame, Registers, StackCopy};

const WORKER_LOOP: &str = "java.util.concurrent.ForkJoinPool.runWorker";
const EXECUTION: &str = "java.util.concurrent.ForkJoinTask.doExec";
const COMPENSATION: &str = "java.util.concurrent.ForkJoinPool.tryCompensate";
const VIRTUAL_THREAD: &str = "java.lang.VirtualThread";
const MAX_SNAPSHOT: u64 = 1 << 20;

fn copy<'a>(sample: &Sample, bytes: &'a [u8]) -> (Registers, StackCopy<'a>) {
    let stack = StackCopy { start: sample.stack_start, bytes, cut: sample.flags & Sample::CUT != 0 };
    (Registers::from_kernel(&sample.registers), stack)
}

/// Whether a pool's worker is running the program's code, and not on behalf of a virtual thread.
fn is_worker_in_task(trace: &Trace) -> bool {
    let mut in_pool = trace.java_methods().rev().skip_while(|name| *name != WORKER_LOOP);
    in_pool
        .find(|name| name.starts_with(VIRTUAL_THREAD) || !is_jdk_class(name))
        .is_some_and(|name| !is_jdk_class(name))
        && trace.java_methods().any(|name| name == EXECUTION)
}

impl Tracked {
    pub fn sample(
        &mut self,
        sample: &Sample,
        stack: &[u8],
        (cpu, cycles): (Nanos, u64),
        is_current: bool,
        common: &mut Common,
    ) {
        let (time, (registers, stack)) = (Nanos(sample.time), copy(sample, stack));
        let frames = if sample.flags & Sample::KERNEL_ONLY != 0 {
            Vec::new()
        } else if is_current {
            self.unwind_from_probe(sample, stack, common)
                .unwrap_or_else(|| self.unwind(registers, stack, common, time))
        } else {
            let (mut earlier, sources) = (Image::default(), &mut sources!(self, common, time));
            sources.process = None;
            earlier.space.refresh(sources, true);
            earlier.unwind(registers, stack, sources)
        };
        let tid = self.threads.see(&sample.who, time).thread.tid;
        if let Some(recompilation) = &mut self.hooks.recompilation
            && Duty::of(sample.who.comm) == Duty::Jit
        {
            recompilation.jit_cpu += cpu;
        }
        let kernel = sample.kernel.iter().take(sample.kernel_len as usize).copied().collect();
        let trace = Trace { kernel, ..self.trace(tid, frames, sample.task_types, common, time) };
        self.report_traced(common, tid, Arc::new(trace), Occasion::Sample { time, cpu, cycles });
    }

    /// A stack that was taken for a sleep, a new thread or an allocation.
    pub fn occasion(&mut self, sample: &Sample, stack: &[u8], common: &mut Common) -> Option<()> {
        (self.image.jvm.is_some() && sample.flags & Sample::KERNEL_ONLY == 0).then_some(())?;
        let (time, (registers, stack)) = (Nanos(sample.time), copy(sample, stack));
        let tid = self.threads.see(&sample.who, time).thread.tid;
        let mut frames = self.unwind(registers, stack, common, time);
        if sample.occasion != occasion::SLEEP {
            // The rest is how the JVM starts a thread, or reports an allocation.
            frames.drain(
                ..frames
                    .iter()
                    .position(|frame| matches!(frame, RawFrame::Java { .. } | RawFrame::Gap(_)))?,
            );
        }
        let trace = Arc::new(self.trace(tid, frames, sample.task_types, common, time));
        match sample.occasion {
            occasion::SLEEP => {
                let site = Site { sp: sample.registers[REGISTER_SP], task_types: sample.task_types.into() };
                self.threads.get(tid)?.ledger.add_stack(time, site, trace);
            }
            occasion::SPAWN if trace.java_methods().any(|name| name == COMPENSATION) => {
                self.report_traced(common, tid, trace, Occasion::Spare { time });
            }
            occasion::ALLOCATION => {
                let [name, len, bytes, objects] = sample.values;
                let class = self.image.jvm.as_ref()?.bytes(name, len.min(1024));
                let class = String::from_utf8_lossy(class.as_deref().unwrap_or(b"[unknown]")).into();
                self.report_traced(common, tid, trace, Occasion::Allocation { time, class, bytes, objects });
            }
            _ => {}
        }
        Some(())
    }

    /// Reads a sleeping thread's stack from outside. It is kept only if the thread `sleeps_on` afterwards.
    pub fn snapshot(
        &mut self,
        schedule: &Schedule,
        sleeps_on: impl Fn() -> bool,
        common: &mut Common,
        now: Nanos,
    ) -> Option<()> {
        let (rest, tid) = (schedule.rest, Tid(schedule.who.tid));
        let len = rest.stack_top.checked_sub(rest.site.sp).filter(|len| *len > 0)?;
        let bytes =
            self.image.jvm.as_ref()?.bytes(rest.site.sp, len.min(MAX_SNAPSHOT)).filter(|_| sleeps_on())?;
        let stack = StackCopy { start: rest.site.sp, bytes: &bytes, cut: len > MAX_SNAPSHOT };
        let frames = self.unwind(
            Registers::at(Cursor { pc: rest.pc, sp: rest.site.sp, fp: rest.fp }),
            stack,
            common,
            now,
        );
        let trace = self.trace(tid, frames, rest.site.task_types as u32, common, now);
        self.threads.get(tid)?.ledger.add_stack(Nanos(schedule.since), rest.site, Arc::new(trace));
        Some(())
    }

    /// A probe's trap leaves the instruction pointer one byte on, though the instruction there has not run.
    fn unwind_from_probe(
        &mut self,
        sample: &Sample,
        stack: StackCopy,
        common: &mut Common,
    ) -> Option<Vec<RawFrame>> {
        let probe = sample.registers[REGISTER_PC].wrapping_sub(1);
        (sample.kernel_len > 0 && self.vm.as_ref()?.has_probe_at(probe)).then_some(())?;
        let mut registers = sample.registers;
        registers[REGISTER_PC] = probe;
        let frames = self.unwind(Registers::from_kernel(&registers), stack, common, Nanos(sample.time));
        // Late in the trap, the kernel has carried it out.
        (!frames.iter().any(|frame| matches!(frame, RawFrame::Gap(_)))).then_some(frames)
    }

    fn unwind(
        &mut self,
        registers: Registers,
        stack: StackCopy,
        common: &mut Common,
        time: Nanos,
    ) -> Vec<RawFrame> {
        self.look_for_jvm(common, false, time);
        self.image.unwind(registers, stack, &mut sources!(self, common, time))
    }

    fn trace(
        &mut self,
        tid: Tid,
        frames: Vec<RawFrame>,
        slot: u32,
        common: &mut Common,
        time: Nanos,
    ) -> Trace {
        let perf_map = self.image.perf_map(&frames, self.info.hooked, &sources!(self, common, time));
        let [executing, unforked] = self.task_types(slot);
        let trace = Trace { kernel: Vec::new(), frames, perf_map, executing, unforked };
        if let Some(outsider) =
            self.threads.get(tid).filter(|known| known.thread.pool.is_none() && !known.helps)
        {
            outsider.helps = trace.java_methods().any(|name| name == EXECUTION);
        }
        if !self.info.hooked
            && self.threads.get(tid).is_some_and(|known| known.thread.pool.is_none())
            && trace.java_methods().rev().take(8).any(|name| name == WORKER_LOOP)
        {
            self.threads.mark_worker(tid);
        }
        if self.attachment.awaits_workers() && is_worker_in_task(&trace) {
            self.attachment.note_running_task();
        }
        trace
    }

    pub(super) fn report_traced(
        &mut self,
        common: &mut Common,
        tid: Tid,
        trace: Arc<Trace>,
        occasion: Occasion,
    ) {
        let thread = self.thread(tid);
        self.declare(common, thread);
        common.facts.push(Fact::Traced(tid, trace, occasion));
    }
}
