//! Reads an agent's counts of tasks, its steals and its readings of the queues.

use std::sync::Arc;

use fjbpf_common::kernel::{self, KernelEvent};
use fjbpf_model::event::{Event, ExecutorTasks, Queues, Steal, Takes, TaskCounts, Thread};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::Nanos;

use crate::capture::context::CaptureContext;
use crate::capture::raw_event::RawEvent;
use crate::capture::tracked::Subject;
use crate::jvm::Take;

#[derive(Default)]
pub struct CountReader {
    /// The takes whose threads were not known at the last tick.
    unplaced: Vec<Take>,
    reported_at: Nanos,
    has_warned_of_lost_counts: bool,
}

impl CountReader {
    pub fn report_queues(&self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos) {
        let Some(agent) = subject.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        for reading in agent.link.new_readings() {
            if let Some(pool) = subject.threads.pools.id_of(reading.pool) {
                subject.report(
                    capture,
                    [],
                    Event::Queues(Queues { time, pid: subject.info.pid, pool, ..reading }),
                );
            }
        }
    }

    /// A steal as the kernel's probe saw it, with its time. The agent counts it in any case.
    pub fn add_steal(
        &self,
        subject: &mut Subject,
        event: &KernelEvent,
        steal: kernel::Steal,
        capture: &mut CaptureContext,
    ) -> Result<(), Loss> {
        let time = Nanos(event.time);
        let thief = subject.threads.see(&event.who, time).thread.clone();
        let victim = subject.threads.by_java_id(steal.victim).ok_or(Loss::StealOfUnknownThread)?;
        let task_type = subject.declare_type(capture, steal.task_type).ok_or(Loss::StealOfUnknownType)?;
        let steal = Steal { time, thief: thief.tid, victim: victim.tid, task_type, cpu: event.cpu };
        subject.report(capture, [thief, victim], Event::Steal(steal));
        Ok(())
    }

    pub fn report_counts(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        time: Nanos,
        is_last: bool,
    ) {
        for take in std::mem::take(&mut self.unplaced) {
            self.report_take(subject, capture, take, time, true);
        }
        let Some(agent) = subject.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let (counts, takes, lost) =
            (agent.link.new_counts(), agent.link.new_takes(), agent.link.new_losses());
        let executors = agent.link.new_executor_tasks(|id| subject.threads.by_java_id(id)?.executor.clone());
        agent.link.beat();
        capture.losses.add(Loss::AgentTableFull, lost);
        if lost > 0 && !std::mem::replace(&mut self.has_warned_of_lost_counts, true) {
            let why = anyhow::anyhow!(
                "it has more threads, task types, executors or methods than the agent has room for"
            );
            subject.warn(capture, "has counts that are missing or too low", &why);
        }
        let (pid, start) =
            (subject.info.pid, std::mem::replace(&mut self.reported_at, time).max(capture.start));
        for tasks in executors {
            subject.report(
                capture,
                [],
                Event::ExecutorTasks(ExecutorTasks { pid, start, end: time, ..tasks }),
            );
        }
        for (id, counts) in counts {
            if let Some(task_type) = subject.declare_type(capture, id.0) {
                capture.raw_events.push(RawEvent::Event(Event::TaskCounts(TaskCounts {
                    time,
                    pid: subject.info.pid,
                    task_type,
                    counts,
                })));
            }
        }
        // A thread may have started since the agent's notes were last read.
        if takes.iter().any(|(thief, victim, _)| pair(subject, *thief, *victim).is_none()) {
            subject.read_notes(true, time);
        }
        for take in takes {
            self.report_take(subject, capture, take, time, is_last);
        }
    }

    /// A thread that has come and gone since the kernel was last read is known by the next tick.
    fn report_take(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        take: Take,
        time: Nanos,
        is_last_try: bool,
    ) {
        let (thief, victim, count) = take;
        match pair(subject, thief, victim) {
            Some((thief, victim)) => {
                let takes =
                    Takes { time, thief: thief.tid, victim: victim.as_ref().map(|victim| victim.tid), count };
                subject.report(capture, [thief].into_iter().chain(victim), Event::Takes(takes));
            }
            None if is_last_try => capture.losses.add(Loss::TakeOfUnknownThread, count),
            None => self.unplaced.push(take),
        }
    }
}

/// The threads that have these Java thread ids, if both are known. A submission has no victim.
fn pair(subject: &Subject, thief: u64, victim: Option<u64>) -> Option<(Arc<Thread>, Option<Arc<Thread>>)> {
    let victim = victim.map_or(Some(None), |victim| subject.threads.by_java_id(victim).map(Some))?;
    Some((subject.threads.by_java_id(thief)?, victim))
}
