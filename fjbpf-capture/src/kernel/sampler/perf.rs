//! Drives the real machine's counters, through perf events.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::{fs, io};

use fjbpf_common::meter::Meter;
use fjbpf_model::event::Counter;
use fjbpf_model::units::Nanos;
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::pmu::{Events, Need, Pmu};
use crate::kernel::maps::SamplerMaps;
use crate::kernel::perf_event::{self, open_event};
use crate::kernel::perf_ring::Ring;
use crate::kernel::{cpus, thread_cpu};

pub const RATE_LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
const PMUS: &str = "/sys/bus/event_source/devices";
/// A probe's counter should overflow in under a millisecond, and is given this long.
const PROBE_PERIOD: u64 = 1_000_000;
const PROBE_FOR: Nanos = Nanos::millis(20);

#[derive(Default)]
pub struct Perf {
    /// The sampling program and its maps. Without them nothing is opened here, and only probes work.
    program: Option<(OwnedFd, SamplerMaps)>,
    /// By CPU: the ticker, and a counter that is apart from it.
    events: FxHashMap<u32, (OwnedFd, Option<OwnedFd>)>,
}

impl Perf {
    pub fn new(program: OwnedFd, maps: SamplerMaps) -> Self {
        Self { program: Some((program, maps)), events: FxHashMap::default() }
    }

    /// Has the program run on each tick of `ticker`, and read `counter` or else the ticker, if `reads_cycles`.
    pub(super) fn install(
        &mut self,
        cpu: u32,
        ticker: OwnedFd,
        counter: Option<OwnedFd>,
        reads_cycles: bool,
    ) -> io::Result<()> {
        let Some((program, maps)) = &mut self.program else { return Ok(()) };
        perf_event::set_program(&ticker, program.as_fd())?;
        if reads_cycles {
            maps.set_cycle_counter(cpu, counter.as_ref().unwrap_or(&ticker).as_raw_fd())?;
        }
        perf_event::enable(&ticker)?;
        self.events.insert(cpu, (ticker, counter));
        Ok(())
    }
}

impl Pmu for Perf {
    fn online_cpus(&self) -> Vec<u32> {
        cpus::online().unwrap_or_default()
    }

    /// A hybrid machine has a PMU for each kind of core, as `cpu_core` and `cpu_atom`, each with a list of its CPUs.
    fn kind_of(&self, cpu: u32) -> u32 {
        let pmus = fs::read_dir(PMUS).into_iter().flatten().flatten();
        let mut of_cores =
            pmus.filter(|pmu| pmu.file_name().to_string_lossy().starts_with("cpu_")).map(|pmu| pmu.path());
        let pmu = of_cores.find(|pmu| cpus::listed_in(&pmu.join("cpus")).is_ok_and(|its| its.contains(&cpu)));
        pmu.and_then(|pmu| fs::read_to_string(pmu.join("type")).ok()?.trim().parse().ok()).unwrap_or(0)
    }

    fn probe(&self, counter: Counter, cpu: u32, need: Need) -> io::Result<()> {
        let mut attributes = perf_event::attributes(counter, self.kind_of(cpu));
        attributes.set_exclude_kernel(1);
        attributes.sample_period = if need == Need::Interrupts { PROBE_PERIOD } else { 0 };
        let try_out = move || {
            let event = open_event(&mut attributes, 0, -1, 0)?;
            let mut only = CpuSet::new();
            only.set(cpu as usize % CpuSet::MAX_CPU);
            // fjbpf may be kept off that CPU. If the counter is no good there, the run will show it.
            if counter == Counter::CpuClock && need == Need::Counting
                || sched_setaffinity(None, &only).is_err()
            {
                return Ok(());
            }
            let (mut ring, start) =
                ((need == Need::Interrupts).then(|| Ring::map(&event, 4096)).transpose()?, thread_cpu());
            while thread_cpu() - start < PROBE_FOR {
                for step in 0..20_000 {
                    std::hint::black_box(step);
                }
                if ring.as_mut().map_or(perf_event::read(&event)? != [0], |ring| !ring.take().is_empty()) {
                    return Ok(());
                }
            }
            Err(io::Error::other(if perf_event::read(&event)? == [0] {
                "it stays at zero"
            } else {
                "it never interrupts"
            }))
        };
        // On a thread of its own, which can be tied to the CPU.
        std::thread::scope(|scope| scope.spawn(try_out).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn open(&mut self, cpu: u32, Events { ticker, cycle_counter }: Events, period: u64) -> io::Result<()> {
        self.close(cpu);
        if self.program.is_none() {
            return Ok(());
        }
        let kind = if cycle_counter.is_some() { self.kind_of(cpu) } else { 0 };
        let open = |mut attributes| open_event(&mut attributes, -1, cpu.cast_signed(), 0);
        let mut sampling = perf_event::sampling(ticker, kind, period);
        sampling.read_format = sys::PERF_FORMAT_TOTAL_TIME_ENABLED.into();
        // If this one cannot be had, the CPU's cycles are estimated.
        let apart = cycle_counter
            .filter(|it| *it != ticker)
            .and_then(|it| open(perf_event::attributes(it, kind)).ok());
        let reads_cycles = apart.is_some() || cycle_counter == Some(ticker);
        self.install(cpu, open(sampling)?, apart, reads_cycles)
    }

    fn close(&mut self, cpu: u32) {
        // The map holds on to an event, which would go on ticking.
        if let Some((ticker, counter)) = self.events.remove(&cpu) {
            for event in [Some(ticker), counter].iter().flatten() {
                let _ = perf_event::disable(event);
            }
        }
    }

    fn set_period(&mut self, period: u64) -> bool {
        self.events.values().filter(|(ticker, _)| perf_event::set_period(ticker, period).is_ok()).count() > 0
    }

    fn is_alive(&self, cpu: u32) -> bool {
        let enabled_for = || perf_event::read(&self.events.get(&cpu)?.0).ok().map(|[_, time]| time);
        let first = enabled_for();
        first.is_some() && enabled_for() > first
    }

    fn meters(&self) -> Vec<Meter> {
        self.program.as_ref().map(|(_, maps)| maps.meters()).unwrap_or_default()
    }

    fn rate_limit(&self) -> u32 {
        fs::read_to_string(RATE_LIMIT).ok().and_then(|limit| limit.trim().parse().ok()).unwrap_or(u32::MAX)
    }
}
