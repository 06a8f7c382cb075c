//! Works out the task graph and the findings, from a profile and from the task log.

pub mod diff;
mod exact;
mod findings;
pub mod graph;
mod model;
mod modeller;
mod speedup;
mod what_if;

use exact::Exact;
pub use findings::Kind as FindingKind;
use fjbpf_model::event::Event;
use fjbpf_model::units::{Birth, Pid};
use indexmap::IndexMap;
pub use modeller::Modeller;
use rustc_hash::{FxBuildHasher, FxHashMap};
use what_if::WhatIf;

use crate::profile::summary::Summary;
use crate::profile::{Figures, Frames, Measure, Profile, Query};

/// What a live view may keep, in bytes.
pub const LIVE_LIMIT: usize = 256 << 20;

#[derive(Default)]
pub struct Analysis {
    pub profile: Profile,
    /// Keep each execution until [`Self::take_executions`].
    pub keeps_executions: bool,
    /// Pass over the task logs, in the hope that the recorder has stored their results. See [`Self::lacks_results`].
    pub skips_logs: bool,
    truncated: bool,
    has_overflowed: bool,
    births: FxHashMap<Pid, Birth>,
    exact: IndexMap<(Pid, Birth), Exact, FxBuildHasher>,
    what_ifs: FxHashMap<(Pid, Birth), WhatIf>,
}

impl Analysis {
    pub fn new(query: Query) -> Self {
        Self { profile: Profile::new(query), ..Self::default() }
    }

    pub fn apply(&mut self, event: Event) {
        match &event {
            Event::Process(process) => {
                self.births.insert(process.pid, process.birth);
                if process.logs_tasks && self.profile.query().keeps_process(process.pid) {
                    let (from, to) = self.profile.range().ends();
                    self.exact
                        .entry((process.pid, process.birth))
                        .or_insert_with(|| Exact::new(self.keeps_executions, graph::Window { from, to }));
                    if !self.profile.query().what_if.is_empty() {
                        self.what_ifs
                            .entry((process.pid, process.birth))
                            .or_insert_with(|| WhatIf::new(graph::Window { from, to }));
                    }
                }
            }
            Event::TaskType(it) => {
                if let Some(exact) = self.exact_of(it.pid) {
                    exact.name(it.id, &it.name);
                }
                if let Some(what_if) = self.key_of(it.pid).and_then(|key| self.what_ifs.get_mut(&key)) {
                    what_if.name(it.id, &it.name, &self.profile.query().what_if);
                }
            }
            Event::TaskLog(log) => {
                let (time, may_skip) = (self.profile.range().offset(log.time), self.skips_logs);
                if let Some(exact) = self.exact_of(log.pid) {
                    exact.apply(log, time, may_skip);
                }
                if let Some(what_if) = self.key_of(log.pid).and_then(|key| self.what_ifs.get_mut(&key)) {
                    what_if.apply(log, time);
                }
            }
            Event::TaskGraph(graph) => {
                if let Some(exact) = self.exact.get_mut(&(graph.pid, graph.birth)) {
                    exact.take_results(graph);
                }
            }
            _ => {}
        }
        self.profile.apply(event);
    }

    /// For a run with no end in sight, whose distinct stacks and threads would fill any memory.
    pub fn apply_within(&mut self, event: Event, most_bytes: usize) {
        if matches!(event, Event::Begin(_)) && self.profile.size() > most_bytes {
            self.reset();
            self.profile.forget_stacks();
            if !std::mem::replace(&mut self.has_overflowed, true) {
                let warning =
                    "counting starts afresh whenever the stacks fill their memory; `fjbpf record` keeps all";
                self.profile.apply(Event::Warning(warning.into()));
            }
        }
        self.apply(event);
    }

    fn key_of(&self, pid: Pid) -> Option<(Pid, Birth)> {
        Some((pid, *self.births.get(&pid)?))
    }

    fn exact_of(&mut self, pid: Pid) -> Option<&mut Exact> {
        self.exact.get_mut(&self.key_of(pid)?)
    }

    /// Counts afresh from now.
    pub fn reset(&mut self) {
        self.profile.reset();
        self.exact.values_mut().for_each(|exact| exact.model.reset());
    }

    /// The recording stops short, or has a hole, so task events may be missing that no later ones show up.
    pub fn mark_truncated(&mut self) {
        self.truncated = true;
        for exact in self.exact.values_mut() {
            exact.model.graph.withhold("the recording is truncated");
        }
    }

    pub fn summary(&self, measure: Measure) -> Summary {
        self.summary_of(measure, Frames::All)
    }

    pub fn summary_of(&self, measure: Measure, frames: Frames) -> Summary {
        let mut summary = self.outline(measure);
        self.profile.add_methods(&mut summary, frames);
        summary
    }

    pub fn warnings(&self) -> Vec<String> {
        self.outline(Measure::Cpu).warnings
    }

    pub fn figures(&self) -> Figures {
        self.profile.figures(self.outline(Measure::Cpu))
    }

    /// All but the methods.
    pub fn outline(&self, measure: Measure) -> Summary {
        let mut summary = Summary { truncated: self.truncated, ..self.profile.outline(measure) };
        // The log has no stacks, and a graph's paths cross threads and types.
        let is_split = self.profile.query().splits_processes();
        for (key @ (pid, _), exact) in self.exact.iter().filter(|_| !is_split) {
            exact.add_to(
                *pid,
                self.profile.session().map_or(0, |session| session.nominal_hertz),
                &mut summary,
            );
            if let Some(what_if) = self.what_ifs.get(key) {
                what_if.add_to(*pid, &mut summary);
            }
        }
        if !summary.jvms.is_empty() && !is_split {
            findings::add_to(&mut summary);
        }
        summary
    }

    /// Whether it was recorded with `--exact`.
    pub fn is_exact(&self) -> bool {
        !self.exact.is_empty()
    }

    pub fn has_task_log(&self) -> bool {
        self.exact.values().any(|exact| exact.has_log)
    }

    /// Whether a log was passed over, and its recorder gave the model up afterwards. The recording must then be read again.
    pub fn lacks_results(&self) -> bool {
        !self.truncated && self.exact.values().any(|exact| exact.awaits_results)
    }

    /// Why a graph is withheld, if one is.
    pub fn fault(&self) -> Option<String> {
        self.exact.iter().find_map(|((pid, _), exact)| exact.fault(*pid))
    }

    /// Hands over the executions that have ended since the last call, and at `the_end` the rest. Each has its process
    /// and its type's name.
    pub fn take_executions<E>(
        &mut self,
        the_end: bool,
        mut each: impl FnMut(Pid, &str, &graph::Execution) -> Result<(), E>,
    ) -> Result<(), E> {
        for ((pid, _), exact) in &mut self.exact {
            let ended = exact.model.graph.executions.as_mut().map(std::mem::take).unwrap_or_default();
            ended
                .iter()
                .chain(exact.model.graph.unfinished().take(if the_end { usize::MAX } else { 0 }))
                .filter(|execution| self.profile.query().keeps_task(Some(exact.name_of(execution.kind))))
                .try_for_each(|execution| each(*pid, exact.name_of(execution.kind), execution))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn a_live_run_that_outgrows_its_memory_counts_afresh_and_says_so() {
        for (limit, methods, warnings) in [(LIVE_LIMIT, 4, 0), (1, 2, 1)] {
            let mut analysis = Analysis::default();
            let chunks = [events(&[("M.main M.a M.b", 3)]), events(&[("M.main M.c", 2)])];
            for event in chunks.into_iter().flatten() {
                analysis.apply_within(event, limit);
            }
            let summary = analysis.summary(Measure::Cpu);
            assert_eq!((summary.methods.len(), summary.warnings.len()), (methods, warnings));
            let stacks = analysis.profile.stacks();
            assert_eq!(
                stacks.nodes().iter().filter(|it| stacks.frame(it.stack.frame).kind.is_java()).count(),
                methods
            );
        }
    }
}
