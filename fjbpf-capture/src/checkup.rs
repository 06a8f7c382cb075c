//! Finds out what works on this machine and with a JVM, and how to mend the rest. It leaves nothing changed.

use anyhow::{Context, Result, anyhow, ensure};
use fjbpf_hotspot::{HeapError, HotSpot, ThreadKind, Usage};

use crate::jvm::libjvm::{self, Library};
use crate::jvm::{Link, attach};
use crate::kernel::{self, Events, Kernel, Sampling, Scope, hazard};
use crate::process::Handle;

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

/// Each part is judged by trying it, since a distribution's kernel may have more than its version says.
pub fn machine() -> Vec<Check> {
    // With no process listed, nothing is sampled.
    let sampling = Sampling {
        scope: Scope::Listed,
        counter: None,
        frequency: 499,
        stacks_for: Some("--alloc"),
        follows_allocators: false,
    };
    let plain = Kernel::without_ebpf(&sampling).map(|kernel| kernel.sampler.events);
    let (without_ebpf, meanwhile) = match plain {
        Ok(_) => (Verdict::Limited, ". Meanwhile plain perf events are used, with no workers' states or GC"),
        Err(_) => (Verdict::Broken, ""),
    };
    let needed = |subject, outcome: Result<String>| {
        check(subject, without_ebpf, outcome.map_err(|error| anyhow!("{error:#}{meanwhile}")))
    };
    let mut checks = vec![
        needed("kernel", hazard::check().map(|()| format!("Linux {}", hazard::release()))),
        needed("BTF", kernel::check_btf().map(|()| "has every field that fjbpf reads".into())),
        rights(&plain),
    ];
    let mut counter = plain.ok();
    if checks.iter().all(|check| check.verdict == Verdict::Good) {
        let loaded = Kernel::load(&sampling)
            .and_then(|mut kernel| kernel.start(&[], kernel::now()).map(|()| kernel.sampler.events));
        counter = loaded.as_ref().ok().copied().or(counter);
        checks.push(needed("eBPF", loaded.map(|_| "the programs load and attach".into())));
    }
    checks.extend(counter.map(|counter| check("counter", Verdict::Limited, hardware(counter))));
    checks
}

fn rights(plain: &Result<Events>) -> Check {
    let (verdict, finding) = match (kernel::check_rights(), plain) {
        (_, Err(error)) => (Verdict::Broken, format!("{error:#}")),
        (Ok(()), Ok(_)) => (Verdict::Good, "enough to load eBPF programs".into()),
        (Err(error), Ok(_)) => (
            Verdict::Limited,
            format!(
                "only your own processes, with --pid or a command, and no workers' states or GC: {error}"
            ),
        ),
    };
    Check { subject: "rights", verdict, finding }
}

fn hardware(events: Events) -> Result<String> {
    let counter = events
        .cycle_counter
        .context("cpu-clock, so cycles are estimated; counting them takes eBPF, and in a VM a virtual PMU")?;
    Ok(format!("{}, read at each tick of {}", counter.name(), events.ticker.name()))
}

pub fn jvm(process: &Handle) -> Vec<Check> {
    let opened = Library::find(process).and_then(|library| {
        let usage = library.usage(process)?;
        Ok((usage, kernel::Usdt::of(&library.file).count()))
    });
    let (mut usage, probes) = match opened {
        Ok(opened) => opened,
        Err(error) => return vec![check("JVM", Verdict::Limited, Err::<&str, _>(error))],
    };
    let probes = (probes > 0).then(|| format!("{probes} in its {}", libjvm::LIBRARY));
    let probes = probes.context(
        "none of HotSpot's own, which takes a JDK built with --enable-dtrace; tasks and steals need none",
    );
    let version = format!("HotSpot {}", usage.jvm.version());
    let readable = usage.jvm.gaps().map_or(Ok(version.clone()), |gaps| Err(gaps.context(version)));
    vec![
        check("JVM", Verdict::Limited, readable),
        check("heap", Verdict::Limited, heap(&usage.jvm)),
        check("USDT", Verdict::Limited, probes),
        check("attach", Verdict::Limited, attachable(process, &mut usage)),
        check("workers", Verdict::Limited, workers(&usage.jvm)),
    ]
}

/// A reading that a collection spoils shows nothing against the layout.
fn heap(jvm: &HotSpot) -> Result<&'static str> {
    let oldest = jvm.java_threads().and_then(|threads| threads.last().copied()).unwrap_or(0);
    match jvm.read_heap(|heap| heap.platform_thread(oldest)) {
        Ok(_) | Err(HeapError::Collecting) => Ok("readable, for threads' names, pools and virtual threads"),
        Err(error) => Err(anyhow!(
            "threads' whole names, pools' figures and virtual threads' waits are missing: {error}"
        )),
    }
}

fn attachable(process: &Handle, usage: &mut Usage) -> Result<&'static str> {
    let link = Link::find(process)?;
    ensure!(link.as_ref().is_none_or(Link::is_free), "another fjbpf is attached to it; stop that one first");
    attach::check(process, usage)?;
    Ok(if link.is_some() { "its agent is already loaded" } else { "it can be attached to, and has room" })
}

fn workers(jvm: &HotSpot) -> Result<String> {
    // The list is replaced whenever a thread starts or ends.
    let kinds = (0..5)
        .find_map(|_| jvm.thread_kinds())
        .context("its threads cannot be listed, so samples will have to show them")?;
    let workers = kinds.into_iter().filter(|kind| *kind == ThreadKind::Worker).count();
    ensure!(
        workers > 0,
        "none that run fork/join tasks, so --pid only observes until it has some; --attach loads the agent"
    );
    Ok(format!("{workers} that run fork/join tasks, which the agent can count"))
}
