//! A profile at one moment, which a view can narrow and weigh again without going back to the events.

use std::cell::OnceCell;

use fjbpf_common::names::matches_glob;
use rustc_hash::FxHashMap;

use super::attribution::Owner;
use super::summary::Summary;
use super::tree::{Shape, Tree};
use super::{Measure, Profile, Stacks, Steps, Weight};
use crate::event::{FrameId, StackId};
use crate::units::{Nanos, Pid};

pub struct Figures {
    /// Without its methods, which depend on how it is narrowed.
    pub summary: Summary,
    pub stacks: Stacks,
    /// How long after the run's start they begin.
    pub from: Nanos,
    /// The whole run's length, and its sampled CPU time in even steps.
    pub run: (Nanos, Vec<Nanos>),
    origins: Vec<Origin>,
    /// By [`Measure`], each with its place in `origins`.
    weights: [Vec<(StackId, u32, Weight)>; 3],
    calls: FxHashMap<String, u64>,
}

struct Origin {
    pid: Pid,
    pool: Option<u32>,
    owner: Owner<String>,
}

/// A stack must meet all of those in force.
#[derive(Clone, Debug, PartialEq)]
pub enum Narrowing {
    Process(Pid),
    /// On its own workers.
    Pool(Pid, u32),
    /// In its own code.
    Overhead(Pid, u32),
    Task(Pid, String),
    Method(String),
    /// With or without a frame that [`Pattern`] finds.
    With(String),
    Without(String),
}

/// Finds a part of a name in any case, or, if it has a `*`, the whole name as a glob.
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub fn finds(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        if self.0.contains('*') { matches_glob(&self.0, &name) } else { name.contains(&self.0) }
    }
}

pub struct Narrowed {
    /// Without its methods, until [`Figures::add_methods`].
    pub summary: Summary,
    pub leaves: Vec<(StackId, Weight)>,
    /// Of all that was measured; `None` if nothing was.
    pub share: Option<f64>,
    pub whole: Nanos,
    folds_pool: bool,
    /// Calls are not counted by stack.
    has_calls: bool,
    /// With recursion, and without.
    shapes: [OnceCell<Shape>; 2],
}

impl Narrowing {
    fn keeps_process(&self, pid: Pid) -> bool {
        match self {
            Self::Process(it) | Self::Pool(it, _) | Self::Overhead(it, _) | Self::Task(it, _) => *it == pid,
            _ => true,
        }
    }

    fn keeps_pool(&self, pool: Option<u32>) -> bool {
        !matches!(self, Self::Pool(_, id) | Self::Overhead(_, id) if Some(*id) != pool)
    }

    fn keeps_task(&self, task: Option<&String>) -> bool {
        !matches!(self, Self::Task(_, name) if Some(name) != task)
    }

    fn keeps(&self, Origin { pid, pool, owner }: &Origin) -> bool {
        let is_elsewhere = matches!(self, Self::Overhead(..)) && !owner.is_pools();
        self.keeps_process(*pid)
            && self.keeps_pool(*pool)
            && self.keeps_task(owner.clone().task().as_ref())
            && !is_elsewhere
    }

    /// It takes only some of a process's stacks.
    pub fn splits_processes(&self) -> bool {
        !matches!(self, Self::Process(_))
    }
}

impl Profile {
    pub fn figures(&self, summary: Summary) -> Figures {
        let origin = |it: &super::Origin| Origin {
            pid: self.processes[it.process.0].latest.pid,
            pool: it.pool,
            owner: it.owner.map(|task| self.tasks[task.0].1.clone()),
        };
        let weights = self.totals.stacks.each_ref();
        Figures {
            summary,
            stacks: self.stacks().clone(),
            from: self.beginning(),
            run: (self.whole_duration(), self.overview.in_steps(Steps::covering(self.whole_duration()))),
            origins: self.origins.iter().map(origin).collect(),
            weights: weights
                .map(|all| all.iter().map(|((stack, origin), it)| (*stack, *origin, *it)).collect()),
            calls: if self.filter.splits_tasks() { FxHashMap::default() } else { self.totals.calls.clone() },
        }
    }
}

impl Figures {
    pub fn narrowed(&self, measure: Measure, narrowings: &[Narrowing], folds_pool: bool) -> Narrowed {
        let origins: Vec<_> =
            self.origins.iter().map(|origin| narrowings.iter().all(|it| it.keeps(origin))).collect();
        let stacks: Vec<_> = narrowings.iter().filter_map(|it| self.stacks_kept(it, folds_pool)).collect();
        let kept = |measure: Measure| {
            self.weights[measure as usize].iter().filter(|(stack, origin, _)| {
                origins[*origin as usize] && stacks.iter().all(|kept| kept[stack.0 as usize])
            })
        };
        let leaves: Vec<_> = kept(measure).map(|(stack, _, weight)| (*stack, *weight)).collect();
        let mut summary = Summary { measure, ..self.summary.clone() };
        keep_rows(&mut summary, narrowings);
        if narrowings.iter().any(Narrowing::splits_processes) {
            let mut by_origin = vec![Weight::default(); origins.len()];
            kept(Measure::Cpu).for_each(|(_, origin, weight)| by_origin[*origin as usize] += *weight);
            self.weigh_rows(&mut summary, &by_origin, narrowings);
        }
        let all: Nanos = self.weights[measure as usize].iter().map(|it| Nanos(it.2.amount)).sum();
        let whole: Nanos = leaves.iter().map(|it| Nanos(it.1.amount)).sum();
        let share = (all.0 > 0).then(|| whole.0 as f64 / all.0 as f64);
        Narrowed {
            summary,
            leaves,
            share,
            whole,
            folds_pool,
            has_calls: narrowings.is_empty(),
            shapes: Default::default(),
        }
    }

    pub fn tree<'a>(&'a self, of: &'a Narrowed, folds_recursion: bool) -> Tree<'a> {
        let tree = Tree::new(&self.stacks, &of.leaves, of.summary.measure, of.folds_pool, &of.shapes[0]);
        if folds_recursion { tree.without_recursion(&of.shapes[1]) } else { tree }
    }

    pub fn add_methods(&self, to: &mut Narrowed) {
        if to.summary.methods.is_empty() {
            to.summary.methods = self.tree(to, false).methods(false);
            to.has_calls.then(|| to.summary.add_calls(&self.calls));
        }
    }

    /// By [`StackId`], if the narrowing looks at frames.
    pub fn stacks_kept(&self, narrowing: &Narrowing, folds_pool: bool) -> Option<Vec<bool>> {
        let stacks = &self.stacks;
        let names =
            |frame: FrameId| [false, folds_pool].map(|folds| stacks.name(stacks.method(frame, folds)));
        let found: Vec<_> = match narrowing {
            Narrowing::Method(name) => {
                stacks.frame_ids().map(|frame| names(frame).contains(&&**name)).collect()
            }
            Narrowing::With(text) | Narrowing::Without(text) => {
                let pattern = Pattern::new(text);
                stacks.frame_ids().map(|frame| names(frame).iter().any(|name| pattern.finds(name))).collect()
            }
            _ => return None,
        };
        let mut has: Vec<bool> = Vec::with_capacity(stacks.nodes().len());
        for stack in stacks.nodes().iter().map(|node| node.stack) {
            has.push(
                found[stack.frame.0 as usize] || stack.callers.is_some_and(|callers| has[callers.0 as usize]),
            );
        }
        let is_wanted = !matches!(narrowing, Narrowing::Without(_));
        Some(has.into_iter().map(|has| has == is_wanted).collect())
    }

    /// Counts and sizes stay those of the whole type, since they are not kept by stack.
    fn weigh_rows(&self, summary: &mut Summary, by_origin: &[Weight], narrowings: &[Narrowing]) {
        let (mut processes, mut pools, mut tasks) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (Origin { pid, pool, owner }, weight) in self.origins.iter().zip(by_origin) {
            *processes.entry(*pid).or_default() += Nanos(weight.amount);
            if let Owner::Task(name) = owner {
                *tasks.entry((*pid, name)).or_default() += *weight;
            } else if owner.is_pools() {
                *pools.entry((*pid, *pool)).or_default() += Nanos(weight.amount);
            }
        }
        summary.processes.iter_mut().for_each(|it| it.cpu_ns = processes.remove(&it.pid).unwrap_or_default());
        summary
            .pools
            .iter_mut()
            .for_each(|it| it.overhead_ns = pools.remove(&(it.pid, Some(it.id))).unwrap_or_default());
        let looks_at_stacks =
            !narrowings.iter().all(|it| matches!(it, Narrowing::Process(_) | Narrowing::Pool(..)));
        summary.tasks.retain_mut(|task| {
            let weight: Option<&Weight> = tasks.get(&(task.pid, &task.name));
            let Weight { amount, cycles, .. } = weight.copied().unwrap_or_default();
            (task.cpu_ns, task.cycles) = (Nanos(amount), cycles);
            // Nothing tells which pool ran a type that was counted but never sampled.
            let may_pass = !looks_at_stacks && task.trend.iter().all(|cpu| cpu.0 == 0);
            amount > 0 || may_pass || narrowings.iter().any(|it| matches!(it, Narrowing::Task(..)))
        });
    }
}

fn keep_rows(summary: &mut Summary, narrowings: &[Narrowing]) {
    for it in narrowings {
        summary.processes.retain(|row| it.keeps_process(row.pid));
        summary.jvms.retain(|row| it.keeps_process(row.pid));
        summary.pools.retain(|row| it.keeps_process(row.pid) && it.keeps_pool(Some(row.id)));
        summary.tasks.retain(|row| it.keeps_process(row.pid) && it.keeps_task(Some(&row.name)));
        if let Some(rows) = &mut summary.blocking {
            rows.retain(|row| it.keeps_process(row.pid) && it.keeps_task(row.task.as_ref()));
        }
        summary.findings.iter_mut().for_each(|rows| rows.retain(|row| it.keeps_process(row.pid)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile;

    #[test]
    fn narrowings_stack_and_the_tasks_follow_them() {
        let profile = profile(&[
            ("*Tile.compute M.shade M.mix", 50),
            ("*Tile.compute M.trace M.mix", 30),
            ("*Sort.compute M.mix", 15),
            ("*Sort.compute c.ForkJoinTask.fork", 5),
        ]);
        let figures = profile.figures(profile.outline(Measure::Cpu));
        let read = |narrowings: &[Narrowing]| {
            let Narrowed { summary, share, .. } = figures.narrowed(Measure::Cpu, narrowings, false);
            let tasks = summary.tasks.iter().map(|it| format!(" {} {}", it.name, it.cpu_ns.0 / 1_000_000));
            format!("{:.2}{}", share.unwrap(), tasks.collect::<String>())
        };
        let (mix, shade) = (Narrowing::With("MIX".into()), Narrowing::Without("*.shade".into()));
        assert_eq!(read(&[]), "1.00 Tile 80 Sort 15");
        assert_eq!(read(&[mix.clone(), shade.clone()]), "0.45 Tile 30 Sort 15");
        assert_eq!(read(&[mix, shade, Narrowing::Task(Pid(40), "Sort".into())]), "0.15 Sort 15");
        assert_eq!(read(&[Narrowing::Overhead(Pid(40), 1)]), "0.05");
        assert_eq!(read(&[Narrowing::Pool(Pid(40), 2)]), "0.00");
    }
}
