//! Holds the loaded eBPF programs. Dropping them detaches everything.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::{BtfTracePoint, Iter, PerfEvent};
use fjbpf_model::units::Pid;

use super::maps::{Maps, SamplerMaps};
use super::probes::{Probe, ProbeSite, Prober};
use super::refusals;
use super::rings::Rings;
use super::sampler::Perf;
use super::{Sampling, load};
use crate::process::ElfFile;

pub struct Programs {
    ebpf: Ebpf,
    prober: Prober,
    log: Option<aya_log::EbpfLogger<&'static dyn log::Log>>,
}

impl Programs {
    pub fn load(sampling: &Sampling, cpus: &[u32]) -> Result<(Self, Maps, Rings, Perf)> {
        refusals::check_rights()?;
        let verbose = log::log_enabled!(log::Level::Debug);
        let (mut ebpf, btf) = load::object(sampling, cpus.len() as u32, verbose)?;
        let prober = Prober::load(&mut ebpf, sampling)?;
        let log = if verbose { Some(aya_log::EbpfLogger::init(&mut ebpf)?) } else { None };
        load::programs(&mut ebpf, &btf)?;
        let sampler = load::program::<PerfEvent>(&mut ebpf, "sample")?.fd()?.as_fd().try_clone_to_owned()?;
        let perf = Perf::new(sampler, SamplerMaps::take(&mut ebpf)?);
        let maps = Maps::take(&mut ebpf)?;
        let rings = Rings::create(&mut ebpf, cpus.len() as u32).map_err(refusals::of_ebpf)?;
        for (name, tracepoint) in load::TRACEPOINTS {
            let program: &mut BtfTracePoint = load::program(&mut ebpf, name)?;
            program.attach().with_context(|| format!("cannot attach to {tracepoint}"))?;
        }
        Ok((Self { ebpf, prober, log }, maps, rings, perf))
    }

    pub fn probe(&mut self, pid: Pid, library: &ElfFile, sites: &[ProbeSite]) -> Result<Probe> {
        self.prober.attach(&mut self.ebpf, pid, library, sites)
    }

    pub fn survey(&mut self) -> Result<()> {
        let program: &mut Iter = load::program(&mut self.ebpf, "survey")?;
        let link = program.attach()?;
        std::io::copy(&mut program.take_link(link)?.into_file()?, &mut std::io::sink())?;
        Ok(())
    }

    pub fn flush_log(&mut self) {
        self.log.iter_mut().for_each(aya_log::EbpfLogger::flush);
    }
}
