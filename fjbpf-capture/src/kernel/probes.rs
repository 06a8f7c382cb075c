//! Puts uprobes in a process's libraries, and tells the eBPF programs what each one reports.

use std::ffi::CString;
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, MapData};
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};
use fjbpf_common::kernel::{Argument, ProbeSpec};
use fjbpf_model::units::Pid;
use indexmap::IndexSet;

use super::{Sampling, load, maps, multi_probe};
use crate::process::ElfFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Sends a kernel event of this kind, with the arguments.
    Notify(u32),
    /// The same with three arguments, and the bytes that are in use in the Java heap.
    NotifyWithHeap(u32),
    /// Takes the stack, with this trigger and the arguments.
    Stack(u32),
    CountPark,
    /// Counts an exception, and now and then takes its stack.
    CountThrow,
    /// Begins a call of this kind, which is one of [`allocator`](fjbpf_common::kernel::allocator).
    AllocatorCall(u32),
    AllocatorReturn,
}

impl Action {
    fn program(self) -> &'static str {
        match self {
            Self::Notify(_) => "probe",
            Self::Stack(_) => "probe_stack",
            Self::CountPark => "park",
            Self::CountThrow => "throw",
            Self::NotifyWithHeap(_) => "probe_heap",
            Self::AllocatorCall(_) => "allocator_call",
            Self::AllocatorReturn => "allocator_return",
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
pub struct Probe(Vec<Box<dyn Send>>);

impl Probe {
    /// Has both come off together.
    pub fn join(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }
}

impl Drop for Probe {
    /// Detaching waits for every CPU, and the collector must not.
    fn drop(&mut self) {
        for link in self.0.drain(..) {
            let _ = std::thread::Builder::new().spawn(move || drop(link));
        }
    }
}

pub(super) struct Prober {
    /// Without these, aya's programs are attached a probe at a time.
    multi: Option<multi_probe::Programs>,
    table: Array<MapData, [u8; size_of::<ProbeSpec>()]>,
    /// Equal specs share a place, so the table grows with the builds of the JVM and not with the processes.
    specs: IndexSet<ProbeSpec>,
}

impl Prober {
    /// Must come before any map is taken out of `ebpf`.
    pub(super) fn load(ebpf: &mut Ebpf, sampling: &Sampling) -> Result<Self> {
        let for_allocators = [Action::AllocatorCall(0), Action::AllocatorReturn];
        let needed = [Action::Notify(0), Action::NotifyWithHeap(0), Action::CountPark, Action::CountThrow]
            .into_iter()
            .chain(sampling.stacks_for.map(|_| Action::Stack(0)))
            .chain(for_allocators.into_iter().filter(|_| sampling.follows_allocators));
        let names: Vec<_> = needed.map(Action::program).collect();
        let multi = multi_probe::Programs::load(crate::arch::EBPF_OBJECT, ebpf, &names);
        if multi.is_none() {
            for name in names {
                let program: &mut UProbe = load::program(ebpf, name)?;
                program.load().map_err(|error| load::refusal(name, error))?;
            }
        }
        Ok(Self { multi, table: maps::take(ebpf, "PROBES")?, specs: IndexSet::new() })
    }

    fn cookie(&mut self, site: &ProbeSite) -> Result<u64> {
        let kind = match site.action {
            Action::Notify(kind)
            | Action::NotifyWithHeap(kind)
            | Action::Stack(kind)
            | Action::AllocatorCall(kind) => kind,
            Action::CountPark | Action::CountThrow | Action::AllocatorReturn => 0,
        };
        let mut spec = ProbeSpec { kind, ..Default::default() };
        for (place, argument) in spec.arguments.iter_mut().zip(&site.arguments) {
            *place = *argument;
        }
        let (index, _) = self.specs.insert_full(spec);
        self.table.set(index.try_into()?, bytemuck::cast::<_, [u8; _]>(spec), 0)?;
        Ok(index as u64)
    }

    pub(super) fn attach(
        &mut self,
        ebpf: &mut Ebpf,
        pid: Pid,
        elf: &ElfFile,
        sites: &[ProbeSite],
    ) -> Result<Probe> {
        let pid = NonZeroU32::new(pid.0).context("pid 0")?;
        let path = elf.path();
        let mut probe = Probe::default();
        for sites in sites.chunk_by(|a, b| a.action.program() == b.action.program()) {
            let name = sites[0].action.program();
            let offsets: Option<Vec<_>> = sites.iter().map(|site| elf.offset_of(site.address)).collect();
            let offsets = offsets.context("a probe is not in the code")?;
            let cookies = sites.iter().map(|site| self.cookie(site)).collect::<Result<Vec<_>>>()?;
            if let Some(multi) = &self.multi {
                probe.0.push(Box::new(multi.attach(
                    name,
                    &CString::new(path.as_os_str().as_bytes())?,
                    pid.get(),
                    &offsets,
                    &cookies,
                )?));
                continue;
            }
            let program: &mut UProbe = load::program(ebpf, name)?;
            for (offset, cookie) in offsets.into_iter().zip(cookies) {
                let point = UProbeAttachPoint {
                    location: UProbeAttachLocation::AbsoluteOffset(offset),
                    cookie: Some(cookie),
                };
                let id = program.attach(point, &path, UProbeScope::OneProcess(pid));
                let id =
                    id.context("the kernel refused a probe, for which some want root or CAP_SYS_ADMIN")?;
                probe.0.push(Box::new(program.take_link(id)?));
            }
        }
        Ok(probe)
    }
}
