//! Holds what is known of one process: who it is, the program that it runs, its threads and its agent.

use std::sync::Arc;

use fjbpf_common::kernel::Identity;
use fjbpf_model::event::{Event, HeldKind, Process, TaskType, Thread};
use fjbpf_model::units::{Birth, Nanos, Pid, TaskTypeId, Tid};
use rustc_hash::FxHashMap;

use crate::capture::attachment::Attachment;
use crate::capture::carriers::Carriers;
use crate::capture::context::CaptureContext;
use crate::capture::heap_reader::HeapGrowth;
use crate::capture::image::Image;
use crate::capture::lock_watches::Watches;
use crate::capture::long_sleeps::LongSleeps;
use crate::capture::origins::Origins;
use crate::capture::raw_event::{RawEvent, RawSum, Trace, Trigger};
use crate::capture::sleepers::Sleepers;
use crate::capture::threads::{self, Threads};
use crate::kernel::{self, Maps};
use crate::process::Handle;

/// A process's last samples and its threads' last switches come after the kernel event of its exit.
const EXIT_GRACE: Nanos = Nanos::millis(100);

/// Cached code and methods are dropped when no stack has held them for this long.
const CACHED_FOR: Nanos = Nanos::millis(30_000);

const WALKS_KEPT_FOR: Nanos = Nanos::millis(250);

pub struct Subject {
    pub info: Arc<Process>,
    /// `None` if the process had exited before it could be opened.
    pub handle: Option<Handle>,
    /// The kernel's count of its `exec` calls, once a report has shown it.
    image_id: Option<u32>,
    pub image: Image,
    pub threads: Threads,
    pub carriers: Carriers,
    pub long_sleeps: LongSleeps,
    pub sleepers: Sleepers,
    pub locks: Watches,
    pub heap_growth: HeapGrowth,
    pub origins: Origins,
    pub attachment: Attachment,
    pub exited: Option<Nanos>,
}

impl Subject {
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
            carriers: Carriers::default(),
            long_sleeps: LongSleeps::default(),
            sleepers: Sleepers::default(),
            locks: Watches::default(),
            heap_growth: HeapGrowth::default(),
            origins: Origins::default(),
            attachment: Attachment::default(),
            exited: None,
        }
    }

    /// Whether the agent is on its way in, or classes or code may be coming and going.
    pub fn is_changing(&mut self) -> bool {
        self.attachment.is_under_way() || self.image.jvm.as_ref().is_some_and(|jvm| !jvm.is_calm())
    }

    pub fn is_jvm(&self) -> bool {
        self.image.jvm.is_some()
    }

    pub fn is_dead(&self) -> bool {
        !self.handle.as_ref().is_some_and(Handle::is_alive)
    }

    /// Whether it has exited, and the kernel will report no more of it.
    pub fn is_over(&self, now: Nanos) -> bool {
        self.exited.is_some_and(|exited| now - exited > EXIT_GRACE)
            && self.handle.as_ref().is_none_or(Handle::is_gone)
    }

    /// A JVM has more threads than most programs, which saves reading the mappings of the rest.
    pub fn may_be_jvm(&self) -> bool {
        self.handle.as_ref().and_then(Handle::stat).is_some_and(|stat| stat.num_threads >= 6)
    }

    /// How many more `exec` calls the process had made at this report than at the last. A late report has fewer.
    pub fn execs_ahead(&mut self, who: &Identity) -> i32 {
        who.image.wrapping_sub(*self.image_id.get_or_insert(who.image)).cast_signed()
    }

    pub fn start_new_image(
        &mut self,
        who: &Identity,
        capture: &mut CaptureContext,
        maps: &mut Maps,
        now: Nanos,
    ) {
        self.image_id = Some(who.image);
        (self.image, self.origins) = Default::default();
        self.release_heap(maps);
        self.attachment.restart(self.info.pid, maps, now);
        let name = self.handle.as_ref().and_then(Handle::name).unwrap_or_else(|| threads::comm(who));
        // A runtime puts a container's first process in its cgroup before that calls `exec`.
        let container = self.handle.as_ref().and_then(Handle::container).or(self.info.container.clone());
        self.update(capture, |info| {
            info.name = name;
            info.jvm_version = None;
            info.container = container;
        });
    }

    /// With `missed`, an address was not among the mappings, so they are read again sooner.
    pub fn look_for_jvm(&mut self, capture: &mut CaptureContext, missed: bool, now: Nanos) {
        let sources = &mut capture.sources(self.info.pid, self.handle.as_ref(), now);
        self.image.space.refresh(sources, missed);
        if self.is_jvm() {
            return;
        }
        if let Err(error) = self.image.look_for_jvm(sources) {
            let what = "is a JVM that fjbpf cannot read, so its Java frames are named only by a perf map";
            self.warn(capture, what, &error);
        }
        let Some((jvm, process)) = self.image.jvm.as_ref().zip(self.handle.as_ref()) else { return };
        let (version, gaps) = (jvm.version().to_owned(), jvm.gaps());
        let name = process.name().unwrap_or_else(|| self.info.name.clone());
        self.update(capture, |info| {
            info.jvm_version = Some(version);
            info.name = name;
        });
        if let Some(gaps) = gaps {
            self.warn(capture, "is a JVM that fjbpf can read only in part", &gaps);
        }
    }

    /// Takes in what the agent has noted of new threads. Those that the kernel has not shown yet are looked up if
    /// they are workers, or if `thorough`.
    pub fn read_notes(&mut self, thorough: bool, now: Nanos) {
        let Some(agent) = self.attachment.agent().filter(|agent| agent.link.holds_lease()) else { return };
        let mut look_up = thorough;
        for note in agent.link.new_notes() {
            if let Some(inner_tid) =
                note.inner_tid.or_else(|| self.image.jvm.as_ref()?.inner_tid(note.vm_thread))
            {
                let is_worker = note.pool.is_some();
                look_up |= !self.threads.describe(inner_tid, note.into(), now) && is_worker;
            }
        }
        if let Some(process) = self.handle.as_ref().filter(|_| look_up) {
            self.threads.list(process, now);
        }
    }

    /// Drops what has not been used for a while, and looks whether the JVM has begun to use virtual threads.
    pub fn tidy(&mut self, capture: &mut CaptureContext, time: Nanos) {
        self.threads.tidy(time, self.handle.as_ref());
        self.locks.tidy(time);
        self.image.forget_walks(time - WALKS_KEPT_FOR);
        if let Some(jvm) = &mut self.image.jvm {
            jvm.forget_unused(time - CACHED_FOR);
            if !self.info.has_virtual_threads && jvm.has_virtual_threads() {
                self.update(capture, |info| info.has_virtual_threads = true);
            }
        }
    }

    /// Clears up what the kernel has been told of its heap.
    fn release_heap(&mut self, maps: &mut Maps) {
        self.carriers.release(self.info.pid, maps);
        self.locks.release(self.info.pid, maps);
        if self.info.jvm_version.is_some() {
            maps.set_references(self.info.pid, None);
            maps.set_heap_gauge(self.info.pid, None);
        }
    }

    /// Clears up what the kernel holds for the process.
    pub fn forget(mut self, maps: &mut Maps) {
        self.release_heap(maps);
        self.attachment.release(self.info.pid, maps);
    }

    pub fn thread(&mut self, tid: Tid) -> Option<Arc<Thread>> {
        self.threads.get(tid).map(|known| known.thread.clone())
    }

    pub fn task_type(&mut self, id: u32) -> Option<Arc<TaskType>> {
        self.attachment.agent()?.task_type(self.info.pid, TaskTypeId(id))
    }

    /// The types executing and last unforked, from what a slot held.
    pub fn task_types(&mut self, slot: u32) -> [Option<Arc<TaskType>>; 2] {
        [slot & 0xffff, slot >> 16].map(|id| self.task_type(id))
    }

    pub fn update(&mut self, capture: &mut CaptureContext, change: impl FnOnce(&mut Process)) {
        change(Arc::make_mut(&mut self.info));
        capture.raw_events.push(RawEvent::Process(self.info.clone()));
    }

    pub fn warn(&self, capture: &mut CaptureContext, what: &str, why: &anyhow::Error) {
        capture.warn(format!("pid {} ({}) {what}: {why:#}", self.info.pid, self.info.name));
    }

    /// The process and the threads that an event refers to must be declared before it.
    pub fn declare(&self, capture: &mut CaptureContext, threads: impl IntoIterator<Item = Arc<Thread>>) {
        capture.raw_events.push(RawEvent::Process(self.info.clone()));
        capture.raw_events.extend(threads.into_iter().map(RawEvent::Thread));
    }

    pub fn report(
        &self,
        capture: &mut CaptureContext,
        threads: impl IntoIterator<Item = Arc<Thread>>,
        event: Event,
    ) {
        self.declare(capture, threads);
        capture.raw_events.push(RawEvent::Event(event));
    }

    pub fn report_held(&self, capture: &mut CaptureContext, kind: HeldKind, time: Nanos, sums: Vec<RawSum>) {
        // A thread may have got its name since it allocated.
        let latest = |it: &RawSum| self.threads.latest(&it.thread);
        let threads: FxHashMap<_, _> = sums.iter().map(|it| (it.thread.tid, latest(it))).collect();
        self.declare(capture, threads.into_values());
        capture.raw_events.push(RawEvent::Held(self.info.pid, kind, time, sums));
    }

    pub fn declare_type(&mut self, capture: &mut CaptureContext, id: u32) -> Option<TaskTypeId> {
        let task_type = self.task_type(id)?;
        capture.raw_events.extend([RawEvent::Process(self.info.clone()), RawEvent::TaskType(task_type)]);
        Some(TaskTypeId(id))
    }

    pub fn report_traced(
        &mut self,
        capture: &mut CaptureContext,
        tid: Tid,
        trace: Arc<Trace>,
        trigger: Trigger,
    ) {
        let thread = self.thread(tid);
        self.declare(capture, thread);
        capture.raw_events.push(RawEvent::Traced(tid, trace, trigger));
    }
}
