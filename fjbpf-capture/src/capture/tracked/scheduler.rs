//! Reads what the scheduler reports of a JVM's threads.
//!
//! A launched command's threads are followed before it is known to be a JVM, and even if it is none. Their reports
//! are left out until it is.

use fjbpf_common::frameworks::Meaning;
use fjbpf_common::kernel::{
    GcBurst, Identity, Interest, Schedule, StateEnded, Tallied, Tally, TallyKey, detail, state,
};
use fjbpf_model::event::{Burst, Event, ThreadTimes, WaitsOn, Wakes};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Tid};

use super::Subject;
use crate::capture::context::CaptureContext;
use crate::capture::full_pipes::FullPipes;
use crate::capture::ledger::Entry;
use crate::capture::raw_event::{Trace, Trigger};
use crate::capture::sleepers;
use crate::kernel::Maps;

#[derive(Default)]
pub struct SchedulerReader {
    /// The kernel is following the process's threads.
    is_following: bool,
    /// How often they have parked since the last tick.
    parks: u64,
    full_pipes: FullPipes,
}

impl SchedulerReader {
    /// Has the kernel follow a JVM's threads, from now if it is not doing so already.
    pub fn follow_if_jvm(&mut self, subject: &Subject, maps: &mut Maps, now: Nanos) {
        if !self.is_following && subject.is_jvm() {
            self.is_following = maps.watch(subject.info.pid, Interest::SCHEDULE, now).is_ok();
        }
    }

    pub fn add_ended_state(
        &self,
        subject: &mut Subject,
        who: &Identity,
        time: Nanos,
        ended: StateEnded,
        capture: &mut CaptureContext,
    ) {
        if !subject.is_jvm() {
            return;
        }
        let (ledger, state) = (&mut subject.threads.find(who, time).ledger, u64::from(ended.state));
        // A new thread's first sleep is its birth.
        if state == state::SLEEPING && ended.site.sp != 0 {
            *ledger.wakes.entry(Tid(ended.waker)).or_default() += 1;
        }
        if let Some(mut entry) = ledger.interval(Tid(who.tid), state, (Nanos(ended.start), time), ended.site)
        {
            entry.interval.ends_unwoken = state == state::SLEEPING && ended.waker == 0;
            let waker =
                subject.thread(Tid(ended.waker)).filter(|_| state == state::SLEEPING && ended.waker != 0);
            if let Some(waker) = waker {
                entry.interval.waker = Some(waker.tid);
                subject.declare(capture, [waker]);
            }
            report_interval(subject, entry, capture);
        }
    }

    /// `new` is what has been added to a tally during `period`.
    pub fn add_tally(
        &self,
        subject: &mut Subject,
        key: TallyKey,
        new: Tally,
        period: (Nanos, Nanos),
        capture: &mut CaptureContext,
    ) -> Result<(), Loss> {
        if !subject.is_jvm() {
            return Ok(());
        }
        let ledger = &mut subject.threads.get(Tid(key.tid)).ok_or(Loss::SumOfUnknownThread)?.ledger;
        match Tallied::decode(key.subject) {
            Tallied::Wakeups { waker } => *ledger.wakes.entry(Tid(waker)).or_default() += new.count,
            Tallied::Sleeps(site) => {
                let entry = ledger.tally(Tid(key.tid), site, new, period);
                report_interval(subject, entry, capture);
            }
        }
        Ok(())
    }

    pub fn add_gc_burst(
        &self,
        subject: &mut Subject,
        who: &Identity,
        end: Nanos,
        burst: GcBurst,
        capture: &mut CaptureContext,
    ) {
        if subject.info.probes.safepoints {
            let thread = subject.threads.see(who, end).thread.clone();
            let burst = Burst { tid: Tid(who.tid), start: Nanos(burst.woken_at), end, cpu: Nanos(burst.cpu) };
            subject.report(capture, [thread], Event::Burst(burst));
        }
    }

    /// Whether the thread is in a sleep whose stack is wanted and has not been taken.
    pub fn lacks_stack(&self, subject: &mut Subject, schedule: &Schedule, time: Nanos) -> bool {
        let Some(jvm) = subject.image.jvm.as_ref().filter(|_| !schedule.is_the_jvms_own()) else {
            return false;
        };
        subject.threads.find(&schedule.who, time).ledger.lacks_stack(schedule, time, jvm.methods())
    }

    /// Takes a reading of one thread's sums.
    pub fn add_schedule(
        &mut self,
        subject: &mut Subject,
        schedule: &Schedule,
        is_last: bool,
        capture: &mut CaptureContext,
        time: Nanos,
    ) {
        if !subject.is_jvm() {
            return;
        }
        // The name is from when the thread last left a CPU, or from its birth if it never has.
        let known = match schedule.state {
            state::SLEEPING if schedule.asleep_at.pc != 0 || schedule.detail != detail::ONE_BY_ONE => {
                subject.threads.see(&schedule.who, time)
            }
            _ => subject.threads.find(&schedule.who, time),
        };
        if known.ledger.is_closed() {
            return;
        }
        let is_first = !known.ledger.has_been_read();
        let (thread, (times, entries)) = (known.thread.clone(), known.ledger.read(schedule, time, is_last));
        // The first is reported in any case, so that a thread that never runs is counted too.
        let at_rest = || ThreadTimes { time, tid: thread.tid, ..ThreadTimes::default() };
        if let Some(times) = times.or_else(|| is_first.then(at_rest)) {
            let starts = Some((is_first && schedule.who.thread_start >= capture.start_since_boot).into());
            self.parks = self.parks.saturating_add(times.parks);
            subject.report(capture, [thread], Event::ThreadTimes(ThreadTimes { starts, ..times }));
        }
        for entry in entries {
            if let Some((_, Some(trace))) = &entry.sleep {
                subject.sleepers.note(schedule.who.inner_tid, &trace.user, time - Nanos(schedule.since));
                if trace.user.has(Meaning::AWAITS_CHILD) && time - Nanos(schedule.since) >= sleepers::LONG {
                    self.full_pipes.note_waiter(entry.interval.tid);
                }
            }
            report_interval(subject, entry, capture);
        }
    }

    pub fn add_thread_exit(&mut self, subject: &mut Subject, last: &Schedule, capture: &mut CaptureContext) {
        let time = Nanos(last.since);
        subject.threads.see(&last.who, time);
        self.add_schedule(subject, last, false, capture, time);
        let known = subject.threads.find(&last.who, time);
        known.ledger.close(time);
        if known.sleeps_in_java && last.asleep_at.site.sp != 0 {
            let thread = known.thread.clone();
            let times = ThreadTimes { time, tid: thread.tid, died_asleep: true, ..ThreadTimes::default() };
            subject.report(capture, [thread], Event::ThreadTimes(times));
        }
    }

    /// Reports who has woken whom since the last tick, and returns how often threads have parked.
    pub fn tick(&mut self, subject: &mut Subject, capture: &mut CaptureContext, time: Nanos) -> u64 {
        let woken = subject.threads.all().filter(|known| !known.ledger.wakes.is_empty());
        let woken: Vec<_> =
            woken.map(|known| (known.thread.clone(), std::mem::take(&mut known.ledger.wakes))).collect();
        for (thread, wakes) in woken {
            for (waker, count) in wakes {
                let waker = subject.thread(waker).filter(|_| waker != Tid(0));
                let wakes =
                    Wakes { time, woken: thread.tid, waker: waker.as_ref().map(|waker| waker.tid), count };
                subject.report(capture, [thread.clone()].into_iter().chain(waker), Event::Wakes(wakes));
            }
        }
        let pipes = subject.handle.as_ref().map(|jvm| self.full_pipes.tick(jvm, time));
        for pipe in pipes.into_iter().flatten() {
            if let Some(thread) = subject.thread(pipe.tid) {
                subject.report(capture, [thread], Event::FullPipe(pipe));
            }
        }
        std::mem::take(&mut self.parks)
    }
}

fn report_interval(subject: &mut Subject, entry: Entry, capture: &mut CaptureContext) {
    let (interval, tid) = (entry.interval, entry.interval.tid);
    let Some((site, trace)) = entry.sleep else {
        if let Some(thread) = subject.thread(tid) {
            subject.report(capture, [thread], Event::StateInterval(interval));
        }
        return;
    };
    let trace = trace.unwrap_or_else(|| Trace::not_taken(subject.task_types(site.task_types), site.fault));
    let Some(known) = subject.threads.get(tid) else { return };
    let is_in_java = trace.user.meanings().next().is_some();
    known.sleeps_in_java |= is_in_java;
    // With no Java frame, nothing tells a wait from having no work.
    let may_be_in_java = is_in_java || known.sleeps_in_java && trace.user.has_gap();
    if may_be_in_java || known.thread.pool.is_some() || known.helps || trace.executing.is_some() {
        if let Some(name) = entry.subject {
            let thread = known.thread.clone();
            subject.report(capture, [thread], Event::WaitsOn(WaitsOn { tid, name }));
        }
        subject.report_traced(capture, tid, trace, Trigger::Sleep(interval));
    }
}
