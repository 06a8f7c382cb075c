//! Derives the summary from a profile's running totals.

use fjbpf_common::names::is_jdk_class;
use rustc_hash::FxHashSet;

use super::summary::{
    AllocatedClass, AllocatingPlace, Allocations, Blocking, Method, Process, Samples, Summary, Task, Tiers,
};
use super::timeline::Steps;
use super::{Measure, ProcessIndex, Profile, TaskIndex, ThreadIndex, Weight, group};
use crate::event::{Counter, Frame, FrameKind, StackId, Thread};
use crate::units::Nanos;

const SCHEMA: u32 = 1;

impl Profile {
    pub fn summary(&self, measure: Measure) -> Summary {
        let (totals, steps) = (&self.totals, Steps::covering(self.duration()));
        let source =
            |counter| if counter == Counter::CpuClock { "estimated" } else { Counter::name(counter) };
        let is_all_of_it = self.filter.from == Nanos(0) && self.filter.to.is_none() && totals.since.is_none();
        let mut summary = Summary {
            schema: SCHEMA,
            whole_run: is_all_of_it && self.session.is_some_and(|session| session.whole_run),
            event: self.session.map(|session| session.counter.name()),
            frequency: self.session.map(|session| session.frequency),
            duration_ns: steps.duration,
            step_ns: steps.length,
            measure,
            cycles_source: self.session.map(|session| source(session.counter)),
            samples: Samples {
                total: self.weights(Measure::Cpu).map(|(_, weight)| weight.count).sum(),
                complete: totals.complete,
                lost: totals.samples_lost,
                java: totals.java,
                java_complete: totals.java_complete,
            },
            events_lost: totals.events_lost,
            processes: self.process_rows(),
            methods: self.method_rows(measure),
            tasks: self.task_rows(),
            pools: self.pool_rows(steps),
            jvms: self.jvm_rows(steps),
            blocking: self.blocking_rows(),
            allocations: self.has(Measure::Alloc).then(|| self.allocation_rows()),
            warnings: self.warnings.clone(),
            ..Summary::default()
        };
        let filter = &self.filter;
        summary.processes.retain(|it| filter.keeps_process(it.pid));
        summary.jvms.retain(|it| filter.keeps_process(it.pid));
        summary.pools.retain(|it| filter.keeps_process(it.pid));
        summary.tasks.retain(|it| filter.keeps_process(it.pid) && filter.keeps_task(Some(&it.name)));
        summary
    }

    pub(super) fn thread(&self, index: ThreadIndex) -> (ProcessIndex, &Thread) {
        let ((process, ..), thread) = self.threads.get_index(index.0).expect("indices come from this table");
        (*process, thread)
    }

    fn process_rows(&self) -> Vec<Process> {
        let known = self.processes.values().map(|known| &known.latest);
        let mut rows: Vec<_> =
            known.map(|it| Process { pid: it.pid, name: it.name.clone(), cpu_ns: Nanos(0) }).collect();
        for (thread, totals) in &self.totals.threads {
            rows[self.thread(*thread).0.0].cpu_ns += totals.sampled;
        }
        rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
        rows
    }

    pub(super) fn weight(&self, measure: Measure, stack: StackId) -> Weight {
        self.totals.stacks[measure as usize].get(&stack).copied().unwrap_or_default()
    }

    /// Each stack's amount with that of all the stacks on top of it.
    pub(super) fn subtotals(&self, measure: Measure) -> Vec<u64> {
        let mut subtotals = vec![0_u64; self.stacks.nodes().len()];
        self.weights(measure).for_each(|(stack, weight)| subtotals[stack.0 as usize] = weight.amount);
        // Callees first, so that each node's subtree is complete when it is reached.
        for (index, (stack, _)) in self.stacks.nodes().enumerate().rev() {
            if let Some(callers) = stack.callers.map(|callers| callers.0 as usize) {
                subtotals[callers] = subtotals[callers].saturating_add(subtotals[index]);
            }
        }
        subtotals
    }

    fn method_rows(&self, measure: Measure) -> Vec<Method> {
        let mut sums = vec![(Weight::default(), 0_u64, None::<Tiers>); self.stacks.method_names().len()];
        let subtotals = self.subtotals(measure);
        for (index, (stack, node)) in
            self.stacks.nodes().enumerate().filter(|(index, _)| subtotals[*index] > 0)
        {
            let (weight, (own, total, tiers)) =
                (self.weight(measure, StackId(index as u32)), &mut sums[node.method.0]);
            *own += weight;
            *total = total.saturating_add(if node.recursive { 0 } else { subtotals[index] });
            match self.stacks.frame(stack.frame).kind {
                FrameKind::Interpreted => {
                    tiers.get_or_insert_default().interpreted_ns += Nanos(weight.amount)
                }
                FrameKind::Compiled => tiers.get_or_insert_default().compiled_ns += Nanos(weight.amount),
                FrameKind::Inlined => tiers.get_or_insert_default().inlined_ns += Nanos(weight.amount),
                _ => {}
            }
        }
        let row = |((own, total, tiers), name): ((Weight, u64, Option<Tiers>), &String)| Method {
            name: name.clone(),
            cost: measure.cost(own.amount, total),
            self_cycles: (measure == Measure::Cpu).then_some(own.cycles),
            calls: self.totals.calls.get(name).copied(),
            tiers: tiers.filter(|_| measure != Measure::Alloc),
        };
        let mut rows: Vec<_> = sums
            .into_iter()
            .zip(self.stacks.method_names())
            .filter(|((_, total, _), _)| *total > 0)
            .map(row)
            .collect();
        let sampled: FxHashSet<_> = rows.iter().map(|row| row.name.clone()).collect();
        let only_counted =
            self.totals.calls.iter().filter(|(name, count)| **count > 0 && !sampled.contains(*name));
        rows.extend(only_counted.map(|(name, _)| row((Default::default(), name))));
        rows.sort_by(|a, b| (b.cost.amounts()[0], &a.name).cmp(&(a.cost.amounts()[0], &b.name)));
        rows
    }

    /// The innermost line of the user's code.
    pub(super) fn place(&self, stack: StackId) -> Option<String> {
        self.stacks
            .leaf_to_root(stack)
            .find(|frame| frame.kind.is_java() && !is_jdk_class(&frame.name))
            .map(Frame::with_line)
    }

    /// Root first.
    pub(super) fn names(&self, stack: StackId) -> Vec<String> {
        let mut names: Vec<_> = self.stacks.leaf_to_root(stack).map(Frame::with_line).collect();
        names.reverse();
        names
    }

    pub(super) fn task_name(&self, task: Option<TaskIndex>) -> Option<String> {
        task.map(|task| self.tasks[task.0].1.clone())
    }

    fn blocking_rows(&self) -> Vec<Blocking> {
        let sleeps = self.totals.blocking.iter();
        let places = group(sleeps.map(|((process, task, cause, stack), weight)| {
            ((self.place(*stack), *cause, *process, *task), *stack, *weight)
        }));
        let row =
            |((place, cause, process, task), stack, weight): ((_, _, ProcessIndex, _), _, Weight)| Blocking {
                time_ns: Nanos(weight.amount),
                count: weight.count,
                pid: self.processes[process.0].latest.pid,
                cause,
                task: self.task_name(task),
                place,
                stack: self.names(stack),
            };
        places.map(row).collect()
    }

    fn allocation_rows(&self) -> Allocations {
        let class = |stack| {
            self.stacks.leaf_to_root(stack).next().map(|frame| frame.name.clone()).unwrap_or_default()
        };
        let classes =
            group(self.weights(Measure::Alloc).map(|(stack, weight)| (class(stack), stack, weight)));
        let all = self.totals.allocations.iter();
        let places = group(all.map(|((process, task, stack), weight)| {
            ((self.place(*stack), class(*stack), *process, *task), *stack, *weight)
        }));
        let row = |((place, class, process, task), stack, weight): ((_, _, ProcessIndex, _), _, Weight)| {
            AllocatingPlace {
                bytes: weight.amount,
                objects: weight.count,
                pid: self.processes[process.0].latest.pid,
                class,
                task: self.task_name(task),
                place,
                stack: self.names(stack),
            }
        };
        Allocations {
            classes: classes
                .map(|(class, _, weight)| AllocatedClass {
                    bytes: weight.amount,
                    objects: weight.count,
                    class,
                })
                .collect(),
            places: places.map(row).collect(),
        }
    }

    fn task_rows(&self) -> Vec<Task> {
        let mut rows = Vec::new();
        for (index, totals) in &self.totals.tasks {
            let (process, name) = &self.tasks[index.0];
            let process = &self.processes[process.0];
            // With hooks in place, a type that only the stacks show was run by direct calls alone.
            let counts = totals.counts.or(process.ever_hooked.then(Default::default));
            let runs = counts.map(|counts| counts.executed.saturating_add(counts.unforked));
            rows.push(Task {
                pid: process.latest.pid,
                name: name.clone(),
                cpu_ns: Nanos(totals.weight.amount),
                cycles: totals.weight.cycles,
                count: counts.map(|counts| counts.executed),
                stolen: counts.map(|counts| counts.stolen),
                forked: counts.map(|counts| counts.forked),
                unforked: counts.map(|counts| counts.unforked),
                mean_ns: runs
                    .filter(|_| !self.filter.splits_tasks())
                    .and_then(|runs| totals.counted_cpu.0.checked_div(runs))
                    .map(Nanos),
                blocked_ns: process.latest.jvm_version.is_some().then_some(totals.blocked),
                waited_for_heap_ns: process.latest.jvm_version.is_some().then_some(totals.waited_for_heap),
                alloc_bytes: process.ever_sampled_allocations.then_some(totals.allocated),
                ..Task::default()
            });
        }
        rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
        rows
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::Measure;
    use crate::profile::testing::profile;
    use crate::units::Nanos;

    #[test]
    fn recursion_counts_once_in_a_methods_total() {
        let summary = profile(&[("M.main M.fib M.fib M.fib", 3), ("M.main M.fib M.add", 2), ("M.main", 1)])
            .summary(Measure::Cpu);
        let rows: Vec<_> =
            summary.methods.iter().map(|it| (&*it.name, it.cost.amounts().map(Nanos))).collect();
        let ms = Nanos::millis;
        assert_eq!(rows, [("M.fib", [ms(3), ms(5)]), ("M.add", [ms(2), ms(2)]), ("M.main", [ms(1), ms(6)])]);
    }

    #[test]
    fn a_tasks_mean_is_its_own_time_over_executions_and_unforks() {
        let summary =
            profile(&[("*Tile.compute", 80), ("*Tile.compute c.ForkJoinTask.fork", 5)]).summary(Measure::Cpu);
        assert_eq!(
            (summary.tasks[0].cpu_ns, summary.tasks[0].mean_ns),
            (Nanos::millis(80), Some(Nanos::millis(2)))
        );
        let pool = &summary.pools[0];
        assert_eq!((pool.overhead_ns, pool.steals, pool.submissions), (Nanos::millis(5), Some(3), Some(1)));
    }
}
