//! Moves a process's attachment on, and tells the user what the agent does and does not cover.

use std::time::Duration;

use anyhow::anyhow;
use fjbpf_common::agent::extra;
use fjbpf_common::kernel::{Identity, JvmThreadKind};
use fjbpf_model::event::{Event, HookedTime};
use fjbpf_model::text::{duration, some_of};
use fjbpf_model::units::Nanos;

use crate::capture::address_space::Sources;
use crate::capture::context::CaptureContext;
use crate::capture::recompilation::Recompilation;
use crate::capture::tracked::Subject;
use crate::jvm::Spared;
use crate::jvm::attach::{Attempt, Shortage};
use crate::kernel::{self, Kernel};
use crate::process::Handle;

const OBSERVED: &str = "is observed without the agent, so its tasks are not counted";
/// How long the end of the run waits to hear why an attempt to attach has failed.
const LAST_WORD: Nanos = Nanos::millis(2000);
const ROOM_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Hooks {
    /// While the hooks are in the pool's classes: the time up to which that has been reported.
    reported: Option<Nanos>,
    /// The hooks are in the program's classes too.
    are_all_in: bool,
    recompilation: Option<Recompilation>,
    /// The user has been told that the process is only observed.
    is_said_to_be_observed: bool,
}

impl Hooks {
    pub fn advance_attachment(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) {
        if subject.attachment.agent().is_some_and(|agent| agent.hooked && !agent.link.holds_lease()) {
            let why = anyhow!("fjbpf was stopped or stalled, and the agent took its hooks off until now");
            subject.warn(capture, "has gaps in its counts", &why);
            subject.attachment.restart(subject.info.pid, &mut kernel.maps, now);
        }
        if std::mem::take(&mut subject.threads.has_new_worker) {
            subject.attachment.note_possible_worker();
        }
        if let Err(error) = subject.attachment.advance(
            &mut subject.image,
            &mut Sources {
                pid: subject.info.pid,
                process: subject.handle.as_ref(),
                history: &capture.history,
                files: &mut capture.files,
                now,
            },
            kernel,
            &capture.request,
        ) && !subject.is_dead()
        {
            self.is_said_to_be_observed = true;
            subject.warn(capture, OBSERVED, &error);
        }
        let (is_counting, is_hooked) = subject
            .attachment
            .agent()
            .map_or((false, false), |it| (it.hooked || it.link.is_counting(), it.hooked));
        if is_counting && !subject.info.hooked {
            self.reported = Some(now);
            self.note_replacing(subject);
            subject.update(capture, |info| info.hooked = true);
        } else if !is_counting && subject.info.hooked {
            self.reported = None;
            subject.image.space.expire();
            subject.update(capture, |info| {
                info.hooked = false;
                (info.samples_allocations, info.follows_objects, info.times_calls) = (false, false, false);
            });
        }
        if is_hooked && !self.are_all_in {
            self.note_replacing(subject);
            self.note_all_hooks(subject, capture, now);
        }
        self.are_all_in = is_hooked;
    }

    /// Either the pool's classes or the program's may be the first to be replaced.
    fn note_replacing(&mut self, subject: &mut Subject) {
        subject.image.space.expire();
        let is_first = subject.attachment.agent().is_some_and(|agent| agent.link.was_first_to_replace());
        let keeps_code = subject.image.jvm.as_ref().and_then(|jvm| jvm.flag("AlwaysRecordEvolDependencies"));
        if is_first && keeps_code != Some(true) && self.recompilation.is_none() {
            let compiled_for = subject.image.jvm.as_mut().and_then(|jvm| jvm.readings()?.compiling);
            self.recompilation = Some(Recompilation::new(compiled_for.map(Nanos)));
        }
    }

    fn note_all_hooks(&mut self, subject: &mut Subject, capture: &mut CaptureContext, now: Nanos) {
        let Some(link) = subject.attachment.agent().map(|agent| &agent.link) else { return };
        let (samples_allocations, spared) = (link.granted() & extra::ALLOCATIONS != 0, link.spared());
        let [keeps_origins, follows_objects, times_calls] =
            [extra::ORIGINS, extra::LIVE, extra::TIMES].map(|flag| link.granted() & flag != 0);
        capture.has_hooked = true;
        let class = |method: &String| method.rsplit_once('.').map_or("", |(class, _)| class).to_owned();
        subject.update(capture, |info| {
            info.samples_allocations = samples_allocations;
            (info.keeps_origins, info.follows_objects, info.times_calls) =
                (keeps_origins, follows_objects, times_calls);
            info.is_debugged = spared.for_debugger;
            info.spared_classes = spared.methods.iter().map(class).collect();
        });
        if std::mem::take(&mut self.is_said_to_be_observed) {
            let why = anyhow!("its tasks are counted from {} into the run", duration(now - capture.start));
            subject.warn(capture, "has the agent now", &why);
        }
        if capture.request.extras.flags & extra::ALLOCATIONS != 0 && !samples_allocations {
            let why = anyhow!("that takes JDK 11 or later, and no other agent that samples them");
            subject.warn(capture, "has no allocations sampled", &why);
        }
        if capture.request.extras.flags & extra::ORIGINS != 0 && !keeps_origins {
            subject.warn(
                capture,
                "has no origins",
                &anyhow!("the kernel refused a probe in its agent; run fjbpf with sudo"),
            );
        }
        explain_spared(subject, capture, &spared);
    }

    /// Notes a sample's CPU time, which tells for how long the JIT recompiles after the hooks go in.
    pub fn note_cpu(&mut self, who: &Identity, cpu: Nanos) {
        if let Some(recompilation) = &mut self.recompilation
            && JvmThreadKind::of(who.comm) == JvmThreadKind::Jit
        {
            recompilation.jit_cpu += cpu;
        }
    }

    /// A JVM that has just started is given time to make its pools.
    pub fn explain_lack_of_agent(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        time: Nanos,
        is_last: bool,
    ) {
        // The cause of a failure is worth a short wait. All processes share it, since their helpers run side by side.
        if is_last
            && !subject.is_dead()
            && let Some(why) =
                subject.attachment.call_off(Duration::from_nanos((time + LAST_WORD - kernel::now()).0))
        {
            subject.warn(capture, OBSERVED, &why);
        } else if subject.attachment.awaits_workers()
            && !self.is_said_to_be_observed
            && (is_last || !subject.handle.as_ref().is_some_and(Handle::is_young))
        {
            self.is_said_to_be_observed = true;
            let why =
                anyhow!("it has no fork/join workers so far; --attach would add exact counts of other tasks");
            subject.warn(capture, "needs no agent", &why);
        }
    }

    pub fn check_room_to_unhook(
        &mut self,
        subject: &mut Subject,
        capture: &CaptureContext,
    ) -> Option<Attempt> {
        let process = subject.handle.as_ref().filter(|it| subject.exited.is_none() && it.is_alive())?;
        subject.attachment.check_room_to_unhook(process, &capture.request)
    }

    /// Leaves the hooks in a JVM for which `check` finds no room.
    pub fn heed_room_to_unhook(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        mut check: Attempt,
    ) {
        let cause = match check.outcome_within(ROOM_PATIENCE) {
            Some(Ok(_)) => return,
            Some(Err(error)) => match error.downcast_ref::<Shortage>() {
                Some(shortage) => shortage.cause().to_owned(),
                None => return,
            },
            None => "it could not be checked in time".into(),
        };
        if !subject.is_dead() {
            if let Some(agent) = subject.attachment.agent() {
                agent.link.note_no_room_to_unhook();
            }
            let why = anyhow!("taking them out needs room as attaching does, and {cause}");
            subject.warn(capture, "keeps its hooks, switched off", &why);
        }
    }

    pub fn report_hooked_time(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos) {
        let Some(reported) = &mut self.reported else { return };
        let until = subject.exited.map_or(time, |exited| exited.min(time)).max(*reported);
        let counted = until - std::mem::replace(reported, until);
        if counted == Nanos(0) {
            return;
        }
        let recompiling = self.recompilation.as_mut().map_or(Nanos(0), |it| it.review(counted));
        self.recompilation.take_if(|it| it.is_over());
        subject.report(
            capture,
            [],
            Event::HookedTime(HookedTime { time, pid: subject.info.pid, counted, recompiling }),
        );
    }
}

fn explain_spared(subject: &Subject, capture: &mut CaptureContext, spared: &Spared) {
    let (classes, why) = if spared.for_debugger {
        (
            "its classes",
            anyhow!(
                "they are left alone under a debugger, whose breakpoints would be erased; run it without JDWP"
            ),
        )
    } else if !spared.methods.is_empty() {
        let names = some_of(&spared.methods);
        let harm = "a method that is running when its class is replaced stays interpreted";
        (
            "some classes",
            anyhow!("{harm}, and a long call is under way in {names}; launch it with `fjbpf record --`"),
        )
    } else {
        return;
    };
    (capture.has_counted, capture.has_timed) = (true, true);
    let missing = [
        (extra::CALLS, "counts of calls"),
        (extra::TIMES, "times of calls"),
        (extra::EXACT, "counts of direct calls of compute()"),
    ];
    let missing = missing.iter().filter(|(flag, _)| capture.request.extras.flags & flag != 0);
    let missing: Vec<_> = missing.map(|(_, what)| *what).collect();
    subject.warn(capture, &format!("has no {} for {classes}", missing.join(" or ")), &why);
}
