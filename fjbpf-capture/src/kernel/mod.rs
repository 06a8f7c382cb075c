//! Loads the eBPF programs, tells them what to watch, and reads their reports.
//!
//! Where those are not allowed or not safe, plain perf events give the samples, and there are no other reports.

mod batch;
mod btf;
mod clock;
mod cpu_clocks;
mod cpus;
pub mod hazard;
mod load;
mod maps;
mod multi_probe;
mod perf_event;
mod perf_ring;
mod plain;
mod probes;
mod programs;
mod refusals;
mod rings;
mod sampler;
mod sideband;
mod usdt;
mod watchpoint;

use std::io;

use anyhow::{Context, Result, ensure};
pub use clock::{birth, boot_time, clock_offsets, now, thread_cpu, wall_clock};
use cpu_clocks::nominal_hertz;
pub use cpu_clocks::process_cpu;
use fjbpf_common::kernel::{Interest, Sample};
use fjbpf_hotspot::Chunks;
use fjbpf_model::event::Counter;
use fjbpf_model::units::{Nanos, Pid};
pub use load::Scope;
pub use maps::{Dropped, Maps};
use plain::Plain;
pub use probes::{Action, Probe, ProbeSite};
use programs::Programs;
pub use refusals::{NoRights, check_rights};
use rings::Rings;
use sampler::Perf;
pub use sampler::{Audit, Discrepancy, Events, Sampler, Weight};
pub use sideband::{Change, SideBand};
pub use usdt::Usdt;
pub use watchpoint::Watchpoint;

use crate::process::{ElfFile, Handle};

const WITHOUT_EBPF: &str = "plain perf events are used; missing are workers' states, blocked time, GC pauses and the \
    JVM's other events, the times of steals, time in the kernel, and most findings";

/// What to sample, and how.
pub struct Sampling {
    pub scope: Scope,
    pub counter: Option<Counter>,
    pub frequency: u32,
    /// The flag, if one was given, for which probes must take stacks.
    pub stacks_for: Option<&'static str>,
    pub follows_allocators: bool,
}

/// Dropping it detaches everything.
pub struct Kernel {
    pub sampler: Sampler,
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
    pub fn drain(&mut self, until: Nanos, mut each: impl FnMut(&Sample, &[u8], Option<&Chunks>)) {
        match self {
            Self::Ebpf(rings) => rings.drain(until, each),
            Self::Plain(plain) => plain.drain(|sample, stack| each(sample, stack, None)),
        }
    }
}

pub fn check_btf() -> Result<()> {
    btf::offsets().map(drop)
}

fn cpus() -> Result<Vec<u32>> {
    cpus::online().context("cannot list the CPUs")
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
        let cause = match is_allowed.and_then(|()| Programs::load(&sampling, &cpus()?)) {
            Ok(loaded) => return Ok((Self::with_ebpf(loaded, &sampling)?, None)),
            Err(cause) => cause,
        };
        if cause.is::<NoRights>() && !matches!(sampling.scope, Scope::Listed) {
            return Err(cause);
        } else if let Some(flag) =
            sampling.stacks_for.or(sampling.follows_allocators.then_some("--native-memory"))
        {
            return Err(cause.context(format!("{flag} needs eBPF")));
        }
        let warning = match cause.is::<NoRights>() {
            true => format!("with no rights for eBPF, {WITHOUT_EBPF}; sudo gives those"),
            false => format!("{cause:#}. Meanwhile, {WITHOUT_EBPF}"),
        };
        Ok((Self::without_ebpf(&sampling)?, Some(warning)))
    }

    /// Nothing is sampled until it is [started](Self::start).
    pub fn load(sampling: &Sampling) -> Result<Self> {
        Self::with_ebpf(Programs::load(sampling, &cpus()?)?, sampling)
    }

    fn with_ebpf(
        (programs, maps, rings, perf): (Programs, Maps, Rings, Perf),
        sampling: &Sampling,
    ) -> Result<Self> {
        let sampler = Sampler::new(perf, sampling.counter, sampling.frequency, nominal_hertz())?;
        Ok(Self { sampler, maps, samples: Samples::Ebpf(rings), programs: Some(programs) })
    }

    pub fn without_ebpf(sampling: &Sampling) -> Result<Self> {
        Sampler::check_perf_events().map_err(plain_refusal)?;
        let sampler = Sampler::of_plain_events(sampling.counter, sampling.frequency, nominal_hertz())?;
        let plain = Plain::open(sampler.period(), sampling.scope.clone()).map_err(plain_refusal)?;
        Ok(Self { sampler, maps: Maps::default(), samples: Samples::Plain(plain.into()), programs: None })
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
        self.sampler.start()
    }

    pub fn stop(&mut self) {
        self.sampler.stop();
        if let Samples::Plain(plain) = &mut self.samples {
            plain.stop();
        }
    }

    /// Keeps every CPU sampled. Returns whether one has come online, with none of the events that were opened before.
    pub fn follow_cpus(&mut self, now: Nanos) -> bool {
        let has_new_cpus = self.sampler.follow_cpus(now);
        if has_new_cpus {
            self.renew_plain_events();
        }
        has_new_cpus
    }

    /// See [`Sampler::heed`].
    pub fn heed(&mut self, process: Option<&str>, discrepancy: Discrepancy) {
        self.sampler.heed(process, discrepancy);
        self.renew_plain_events();
    }

    fn renew_plain_events(&mut self) {
        if let Samples::Plain(plain) = &mut self.samples
            && let Err(error) = plain.sample_scope()
        {
            self.sampler
                .warnings
                .push(format!("some CPUs are no longer sampled: {:#}", plain_refusal(error)));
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

    pub fn dropped(&self) -> Dropped {
        match &self.samples {
            Samples::Plain(plain) => Dropped { samples: plain.lost, events: 0 },
            Samples::Ebpf(_) => self.maps.dropped(),
        }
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
