//! Tests the sampler on simulated machines, each with one of the ways in which real counters differ or fail.
//!
//! A machine runs in steps of 10 µs, and keeps its own account of each process's time and cycles.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use fjbpf_common::meter::{Meter, SinceTick};
use fjbpf_model::event::Counter::{self, CpuClock, Cycles, RefCycles};
use fjbpf_model::units::Nanos;

use super::pmu::{Events, Need, Pmu};
use super::{Audit, Sampler};

const STEP: u64 = 10_000;
const MS: u64 = 1_000_000;
const START: u64 = 1000 * MS;
const JIFFY: u64 = 4 * MS;
const REVIEW_EVERY: u64 = 250 * MS;
const NOMINAL: f64 = 2.0;

/// Each function takes a CPU and the milliseconds since the start.
#[derive(Clone, Copy)]
struct Model {
    /// Which of the two processes runs, if any.
    load: fn(u32, f64) -> Option<usize>,
    /// In cycles a nanosecond.
    speed: fn(u32, f64) -> f64,
    /// The hardware counter is ours, and not another user's.
    is_ours: fn(u32, f64) -> bool,
    interrupts: fn(u32, f64) -> bool,
    is_online: fn(u32, f64) -> bool,
    rate_limit: fn(f64) -> u32,
    /// The counters that work on each CPU. CPUs with different ones are of different kinds.
    counters: [&'static [Counter]; 2],
    /// The counter runs on while its CPU is idle.
    polls: bool,
}

/// As AMD's before Zen 4, with a process busy on each CPU.
const PLAIN: Model = Model {
    load: |cpu, _| Some(cpu as usize),
    speed: |_, _| NOMINAL,
    is_ours: |_, _| true,
    interrupts: |_, _| true,
    is_online: |_, _| true,
    rate_limit: |_| 100_000,
    counters: [&[Cycles]; 2],
    polls: false,
};

struct Open {
    events: Events,
    period: u64,
    /// Towards the next tick.
    progress: f64,
    cycles: f64,
    counted: u64,
    /// The jiffy, and how many ticks it has had.
    ticks: (u64, u32),
    is_dead: bool,
}

struct Machine {
    model: Model,
    time: u64,
    open: [Option<Open>; 2],
    meters: [Meter; 2],
    /// By process: its time and its cycles.
    used: [[f64; 2]; 2],
}

impl Machine {
    fn millis(&self) -> f64 {
        (self.time - START) as f64 / MS as f64
    }

    /// Gives the process that a tick found running, with the interval since the last.
    fn step(&mut self, cpu: u32) -> Option<(usize, SinceTick)> {
        let (model, at, index) = (self.model, self.millis(), cpu as usize);
        let is_online = (model.is_online)(cpu, at);
        let (running, speed) = ((model.load)(cpu, at).filter(|_| is_online), (model.speed)(cpu, at));
        self.meters[index].set_idle(running.is_none(), self.time - STEP);
        if let Some(used) = running.map(|process| &mut self.used[process]) {
            *used = [used[0] + STEP as f64, used[1] + speed * STEP as f64];
        }
        let open = self.open[index].as_mut()?;
        open.is_dead |= !is_online;
        let jiffy = self.time / JIFFY;
        if open.ticks.0 != jiffy {
            open.ticks = (jiffy, 0);
        }
        // As from Linux 6.16 on, the tick that reaches the limit stops the ticker.
        let is_throttled = open.ticks.1 >= (model.rate_limit)(at).div_ceil((1000 * MS / JIFFY) as u32);
        let is_timer = open.events.ticker == CpuClock;
        if open.is_dead {
            return None;
        }
        let counter = open
            .events
            .cycle_counter
            .filter(|it| model.counters[index].contains(it) && (model.is_ours)(cpu, at));
        let rate = counter
            .filter(|_| running.is_some() || model.polls)
            .map_or(0.0, |it| if it == Cycles { speed } else { NOMINAL });
        open.cycles += if is_throttled && !is_timer { 0.0 } else { rate * STEP as f64 };
        open.counted += counter.map_or(0, |_| STEP);
        if is_throttled {
            return None;
        }
        open.progress += STEP as f64 * if is_timer { 1.0 } else { rate };
        if open.progress < open.period as f64 {
            return None;
        }
        open.progress %= open.period as f64;
        let process = running.filter(|_| is_timer || (model.interrupts)(cpu, at))?;
        open.ticks.1 += 1;
        Some((process, self.meters[index].tick(self.time, open.cycles as u64, open.counted)))
    }
}

impl Pmu for Rc<RefCell<Machine>> {
    fn online_cpus(&self) -> Vec<u32> {
        let it = self.borrow();
        (0..2).filter(|cpu| (it.model.is_online)(*cpu, it.millis())).collect()
    }

    fn kind_of(&self, cpu: u32) -> u32 {
        self.borrow().model.counters[cpu as usize].len() as u32
    }

    fn probe(&self, counter: Counter, cpu: u32, need: Need) -> io::Result<()> {
        let it = self.borrow();
        let counts = it.model.counters[cpu as usize].contains(&counter);
        let works = counts && (need == Need::Counting || (it.model.interrupts)(cpu, it.millis()));
        works.then_some(()).ok_or(io::Error::other(if counts {
            "it never interrupts"
        } else {
            "it stays at zero"
        }))
    }

    fn open(&mut self, cpu: u32, events: Events, period: u64) -> io::Result<()> {
        let open =
            Open { events, period, progress: 0.0, cycles: 0.0, counted: 0, ticks: (0, 0), is_dead: false };
        self.borrow_mut().open[cpu as usize] = Some(open);
        Ok(())
    }

    fn close(&mut self, cpu: u32) {
        self.borrow_mut().open[cpu as usize] = None;
    }

    fn set_period(&mut self, period: u64) -> bool {
        self.borrow_mut().open.iter_mut().flatten().map(|open| open.period = period).count() > 0
    }

    fn is_alive(&self, cpu: u32) -> bool {
        self.borrow().open[cpu as usize].as_ref().is_some_and(|open| !open.is_dead)
    }

    fn meters(&self) -> Vec<Meter> {
        self.borrow().meters.into()
    }

    fn rate_limit(&self) -> u32 {
        (self.borrow().model.rate_limit)(self.borrow().millis())
    }
}

#[derive(Debug)]
struct Outcome {
    /// By process: its sampled time and cycles, each over the machine's own account.
    times: [f64; 2],
    cycles: [f64; 2],
    /// The share of all the sampled time whose cycles are labelled as estimated.
    estimated: f64,
    events: Events,
    warnings: String,
}

/// The figures are of the time from `counted_from` to the end, both in seconds.
fn run_for(model: Model, wanted: Option<Counter>, counted_from: u64, end: u64) -> anyhow::Result<Outcome> {
    let machine =
        Machine { model, time: START, open: [None, None], meters: bytemuck::zeroed(), used: [[0.0; 2]; 2] };
    let machine = Rc::new(RefCell::new(machine));
    let mut sampler = Sampler::new(machine.clone(), wanted, 499, (NOMINAL * 1e9) as u64)?;
    sampler.start()?;
    let (mut sampled, mut estimated, mut before) = ([[0.0; 2]; 2], 0.0, [[0.0; 2]; 2]);
    let mut audits = <[Audit; 2]>::default();
    for time in (START..START + end * 1000 * MS).step_by(STEP as usize).skip(1) {
        machine.borrow_mut().time = time;
        for cpu in 0..2 {
            let Some((process, interval)) = machine.borrow_mut().step(cpu) else { continue };
            let weight = sampler.weigh(cpu, Nanos(time), interval, 0);
            audits[process].add_sample(weight.cpu);
            sampled[process] =
                [sampled[process][0] + weight.cpu.0 as f64, sampled[process][1] + weight.cycles as f64];
            estimated += if weight.cycles_are_estimated { weight.cpu.0 as f64 } else { 0.0 };
        }
        if time.is_multiple_of(REVIEW_EVERY) {
            sampler.keep_to_budget(Nanos(time), Nanos(REVIEW_EVERY), 0);
            sampler.follow_cpus(Nanos(time));
            for (process, audit) in audits.iter_mut().enumerate() {
                let account = || Some(Nanos(machine.borrow().used[process][0] as u64));
                if let Some(discrepancy) = audit.check(Nanos(time), sampler.period(), account, || 0) {
                    sampler.heed(Some("the process"), discrepancy);
                }
            }
        }
        if time == START + counted_from * 1000 * MS {
            sampled = [[0.0; 2]; 2];
            estimated = 0.0;
            before = machine.borrow().used;
        }
    }
    let used = machine.borrow().used;
    let [times, cycles] =
        [0, 1].map(|figure| [0, 1].map(|it| sampled[it][figure] / (used[it][figure] - before[it][figure])));
    let estimated = estimated / (sampled[0][0] + sampled[1][0]);
    Ok(Outcome { times, cycles, estimated, events: sampler.events, warnings: sampler.warnings.join("\n") })
}

fn run(model: Model, wanted: Option<Counter>) -> Outcome {
    run_for(model, wanted, 0, 4).unwrap()
}

fn are_true(ratios: [f64; 2]) -> bool {
    ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.03)
}

#[test]
fn under_turbo_time_and_cycles_are_both_measured() {
    let turbo =
        Model { speed: |cpu, at| [[1.2, 3.6], [3.0, 0.8]][cpu as usize][at as usize / 700 % 2], ..PLAIN };
    for wanted in [None, Some(Cycles)] {
        let it = run(turbo, wanted);
        assert!(
            are_true(it.times) && are_true(it.cycles) && it.estimated < 0.01 && it.warnings.is_empty(),
            "{it:?}"
        );
    }
    assert_eq!(run(turbo, None).events, Events { ticker: CpuClock, cycle_counter: Some(Cycles) });
    assert_eq!(run(turbo, Some(CpuClock)).estimated, 1.0);
}

#[test]
fn idle_gaps_are_not_taken_for_work_and_cycles_between_them_are_called_estimates() {
    let bursts =
        Model { load: |cpu, at| (at % 1.37 < 0.45).then_some(cpu as usize), speed: |_, _| 3.1, ..PLAIN };
    for (polls, wanted) in [(false, None), (true, None), (false, Some(Cycles)), (true, Some(Cycles))] {
        let it = run(Model { polls, ..bursts }, wanted);
        assert!(are_true(it.times) && it.estimated > 0.9 && it.warnings.is_empty(), "{it:?}");
    }
    let long_bursts =
        Model { load: |cpu, at| (at % 211.0 < 70.0).then_some(cpu as usize), polls: true, ..bursts };
    let it = run(long_bursts, None);
    assert!(are_true(it.times) && are_true(it.cycles) && it.estimated < 0.05, "{it:?}");
}

#[test]
fn a_counter_that_is_shared_halves_nothing() {
    let shared = Model { is_ours: |_, at| at % 8.0 < 4.0, speed: |_, _| 3.0, ..PLAIN };
    for wanted in [None, Some(Cycles)] {
        let it = run(shared, wanted);
        assert!(are_true(it.times) && are_true(it.cycles) && it.estimated > 0.3, "{it:?}");
    }
    let taken = run(Model { is_ours: |_, _| false, ..PLAIN }, None);
    assert!(are_true(taken.times) && taken.estimated == 1.0, "{taken:?}");
}

#[test]
fn on_a_hybrid_machine_a_counter_must_work_on_each_kind_of_core() {
    for counters in [[&[RefCycles, Cycles][..], &[Cycles]], [&[Cycles], &[RefCycles, Cycles]]] {
        let hybrid = Model { counters, speed: |cpu, _| [4.0, 1.5][cpu as usize], ..PLAIN };
        let it = run(hybrid, None);
        assert!(
            it.events.cycle_counter == Some(Cycles) && are_true(it.times) && are_true(it.cycles),
            "{it:?}"
        );
        assert!(run_for(hybrid, Some(RefCycles), 0, 1).unwrap_err().to_string().contains("use -e cpu-clock"));
    }
}

#[test]
fn a_counter_that_never_interrupts_is_only_read_and_one_that_stops_is_given_up() {
    let mute = Model { interrupts: |_, _| false, ..PLAIN };
    let it = run(mute, None);
    assert!(are_true(it.times) && are_true(it.cycles) && it.warnings.is_empty(), "{it:?}");
    assert!(run_for(mute, Some(Cycles), 0, 1).unwrap_err().to_string().contains("never interrupts"));

    let it =
        run_for(Model { interrupts: |cpu, at| cpu == 0 || at < 300.0, ..PLAIN }, Some(Cycles), 1, 4).unwrap();
    assert!(are_true(it.times) && it.events.ticker == CpuClock, "{it:?}");
    assert!(it.warnings.contains("cycles has stopped ticking on CPU 1"), "{it:?}");
}

#[test]
fn a_process_whose_samples_part_from_the_kernels_account_brings_another_event() {
    // The counter ticks on each CPU, but never while the second process runs.
    let load = |_, at: f64| Some(usize::from(at % 41.0 < 20.0));
    let it =
        run_for(Model { load, is_ours: |_, at| at % 41.0 >= 20.0, ..PLAIN }, Some(Cycles), 3, 6).unwrap();
    assert!(are_true(it.times) && it.events.ticker == CpuClock, "{it:?}");
    assert!(
        it.warnings.contains("where the kernel accounts for") && it.warnings.contains("from now on"),
        "{it:?}"
    );
}

#[test]
fn times_stay_true_when_the_kernel_lowers_its_limit() {
    let limits: [fn(f64) -> u32; 2] = [|_| 250, |at| if at < 900.0 { 100_000 } else { 250 }];
    for (rate_limit, wanted) in limits.into_iter().flat_map(|it| [(it, None), (it, Some(Cycles))]) {
        let it = run_for(Model { rate_limit, ..PLAIN }, wanted, 0, 8).unwrap();
        assert!(
            are_true(it.times) && are_true(it.cycles) && it.warnings.contains("allows 250 samples a second"),
            "{it:?}"
        );
    }
}

#[test]
fn a_cpu_that_comes_back_or_is_added_is_sampled() {
    // For long, between two looks, and from the start.
    let absences: [fn(u32, f64) -> bool; 3] = [
        |cpu, at| cpu == 0 || !(300.0..1100.0).contains(&at),
        |cpu, at| cpu == 0 || !(1010.0..1020.0).contains(&at),
        |cpu, at| cpu == 0 || at > 1100.0,
    ];
    for (is_online, wanted) in absences.into_iter().flat_map(|it| [(it, None), (it, Some(Cycles))]) {
        let it = run_for(Model { is_online, ..PLAIN }, wanted, 2, 4).unwrap();
        assert!(are_true(it.times) && are_true(it.cycles), "{it:?}");
        assert!(
            it.warnings.starts_with("CPU 1 came online") && it.events.ticker == wanted.unwrap_or(CpuClock),
            "{it:?}"
        );
    }
}
