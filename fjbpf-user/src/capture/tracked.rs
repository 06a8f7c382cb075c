//! One process of the run: turns what the kernel and its agent say about it into facts.

use std::sync::Arc;

use fjbpf_common::kernel::{Identity, Interest, Notice, Sample};

use super::address_space::Sources;
use super::attachment::Attachment;
use super::fact::{Fact, RawSample};
use super::history::History;
use super::image::Image;
use super::threads::{self, Threads};
use crate::event::{Event, Process, Steal, Takes, TaskCounts, Thread, ThreadTimes};
use crate::kernel::{self, Kernel, Maps};
use crate::process::{ElfFiles, Handle};
use crate::units::{Birth, Nanos, Pid, TaskTypeId};
use crate::unwind::RawFrame;

/// A process's last samples and its threads' last switches come after the notice of its exit.
const EXIT_GRACE: Nanos = Nanos::millis(100);
const WORKER_LOOP: &str = "java.util.concurrent.ForkJoinPool.runWorker";
/// Cached code and methods are dropped when no stack has held them for this long.
const CACHED_FOR: Nanos = Nanos::millis(30_000);

/// What all the processes of a run share.
pub struct Common {
    pub history: History,
    pub files: ElfFiles,
    pub facts: Vec<Fact>,
    pub events_lost: u64,
}

pub struct Tracked {
    info: Arc<Process>,
    /// `None` if the process had exited before it could be opened.
    handle: Option<Handle>,
    /// The kernel's count of its `exec` calls, once a report has shown it.
    image_id: Option<u32>,
    image: Image,
    threads: Threads,
    pub attachment: Attachment,
    /// Since when the kernel has been summing its threads' states.
    scheduled_since: Option<Nanos>,
    pub exited: Option<Nanos>,
}

/// Borrows only the fields that it needs, so that the image can be borrowed beside it.
macro_rules! sources {
    ($tracked:expr, $common:expr, $now:expr) => {
        Sources {
            pid: $tracked.info.pid,
            process: $tracked.handle.as_ref(),
            history: &$common.history,
            files: &mut $common.files,
            now: $now,
        }
    };
}

impl Tracked {
    pub fn of(handle: Handle) -> Self {
        Self::new(handle.pid, handle.birth, handle.name().unwrap_or_default(), Some(handle))
    }

    pub fn seen(who: &Identity) -> Self {
        let (pid, birth) = (Pid(who.pid), kernel::birth(who.process_start));
        let handle = Handle::open(pid).filter(|handle| handle.birth == birth);
        Self::new(
            pid,
            birth,
            handle.as_ref().and_then(Handle::name).unwrap_or_else(|| threads::comm(who)),
            handle,
        )
    }

    fn new(pid: Pid, birth: Birth, name: String, handle: Option<Handle>) -> Self {
        Self {
            info: Arc::new(Process { pid, birth, name, jvm_version: None, hooked: false }),
            handle,
            image_id: None,
            image: Image::default(),
            threads: Threads::new(pid),
            attachment: Attachment::default(),
            scheduled_since: None,
            exited: None,
        }
    }

    pub fn info(&self) -> &Arc<Process> {
        &self.info
    }

    pub fn is_dead(&self) -> bool {
        !self.handle.as_ref().is_some_and(Handle::is_alive)
    }

    /// It has exited, and the kernel will report no more of it.
    pub fn is_over(&self, now: Nanos) -> bool {
        self.exited.is_some_and(|exited| now - exited > EXIT_GRACE)
            && self.handle.as_ref().is_none_or(Handle::is_gone)
    }

    /// A JVM has more threads than most programs, which saves reading the mappings of the rest.
    pub fn may_be_jvm(&self) -> bool {
        self.handle.as_ref().and_then(Handle::stat).is_some_and(|stat| stat.num_threads >= 6)
    }

    fn update(&mut self, common: &mut Common, change: impl FnOnce(&mut Process)) {
        change(Arc::make_mut(&mut self.info));
        common.facts.push(Fact::Process(self.info.clone()));
    }

    fn warn(&self, common: &mut Common, what: &str, why: &anyhow::Error) {
        let warning = format!("pid {} ({}) {what}: {why:#}", self.info.pid, self.info.name);
        common.facts.push(Fact::Event(Event::Warning(warning)));
    }

    /// Returns whether `who` is running the current image, having moved on to it if it is new.
    pub fn follow_exec(&mut self, who: &Identity, common: &mut Common, maps: &mut Maps, now: Nanos) -> bool {
        let ahead = who.image.wrapping_sub(*self.image_id.get_or_insert(who.image)).cast_signed();
        if ahead > 0 {
            (self.image_id, self.image) = (Some(who.image), Image::default());
            let wanted = !matches!(self.attachment, Attachment::Observing);
            self.attachment.end(self.info.pid, maps, Attachment::Observing);
            if wanted {
                self.attachment.want(now);
            }
            let name = self.handle.as_ref().and_then(Handle::name).unwrap_or_else(|| threads::comm(who));
            self.update(common, |info| (info.name, info.jvm_version) = (name, None));
        }
        ahead >= 0
    }

    pub fn look_for_jvm(&mut self, common: &mut Common, missed: bool, now: Nanos) {
        self.image.space.refresh(&sources!(self, common, now), missed);
        if self.image.jvm.is_some() {
            return;
        }
        if let Err(error) = self.image.look_for_jvm(&mut sources!(self, common, now)) {
            self.warn(
                common,
                "is a JVM that fjbpf cannot read, so its Java frames are named only by a perf map",
                &error,
            );
        }
        if let Some((jvm, process)) = self.image.jvm.as_ref().zip(self.handle.as_ref()) {
            let (version, name) =
                (jvm.version().to_owned(), process.name().unwrap_or_else(|| self.info.name.clone()));
            self.update(common, |info| (info.jvm_version, info.name) = (Some(version), name));
        }
    }

    /// Has the kernel sum the states of a JVM's threads, from now if it is not doing so already.
    pub fn schedule_if_jvm(&mut self, maps: &mut Maps, now: Nanos) {
        if self.scheduled_since.is_none() && self.image.jvm.is_some() {
            self.scheduled_since = maps.watch(self.info.pid, Interest::SCHEDULE, now).ok();
            // States read any earlier could have changed unseen.
            self.handle.iter().for_each(|process| self.threads.list_all(process, now));
        }
    }

    /// Moves the attachment on, and takes in the agent's news of threads.
    pub fn tend_agent(&mut self, common: &mut Common, kernel: &mut Kernel, now: Nanos) {
        if self.attachment.look_is_due(now) {
            self.look_for_jvm(common, true, now);
        }
        if self.attachment.agent().is_some_and(|agent| agent.hooked && !agent.link.holds_lease()) {
            let why =
                anyhow::anyhow!("fjbpf was stopped or stalled, and the agent took its hooks off until now");
            self.warn(common, "has gaps in its counts", &why);
        }
        if let Err(error) = self.attachment.advance(&mut self.image, &mut sources!(self, common, now), kernel)
            && !self.is_dead()
        {
            self.warn(common, "is observed without the agent, so its tasks are not counted", &error);
        }
        let hooked = self.attachment.agent().is_some_and(|agent| agent.hooked);
        if hooked != self.info.hooked {
            self.update(common, |info| info.hooked = hooked);
        }
        self.read_notes(false, now);
    }

    /// Threads that the kernel has not shown yet are looked up if they are workers, or if `thorough`.
    fn read_notes(&mut self, thorough: bool, now: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let mut look_up = thorough;
        for note in agent.link.new_notes() {
            if let Some(inner_tid) =
                note.inner_tid.or_else(|| self.image.jvm.as_ref()?.inner_tid(note.vm_thread))
            {
                let is_worker = note.pool.is_some();
                look_up |= !self.threads.describe(inner_tid, note, now) && is_worker;
            }
        }
        if let Some(process) = self.handle.as_ref().filter(|_| look_up) {
            self.threads.list(process, now);
        }
    }

    pub fn sample(
        &mut self,
        sample: &Sample,
        stack: &[u8],
        (cpu, cycles): (Nanos, u64),
        is_current: bool,
        common: &mut Common,
    ) {
        let time = Nanos(sample.time);
        let frames = if sample.flags & Sample::KERNEL_ONLY != 0 {
            Vec::new()
        } else if is_current {
            self.unwind(sample, stack, common)
        } else {
            let (mut earlier, sources) = (Image::default(), &mut sources!(self, common, time));
            sources.process = None;
            earlier.space.refresh(sources, true);
            earlier.unwind(sample, stack, sources)
        };
        let perf_map = self.image.perf_map(&frames, self.info.hooked, &sources!(self, common, time));

        let mut thread = self.threads.see(&sample.who, time);
        let in_worker_loop =
            |frame: &RawFrame| matches!(frame, RawFrame::Java { method, .. } if method.name == WORKER_LOOP);
        if thread.pool.is_none() && !self.info.hooked && frames.iter().rev().take(24).any(in_worker_loop) {
            thread = self.threads.mark_worker(sample.who.inner_tid).unwrap_or(thread);
        }
        let tid = thread.tid;
        self.declare(common, [thread]);
        let [executing, unforked] =
            [sample.task_types & 0xffff, sample.task_types >> 16].map(|id| self.declare_type(common, id));
        let kernel = sample.kernel.iter().take(sample.kernel_len as usize).copied().collect();
        common.facts.push(Fact::Sample(RawSample {
            time,
            tid,
            kernel,
            frames,
            perf_map,
            cpu,
            cycles,
            executing,
            unforked,
        }));
    }

    fn unwind(&mut self, sample: &Sample, stack: &[u8], common: &mut Common) -> Vec<RawFrame> {
        let time = Nanos(sample.time);
        self.look_for_jvm(common, false, time);
        self.image.unwind(sample, stack, &mut sources!(self, common, time))
    }

    fn declare(&self, common: &mut Common, threads: impl IntoIterator<Item = Arc<Thread>>) {
        common.facts.push(Fact::Process(self.info.clone()));
        common.facts.extend(threads.into_iter().map(Fact::Thread));
    }

    fn declare_type(&mut self, common: &mut Common, id: u32) -> Option<TaskTypeId> {
        let task_type = self.attachment.agent()?.task_type(self.info.pid, TaskTypeId(id))?;
        common.facts.extend([Fact::Process(self.info.clone()), Fact::TaskType(task_type)]);
        Some(TaskTypeId(id))
    }

    pub fn steal(&mut self, notice: &Notice, common: &mut Common) -> Option<()> {
        let time = Nanos(notice.time);
        let (thief, victim) =
            (self.threads.see(&notice.who, time), self.threads.by_java_id(notice.values[0])?);
        let task_type = self.declare_type(common, notice.values[1] as u32)?;
        let steal = Steal { time, thief: thief.tid, victim: victim.tid, task_type, cpu: notice.cpu };
        self.declare(common, [thief, victim]);
        common.facts.push(Fact::Event(Event::Steal(steal)));
        Some(())
    }

    pub fn schedule(
        &mut self,
        who: &Identity,
        totals: [u64; 3],
        exited: bool,
        common: &mut Common,
        now: Nanos,
    ) {
        // The kernel's copy of the name is from the thread's first switch, when it still had its creator's.
        if let Some(process) = self.handle.as_ref().filter(|_| !exited && !self.threads.knows(who)) {
            self.threads.list(process, now);
        }
        let times = self.threads.schedule(who, totals.map(Nanos), exited, now);
        self.report_times(common, times);
    }

    fn report_times(&self, common: &mut Common, times: impl IntoIterator<Item = (Arc<Thread>, ThreadTimes)>) {
        for (thread, times) in times {
            self.declare(common, [thread]);
            common.facts.push(Fact::Event(Event::ThreadTimes(times)));
        }
    }

    /// Reports all that is summed elsewhere. The scheduler's sums must have been read first.
    pub fn tick(&mut self, common: &mut Common, time: Nanos) {
        if let Some(since) = self.scheduled_since.filter(|_| self.exited.is_none()) {
            let times = self.threads.unscheduled(time - since, time);
            self.report_times(common, times);
        }
        self.report_counts(common, time);
        self.threads.tidy(time);
        if let Some(jvm) = &mut self.image.jvm {
            jvm.forget_unused(time - CACHED_FOR);
        }
    }

    fn report_counts(&mut self, common: &mut Common, time: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let (counts, takes) = (agent.link.new_counts(), agent.link.new_takes());
        common.events_lost = common.events_lost.saturating_add(agent.link.new_losses());
        agent.link.beat();
        for (id, counts) in counts {
            if let Some(task_type) = self.declare_type(common, id.0) {
                common.facts.push(Fact::Event(Event::TaskCounts(TaskCounts {
                    time,
                    pid: self.info.pid,
                    task_type,
                    counts,
                })));
            }
        }
        for (thief, victim, count) in takes {
            let Some((thief, victim)) = self.pair(thief, victim).or_else(|| {
                // One of them may have started since the agent's notes were last read.
                self.read_notes(true, time);
                self.pair(thief, victim)
            }) else {
                common.events_lost = common.events_lost.saturating_add(count);
                continue;
            };
            let takes =
                Takes { time, thief: thief.tid, victim: victim.as_ref().map(|victim| victim.tid), count };
            self.declare(common, [thief].into_iter().chain(victim));
            common.facts.push(Fact::Event(Event::Takes(takes)));
        }
    }

    fn pair(&self, thief: u64, victim: Option<u64>) -> Option<(Arc<Thread>, Option<Arc<Thread>>)> {
        let victim = victim.map_or(Some(None), |victim| self.threads.by_java_id(victim).map(Some))?;
        Some((self.threads.by_java_id(thief)?, victim))
    }

    /// Clears up what the kernel holds for the process.
    pub fn forget(mut self, maps: &mut Maps) {
        self.attachment.end(self.info.pid, maps, Attachment::Observing);
    }
}
