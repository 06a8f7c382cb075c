//! Turns what the kernel and the agent say about one process into raw events.
//!
//! A [`Subject`] is what is known of the process. Six readers add to that, each from one source, and know nothing
//! of each other. This file holds the few places where one needs another's result.

mod agent;
mod heap;
mod native_memory;
mod scheduler;
mod stacks;
mod subject;
mod vm;

use agent::AgentReader;
use fjbpf_common::kernel::{Identity, Sample};
use fjbpf_model::units::Nanos;
use heap::HeapIntake;
use native_memory::NativeMemoryReader;
use scheduler::SchedulerReader;
use stacks::StackReader;
pub use stacks::Taken;
pub use subject::Subject;
use vm::VmReader;

use super::context::{CaptureContext, NativeMemory};
use crate::kernel::{Kernel, Maps, Weight};

pub struct Tracked {
    pub subject: Subject,
    pub stacks: StackReader,
    pub scheduler: SchedulerReader,
    pub agent: AgentReader,
    pub vm: VmReader,
    pub heap: HeapIntake,
    pub native_memory: NativeMemoryReader,
}

impl Tracked {
    pub fn new(subject: Subject) -> Self {
        let (stacks, scheduler, agent, vm, heap, native_memory) = Default::default();
        Self { subject, stacks, scheduler, agent, vm, heap, native_memory }
    }

    /// Clears up what the kernel holds for the process.
    pub fn forget(mut self, maps: &mut Maps) {
        self.native_memory.release(&self.subject, maps);
        self.subject.forget(maps);
    }

    /// Returns whether `who` is running the current image, having moved on to it if it is new.
    pub fn follow_exec(
        &mut self,
        who: &Identity,
        capture: &mut CaptureContext,
        maps: &mut Maps,
        now: Nanos,
    ) -> bool {
        let execs = self.subject.execs_ahead(who);
        if execs > 0 {
            self.native_memory.release(&self.subject, maps);
            (self.vm, self.heap, self.native_memory) = Default::default();
            self.subject.start_new_image(who, capture, maps, now);
        }
        execs >= 0
    }

    /// Puts probes in a new JVM, moves the attachment on, and takes in the news from the agent and the heap.
    pub fn poll_sources(&mut self, capture: &mut CaptureContext, kernel: &mut Kernel, now: Nanos) {
        if self.subject.attachment.look_is_due(now) {
            self.subject.look_for_jvm(capture, true, now);
        }
        // A launched JVM waits for the lease to be taken, so its probes go in before that.
        self.vm.start_watching(&mut self.subject, capture, kernel, now);
        self.vm.place_heap_gauge(&self.subject, &mut kernel.maps);
        if capture.native_memory == NativeMemory::Everybody
            || capture.native_memory == NativeMemory::Jvms && self.subject.is_jvm()
        {
            self.native_memory.poll(&mut self.subject, capture, kernel, now);
        }
        self.agent.poll(&mut self.subject, capture, kernel, now);
        self.heap.poll(&mut self.subject, capture, &mut kernel.maps, now);
    }

    /// A tick of the sampler. It may be from before an `exec`, and is then not `is_current`.
    pub fn add_sample(
        &mut self,
        taken: Taken,
        weight: Weight,
        is_current: bool,
        capture: &mut CaptureContext,
    ) {
        let Sample { who, .. } = taken.sample;
        self.agent.hooks.note_cpu(who, weight.cpu);
        let is_probed = |address| self.vm.has_probe_at(address) || self.native_memory.has_probe_at(address);
        self.stacks.add_sample(&mut self.subject, taken, weight, is_current, is_probed, capture);
    }

    /// Reports all that is summed elsewhere. The scheduler's sums must have been read first.
    pub fn tick(
        &mut self,
        capture: &mut CaptureContext,
        maps: &mut Maps,
        time: Nanos,
        period: Nanos,
        is_last: bool,
    ) {
        let subject = &mut self.subject;
        self.agent.tick(subject, capture, time, is_last);
        self.agent.live.tick(subject, capture, self.vm.examined_until(), time, is_last);
        self.native_memory.tick(subject, capture, maps, time, is_last);
        let parks = self.scheduler.tick(subject, capture, time);
        self.vm.tick(subject, capture, time, parks, period);
        self.heap.tick(subject);
        // After the sums that it marks.
        self.agent.hooks.report_hooked_time(subject, capture, time);
        subject.tidy(capture, time);
    }
}
