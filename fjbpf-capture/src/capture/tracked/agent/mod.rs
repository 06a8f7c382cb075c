//! Reads what a process's agent reports, and moves the attachment on.

mod calls;
mod counts;
mod hooks;
mod live;
mod task_log;

use calls::CallReader;
use counts::CountReader;
use fjbpf_model::units::Nanos;
use hooks::Hooks;
use live::LiveReader;
use task_log::TaskLogReader;

use super::Subject;
use crate::capture::context::CaptureContext;
use crate::kernel::Kernel;

#[derive(Default)]
pub struct AgentReader {
    pub hooks: Hooks,
    pub counts: CountReader,
    pub live: LiveReader,
    calls: CallReader,
    log: TaskLogReader,
}

impl AgentReader {
    /// The kernel's reports must have been taken in first, since they tell of the threads.
    pub fn report_slow_calls(&mut self, subject: &mut Subject, capture: &mut CaptureContext, now: Nanos) {
        self.calls.report_slow_calls(subject, capture, now);
    }

    /// Takes in what cannot wait for a tick.
    pub fn poll(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) {
        self.hooks.advance_attachment(subject, capture, kernel, now);
        subject.read_notes(false, now);
        self.counts.report_queues(subject, capture, now);
        if let Some(agent) = subject.attachment.agent().filter(|_| !kernel.has_ebpf()) {
            subject.threads.read_slots(|inner_tid| agent.link.running(inner_tid));
        }
        self.log.read(subject, capture, now, false);
    }

    pub fn tick(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos, is_last: bool) {
        self.log.read(subject, capture, time, true);
        self.hooks.explain_lack_of_agent(subject, capture, time, is_last);
        self.calls.report_calls(subject, capture, time);
        self.counts.report_counts(subject, capture, time, is_last);
    }
}
