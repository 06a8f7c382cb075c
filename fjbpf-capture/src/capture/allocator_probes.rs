//! Keeps the probes in one process's native allocators, for as much of the time as their budget allows.

use std::sync::Arc;

use anyhow::{Result, ensure};
use fjbpf_model::units::{Nanos, Pid};

use super::allocator_pace::{Pace, Watching};
use super::allocator_sites::AllocatorSites;
use crate::kernel::{self, Kernel, Probe, ProbeSite};
use crate::process::ElfFile;

pub struct Allocator {
    pub file: Arc<ElfFile>,
    pub bias: u64,
    pub sites: Arc<AllocatorSites>,
}

pub struct AllocatorProbes {
    pid: Pid,
    allocators: Vec<Allocator>,
    pace: Pace,
    allocating: Option<Probe>,
    freeing: Option<Probe>,
    /// Up to when the time has been shared out between the two below.
    accounted: Nanos,
    /// Since they were last taken: the time for which allocations were sampled, and for which they were not.
    pub sampled: Nanos,
    pub unsampled: Nanos,
    /// When sampling last stopped.
    stopped_at: Nanos,
}

fn cpu(pid: Pid) -> Nanos {
    kernel::process_cpu(pid, true).unwrap_or_default()
}

impl AllocatorProbes {
    pub fn start(pid: Pid, kernel: &mut Kernel, now: Nanos) -> Result<Self> {
        kernel.maps.follow_allocators(pid)?;
        let (allocators, allocating, freeing, sampled, unsampled, stopped_at) = Default::default();
        let pace = Pace::new(now, cpu(pid));
        Ok(Self {
            pid,
            allocators,
            pace,
            allocating,
            freeing,
            accounted: now,
            sampled,
            unsampled,
            stopped_at,
        })
    }

    pub fn has(&self, file: &ElfFile) -> bool {
        self.allocators.iter().any(|it| it.file.id == file.id)
    }

    pub fn add(&mut self, allocator: Allocator, kernel: &mut Kernel) -> Result<()> {
        let Allocator { file, sites, .. } = &allocator;
        ensure!(
            !sites.is_opaque,
            "{} has no unwind tables, which tell where malloc returns; glibc and jemalloc have them",
            file.name
        );
        for (probe, sites) in [(&mut self.freeing, &sites.freeing), (&mut self.allocating, &sites.allocating)]
        {
            if let Some(probe) = probe {
                probe.join(kernel.probe(self.pid, file, sites)?);
            }
        }
        self.allocators.push(allocator);
        Ok(())
    }

    pub fn watching(&self) -> Watching {
        self.pace.watching
    }

    /// A probe goes on firing for a moment after it has been told to come off.
    pub fn was_sampling_at(&self, time: Nanos) -> bool {
        self.allocating.is_some() || time <= self.stopped_at
    }

    pub fn has_probe_at(&self, address: u64) -> bool {
        self.allocators.iter().any(|Allocator { bias, sites, .. }| {
            sites
                .allocating
                .iter()
                .chain(&sites.freeing)
                .any(|site| site.address == address.wrapping_sub(*bias))
        })
    }

    /// Puts the probes in or takes them off.
    pub fn keep_to_budget(&mut self, kernel: &mut Kernel) -> Result<()> {
        let traffic = kernel.maps.allocator_traffic(self.pid).unwrap_or_default();
        self.pace.review([traffic.allocating, traffic.freeing], kernel::now(), cpu(self.pid));
        self.account();
        if self.watching() < Watching::All && self.allocating.take().is_some() {
            self.stopped_at = self.accounted;
        }
        if self.watching() == Watching::Nothing {
            self.freeing = None;
        } else if self.freeing.is_none() {
            self.freeing = Some(self.probe(kernel, |it| &it.freeing)?);
        }
        if self.watching() == Watching::All && self.allocating.is_none() {
            let probe = self.probe(kernel, |it| &it.allocating)?;
            self.account();
            self.allocating = Some(probe);
        }
        Ok(())
    }

    fn account(&mut self) {
        let now = kernel::now();
        let passed = now - std::mem::replace(&mut self.accounted, now);
        // Nothing is made up for the time before the first probe.
        if self.allocating.is_some() {
            self.sampled += passed;
        } else if self.stopped_at > Nanos(0) {
            self.unsampled += passed;
        }
    }

    fn probe(&self, kernel: &mut Kernel, which: fn(&AllocatorSites) -> &Vec<ProbeSite>) -> Result<Probe> {
        let mut all = Probe::default();
        for Allocator { file, sites, .. } in &self.allocators {
            all.join(kernel.probe(self.pid, file, which(sites))?);
        }
        Ok(all)
    }
}
