//! Names why the kernel refused eBPF or a perf event, and the remedy. It is asked only after trying has failed.

use std::io;

use anyhow::{Result, anyhow, ensure};
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
const LOCKDOWN: &str = "/sys/kernel/security/lockdown";
const BARRED: &str = "a seccomp filter, a security module or a user namespace forbids it; in a container, use --privileged, and start it as root";

#[derive(Debug)]
pub struct NoRights;

impl std::fmt::Display for NoRights {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("no rights to load eBPF programs; run fjbpf with sudo, or with CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE")
    }
}

impl std::error::Error for NoRights {}

fn holds(wanted: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(wanted))
}

pub fn check_rights() -> Result<()> {
    ensure!(holds(CapabilitySet::SYS_ADMIN) || holds(CapabilitySet::BPF | CapabilitySet::PERFMON), NoRights);
    Ok(())
}

/// Makes one line of an error that may hold the verifier's whole log.
pub fn of_ebpf(error: anyhow::Error) -> anyhow::Error {
    log::debug!("{error:#}");
    if std::fs::read_to_string(LOCKDOWN).is_ok_and(|modes| modes.contains("[confidentiality]")) {
        return anyhow!(
            "the kernel's lockdown keeps eBPF from reading its memory; boot it with lockdown=integrity"
        );
    }
    // That file is not mounted in most containers. No other cause takes this helper from a kernel that has BTF.
    if matches!(is_helper_supported(ProgramType::PerfEvent, BpfHelper::BPF_FUNC_probe_read_kernel), Ok(false))
    {
        return anyhow!(
            "eBPF may not read the kernel's memory, as under lockdown; boot it with lockdown=integrity"
        );
    }
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| matches!(Errno::from_io_error(cause), Some(Errno::PERM | Errno::NOSYS))) {
        return anyhow!("fjbpf has the capabilities for eBPF, but {BARRED}");
    }
    let (error, cause) = (error.to_string(), error.root_cause());
    let what = error.lines().next().unwrap_or_default();
    anyhow!(
        "the kernel refused fjbpf's eBPF ({what}: {cause}); it needs the features of Linux 5.15, and -v shows its reasons"
    )
}

pub fn of_perf(error: &io::Error) -> anyhow::Error {
    let level = std::fs::read_to_string(PARANOID).ok().and_then(|level| level.trim().parse::<i32>().ok());
    let is_admin = holds(CapabilitySet::SYS_ADMIN);
    match (Errno::from_io_error(error), level) {
        // Debian and Ubuntu add these levels, and make no exception for CAP_PERFMON.
        (Some(Errno::ACCESS | Errno::PERM), Some(level @ 3..)) if !is_admin => anyhow!(
            "kernel.perf_event_paranoid is {level}, which keeps perf events for CAP_SYS_ADMIN; set that to 2, or run fjbpf with sudo"
        ),
        (Some(Errno::ACCESS), _) if !is_admin => anyhow!("it is another user's process; run fjbpf with sudo"),
        (Some(Errno::ACCESS | Errno::PERM | Errno::NOSYS), _) => anyhow!("{error}, since {BARRED}"),
        _ => anyhow!("{error}"),
    }
}
