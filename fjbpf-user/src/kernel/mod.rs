//! The kernel's side: loading the eBPF programs, telling them what to watch, and reading their reports.

mod btf;
mod budget;
mod clock;
mod counter;
mod load;
mod maps;
mod multi_probe;
mod probes;
mod sideband;
mod usdt;

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::{Iter, PerfEvent, RawTracePoint};
pub use clock::{birth, clock_offsets, now, thread_cpu, wall_clock};
pub use counter::Counters;
pub use load::{Scope, check_rights};
pub use maps::{Maps, Samples};
pub use probes::{Action, Probe, ProbeSite};
pub use sideband::{Change, SideBand};
pub use usdt::{Usdt, register};

use crate::event::Counter;
use crate::process::ElfFile;
use crate::units::Pid;

/// Each program with the tracepoints that it is attached to. Those on one tracepoint run in this order.
const TRACEPOINTS: [(&str, &[&str]); 7] = [
    ("sched_waking", &["sched_waking"]),
    ("sched_switch", &["sched_switch"]),
    ("sleep_stack", &["sched_switch"]),
    ("sched_wakeup", &["sched_wakeup", "sched_wakeup_new"]),
    ("sched_process_fork", &["sched_process_fork"]),
    ("sched_process_exec", &["sched_process_exec"]),
    ("sched_process_exit", &["sched_process_exit"]),
];

/// Dropping it detaches everything.
pub struct Kernel {
    pub counters: Counters,
    pub maps: Maps,
    pub samples: Samples,
    ebpf: Ebpf,
    prober: probes::Prober,
    log: Option<aya_log::EbpfLogger<&'static dyn log::Log>>,
}

pub fn check_btf() -> Result<()> {
    btf::offsets().map(drop)
}

impl Kernel {
    /// Nothing is sampled until the counters are enabled.
    pub fn load(scope: Scope, counter: Option<Counter>, frequency: u32, allocations: bool) -> Result<Self> {
        check_rights()?;
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")?;
        let verbose = log::log_enabled!(log::Level::Debug);
        let (mut ebpf, btf) = load::object(scope, cpus.len() as u32, verbose)?;
        let prober = probes::Prober::load(&mut ebpf, allocations)?;
        let log = if verbose { Some(aya_log::EbpfLogger::init(&mut ebpf)?) } else { None };
        load::programs(&mut ebpf, &btf)?;
        let maps = Maps::take(&mut ebpf)?;
        let samples = Samples::create(&mut ebpf, &cpus).map_err(load::explain)?;
        for (name, tracepoints) in TRACEPOINTS {
            let program: &mut RawTracePoint = load::program(&mut ebpf, name)?;
            for tracepoint in tracepoints {
                program.attach(tracepoint).with_context(|| format!("cannot attach to {tracepoint}"))?;
            }
        }
        let sampler: &mut PerfEvent = load::program(&mut ebpf, "sample")?;
        let counters = Counters::open(counter, frequency, &cpus, sampler.fd()?.as_fd())?;
        Ok(Self { counters, maps, samples, ebpf, prober, log })
    }

    /// Puts probes in `library`, for process `pid` alone.
    pub fn probe(&mut self, pid: Pid, library: &ElfFile, sites: &[ProbeSite]) -> Result<Probe> {
        self.prober.attach(&mut self.ebpf, pid, library, sites)
    }

    /// Has the kernel note the state of each thread of the newly watched processes. Returns whether there were any.
    pub fn survey(&mut self) -> Result<bool> {
        if !std::mem::take(&mut self.maps.needs_survey) {
            return Ok(false);
        }
        let program: &mut Iter = load::program(&mut self.ebpf, "survey")?;
        let link = program.attach()?;
        std::io::copy(&mut program.take_link(link)?.into_file()?, &mut std::io::sink())?;
        Ok(true)
    }

    /// Passes on what the programs logged.
    pub fn flush_log(&mut self) {
        if let Some(log) = &mut self.log {
            log.flush();
        }
    }
}
