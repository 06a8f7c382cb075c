//! The kernel's side: loading the eBPF programs, telling them what to watch, and reading their reports.
//!
//! Where those are not allowed or not safe, plain perf events give the samples, and there are no other reports.

mod btf;
mod budget;
mod clock;
mod counter;
pub mod hazard;
mod load;
mod maps;
mod multi_probe;
mod perf_ring;
mod plain;
mod probes;
mod programs;
mod refusals;
mod sideband;
mod usdt;
mod watchpoint;

use std::io;

use anyhow::{Context, Result, ensure};
pub use clock::{birth, clock_offsets, now, thread_cpu, wall_clock};
pub use counter::Counters;
use fjbpf_common::kernel::{Interest, Sample};
pub use load::Scope;
pub use maps::Maps;
use maps::Rings;
use plain::Plain;
pub use probes::{Action, Probe, ProbeSite};
use programs::Programs;
pub use refusals::{NoRights, check_rights};
pub use sideband::{Change, SideBand};
pub use usdt::{Usdt, register};
pub use watchpoint::Watchpoint;

use crate::event::Counter;
use crate::process::{ElfFile, Handle};
use crate::units::{Nanos, Pid};

const WITHOUT_EBPF: &str = "plain perf events are used; missing are workers' states, blocked time, GC pauses and the \
    JVM's other events, the times of steals, time in the kernel, and most findings";

/// What to sample, and how.
pub struct Sampling {
    pub scope: Scope,
    pub counter: Option<Counter>,
    pub frequency: u32,
    pub allocations: bool,
}

/// Dropping it detaches everything.
pub struct Kernel {
    pub cpus: Vec<u32>,
    pub counters: Counters,
    pub maps: Maps,
    pub samples: Samples,
    programs: Option<Programs>,
}

pub enum Samples {
    Ebpf(Rings),
    Plain(Box<Plain>),
}

impl Default for Samples {
    fn default() -> Self {
        Self::Ebpf(Rings::default())
    }
}

impl Samples {
    /// Hands over the samples with their stack bytes: all up to `until`, and a few more.
    pub fn drain(&mut self, until: Nanos, each: impl FnMut(&Sample, &[u8])) {
        match self {
            Self::Ebpf(rings) => rings.drain(until, each),
            Self::Plain(plain) => plain.drain(each),
        }
    }
}

pub fn check_btf() -> Result<()> {
    btf::offsets().map(drop)
}

fn cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")
}

fn plain_refusal(error: io::Error) -> anyhow::Error {
    refusals::of_perf(&error).context(match check_rights() {
        Ok(()) => "plain perf events are refused",
        Err(_) => "no rights to load eBPF programs, and plain perf events are refused too",
    })
}

impl Kernel {
    /// With eBPF where that works and is safe or forced. Otherwise with plain perf events, and a warning that says why.
    pub fn best(sampling: Sampling, force_ebpf: bool) -> Result<(Self, Option<String>)> {
        let own_pid = std::fs::read_link("/proc/self")
            .is_ok_and(|it| it.as_os_str() == &*std::process::id().to_string());
        ensure!(
            own_pid,
            "/proc belongs to another PID namespace; mount this one's, as `unshare --mount-proc` does"
        );
        let is_allowed = check_rights().and_then(|()| if force_ebpf { Ok(()) } else { hazard::check() });
        let cause =
            match is_allowed.and_then(|()| Programs::load(&sampling.scope, &cpus()?, sampling.allocations)) {
                Ok(loaded) => return Ok((Self::with_ebpf(loaded, &sampling)?, None)),
                Err(cause) => cause,
            };
        if cause.is::<NoRights>() && !matches!(sampling.scope, Scope::Listed) {
            return Err(cause);
        } else if sampling.allocations {
            return Err(cause.context("--alloc needs eBPF"));
        }
        let warning = match cause.is::<NoRights>() {
            true => format!("with no rights for eBPF, {WITHOUT_EBPF}; sudo gives those"),
            false => format!("{cause:#}. Meanwhile, {WITHOUT_EBPF}"),
        };
        Ok((Self::without_ebpf(&sampling)?, Some(warning)))
    }

    /// Nothing is sampled until it is [started](Self::start).
    pub fn load(sampling: &Sampling) -> Result<Self> {
        Self::with_ebpf(Programs::load(&sampling.scope, &cpus()?, sampling.allocations)?, sampling)
    }

    fn with_ebpf((mut programs, maps, rings): (Programs, Maps, Rings), sampling: &Sampling) -> Result<Self> {
        let cpus = cpus()?;
        let counters = Counters::open(sampling.counter, sampling.frequency, &cpus, programs.sampler()?)?;
        Ok(Self { cpus, counters, maps, samples: Samples::Ebpf(rings), programs: Some(programs) })
    }

    pub fn without_ebpf(sampling: &Sampling) -> Result<Self> {
        Counters::works(Counter::CpuClock).map_err(plain_refusal)?;
        let (cpus, counters) = (cpus()?, Counters::unopened(sampling.counter, sampling.frequency)?);
        let plain =
            Plain::open(counters.attributes(), &cpus, sampling.scope.clone()).map_err(plain_refusal)?;
        Ok(Self {
            cpus,
            counters,
            maps: Maps::default(),
            samples: Samples::Plain(plain.into()),
            programs: None,
        })
    }

    pub fn has_ebpf(&self) -> bool {
        self.programs.is_some()
    }

    /// With [`Scope::Listed`], it samples these processes.
    pub fn start(&mut self, listed: &[Pid], now: Nanos) -> Result<()> {
        for pid in listed {
            self.maps.watch(*pid, Interest::SAMPLE, now)?;
            if let (Samples::Plain(plain), Some(process)) = (&mut self.samples, Handle::open(*pid)) {
                plain.sample(&process).map_err(plain_refusal)?;
            }
        }
        if let Samples::Plain(plain) = &mut self.samples {
            plain.sample_scope().map_err(plain_refusal)?;
        }
        self.counters.enable(true)
    }

    pub fn stop(&mut self) {
        let _ = self.counters.enable(false);
        if let Samples::Plain(plain) = &mut self.samples {
            plain.stop();
        }
    }

    /// Samples what `launch` starts, from its first instruction, with all its offspring.
    pub fn following<T>(&mut self, launch: impl FnOnce() -> T) -> Result<T> {
        if let Samples::Plain(plain) = &mut self.samples {
            plain.sample_children().map_err(plain_refusal)?;
        }
        let own_pid = Pid(std::process::id());
        self.maps.watch(own_pid, Interest::CHILDREN, now())?;
        let launched = launch();
        self.maps.forget(own_pid);
        Ok(launched)
    }

    /// The samples and the notices lost so far.
    pub fn losses(&self) -> (u64, u64) {
        if let Samples::Plain(plain) = &self.samples { (plain.lost, 0) } else { self.maps.losses() }
    }

    /// Puts probes in `library`, for process `pid` alone.
    pub fn probe(&mut self, pid: Pid, library: &ElfFile, sites: &[ProbeSite]) -> Result<Probe> {
        self.programs.as_mut().ok_or(NoRights)?.probe(pid, library, sites)
    }

    /// Has the kernel note the state of each thread of the newly watched processes. Returns whether there were any.
    pub fn survey(&mut self) -> Result<bool> {
        let is_needed = std::mem::take(&mut self.maps.needs_survey);
        self.programs.as_mut().filter(|_| is_needed).map_or(Ok(false), |it| it.survey().map(|()| true))
    }

    /// Passes on what the programs logged.
    pub fn flush_log(&mut self) {
        self.programs.iter_mut().for_each(Programs::flush_log);
    }
}
