//! What a process's agent reports under `--exact` and `--count`.

use std::collections::BTreeSet;

use fjbpf_common::agent::extra;
use fjbpf_common::task_log::kind;

use super::{Common, Tracked};
use crate::capture::fact::Fact;
use crate::event::{Calls, Entry, Event, TaskLog};
use crate::kernel;
use crate::units::{Nanos, Tid};

#[derive(Default)]
pub struct LogState {
    batches: u64,
    was_broken: bool,
    has_gap: bool,
    /// It came faster than the events were taken.
    is_given_up: bool,
    clock_offset: i64,
}

impl Tracked {
    /// With `always`, whatever the backlog, so that a tick's counts and the log agree.
    pub(super) fn read_log(&mut self, common: &mut Common, time: Nanos, always: bool) -> Option<()> {
        (common.request.extras.flags & extra::EXACT != 0 && !self.log.is_given_up).then_some(())?;
        let link = &mut self.attachment.agent()?.link;
        // An `exec` brings a new link. Its log does not go on from the last one's.
        if link.holds_lease() && link.start_log() {
            self.log.has_gap |= self.log.batches > 0;
            self.log.clock_offset =
                kernel::clock_offsets(&self.handle.as_ref()?.read("timens_offsets").unwrap_or_default())[0];
            self.update(common, |info| info.logs_tasks = true);
        }
        (always || !common.status.backlog.is_busy()).then_some(())?;
        let (mut records, broken) = self.attachment.agent()?.link.new_records()?;
        if common.status.backlog.is_full() && !records.is_empty() {
            self.attachment.agent()?.link.stop_log();
            self.log.is_given_up = true;
            records.clear();
            let why = anyhow::anyhow!(
                "it came faster than it could be written, and all else is kept; use a faster disk, or larger tasks"
            );
            self.warn(common, "has no task log from here on", &why);
        }
        let broken = broken || self.log.has_gap || self.log.is_given_up;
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
        common.status.backlog.add(records.iter().map(|(_, records)| records.len()).sum());
        let tid = |inner: u32| self.threads.by_inner(inner).unwrap_or(Tid(inner));
        let threads = records.into_iter().map(|(inner, records)| (tid(inner), records)).collect();
        let log =
            TaskLog { time, pid: self.info.pid, sequence: self.log.batches, broken, threads: Vec::new() };
        self.log.batches += 1;
        self.declare(common, []);
        common.facts.push(Fact::TaskLog(log, threads, self.log.clock_offset));
        Some(())
    }

    pub(super) fn report_calls(&mut self, common: &mut Common, time: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        for (method, count) in agent.link.new_calls() {
            common.has_counted = true;
            // Another loader's class of the same name may have hooks, and would give a part of the calls.
            if self
                .info
                .spared_classes
                .iter()
                .any(|class| method.rsplit_once('.').is_some_and(|it| it.0 == class))
            {
                continue;
            }
            self.report(common, [], Event::Calls(Calls { time, pid: self.info.pid, method, count }));
        }
    }
}
