//! Says where a profile's figures fall short, and which of the filters found nothing.

use std::fmt;

use fjbpf_common::frameworks::Meaning;
use fjbpf_common::names::OTHER_TYPES;
use fjbpf_model::event::Counter;
use fjbpf_model::text::{count, duration};
use fjbpf_model::units::{Nanos, Pid};

use super::catalog::Catalog;
use super::query::{Pattern, Query, Term};
use super::rows::Reading;
use super::weight::Measure;

/// A glob that matches nothing anywhere in the recording.
#[derive(PartialEq)]
pub struct Unmatched<'a> {
    pub flag: &'static str,
    pub glob: &'a str,
    /// What it was tried on.
    pub subject: &'static str,
}

/// A way in which figures fall short, which is worked out from the events.
pub enum Caveat {
    TimesFromGaps,
    VirtualThreads,
    PlatformThreads,
    OtherProcesses,
    TooManyTypes(Pid),
    UnnamedWaits(Nanos),
    Unjudged { number: u64, measure: Measure, are_kept: bool },
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::TimesFromGaps => out.write_str(
                "CPU times are estimated from the gaps between samples of `cycles`, and can be off by half; record again",
            ),
            Self::VirtualThreads => out.write_str(
                "the waits of virtual threads are missing: blocked time has only those that keep their carrier",
            ),
            Self::PlatformThreads => out.write_str(
                "without eBPF, blocked time has only the waits of virtual threads that left their carriers; run fjbpf with sudo",
            ),
            Self::OtherProcesses => out.write_str("processes that are no JVM have only their CPU time in the wall-clock time"),
            Self::TooManyTypes(pid) => write!(
                out,
                "pid {pid} has task types that the agent has no room to tell apart; their counts are missing, and are summed as {OTHER_TYPES}"
            ),
            Self::UnnamedWaits(time) => write!(
                out,
                "{} of blocked time has no kind and may be GC pauses or locks, since libjvm.so has no symbols; install the JDK's debug symbols",
                duration(time)
            ),
            Self::Unjudged { number, measure, are_kept } => write!(
                out,
                "the filters could not judge {} {}, whose stacks are cut short; they {}",
                count(number),
                match measure {
 Measure::OffCpu => "waits",
 Measure::Wall => "samples and waits",
 Measure::Cpu | Measure::Alloc | Measure::Live | Measure::NativeMemory => "samples",
 },
                if are_kept { "were kept" } else { "may be missing here" },
            ),
        }
    }
}

pub fn caveats(reading @ Reading { catalog, totals, query, .. }: Reading, measure: Measure) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    // Such a recording has no cycle counter of its own, since it read none.
    if catalog.session().is_some_and(|it| it.counter == Counter::Cycles && it.cycle_counter.is_none()) {
        caveats.push(Caveat::TimesFromGaps);
    }
    let known = catalog.processes().map(|(_, known)| &known.latest).filter(|it| query.keeps_process(it.pid));
    // The first release did not note which JVMs have virtual threads.
    let has_carriers =
        || catalog.stacks().has_frame(Meaning::CARRIER) && !known.clone().any(|it| it.samples_virtual_waits);
    if known.clone().any(|it| it.has_virtual_threads && !it.samples_virtual_waits) || has_carriers() {
        caveats.push(Caveat::VirtualThreads);
    }
    if catalog.has(Measure::OffCpu) && !catalog.has_ebpf() {
        caveats.push(Caveat::PlatformThreads);
    }
    if measure == Measure::Wall && known.clone().any(|it| it.jvm_version.is_none()) {
        caveats.push(Caveat::OtherProcesses);
    }
    for process in reading.with_too_many_types() {
        caveats.push(Caveat::TooManyTypes(catalog.process(process).pid));
    }
    if totals.blocking.unnamed > Nanos(0) {
        caveats.push(Caveat::UnnamedWaits(totals.blocking.unnamed));
    }
    if let number @ 1.. = totals.weights.unjudged.parts(measure).copied().fold(0, u64::saturating_add) {
        let are_kept = !query.terms.iter().any(|term| matches!(term, Term::With(_)));
        caveats.push(Caveat::Unjudged { number, measure, are_kept });
    }
    caveats
}

pub fn unmatched_globs<'a>(query: &'a Query, catalog: &Catalog) -> Vec<Unmatched<'a>> {
    let stacks = catalog.stacks();
    let in_frames = |glob: &Pattern| stacks.frame_ids().any(|frame| glob.finds(&stacks.frame(frame).name));
    let in_tasks = |glob: &Pattern| catalog.tasks().any(|(.., name)| glob.finds(name));
    let mut unmatched = Vec::new();
    for term in &query.terms {
        let Some((flag, globs)) = term.flag() else { continue };
        let (subject, finds): (_, &dyn Fn(&Pattern) -> bool) =
            if matches!(term, Term::Tasks(_)) { ("task type", &in_tasks) } else { ("frame", &in_frames) };
        let in_vain = globs.iter().filter(|glob| !finds(glob));
        unmatched.extend(in_vain.map(|glob| Unmatched { flag, glob: glob.text(), subject }));
    }
    let in_threads = |glob: &str| catalog.threads().any(|(_, thread)| query.names_thread(glob, thread));
    let in_vain = query.threads.iter().filter(|glob| !in_threads(glob));
    unmatched.extend(in_vain.map(|glob| Unmatched { flag: "--thread", glob, subject: "thread" }));
    unmatched
}
