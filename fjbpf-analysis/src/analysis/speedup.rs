//! Predicts the speed-up on more cores, against one worker: of the tasks alone, and of the whole program.
//!
//! `docs/task-model.md` gives the model and its limits.

use fjbpf_model::event::SpanShape;
use fjbpf_model::units::Nanos;

use crate::profile::summary::{Serial, Speedup};

const CORES: [u32; 8] = [2, 4, 8, 16, 32, 64, 128, 256];
/// Waits for locks below this share of the work are chance meetings, which tell nothing about more cores.
const LEAST_LOCK_WAIT: f64 = 0.02;

/// What the task graph tells.
pub struct Tasks<'a> {
    pub work: Nanos,
    pub overhead: Nanos,
    /// The forked span, and the mean overhead of each task on it.
    pub span: Nanos,
    pub overhead_on_span: Nanos,
    pub shape: &'a SpanShape,
    /// For how long some task was running.
    pub busy: Nanos,
}

/// What the rest of the recording tells.
pub struct Program {
    pub serial: Serial,
    pub shows_locks: bool,
    pub gc_pauses: Nanos,
    /// For how long tasks were logged.
    pub elapsed: Nanos,
    /// The run covers the whole of a launched command, so the time in which the program only waited is its own too.
    pub is_whole_run: bool,
}

/// How long something takes on some number of cores, in nanoseconds.
#[derive(Clone, Copy)]
struct Times {
    worst: f64,
    likely: f64,
    best: f64,
}

fn nanos(time: Nanos) -> f64 {
    time.0 as f64
}

fn curve(on_one: f64, on: impl Fn(u32) -> Times) -> Vec<Speedup> {
    let point = |cores: u32| {
        let Times { worst, likely, best } = on(cores);
        let high = (on_one / best).clamp(1.0, cores.into());
        let low = (on_one / worst).clamp(1.0, high);
        Speedup { cores, low, likely: (on_one / likely).clamp(low, high), high }
    };
    CORES.map(point).into()
}

impl Tasks<'_> {
    fn all(&self) -> f64 {
        nanos(self.work + self.overhead)
    }

    /// No schedule beats the best time. Any that leaves no core idle while a task is queued reaches the worst.
    fn times_on(&self, count: u32) -> Times {
        let (all, cores) = (self.all(), f64::from(count));
        let burdened = nanos(self.span + self.overhead_on_span).min(all);
        let (worst, best) = ((all - burdened) / cores + burdened, burdened.max(all / cores));
        let likely =
            self.shape.time_on(count) + (nanos(self.overhead) / cores).max(nanos(self.overhead_on_span));
        Times { worst, likely: likely.min(worst).max(best), best }
    }

    pub fn speedup(&self) -> Vec<Speedup> {
        if self.span > Nanos(0) { curve(self.all(), |cores| self.times_on(cores)) } else { Vec::new() }
    }

    /// For how long no task ran, and neither did the code outside them or the collector.
    pub fn idle_time(&self, program: &Program) -> Nanos {
        program.elapsed - self.busy - program.serial.outside_in_order - program.gc_pauses
    }

    /// What no core shortens.
    fn fixed_time(&self, program: &Program) -> Nanos {
        program.gc_pauses + if program.is_whole_run { self.idle_time(program) } else { Nanos(0) }
    }

    /// The tasks' time without their spinning for locks.
    fn useful_time(&self, program: &Program) -> Nanos {
        self.work + self.overhead - program.serial.spinning.min(self.work.scaled(0.5))
    }

    pub fn on_one_core(&self, program: &Program) -> Nanos {
        self.fixed_time(program) + program.serial.outside + self.useful_time(program)
    }

    pub fn program_speedup(&self, program: &Program) -> Vec<Speedup> {
        if self.span == Nanos(0) {
            return Vec::new();
        }
        let serial = &program.serial;
        let (outside, in_order) = (nanos(serial.outside), nanos(serial.outside_in_order));
        // Code outside tasks that ran while there were none holds them all back. The rest ran beside them.
        let alone = in_order.min(nanos(program.elapsed - self.busy));
        let (fixed, useful) = (nanos(self.fixed_time(program)), nanos(self.useful_time(program)));
        let locks = Locks::of(serial, useful, nanos(self.busy));
        curve(nanos(self.on_one_core(program)), |count| {
            let (cores, mut tasks) = (f64::from(count), self.times_on(count));
            if let Some(locks) = &locks {
                tasks.worst = tasks.worst.max(useful / locks.throughput(locks.threads.min(count)));
                tasks.likely = tasks.likely.max(useful / locks.throughput(count));
                tasks.best = tasks.best.max(locks.contended);
            }
            if !program.shows_locks || nanos(serial.other_waits) > LEAST_LOCK_WAIT * useful {
                // For all that is known, they would not overlap any more than they did.
                tasks.worst = tasks.worst.max(nanos(self.busy).min(useful));
            }
            let with_outside =
                |tasks: f64| fixed + alone + (tasks + (outside - alone) / cores).max(in_order - alone);
            Times {
                worst: fixed + outside + tasks.worst,
                likely: with_outside(tasks.likely),
                best: with_outside(tasks.best),
            }
        })
    }
}

/// The tasks' locks as one, which each thread needs for a share of its work: the machine-repairman model.
struct Locks {
    /// How many threads were at work or waiting for a lock, on average and rounded up.
    threads: u32,
    /// The share of the work that is done under the lock.
    held: f64,
    /// A lock that somebody waits for is held, so at least this much runs in order.
    contended: f64,
}

impl Locks {
    /// Finds the share that explains the waiting that was seen.
    fn of(serial: &Serial, work: f64, busy: f64) -> Option<Self> {
        // A holder that has to wait for a CPU keeps the others waiting too, which more cores would end.
        let running = nanos(serial.on_cpu) / nanos(serial.on_cpu + serial.runnable).max(1.0);
        let waited = nanos(serial.at_locks) * running;
        if waited <= LEAST_LOCK_WAIT * work {
            return None;
        }
        // On average this many threads were at work or waiting for a lock. Take 1.8 as two threads for 80% of the time
        // and one for the rest, so that a thread that had run out of tasks is not taken for one that got on.
        let in_play = ((work + waited) / (busy * running).max(1.0))
            .clamp(1.01, serial.task_threads.clamp(2, 1024) as f64);
        let (threads, share_with_all) = (in_play.ceil() as u32, 1.0 - (in_play.ceil() - in_play));
        let mut locks = Self { threads, held: 0.0, contended: (nanos(serial.contended) * running).min(work) };
        let (seen, mut step) = (in_play * work / (work + waited), 0.5);
        for _ in 0..20 {
            locks.held += step;
            let [all, fewer] = [threads, threads - 1].map(|count| locks.throughput(count));
            if share_with_all * all + (1.0 - share_with_all) * fewer < seen {
                locks.held -= step;
            }
            step /= 2.0;
        }
        Some(locks)
    }

    /// How many of that many threads are at work, by mean value analysis.
    fn throughput(&self, threads: u32) -> f64 {
        let (mut at_lock, mut throughput) = (0.0, 0.0);
        for count in 1..=threads {
            let stay = self.held * (1.0 + at_lock);
            throughput = f64::from(count) / (1.0 - self.held + stay);
            at_lock = throughput * stay;
        }
        throughput
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::graph::shape::Shape;

    fn show(it: &Speedup) -> String {
        format!("{}: {:.2} {:.2} {:.2}", it.cores, it.low, it.likely, it.high)
    }

    /// A second of work in a thousand independent tasks, on two workers.
    fn on_eight(busy: u64, elapsed: u64, serial: Serial) -> String {
        let (mut shape, ms) = (Shape::default(), Nanos::millis);
        for _ in 0..1000 {
            shape.add(0, ms(1).0);
        }
        let (work, none) = (ms(1000), Nanos(0));
        let tasks = Tasks {
            work,
            overhead: none,
            span: ms(1),
            overhead_on_span: none,
            shape: &shape.results(),
            busy: ms(busy),
        };
        let serial = Serial { task_threads: 2, on_cpu: work, ..serial };
        let program =
            Program { serial, shows_locks: true, gc_pauses: none, elapsed: ms(elapsed), is_whole_run: false };
        show(&tasks.program_speedup(&program)[2])
    }

    #[test]
    fn the_speed_up_lies_between_the_span_law_and_the_greedy_bound() {
        let [work, overhead, span, overhead_on_span] = [900, 100, 90, 10].map(Nanos);
        let curve =
            Tasks { work, overhead, span, overhead_on_span, shape: &SpanShape::default(), busy: work }
                .speedup();
        assert_eq!([&curve[0], &curve[7]].map(show), ["2: 1.82 2.00 2.00", "256: 9.66 10.00 10.00"]);
    }

    #[test]
    fn a_serial_phase_follows_amdahls_law_and_code_beside_the_tasks_only_bounds_them() {
        let second = Nanos::millis(1000);
        let outside = Serial { outside: second, outside_in_order: second, ..Serial::default() };
        assert_eq!(on_eight(500, 500, Serial::default()), "8: 7.94 8.00 8.00");
        assert_eq!(on_eight(500, 1500, outside), "8: 1.78 1.78 1.78");
        assert_eq!(on_eight(1000, 1000, outside), "8: 1.78 2.00 2.00");
    }

    #[test]
    fn tasks_that_always_wait_for_one_lock_gain_nothing() {
        let waiting = |millis| Serial {
            at_locks: Nanos::millis(millis),
            contended: Nanos::millis(millis),
            ..Serial::default()
        };
        assert_eq!(on_eight(1000, 1000, waiting(1000)), "8: 1.00 1.00 1.00");
        // One of the two threads was out of tasks for the last fifth.
        assert_eq!(on_eight(1000, 1000, waiting(800)), "8: 1.00 1.00 1.25");
        // Two threads that each hold it for half of their work wait for a quarter as long as they work.
        assert_eq!(on_eight(625, 625, waiting(250)), "8: 1.60 2.00 4.00");
    }
}
