//! Derives the summary from a profile's running totals.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::summary::{Jvm, Method, Pool, Process, Samples, Steals, Summary, Task, Worker};
use super::{ProcessIndex, Profile, ThreadIndex};
use crate::event::{Counter, FrameKind, Thread};
use crate::units::Nanos;

const SCHEMA: u32 = 1;

impl Profile {
    pub fn summary(&self) -> Summary {
        let totals = &self.totals;
        let source =
            |counter| if counter == Counter::CpuClock { "estimated" } else { Counter::name(counter) };
        Summary {
            schema: SCHEMA,
            event: self.session.map(|session| session.counter.name()),
            frequency: self.session.map(|session| session.frequency),
            duration_ns: self.duration(),
            cycles_source: self.session.map(|session| source(session.counter)),
            samples: Samples {
                total: totals.stacks.values().map(|weight| weight.samples).sum(),
                complete: totals.complete,
                lost: totals.samples_lost,
                java: totals.java,
                java_complete: totals.java_complete,
            },
            events_lost: totals.events_lost,
            processes: self.process_rows(),
            methods: self.method_rows(),
            tasks: self.task_rows(),
            pools: self.pool_rows(),
            jvms: self.jvm_rows(),
            warnings: self.warnings.clone(),
            ..Summary::default()
        }
    }

    fn thread(&self, index: ThreadIndex) -> (ProcessIndex, &Thread) {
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

    fn jvm_rows(&self) -> Vec<Jvm> {
        let row = |known: &super::KnownProcess| {
            let version = known.latest.jvm_version.clone()?;
            Some(Jvm { pid: known.latest.pid, version, attached: known.ever_hooked, ..Jvm::default() })
        };
        let mut rows: Vec<_> = self.processes.values().filter_map(row).collect();
        rows.sort_by_key(|jvm| jvm.pid);
        rows
    }

    fn method_rows(&self) -> Vec<Method> {
        let mut rows = vec![Method::default(); self.stacks.method_names().len()];
        let mut subtree = vec![Nanos(0); self.stacks.nodes().len()];
        // Callees first, so that each node's subtree is complete when it is reached.
        for (index, (stack, node)) in self.stacks.nodes().enumerate().rev() {
            let own =
                self.totals.stacks.get(&crate::event::StackId(index as u32)).copied().unwrap_or_default();
            let total = subtree[index] + own.cpu;
            if let Some(callers) = stack.callers {
                subtree[callers.0 as usize] += total;
            }
            let row = &mut rows[node.method.0];
            row.total_ns += if node.recursive { Nanos(0) } else { total };
            row.self_ns += own.cpu;
            row.self_cycles = row.self_cycles.saturating_add(own.cycles);
            match self.stacks.frame(stack.frame).kind {
                FrameKind::Interpreted => row.tiers.get_or_insert_default().interpreted_ns += own.cpu,
                FrameKind::Compiled => row.tiers.get_or_insert_default().compiled_ns += own.cpu,
                FrameKind::Inlined => row.tiers.get_or_insert_default().inlined_ns += own.cpu,
                _ => {}
            }
        }
        let sampled =
            rows.into_iter().zip(self.stacks.method_names()).filter(|(row, _)| row.total_ns > Nanos(0));
        let mut rows: Vec<_> = sampled.map(|(row, name)| Method { name: name.clone(), ..row }).collect();
        rows.sort_by(|a, b| (b.self_ns, &a.name).cmp(&(a.self_ns, &b.name)));
        rows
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
                cpu_ns: totals.weight.cpu,
                cycles: totals.weight.cycles,
                count: counts.map(|counts| counts.executed),
                stolen: counts.map(|counts| counts.stolen),
                forked: counts.map(|counts| counts.forked),
                unforked: counts.map(|counts| counts.unforked),
                mean_ns: runs.and_then(|runs| totals.counted_cpu.0.checked_div(runs)).map(Nanos),
                ..Task::default()
            });
        }
        rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
        rows
    }

    fn pool_rows(&self) -> Vec<Pool> {
        let mut pools: FxHashMap<(ProcessIndex, u32), Pool> = FxHashMap::default();
        for (index, ((process, ..), thread)) in self.threads.iter().enumerate() {
            let Some(pool) = &thread.pool else { continue };
            let counted = self.processes[process.0].ever_hooked.then_some(0);
            let row = pools.entry((*process, pool.id)).or_insert_with(|| Pool {
                pid: thread.pid,
                id: pool.id,
                name: pool.name.clone(),
                steals: counted,
                steals_timed: counted,
                submissions: counted,
                steal_matrix: counted.map(|_| Vec::new()),
                ..Pool::default()
            });
            let totals = self.totals.threads.get(&ThreadIndex(index)).copied().unwrap_or_default();
            row.parallelism = pool.parallelism.or(row.parallelism);
            row.overhead_ns += totals.in_pool;
            add(&mut row.steals_timed, totals.steals_timed);
            row.workers.push(Worker {
                tid: thread.tid,
                name: thread.name.clone(),
                on_cpu_ns: totals.states.map(|states| states[0]),
                runnable_ns: totals.states.map(|states| states[1]),
                sleeping_ns: totals.states.map(|states| states[2]),
                observed_ns: totals.states.map(|states| states.into_iter().sum()),
                ..Worker::default()
            });
        }
        for (&(thief, victim), &count) in &self.totals.takes {
            // A steal is its victim's pool's, since the thief may be an outside thread.
            let (process, worker) = self.thread(victim.unwrap_or(thief));
            let Some(row) = worker.pool.as_ref().and_then(|pool| pools.get_mut(&(process, pool.id))) else {
                continue;
            };
            if victim.is_some() {
                add(&mut row.steals, count);
                let cell = Steals { count, thief_tid: self.thread(thief).1.tid, victim_tid: worker.tid };
                row.steal_matrix.get_or_insert_default().push(cell);
            } else {
                add(&mut row.submissions, count);
            }
        }
        let mut rows: Vec<_> = pools.into_values().collect();
        for row in &mut rows {
            row.workers.sort_by(|a, b| (b.on_cpu_ns, &a.name).cmp(&(a.on_cpu_ns, &b.name)));
            if let Some(matrix) = &mut row.steal_matrix {
                matrix.sort_by_key(|cell| (Reverse(cell.count), cell.thief_tid, cell.victim_tid));
            }
        }
        rows.sort_by(|a, b| {
            (b.overhead_ns, &a.name, a.pid, a.id).cmp(&(a.overhead_ns, &b.name, b.pid, b.id))
        });
        rows
    }
}

fn add(measured: &mut Option<u64>, more: u64) {
    *measured = measured.map(|count| count.saturating_add(more));
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::profile;
    use crate::units::Nanos;

    #[test]
    fn recursion_counts_once_in_a_methods_total() {
        let summary =
            profile(&[("M.main M.fib M.fib M.fib", 3), ("M.main M.fib M.add", 2), ("M.main", 1)]).summary();
        let rows: Vec<_> = summary.methods.iter().map(|it| (&*it.name, it.self_ns, it.total_ns)).collect();
        let ms = Nanos::millis;
        assert_eq!(rows, [("M.fib", ms(3), ms(5)), ("M.add", ms(2), ms(2)), ("M.main", ms(1), ms(6))]);
    }

    #[test]
    fn a_tasks_mean_is_its_own_time_over_executions_and_unforks() {
        let summary = profile(&[("*Tile.compute", 80), ("*Tile.compute c.ForkJoinTask.fork", 5)]).summary();
        assert_eq!(
            (summary.tasks[0].cpu_ns, summary.tasks[0].mean_ns),
            (Nanos::millis(80), Some(Nanos::millis(2)))
        );
        let pool = &summary.pools[0];
        assert_eq!((pool.overhead_ns, pool.steals, pool.submissions), (Nanos::millis(5), Some(3), Some(1)));
    }
}
