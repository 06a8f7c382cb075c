//! Tests the sampling program on the paths that a machine with no PMU would never take, driven by other perf events.

use std::hint::black_box;
use std::os::fd::OwnedFd;

use fjbpf_common::kernel::{Interest, Sample, trigger};
use fjbpf_common::meter::SinceTick;
use fjbpf_model::event::Counter;
use fjbpf_model::units::{Nanos, Pid};
use perf_event_open_sys::bindings as sys;
use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

use super::pmu::Pmu;
use crate::kernel::perf_event::{self, open_event};
use crate::kernel::perf_ring::Ring;
use crate::kernel::{Kernel, Sampling, Scope, now, thread_cpu};

const MARK: u64 = 0x5eed_f00d_cafe_d00d;
const BREAK_ON_WRITE: u32 = 2;
const BREAK_ON_EXECUTE: u32 = 4;

/// With this thread tied to the CPU that it is on, and its process watched.
fn watching_self() -> (Kernel, u32) {
    let (cpu, mut only) = (sched_getcpu(), CpuSet::new());
    only.set(cpu);
    sched_setaffinity(None, &only).unwrap();
    let sampling = Sampling {
        scope: Scope::Listed,
        counter: Some(Counter::CpuClock),
        frequency: 499,
        stacks_for: None,
        follows_allocators: false,
    };
    let mut kernel = Kernel::load(&sampling).unwrap();
    kernel.maps.watch(Pid(std::process::id()), Interest::SAMPLE, now()).unwrap();
    (kernel, cpu as u32)
}

/// This thread's, each with whether its stack holds [`MARK`].
fn samples(kernel: &mut Kernel) -> Vec<(Sample, bool)> {
    let (mut found, tid) = (Vec::new(), gettid().as_raw_pid().cast_unsigned());
    kernel.samples.drain(Nanos(u64::MAX), |sample, stack, _| {
        if sample.trigger == trigger::TICK && sample.who.tid == tid {
            found.push((*sample, stack.windows(8).any(|word| word == MARK.to_le_bytes())));
        }
    });
    found
}

/// The kernel's account of a CPU's idle time, in nanoseconds.
fn idle_time(cpu: u32) -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let line = stat.lines().find_map(|line| line.strip_prefix(&format!("cpu{cpu} "))).unwrap();
    // After the user, nice and system times come the idle time and the time waiting for I/O.
    line.split(' ').skip(3).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 1e7).sum()
}

/// A second cpu-clock stands in for the counter, as one of exactly 1 GHz.
#[test]
#[ignore = "needs root"]
fn the_program_reads_a_counter_and_the_busy_time_at_each_tick() {
    let (mut kernel, cpu) = watching_self();
    let open = |mut attributes| open_event(&mut attributes, -1, cpu.cast_signed(), 0).unwrap();
    let ticker = open(perf_event::sampling(Counter::CpuClock, 0, 2_000_000));
    kernel
        .sampler
        .pmu
        .install(cpu, ticker, Some(open(perf_event::attributes(Counter::CpuClock, 0))), true)
        .unwrap();
    let (start, idle_before) = (thread_cpu(), idle_time(cpu));
    for round in 1..=20 {
        while thread_cpu() - start < Nanos::millis(20 * round) {}
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let (used, samples) = (thread_cpu() - start, samples(&mut kernel));
    let idle = idle_time(cpu) - idle_before;
    let intervals: Vec<SinceTick> =
        samples.iter().map(|(sample, _)| bytemuck::cast(sample.payload)).collect();
    let sum = |part: fn(&SinceTick) -> u64| intervals.iter().map(part).sum::<u64>() as f64;
    let [elapsed, busy, cycles, counted] =
        [sum(|it| it.elapsed), sum(|it| it.busy), sum(|it| it.cycles), sum(|it| it.counted)];
    assert!(
        (cycles / elapsed - 1.0).abs() < 0.02 && (counted / elapsed - 1.0).abs() < 0.02,
        "{cycles} in {elapsed}"
    );
    assert!(busy > 0.9 * used.0 as f64, "{busy} of {elapsed}, where the thread used {used}");
    // The kernel counts in hundredths of a second. Idle time before another process's tick is in that tick's interval.
    let seen_idle = elapsed - busy;
    assert!(
        seen_idle > 0.5 * idle - 2e7 && seen_idle < idle + 3e7,
        "idle for {seen_idle}, and by the kernel for {idle}"
    );
    let rates = intervals.iter().map(|it| kernel.sampler.weigh(cpu, now(), *it, 0));
    let measured: Vec<_> =
        rates.filter(|it| !it.cycles_are_estimated).map(|it| it.cycles as f64 / it.cpu.0 as f64).collect();
    assert!(
        measured.len() > 100 && (measured.iter().sum::<f64>() / measured.len() as f64 - 1.0).abs() < 0.02
    );
}

/// On this thread. In the kernel it fires as an NMI does.
fn breakpoint(kind: u32, address: u64, sample_type: u64) -> OwnedFd {
    assert!(
        std::env::var_os("FJBPF_EMULATED").is_some(),
        "this can crash the machine; run `cargo xtask test-vm`"
    );
    let mut attributes =
        sys::perf_event_attr { type_: sys::PERF_TYPE_BREAKPOINT, bp_type: kind, ..Default::default() };
    attributes.bp_addr = address;
    attributes.bp_len = 8;
    // The stack pointer, if any register is asked for.
    attributes.sample_period = 1;
    attributes.sample_type = sample_type;
    attributes.sample_regs_intr = 1 << 7;
    attributes.set_disabled(1);
    open_event(&mut attributes, 0, -1, 0).unwrap()
}

fn kernel_function(name: &str) -> u64 {
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let line = symbols.lines().find(|line| line.split(' ').nth(2) == Some(name)).unwrap();
    u64::from_str_radix(&line[..16], 16).unwrap()
}

#[inline(never)]
fn call_getppid(times: usize) {
    let mark = [MARK];
    black_box(&mark);
    for _ in 0..times {
        let _ = rustix::process::getppid();
    }
    black_box(&mark);
}

#[test]
#[ignore = "needs a virtual machine"]
fn in_vm_an_nmi_takes_whole_stacks_and_none_while_the_registers_are_being_saved() {
    let ((mut kernel, cpu), function) = (watching_self(), kernel_function("__x64_sys_getppid"));
    kernel.sampler.pmu.install(cpu, breakpoint(BREAK_ON_EXECUTE, function, 0), None, false).unwrap();
    call_getppid(300);
    kernel.sampler.pmu.close(cpu);
    let taken = samples(&mut kernel);
    assert_eq!((taken.len(), kernel.dropped().samples), (300, 0));
    assert!(
        taken.iter().all(|(sample, has_mark)| *has_mark && sample.flags == 0 && sample.kernel[0] == function)
    );

    // The saved registers are at the top of the thread's kernel stack, which is aligned to its 16 KiB.
    let probe = breakpoint(BREAK_ON_EXECUTE, function, sys::PERF_SAMPLE_REGS_INTR.into());
    let mut ring = Ring::map(&probe, 4096).unwrap();
    perf_event::enable(&probe).unwrap();
    call_getppid(1);
    perf_event::disable(&probe).unwrap();
    // Each record ends with the stack pointer, which was all that was asked for.
    let top = u64::from_ne_bytes(*ring.take().last_chunk().unwrap()).next_multiple_of(16 << 10);
    let saved_rbx = top - 8 * (21 - 5);
    kernel.sampler.pmu.install(cpu, breakpoint(BREAK_ON_WRITE, saved_rbx, 0), None, false).unwrap();
    call_getppid(300);
    kernel.sampler.pmu.close(cpu);
    let taken = samples(&mut kernel);
    assert!(
        taken.len() >= 300 && taken.iter().all(|(sample, _)| sample.flags == Sample::KERNEL_ONLY),
        "{}",
        taken.len()
    );
}
