//! Reads an agent's log of tasks, under `--exact`.

use std::collections::BTreeSet;

use fjbpf_common::agent::extra;
use fjbpf_model::event::entry::kind;
use fjbpf_model::event::{Entries, Entry, Event, TaskLog};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Tid};

use crate::capture::context::CaptureContext;
use crate::capture::raw_event::RawEvent;
use crate::capture::task_records::to_entry;
use crate::capture::tracked::Subject;
use crate::kernel;

#[derive(Default)]
pub struct TaskLogReader {
    batches: u64,
    /// The last batch said that the log is broken.
    was_broken: bool,
    has_gap: bool,
    /// The log came faster than it could be written.
    is_given_up: bool,
    /// How far the JVM's clock is ahead of the host's.
    clock_offset: i64,
}

impl TaskLogReader {
    /// With `always`, it reads whatever the backlog, so that a tick's counts and the log agree.
    pub fn read(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos, always: bool) {
        if capture.request.extras.flags & extra::EXACT == 0 || self.is_given_up {
            return;
        }
        self.start(subject, capture);
        let Some(agent) = subject.attachment.agent().filter(|_| always || !capture.status.backlog.is_busy())
        else {
            return;
        };
        let Some((batch, broken)) = agent.link.new_records() else { return };
        let (mut types, mut last_type) = (BTreeSet::new(), None);
        let mut note_type = |entry: &Entry| {
            if entry.kind == kind::BEGIN && last_type.replace(entry.value) != Some(entry.value) {
                types.insert(entry.value as u32);
            }
        };
        let mut records: Vec<(u32, Entries)> = Vec::new();
        for (inner, written) in batch.threads() {
            let entries = written.filter_map(|record| to_entry(record, self.clock_offset));
            records.push((inner, entries.inspect(&mut note_type).collect()));
        }
        drop(batch);
        if capture.status.backlog.is_full() && !records.is_empty() {
            agent.link.stop_log();
            self.is_given_up = true;
            records.clear();
            let why = anyhow::anyhow!(
                "it came faster than it could be written, and all else is kept; use a faster disk, or larger tasks"
            );
            subject.warn(capture, "has no task log from here on", &why);
        }
        let broken = broken || self.has_gap || self.is_given_up;
        if broken != std::mem::replace(&mut self.was_broken, broken) {
            capture.losses.add(Loss::TaskLogGap, 1);
        } else if records.is_empty() {
            return;
        }

        for id in types {
            subject.declare_type(capture, id);
        }
        if records.iter().any(|(inner, _)| subject.threads.by_inner(*inner).is_none()) {
            subject.read_notes(true, time);
        }
        capture.status.backlog.add(records.iter().map(|(_, records)| records.count()).sum());
        let tid = |inner: u32| subject.threads.by_inner(inner).unwrap_or(Tid(inner));
        let threads = records.into_iter().map(|(inner, records)| (tid(inner), records)).collect();
        let log = TaskLog { time, pid: subject.info.pid, sequence: self.batches, broken, threads };
        self.batches += 1;
        subject.declare(capture, []);
        capture.raw_events.push(RawEvent::Event(Event::TaskLog(log)));
    }

    /// Starts to read the log of a new link. After an `exec`, that does not go on from the last link's.
    fn start(&mut self, subject: &mut Subject, capture: &mut CaptureContext) {
        if subject.attachment.agent().is_some_and(|agent| agent.link.holds_lease() && agent.link.start_log())
        {
            self.has_gap |= self.batches > 0;
            let offsets = subject.handle.as_ref().and_then(|process| process.read("timens_offsets").ok());
            self.clock_offset = kernel::clock_offsets(&offsets.unwrap_or_default())[0];
            subject.update(capture, |info| info.logs_tasks = true);
        }
    }
}
