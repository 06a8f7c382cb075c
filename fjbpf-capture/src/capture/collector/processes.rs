//! Keeps the processes of a run, by pid.

use fjbpf_common::kernel::Identity;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use crate::capture::Attach;
use crate::capture::context::CaptureContext;
use crate::capture::raw_event::RawEvent;
use crate::capture::tracked::{Subject, Tracked};
use crate::kernel::{self, Maps};

pub struct Processes {
    pub by_pid: FxHashMap<Pid, Tracked>,
    pub attach: Attach,
}

impl Processes {
    /// Returns the process that had its pid before, if any.
    pub fn add(&mut self, mut subject: Subject, capture: &mut CaptureContext, now: Nanos) -> Option<Tracked> {
        subject.attachment.want(self.attach, now);
        capture.raw_events.push(RawEvent::Process(subject.info.clone()));
        self.by_pid.insert(subject.info.pid, Tracked::new(subject))
    }

    pub fn subjects(&mut self) -> impl Iterator<Item = &mut Subject> {
        self.by_pid.values_mut().map(|process| &mut process.subject)
    }

    pub fn subject(&mut self, pid: Pid) -> Option<&mut Subject> {
        self.by_pid.get_mut(&pid).map(|process| &mut process.subject)
    }

    /// Finds or starts tracking the process, and tells whether `who` is running its current image.
    pub fn get_or_insert(
        &mut self,
        who: &Identity,
        capture: &mut CaptureContext,
        maps: &mut Maps,
        now: Nanos,
    ) -> Option<(&mut Tracked, bool)> {
        let (pid, birth) = (Pid(who.pid), kernel::birth(who.process_start));
        if self.by_pid.get(&pid).is_none_or(|known| known.subject.info.birth < birth)
            && let Some(earlier) = self.add(Subject::seen(who), capture, now)
        {
            earlier.forget(maps);
        }
        let process = self.by_pid.get_mut(&pid).filter(|known| known.subject.info.birth == birth)?;
        let is_current = process.follow_exec(who, capture, maps, now);
        Some((process, is_current))
    }
}
