//! Derives the summary from a profile's running totals.

use std::cell::OnceCell;

use fjbpf_common::names::is_jdk_class;

use super::summary::{
    AllocatedClass, AllocatingPlace, Allocations, Blocking, Call, Process, Samples, Summary, Task,
};
use super::timeline::Steps;
use super::{Measure, ProcessIndex, Profile, TaskIndex, ThreadIndex, Tree, Walk, Weight, group};
use crate::event::{self, Counter, Frame, StackId, Thread};
use crate::units::Nanos;

const SCHEMA: u32 = 1;

impl Profile {
    pub fn add_methods(&self, summary: &mut Summary) {
        summary.methods = self.read_tree(summary.measure, |tree| tree.methods(false));
        summary.add_calls(&self.totals.calls);
    }

    /// Depth first, the heaviest callee first, and apart for each way that a method was running.
    pub fn call_tree(&self, measure: Measure) -> Vec<Call> {
        self.read_tree(measure, |tree| tree.branches(&Walk { by_tier: true, ..Walk::default() }))
    }

    fn read_tree<T>(&self, measure: Measure, read: impl FnOnce(Tree) -> T) -> T {
        let leaves: Vec<_> =
            self.totals.stacks[measure as usize].iter().map(|(key, it)| (key.0, *it)).collect();
        read(Tree::new(self.stacks(), &leaves, measure, false, &OnceCell::new()))
    }

    #[cfg(test)]
    pub fn summary(&self, measure: Measure) -> Summary {
        let mut summary = self.outline(measure);
        self.add_methods(&mut summary);
        summary
    }

    /// All but the methods.
    pub fn outline(&self, measure: Measure) -> Summary {
        let (totals, steps) = (&self.totals, Steps::covering(self.duration()));
        let source =
            |counter| if counter == Counter::CpuClock { "estimated" } else { Counter::name(counter) };
        let is_all_of_it = self.filter.from == Nanos(0) && self.filter.to.is_none() && totals.since.is_none();
        let mut summary = Summary {
            schema: SCHEMA,
            whole_run: is_all_of_it && self.session.is_some_and(|session| session.whole_run),
            event: self.session.map(|session| session.counter.name()),
            frequency: self.session.map(|session| session.frequency),
            lowest_frequency: self
                .session
                .map(|it| (u64::from(it.frequency) / totals.longest_stride.max(1)) as u32),
            duration_ns: steps.duration,
            step_ns: steps.length,
            measure,
            cycles_source: self.session.map(|session| source(session.counter)),
            samples: Samples {
                total: totals.stacks[Measure::Cpu as usize]
                    .values()
                    .map(|it| it.count)
                    .fold(0, u64::saturating_add),
                taken: totals.taken,
                complete: totals.complete,
                lost: totals.samples_lost,
                java: totals.java,
                java_complete: totals.java_complete,
            },
            events_lost: totals.events_lost,
            processes: self.process_rows(),
            tasks: self.task_rows(steps),
            pools: self.pool_rows(steps),
            jvms: self.jvm_rows(steps),
            ebpf: self.has(Measure::OffCpu),
            blocking: self.has(Measure::OffCpu).then(|| self.blocking_rows()),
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
        let row = |it: &event::Process| {
            let container = it.container.as_ref().map(|container| container.id.clone());
            Process { pid: it.pid, name: it.name.clone(), cpu_ns: Nanos(0), container }
        };
        let mut rows: Vec<_> = known.map(row).collect();
        for (thread, totals) in &self.totals.threads {
            rows[self.thread(*thread).0.0].cpu_ns += totals.sampled;
        }
        rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
        rows
    }

    /// The innermost line of the user's code.
    pub(super) fn place(&self, stack: StackId) -> Option<String> {
        self.interner
            .stacks
            .leaf_to_root(stack)
            .find(|frame| frame.kind.is_java() && !is_jdk_class(&frame.name))
            .map(Frame::with_line)
    }

    /// Root first.
    pub(super) fn names(&self, stack: StackId) -> Vec<String> {
        let mut names: Vec<_> = self.interner.stacks.leaf_to_root(stack).map(Frame::with_line).collect();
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
            self.interner
                .stacks
                .leaf_to_root(stack)
                .next()
                .map(|frame| frame.name.clone())
                .unwrap_or_default()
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

    fn task_rows(&self, steps: Steps) -> Vec<Task> {
        let mut rows = Vec::new();
        // Samples get the agent's labels only through eBPF. Without it, a stream has its time under one name and its
        // counts under another.
        let labels_agree = self.session.is_none_or(|session| !session.without_ebpf);
        for (index, totals) in &self.totals.tasks {
            let (process, name) = &self.tasks[index.0];
            let process = &self.processes[process.0];
            // With hooks in place, a type that only the stacks show was run by direct calls alone.
            let uncounted_cpu = Nanos(totals.weight.amount) - totals.counted_cpu;
            let was_missed = totals.counted_cpu == Nanos(0) && uncounted_cpu > Nanos(0);
            let counts =
                totals.counts.or((process.ever_hooked && labels_agree && !was_missed).then(Default::default));
            let runs = counts.map(|counts| counts.executed.saturating_add(counts.unforked));
            let saw_sleeps = process.latest.jvm_version.is_some() && self.has(Measure::OffCpu);
            let body = self.bodies.get(index).unwrap_or(name);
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
                    .filter(|_| {
                        !self.filter.splits_tasks() && (labels_agree || totals.counted_cpu > Nanos(0))
                    })
                    .and_then(|runs| totals.counted_cpu.0.checked_div(runs))
                    .map(Nanos),
                blocked_ns: saw_sleeps.then_some(totals.blocked),
                waited_for_heap_ns: saw_sleeps.then_some(totals.waited_for_heap),
                alloc_bytes: process.ever_sampled_allocations.then_some(totals.allocated),
                trend: totals.trend.in_steps(steps),
                uncounted_cpu,
                is_spared: process.latest.is_debugged || process.latest.spared_classes.contains(body),
                ..Task::default()
            });
        }
        rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
        rows
    }
}

#[cfg(test)]
mod tests {
    use crate::event::{Event, Process};
    use crate::profile::testing::{events, profile};
    use crate::profile::{Measure, Profile};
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
    fn without_ebpf_a_type_that_only_stacks_or_only_counts_name_has_the_rest_missing() {
        for (without_ebpf, zero) in [(false, Some(0)), (true, None)] {
            let mut profile = Profile::default();
            for mut event in events(&[("*Other.compute", 5)]) {
                if let Event::Begin(begin) = &mut event {
                    begin.session.without_ebpf = without_ebpf;
                }
                profile.apply(event);
            }
            let [sampled, counted] = &profile.summary(Measure::Cpu).tasks[..] else { panic!() };
            assert_eq!((sampled.count, counted.count, counted.mean_ns), (zero, Some(30), zero.map(Nanos)));
        }
    }

    #[test]
    fn a_type_that_ran_only_before_the_hooks_has_its_count_missing() {
        let mut events = events(&[("c.ForkJoinTask.doExec *Early.compute", 5)]);
        let Event::Process(hooked) = events[1].clone() else { panic!("the process comes second") };
        events[1] = Event::Process(Process { hooked: false, ..hooked.clone() });
        let mut profile = Profile::default();
        events.into_iter().chain([Event::Process(hooked)]).for_each(|event| profile.apply(event));
        let early = &profile.summary(Measure::Cpu).tasks[0];
        assert_eq!((&*early.name, early.count, early.uncounted_cpu), ("Early", None, Nanos::millis(5)));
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
