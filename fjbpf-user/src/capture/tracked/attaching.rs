//! Moves a process's attachment on, and tells the user what the agent does and does not cover.

use std::time::Duration;

use anyhow::anyhow;
use fjbpf_common::agent::extra;

use super::{Common, Sources, Tracked, sources};
use crate::capture::recompilation::Recompilation;
use crate::event::{Event, HookedTime};
use crate::jvm::Spared;
use crate::jvm::attach::{Attempt, Shortage};
use crate::kernel::{self, Kernel};
use crate::process::Handle;
use crate::text::{count, duration};
use crate::units::Nanos;

const OBSERVED: &str = "is observed without the agent, so its tasks are not counted";
/// Of the methods in long calls, this many are named.
const NAMED: usize = 5;
const LAST_WORD: Nanos = Nanos::millis(2000);
const ROOM_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Hooks {
    /// While the pool's are in: up to when that has been reported.
    reported: Option<Nanos>,
    /// Those in the program's classes too.
    are_all_in: bool,
    pub recompilation: Option<Recompilation>,
    /// The user has been told that the process is only observed.
    is_said_to_be_observed: bool,
}

impl Tracked {
    pub(super) fn advance_attachment(&mut self, common: &mut Common, kernel: &mut Kernel, now: Nanos) {
        if self.attachment.agent().is_some_and(|agent| agent.hooked && !agent.link.holds_lease()) {
            let why = anyhow!("fjbpf was stopped or stalled, and the agent took its hooks off until now");
            self.warn(common, "has gaps in its counts", &why);
            self.attachment.restart(self.info.pid, &mut kernel.maps, now);
        }
        if std::mem::take(&mut self.threads.has_new_worker) {
            self.attachment.note_possible_worker();
        }
        if let Err(error) = self.attachment.advance(
            &mut self.image,
            &mut sources!(self, common, now),
            kernel,
            &common.request,
        ) && !self.is_dead()
        {
            self.hooks.is_said_to_be_observed = true;
            self.warn(common, OBSERVED, &error);
        }
        let (is_counting, is_hooked) = self
            .attachment
            .agent()
            .map_or((false, false), |it| (it.hooked || it.link.is_counting(), it.hooked));
        if is_counting && !self.info.hooked {
            self.hooks.reported = Some(now);
            self.note_replacing();
            self.update(common, |info| info.hooked = true);
        } else if !is_counting && self.info.hooked {
            self.hooks.reported = None;
            self.image.space.expire();
            self.update(common, |info| (info.hooked, info.samples_allocations) = (false, false));
        }
        if is_hooked && !self.hooks.are_all_in {
            self.note_replacing();
            self.note_all_hooks(common, now);
        }
        self.hooks.are_all_in = is_hooked;
    }

    /// Either the pool's classes or the program's may be the first to be replaced.
    fn note_replacing(&mut self) {
        self.image.space.expire();
        let is_first = self.attachment.agent().is_some_and(|agent| agent.link.was_first_to_replace());
        let keeps_code = self.image.jvm.as_ref().and_then(|jvm| jvm.flag("AlwaysRecordEvolDependencies"));
        if is_first && keeps_code != Some(true) && self.hooks.recompilation.is_none() {
            let compiled_for = self.image.jvm.as_mut().and_then(|jvm| jvm.readings()?.compiling);
            self.hooks.recompilation = Some(Recompilation::new(compiled_for.map(Nanos)));
        }
    }

    fn note_all_hooks(&mut self, common: &mut Common, now: Nanos) {
        let Some(link) = self.attachment.agent().map(|agent| &agent.link) else { return };
        let (samples_allocations, spared) = (link.granted() & extra::ALLOCATIONS != 0, link.spared());
        common.has_hooked = true;
        let class = |method: &String| method.rsplit_once('.').map_or("", |(class, _)| class).to_owned();
        self.update(common, |info| {
            info.samples_allocations = samples_allocations;
            info.is_debugged = spared.for_debugger;
            info.spared_classes = spared.methods.iter().map(class).collect();
        });
        if std::mem::take(&mut self.hooks.is_said_to_be_observed) {
            let why = anyhow!("its tasks are counted from {} into the run", duration(now - common.start));
            self.warn(common, "has the agent now", &why);
        }
        if common.request.extras.flags & extra::ALLOCATIONS != 0 && !samples_allocations {
            let why = anyhow!("that takes JDK 11 or later, and no other agent that samples them");
            self.warn(common, "has no allocations sampled", &why);
        }
        self.explain_spared(common, &spared);
    }

    fn explain_spared(&self, common: &mut Common, spared: &Spared) {
        let (classes, why) = if spared.for_debugger {
            (
                "its classes",
                anyhow!(
                    "they are left alone under a debugger, whose breakpoints would be erased; run it without JDWP"
                ),
            )
        } else if !spared.methods.is_empty() {
            let mut names = spared.methods[..spared.methods.len().min(NAMED)].join(", ");
            if spared.methods.len() > NAMED {
                names += &format!(" and {} more", count((spared.methods.len() - NAMED) as u64));
            }
            let harm = "a method that is running when its class is replaced stays interpreted";
            (
                "some classes",
                anyhow!("{harm}, and a long call is under way in {names}; launch it with `fjbpf record --`"),
            )
        } else {
            return;
        };
        common.has_counted = true;
        let missing =
            [(extra::CALLS, "counts of calls"), (extra::EXACT, "counts of direct calls of compute()")];
        let missing = missing.iter().filter(|(flag, _)| common.request.extras.flags & flag != 0);
        let missing: Vec<_> = missing.map(|(_, what)| *what).collect();
        self.warn(common, &format!("has no {} for {classes}", missing.join(" or ")), &why);
    }

    /// A JVM that has just started is given time to make its pools.
    pub(super) fn explain_lack_of_agent(&mut self, common: &mut Common, time: Nanos, is_last: bool) {
        // The cause of a failure is worth a short wait. All processes share it, since their helpers run side by side.
        if is_last
            && !self.is_dead()
            && let Some(why) =
                self.attachment.call_off(Duration::from_nanos((time + LAST_WORD - kernel::now()).0))
        {
            self.warn(common, OBSERVED, &why);
        } else if self.attachment.awaits_workers()
            && !self.hooks.is_said_to_be_observed
            && (is_last || !self.handle.as_ref().is_some_and(Handle::is_young))
        {
            self.hooks.is_said_to_be_observed = true;
            let why = anyhow!(
                "it has no fork/join workers so far, virtual threads' carriers aside; --attach would add whole thread \
                 names, and exact counts and steals from the first task or virtual thread on"
            );
            self.warn(common, "is observed without the agent", &why);
        }
    }

    pub fn check_room_to_unhook(&mut self, common: &Common) -> Option<Attempt> {
        let process = self.handle.as_ref().filter(|it| self.exited.is_none() && it.is_alive())?;
        self.attachment.check_room_to_unhook(process, &common.request)
    }

    /// Leaves the hooks in a JVM for which `check` finds no room.
    pub fn heed_room_to_unhook(&mut self, common: &mut Common, mut check: Attempt) {
        let cause = match check.outcome_within(ROOM_PATIENCE) {
            Some(Ok(_)) => return,
            Some(Err(error)) => match error.downcast_ref::<Shortage>() {
                Some(shortage) => shortage.cause().to_owned(),
                None => return,
            },
            None => "it could not be checked in time".into(),
        };
        if !self.is_dead() {
            self.attachment.agent().into_iter().for_each(|agent| agent.link.note_cramped());
            let why = anyhow!("taking them out needs room as attaching does, and {cause}");
            self.warn(common, "keeps its hooks, switched off", &why);
        }
    }

    pub(super) fn report_hooked_time(&mut self, common: &mut Common, time: Nanos) {
        let Some(reported) = &mut self.hooks.reported else { return };
        let until = self.exited.map_or(time, |exited| exited.min(time)).max(*reported);
        let counted = until - std::mem::replace(reported, until);
        if counted == Nanos(0) {
            return;
        }
        let recompiling = self.hooks.recompilation.as_mut().map_or(Nanos(0), |it| it.review(counted));
        self.hooks.recompilation.take_if(|it| it.is_over());
        self.report(
            common,
            [],
            Event::HookedTime(HookedTime { time, pid: self.info.pid, counted, recompiling }),
        );
    }
}
