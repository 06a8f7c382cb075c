//! Tests what holds of the figures of any run, under any filter and in any time range.
//!
//! The runs are simulated: a JVM's threads take turns on a few CPUs, and are reported as a capture would report them.

use std::collections::BTreeMap;

use fastrand::Rng;
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Measure, Pattern, Query, Term};
use fjbpf_model::event::entry::{flag, kind};
use fjbpf_model::event::*;
use fjbpf_model::testing::frames;
use fjbpf_model::units::{Birth, Nanos, Pid, TaskTypeId, Tid};
use serde_json::Value;

use crate::report::sections::Section;
use crate::report::table::Cell;

const PID: Pid = Pid(40);
const START: Nanos = Nanos::millis(5000);
const STEP: Nanos = Nanos::millis(1);
const STEPS_A_TICK: u64 = 250;
const TYPES: [&str; 2] = ["Tile", "Sort"];
/// By the place of its type: at work, at a lock, and asleep. Then those outside any task.
const STACKS: [&str; 11] = [
    "c.ForkJoinTask.doExec *Tile.compute M.shade",
    "c.ForkJoinTask.doExec *Tile.compute !ObjectMonitor::enter",
    "c.ForkJoinTask.doExec *Tile.compute java.lang.Thread.sleep !JVM_Sleep",
    "c.ForkJoinTask.doExec *Sort.compute M.swap",
    "c.ForkJoinTask.doExec *Sort.compute M.swap !ObjectMonitor::enter",
    "c.ForkJoinTask.doExec *Sort.compute java.io.FileInputStream.read !read",
    "c.ForkJoinPool.awaitWork jdk.internal.misc.Unsafe.park !Parker::park",
    "M.main M.shade",
    "M.main java.lang.Thread.sleep !JVM_Sleep",
    "M.serve c.Semaphore.acquire java.lang.VirtualThread.park ![unmounted]",
    "M.serve M.swap java.lang.Thread.sleep java.lang.VirtualThread.parkNanos ![unmounted]",
];

struct Run {
    events: Vec<Event>,
    cpus: u64,
    length: Nanos,
    has_ebpf: bool,
    is_hooked: bool,
    is_exact: bool,
}

#[derive(Default)]
struct Simulated {
    /// The running task: its type's place, and its key.
    task: Option<(usize, u32)>,
    /// The stack that it sleeps at, and until when it goes on as it is.
    sleep: Option<u32>,
    until: Nanos,
    interval: Option<StateInterval>,
    times: ThreadTimes,
    cpu: Nanos,
    log: Vec<Entry>,
}

impl Simulated {
    fn note(&mut self, time: Nanos, kind: u8, flags: u8, (place, key): (usize, u32)) {
        let entry = Entry { time, kind, flags, value: place as u64 + 2, key };
        self.log.extend([Entry { kind: kind::CLOCK, flags: 0, value: self.cpu.0, ..entry }, entry]);
    }
}

impl Run {
    fn new(random: &mut Rng) -> Self {
        let (has_ebpf, is_hooked) = (random.u32(..5) > 0, random.u32(..5) > 0);
        let length = Nanos(STEP.0 * STEPS_A_TICK * random.u64(1..6));
        let is_exact = is_hooked && random.bool();
        let mut run =
            Self { events: Vec::new(), cpus: random.u64(1..4), length, has_ebpf, is_hooked, is_exact };
        let workers = random.u32(1..5);
        run.declare(workers);
        run.simulate(workers, random);
        run
    }

    /// Thread 0 is the main one.
    fn declare(&mut self, workers: u32) {
        let session = Session {
            start: START,
            counter: Counter::CpuClock,
            frequency: 1000,
            nominal_hertz: 1_000_000_000,
            whole_run: true,
            without_ebpf: !self.has_ebpf,
            cycle_counter: None,
        };
        let probes = Probes { safepoints: self.has_ebpf, collections: self.has_ebpf, ..Probes::default() };
        let (jvm_version, hooked, logs_tasks) = (Some("21".into()), self.is_hooked, self.is_exact);
        self.events.push(Event::Begin(Begin { session, time: START, wall_clock: Nanos(0), utc_offset: 0 }));
        self.events.push(Event::Process(Process {
            pid: PID,
            jvm_version,
            hooked,
            logs_tasks,
            probes,
            ..Process::default()
        }));
        for number in 0..=workers {
            let pool = (number > 0).then(|| Pool { id: 1, name: "pool".into(), parallelism: Some(workers) });
            let name = if number > 0 { format!("worker-{number}") } else { "main".into() };
            self.events.push(Event::Thread(Thread {
                executor: None,
                pid: PID,
                tid: Tid(number),
                birth: Birth(1),
                name,
                pool,
            }));
        }
        for (id, name) in (2..).zip(TYPES).filter(|_| self.is_hooked) {
            self.events.push(Event::TaskType(TaskType {
                pid: PID,
                id: TaskTypeId(id),
                name: name.into(),
                body: Some(name.into()),
            }));
        }
        let mut count = 0;
        for stack in STACKS {
            for (depth, frame) in frames(stack).into_iter().enumerate() {
                let callers = (depth > 0).then(|| StackId(count - 1));
                self.events
                    .extend([Event::Frame(frame), Event::Stack(Stack { callers, frame: FrameId(count) })]);
                count += 1;
            }
        }
    }

    fn context(&self, stack: u32, task: Option<(usize, u32)>) -> Context {
        let frames: usize = STACKS[..=stack as usize].iter().map(|it| it.split(' ').count()).sum();
        let executing = task.filter(|_| self.is_hooked).map(|(place, _)| TaskTypeId(place as u32 + 2));
        Context { stack: StackId(frames as u32 - 1), executing, unforked: None, origin: None }
    }

    fn simulate(&mut self, workers: u32, random: &mut Rng) {
        let mut threads: Vec<_> = (0..=workers).map(|_| Simulated::default()).collect();
        let (longest, mut keys, mut counts) =
            (*random.choice(&[5, 60, 700]).unwrap(), 0, [Counts::default(); 2]);
        for step in 0..self.length.0 / STEP.0 {
            let (time, mut free) = (START + Nanos(step * STEP.0), self.cpus);
            for number in (0..=workers).map(|number| (number + (step / 7) as u32) % (workers + 1)) {
                let (it, tid) = (&mut threads[number as usize], Tid(number));
                if time >= it.until {
                    if let Some(task) = it.task.take_if(|_| random.bool()) {
                        it.note(
                            time + Nanos(1),
                            kind::END,
                            if task.1 % 5 == 0 { 3 } else { flag::DONE },
                            task,
                        );
                    }
                    if number > 0 && it.task.is_none() && random.u32(..4) > 0 {
                        keys += 1;
                        let task = *it.task.insert((random.usize(..2), keys));
                        it.note(time + Nanos(2), kind::BEGIN, 0, task);
                        counts[task.0].executed += 1;
                        counts[task.0].stolen += u64::from(random.bool());
                    }
                    it.sleep = match it.task {
                        Some((place, _)) => [None, None, Some(1), Some(2)][random.usize(..4)]
                            .map(|way| 3 * place as u32 + way),
                        None if number > 0 => Some(6),
                        None => random.bool().then_some(8),
                    };
                    it.until = time + Nanos(STEP.0 * random.u64(1..longest));
                }
                let state = match it.sleep {
                    Some(stack) => State::Asleep(self.context(stack, it.task)),
                    None if free == 0 => State::Runnable,
                    None => State::OnCpu,
                };
                if state == State::OnCpu {
                    free -= 1;
                    it.cpu += STEP;
                    it.times.on_cpu += STEP;
                    let context = self.context(it.task.map_or(7, |(place, _)| 3 * place as u32), it.task);
                    let (time, cpu, cycles, stride) = (time + STEP, STEP, STEP.0, Some(1));
                    let sample = Sample {
                        time,
                        tid,
                        context,
                        complete: true,
                        cpu,
                        cycles,
                        stride,
                        cycles_are_estimated: true,
                        repeats: false,
                        is_contended: false,
                    };
                    self.events.push(Event::Sample(sample));
                }
                it.times.runnable += if state == State::Runnable { STEP } else { Nanos(0) };
                let ended = it.interval.take_if(|interval| interval.state != state);
                self.report_interval(ended);
                it.interval
                    .get_or_insert(StateInterval {
                        tid,
                        start: time,
                        end: time,
                        state,
                        count: 1,
                        aggregated: None,
                        ends_unwoken: false,
                        waker: None,
                    })
                    .end = time + STEP;
            }
            if (step + 1) % STEPS_A_TICK == 0 {
                self.tick(time + STEP, &mut threads, std::mem::take(&mut counts), random);
            }
        }
    }

    fn report_interval(&mut self, interval: Option<StateInterval>) {
        self.events
            .extend(interval.filter(|it| self.has_ebpf && it.end > it.start).map(Event::StateInterval));
    }

    fn tick(&mut self, time: Nanos, threads: &mut [Simulated], counts: [Counts; 2], random: &mut Rng) {
        let (period, pid) = (Nanos(STEP.0 * STEPS_A_TICK), PID);
        if time == START + self.length {
            for it in threads.iter_mut() {
                if let Some(task) = it.task {
                    it.note(time, kind::END, flag::DONE, task);
                }
            }
        }
        let logs =
            (0..).zip(threads.iter_mut()).map(|(tid, it)| (Tid(tid), it.log.drain(..).collect())).collect();
        let log =
            TaskLog { time, pid, sequence: (time - START).0 / period.0 - 1, broken: false, threads: logs };
        self.events.extend(self.is_exact.then_some(Event::TaskLog(log)));
        for (tid, it) in (0..).map(Tid).zip(threads) {
            let times = ThreadTimes { time, tid, ..std::mem::take(&mut it.times) };
            self.events.extend(self.has_ebpf.then_some(Event::ThreadTimes(times)));
            self.report_interval(it.interval);
            for interval in it.interval.iter_mut() {
                (interval.start, interval.count) = (time, 0);
            }
        }
        if self.is_hooked {
            for (task_type, counts) in (2..).map(TaskTypeId).zip(counts) {
                self.events.push(Event::TaskCounts(TaskCounts { time, pid, task_type, counts }));
                self.events.push(Event::Takes(Takes {
                    time,
                    thief: Tid(1),
                    victim: Some(Tid(1)),
                    count: counts.stolen,
                }));
            }
            self.events.push(Event::HookedTime(HookedTime {
                time,
                pid,
                counted: period,
                recompiling: Nanos(0),
            }));
        }
        if self.has_ebpf {
            let (start, length) = (time - period, Nanos(random.u64(2..period.0)));
            let (stack, waited) =
                (self.context(random.u32(9..11), None).stack, Nanos(random.u64(..50 * period.0)));
            self.events.push(Event::VirtualWait(VirtualWait {
                pid,
                start,
                end: time,
                stack,
                time: waited,
                grain: STEP,
            }));
            for _ in 0..random.u32(..4) {
                let mut stack = |among: &[u32]| self.context(among[random.usize(..among.len())], None).stack;
                let [awaited_at, waiter, held_at] = [&[1, 4][..], &[1, 4], &[0, 2, 3, 8]].map(&mut stack);
                let lock = Lock { pid, class: ["A", "B"][random.usize(..2)].into(), awaited_at };
                let holder = [Holder::Nobody, Holder::NotFound, Holder::Running, Holder::At(held_at)]
                    [random.usize(..4)];
                let (time, weight) = (start + length, Nanos(random.u64(..period.0)));
                self.events.push(Event::LockWaiter(LockWaiter {
                    time,
                    lock: lock.clone(),
                    stack: waiter,
                    weight,
                    holder,
                }));
                self.events.extend(random.bool().then_some(Event::RunningHolder(RunningHolder {
                    time,
                    lock,
                    stack: held_at,
                    weight,
                })));
            }
            let stop = Activity {
                tid: Tid(0),
                kind: ActivityKind::Safepoint,
                name: String::new(),
                start,
                end: start + length,
                nested: Nanos(length.0 / 2),
                earlier: None,
            };
            let name = "G1CollectFull".into();
            let pause = Activity {
                kind: ActivityKind::Operation,
                name,
                start: stop.end - stop.nested,
                nested: Nanos(0),
                ..stop.clone()
            };
            self.events.extend([pause, stop].map(Event::Activity));
        }
        self.events.push(Event::Tick(Tick { time, samples_lost: random.u64(..9), ..Tick::default() }));
    }

    fn read(&self, query: Query, measure: Measure) -> Summary {
        let mut analysis = Analysis::new(query);
        for event in &self.events {
            analysis.apply(event.clone());
        }
        analysis.summary(measure)
    }

    /// Some are on a tick, and most between two.
    fn moment(&self, random: &mut Rng) -> Nanos {
        let grain = STEP.0 * if random.u32(..4) == 0 { STEPS_A_TICK } else { 1 };
        Nanos(random.u64(..=self.length.0 / grain) * grain)
    }

    fn query(&self, random: &mut Rng) -> Query {
        let mut globs = |all: [&str; 3]| {
            all.into_iter().filter(|_| random.u32(..9) == 0).map(String::from).collect::<Vec<_>>()
        };
        let (include, exclude) =
            (globs(["M.shade", "**.compute", "nosuch"]), globs(["M.swap", "java/lang/**", "nosuch"]));
        let (tasks, threads) = (globs(["Tile", "S*", "nosuch"]), globs(["worker-1", "main", "nosuch"]));
        let [one, other] = [(); 2].map(|()| self.moment(random));
        let (from, to) = if one == other || random.bool() {
            (Nanos(0), None)
        } else {
            (one.min(other), Some(one.max(other)))
        };
        Query { threads, from, to, ..Query::default() }
            .and(Term::With(Pattern::globs(&include)))
            .and(Term::Without(Pattern::globs(&exclude)))
            .and(Term::Tasks(Pattern::globs(&tasks)))
    }
}

fn for_each_run(check: impl Fn(&Run, &mut Rng)) {
    for seed in 0..200 {
        // It is shown only if the test fails.
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        check(&Run::new(random), random);
    }
}

#[test]
fn property_no_share_is_above_the_cpus_and_no_part_above_its_whole() {
    for_each_run(|run, random| {
        for _ in 0..4 {
            let it = run.read(
                run.query(random),
                *random.choice(&[Measure::Cpu, Measure::OffCpu, Measure::Wall]).unwrap(),
            );
            let (length, jvm) = (it.duration_ns, &it.jvms[0]);
            let capacity = Nanos(length.0 * run.cpus);
            assert!(
                it.cpu() <= capacity
                    && jvm.cpu.application_ns + jvm.cpu.kernel_ns.unwrap_or_default() <= capacity
            );
            for table in Section::all().map(|section| section.table(&it)) {
                let mut cells = table.rows.iter().flat_map(|row| &row.cells);
                assert!(
                    cells.all(|cell| !matches!(cell, Cell::Share(share) if *share > 1.0)),
                    "{}",
                    table.title
                );
            }
            let shares = Section::Tasks.table(&it).rows.into_iter().map(|row| row.cells[0].value().max(0.0));
            assert!(shares.sum::<f64>() < 1.0 + 1e-9);
            let whole: u64 = it.methods.iter().map(|method| method.cost.amounts()[0]).sum();
            assert!(
                it.methods
                    .iter()
                    .map(|method| method.cost.amounts())
                    .all(|[own, total]| own <= total && total <= whole)
            );
            let in_tasks =
                it.blocking.iter().flatten().filter(|wait| wait.task.is_some()).map(|wait| wait.time_ns);
            assert_eq!(in_tasks.sum::<Nanos>(), it.tasks.iter().filter_map(|task| task.blocked_ns).sum());
            assert!(
                it.tasks.iter().all(|task| task.stolen <= task.count && task.uncertain_ns <= task.cpu_ns)
            );
            assert!(
                it.pools
                    .iter()
                    .flat_map(|pool| &pool.workers)
                    .all(|worker| worker.observed_ns <= Some(length))
            );
            for group in it.threads.iter().filter(|group| !group.is_virtual) {
                let waited = group.runnable_ns.unwrap_or_default() + group.blocked_ns.unwrap_or_default();
                assert!(group.count.is_none_or(|count| group.cpu_ns + waited <= Nanos(count * length.0)));
            }
            for wait in it.blocking.iter().flatten().filter(|wait| wait.max_ns.is_some()) {
                assert!([wait.p50_ns, wait.p99_ns, wait.max_ns, Some(wait.time_ns)].is_sorted());
            }
            assert!(it.longest_waits.iter().flatten().all(|wait| wait.start_ns + wait.time_ns <= length));
            // Each row is rounded to a nanosecond.
            let at_locks = it
                .blocking
                .iter()
                .flatten()
                .filter(|wait| wait.wait.kind.can_be_held())
                .map(|wait| wait.time_ns.0);
            let locks = || it.locks.iter().flatten().filter(|lock| lock.kind.can_be_held());
            assert!(at_locks.sum::<u64>().abs_diff(locks().map(|lock| lock.wait_ns.0).sum()) < 10);
            for lock in locks().filter(|lock| lock.holders.is_some()) {
                let parts = lock
                    .holders
                    .iter()
                    .flatten()
                    .map(|it| it.time_ns)
                    .chain(lock.free_ns)
                    .chain(lock.unexplained_ns);
                assert!(parts.sum::<Nanos>().0.abs_diff(lock.wait_ns.0) < 10);
            }
            if let Some(stops) = &jvm.safepoints {
                assert!(stops.max_reaching_ns <= stops.reaching_ns && stops.reaching_ns <= stops.total_ns);
                assert!(jvm.gc_pause_ns <= Some(stops.total_ns) && stops.total_ns <= length);
            }
            assert!(it.findings.iter().flatten().all(|finding| (0.0..=1.0).contains(&finding.weight)));
            let Some(graph) = &jvm.graph else { continue };
            assert!(graph.forked_span_ns <= graph.span_ns && graph.span_ns <= graph.work_ns.min(length));
            assert!(graph.roots.iter().all(|root| root.span_ns <= graph.span_ns.min(root.work_ns)));
            assert!(graph.serial_ns <= it.cpu() && graph.exceptions <= graph.executions);
            for point in graph.speedup.iter().chain(&graph.program_speedup) {
                assert!([1.0, point.low, point.likely, point.high, point.cores.into()].is_sorted());
            }
        }
    });
}

/// Every figure that is a sum over time, by a name of its own.
fn sums(summary: &Summary) -> BTreeMap<String, u64> {
    let lists = [
        ("/tasks", "type", "cpu_ns count stolen blocked_ns failed"),
        ("/methods", "name", "self_ns total_ns"),
        ("/blocking", "stack", "time_ns count"),
        ("/threads", "virtual", "cpu_ns runnable_ns blocked_ns"),
        ("/pools", "name", "steals"),
        ("/pools/0/workers", "name", "on_cpu_ns runnable_ns blocked_ns idle_ns"),
        (
            "/jvms",
            "pid",
            "counted_ns gc_pause_ns safepoints/total_ns safepoints/count graph/work_ns graph/serial_ns",
        ),
    ];
    let (json, mut sums) = (serde_json::to_value(summary).unwrap(), BTreeMap::new());
    for (list, name, keys) in lists {
        for row in json.pointer(list).and_then(Value::as_array).into_iter().flatten() {
            let figure = |key| {
                Some((format!("{list} {} {key}", row[name]), row.pointer(&format!("/{key}"))?.as_u64()?))
            };
            for (name, figure) in keys.split(' ').filter_map(figure) {
                *sums.entry(name).or_default() += figure;
            }
        }
    }
    sums.extend(
        [
            ("length", summary.duration_ns.0),
            ("samples", summary.samples.total),
            ("lost", summary.samples.lost),
        ]
        .map(|(name, it)| (name.into(), it)),
    );
    sums.retain(|_, sum| *sum > 0);
    sums
}

#[test]
fn property_ranges_add_up_to_the_run() {
    for_each_run(|run, random| {
        let mut cuts: Vec<_> = (0..3).map(|_| run.moment(random)).chain([Nanos(0), run.length]).collect();
        cuts.sort();
        cuts.dedup();
        let query = Query { from: Nanos(0), to: None, ..run.query(random) };
        let mut together = BTreeMap::new();
        for range in cuts.windows(2) {
            let part = run.read(Query { from: range[0], to: Some(range[1]), ..query.clone() }, Measure::Cpu);
            for (name, sum) in sums(&part) {
                *together.entry(name).or_default() += sum;
            }
        }
        let mut whole = sums(&run.read(query, Measure::Cpu));
        // The log tells which executions began in a range, and the estimate of those stolen is held to that number.
        for (name, stolen) in whole.extract_if(.., |name, _| run.is_exact && name.ends_with(" stolen")) {
            assert!(together.remove(&name) <= Some(stolen));
        }
        assert_eq!(together, whole);
    });
}

#[test]
fn property_a_filter_leaves_the_figures_of_a_whole_process_whole() {
    for_each_run(|run, random| {
        let query = run.query(random);
        let [filtered, whole] = [query.clone(), Query { from: query.from, to: query.to, ..Query::default() }]
            .map(|query| {
                let json = serde_json::to_value(run.read(query, Measure::Cpu)).unwrap();
                ["/jvms/0/cpu", "/jvms/0/elapsed_ns", "/pools/0/most_workers", "/pools/0/steals"]
                    .map(|key| json.pointer(key).cloned())
            });
        assert_eq!(filtered, whole);
    });
}

#[test]
fn property_what_was_not_measured_is_missing_and_not_zero() {
    for_each_run(|run, random| {
        let it = run.read(run.query(random), Measure::Cpu);
        let (jvm, pool) = (&it.jvms[0], &it.pools[0]);
        for task in &it.tasks {
            assert_eq!(
                [task.count.is_some(), task.blocked_ns.is_some()],
                [run.is_hooked && task.count.is_some(), run.has_ebpf]
            );
            assert!(
                task.mean_ns.is_none_or(|mean| mean > Nanos(0) || task.sizes.is_some())
                    && task.alloc_bytes.is_none()
            );
            assert!(run.is_exact || (task.failed, task.direct, task.p50_ns) == (None, None, None));
        }
        let of_the_kernel = [
            it.blocking.is_some(),
            jvm.gc_pause_ns.is_some(),
            jvm.safepoints.is_some(),
            pool.most_workers.is_some(),
        ];
        assert_eq!(of_the_kernel, [run.has_ebpf; 4]);
        assert!(pool.workers.iter().all(|worker| run.has_ebpf || worker.on_cpu_ns.is_none()));
        assert!(pool.steals.is_some() == run.is_hooked && pool.queues.is_none() && jvm.timeline.is_none());
        assert!(jvm.graph.as_ref().is_none_or(|graph| run.has_ebpf || graph.lock_wait_ns.is_none()));
        assert_eq!(it.cycles_source, Some("estimated"));
    });
}
