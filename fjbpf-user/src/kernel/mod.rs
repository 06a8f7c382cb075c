//! The kernel's side: loading the eBPF programs, telling them what to watch, and reading their reports.
//!
//! Without the rights for those, plain perf events give the samples, and there are no other reports.

mod btf;
mod budget;
mod clock;
mod counter;
mod load;
mod maps;
mod multi_probe;
mod perf_ring;
mod plain;
mod probes;
mod programs;
mod sideband;
mod usdt;

use std::io;

use anyhow::{Context, Result, anyhow};
pub use clock::{birth, clock_offsets, now, thread_cpu, wall_clock};
pub use counter::Counters;
use fjbpf_common::kernel::{Interest, Sample};
pub use load::{NoRights, Scope, check_rights};
pub use maps::Maps;
use maps::Rings;
use plain::Plain;
pub use probes::{Action, Probe, ProbeSite};
use programs::Programs;
use rustix::io::Errno;
pub use sideband::{Change, SideBand};
pub use usdt::{Usdt, register};

use crate::event::Counter;
use crate::process::{ElfFile, Handle};
use crate::units::{Nanos, Pid};

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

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
    let level = std::fs::read_to_string(PARANOID).ok().and_then(|level| level.trim().parse::<i32>().ok());
    let (cause, remedy) = match (Errno::from_io_error(&error), level) {
        (Some(Errno::ACCESS | Errno::PERM), Some(level @ 3..)) => {
            (format!("kernel.perf_event_paranoid is {level}"), "set that to 2, or ")
        }
        (Some(Errno::ACCESS), _) => ("it is another user's process".into(), ""),
        _ => (error.to_string(), ""),
    };
    anyhow!(
        "no rights to load eBPF programs, and plain perf events are refused too ({cause}); {remedy}run fjbpf with sudo"
    )
}

impl Kernel {
    /// Nothing is sampled until it is [started](Self::start).
    pub fn load(scope: Scope, counter: Option<Counter>, frequency: u32, allocations: bool) -> Result<Self> {
        let cpus = cpus()?;
        let (mut programs, maps, rings) = Programs::load(scope, &cpus, allocations)?;
        let counters = Counters::open(counter, frequency, &cpus, programs.sampler()?)?;
        Ok(Self { cpus, counters, maps, samples: Samples::Ebpf(rings), programs: Some(programs) })
    }

    /// For [`Scope::Listed`].
    pub fn without_ebpf(counter: Option<Counter>, frequency: u32) -> Result<Self> {
        Counters::works(Counter::CpuClock).map_err(plain_refusal)?;
        let (cpus, counters) = (cpus()?, Counters::unopened(counter, frequency)?);
        let samples =
            Samples::Plain(Plain::open(counters.attributes(), &cpus).map_err(plain_refusal)?.into());
        Ok(Self { cpus, counters, maps: Maps::default(), samples, programs: None })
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
