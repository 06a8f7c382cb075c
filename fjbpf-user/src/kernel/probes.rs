//! Puts uprobes in a process's libraries, and tells the eBPF programs what each one reports.

use std::num::NonZeroU32;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, MapData};
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeLink, UProbeScope};
use fjbpf_common::kernel::{Argument, ProbeSpec};
use indexmap::IndexSet;

use super::{load, maps};
use crate::process::ElfFile;
use crate::units::Pid;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Sends a notice of this kind, with the arguments.
    Notify(u32),
    /// Takes the stack, with the arguments.
    Allocation,
    CountPark,
}

impl Action {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Notify(_) => "probe",
            Self::Allocation => "allocation",
            Self::CountPark => "park",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeSite {
    /// As linked.
    pub address: u64,
    pub action: Action,
    /// At most four.
    pub arguments: Vec<Argument>,
}

/// Attached until it is dropped.
#[derive(Default)]
pub struct Probe(Vec<UProbeLink>);

impl Drop for Probe {
    /// Detaching waits for every CPU, and the collector must not.
    fn drop(&mut self) {
        for link in self.0.drain(..) {
            let _ = std::thread::Builder::new().stack_size(64 * 1024).spawn(move || drop(link));
        }
    }
}

/// Equal specs share a place, so the table grows with the builds of the JVM and not with the processes.
pub(super) struct Specs {
    table: Array<MapData, [u8; size_of::<ProbeSpec>()]>,
    known: IndexSet<ProbeSpec>,
}

impl Specs {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self { table: maps::take(ebpf, "PROBES")?, known: IndexSet::new() })
    }

    fn cookie(&mut self, site: &ProbeSite) -> Result<u64> {
        let mut spec = ProbeSpec {
            kind: if let Action::Notify(kind) = site.action { kind } else { 0 },
            ..Default::default()
        };
        spec.arguments.iter_mut().zip(&site.arguments).for_each(|(place, argument)| *place = *argument);
        let (index, _) = self.known.insert_full(spec);
        self.table.set(index.try_into()?, bytemuck::cast::<_, [u8; _]>(spec), 0)?;
        Ok(index as u64)
    }
}

pub(super) fn attach(
    ebpf: &mut Ebpf,
    specs: &mut Specs,
    pid: Pid,
    elf: &ElfFile,
    sites: &[ProbeSite],
) -> Result<Probe> {
    let scope = UProbeScope::OneProcess(NonZeroU32::new(pid.0).context("pid 0")?);
    let path = format!("/proc/self/fd/{}", elf.file().as_raw_fd());
    let mut probe = Probe::default();
    for site in sites {
        let location =
            UProbeAttachLocation::AbsoluteOffset(elf.offset_of(site.address).context("not in the code")?);
        let point = UProbeAttachPoint { location, cookie: Some(specs.cookie(site)?) };
        let program: &mut UProbe = load::program(ebpf, site.action.program())?;
        let id = program.attach(point, &path, scope)?;
        probe.0.push(program.take_link(id)?);
    }
    Ok(probe)
}
