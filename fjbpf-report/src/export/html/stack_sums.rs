//! Adds up the stacks by all that the page can narrow them to: their process, thread group, task, wait and time.

use fjbpf_analysis::profile::trace::Traced;
use fjbpf_analysis::profile::{Frames, Measure, Origin, Profile, ThreadIndex};
use fjbpf_model::event::{StackId, Thread};
use fjbpf_model::text::{printable, without_numbers};
use fjbpf_model::units::{Birth, Nanos, Pid, Tid};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::links::site_name;
use super::stack_tree::{MAX_NODES, StackTree};

/// A run has at most this many steps, each of a round length.
const MAX_STEPS: u64 = 300;
/// Beyond this many sums, the steps get longer.
const MAX_SUMS: usize = 1_000_000;

/// A thread's group, and its executor.
type Team = (String, Option<String>);

pub struct StackSums {
    /// When the range that is read begins and ends, from the start of the run. Steps are counted from there too.
    range: (Nanos, Nanos),
    step: u64,
    /// From the first reading, since a thread gets its name and its executor only after it has started.
    final_teams: FxHashMap<(Pid, Tid, Birth), Team>,
    teams: IndexSet<(Pid, Team), FxBuildHasher>,
    team_of: FxHashMap<ThreadIndex, usize>,
    sources: IndexSet<(usize, Measure, Origin), FxBuildHasher>,
    /// By the stack, the place of its source and the step.
    sums: FxHashMap<(u32, u32, u64), u64>,
}

/// Whose a stack is.
#[derive(Serialize)]
struct Source {
    /// The measure that [stores](Measure::parts) it.
    part: Measure,
    pid: Pid,
    group: String,
    executor: Option<String>,
    pool: Option<u32>,
    is_overhead: bool,
    task: Option<String>,
    site: Option<String>,
    is_idle: bool,
}

/// A row is one stack of one source. Each list of `rows` has an entry for each, and its sums follow one another in `steps` and `amounts`.
#[derive(Serialize)]
pub struct StackData {
    #[serde(flatten)]
    tree: StackTree,
    step_ns: u64,
    sources: Vec<Source>,
    rows: Rows,
    /// From the one that the range begins in.
    steps: Vec<u64>,
    amounts: Vec<u64>,
}

#[derive(Default, Serialize)]
struct Rows {
    leaves: Vec<u32>,
    /// Where the stack ends if native frames are folded.
    java_leaves: Vec<u32>,
    sources: Vec<u32>,
    lengths: Vec<usize>,
}

fn team(thread: &Thread) -> Team {
    (without_numbers(&thread.name), thread.executor.as_ref().map(|it| it.name.clone()))
}

fn round_step(duration: Nanos) -> u64 {
    let lengths = (6..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    lengths.into_iter().find(|length| duration.0 / length < MAX_STEPS).unwrap_or(u64::MAX)
}

impl StackSums {
    pub fn new(first_reading: &Profile) -> Self {
        let (from, duration) = (first_reading.range().beginning(), first_reading.duration());
        Self {
            range: (from, from + duration),
            step: round_step(duration),
            final_teams: first_reading.threads().map(|it| ((it.pid, it.tid, it.birth), team(it))).collect(),
            teams: IndexSet::default(),
            team_of: FxHashMap::default(),
            sources: IndexSet::default(),
            sums: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, profile: &Profile, traced: Traced) {
        let Traced::Stack { measure, time, end, thread, stack, origin, weight } = traced else { return };
        let team = *self.team_of.entry(thread).or_insert_with(|| {
            let (it, _) = profile.thread_and_process(thread);
            let known = self.final_teams.get(&(it.pid, it.tid, it.birth)).cloned();
            self.teams.insert_full((it.pid, known.unwrap_or_else(|| team(it)))).0
        });
        let source = self.sources.insert_full((team, measure, origin)).0 as u32;
        let last = self.range.0.max(self.range.1 - Nanos(1));
        let [start, end] = [time, end].map(|time| (self.range.0 + time).min(last).0);
        // Each step gets its share by time, and the last what is left.
        let mut given = 0;
        for step in start / self.step..=end.max(start) / self.step {
            let until = (step + 1).saturating_mul(self.step);
            let share = if until >= end { 1.0 } else { (until - start) as f64 / (end - start) as f64 };
            let so_far = if share < 1.0 { (weight.amount as f64 * share) as u64 } else { weight.amount };
            if so_far > given {
                let sum = self.sums.entry((stack.0, source, step)).or_default();
                *sum = sum.saturating_add(so_far - std::mem::replace(&mut given, so_far));
            }
        }
        if self.sums.len() > MAX_SUMS && self.step < (self.range.1 - self.range.0).0 / 8 {
            self.double_the_step();
        }
    }

    fn double_the_step(&mut self) {
        self.step *= 2;
        for ((stack, source, step), amount) in std::mem::take(&mut self.sums) {
            let sum = self.sums.entry((stack, source, step / 2)).or_default();
            *sum = sum.saturating_add(amount);
        }
    }

    fn source(&self, profile: &Profile, (team, part, origin): (usize, Measure, Origin)) -> Source {
        let (pid, (group, executor)) = &self.teams[team];
        let task = origin.owner.task().map(|task| profile.task_type(task));
        let text = |name: &str| printable(name).into_owned();
        Source {
            part,
            pid: *pid,
            group: text(group),
            executor: executor.as_deref().map(text),
            pool: origin.pool,
            is_overhead: origin.owner.is_pools(),
            task: task.map(text),
            site: origin.site.map(|site| text(&site_name(profile.site(site), task))),
            is_idle: origin.is_idle,
        }
    }

    pub fn finish(mut self, profile: &Profile) -> StackData {
        let mut sums: Vec<_> = std::mem::take(&mut self.sums).into_iter().collect();
        sums.sort_unstable();
        let by_row = || sums.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1));
        let mut leaves = Vec::new();
        for row in by_row() {
            let ((stack, source, _), _) = row[0];
            let (_, part, origin) = self.sources[source as usize];
            let folded = profile.stacks().shown(StackId(stack), origin.runtime, Frames::Java);
            let amount = row.iter().map(|(_, amount)| *amount as f64).sum();
            leaves.extend([StackId(stack), folded].map(|leaf| (leaf, (part, origin.is_idle), amount)));
        }
        let (tree, nodes) = StackTree::of(profile.stacks(), &leaves, MAX_NODES);
        let mut rows = Rows::default();
        for (row, both) in by_row().zip(nodes.chunks(2)) {
            rows.leaves.push(both[0]);
            rows.java_leaves.push(both[1]);
            rows.sources.push(row[0].0.1);
            rows.lengths.push(row.len());
        }
        let first_step = self.range.0.0 / self.step;
        StackData {
            tree,
            step_ns: self.step,
            sources: self.sources.iter().map(|source| self.source(profile, *source)).collect(),
            rows,
            steps: sums.iter().map(|((.., step), _)| step - first_step).collect(),
            amounts: sums.iter().map(|(_, amount)| *amount).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_analysis::profile::Weight;
    use fjbpf_model::testing::events;

    use super::*;

    #[test]
    fn a_long_wait_is_shared_among_its_steps_and_longer_steps_keep_the_sum() {
        let mut profile = Profile::default();
        profile.keep_trace();
        events(&[("M.main", 1)]).into_iter().for_each(|event| profile.apply(event));
        let Some(Traced::Stack { measure, thread, stack, origin, .. }) = profile.take_trace().pop() else {
            panic!()
        };
        for (doubles, steps, amounts) in
            [(false, &[0, 1, 2][..], &[500, 1000, 501][..]), (true, &[0, 1], &[1500, 501])]
        {
            let range = (Nanos::millis(40), Nanos::millis(2040));
            let mut sums =
                StackSums { range, step: round_step(range.1 - range.0), ..StackSums::new(&profile) };
            let ([time, end], weight) =
                ([5, 25].map(Nanos::millis), Weight { amount: 2001, ..Weight::default() });
            sums.add(&profile, Traced::Stack { measure, time, end, thread, stack, origin, weight });
            if doubles {
                sums.double_the_step();
            }
            let data = sums.finish(&profile);
            assert_eq!((&data.steps[..], &data.amounts[..]), (steps, amounts));
        }
    }
}
