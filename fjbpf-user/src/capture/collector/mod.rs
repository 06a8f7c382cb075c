//! The collector's loop: drains the kernel, tends the agents, and decides when the run is over.

mod intake;
mod processes;
#[cfg(test)]
mod replay;

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use anyhow::Result;
use fjbpf_common::agent::extra;
use processes::Processes;
use rustc_hash::FxHashMap;
use rustix::process::{Resource, Rlimit};

use super::fact::Fact;
use super::history::History;
use super::tallies::Tallies;
use super::tracked::{Common, Tracked};
use super::{Attach, Plan, Request, Status, Target, attachment, target};
use crate::event::{Event, Session, Tick};
use crate::jvm::library::{self, Invitation};
use crate::kernel::{Counters, Kernel, Sampling, SideBand, now};
use crate::process::{self, Handle};
use crate::units::{Nanos, Pid};

/// Compiled code can be freed and its place reused, so samples must not wait much longer than this.
const POLL: Duration = Duration::from_millis(5);
/// A launched JVM waits for fjbpf to find it.
const EAGER_POLL: Duration = Duration::from_micros(500);
const EAGER_FOR: Nanos = Nanos::millis(300);
/// Waking the next thread costs more than naming a few stacks, so facts gather for this long, or up to this many.
const BATCH_FOR: Nanos = Nanos::millis(50);
const BATCH: usize = 1024;
const TICK: Nanos = Nanos::millis(250);
/// After this long, the run counts as settled even if hooks are still going in.
const HOOK_PATIENCE: Nanos = Nanos::millis(10_000);
/// A run that is to be shorter than this goes on until its hooks have counted something, but no longer than this.
const BRIEF_RUN: Nanos = Nanos::millis(2000);
/// How long the end waits for the hooks to come off.
const UNHOOK_PATIENCE: Nanos = Nanos::millis(3000);

pub struct Collector {
    kernel: Kernel,
    processes: Processes,
    common: Common,
    /// The processes that were named. The run ends with the last of them.
    named: Option<Vec<Pid>>,
    last_tick: Nanos,
    tallies: Tallies,
    duration: Option<Nanos>,
    /// When the attempts to attach that began with the run were last seen under way.
    attaching: Option<Nanos>,
    /// The kernel's counts of lost samples and notices at the last tick.
    losses: (u64, u64),
    /// For want of time.
    samples_dropped: u64,
    invitation: Option<Invitation>,
}

impl Collector {
    pub fn start(plan: Plan, status: Arc<Status>) -> Result<(Self, Session, Option<Child>)> {
        // There is a descriptor for every process, library and CPU. A launched command gets the usual limit.
        let usual_limit = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: usual_limit.maximum, ..usual_limit },
        );

        let allocations = plan.extras.flags & extra::ALLOCATIONS != 0;
        let scope = plan.target.scope();
        let sampling = Sampling { scope, counter: plan.counter, frequency: plan.frequency, allocations };
        let (kernel, shortfall) = Kernel::best(sampling, plan.force_ebpf)?;
        let side_band = match plan.target {
            Target::Processes(_) => None,
            Target::Command(_) => SideBand::open(false, &kernel.cpus).ok(),
            Target::Everything | Target::Cgroup { .. } => SideBand::open(true, &kernel.cpus).ok(),
        };
        let warning = shortfall.map(|warning| Fact::Event(Event::Warning(warning)));
        let common = Common {
            history: History::new(side_band),
            files: Default::default(),
            facts: warning.into_iter().collect(),
            events_lost: 0,
            request: attachment::Request { extras: plan.extras.clone(), is_forced: plan.force_attach },
            start: Nanos(0),
            has_hooked: false,
            has_counted: false,
            status,
            vm_sites: Default::default(),
        };
        let processes = Processes { by_pid: FxHashMap::default(), attach: plan.attach };
        let mut collector = Self {
            kernel,
            processes,
            common,
            named: None,
            last_tick: Nanos(0),
            tallies: Tallies::default(),
            duration: plan.duration.map(Nanos::from),
            attaching: None,
            losses: (0, 0),
            samples_dropped: 0,
            invitation: None,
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
        collector.tend(now());

        let start = now();
        (collector.common.start, collector.last_tick) = (start, start);
        for process in collector.processes.by_pid.values_mut() {
            process.schedule_if_jvm(&mut collector.kernel.maps, start);
        }
        collector.kernel.start(collector.named.as_deref().unwrap_or_default(), start)?;
        collector.survey_threads();
        collector.follow_attaching(start);
        let child = command.map(|mut command| collector.launch(&mut command, usual_limit)).transpose()?;
        let Counters { counter, nominal_hertz, .. } = collector.kernel.counters;
        let session = Session {
            start,
            counter,
            frequency: plan.frequency,
            nominal_hertz,
            whole_run: child.is_some() && plan.duration.is_none(),
            without_ebpf: !collector.kernel.has_ebpf(),
        };
        Ok((collector, session, child))
    }

    fn survey(&mut self, existing: impl IntoIterator<Item = Handle>) {
        for handle in existing {
            let mut process = Tracked::of(handle);
            if process.may_be_jvm() {
                process.look_for_jvm(&mut self.common, true, now());
            }
            self.processes.add(process, &mut self.common, now());
        }
    }

    fn follow_attaching(&mut self, now: Nanos) {
        let is_settled = &self.common.status.is_settled;
        if is_settled.load(Relaxed) {
            return;
        }
        let is_under_way = |it: &Tracked| it.exited.is_none() && it.attachment.is_under_way();
        if self.processes.by_pid.values().any(is_under_way) && now - self.common.start < HOOK_PATIENCE {
            self.attaching = Some(now);
        } else {
            is_settled.store(true, Release);
        }
    }

    fn launch(&mut self, command: &mut Command, open_files: Rlimit) -> Result<Child> {
        if self.processes.attach != Attach::None && !library::is_on_musl(command.get_program()) {
            match Invitation::extend_to(command) {
                Ok(invitation) => self.invitation = Some(invitation),
                Err(error) => self.common.facts.push(Fact::Event(Event::Warning(format!(
                    "the command starts without the agent, and is observed until that can be attached safely: {error:#}"
                )))),
            }
        }
        Ok(self.kernel.following(|| process::launch(command, open_files))??)
    }

    /// It keeps its frame, so that fjbpf's own cost has a name in a system-wide profile.
    #[inline(never)]
    pub fn run(mut self, requests: &Receiver<Request>, out: &SyncSender<Vec<Fact>>) {
        // Being late costs stacks, and the work is light. This is for the calling thread only.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);

        let mut sent = now();
        loop {
            let time = now();
            let dying = self.dying();
            if time >= self.last_tick + TICK || !dying.is_empty() {
                self.tick(time, false);
            } else {
                self.drain();
            }
            self.survey_threads();
            self.follow_attaching(time);
            for pid in dying {
                self.processes
                    .by_pid
                    .get_mut(&pid)
                    .and_then(|it| it.attachment.agent())
                    .inspect(|agent| agent.link.let_die());
            }
            let facts = &mut self.common.facts;
            let is_urgent = |fact: &Fact| matches!(fact, Fact::TaskLog(..) | Fact::Event(Event::Tick(_)));
            let is_due = !facts.is_empty() && time - sent >= BATCH_FOR
                || facts.len() >= BATCH
                || facts.iter().any(is_urgent);
            sent = if is_due { time } else { sent };
            if is_due && out.send(std::mem::take(facts)).is_err() || self.is_over(time) {
                break;
            }
            let is_awaited = self.invitation.is_some()
                && self
                    .processes
                    .by_pid
                    .values()
                    .any(|it| it.attachment.wanted_since().is_some_and(|since| time - since < EAGER_FOR));
            match requests.recv_timeout(if is_awaited { EAGER_POLL } else { POLL }) {
                Ok(Request::Attach(pid)) => self
                    .processes
                    .by_pid
                    .get_mut(&pid)
                    .into_iter()
                    .for_each(|it| it.attachment.want(Attach::All, time)),
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        self.finish(out);
    }

    fn is_over(&self, now: Nanos) -> bool {
        let is_gone = |pid| self.processes.by_pid.get(pid).is_none_or(|it| it.is_over(now));
        let start = self.common.start;
        let counted_from = self.attaching.unwrap_or(start);
        let deadline =
            |length: Nanos| (start + length).max((counted_from + length.min(TICK)).min(start + BRIEF_RUN));
        self.duration.is_some_and(|length| now >= deadline(length))
            || self.named.as_ref().is_some_and(|named| named.iter().all(is_gone))
    }

    /// The JVMs that are holding back their exit until their samples and counts have been read.
    fn dying(&mut self) -> Vec<Pid> {
        let waiting = |(pid, process): (&Pid, &mut Tracked)| {
            process.attachment.agent()?.link.waits_to_die().then_some(*pid)
        };
        self.processes.by_pid.iter_mut().filter_map(waiting).collect()
    }

    fn tend(&mut self, now: Nanos) {
        for process in self.processes.by_pid.values_mut().filter(|process| process.exited.is_none()) {
            process.tend(&mut self.common, &mut self.kernel, now);
        }
    }

    fn exited(&mut self, pid: Pid, time: Nanos) {
        let Some(process) = self.processes.by_pid.get_mut(&pid).filter(|process| process.exited.is_none())
        else {
            return;
        };
        process.exited = Some(time);
        if self.named.is_some() {
            let warning = format!("pid {pid} ({}) exited; all up to then is kept", process.info().name);
            self.common.facts.push(Fact::Event(Event::Warning(warning)));
        }
    }

    fn tick(&mut self, time: Nanos, is_last: bool) {
        let period = time - self.last_tick;
        let lost = self.report_sums(time, is_last);
        self.kernel.counters.keep_to_budget(period, lost);
    }

    /// Returns how many more samples were lost.
    fn report_sums(&mut self, time: Nanos, is_last: bool) -> u64 {
        let period = (std::mem::replace(&mut self.last_tick, time), time);
        let tallies = self.tallies.read(&mut self.kernel.maps, time);
        self.read_schedules(time, is_last);
        for (key, new) in tallies {
            let process = self.processes.by_pid.get_mut(&Pid(key.pid));
            process.and_then(|process| process.tally(key, new, period, &mut self.common));
        }
        for process in self.processes.by_pid.values_mut() {
            process.schedule_if_jvm(&mut self.kernel.maps, time);
            process.tick(&mut self.common, time, period.1 - period.0, is_last);
        }

        let (samples_lost, notices_lost) = self.kernel.losses();
        let samples_lost = samples_lost + self.samples_dropped;
        // An exit goes unseen if it came before the watch began, or if its notice was dropped.
        if self.named.is_some() || !self.kernel.has_ebpf() || notices_lost > self.losses.1 {
            let dead: Vec<_> =
                self.processes.by_pid.iter().filter(|(_, it)| it.is_dead()).map(|(pid, _)| *pid).collect();
            dead.into_iter().for_each(|pid| self.exited(pid, time));
        }
        let is_gone = |_: &Pid, process: &mut Tracked| process.is_over(time);
        for (pid, process) in self.processes.by_pid.extract_if(is_gone) {
            process.forget(&mut self.kernel.maps);
            // By now the pid may be another target's.
            if Handle::open(pid).is_none_or(|successor| self.named.is_some() || !successor.is_alive()) {
                self.kernel.maps.forget(pid);
            }
        }
        self.common.history.tidy(time);
        for (pid, path) in self.common.files.copier.newly_stalled() {
            let warning = format!(
                "pid {pid} has frames with no names: {path} is on a FUSE file system that does not answer"
            );
            self.common.facts.push(Fact::Event(Event::Warning(warning)));
        }

        let before = std::mem::replace(&mut self.losses, (samples_lost, notices_lost));
        let events_lost = std::mem::take(&mut self.common.events_lost)
            .saturating_add(notices_lost.saturating_sub(before.1));
        let tick = Tick { time, samples_lost: samples_lost.saturating_sub(before.0), events_lost };
        self.common.facts.push(Fact::Event(Event::Tick(tick)));
        tick.samples_lost
    }

    fn finish(mut self, out: &SyncSender<Vec<Fact>>) {
        self.kernel.stop();
        self.invitation = None;
        let end = now();
        self.tick(end, true);
        if !self.common.request.extras.globs.is_empty() && self.common.has_hooked && !self.common.has_counted
        {
            let warning = "no method matched --count; a glob covers the class and the method, as in 'com.acme.**' or 'com.acme.Main.*'";
            self.common.facts.push(Fact::Event(Event::Warning(warning.into())));
        }
        let processes = self.processes.by_pid.values_mut();
        let checks: Vec<_> =
            processes.filter_map(|it| Some((it.check_room_to_unhook(&self.common)?, it))).collect();
        for (check, process) in checks {
            process.heed_room_to_unhook(&mut self.common, check);
        }
        self.common.facts.push(Fact::Event(Event::End));
        let _ = out.send(std::mem::take(&mut self.common.facts));

        let still_hooked = |process: &mut Tracked| {
            process.attachment.agent().is_some_and(|agent| agent.link.release()) && !process.is_dead()
        };
        while self.processes.by_pid.values_mut().map(still_hooked).fold(false, |any, this| any | this)
            && now() - end < UNHOOK_PATIENCE
        {
            std::thread::sleep(POLL);
        }
    }
}
