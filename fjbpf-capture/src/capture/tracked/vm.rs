//! Reads what a JVM does for itself: safepoints, collections, compilations, and its gauges.

use std::sync::Arc;

use fjbpf_common::kernel::{Identity, Payload};
use fjbpf_model::event::{Collected, Event};
use fjbpf_model::units::{Nanos, Tid};

use super::Subject;
use crate::capture::context::CaptureContext;
use crate::capture::vm_sites::VmSites;
use crate::capture::vm_watch::VmWatch;
use crate::kernel::{Kernel, Maps};

const VM_THREAD: &str = "VM Thread";

/// This reader does nothing until the process is found to be a JVM.
#[derive(Default)]
pub struct VmReader {
    watch: Option<VmWatch>,
    /// The exceptions that the JVM has made since the last tick.
    pub throws: u64,
}

impl VmReader {
    /// Puts the probes in, if the process has become a JVM.
    pub fn start_watching(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        kernel: &mut Kernel,
        now: Nanos,
    ) {
        let (Some(jvm), Some((library, bias)), None) =
            (&subject.image.jvm, &subject.image.library, &self.watch)
        else {
            return;
        };
        let sites =
            capture.vm_sites.entry(library.id).or_insert_with(|| Arc::new(VmSites::find(library, jvm)));
        let (watch, refusal) = VmWatch::start(subject.info.pid, (library, *bias), sites.clone(), kernel, now);
        let bare = (!watch.probes.safepoints)
            .then(|| anyhow::anyhow!("its libjvm.so has neither USDT probes nor symbols"));
        self.watch = Some(watch);
        self.report_cpu_limit(subject, capture, now);
        self.declare_probes(subject, capture);
        if let Some(why) = refusal.or(bare).filter(|_| kernel.has_ebpf() && !subject.is_dead()) {
            subject.warn(capture, "has no pauses, compilations or class initialisers timed", &why);
        }
    }

    pub fn place_heap_gauge(&mut self, subject: &Subject, maps: &mut Maps) {
        if let Some((watch, jvm)) = self.watch.as_mut().zip(subject.image.jvm.as_ref()) {
            watch.place_heap_gauge(jvm, maps);
        }
    }

    /// See [`Collections::examined_until`](crate::capture::collections::Collections::examined_until).
    pub fn examined_until(&self) -> Nanos {
        self.watch.as_ref().map_or(Nanos(0), |watch| watch.collections.examined_until)
    }

    pub fn has_probe_at(&self, address: u64) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.has_probe_at(address))
    }

    /// `probe` is the number and the arguments of one that has fired.
    pub fn take_probe(
        &mut self,
        subject: &mut Subject,
        who: &Identity,
        time: Nanos,
        probe: (u32, Payload),
        capture: &mut CaptureContext,
    ) {
        let Some((watch, jvm)) = self.watch.as_mut().zip(subject.image.jvm.as_mut()) else { return };
        for event in watch.take_probe(probe.0, probe.1, Tid(who.tid), time, jvm) {
            let thread = subject.threads.see(who, time).thread.clone();
            note_collection(subject, &event);
            subject.report(capture, [thread], event);
        }
    }

    /// Reports the parts so far of long safepoints and initialisers. After a loss, their ends may never be seen.
    pub fn report_open_activities(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        time: Nanos,
        has_lost_kernel_events: bool,
    ) {
        let Some((watch, jvm)) =
            self.watch.as_mut().zip(subject.image.jvm.as_ref()).filter(|_| subject.exited.is_none())
        else {
            return;
        };
        if has_lost_kernel_events {
            watch.activities.forget();
        }
        let vm_thread =
            || subject.threads.all().find(|it| it.thread.name == VM_THREAD).map(|it| it.thread.tid);
        for activity in watch.activities.parts(time, watch.safepoint_state(jvm), vm_thread) {
            if let Some(thread) = subject.thread(activity.tid) {
                subject.report(capture, [thread], Event::Activity(activity));
            }
        }
    }

    /// With `always`, even if they were read a moment ago.
    pub fn read_gauges(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        now: Nanos,
        always: bool,
    ) {
        if let Some((watch, jvm)) = self.watch.as_mut().zip(subject.image.jvm.as_mut())
            && (always || watch.gauges_are_due(now))
        {
            for event in watch.read_gauges(jvm, now) {
                note_collection(subject, &event);
                subject.report(capture, [], event);
            }
            self.declare_probes(subject, capture);
        }
    }

    /// The JVM's threads have parked `parks` times in the `period` since the last tick.
    pub fn tick(
        &mut self,
        subject: &mut Subject,
        capture: &mut CaptureContext,
        time: Nanos,
        parks: u64,
        period: Nanos,
    ) {
        self.read_gauges(subject, capture, time, true);
        let throws = std::mem::take(&mut self.throws);
        if self.watch.as_mut().is_some_and(|watch| watch.limit_probes(parks, throws, period)) {
            subject.update(capture, |info| info.has_too_many_throws = true);
        }
        self.declare_probes(subject, capture);
        self.report_cpu_limit(subject, capture, time);
    }

    fn report_cpu_limit(&mut self, subject: &Subject, capture: &mut CaptureContext, now: Nanos) {
        if let Some((watch, process)) = self.watch.as_mut().zip(subject.handle.as_ref())
            && let Some(event) = watch.read_limit(process, now)
        {
            subject.report(capture, [], event);
        }
    }

    /// Declares the process again if other things are measured in it now.
    fn declare_probes(&self, subject: &mut Subject, capture: &mut CaptureContext) {
        if let Some(watch) = self.watch.as_ref().filter(|watch| watch.probes != subject.info.probes) {
            subject.update(capture, |info| info.probes = watch.probes);
        }
    }
}

fn note_collection(subject: &mut Subject, event: &Event) {
    match event {
        Event::Collected(Collected { heap_after: Some(level), .. }) => subject.heap_growth.note(*level),
        // Only a survey can tell.
        Event::Collected(_) => subject.heap_growth.has_grown = true,
        _ => {}
    }
}
