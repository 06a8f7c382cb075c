//! What a process's agent reports under `--exact` and `--count`.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use fjbpf_common::agent::extra;
use fjbpf_common::task_log::kind;

use super::{Common, Tracked};
use crate::capture::fact::Fact;
use crate::event::{Calls, Entry, Event, TaskLog};
use crate::kernel;
use crate::units::{Nanos, Tid};

/// With this many batches on their way, the log is left to fill, and the agent then holds the program back.
const MAX_BACKLOG: usize = 4;

#[derive(Default)]
pub struct LogState {
    batches: u64,
    was_broken: bool,
    has_gap: bool,
    clock_offset: i64,
}

impl Tracked {
    /// With `always`, whatever the backlog, so that a tick's counts and the log agree.
    pub(super) fn read_log(&mut self, common: &mut Common, time: Nanos, always: bool) -> Option<()> {
        (common.extras.flags & extra::EXACT != 0 && common.has_begun).then_some(())?;
        let link = &mut self.attachment.agent()?.link;
        // An `exec` brings a new link. Its log does not go on from the last one's.
        if link.holds_lease() && link.start_log() {
            self.log.has_gap |= self.log.batches > 0;
            self.log.clock_offset =
                kernel::clock_offsets(&self.handle.as_ref()?.read("timens_offsets").unwrap_or_default())[0];
            self.update(common, |info| info.logs_tasks = true);
        }
        (always || common.backlog.load(Relaxed) < MAX_BACKLOG).then_some(())?;
        let (records, broken) = self.attachment.agent()?.link.new_records()?;
        let broken = broken || self.log.has_gap;
        let is_news = broken != std::mem::replace(&mut self.log.was_broken, broken);
        (is_news || !records.is_empty()).then_some(())?;
        common.events_lost += u64::from(is_news);

        let entries =
            records.iter().flat_map(|(_, records)| records).map(|record| Entry::of_record(*record, 0));
        let mut types = BTreeSet::new();
        entries
            .filter(|entry| entry.kind == kind::BEGIN)
            .for_each(|entry| _ = types.insert(entry.value as u32));
        types.into_iter().for_each(|id| _ = self.declare_type(common, id));
        if records.iter().any(|(inner, _)| self.threads.by_inner(*inner).is_none()) {
            self.read_notes(true, time);
        }
        let tid = |inner: u32| self.threads.by_inner(inner).unwrap_or(Tid(inner));
        let threads = records.into_iter().map(|(inner, records)| (tid(inner), records)).collect();
        let log =
            TaskLog { time, pid: self.info.pid, sequence: self.log.batches, broken, threads: Vec::new() };
        self.log.batches += 1;
        self.declare(common, []);
        common.backlog.fetch_add(1, Relaxed);
        common.facts.push(Fact::TaskLog(log, threads, self.log.clock_offset));
        Some(())
    }

    pub(super) fn report_calls(&mut self, common: &mut Common, time: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        for (method, count) in agent.link.new_calls() {
            common.has_counted = true;
            self.report(common, [], Event::Calls(Calls { time, pid: self.info.pid, method, count }));
        }
    }
}
