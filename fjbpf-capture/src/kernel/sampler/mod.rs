//! Keeps every CPU ticking at the rate that is due, and tells what each tick is worth.
//!
//! By default a timer makes the ticks, and a hardware counter is only read at each. That needs no NMI, so the kernel
//! changes no setting, and times do not depend on the counter at all.

mod audit;
mod budget;
#[cfg(test)]
mod on_hardware;
mod perf;
mod pmu;
#[cfg(test)]
mod simulated;
mod weigher;

use std::collections::BTreeMap;
use std::io;

use anyhow::{Result, anyhow};
pub use audit::{Audit, Discrepancy};
use budget::Budget;
use fjbpf_common::meter::SinceTick;
use fjbpf_model::event::Counter;
use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;
pub use perf::Perf;
pub use pmu::Events;
use pmu::{Need, Pmu};
use weigher::Weigher;
pub use weigher::Weight;

use super::refusals;

/// A CPU that has been busy for this long and this many periods with no tick has stopped ticking.
const SILENT_AFTER: (Nanos, f64) = (Nanos::millis(100), 32.0);
/// A limit this low may be one tick for each jiffy, and then newer kernels throttle at every tick.
const ONE_A_JIFFY: u32 = 1000;
const TIMER_ALONE: Events = Events { ticker: Counter::CpuClock, cycle_counter: None };

pub struct Sampler<P = Perf> {
    pmu: P,
    pub events: Events,
    frequency: u32,
    pub nominal_hertz: u64,
    weigher: Weigher,
    budget: Budget,
    /// The CPUs that are sampled, each with its last tick and its busy time when that was first seen. `None` until the
    /// start and after the stop.
    cpus: Option<BTreeMap<u32, (u64, u64)>>,
    /// What the user should be told.
    pub warnings: Vec<String>,
}

/// Tries a counter on one CPU of each kind.
fn probe(pmu: &impl Pmu, counter: Counter, need: Need) -> io::Result<()> {
    let kinds: BTreeMap<_, _> = pmu.online_cpus().into_iter().map(|cpu| (pmu.kind_of(cpu), cpu)).collect();
    kinds.into_values().try_for_each(|cpu| pmu.probe(counter, cpu, need))
}

fn default_events(pmu: &impl Pmu) -> Events {
    let mut hardware = [Counter::RefCycles, Counter::Cycles].into_iter();
    Events { cycle_counter: hardware.find(|it| probe(pmu, *it, Need::Counting).is_ok()), ..TIMER_ALONE }
}

/// The kernel counts ticks against its limit jiffy by jiffy, so they must stay well below it.
fn least_stride(frequency: u32, rate_limit: u32) -> u64 {
    (2 * u64::from(frequency)).div_ceil(rate_limit.max(1).into()).next_power_of_two()
}

impl Sampler {
    /// For plain perf events, which are opened elsewhere. They tell too little to weigh a hardware counter's ticks by.
    pub fn of_plain_events(wanted: Option<Counter>, frequency: u32, nominal_hertz: u64) -> Result<Self> {
        let mut sampler =
            Self::new(Perf::default(), wanted.or(Some(Counter::CpuClock)), frequency, nominal_hertz)?;
        if std::mem::replace(&mut sampler.events, TIMER_ALONE) != TIMER_ALONE {
            sampler.warnings.push("sampling on a hardware counter needs eBPF, so cpu-clock is used".into());
        }
        if sampler.weigher.is_throttled {
            let limit = perf::RATE_LIMIT;
            sampler
                .warnings
                .push(format!("times may come out short, since {limit} is so low; raise it, or use sudo"));
        }
        Ok(sampler)
    }

    pub fn check_perf_events() -> io::Result<()> {
        Perf::default().probe(Counter::CpuClock, 0, Need::Counting)
    }
}

impl<P: Pmu> Sampler<P> {
    /// Nothing is sampled until it is [started](Self::start).
    pub fn new(pmu: P, wanted: Option<Counter>, frequency: u32, nominal_hertz: u64) -> Result<Self> {
        let events = match wanted {
            None => default_events(&pmu),
            Some(Counter::CpuClock) => TIMER_ALONE,
            Some(counter) => {
                probe(&pmu, counter, Need::Interrupts).map_err(|error| cannot_open(counter, &error))?;
                Events { ticker: counter, cycle_counter: Some(counter) }
            }
        };
        let (limit, period) = (pmu.rate_limit(), Nanos(1_000_000_000 / u64::from(frequency)));
        let (weigher, budget) =
            (Weigher::new(period, nominal_hertz), Budget::new(least_stride(frequency, limit)));
        let mut sampler =
            Self { pmu, events, frequency, nominal_hertz, weigher, budget, cpus: None, warnings: Vec::new() };
        sampler.weigher.is_throttled = limit <= ONE_A_JIFFY;
        if sampler.budget.stride() > 1 {
            sampler.explain_limit(limit);
        }
        Ok(sampler)
    }

    /// What one sample stands for, now.
    pub fn period(&self) -> Nanos {
        Nanos(1_000_000_000 / u64::from(self.frequency) * self.budget.stride())
    }

    /// In the ticker's units.
    fn ticker_period(&self, stride: u64) -> u64 {
        let a_second =
            if self.events.ticker == Counter::CpuClock { 1_000_000_000 } else { self.nominal_hertz };
        a_second / u64::from(self.frequency) * stride
    }

    pub fn start(&mut self) -> Result<()> {
        self.cpus = Some(BTreeMap::new());
        let online = self.pmu.online_cpus();
        online
            .into_iter()
            .try_for_each(|cpu| self.open(cpu))
            .map_err(|error| cannot_open(self.events.ticker, &error))
    }

    pub fn stop(&mut self) {
        for (cpu, _) in self.cpus.take().into_iter().flatten() {
            self.pmu.close(cpu);
        }
    }

    fn open(&mut self, cpu: u32) -> io::Result<()> {
        let period = self.ticker_period(self.budget.stride());
        let Some(cpus) = &mut self.cpus else { return Ok(()) };
        cpus.remove(&cpu);
        self.pmu.open(cpu, self.events, period)?;
        cpus.insert(cpu, (u64::MAX, 0));
        Ok(())
    }

    /// `interval` is from that CPU's last tick to this one.
    pub fn weigh(&mut self, cpu: u32, taken: Nanos, interval: SinceTick, stack_bytes: usize) -> Weight {
        self.weigher.weigh(self.events.ticker, cpu, interval, self.budget.charge(taken, stack_bytes))
    }

    /// Fits the rate to the kernel's limit, and to the samples of the last `period`, of which `lost` found no room.
    pub fn keep_to_budget(&mut self, now: Nanos, period: Nanos, lost: u64) {
        let (limit, current) = (self.pmu.rate_limit(), self.budget.stride());
        let least = least_stride(self.frequency, limit);
        self.weigher.is_throttled = limit <= ONE_A_JIFFY;
        let stride = self.budget.review(period, lost).unwrap_or(current).max(least);
        if stride != current && self.pmu.set_period(self.ticker_period(stride)) {
            self.budget.changed(stride, now);
            if least > current {
                self.explain_limit(limit);
            }
        }
    }

    fn explain_limit(&mut self, limit: u32) {
        self.warnings.push(format!(
            "this kernel allows {limit} samples a second ({}), so {} are taken",
            perf::RATE_LIMIT,
            u64::from(self.frequency) / self.budget.stride(),
        ));
    }

    /// Samples the CPUs that have come back or been added, and gives up a counter that has stopped interrupting.
    /// Returns whether there were such CPUs.
    pub fn follow_cpus(&mut self, now: Nanos) -> bool {
        let (online, meters) = (self.pmu.online_cpus(), self.pmu.meters());
        let silent_after = SILENT_AFTER.0.max(self.period().scaled(SILENT_AFTER.1));
        let Some(cpus) = &mut self.cpus else { return false };
        for (cpu, _) in cpus.extract_if(.., |cpu, _| !online.contains(cpu)) {
            self.pmu.close(cpu);
        }
        let (mut new, mut stopped): (Vec<_>, _) =
            (online.into_iter().filter(|cpu| !cpus.contains_key(cpu)).collect(), None);
        for (cpu, seen) in cpus {
            let Some((last_tick, busy)) = meters.get(*cpu as usize).map(|meter| meter.reading(now.0)) else {
                continue;
            };
            let is_silent = last_tick == seen.0 && Nanos(busy) - Nanos(seen.1) > silent_after;
            if is_silent || last_tick != seen.0 {
                *seen = (last_tick, busy);
            }
            if is_silent && !self.pmu.is_alive(*cpu) {
                new.push(*cpu);
            } else if is_silent && self.events.ticker != Counter::CpuClock {
                stopped = Some(*cpu);
            }
        }
        new.retain(|cpu| self.open(*cpu).is_ok());
        if !new.is_empty() {
            let list = new.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            self.warnings.push(format!(
                "CPU {list} came online, and is sampled from now on; its first moments are missing"
            ));
        }
        if let Some(cpu) = stopped {
            let (counter, remedy) = (self.events.ticker.name(), self.start_afresh());
            self.warnings.push(format!(
                "{counter} has stopped ticking on CPU {cpu}, so some time is missing; {remedy}"
            ));
        }
        !new.is_empty()
    }

    /// A process's samples have parted from the kernel's account of its time. `process` names it for the user, unless
    /// they have been told of it before.
    pub fn heed(&mut self, process: Option<&str>, Discrepancy { sampled, accounted }: Discrepancy) {
        let remedy = self.start_afresh();
        let [sampled, accounted] = [sampled, accounted].map(duration);
        self.warnings.extend(process.map(|process| {
            format!("{process} has {sampled} of samples where the kernel accounts for {accounted}, so its times are off; {remedy}")
        }));
    }

    /// Goes over to the timer, or opens that anew. Returns which, in words.
    fn start_afresh(&mut self) -> &'static str {
        let was_timer = self.events.ticker == Counter::CpuClock;
        if !was_timer {
            self.events = default_events(&self.pmu);
        }
        // One that fails is tried again as a new CPU.
        for cpu in self.pmu.online_cpus() {
            let _ = self.open(cpu);
        }
        if was_timer { "cpu-clock is started afresh" } else { "cpu-clock is used from now on" }
    }
}

fn cannot_open(counter: Counter, error: &io::Error) -> anyhow::Error {
    match counter {
        Counter::CpuClock => refusals::of_perf(error).context("cannot open cpu-clock"),
        _ => anyhow!("this machine cannot count {} ({error}); use -e cpu-clock", counter.name()),
    }
}
