//! Makes the tables of what the JVMs did for themselves.

use std::cmp::Reverse;

use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::{GcPhase, Jvm, Safepoints, Summary, Timed};
use fjbpf_model::text::{bytes, count, duration, printable};
use fjbpf_model::units::Nanos;

use super::{SPARKLINE, at_place, memory};
use crate::report::strip::sparkline;
use crate::report::table::{About, Cell, Row, Table};

/// The busiest are described, and the rest are left to the JSON.
const MAX_JVMS: usize = 3;
/// The most rows for each kind of heavy hitter.
const MAX_OF_A_KIND: usize = 100;

fn cpu(jvm: &Jvm) -> Nanos {
    jvm.cpu.application_ns + jvm.cpu.gc_ns + jvm.cpu.jit_ns + jvm.cpu.kernel_ns.unwrap_or_default()
}

pub(super) fn recompiling(jvm: &Jvm) -> Option<String> {
    let [from, to] = jvm.recompiling.map(|it| [it.from_ns, it.to_ns])?.map(duration);
    Some(format!("recompiling for the agent from {from} to {to}, and ran slowly then"))
}

fn describe(summary: &Summary, jvm: &Jvm) -> Vec<String> {
    let name = summary.process_name(jvm.pid);
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let [application, gc, jit, kernel] =
        [Some(jvm.cpu.application_ns), Some(jvm.cpu.gc_ns), Some(jvm.cpu.jit_ns), jvm.cpu.kernel_ns]
            .map(|part| Cell::or_missing(part, |part| Cell::share(part, cpu(jvm))).text());
    let of_elapsed = |time: Nanos| {
        format!(
            "{} ({})",
            duration(time),
            Cell::share(time, jvm.elapsed_ns.unwrap_or_default().max(time)).text()
        )
    };
    let paused = jvm.gc_pause_ns.map(of_elapsed);
    let safepoints = jvm.safepoints.as_ref().map(|all| {
        let [reaching, longest] = [all.reaching_ns, all.max_reaching_ns].map(duration);
        format!(
            "{} in {}; to reach {reaching}, at most {longest}",
            count(all.count),
            of_elapsed(all.total_ns)
        )
    });
    let mut lines = vec![
        printable(&format!(
            "{name}, pid {}, JDK {}: elapsed {}",
            jvm.pid,
            jvm.version,
            or_dash(jvm.elapsed_ns.map(duration))
        ))
        .into_owned(),
        format!(
            "  CPU       {}: application {application}, GC {gc}, JIT {jit}, kernel {kernel}",
            duration(cpu(jvm))
        ),
        format!("  GC        collections {}, paused {}", or_dash(jvm.gc_count.map(count)), or_dash(paused)),
        format!("  stops     safepoints {}", or_dash(safepoints)),
    ];
    lines.extend(recompiling(jvm).map(|what| format!("  JIT       {what}")));
    let (timeline, resident) =
        (jvm.timeline.as_ref(), jvm.memory.as_ref().map(|it| memory::held(&it.timeline.resident_bytes)));
    let limit =
        jvm.memory.as_ref().and_then(|it| it.limit_bytes).map(|limit| format!(", limit {}", bytes(limit)));
    let series = [
        ("resident", resident.as_ref(), bytes as fn(u64) -> String, limit),
        ("heap", timeline.map(|it| &it.heap_used_bytes), bytes, None),
        ("threads", timeline.map(|it| &it.threads), count, None),
        ("classes", timeline.map(|it| &it.classes), count, None),
    ];
    for (what, values, show, limit) in series {
        let Some(values) = values else { continue };
        let read = || values.iter().flatten().copied();
        if let Some((last, most)) = read().next_back().zip(read().max()) {
            let line = sparkline(
                &values.iter().map(|value| value.map(|it| it as f64)).collect::<Vec<_>>(),
                SPARKLINE,
            );
            lines.push(format!(
                "  {what:<10}{line}  last {}, most {}{}",
                show(last),
                show(most),
                limit.unwrap_or_default()
            ));
        }
    }
    lines
}

/// Each JVM in brief, and then all that took the most time, of whatever kind.
pub fn overview(summary: &Summary) -> Table {
    of_the_busiest(summary, MAX_JVMS)
}

pub fn of_the_busiest(summary: &Summary, described: usize) -> Table {
    let mut jvms: Vec<_> = summary.jvms.iter().collect();
    jvms.sort_by_key(|jvm| Reverse(cpu(jvm)));
    let mut lead: Vec<_> = jvms.iter().take(described).flat_map(|jvm| describe(summary, jvm)).collect();
    lead.extend(
        (jvms.len() > described)
            .then(|| format!("... and {} more; choose a process to see its JVM", jvms.len() - described)),
    );

    let mut rows = Vec::new();
    let mut add = |kind: &'static str, hitters: &mut dyn Iterator<Item = (Nanos, Option<u64>, String)>| {
        for (time, times, name) in hitters.take(MAX_OF_A_KIND).filter(|(time, ..)| *time > Nanos(0)) {
            let about = match kind {
                "method" => About::Method(name.clone()),
                "task" => {
                    let task = summary.tasks.iter().find(|it| it.name == name && it.cpu_ns == time);
                    task.map_or(About::Nothing, |it| About::Task(it.pid, name.clone()))
                }
                _ => About::Nothing,
            };
            rows.push(
                Row::new(
                    kind,
                    &name,
                    vec![Cell::Time(time), Cell::or_missing(times, Cell::Count), Cell::Word(kind)],
                )
                .about(about),
            );
        }
    };
    let timed = |it: &Timed| (it.total_ns, Some(it.count), it.name.clone());
    let phase = |it: &GcPhase| (it.total_ns, Some(it.count), it.name.clone());
    for jvm in &jvms {
        add("GC pause", &mut jvm.pauses.iter().flatten().map(phase));
        add("concurrent GC", &mut jvm.concurrent.iter().flatten().map(phase));
        add("VM operation", &mut jvm.vm_operations.iter().flatten().map(timed));
        let reaching =
            |it: &Safepoints| (it.reaching_ns, Some(it.count), "waiting for threads to stop".into());
        add("safepoint", &mut jvm.safepoints.iter().map(reaching));
        add("compiling", &mut jvm.compilations.iter().flatten().map(timed));
        add(
            "class init",
            &mut jvm.class_inits.iter().flatten().map(|it| (it.self_ns, Some(it.count), it.class.clone())),
        );
    }
    add("task", &mut summary.tasks.iter().map(|it| (it.cpu_ns, it.runs(), it.name.clone())));
    let in_tasks = summary.blocking.iter().flatten().filter(|it| it.task.is_some());
    add("blocked", &mut in_tasks.map(|it| (it.time_ns, it.count, at_place(&it.place, &it.stack, None))));
    if summary.measure == Measure::Cpu && !jvms.is_empty() {
        add(
            "method",
            &mut summary.methods.iter().map(|it| (Nanos(it.cost.amounts()[0]), None, it.name.clone())),
        );
    }
    Table {
        lead,
        if_empty: if jvms.is_empty() { "No HotSpot JVM has been seen." } else { "" },
        ..Table::new("JVM", "HEAVY HITTER", &["TIME", "COUNT", "KIND"], rows).sorted()
    }
}

/// Names a row by its JVM too, where there are several.
pub(super) fn of_jvm(summary: &Summary, jvm: &Jvm, name: &str) -> String {
    if summary.jvms.len() > 1 { format!("{name} (pid {})", jvm.pid) } else { name.into() }
}

pub fn gc(summary: &Summary) -> Table {
    let mut rows = Vec::new();
    for jvm in &summary.jvms {
        let pauses = jvm.pauses.iter().flatten().map(|it| (it, "pause"));
        for (it, kind) in pauses.chain(jvm.concurrent.iter().flatten().map(|it| (it, "concurrent"))) {
            let mut cells = vec![Cell::Time(it.total_ns), Cell::Count(it.count)];
            cells.extend([it.mean_ns, it.p50_ns, it.p99_ns, it.max_ns].map(Cell::Time));
            cells.push(Cell::or_missing(it.balance.as_ref(), |it| Cell::Count(it.most_workers as u64)));
            cells.push(Cell::or_missing(it.balance.as_ref(), |it| Cell::Ratio(it.imbalance)));
            rows.push(Row::new(jvm.pid, &of_jvm(summary, jvm, &format!("{kind} {}", it.name)), cells));
        }
    }
    Table {
        notes: vec![
            "IMBALANCE is the busiest worker's CPU time over the mean, without spinning: 1.00 is even."
                .into(),
        ],
        ..Table::new(
            "GC",
            "PHASE",
            &["TOTAL", "COUNT", "MEAN", "P50", "P99", "MAX", "WORKERS", "IMBALANCE"],
            rows,
        )
        .sorted()
        .or_say("No collection has been seen. `fjbpf doctor` tells whether they can be.")
    }
}

pub fn class_inits(summary: &Summary) -> Table {
    let all = summary.jvms.iter().flat_map(|jvm| jvm.class_inits.iter().flatten().map(move |it| (jvm, it)));
    let rows = all.map(|(jvm, it)| {
        Row::new(
            jvm.pid,
            &of_jvm(summary, jvm, &it.class),
            vec![Cell::Time(it.self_ns), Cell::Time(it.total_ns)],
        )
    });
    Table::new("Class initialisers", "CLASS", &["SELF", "TOTAL"], rows)
        .sorted()
        .or_say("No class was initialised. To see start-up, launch the JVM through fjbpf.")
}
