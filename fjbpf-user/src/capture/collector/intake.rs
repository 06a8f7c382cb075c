//! Reads the kernel's rings and maps, and hands each report to its process in an order that keeps them consistent.

use fjbpf_common::kernel::{Notice, Sample, occasion};

use super::Collector;
use crate::capture::fact::Fact;
use crate::event::Event;
use crate::kernel::{Kernel, now, thread_cpu};
use crate::units::{Nanos, Pid};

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
                self.common.facts.push(Fact::Event(Event::Warning(warning)));
            }
        }
    }

    /// Each source is read after those that may refer to it, and handled before them.
    pub(super) fn drain(&mut self) {
        let exits = self.kernel.maps.drain_exits();
        let (spells, notices): (Vec<_>, Vec<_>) =
            self.kernel.maps.drain_notices().into_iter().partition(|notice| notice.kind == Notice::SPELL);
        let time = now();
        self.common.history.update();
        self.tend(time);
        notices.iter().for_each(|notice| self.notice(notice));
        let mut samples = std::mem::take(&mut self.kernel.samples);
        let used = thread_cpu();
        samples.drain(time, |sample, stack| {
            match now() - time > STACKS_FOR && thread_cpu() - used > STACKS_FOR {
                false => self.stack(sample, stack, time),
                true if sample.occasion == occasion::TICK => self.samples_dropped += 1,
                true => self.common.events_lost += 1,
            }
        });
        self.kernel.samples = samples;
        spells.iter().for_each(|notice| self.notice(notice));
        for exit in &exits {
            if let Some(process) = self.processes.by_pid.get_mut(&Pid(exit.who.pid)) {
                process.thread_exited(exit, &mut self.common);
            }
        }
        self.processes
            .by_pid
            .values_mut()
            .for_each(|process| process.read_gauges(&mut self.common, time, false));
        self.kernel.flush_log();
    }

    pub(super) fn stack(&mut self, sample: &Sample, stack: &[u8], read_at: Nanos) {
        let (taken, common, Kernel { maps, counters, .. }) =
            (Nanos(sample.time), &mut self.common, &mut self.kernel);
        let is_late = taken > read_at;
        if is_late {
            common.history.update();
        }
        let Some((process, is_current)) = self.processes.of(&sample.who, common, maps, taken) else {
            common.events_lost += 1;
            return;
        };
        // Its thread may have started since the agent was last heard.
        if is_late {
            process.read_notes(false, taken);
        }
        if sample.occasion == occasion::TICK {
            let weight = counters.weigh(taken, Nanos(sample.values[0]), stack.len());
            process.sample(sample, stack, weight, is_current, common);
            process.schedule_if_jvm(maps, now());
        } else if is_current && taken >= common.start {
            process.occasion(sample, stack, common);
        }
    }

    pub(super) fn notice(&mut self, notice: &Notice) {
        let (time, common, pid) = (Nanos(notice.time), &mut self.common, Pid(notice.who.pid));
        // The scheduler's copy of an identity is from before any `exec`, and it reports no process first.
        let process = match notice.kind {
            Notice::SPELL | Notice::BURST => self.processes.by_pid.get_mut(&pid),
            _ => self
                .processes
                .of(&notice.who, common, &mut self.kernel.maps, time)
                .map(|(process, _)| process),
        };
        let Some(process) = process else { return };
        match notice.kind {
            Notice::PROCESS_EXIT => self.exited(pid, time),
            _ if time < common.start => {}
            Notice::STEAL => drop(process.steal(notice, common)),
            Notice::SPELL => process.spell(notice, common),
            Notice::BURST => process.burst(notice, common),
            _ => drop(process.vm_notice(notice, common)),
        }
    }

    /// Drains the kernel too, so that all which came before the reading has been handled.
    pub(super) fn read_schedules(&mut self, time: Nanos, is_last: bool) {
        let schedules = self.kernel.maps.schedules();
        self.drain();
        let (maps, deadline) = (&self.kernel.maps, now() + SNAPSHOTS_FOR);
        for (key, schedule) in &schedules {
            if let Some(process) = self.processes.by_pid.get_mut(&Pid(schedule.who.pid)) {
                let sleeps_on = || maps.schedule(*key).is_some_and(|it| it.since == schedule.since);
                // One that must wait for its stack is left for the next reading.
                if process.lacks_stack(schedule, time) {
                    if !is_last && now() > deadline {
                        continue;
                    }
                    process.snapshot(schedule, sleeps_on, &mut self.common, time);
                }
                process.schedule(schedule, is_last, &mut self.common, time);
            }
        }
    }
}
