//! Finds out what works on this machine and with a JVM, and how to mend the rest. It changes nothing.

use anyhow::{Context, Result, ensure};

use crate::event::Counter;
use crate::jvm::hotspot::{self, HotSpot};
use crate::jvm::{Link, attach};
use crate::kernel::{self, Kernel, Scope};
use crate::process::{ElfFiles, Handle};

const OLDEST_KERNEL: (u32, u32) = (5, 15);

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Good,
    /// fjbpf works, but shows less.
    Limited,
    Broken,
}

pub struct Check {
    pub subject: &'static str,
    pub verdict: Verdict,
    /// With the remedy, unless all is well.
    pub finding: String,
}

fn check(subject: &'static str, if_not: Verdict, outcome: Result<impl Into<String>>) -> Check {
    match outcome {
        Ok(finding) => Check { subject, verdict: Verdict::Good, finding: finding.into() },
        Err(error) => Check { subject, verdict: if_not, finding: format!("{error:#}") },
    }
}

pub fn machine() -> Vec<Check> {
    let mut checks = vec![
        check("kernel", Verdict::Broken, release()),
        check("BTF", Verdict::Broken, kernel::check_btf().map(|()| "has every field that fjbpf reads")),
        rights(),
    ];
    if checks.iter().all(|check| check.verdict == Verdict::Good) {
        // With no process listed and the counters off, the programs see nothing.
        let counter = Kernel::load(Scope::Listed, None, 499, true).map(|kernel| kernel.counters.counter);
        let working = counter.as_ref().ok().copied();
        checks.push(check("eBPF", Verdict::Broken, counter.map(|_| "the programs load and attach")));
        checks.extend(working.map(|counter| check("counter", Verdict::Limited, hardware(counter))));
    }
    checks
}

fn rights() -> Check {
    match kernel::check_rights().map_err(|error| (error, Kernel::without_ebpf(None, 499))) {
        Ok(()) => check("rights", Verdict::Good, Ok("enough to load eBPF programs")),
        Err((error, Ok(_))) => {
            let finding = format!(
                "only your own processes, with --pid or a command, and no workers' states or GC: {error}"
            );
            Check { subject: "rights", verdict: Verdict::Limited, finding }
        }
        Err((_, Err(error))) => check("rights", Verdict::Broken, Err::<&str, _>(error)),
    }
}

fn release() -> Result<String> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    ensure!(
        version >= OLDEST_KERNEL,
        "Linux {release} is too old; use {}.{} or later",
        OLDEST_KERNEL.0,
        OLDEST_KERNEL.1
    );
    Ok(format!("Linux {release}"))
}

fn hardware(counter: Counter) -> Result<&'static str> {
    ensure!(
        counter != Counter::CpuClock,
        "cpu-clock, so cycles are estimated; to count them, give this VM a virtual PMU"
    );
    Ok(counter.name())
}

pub fn jvm(process: &Handle) -> Vec<Check> {
    let (jvm, probes) = match open(process) {
        Ok(opened) => opened,
        Err(error) => return vec![check("JVM", Verdict::Limited, Err::<&str, _>(error))],
    };
    let probes = (probes > 0).then(|| format!("{probes} in its {}", hotspot::LIBRARY));
    let probes = probes.context(
        "none of HotSpot's own, which takes a JDK built with --enable-dtrace; tasks and steals need none",
    );
    vec![
        check("JVM", Verdict::Limited, Ok(format!("HotSpot {}", jvm.version()))),
        check("USDT", Verdict::Limited, probes),
        check("attach", Verdict::Limited, attachable(process, &jvm)),
    ]
}

/// The JVM, and its number of USDT probes.
fn open(process: &Handle) -> Result<(HotSpot, usize)> {
    let mappings = process.mappings().ok().context("fjbpf may not read it; run this with sudo")?;
    let mut libraries = mappings.iter().filter(|mapping| mapping.file_name() == hotspot::LIBRARY);
    let found = libraries.find_map(|mapping| {
        let library = ElfFiles::default().open(Some(process), mapping)?;
        Some((hotspot::exports(&library, library.bias(mapping)?)?, kernel::Usdt::of(&library).count()))
    });
    let (exports, probes) = found
        .context("it is not HotSpot, so only hot spots are shown; for JIT names, have it write a perf map")?;
    Ok((HotSpot::open(process, &exports)?, probes))
}

fn attachable(process: &Handle, jvm: &HotSpot) -> Result<&'static str> {
    if let Some(link) = Link::find(process)? {
        ensure!(link.is_free(), "another fjbpf is attached to it; stop that one first");
        return Ok("its agent is already loaded");
    }
    attach::check(process, jvm)?;
    Ok("it can be attached to")
}
