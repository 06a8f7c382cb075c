//! One process of the run: turns what the kernel and its agent say about it into facts.

mod attaching;
mod counts;
mod exact;
mod scheduling;
mod stacks;

use std::sync::Arc;

use fjbpf_common::kernel::{Identity, Interest, Notice};
use rustc_hash::FxHashMap;

use super::Status;
use super::address_space::Sources;
use super::attachment::{Attachment, Request};
use super::fact::Fact;
use super::history::History;
use super::image::Image;
use super::threads::{self, Threads};
use super::vm_sites::VmSites;
use super::vm_watch::VmWatch;
use crate::event::{Event, Process, TaskType, Thread};
use crate::jvm::Take;
use crate::kernel::{self, Kernel, Maps};
use crate::process::{ElfFiles, Handle};
use crate::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

/// A process's last samples and its threads' last switches come after the notice of its exit.
const EXIT_GRACE: Nanos = Nanos::millis(100);

/// Cached code and methods are dropped when no stack has held them for this long.
const CACHED_FOR: Nanos = Nanos::millis(30_000);

/// What all the processes of a run share.
pub struct Common {
    pub history: History,
    pub files: ElfFiles,
    pub facts: Vec<Fact>,
    pub events_lost: u64,
    pub request: Request,
    /// Of the run.
    pub start: Nanos,
    /// Some JVM has had the hooks in.
    pub has_hooked: bool,
    /// Some method has matched `--count`, or may have, in a class that was spared.
    pub has_counted: bool,
    pub status: Arc<Status>,
    /// By the library's id.
    pub vm_sites: FxHashMap<u64, Arc<VmSites>>,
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
    hooks: attaching::Hooks,
    /// The kernel is following its threads through the scheduler.
    is_scheduled: bool,
    vm: Option<VmWatch>,
    log: exact::LogState,
    /// Those whose threads were not known at the last tick.
    unplaced: Vec<Take>,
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

use sources;

impl Tracked {
    pub fn of(handle: Handle) -> Self {
        Self::new(handle.pid, handle.birth, handle.name().unwrap_or_default(), Some(handle))
    }

    pub fn seen(who: &Identity) -> Self {
        let (pid, birth) = (Pid(who.pid), kernel::birth(who.process_start));
        let handle = Handle::open_if_born(pid, birth);
        Self::new(
            pid,
            birth,
            handle.as_ref().and_then(Handle::name).unwrap_or_else(|| threads::comm(who)),
            handle,
        )
    }

    fn new(pid: Pid, birth: Birth, name: String, handle: Option<Handle>) -> Self {
        let container = handle.as_ref().and_then(Handle::container);
        Self {
            info: Arc::new(Process { pid, birth, name, container, ..Process::default() }),
            handle,
            image_id: None,
            image: Image::default(),
            threads: Threads::new(pid),
            attachment: Attachment::default(),
            hooks: Default::default(),
            is_scheduled: false,
            vm: None,
            log: Default::default(),
            unplaced: Vec::new(),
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
            (self.image_id, self.image, self.vm) = (Some(who.image), Image::default(), None);
            self.attachment.restart(self.info.pid, maps, now);
            let name = self.handle.as_ref().and_then(Handle::name).unwrap_or_else(|| threads::comm(who));
            // A runtime puts a container's first process in its cgroup before that calls `exec`.
            let container = self.handle.as_ref().and_then(Handle::container).or(self.info.container.clone());
            self.update(common, |info| {
                (info.name, info.jvm_version, info.container) = (name, None, container)
            });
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

    /// Has the kernel follow a JVM's threads, from now if it is not doing so already.
    pub fn schedule_if_jvm(&mut self, maps: &mut Maps, now: Nanos) {
        if !self.is_scheduled && self.image.jvm.is_some() {
            self.is_scheduled = maps.watch(self.info.pid, Interest::SCHEDULE, now).is_ok();
        }
    }

    /// Puts probes in a new JVM, moves the attachment on, and takes in the agent's news.
    pub fn tend(&mut self, common: &mut Common, kernel: &mut Kernel, now: Nanos) {
        if self.attachment.look_is_due(now) {
            self.look_for_jvm(common, true, now);
        }
        // A launched JVM waits for the lease to be taken, so its probes go in before that.
        self.watch_vm(common, kernel, now);
        self.advance_attachment(common, kernel, now);
        self.read_notes(false, now);
        self.read_queues(common, now);
        self.read_log(common, now, false);
    }

    fn watch_vm(&mut self, common: &mut Common, kernel: &mut Kernel, now: Nanos) {
        let (Some(jvm), Some((library, bias)), None) = (&self.image.jvm, &self.image.library, &self.vm)
        else {
            return;
        };
        let sites =
            common.vm_sites.entry(library.id).or_insert_with(|| Arc::new(VmSites::find(library, jvm)));
        let (watch, refusal) = VmWatch::start(self.info.pid, (library, *bias), sites.clone(), kernel, now);
        let bare = (!watch.probes.safepoints)
            .then(|| anyhow::anyhow!("its libjvm.so has neither USDT probes nor symbols"));
        self.vm = Some(watch);
        self.read_limit(common, now);
        self.note_probes(common);
        if let Some(why) = refusal.or(bare).filter(|_| kernel.has_ebpf() && !self.is_dead()) {
            self.warn(common, "has no pauses, compilations or class initialisers timed", &why);
        }
    }

    fn read_limit(&mut self, common: &mut Common, now: Nanos) {
        let limit =
            self.vm.as_mut().zip(self.handle.as_ref()).and_then(|(vm, process)| vm.read_limit(process, now));
        limit.into_iter().for_each(|event| self.report(common, [], event));
    }

    fn note_probes(&mut self, common: &mut Common) {
        if let Some(probes) =
            self.vm.as_ref().map(|vm| vm.probes).filter(|probes| *probes != self.info.probes)
        {
            self.update(common, |info| info.probes = probes);
        }
    }

    pub fn vm_notice(&mut self, notice: &Notice, common: &mut Common) -> Option<()> {
        let event = self.vm.as_mut()?.notice(notice, self.image.jvm.as_mut()?)?;
        let thread = self.threads.see(&notice.who, Nanos(notice.time)).thread.clone();
        self.report(common, [thread], event);
        Some(())
    }

    /// With `always`, even if they were read a moment ago.
    pub fn read_gauges(&mut self, common: &mut Common, now: Nanos, always: bool) {
        if let Some((vm, jvm)) = self.vm.as_mut().zip(self.image.jvm.as_mut())
            && (always || vm.gauges_are_due(now))
        {
            vm.read_gauges(jvm, now).into_iter().for_each(|event| self.report(common, [], event));
            self.note_probes(common);
        }
    }

    fn declare(&self, common: &mut Common, threads: impl IntoIterator<Item = Arc<Thread>>) {
        common.facts.push(Fact::Process(self.info.clone()));
        common.facts.extend(threads.into_iter().map(Fact::Thread));
    }

    fn report(&self, common: &mut Common, threads: impl IntoIterator<Item = Arc<Thread>>, event: Event) {
        self.declare(common, threads);
        common.facts.push(Fact::Event(event));
    }

    fn thread(&mut self, tid: Tid) -> Option<Arc<Thread>> {
        self.threads.get(tid).map(|known| known.thread.clone())
    }

    fn task_type(&mut self, id: u32) -> Option<Arc<TaskType>> {
        self.attachment.agent()?.task_type(self.info.pid, TaskTypeId(id))
    }

    /// The types executing and last unforked, from what a slot held.
    fn task_types(&mut self, slot: u32) -> [Option<Arc<TaskType>>; 2] {
        [slot & 0xffff, slot >> 16].map(|id| self.task_type(id))
    }

    /// Reports all that is summed elsewhere. The scheduler's sums must have been read first.
    pub fn tick(&mut self, common: &mut Common, time: Nanos, period: Nanos, is_last: bool) {
        self.read_log(common, time, true);
        self.explain_lack_of_agent(common, time, is_last);
        self.report_calls(common, time);
        self.report_counts(common, time, is_last);
        self.report_wakes(common, time);
        self.read_gauges(common, time, true);
        if let Some(vm) = &mut self.vm {
            vm.mind_parks(period);
            self.note_probes(common);
        }
        self.read_limit(common, time);
        // After the sums that it marks.
        self.report_hooked_time(common, time);
        self.threads.tidy(time, self.handle.as_ref());
        if let Some(jvm) = &mut self.image.jvm {
            jvm.forget_unused(time - CACHED_FOR);
        }
    }

    /// Clears up what the kernel holds for the process.
    pub fn forget(mut self, maps: &mut Maps) {
        self.attachment.release(self.info.pid, maps);
    }
}
