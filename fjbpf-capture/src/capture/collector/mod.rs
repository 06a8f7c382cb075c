//! Runs the collector's loop, which drains the kernel, reads the agents, and decides when the run is over.

mod intake;
mod pace;
mod processes;
#[cfg(test)]
mod replay;
mod upkeep;

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use anyhow::Result;
use fjbpf_common::agent::extra;
use fjbpf_model::event::{Event, Session, Tick};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Pid};
use pace::{POLL, Pace};
use processes::Processes;
use rustc_hash::FxHashMap;
use rustix::process::{Resource, Rlimit};

use super::context::{CaptureContext, NativeMemory};
use super::history::History;
use super::raw_event::RawEvent;
use super::tallies::Tallies;
use super::tracked::{Subject, Tracked};
use super::{Attach, Plan, Request, Status, Target, attachment, target};
use crate::jvm::library::Invitation;
use crate::kernel::{Dropped, Kernel, Sampling, SideBand, boot_time, now};
use crate::process::{self, Handle};

/// A launched JVM waits for fjbpf to find it.
const EAGER_POLL: Duration = Duration::from_micros(500);
const EAGER_FOR: Nanos = Nanos::millis(300);
/// Waking the next thread costs more than naming a few stacks, so raw events gather for this long, or up to this many.
const BATCH_FOR: Nanos = Nanos::millis(50);
const BATCH: usize = 1024;
const TICK: Nanos = Nanos::millis(250);
/// Each tick adds to the backlog of task logs, so they come this seldom while that is growing. A program whose log is
/// full waits for a second before its agent gives the log up.
const SLOW_TICK: Nanos = Nanos::millis(750);
/// After this long, the run counts as settled even if hooks are still going in.
const HOOK_PATIENCE: Nanos = Nanos::millis(10_000);
/// A run that is to be shorter than this goes on until its hooks have counted something, but no longer than this.
const BRIEF_RUN: Nanos = Nanos::millis(2000);
/// How long the start and the end wait for the heap reader, which itself waits for a collection to end.
const HEAP_PATIENCE: Nanos = Nanos::millis(500);
/// How long the end waits for the hooks to come off.
const UNHOOK_PATIENCE: Nanos = Nanos::millis(3000);

pub struct Collector {
    kernel: Kernel,
    processes: Processes,
    capture: CaptureContext,
    /// The processes that were named. The run ends with the last of them.
    named: Option<Vec<Pid>>,
    last_tick: Nanos,
    pace: Pace,
    tallies: Tallies,
    duration: Option<Nanos>,
    /// When the attempts to attach that began with the run were last seen under way.
    attaching: Option<Nanos>,
    /// As of the last tick.
    dropped: Dropped,
    invitation: Option<Invitation>,
    is_system_or_cgroup: bool,
}

impl Collector {
    pub fn start(plan: Plan, status: Arc<Status>) -> Result<(Self, Session, Option<Child>)> {
        // There is a descriptor for every process, library and CPU. A launched command gets the usual limit.
        let usual_limit = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: usual_limit.maximum, ..usual_limit },
        );

        let flags = [(extra::LIVE, "--live"), (extra::ALLOCATIONS, "--alloc"), (extra::ORIGINS, "--origins")];
        let stacks_for =
            flags.into_iter().find(|(extra, _)| plan.extras.flags & extra != 0).map(|(_, flag)| flag);
        let (scope, follows_allocators) = (plan.target.scope(), plan.native_memory);
        let sampling = Sampling {
            scope,
            counter: plan.counter,
            frequency: plan.frequency,
            stacks_for,
            follows_allocators,
        };
        let (kernel, shortfall) = Kernel::best(sampling, plan.force_ebpf)?;
        let side_band = match plan.target {
            Target::Processes(_) => None,
            Target::Command(_) => SideBand::open(false).ok(),
            Target::Everything | Target::Cgroup { .. } => SideBand::open(true).ok(),
        };
        let warnings = shortfall.into_iter().chain(plan.extras.uncounted_packages());
        let capture = CaptureContext {
            history: History::new(side_band),
            files: Default::default(),
            heap_reader: Default::default(),
            raw_events: warnings.map(|warning| RawEvent::Event(Event::Warning(warning))).collect(),
            losses: Default::default(),
            request: attachment::Request { extras: plan.extras.clone(), is_forced: plan.force_attach },
            start: Nanos(0),
            start_since_boot: 0,
            has_hooked: false,
            has_counted: false,
            has_timed: false,
            native_memory: match (plan.native_memory, plan.target.is_system_or_cgroup()) {
                (false, _) => NativeMemory::Nobody,
                (true, true) => NativeMemory::Jvms,
                (true, false) => NativeMemory::Everybody,
            },
            allocator_sites: Default::default(),
            status,
            vm_sites: Default::default(),
        };
        let processes = Processes { by_pid: FxHashMap::default(), attach: plan.attach };
        // Without eBPF, a sample's task is read from its thread's slot afterwards. The agent's task log fills quickly.
        let pace = Pace::new(plan.frequency, !kernel.has_ebpf() || plan.extras.flags & extra::EXACT != 0);
        let mut collector = Self {
            pace,
            kernel,
            processes,
            capture,
            named: None,
            last_tick: Nanos(0),
            tallies: Tallies::default(),
            duration: plan.duration.map(Nanos::from),
            attaching: None,
            dropped: Dropped::default(),
            invitation: None,
            is_system_or_cgroup: plan.target.is_system_or_cgroup(),
        };
        let mut command = None;
        match plan.target {
            Target::Everything => collector.survey(Handle::all()),
            Target::Cgroup { directory, .. } => collector.survey(target::members(&directory)),
            Target::Processes(named) => {
                collector.named = Some(named.iter().map(|process| process.pid).collect());
                collector.survey(named);
            }
            Target::Command(given) => command = Some(given),
        }
        // The probes in the JVMs go in, and the attempts to attach begin.
        collector.poll_sources(now());
        // The first samples need the carriers to be known.
        collector.await_heap_reader(false);

        let start = now();
        (collector.capture.start, collector.capture.start_since_boot) = (start, boot_time());
        collector.last_tick = start;
        collector.pace.hurry(start);
        for process in collector.processes.by_pid.values_mut() {
            process.scheduler.follow_if_jvm(&process.subject, &mut collector.kernel.maps, start);
        }
        collector.kernel.start(collector.named.as_deref().unwrap_or_default(), start)?;
        collector.survey_threads();
        collector.follow_attaching(start);
        let child =
            command.map(|mut command| collector.launch(&mut command, plan.agent, usual_limit)).transpose()?;
        collector.pass_on_warnings();
        let sampler = &collector.kernel.sampler;
        let session = Session {
            start,
            counter: sampler.events.ticker,
            cycle_counter: sampler.events.cycle_counter,
            frequency: plan.frequency,
            nominal_hertz: sampler.nominal_hertz,
            whole_run: child.is_some() && plan.duration.is_none(),
            without_ebpf: !collector.kernel.has_ebpf(),
        };
        Ok((collector, session, child))
    }

    fn survey(&mut self, existing: impl IntoIterator<Item = Handle>) {
        for handle in existing {
            let mut process = Subject::of(handle);
            if process.may_be_jvm() {
                process.look_for_jvm(&mut self.capture, true, now());
            }
            self.processes.add(process, &mut self.capture, now());
        }
    }

    fn follow_attaching(&mut self, now: Nanos) {
        let is_settled = &self.capture.status.is_settled;
        if is_settled.load(Relaxed) {
            return;
        }
        let is_under_way = |it: &mut Subject| it.exited.is_none() && it.attachment.is_under_way();
        if self.processes.subjects().any(is_under_way) && now - self.capture.start < HOOK_PATIENCE {
            self.attaching = Some(now);
        } else {
            is_settled.store(true, Release);
        }
    }

    fn launch(&mut self, command: &mut Command, agent: &[u8], open_files: Rlimit) -> Result<Child> {
        if self.processes.attach != Attach::None {
            match Invitation::extend_to(command, agent) {
                Ok(invitation) => self.invitation = Some(invitation),
                Err(error) => self.capture.warn(format!(
                    "the command starts without the agent, and is observed until that can be attached safely: {error:#}"
                )),
            }
        }
        process::prepare(command, open_files);
        Ok(self.kernel.following(|| process::launch(command))??)
    }

    pub fn run(mut self, requests: &Receiver<Request>, out: &SyncSender<Vec<RawEvent>>) {
        // Being late costs stacks, and the work is light. This is for the calling thread only.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);

        let mut sent = now();
        loop {
            let time = now();
            let dying = self.dying();
            let pause = if self.capture.status.backlog.is_growing() { SLOW_TICK } else { TICK };
            if time >= self.last_tick + pause || !dying.is_empty() {
                self.tick(time, false);
            } else {
                self.drain();
            }
            self.survey_threads();
            self.follow_attaching(time);
            for pid in dying {
                if let Some(agent) = self.processes.subject(pid).and_then(|it| it.attachment.agent()) {
                    agent.link.let_die();
                }
            }
            let raw_events = &mut self.capture.raw_events;
            let is_urgent = |raw_event: &RawEvent| {
                matches!(raw_event, RawEvent::Event(Event::TaskLog(_) | Event::Tick(_)))
            };
            let is_due = !raw_events.is_empty() && time - sent >= BATCH_FOR
                || raw_events.len() >= BATCH
                || raw_events.iter().any(is_urgent);
            sent = if is_due { time } else { sent };
            let mut batch = || std::mem::replace(raw_events, Vec::with_capacity(BATCH));
            if is_due && out.send(batch()).is_err() || self.is_over(time) {
                break;
            }
            let is_awaited = self.invitation.is_some()
                && self
                    .processes
                    .subjects()
                    .any(|it| it.attachment.wanted_since().is_some_and(|since| time - since < EAGER_FOR));
            if self.processes.subjects().any(Subject::is_changing) {
                self.pace.hurry(time);
            }
            match requests.recv_timeout(if is_awaited { EAGER_POLL } else { self.pace.sleep(time) }) {
                Ok(Request::Attach(pid)) => {
                    if let Some(subject) = self.processes.subject(pid) {
                        subject.attachment.want(Attach::All, time);
                    }
                }
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        self.finish(out);
    }

    fn is_over(&self, now: Nanos) -> bool {
        let is_gone = |pid| self.processes.by_pid.get(pid).is_none_or(|it| it.subject.is_over(now));
        let start = self.capture.start;
        let counted_from = self.attaching.unwrap_or(start);
        let deadline =
            |length: Nanos| (start + length).max((counted_from + length.min(TICK)).min(start + BRIEF_RUN));
        self.duration.is_some_and(|length| now >= deadline(length))
            || self.named.as_ref().is_some_and(|named| named.iter().all(is_gone))
    }

    /// The JVMs that are holding back their exit until their samples and counts have been read.
    fn dying(&mut self) -> Vec<Pid> {
        let waiting = |it: &mut Subject| it.attachment.agent()?.link.waits_to_die().then_some(it.info.pid);
        self.processes.subjects().filter_map(waiting).collect()
    }

    fn poll_sources(&mut self, now: Nanos) {
        for process in self.processes.by_pid.values_mut().filter(|process| process.subject.exited.is_none()) {
            process.poll_sources(&mut self.capture, &mut self.kernel, now);
        }
    }

    /// Has every JVM's heap read now, and takes in what is found, unless that takes long.
    fn await_heap_reader(&mut self, is_last: bool) {
        let deadline = now() + HEAP_PATIENCE;
        let answer = self.capture.heap_reader.read_all(is_last, deadline);
        let mut is_over = false;
        while !is_over {
            is_over = answer.recv_timeout(EAGER_POLL) != Err(RecvTimeoutError::Timeout) || now() > deadline;
            self.take_heap_readings(now());
        }
    }

    /// Also from the JVMs that have exited.
    fn take_heap_readings(&mut self, now: Nanos) {
        for Tracked { subject, heap, .. } in self.processes.by_pid.values_mut() {
            heap.poll(subject, &mut self.capture, &mut self.kernel.maps, now);
        }
    }

    fn note_exit(&mut self, pid: Pid, time: Nanos) {
        let Some(subject) = self.processes.subject(pid).filter(|it| it.exited.is_none()) else { return };
        subject.exited = Some(time);
        if self.named.is_some() {
            self.capture.warn(format!("pid {pid} ({}) exited; all up to then is kept", subject.info.name));
        }
    }

    fn tick(&mut self, time: Nanos, is_last: bool) {
        let period = time - self.last_tick;
        let lost = self.report_sums(time, is_last);
        if !is_last {
            self.keep_sampling(time, period, lost);
        }
    }

    /// Returns how many more samples were lost.
    fn report_sums(&mut self, time: Nanos, is_last: bool) -> u64 {
        let period = (std::mem::replace(&mut self.last_tick, time), time);
        let tallies = self.tallies.read(&mut self.kernel.maps, time);
        self.read_schedules(time, is_last);
        self.take_heap_readings(time);
        for (key, new) in tallies {
            if let Some(Tracked { subject, scheduler, .. }) = self.processes.by_pid.get_mut(&Pid(key.pid)) {
                let outcome = scheduler.add_tally(subject, key, new, period, &mut self.capture);
                self.capture.losses.note(outcome);
            }
        }
        let before = std::mem::replace(&mut self.dropped, self.kernel.dropped());
        self.capture.losses.add(Loss::SampleRingFull, self.dropped.samples.saturating_sub(before.samples));
        self.capture.losses.add(Loss::KernelMapFull, self.dropped.events.saturating_sub(before.events));
        let has_lost_events = self.dropped.events > before.events;
        for process in self.processes.by_pid.values_mut() {
            process.scheduler.follow_if_jvm(&process.subject, &mut self.kernel.maps, time);
            process.vm.report_open_activities(&mut process.subject, &mut self.capture, time, has_lost_events);
            process.tick(&mut self.capture, &mut self.kernel.maps, time, period.1 - period.0, is_last);
        }

        // An exit goes unseen if it came before the watch began, or if its kernel event was dropped.
        if self.named.is_some() || !self.kernel.has_ebpf() || has_lost_events {
            let dead: Vec<_> =
                self.processes.subjects().filter(|it| it.is_dead()).map(|it| it.info.pid).collect();
            for pid in dead {
                self.note_exit(pid, time);
            }
        }
        let is_gone = |_: &Pid, process: &mut Tracked| process.subject.is_over(time);
        for (pid, process) in self.processes.by_pid.extract_if(is_gone) {
            process.forget(&mut self.kernel.maps);
            // By now the pid may be another target's.
            if Handle::open(pid).is_none_or(|successor| self.named.is_some() || !successor.is_alive()) {
                self.kernel.maps.forget(pid);
            }
        }
        self.capture.history.tidy(time);
        for (pid, path) in self.capture.files.copier.newly_stalled() {
            let warning = format!(
                "pid {pid} has frames with no names: {path} is on a FUSE file system that does not answer"
            );
            self.capture.warn(warning);
        }

        let tick = Tick::new(time, std::mem::take(&mut self.capture.losses));
        let samples_lost = tick.samples_lost;
        self.capture.raw_events.push(RawEvent::Event(Event::Tick(tick)));
        samples_lost
    }

    fn finish(mut self, out: &SyncSender<Vec<RawEvent>>) {
        self.await_heap_reader(true);
        self.kernel.stop();
        self.invitation = None;
        let end = now();
        self.tick(end, true);
        let matches = [
            (extra::CALLS, "--count", self.capture.has_counted),
            (extra::TIMES, "--trace", self.capture.has_timed),
        ];
        for (extra, flag, has_matched) in matches {
            if self.capture.request.extras.flags & extra != 0 && self.capture.has_hooked && !has_matched {
                let hint = "a glob covers the class and the method, as in 'com.acme.**' or 'com.acme.Main.*'";
                self.capture.warn(format!("no method matched {flag}; {hint}"));
            }
        }
        let processes = self.processes.by_pid.values_mut();
        let checks: Vec<_> = processes
            .filter_map(|it| Some((it.agent.hooks.check_room_to_unhook(&mut it.subject, &self.capture)?, it)))
            .collect();
        for (check, process) in checks {
            process.agent.hooks.heed_room_to_unhook(&mut process.subject, &mut self.capture, check);
        }
        self.capture.raw_events.push(RawEvent::Event(Event::End));
        let _ = out.send(std::mem::take(&mut self.capture.raw_events));

        let still_hooked = |process: &mut Subject| {
            process.attachment.agent().is_some_and(|agent| agent.link.release()) && !process.is_dead()
        };
        while self.processes.subjects().map(still_hooked).fold(false, |any, this| any | this)
            && now() - end < UNHOOK_PATIENCE
        {
            std::thread::sleep(POLL);
        }
    }
}
