//! Reads the kernel's rings and maps, and hands each report to its process in an order that keeps them consistent.

use fjbpf_common::kernel::{Cause, KernelEvent, Report};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Pid};

use super::Collector;
use crate::capture::tracked::{Taken, Tracked};
use crate::kernel::{Kernel, now, thread_cpu};

/// The most time that one reading spends on the stacks of threads that are already asleep.
const SNAPSHOTS_FOR: Nanos = Nanos::millis(50);
/// The most CPU that it spends on the others. The rest are lost, so that no target can hold fjbpf up.
const STACKS_FOR: Nanos = Nanos::millis(1000);

impl Collector {
    /// Takes the stacks of a new JVM's sleeping threads at once, before they wake.
    pub(super) fn survey_threads(&mut self) {
        match self.kernel.survey() {
            Ok(true) => self.read_schedules(now(), false),
            Ok(false) => {}
            Err(error) => {
                let warning = format!(
                    "threads that never wake are missing, since the kernel would not list them: {error:#}"
                );
                self.capture.warn(warning);
            }
        }
    }

    /// Each source is read after those that may refer to it, and handled before them.
    pub(super) fn drain(&mut self) {
        let exits = self.kernel.maps.drain_exits();
        let (intervals, kernel_events): (Vec<_>, Vec<_>) = self
            .kernel
            .maps
            .drain_kernel_events()
            .into_iter()
            .partition(|kernel_event| kernel_event.kind == KernelEvent::STATE_ENDED);
        let time = now();
        self.capture.history.update();
        self.poll_sources(time);
        for event in &kernel_events {
            self.take_event(event);
        }
        let mut samples = std::mem::take(&mut self.kernel.samples);
        let (used, mut drained) =
            (thread_cpu(), (intervals.len() + kernel_events.len()) * size_of::<KernelEvent>());
        samples.drain(time, |sample, bytes, frozen| {
            drained += size_of_val(sample) + bytes.len();
            let outcome = match now() - time > STACKS_FOR && thread_cpu() - used > STACKS_FOR {
                false => self.take_stack(Taken { sample, bytes, frozen }, time),
                true if matches!(sample.cause(), Cause::Tick(_)) => Err(Loss::NoTimeForSample),
                true => Err(Loss::NoTimeForStack),
            };
            self.capture.losses.note(outcome);
        });
        self.kernel.samples = samples;
        self.pace.note_drained(drained, time);
        let is_process = |it: &KernelEvent| matches!(it.decode(), Report::ProcessStart | Report::ProcessExit);
        if !exits.is_empty() || kernel_events.iter().any(is_process) {
            self.pace.hurry(time);
        }
        for event in &intervals {
            self.take_event(event);
        }
        for exit in &exits {
            if let Some(Tracked { subject, scheduler, .. }) =
                self.processes.by_pid.get_mut(&Pid(exit.who.pid))
            {
                scheduler.add_thread_exit(subject, exit, &mut self.capture);
            }
        }
        for Tracked { subject, vm, agent, .. } in self.processes.by_pid.values_mut() {
            agent.report_slow_calls(subject, &mut self.capture, time);
            subject.origins.settle();
            vm.read_gauges(subject, &mut self.capture, time, false);
        }
        self.kernel.flush_log();
    }

    /// `read_at` is when the other sources were last read.
    pub(super) fn take_stack(&mut self, taken: Taken, read_at: Nanos) -> Result<(), Loss> {
        let (sample, capture, Kernel { maps, sampler, .. }) =
            (taken.sample, &mut self.capture, &mut self.kernel);
        let time = Nanos(sample.time);
        let is_late = time > read_at;
        if is_late {
            capture.history.update();
        }
        let (process, is_current) =
            self.processes.get_or_insert(&sample.who, capture, maps, time).ok_or(Loss::EarlierProcess)?;
        // Its thread may have started since the agent was last heard.
        if is_late {
            process.subject.read_notes(false, time);
        }
        let is_wanted = is_current && time >= capture.start && taken.has_user_stack();
        let Tracked { subject, stacks, vm, agent, native_memory, .. } = process;
        match sample.cause() {
            Cause::Tick(interval) => {
                let weight = sampler.weigh(sample.cpu, time, interval, taken.size());
                process.add_sample(taken, weight, is_current, capture);
                process.scheduler.follow_if_jvm(&process.subject, maps, now());
            }
            Cause::NativeBlock(block) if is_wanted => {
                native_memory.add(block, stacks.native_block(subject, taken, block, capture), maps)
            }
            Cause::NativeBlock(block) => maps.forget_block(subject.info.pid, block.address),
            _ if !is_wanted || !subject.is_jvm() => {}
            Cause::Sleep(sleep) => stacks.add_sleep(subject, taken, sleep, capture),
            Cause::Throw { count } => {
                vm.throws = vm.throws.saturating_add(count);
                stacks.add_throw(subject, taken, count, capture);
            }
            Cause::Spawn => stacks.add_spawn(subject, taken, capture),
            Cause::Submission(submission) => stacks.add_submission(subject, taken, submission, capture)?,
            Cause::Allocation(allocation) => {
                let holding = stacks.add_allocation(subject, taken, allocation, capture)?;
                if allocation.object != 0 {
                    agent.live.add(allocation.object, holding);
                }
            }
        }
        Ok(())
    }

    pub(super) fn take_event(&mut self, event: &KernelEvent) {
        let (report, who, time, capture) = (event.decode(), &event.who, Nanos(event.time), &mut self.capture);
        let process = match report {
            // The scheduler's copy of an identity is from before any `exec`, and it reports no process first.
            Report::StateEnded(_) | Report::GcBurst(_) => self.processes.by_pid.get_mut(&Pid(who.pid)),
            _ => self
                .processes
                .get_or_insert(who, capture, &mut self.kernel.maps, time)
                .map(|(process, _)| process),
        };
        let Some(Tracked { subject, scheduler, agent, vm, .. }) = process else { return };
        match report {
            Report::ProcessStart => {}
            Report::ProcessExit => self.note_exit(Pid(who.pid), time),
            _ if time < capture.start => {}
            Report::Steal(steal) => {
                let outcome = agent.counts.add_steal(subject, event, steal, capture);
                capture.losses.note(outcome);
            }
            Report::StateEnded(ended) => scheduler.add_ended_state(subject, who, time, ended, capture),
            Report::GcBurst(burst) => scheduler.add_gc_burst(subject, who, time, burst, capture),
            Report::VmProbe { number, arguments } => {
                vm.take_probe(subject, who, time, (number, arguments), capture)
            }
        }
    }

    /// Drains the kernel too, so that all which came before the reading has been handled.
    pub(super) fn read_schedules(&mut self, time: Nanos, is_last: bool) {
        let schedules = self.kernel.maps.schedules();
        self.drain();
        let (maps, capture, deadline) = (&self.kernel.maps, &mut self.capture, now() + SNAPSHOTS_FOR);
        for (key, schedule) in &schedules {
            let Some(process) = self.processes.by_pid.get_mut(&Pid(schedule.who.pid)) else { continue };
            let Tracked { subject, stacks, scheduler, .. } = process;
            if scheduler.lacks_stack(subject, schedule, time) {
                // A thread that must wait for its stack is left for the next reading.
                if !is_last && now() > deadline {
                    continue;
                }
                let sleeps_on = || maps.schedule(*key).is_some_and(|it| it.since == schedule.since);
                let outcome = stacks.add_snapshot(subject, schedule, sleeps_on, capture, time);
                capture.losses.note(outcome);
            }
            scheduler.add_schedule(subject, schedule, is_last, capture, time);
        }
    }
}
