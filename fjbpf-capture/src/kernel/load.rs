//! Loads the embedded eBPF object, fitted to this kernel and to the target.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader};
use fjbpf_common::kernel::{Config, MAX_ALLOCATOR_CALLS, MAX_BLOCKS, budget_divisor, scope};

use super::rings::Rings;
use super::{Sampling, btf, refusals};
use crate::arch::EBPF_OBJECT;

const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
/// Each program with its tracepoint. Those on one tracepoint run in this order.
pub const TRACEPOINTS: [(&str, &str); 8] = [
    ("sched_waking", "sched_waking"),
    ("sched_switch", "sched_switch"),
    ("sleep_stack", "sched_switch"),
    ("sched_wakeup", "sched_wakeup"),
    ("sched_wakeup_new", "sched_wakeup_new"),
    ("sched_process_fork", "sched_process_fork"),
    ("sched_process_exec", "sched_process_exec"),
    ("sched_process_exit", "sched_process_exit"),
];

/// Which processes the kernel samples.
#[derive(Clone)]
pub enum Scope {
    /// The processes that are added one by one.
    Listed,
    /// All in fjbpf's PID namespace and below it.
    Namespace,
    Cgroup {
        id: u64,
        directory: PathBuf,
    },
}

pub fn object(sampling: &Sampling, cpus: u32, verbose: bool) -> Result<(Ebpf, Btf)> {
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(INITIAL_PID_NAMESPACE, |link| link.ino());
    let (scope, cgroup_id) = match &sampling.scope {
        Scope::Listed => (scope::LISTED, 0),
        Scope::Namespace => (scope::NAMESPACE, 0),
        Scope::Cgroup { id, .. } => (scope::CGROUP, *id),
    };
    let config = Config {
        cgroup_id,
        budget_divisor: budget_divisor(cpus),
        rings: Rings::count(cpus),
        scope,
        pid_namespace: if namespace == INITIAL_PID_NAMESPACE { 0 } else { namespace as u32 },
        verbose: verbose.into(),
        offsets: btf::offsets()?,
    };
    // The loader parses the kernel's BTF too, but keeps it to itself.
    let btf = std::thread::spawn(Btf::from_sys_fs);
    let mut loader = EbpfLoader::new();
    if sampling.follows_allocators {
        loader.map_max_entries("BLOCKS", MAX_BLOCKS).map_max_entries("ALLOCATOR_CALLS", MAX_ALLOCATOR_CALLS);
    }
    let ebpf = loader.override_global("CONFIG", bytemuck::bytes_of(&config), true).load(EBPF_OBJECT);
    Ok((
        ebpf.map_err(|it| refusals::of_ebpf(it.into()))?,
        btf.join().map_err(|_| anyhow!("cannot parse the kernel's BTF"))??,
    ))
}

/// All but the uprobes, of which only those needed are loaded.
pub fn programs(ebpf: &mut Ebpf, btf: &Btf) -> Result<()> {
    let load = |name: &str, program: &mut Program| {
        let loaded = match program {
            Program::PerfEvent(program) => program.load(),
            Program::BtfTracePoint(program) => match TRACEPOINTS.iter().find(|(its, _)| *its == name) {
                Some((_, tracepoint)) => program.load(tracepoint, btf),
                None => Err(ProgramError::UnexpectedProgramType),
            },
            Program::Iter(program) => program.load("task", btf),
            Program::UProbe(_) => Ok(()),
            _ => Err(ProgramError::UnexpectedProgramType),
        };
        loaded.map_err(|error| refusal(name, error))
    };
    // Side by side, since the verifier takes tens of milliseconds over some.
    std::thread::scope(|scope| {
        let loads: Vec<_> =
            ebpf.programs_mut().map(|(name, program)| scope.spawn(move || load(name, program))).collect();
        loads
            .into_iter()
            .try_for_each(|load| load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub fn refusal(name: &str, error: ProgramError) -> anyhow::Error {
    refusals::of_ebpf(anyhow!(error).context(format!("program {name}")))
}

pub fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf
        .program_mut(name)
        .with_context(|| format!("the eBPF object has no program {name}"))?
        .try_into()?)
}
