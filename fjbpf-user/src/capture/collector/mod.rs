//! The collector's loop: drains the kernel, tends the agents, and decides when the run is over.

mod intake;
mod processes;
#[cfg(test)]
mod replay;

use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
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
use super::{Plan, Request, Target, target};
use crate::event::{Event, Session, Tick};
use crate::jvm::library::{self, Invitation};
use crate::kernel::{Counters, Kernel, NoRights, Scope, SideBand, now};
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
/// How long the start waits for hooks to go in, and the end for them to come off.
const HOOK_PATIENCE: Nanos = Nanos::millis(10_000);
const UNHOOK_PATIENCE: Nanos = Nanos::millis(3000);
const WITHOUT_EBPF: &str = "with no rights for eBPF, plain perf events are used; missing are workers' states, blocked \
    time, GC pauses and the JVM's other events, the times of steals, time in the kernel, and most findings; sudo gives those";

pub struct Collector {
    kernel: Kernel,
    processes: Processes,
    common: Common,
    /// The processes that were named. The run ends with the last of them.
    named: Option<Vec<Pid>>,
    start: Nanos,
    last_tick: Nanos,
    tallies: Tallies,
    deadline: Option<Nanos>,
    /// The kernel's counts of lost samples and notices at the last tick.
    losses: (u64, u64),
    /// For want of time.
    samples_dropped: u64,
    invitation: Option<Invitation>,
}

impl Collector {
    pub fn start(plan: Plan, backlog: Arc<AtomicUsize>) -> Result<(Self, Session, Option<Child>)> {
        // There is a descriptor for every process, library and CPU. A launched command gets the usual limit.
        let usual_limit = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: usual_limit.maximum, ..usual_limit },
        );

        let allocations = plan.extras.flags & extra::ALLOCATIONS != 0;
        let scope = plan.target.scope();
        let kernel = match Kernel::load(scope, plan.counter, plan.frequency, allocations) {
            Err(error) if error.is::<NoRights>() && matches!(scope, Scope::Listed) && !allocations => {
                Kernel::without_ebpf(plan.counter, plan.frequency)?
            }
            loaded => loaded?,
        };
        let side_band = match plan.target {
            Target::Processes(_) => None,
            Target::Command(_) => SideBand::open(false, &kernel.cpus).ok(),
            Target::Everything | Target::Cgroup { .. } => SideBand::open(true, &kernel.cpus).ok(),
        };
        let warning = (!kernel.has_ebpf()).then(|| Fact::Event(Event::Warning(WITHOUT_EBPF.into())));
        let common = Common {
            history: History::new(side_band),
            files: Default::default(),
            facts: warning.into_iter().collect(),
            events_lost: 0,
            extras: plan.extras.clone(),
            has_begun: false,
            has_counted: false,
            backlog,
            vm_sites: Default::default(),
        };
        let processes = Processes { by_pid: FxHashMap::default(), attach: plan.attach };
        let mut collector = Self {
            kernel,
            processes,
            common,
            named: None,
            start: Nanos(0),
            last_tick: Nanos(0),
            tallies: Tallies::default(),
            deadline: None,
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
        collector.wait_for_hooks();

        let start = now();
        (collector.start, collector.last_tick, collector.common.has_begun) = (start, start, true);
        collector.common.facts.retain(|fact| !matches!(fact, Fact::Event(Event::Queues(_))));
        for process in collector.processes.by_pid.values_mut() {
            process.schedule_if_jvm(&mut collector.kernel.maps, start);
            process.skip_counts(&mut collector.common, start);
        }
        collector.kernel.start(collector.named.as_deref().unwrap_or_default(), start)?;
        collector.survey_threads();
        collector.deadline = plan.duration.map(|duration| start + duration.into());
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

    /// Sampling starts after that, so that times and counts cover the same period.
    fn wait_for_hooks(&mut self) {
        let start = now();
        loop {
            self.tend(now());
            let processes = self.processes.by_pid.values_mut();
            processes.filter_map(|process| process.attachment.agent()).for_each(|agent| agent.link.beat());
            if now() - start > HOOK_PATIENCE
                || !self.processes.by_pid.values().any(|process| process.attachment.is_under_way())
            {
                return;
            }
            std::thread::sleep(POLL);
        }
    }

    fn launch(&mut self, command: &mut Command, open_files: Rlimit) -> Result<Child> {
        if self.processes.attach && !library::is_on_musl(command.get_program()) {
            command.envs([self.invitation.insert(Invitation::new()?).environment()]);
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
                Ok(Request::Attach(pid)) => {
                    self.processes.by_pid.get_mut(&pid).into_iter().for_each(|it| it.attachment.want(time))
                }
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        self.finish(out);
    }

    fn is_over(&self, now: Nanos) -> bool {
        let is_gone = |pid| self.processes.by_pid.get(pid).is_none_or(|it| it.is_over(now));
        self.deadline.is_some_and(|deadline| now >= deadline)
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
        if !self.common.extras.globs.is_empty() && !self.common.has_counted {
            let warning = "no method matched --count; a glob covers the class and the method, as in 'com.acme.**' or 'com.acme.Main.*'";
            self.common.facts.push(Fact::Event(Event::Warning(warning.into())));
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
