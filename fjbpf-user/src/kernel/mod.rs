//! The kernel's side: loading the eBPF programs, telling them what to watch, and reading their reports.

mod btf;
mod clock;
mod counter;
mod load;
mod maps;
mod sideband;
mod usdt;

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::{PerfEvent, RawTracePoint};
pub use clock::{birth, now, wall_clock};
pub use counter::Counters;
pub use load::{Scope, check_rights};
pub use maps::{Maps, Samples};
pub use sideband::{Change, SideBand};
pub use usdt::count_probes;

use crate::event::Counter;
use crate::process::ElfFile;
use crate::units::Pid;

/// Each program with the tracepoints that it is attached to.
const TRACEPOINTS: [(&str, &[&str]); 5] = [
    ("sched_switch", &["sched_switch"]),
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
    log: Option<aya_log::EbpfLogger<&'static dyn log::Log>>,
}

/// A USDT probe, attached until this is dropped.
#[derive(Default)]
pub struct Probe(#[expect(dead_code, reason = "held for its drop")] Vec<aya::programs::uprobe::UProbeLink>);

pub fn check_btf() -> Result<()> {
    btf::offsets().map(drop)
}

impl Kernel {
    /// Nothing is sampled until the counters are enabled.
    pub fn load(scope: Scope, counter: Option<Counter>, frequency: u32) -> Result<Self> {
        check_rights()?;
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error).context("cannot list the CPUs")?;
        let verbose = log::log_enabled!(log::Level::Debug);
        let mut ebpf = load::object(scope, verbose)?;
        let log = if verbose { Some(aya_log::EbpfLogger::init(&mut ebpf)?) } else { None };
        load::programs(&mut ebpf)?;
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
        Ok(Self { counters, maps, samples, ebpf, log })
    }

    /// Catches the steals that the agent in `library` reports in process `pid`.
    pub fn probe_steals(&mut self, pid: Pid, library: &ElfFile) -> Result<Probe> {
        usdt::attach(load::program(&mut self.ebpf, "steal")?, pid, library, "fjbpf", "steal").map(Probe)
    }

    /// Passes on what the programs logged.
    pub fn flush_log(&mut self) {
        if let Some(log) = &mut self.log {
            log.flush();
        }
    }
}
