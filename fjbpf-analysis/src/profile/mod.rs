//! Adds up events into hot spots, tasks and workers. It is pure: it cannot tell a live run from a recording.
//!
//! ```text
//! Event ─► intake ─► aggregators ─► rows ─► Summary
//!            ├─ catalog      resolves ids
//!            ├─ classifier   whose work is it, and why does it sleep?
//!            └─ query        is it wanted?
//! ```

mod aggregators;
mod attribution;
mod catalog;
mod caveats;
mod classifier;
mod figures;
mod intake;
mod judge;
mod observed;
mod query;
mod range;
mod rows;
mod sleeps;
mod stacks;
pub mod summary;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod timeline;
pub mod trace;
mod tree;
mod weight;

use std::cell::OnceCell;

pub use catalog::{TaskIndex, ThreadIndex};
pub use caveats::{Caveat, Unmatched};
pub use classifier::SiteIndex;
pub use figures::{Figures, Narrowed, Showing};
use fjbpf_model::event::{Event, Process, Session, StackId, Thread};
use fjbpf_model::units::{Nanos, Pid};
use intake::Intake;
pub use judge::StackJudge;
pub use observed::{Origin, WorkerState};
pub use query::{LastNames, Pattern, Query, Term, ThreadSet};
pub use range::Range;
use rows::Reading;
pub use sleeps::{Cause, Pin, Site, Wait, WaitKind};
pub use stacks::{Frames, Runtime, Stacks};
use summary::{Call, Summary};
pub use timeline::{Merge, Steps, Timeline};
use trace::Traced;
pub use tree::{Tree, Walk};
pub use weight::{Measure, Weight};

#[derive(Default)]
pub struct Profile {
    intake: Intake,
}

impl Profile {
    pub fn new(query: Query) -> Self {
        Self { intake: Intake::new(query) }
    }

    /// From now on, what it takes in is also kept for [`Self::take_trace`].
    pub fn keep_trace(&mut self) {
        self.intake.trace = Some(Vec::new());
    }

    /// Adds what is still held to the trace. It is for when all events have been taken in.
    pub fn finish_trace(&mut self) {
        self.intake.trace_held();
    }

    pub fn take_trace(&mut self) -> Vec<Traced> {
        self.intake.trace.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// This profile follows an earlier one, which counted no part of the intervals that end in this one.
    pub fn continue_earlier_one(&mut self) {
        self.intake.continues_earlier_one = true;
    }

    /// An event that refers to something undeclared counts as lost.
    pub fn apply(&mut self, event: Event) {
        self.intake.take(event);
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        self.intake.reset();
    }

    /// Only after a reset, and just before a `Begin`.
    pub fn forget_stacks(&mut self) {
        self.intake.forget_stacks();
    }

    /// Roughly the bytes that a view of it takes.
    pub fn size(&self) -> usize {
        128 * self.stacks().nodes().len() + 4096 * self.intake.totals.threads.each().len()
    }

    pub fn query(&self) -> &Query {
        &self.intake.query
    }

    pub fn range(&self) -> Range {
        self.intake.range()
    }

    pub fn duration(&self) -> Nanos {
        self.range().offset(self.intake.end)
    }

    /// Whatever the query.
    pub fn whole_duration(&self) -> Nanos {
        self.session().map_or(Nanos(0), |session| self.intake.end - session.start)
    }

    pub fn session(&self) -> Option<Session> {
        self.intake.catalog.session()
    }

    pub fn stacks(&self) -> &Stacks {
        self.intake.catalog.stacks()
    }

    /// As they were last declared.
    pub fn thread_and_process(&self, index: ThreadIndex) -> (&Thread, &Process) {
        let catalog = &self.intake.catalog;
        (catalog.thread(index), catalog.process(catalog.process_of(index)))
    }

    pub fn task_type(&self, task: TaskIndex) -> &str {
        self.intake.catalog.task_name(task)
    }

    /// Whether the run took this measure at all.
    pub fn has(&self, measure: Measure) -> bool {
        self.intake.catalog.has(measure)
    }

    /// Those that the query keeps, as they were last declared.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        let all = self.intake.catalog.processes().map(|(_, known)| &known.latest);
        all.filter(|process| self.query().keeps_process(process.pid))
    }

    /// As they were last declared.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.intake.catalog.threads().map(|(_, thread)| thread)
    }

    pub fn has_process(&self, pid: Pid) -> bool {
        self.intake.catalog.processes().any(|(_, known)| known.latest.pid == pid)
    }

    pub fn has_dropped_all(&self, measure: Measure) -> bool {
        let weights = &self.intake.totals.weights;
        weights.has_dropped.parts(measure).any(|it| *it)
            && weights.shown(measure, self.query().with_idle).next().is_none()
    }

    pub fn unmatched_globs(&self) -> Vec<Unmatched<'_>> {
        caveats::unmatched_globs(self.query(), &self.intake.catalog)
    }

    pub fn weights(&self, measure: Measure) -> impl Iterator<Item = (StackId, Weight)> {
        self.intake.totals.weights.by_stack(measure, self.query().with_idle)
    }

    /// The amount in each of even steps.
    pub fn chart(&self, measure: Measure) -> Vec<u64> {
        self.intake.totals.weights.chart(measure, self.query().with_idle, Steps::covering(self.duration()))
    }

    /// Whether any JVM's agent kept who submitted its tasks.
    pub fn has_origins(&self) -> bool {
        self.intake.catalog.processes().any(|(_, known)| known.latest.keeps_origins)
    }

    pub fn site(&self, site: SiteIndex) -> &Site {
        self.intake.classifier.site(site)
    }

    fn reading(&self) -> Reading<'_> {
        let Intake { catalog, classifier, totals, query, .. } = &self.intake;
        Reading {
            catalog,
            classifier,
            totals,
            query,
            steps: Steps::covering(self.duration()),
            beginning: self.range().beginning(),
        }
    }

    pub fn caveats(&self, measure: Measure) -> Vec<Caveat> {
        caveats::caveats(self.reading(), measure)
    }

    /// The warnings that the run gave, and then the caveats.
    pub fn warnings(&self, measure: Measure) -> Vec<String> {
        self.intake
            .warnings
            .iter()
            .cloned()
            .chain(self.caveats(measure).iter().map(Caveat::to_string))
            .collect()
    }

    /// All but the methods.
    pub fn outline(&self, measure: Measure) -> Summary {
        let is_all_of_it = !self.query().has_range() && self.intake.reset_at.is_none();
        Summary {
            whole_run: is_all_of_it && self.session().is_some_and(|session| session.whole_run),
            warnings: self.warnings(measure),
            ..rows::outline(self.reading(), measure)
        }
    }

    pub fn add_methods(&self, summary: &mut Summary, frames: Frames) {
        summary.methods = self.read_tree(summary.measure, frames, |tree| tree.methods(false));
        summary.add_calls(&self.intake.totals.calls);
    }

    #[cfg(any(test, feature = "testing"))]
    pub fn summary(&self, measure: Measure) -> Summary {
        let mut summary = self.outline(measure);
        self.add_methods(&mut summary, Frames::All);
        summary
    }

    pub fn figures(&self, summary: Summary) -> Figures {
        Figures::new(self.reading(), summary, self.whole_duration())
    }

    /// Depth first, the heaviest callee first, and apart for each way that a method was running.
    pub fn call_tree(&self, measure: Measure) -> Vec<Call> {
        self.read_tree(measure, Frames::All, |tree| tree.branches(&Walk { by_tier: true, ..Walk::default() }))
    }

    /// The same with one node for a method, however it was running, and with recursion folded.
    pub fn folded_call_tree(&self, measure: Measure, frames: Frames) -> Vec<Call> {
        self.read_tree(measure, frames, |tree| {
            tree.without_recursion(&OnceCell::new()).branches(&Walk::default())
        })
    }

    fn read_tree<T>(&self, measure: Measure, frames: Frames, read: impl FnOnce(Tree) -> T) -> T {
        let all = self.intake.totals.weights.shown(measure, self.query().with_idle);
        let leaves: Vec<_> = all
            .map(|(stack, origin, weight)| (self.stacks().shown(stack, origin.runtime, frames), weight))
            .collect();
        read(Tree::new(self.stacks(), &leaves, measure, false, &OnceCell::new()))
    }
}
