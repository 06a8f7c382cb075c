//! Simulates a run: a JVM's threads take turns on a few CPUs, and are reported as a capture would report them.

use fastrand::Rng;
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Measure, Pattern, Query, Term};
use fjbpf_model::event::entry::{flag, kind};
use fjbpf_model::event::*;
use fjbpf_model::testing::frames;
use fjbpf_model::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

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

pub struct Run {
    events: Vec<Event>,
    pub cpus: u64,
    pub length: Nanos,
    pub has_ebpf: bool,
    pub is_hooked: bool,
    pub is_exact: bool,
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
    pub fn new(random: &mut Rng) -> Self {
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
                        rereads_end: false,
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

    pub fn read(&self, query: Query, measure: Measure) -> Summary {
        let mut analysis = Analysis::new(query);
        for event in &self.events {
            analysis.apply(event.clone());
        }
        analysis.summary(measure)
    }

    /// Some are on a tick, and most between two.
    pub fn moment(&self, random: &mut Rng) -> Nanos {
        let grain = STEP.0 * if random.u32(..4) == 0 { STEPS_A_TICK } else { 1 };
        Nanos(random.u64(..=self.length.0 / grain) * grain)
    }

    pub fn query(&self, random: &mut Rng) -> Query {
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
