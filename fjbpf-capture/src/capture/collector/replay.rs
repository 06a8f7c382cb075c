//! Measures the CPU that each stage would need on a machine with 128 cores, for `cargo xtask bench crowd`.
//!
//! Real stacks and steals are taken from a JVM, which is then stopped. They are fed to the collector over and over
//! under new times, as many in each second as 128 busy cores send when every budget is used up.

use std::time::Duration;

use fjbpf_analysis::analysis::Analysis;
use fjbpf_common::arch::REGISTER_SP;
use fjbpf_common::kernel::{
    KernelEvent, SITE_STACKS, SWITCHES, Sample, Site, StateEnded, budget_divisor, state, trigger,
};
use fjbpf_model::recording::Writer;
use fjbpf_model::units::{Nanos, Pid};
use rustix::process::{Signal, kill_process};

use super::{Collector, POLL, TICK};
use crate::capture::encoder::Encoder;
use crate::capture::tracked::Taken;
use crate::capture::{Attach, Plan, Target};
use crate::kernel::{now, thread_cpu};
use crate::process::Handle;
use crate::symbols::Symbols;

const CORES: u32 = 128;
const HERTZ: u32 = 499;
/// What the agent lets each worker report in a second.
const STEALS: u64 = 1000;
const SECONDS: u64 = 10;

#[derive(Default)]
struct Tape {
    samples: Vec<(Sample, Vec<u8>)>,
    sleeps: Vec<(Sample, Vec<u8>)>,
    steals: Vec<KernelEvent>,
}

fn record(collector: &mut Collector) -> Tape {
    let mut tape = Tape::default();
    for round in 0..20 {
        let end = now() + TICK;
        while now() < end {
            std::thread::sleep(POLL);
            // The first rounds are for the hooks to go in, the collector to meet the threads, and the JIT to settle.
            if round < 8 {
                collector.poll_sources(now());
                collector.drain();
                continue;
            }
            let kernel_events = collector.kernel.maps.drain_kernel_events();
            tape.steals.extend(
                kernel_events.into_iter().filter(|kernel_event| kernel_event.kind == KernelEvent::STEAL),
            );
            collector.kernel.samples.drain(now(), |sample, stack, _| match sample.trigger {
                trigger::TICK => tape.samples.push((*sample, stack.to_vec())),
                trigger::SLEEP => tape.sleeps.push((*sample, stack.to_vec())),
                _ => {}
            });
        }
        collector.tick(now(), false);
    }
    tape
}

/// A run, the sleep that ends it with its stack, and the wait for a CPU after that.
fn switch(collector: &mut Collector, (sleep, stack): &(Sample, Vec<u8>), time: u64) {
    let interval = |kind, start: u64| {
        let site = Site { sp: sleep.registers[REGISTER_SP], task_types: sleep.task_types, fault: 0 };
        let payload = bytemuck::cast(StateEnded { start, state: kind as u32, waker: 0, site });
        KernelEvent { time: start + 1000, kind: KernelEvent::STATE_ENDED, cpu: 0, who: sleep.who, payload }
    };
    let intervals = [
        interval(state::ON_CPU, time),
        interval(state::SLEEPING, time + 1000),
        interval(state::RUNNABLE, time + 2000),
    ];
    collector
        .take_stack(
            Taken { sample: &Sample { time: time + 1000, ..*sleep }, bytes: stack, frozen: None },
            Nanos(u64::MAX),
        )
        .unwrap();
    for kernel_event in intervals.iter() {
        collector.take_event(kernel_event);
    }
}

#[test]
#[ignore = "a benchmark"]
fn replay_a_large_machine() {
    let pid =
        Pid(std::env::var("FJBPF_REPLAY_PID").expect("`cargo xtask bench crowd` sets it").parse().unwrap());
    let target = Target::Processes(vec![Handle::open(pid).unwrap()]);
    // The agent is loaded already. As the attach helper this program finds no test to run, and so succeeds.
    let plan = Plan {
        native_memory: false,
        target,
        duration: None,
        frequency: HERTZ,
        counter: None,
        attach: Attach::All,
        force_attach: false,
        force_ebpf: false,
        extras: Default::default(),
        agent: &[],
    };
    let (mut collector, session, _) = Collector::start(plan, Default::default()).unwrap();
    let tape = record(&mut collector);
    kill_process(rustix::process::Pid::from_raw(pid.0.cast_signed()).unwrap(), Signal::STOP).unwrap();
    collector.kernel.stop();
    assert!(!tape.samples.is_empty() && !tape.sleeps.is_empty() && !tape.steals.is_empty());

    let (mut encoder, mut writer) =
        (Encoder::new(session, Symbols::new(false)), Writer::new(std::io::sink()).unwrap());
    let mut analysis = Analysis::default();
    for event in encoder.encode(std::mem::take(&mut collector.capture.raw_events)) {
        analysis.apply(event);
    }
    analysis.reset();

    let cores = u64::from(CORES);
    let rates = [
        cores * u64::from(HERTZ),
        cores * (SWITCHES + SITE_STACKS) / u64::from(budget_divisor(CORES)),
        cores * STEALS,
    ];
    let (mut samples, mut sleeps, mut steals) =
        (tape.samples.iter().cycle(), tape.sleeps.iter().cycle(), tape.steals.iter().cycle());
    let (start, poll, mut used) = (now(), Nanos::from(POLL).0, [Nanos(0); 4]);
    let polls = Nanos::from(Duration::from_secs(1)).0 / poll;
    for step in 0..SECONDS * polls {
        let (time, mut before) = (start.0 + step * poll, thread_cpu());
        let mut charge =
            |stage: usize| used[stage] += thread_cpu() - std::mem::replace(&mut before, thread_cpu());
        let [ticks, switches, thefts] =
            rates.map(|rate| (rate * (step + 1) / polls - rate * step / polls) as usize);
        for (sample, stack) in samples.by_ref().take(ticks) {
            collector
                .take_stack(
                    Taken { sample: &Sample { time, ..*sample }, bytes: stack, frozen: None },
                    Nanos(u64::MAX),
                )
                .unwrap();
        }
        for sleep in sleeps.by_ref().take(switches) {
            switch(&mut collector, sleep, time);
        }
        for steal in steals.by_ref().take(thefts) {
            collector.take_event(&KernelEvent { time, ..*steal });
        }
        if (step + 1) * poll % TICK.0 == 0 {
            collector.report_sums(Nanos(time + poll - 1), false);
        }
        charge(0);
        let events = encoder.encode(std::mem::take(&mut collector.capture.raw_events));
        charge(1);
        for event in events.iter() {
            writer.write(event).unwrap();
        }
        charge(2);
        for event in events {
            analysis.apply(event);
        }
        charge(3);
    }
    let counted = analysis.summary(fjbpf_analysis::profile::Measure::Cpu).samples;
    assert!(counted.taken >= SECONDS * rates[0] && counted.complete * 100 >= counted.total * 99);
    let [collect, encode, write, add_up] = used.map(|time| time.seconds() / SECONDS as f64);
    let bytes = tape.samples.iter().map(|(_, stack)| stack.len()).sum::<usize>() / tape.samples.len();
    println!(
        "replay: a second has {rates:?} samples, switches and steals; a sample has {bytes} bytes of stack"
    );
    println!(
        "replay: cores to unwind {collect:.2}, name {encode:.2}, write {write:.2}, add up for top {add_up:.2}"
    );
}
