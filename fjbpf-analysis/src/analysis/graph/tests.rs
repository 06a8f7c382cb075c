//! Random programs are run on random schedules. The run writes a log for the model, and builds the graph itself.

use fastrand::Rng;
use fjbpf_model::event::Entry;
use fjbpf_model::event::entry::{flag, kind};

use super::*;

#[derive(Clone)]
enum Step {
    Work(u64),
    Fork(usize),
    Join(usize),
    Invoke(usize),
    /// Forks a task that no thief gets, to take it back and call it later, or never.
    Keep(usize),
    Unfork(usize),
    Call(usize),
    Cancel(usize),
    /// Counts down a completer. The last to do so goes on with this much work.
    CountDown(usize, u64),
}

/// Tasks by number, and how many count each completer down.
#[derive(Default)]
struct Program {
    tasks: Vec<Vec<Step>>,
    counts: Vec<u32>,
    /// Tasks that are sure to be done without the one being written, so that any may be joined.
    joinable: Vec<usize>,
}

impl Program {
    fn task(&mut self, random: &mut Rng, depth: u32, completer: Option<usize>) -> usize {
        let number = self.tasks.len();
        self.tasks.push(Vec::new());
        let (mut steps, mut later) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..7) {
            steps.push(Step::Work(random.u64(1..1000)));
            match random.u32(0..if depth == 0 { 2 } else { 10 }) {
                0 => steps.extend(random.choice(&self.joinable).map(|task| Step::Join(*task))),
                1 => steps.extend(later.pop().into_iter().flatten()),
                2 => steps.push(Step::Invoke(self.task(random, depth - 1, None))),
                3 => steps.push(Step::Call(self.task(random, depth - 1, None))),
                4 => {
                    let child = self.task(random, 0, None);
                    steps.push(Step::Keep(child));
                    let endings = [
                        vec![Step::Unfork(child), Step::Call(child)],
                        vec![Step::Unfork(child)],
                        vec![Step::Cancel(child)],
                    ];
                    later.push(random.choice(endings).unwrap());
                }
                5 if !self.counts.is_empty() => {
                    let (completer, children) = (self.counts.len(), random.u32(1..4));
                    self.counts.push(children);
                    steps.extend(
                        (0..children).map(|_| Step::Fork(self.task(random, depth - 1, Some(completer)))),
                    );
                }
                _ => {
                    let child = self.task(random, depth - 1, None);
                    steps.push(Step::Fork(child));
                    self.joinable.push(child);
                    later.push(vec![Step::Join(child); random.usize(0..3)]);
                }
            }
            random.shuffle(&mut later);
        }
        steps.extend(later.into_iter().flatten());
        steps.extend(completer.map(|completer| Step::CountDown(completer, 1 + 37 * completer as u64)));
        self.tasks[number] = steps;
        number
    }
}

/// A task on a thread's stack, its next step, and the piece of work that it did last.
struct Running {
    task: usize,
    next: usize,
    piece: usize,
    is_direct: bool,
    is_waiting: bool,
}

#[derive(Default)]
struct Run {
    /// Each piece's length and the pieces that it follows.
    pieces: Vec<(u64, Vec<usize>)>,
    queued: Vec<(usize, usize)>,
    done: FxHashMap<usize, usize>,
    arrived: FxHashMap<usize, Vec<usize>>,
    /// Each thread's stack, log and CPU clock.
    threads: Vec<(Vec<Running>, Vec<Entry>, u64)>,
    time: u64,
    executions: u64,
}

fn key(task: usize) -> u32 {
    task as u32 + 1
}

impl Run {
    /// Other threads run between any two entries, so each follows a reading of the CPU clock.
    fn log(&mut self, thread: usize, kind: u8, flags: u8, task: usize) {
        self.time += 1_000_000;
        let (_, log, cpu) = &mut self.threads[thread];
        let entry = Entry { time: Nanos(self.time), kind, flags, value: task as u64 % 3, key: key(task) };
        log.extend([Entry { kind: kind::CLOCK, flags: 0, value: *cpu, ..entry }, entry]);
    }

    fn piece(&mut self, length: u64, follows: Vec<usize>) -> usize {
        self.pieces.push((length, follows));
        self.pieces.len() - 1
    }

    fn begin(&mut self, thread: usize, task: usize, piece: usize, is_direct: bool) {
        self.log(thread, kind::BEGIN, if is_direct { flag::DIRECT } else { 0 }, task);
        self.threads[thread].0.push(Running { task, next: 0, piece, is_direct, is_waiting: false });
        self.executions += 1;
    }

    fn work(&mut self, thread: usize, length: u64, mut follows: Vec<usize>) {
        follows.push(self.threads[thread].0.last().unwrap().piece);
        self.threads[thread].0.last_mut().unwrap().piece = self.piece(length, follows);
        self.threads[thread].2 += length;
    }

    /// Returns whether the thread could do anything.
    fn step(&mut self, program: &Program, thread: usize, random: &mut Rng) -> bool {
        let Some(&Running { task, next, piece, is_direct, is_waiting }) = self.threads[thread].0.last()
        else {
            let taken =
                (!self.queued.is_empty()).then(|| self.queued.swap_remove(random.usize(..self.queued.len())));
            return taken.map(|(task, piece)| self.begin(thread, task, piece, false)).is_some();
        };
        let Some(step) = program.tasks[task].get(next) else {
            self.threads[thread].0.pop();
            self.log(thread, kind::END, if is_direct { 0 } else { flag::DONE }, task);
            self.done.insert(task, piece);
            if is_direct {
                self.threads[thread].1.last_mut().unwrap().key = 0;
                self.work(thread, 0, vec![piece]);
            }
            return true;
        };
        let top = self.threads[thread].0.len() - 1;
        match *step {
            Step::Work(length) => self.work(thread, length, Vec::new()),
            Step::Fork(child) | Step::Keep(child) => {
                self.log(thread, kind::SPAWN, flag::FORK, child);
                self.threads[thread].2 += 77;
                self.log(thread, kind::RESUME, 0, 0);
                self.queued.extend(matches!(step, Step::Fork(_)).then_some((child, piece)));
            }
            Step::Join(child) | Step::Invoke(child) if !is_waiting => {
                self.log(thread, kind::PAUSE, 0, 0);
                self.threads[thread].0[top].is_waiting = true;
                matches!(step, Step::Invoke(_)).then(|| self.begin(thread, child, piece, false));
                return true;
            }
            Step::Join(child) | Step::Invoke(child) => {
                let Some(&end) = self.done.get(&child) else {
                    let place = self.queued.iter().position(|(task, _)| *task == child);
                    let helped = place.map(|place| self.queued.swap_remove(place));
                    return helped.map(|(task, piece)| self.begin(thread, task, piece, false)).is_some();
                };
                self.threads[thread].2 += 55;
                self.log(thread, kind::JOINED, flag::COUNTED, child);
                self.threads[thread].0[top].is_waiting = false;
                self.work(thread, 0, vec![end]);
            }
            Step::Unfork(child) => self.log(thread, kind::UNFORK, 0, child),
            Step::Cancel(child) => self.log(thread, kind::COMPLETE, 0, child),
            Step::Call(child) => self.begin(thread, child, piece, true),
            Step::CountDown(completer, length) => {
                let arrived = self.arrived.entry(completer).or_default();
                arrived.push(piece);
                let all = Some(arrived.clone()).filter(|all| all.len() == program.counts[completer] as usize);
                self.log(
                    thread,
                    if all.is_some() { kind::GATHER } else { kind::ARRIVE },
                    0,
                    1_000_000 + completer,
                );
                if let Some(all) = all {
                    self.work(thread, length, all);
                }
            }
        }
        self.threads[thread].0[top].next += 1;
        true
    }

    /// Thread 0 invokes the roots one after the other. A pool whose workers all wait gets a spare.
    fn of(program: &Program, roots: &[usize], workers: usize, random: &mut Rng) -> Self {
        let mut run = Self { pieces: vec![(0, Vec::new())], ..Self::default() };
        run.threads.resize_with(1 + workers, Default::default);
        for root in roots {
            let start = run.piece(0, (0..run.pieces.len()).collect());
            run.log(0, kind::SPAWN, 0, *root);
            run.log(0, kind::RESUME, 0, 0);
            run.queued.push((*root, start));
            while !run.queued.is_empty() || run.threads.iter().any(|(stack, ..)| !stack.is_empty()) {
                let mut order: Vec<_> = (1..run.threads.len()).collect();
                random.shuffle(&mut order);
                if !order.into_iter().any(|thread| run.step(program, thread, random)) {
                    assert!(!run.queued.is_empty(), "the program is stuck");
                    run.threads.push(Default::default());
                }
            }
        }
        run
    }

    /// The log is cut into batches at random moments.
    fn model(&self, random: &mut Rng) -> Graph {
        let mut cuts: Vec<_> = (0..5).map(|_| random.u64(..=self.time)).chain([0, self.time + 1]).collect();
        cuts.sort_unstable();
        let mut graph = Graph { hook_cost: 0, ..Graph::default() };
        for (sequence, cut) in (0..).zip(cuts.windows(2)) {
            let within = |log: &Vec<Entry>| {
                log.iter().filter(|entry| (cut[0]..cut[1]).contains(&entry.time.0)).copied().collect()
            };
            let threads =
                (0..).zip(&self.threads).map(|(tid, (_, log, _))| (Tid(tid), within(log))).collect();
            graph.apply(&TaskLog {
                time: Nanos(0),
                pid: Default::default(),
                sequence,
                broken: false,
                threads,
            });
        }
        graph
    }

    fn work_and_span(&self) -> (u64, u64) {
        let mut longest: Vec<u64> = Vec::new();
        for (length, follows) in &self.pieces {
            longest.push(length + follows.iter().map(|piece| longest[*piece]).max().unwrap_or(0));
        }
        (self.pieces.iter().map(|(length, _)| length).sum(), longest.into_iter().max().unwrap())
    }
}

#[test]
fn work_and_span_equal_the_whole_graphs_on_any_schedule() {
    for seed in 0..400 {
        let (random, has_completers) = (&mut Rng::with_seed(seed), seed % 2 == 1);
        let mut program = Program { counts: vec![0; has_completers.into()], ..Program::default() };
        let roots: Vec<_> = (0..random.usize(1..4)).map(|_| program.task(random, 3, None)).collect();
        let mut results = Vec::new();
        for workers in [1, 2, 8] {
            let run = Run::of(&program, &roots, workers, random);
            let (graph, what) = (run.model(random), format!("seed {seed} on {workers}"));
            let (work, longest) = (graph.sums.types.iter().map(|sums| sums.cpu).sum(), graph.longest());
            assert_eq!((work, longest.run.length), run.work_and_span(), "{what}");
            assert_eq!(
                longest.run.parts().iter().map(|(_, part)| part).sum::<u64>(),
                longest.run.length,
                "{what}"
            );
            assert!(longest.forked.length <= longest.run.length && graph.fault().is_none(), "{what}");
            let forked_parts = longest.forked.parts().iter().map(|(_, part)| part).sum::<u64>();
            assert_eq!(forked_parts, longest.forked.length, "{what}");
            assert_eq!(graph.nodes, run.executions, "{what}");
            let of_roots = graph
                .root_sums()
                .values()
                .fold((0, 0), |sum, root| (sum.0 + root.work, sum.1 + root.span.length()));
            assert_eq!(
                (of_roots, graph.now, graph.roots.len()),
                ((work, longest.run.length), [0, 0], 0),
                "{what}"
            );
            results.push((work, longest.run.length));
        }
        assert!(results.iter().all(|result| *result == results[0]), "seed {seed}: {results:?}");
    }
}

fn log(sequence: u64, threads: &[&[(u64, u8, u8, u32)]]) -> TaskLog {
    let entry = |(time, kind, flags, key): &(u64, u8, u8, u32)| Entry {
        time: Nanos(*time),
        kind: *kind,
        flags: *flags,
        value: 2,
        key: *key,
    };
    let threads =
        (0..).zip(threads).map(|(tid, entries)| (Tid(tid), entries.iter().map(entry).collect())).collect();
    TaskLog { time: Nanos(0), pid: Default::default(), sequence, broken: false, threads }
}

#[test]
fn roots_that_overlap_run_in_parallel_and_the_others_add_up() {
    let submit = |time, key| [(time, kind::SPAWN, 0, key), (time, kind::RESUME, 0, 0)];
    let run = |start, end, key| [(start, kind::BEGIN, 0, key), (end, kind::END, flag::DONE, key)];
    let mut graph = Graph { hook_cost: 0, ..Graph::default() };
    // The second overlaps both others, but the third comes after the first.
    let submissions = [submit(1, 7), submit(2, 8), submit(200, 9)].concat();
    graph.apply(&log(0, &[&submissions, &[run(10, 110, 7), run(210, 310, 9)].concat(), &run(100, 250, 8)]));
    assert_eq!(graph.longest().run.length, 200);
    assert_eq!(graph.root_sums()[&2].span.length(), 200);
}

#[test]
fn tasks_that_share_a_key_are_told_apart_by_who_runs_and_joins_them() {
    let fork = |time| [(time, kind::SPAWN, flag::FORK, 5), (time, kind::RESUME, 0, 0)];
    let parent = |start, key, child_takes| {
        let wait = [
            (start + 10, kind::PAUSE, 0, 0),
            (start + 100, kind::BEGIN, 0, 5),
            (start + 100 + child_takes, kind::END, flag::DONE, 5),
        ];
        let end = [(1000, kind::JOINED, 0, 5), (1000 + u64::from(key), kind::END, flag::DONE, key)];
        [&[(start, kind::BEGIN, 0, key)][..], &fork(start + 10), &wait, &end].concat()
    };
    let mut graph = Graph { hook_cost: 0, ..Graph::default() };
    graph.apply(&log(0, &[&parent(1, 300, 20), &parent(2, 1, 200)]));
    assert_eq!((graph.longest().run.length, graph.guesses()), (10 + 20 + 300, 0));
}

#[test]
fn a_missing_batch_withholds_the_graph() {
    let mut graph = Graph::default();
    graph.apply(&log(0, &[]));
    assert_eq!(graph.fault(), None);
    graph.apply(&log(2, &[]));
    assert!(graph.fault().unwrap().contains("missing"));
}
