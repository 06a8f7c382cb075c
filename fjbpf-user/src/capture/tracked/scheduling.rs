//! What the scheduler reports of a JVM's threads.

use fjbpf_common::kernel::{Notice, Schedule, Site, Tally, TallyKey, state};
use fjbpf_common::names::is_jdk_class;

use super::{Common, Tracked};
use crate::capture::fact::{Occasion, Trace};
use crate::capture::ledger::Entry;
use crate::event::{Burst, Event, Wakes};
use crate::units::{Nanos, Tid};

impl Tracked {
    /// A launched command's threads are followed before it is known to be a JVM, and even if it is none.
    fn is_jvm(&self) -> bool {
        self.image.jvm.is_some()
    }

    pub fn spell(&mut self, notice: &Notice, common: &mut Common) {
        if !self.is_jvm() {
            return;
        }
        let ([start, kind_and_waker, sp, task_types], time) = (notice.values, Nanos(notice.time));
        let (kind, waker) = (kind_and_waker & 0xffff_ffff, Tid((kind_and_waker >> 32) as u32));
        let ledger = &mut self.threads.find(&notice.who, time).ledger;
        // A new thread's first sleep is its birth.
        if kind == state::SLEEPING && sp != 0 {
            *ledger.wakes.entry(waker).or_default() += 1;
        }
        let entry = ledger.spell(Tid(notice.who.tid), kind, (Nanos(start), time), Site { sp, task_types });
        entry.into_iter().for_each(|entry| self.report_spell(entry, common));
    }

    pub fn tally(
        &mut self,
        key: TallyKey,
        new: Tally,
        period: (Nanos, Nanos),
        common: &mut Common,
    ) -> Option<()> {
        let ledger = &mut self.threads.get(Tid(key.tid))?.ledger;
        if key.site.sp == 0 {
            *ledger.wakes.entry(Tid(key.site.task_types as u32)).or_default() += new.count;
        } else {
            let entry = ledger.tally(Tid(key.tid), key.site, new, period);
            self.is_jvm().then(|| self.report_spell(entry, common));
        }
        Some(())
    }

    pub fn burst(&mut self, notice: &Notice, common: &mut Common) {
        if self.info.probes.safepoints {
            let ([start, cpu, ..], end) = (notice.values.map(Nanos), Nanos(notice.time));
            let thread = self.threads.see(&notice.who, end).thread.clone();
            self.report(common, [thread], Event::Burst(Burst { tid: Tid(notice.who.tid), start, end, cpu }));
        }
    }

    pub fn lacks_stack(&mut self, schedule: &Schedule, time: Nanos) -> bool {
        self.is_jvm()
            && !schedule.is_the_jvms_own()
            && self.threads.find(&schedule.who, time).ledger.lacks_stack(schedule, time)
    }

    pub fn schedule(&mut self, schedule: &Schedule, is_last: bool, common: &mut Common, time: Nanos) {
        if !self.is_jvm() {
            return;
        }
        // The name is from when the thread last left a CPU, or from its birth if it never has.
        let known = match schedule.state {
            state::SLEEPING if schedule.rest.pc != 0 || schedule.is_thinned != 0 => {
                self.threads.see(&schedule.who, time)
            }
            _ => self.threads.find(&schedule.who, time),
        };
        if known.ledger.is_closed() {
            return;
        }
        let (thread, (times, entries)) = (known.thread.clone(), known.ledger.read(schedule, time, is_last));
        if let Some(times) = times {
            self.vm.iter_mut().for_each(|vm| vm.parks = vm.parks.saturating_add(times.parks));
            self.report(common, [thread], Event::ThreadTimes(times));
        }
        entries.into_iter().for_each(|entry| self.report_spell(entry, common));
    }

    pub fn thread_exited(&mut self, last: &Schedule, common: &mut Common) {
        let time = Nanos(last.since);
        self.threads.see(&last.who, time);
        self.schedule(last, false, common, time);
        self.threads.find(&last.who, time).ledger.close(time);
    }

    fn report_spell(&mut self, Entry { spell, sleep }: Entry, common: &mut Common) {
        let Some((thread, helps)) =
            self.threads.get(spell.tid).map(|known| (known.thread.clone(), known.helps))
        else {
            return;
        };
        let Some((site, trace)) = sleep else { return self.report(common, [thread], Event::Spell(spell)) };
        let trace = trace.unwrap_or_else(|| Trace::not_taken(self.task_types(site.task_types as u32)));
        // Most of a JVM's threads sleep in its own service loops, which nobody asks about.
        if thread.pool.is_some()
            || helps
            || trace.executing.is_some()
            || trace.java_methods().any(|name| !is_jdk_class(name))
        {
            self.report_traced(common, spell.tid, trace, Occasion::Sleep(spell));
        }
    }

    pub(super) fn report_wakes(&mut self, common: &mut Common, time: Nanos) {
        let woken = self.threads.all().filter(|known| !known.ledger.wakes.is_empty());
        let woken: Vec<_> =
            woken.map(|known| (known.thread.clone(), std::mem::take(&mut known.ledger.wakes))).collect();
        for (thread, wakes) in woken {
            for (waker, count) in wakes {
                let waker = self.thread(waker).filter(|_| waker != Tid(0));
                let wakes =
                    Wakes { time, woken: thread.tid, waker: waker.as_ref().map(|waker| waker.tid), count };
                self.report(common, [thread.clone()].into_iter().chain(waker), Event::Wakes(wakes));
            }
        }
    }
}
