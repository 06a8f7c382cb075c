//! Makes each JVM's row, from its own totals and its threads'.

use fjbpf_common::kernel::JvmThreadKind;
use fjbpf_model::event::ActivityKind;
use fjbpf_model::units::Nanos;

use super::reading::Reading;
use crate::profile::aggregators::jvms::JvmTotals;
use crate::profile::aggregators::serial;
use crate::profile::catalog::{ProcessIndex, ThreadIndex};
use crate::profile::observed::jvm_thread_kind;
use crate::profile::summary::{CpuSplit, Jvm, Serial, ThreadCpu};

pub fn rows(reading: Reading) -> Vec<Jvm> {
    let mut rows: Vec<_> = reading.catalog.processes().filter_map(|(index, _)| row(reading, index)).collect();
    rows.sort_by_key(|jvm| jvm.pid);
    rows
}

fn thread_cpu(reading: Reading, thread: ThreadIndex, cpu_ns: Nanos) -> ThreadCpu {
    let thread = reading.catalog.thread(thread);
    ThreadCpu { cpu_ns, tid: thread.tid, name: thread.name.clone() }
}

/// Also returns the share of each of the collector's workers.
fn cpu_split(reading: Reading, process: ProcessIndex) -> (CpuSplit, Vec<ThreadCpu>) {
    let has_accounts = reading.catalog.has_ebpf();
    let (mut cpu, mut gc_workers) = (CpuSplit::default(), Vec::new());
    // Of the application's threads together, since one that seldom runs has too few samples to go by.
    let (mut sampled, mut in_kernel) = (Nanos(0), Nanos(0));
    for (thread, spent) in reading.threads_of(process) {
        let on_cpu = if has_accounts { spent.on_cpu() } else { spent.all_sampled };
        match jvm_thread_kind(reading.catalog.thread(thread)) {
            JvmThreadKind::Gc => cpu.gc_ns += on_cpu,
            JvmThreadKind::GcWorker => {
                cpu.gc_ns += on_cpu;
                gc_workers.push(thread_cpu(reading, thread, on_cpu));
            }
            JvmThreadKind::Jit => {
                cpu.jit_ns += on_cpu;
                cpu.jit_runnable += spent.runnable();
            }
            JvmThreadKind::Application => {
                cpu.application_ns += on_cpu;
                sampled += spent.all_sampled;
                in_kernel += spent.in_kernel;
            }
        }
    }
    if has_accounts && (sampled > Nanos(0) || cpu.application_ns == Nanos(0)) {
        let kernel =
            cpu.application_ns.scaled(in_kernel.0 as f64 / sampled.0.max(1) as f64).min(cpu.application_ns);
        cpu.application_ns = cpu.application_ns - kernel;
        cpu.kernel_ns = Some(kernel);
    }
    gc_workers.sort_by(ThreadCpu::order);
    (cpu, gc_workers)
}

fn serial_row(reading: Reading, process: ProcessIndex) -> Serial {
    let mut row = serial::row(reading.threads_of(process).map(|(_, spent)| &spent.serial), reading.steps);
    for (_, spent) in reading.threads_of(process).filter(|(_, spent)| !spent.tasks.is_empty()) {
        row.task_threads += 1;
        row.on_cpu += spent.on_cpu();
        row.runnable += spent.runnable();
    }
    row
}

/// `None` unless the process is a JVM.
fn row(reading: Reading, process: ProcessIndex) -> Option<Jvm> {
    let (known, none) = (reading.catalog.known(process), JvmTotals::default());
    let (version, probes) = (known.latest.jvm_version.clone()?, known.latest.probes);
    let totals = reading.totals.jvms.get(process).unwrap_or(&none);
    let (cpu, gc_workers) = cpu_split(reading, process);
    let times = reading.threads_of(process).filter_map(|(_, spent)| spent.times.as_ref());
    let parks = times.map(|times| times.parks).fold(0, u64::saturating_add);
    let phases = totals.phases.rows(|thread, cpu| thread_cpu(reading, thread, cpu));
    let [pauses, concurrent] = phases.map(|rows| probes.safepoints.then_some(rows));
    Some(Jvm {
        pid: known.latest.pid,
        version,
        attached: known.ever_hooked,
        counted_ns: totals.counted,
        recompiling: totals.mark.row(),
        probes: probes.safepoints.then_some(if probes.usdt { "usdt" } else { "symbols" }),
        elapsed_ns: reading.elapsed(process),
        jit_cpu_ns: Some(cpu.jit_ns),
        cpu,
        gc_count: probes.collections.then_some(totals.collections),
        gc_pause_ns: pauses.as_ref().map(|pauses| pauses.iter().map(|pause| pause.total_ns).sum()),
        pauses,
        concurrent,
        gc_workers,
        safepoints: probes.safepoints.then(|| totals.safepoints()),
        vm_operations: probes.safepoints.then(|| totals.timed(ActivityKind::Operation)),
        compilations: probes.compilations.then(|| totals.timed(ActivityKind::Compilation)),
        class_inits: probes.class_inits.then(|| totals.class_inits()),
        park_calls: probes.parks.then_some(parks),
        timeline: totals.timeline(reading.steps),
        memory: totals.memory.row(reading.steps),
        graph: None,
        bounded_by: None,
        evidence: super::evidence::of(reading, process),
        serial: if known.latest.logs_tasks { serial_row(reading, process) } else { Serial::default() },
    })
}
