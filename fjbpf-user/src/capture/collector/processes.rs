//! The processes of a run, by pid.

use fjbpf_common::kernel::Identity;
use rustc_hash::FxHashMap;

use crate::capture::Attach;
use crate::capture::fact::Fact;
use crate::capture::tracked::{Common, Tracked};
use crate::kernel::{self, Maps};
use crate::units::{Nanos, Pid};

pub struct Processes {
    pub by_pid: FxHashMap<Pid, Tracked>,
    pub attach: Attach,
}

impl Processes {
    pub fn add(&mut self, mut process: Tracked, common: &mut Common, now: Nanos) -> Option<Tracked> {
        process.attachment.want(self.attach, now);
        common.facts.push(Fact::Process(process.info().clone()));
        self.by_pid.insert(process.info().pid, process)
    }

    /// Finds or starts tracking the process, and tells whether `who` is running its current image.
    pub fn of(
        &mut self,
        who: &Identity,
        common: &mut Common,
        maps: &mut Maps,
        now: Nanos,
    ) -> Option<(&mut Tracked, bool)> {
        let (pid, birth) = (Pid(who.pid), kernel::birth(who.process_start));
        if self.by_pid.get(&pid).is_none_or(|known| known.info().birth < birth)
            && let Some(earlier) = self.add(Tracked::seen(who), common, now)
        {
            earlier.forget(maps);
        }
        let process = self.by_pid.get_mut(&pid).filter(|known| known.info().birth == birth)?;
        let is_current = process.follow_exec(who, common, maps, now);
        Some((process, is_current))
    }
}
