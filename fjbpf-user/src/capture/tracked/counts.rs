//! What a process's agent reports: its threads, counts, steals and queues.

use std::sync::Arc;

use fjbpf_common::kernel::Notice;

use super::{Common, Tracked};
use crate::capture::fact::Fact;
use crate::event::{Event, Queues, Steal, Takes, TaskCounts, Thread};
use crate::jvm::Take;
use crate::units::{Nanos, TaskTypeId};

impl Tracked {
    /// Threads that the kernel has not shown yet are looked up if they are workers, or if `thorough`.
    pub fn read_notes(&mut self, thorough: bool, now: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let mut look_up = thorough;
        for note in agent.link.new_notes() {
            if let Some(inner_tid) =
                note.inner_tid.or_else(|| self.image.jvm.as_ref()?.inner_tid(note.vm_thread))
            {
                let is_worker = note.pool.is_some();
                look_up |= !self.threads.describe(inner_tid, note, now) && is_worker;
            }
        }
        if let Some(process) = self.handle.as_ref().filter(|_| look_up) {
            self.threads.list(process, now);
        }
    }

    pub(super) fn read_queues(&mut self, common: &mut Common, time: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        for reading in agent.link.new_readings() {
            if let Some(pool) = self.threads.pools.id_of(reading.pool) {
                self.report(common, [], Event::Queues(Queues { time, pid: self.info.pid, pool, ..reading }));
            }
        }
    }

    pub(super) fn declare_type(&mut self, common: &mut Common, id: u32) -> Option<TaskTypeId> {
        let task_type = self.task_type(id)?;
        common.facts.extend([Fact::Process(self.info.clone()), Fact::TaskType(task_type)]);
        Some(TaskTypeId(id))
    }

    pub fn steal(&mut self, notice: &Notice, common: &mut Common) -> Option<()> {
        let time = Nanos(notice.time);
        let thief = self.threads.see(&notice.who, time).thread.clone();
        let victim = self.threads.by_java_id(notice.values[0])?;
        let task_type = self.declare_type(common, notice.values[1] as u32)?;
        let steal = Steal { time, thief: thief.tid, victim: victim.tid, task_type, cpu: notice.cpu };
        self.report(common, [thief, victim], Event::Steal(steal));
        Some(())
    }

    pub(super) fn report_counts(&mut self, common: &mut Common, time: Nanos, is_last: bool) {
        for take in std::mem::take(&mut self.unplaced) {
            self.report_take(common, take, time, true);
        }
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let (counts, takes) = (agent.link.new_counts(), agent.link.new_takes());
        common.events_lost = common.events_lost.saturating_add(agent.link.new_losses());
        agent.link.beat();
        for (id, counts) in counts {
            if let Some(task_type) = self.declare_type(common, id.0) {
                common.facts.push(Fact::Event(Event::TaskCounts(TaskCounts {
                    time,
                    pid: self.info.pid,
                    task_type,
                    counts,
                })));
            }
        }
        // A thread may have started since the agent's notes were last read.
        if takes.iter().any(|(thief, victim, _)| self.pair(*thief, *victim).is_none()) {
            self.read_notes(true, time);
        }
        takes.into_iter().for_each(|take| self.report_take(common, take, time, is_last));
    }

    /// A thread that has come and gone since the kernel was last read is known by the next tick.
    fn report_take(&mut self, common: &mut Common, take: Take, time: Nanos, is_last_try: bool) {
        let (thief, victim, count) = take;
        match self.pair(thief, victim) {
            Some((thief, victim)) => {
                let takes =
                    Takes { time, thief: thief.tid, victim: victim.as_ref().map(|victim| victim.tid), count };
                self.report(common, [thief].into_iter().chain(victim), Event::Takes(takes));
            }
            None if is_last_try => common.events_lost = common.events_lost.saturating_add(count),
            None => self.unplaced.push(take),
        }
    }

    fn pair(&self, thief: u64, victim: Option<u64>) -> Option<(Arc<Thread>, Option<Arc<Thread>>)> {
        let victim = victim.map_or(Some(None), |victim| self.threads.by_java_id(victim).map(Some))?;
        Some((self.threads.by_java_id(thief)?, victim))
    }
}
