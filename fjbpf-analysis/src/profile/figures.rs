//! Holds a profile at one moment, which a view can narrow and weigh again without going back to the events.

use std::cell::OnceCell;

use fjbpf_model::event::StackId;
use fjbpf_model::time_of_day::WallClock;
use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use super::attribution::Owner;
use super::judge::StackJudge;
use super::observed;
use super::query::{Source, Term};
use super::rows::Reading;
use super::sleeps::Site;
use super::stacks::{Frames, Runtime, Stacks};
use super::summary::{Selection, Summary};
use super::tree::{Shape, Tree};
use super::weight::{ByMeasure, Measure, Weight};

pub struct Figures {
    /// Without its methods, which depend on how it is narrowed.
    pub summary: Summary,
    pub stacks: Stacks,
    /// How long after the run's start they begin.
    pub from: Nanos,
    /// The whole run's, and its times of day.
    pub length: Nanos,
    pub clock: WallClock,
    /// The amounts in even steps, without and with the idle waits.
    charts: [ByMeasure<Vec<u64>>; 2],
    origins: Vec<Origin>,
    /// Each with its place in `origins`.
    weights: ByMeasure<Vec<(StackId, u32, Weight)>>,
    calls: FxHashMap<String, u64>,
}

struct Origin {
    pid: Pid,
    pool: Option<u32>,
    owner: Owner<String>,
    site: Option<Site>,
    is_idle: bool,
    runtime: Option<Runtime>,
}

/// How a view shows the stacks that pass its filters.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Showing {
    pub measure: Measure,
    pub with_idle: bool,
    pub frames: Frames,
    /// The pool's own frames become one.
    pub folds_pool: bool,
}

pub struct Narrowed {
    /// Without its methods, until [`Figures::add_methods`].
    pub summary: Summary,
    pub leaves: Vec<(StackId, Weight)>,
    /// The share of all that was measured which passes the terms; `None` if nothing was measured.
    pub share: Option<f64>,
    /// The share that has a gap in its stacks, which may hide a frame that a term looks for.
    pub unjudged: f64,
    pub whole: Nanos,
    folds_pool: bool,
    /// Calls are not counted by stack.
    has_calls: bool,
    /// With recursion, and without.
    shapes: [OnceCell<Shape>; 2],
}

impl Origin {
    fn source(&self) -> Source<'_> {
        let owner = self.owner.as_ref().map(String::as_str);
        Source { pid: self.pid, pool: self.pool, owner, site: self.site.as_ref(), runtime: self.runtime }
    }
}

impl Figures {
    pub(super) fn new(reading: Reading, summary: Summary, length: Nanos) -> Self {
        let Reading { catalog, classifier, totals, query, steps, beginning } = reading;
        let origin = |it: &observed::Origin| Origin {
            pid: catalog.process(it.process).pid,
            pool: it.pool,
            owner: it.owner.map(|task| catalog.task_name(task).into()),
            site: it.site.map(|site| classifier.site(site).clone()),
            is_idle: it.is_idle,
            runtime: it.runtime,
        };
        let weights = &totals.weights;
        Self {
            summary,
            stacks: catalog.stacks().clone(),
            from: beginning,
            length,
            clock: catalog.clock().clone(),
            charts: [false, true]
                .map(|with_idle| ByMeasure::from_fn(|measure| weights.chart(measure, with_idle, steps))),
            origins: weights.origins.iter().map(origin).collect(),
            weights: weights
                .stacks
                .map(|all| all.iter().map(|((stack, origin), it)| (*stack, *origin, *it)).collect()),
            calls: if query.splits_tasks() { FxHashMap::default() } else { totals.calls.clone() },
        }
    }

    /// Whether `--count` has counted the calls of any method.
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// The amount in each of even steps, before any narrowing.
    pub fn chart(&self, Showing { measure, with_idle, .. }: Showing) -> &[u64] {
        &self.charts[usize::from(with_idle)][measure]
    }

    pub fn narrowed(
        &self,
        Showing { measure, with_idle, frames, folds_pool }: Showing,
        terms: &[Term],
    ) -> Narrowed {
        let origins: Vec<_> =
            self.origins.iter().map(|origin| terms.iter().all(|it| it.keeps(&origin.source()))).collect();
        let judge = StackJudge::new(terms, &self.stacks, folds_pool);
        let shown = |measure: Measure| {
            let all = self.weights.parts(measure).flatten();
            all.filter(|(_, origin, _)| with_idle || !self.origins[*origin as usize].is_idle)
        };
        let wanted = |measure: Measure| shown(measure).filter(|(_, origin, _)| origins[*origin as usize]);
        let kept = |measure: Measure| wanted(measure).filter(|(stack, ..)| judge.keeps(*stack));
        let leaf = |(stack, origin, weight): &(StackId, u32, Weight)| {
            (self.stacks.shown(*stack, self.origins[*origin as usize].runtime, frames), *weight)
        };
        let leaves: Vec<_> = kept(measure).map(leaf).collect();
        let mut summary = Summary { measure, with_idle, ..self.summary.clone() };
        for term in terms {
            term.keep_rows(&mut summary);
        }
        if terms.iter().any(Term::splits_processes) {
            summary.selection = Selection::Filtered;
            let mut by_origin = vec![Weight::default(); origins.len()];
            for (_, origin, weight) in kept(Measure::Cpu) {
                by_origin[*origin as usize] += *weight;
            }
            self.weigh_rows(&mut summary, &by_origin, terms);
        }
        let all: Nanos = shown(measure).map(|it| Nanos(it.2.amount)).sum();
        let whole: Nanos = leaves.iter().map(|it| Nanos(it.1.amount)).sum();
        let share = (all.0 > 0).then(|| whole.0 as f64 / all.0 as f64);
        let unsure = wanted(measure).filter(|(stack, ..)| judge.is_unsure(&self.stacks, *stack));
        let unjudged: Nanos = unsure.map(|it| Nanos(it.2.amount)).sum();
        Narrowed {
            summary,
            leaves,
            share,
            unjudged: unjudged.0 as f64 / all.0.max(1) as f64,
            whole,
            folds_pool,
            has_calls: terms.is_empty(),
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

    /// Counts and sizes stay those of the whole type, since they are not kept by stack.
    fn weigh_rows(&self, summary: &mut Summary, by_origin: &[Weight], terms: &[Term]) {
        let (mut processes, mut pools, mut tasks) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (Origin { pid, pool, owner, .. }, weight) in self.origins.iter().zip(by_origin) {
            *processes.entry(*pid).or_default() += Nanos(weight.amount);
            if let Owner::Task(name) = owner {
                *tasks.entry((*pid, name)).or_default() += *weight;
            } else if owner.is_pools() {
                *pools.entry((*pid, *pool)).or_default() += Nanos(weight.amount);
            }
        }
        for it in summary.processes.iter_mut() {
            it.cpu_ns = processes.remove(&it.pid).unwrap_or_default();
        }
        for it in summary.pools.iter_mut() {
            it.overhead_ns = pools.remove(&(it.pid, Some(it.id))).unwrap_or_default();
        }
        let looks_at_stacks = !terms.iter().all(|it| matches!(it, Term::Processes(_) | Term::Pool(_)));
        summary.tasks.retain_mut(|task| {
            let weight: Option<&Weight> = tasks.get(&(task.pid, &task.name));
            let Weight { amount, cycles, .. } = weight.copied().unwrap_or_default();
            task.cpu_ns = Nanos(amount);
            task.cycles = cycles;
            task.uncertain_ns = task.uncertain_ns.min(task.cpu_ns);
            // Nothing tells which pool ran a type that was counted but never sampled.
            let may_pass = !looks_at_stacks && task.trend.iter().all(|cpu| cpu.0 == 0);
            amount > 0 || may_pass || terms.iter().any(|it| matches!(it, Term::Tasks(_)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Pattern;
    use crate::profile::testing::profile;

    #[test]
    fn terms_stack_and_the_tasks_follow_them() {
        let profile = profile(&[
            ("*Tile.compute M.shade M.mix", 50),
            ("*Tile.compute M.trace M.mix", 30),
            ("*Sort.compute M.mix", 15),
            ("*Sort.compute c.ForkJoinTask.fork", 5),
        ]);
        let figures = profile.figures(profile.outline(Measure::Cpu));
        let read = |terms: &[Term]| {
            let Narrowed { summary, share, .. } = figures.narrowed(Showing::default(), terms);
            let tasks = summary.tasks.iter().map(|it| format!(" {} {}", it.name, it.cpu_ns.0 / 1_000_000));
            format!("{:.2}{}", share.unwrap(), tasks.collect::<String>())
        };
        let (mix, shade) =
            (Term::With(vec![Pattern::search("MIX")]), Term::Without(vec![Pattern::search("*.shade")]));
        assert_eq!(read(&[]), "1.00 Tile 80 Sort 15");
        assert_eq!(read(&[mix.clone(), shade.clone()]), "0.45 Tile 30 Sort 15");
        assert_eq!(read(&[mix, shade, Term::Tasks(vec![Pattern::Exact("Sort".into())])]), "0.15 Sort 15");
        assert_eq!(read(&[Term::Pool(1), Term::PoolCode]), "0.05");
        assert_eq!(read(&[Term::Pool(2)]), "0.00");
        assert_eq!(read(&[Term::Processes(vec![Pid(41)])]), "0.00");
    }
}
