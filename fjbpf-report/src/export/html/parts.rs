//! Gathers what the page shows, as the JSON that `page/types.d.ts` describes. A part with no data has a reason instead.

use std::collections::BTreeSet;

use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::summary::{Pool, Summary};
use fjbpf_analysis::profile::{Frames, Measure};
use fjbpf_model::text::{count, without_numbers};
use fjbpf_model::units::Nanos;
use serde_json::{Value, json};

use super::links;
use crate::export::notes;
use crate::report::headline;
use crate::report::sections::Section;
use crate::report::table::{Cell, Row, Table};
use crate::report::tables::graph::{all_clear, beyond_the_graph};

const MAX_ROWS: usize = 5000;
/// The page shows this many of each pool's workers, the busiest.
const MAX_WORKERS: usize = 256;

/// Each with its name on the page, and what it weighs.
const MEASURES: [(Measure, &str, &str); 6] = [
    (Measure::Cpu, "CPU", "CPU time, estimated from samples."),
    (Measure::OffCpu, "Blocked", "Time blocked. That of virtual threads is estimated from samples."),
    (
        Measure::Wall,
        "Wall clock",
        "Wall-clock time: running, which is estimated from samples, runnable and asleep.",
    ),
    (Measure::Alloc, "Allocation", "Bytes allocated, estimated from samples."),
    (
        Measure::Live,
        "Alive",
        "Bytes that outlived the last collection, by when they were allocated, estimated from samples.",
    ),
    (
        Measure::NativeMemory,
        "Native",
        "Bytes from malloc and mmap that are not freed, by when they were allocated, estimated from samples.",
    ),
];

const NO_POOL: &str =
    "No fork/join pool has started a worker. Record while the program runs its parallel work.";
const NO_AGENT: &str = "Steals were not measured: that takes the agent. Record again with --pid or --attach.";
const NO_LOG: &str = "This was not measured. Record again with --exact.";
const FILTERED: &str =
    "This takes the whole of a process. Export again without --include, --exclude, --task and --thread.";

pub fn page(analysis: &Analysis, measure: Measure) -> Value {
    let (profile, summary) = (&analysis.profile, analysis.summary_of(measure, Frames::Java));
    let mut views = json!({"": view(analysis, &summary)});
    if summary.processes.len() > 1 {
        for jvm in &summary.jvms {
            views[jvm.pid.to_string()] = view(analysis, &summary.of_process(jvm.pid));
        }
    }
    let measures = MEASURES.iter().filter(|(measure, ..)| profile.has(*measure));
    let pools = summary.pools.iter().map(|it| json!([it.pid, it.id, it.name]));
    json!({
        "title": headline(&summary)[0].split("   ").collect::<Vec<_>>().join(" · "),
        "figures": figures(&summary),
        "caveats": notes::scope(&summary, profile.query()),
        "warnings": summary.warnings,
        "measure": measure,
        "opening_measure": opening_measure(&summary),
        "measures": measures.collect::<Vec<_>>(),
        "with_idle": summary.with_idle,
        "from_ns": profile.range().beginning(),
        "duration_ns": summary.duration_ns,
        "step_ns": summary.step_ns,
        "processes": summary.processes.iter().map(|it| json!([it.pid, it.name])).collect::<Vec<_>>(),
        "pool_names": pools.collect::<Vec<_>>(),
        "views": views,
    })
}

/// CPU time shows nothing of a fault that keeps threads waiting.
fn opening_measure(summary: &Summary) -> Measure {
    let worst = summary.findings.iter().flatten().next();
    let waits = summary.blocking.iter().flatten().filter(|it| worst.is_some_and(|worst| worst.pid == it.pid));
    let waited: Nanos = waits.filter(|it| !it.wait.idle).map(|it| it.time_ns).sum();
    if summary.measure == Measure::Cpu && waited > summary.cpu() { Measure::Wall } else { summary.measure }
}

/// The report's sections, for all processes or for one.
fn view(analysis: &Analysis, summary: &Summary) -> Value {
    let is_split = analysis.profile.query().splits_processes();
    let no_graph = match analysis.fault() {
        Some(fault) => format!("This is missing: {fault}. Record again with --exact."),
        None if !analysis.is_exact() => NO_LOG.into(),
        None if is_split => FILTERED.into(),
        None => "No task was logged. Record while the program runs its parallel work.".into(),
    };
    let no_findings = match summary.findings {
        Some(_) => &all_clear(summary).join(" "),
        None if is_split => FILTERED,
        None => "Findings are about JVMs, and this recording has none. Record one with --pid.",
    };
    let sizes = summary.tasks.iter().filter_map(|task| {
        let sizes = task.sizes.as_ref().filter(|sizes| sizes.count > 0)?;
        Some(json!({"name": task.name, "pid": task.pid, "sizes": sizes}))
    });
    let curves = summary.jvms.iter().filter_map(|jvm| {
        let graph = jvm.graph.as_ref().filter(|graph| graph.span_ns > Nanos(0))?;
        Some(json!({
            "pid": jvm.pid,
            "work_ns": graph.work_ns,
            "span_ns": graph.forked_span_ns,
            "besides": beyond_the_graph(graph).join("; "),
            "points": graph.program_speedup,
            "tasks_alone": graph.speedup.iter().map(|it| it.likely).collect::<Vec<_>>(),
        }))
    });
    let pools = summary.pools.iter().filter(|pool| !pool.workers.is_empty()).map(pool);
    let no_pool =
        if summary.pools.is_empty() { NO_POOL } else { "No worker matches the filters. Filter less." };
    let measured_here = match summary.jvms.iter().any(|jvm| jvm.graph.is_some()) {
        true => {
            "CPU and MEAN are measured in the processes named here, and estimated from samples in any other."
        }
        false => "CPU and MEAN are estimated from samples. Counts are exact.",
    };
    let mut sections: Vec<_> = Section::all().collect();
    sections.sort_by_key(|section| section.topic());
    let sections = sections.into_iter().map(|section| {
        let caption = match section {
            Section::Tasks => Some(measured_here),
            Section::Workers => {
                Some("Shares of the time for which each was observed. SCAN is estimated from samples.")
            }
            _ => None,
        };
        let table = section.table(summary);
        let content = match table.is_empty() {
            true if section.needs_task_log() => no_graph.as_str().into(),
            true => table.if_empty.into(),
            false => table_data(&table, section, caption, summary),
        };
        json!({"id": section.anchor(), "title": table.title, "table": content})
    });
    let findings =
        summary.findings.iter().flatten().map(|it| links::finding(it, summary, analysis.profile.stacks()));
    json!({
        "findings": or_why(findings, no_findings),
        "sections": sections.collect::<Vec<_>>(),
        "sizes": or_why(sizes, &no_graph),
        "speedup": or_why(curves, &no_graph),
        "pools": or_why(pools, no_pool),
    })
}

fn or_why(items: impl Iterator<Item = Value>, why: &str) -> Value {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).map_or(why.into(), Value::Array)
}

fn figures(summary: &Summary) -> Value {
    let samples = &summary.samples;
    let whole =
        (samples.total > 0).then(|| Cell::share(Nanos(samples.complete), Nanos(samples.total)).text());
    json!([
        ["Event", summary.event],
        [
            "Rate",
            summary.frequency.zip(summary.lowest_frequency).map(|rates| {
                let [asked, lowest] = <[u32; 2]>::from(rates).map(|hertz| count(hertz.into()));
                if lowest == asked { format!("{asked} Hz") } else { format!("{lowest} to {asked} Hz") }
            })
        ],
        ["Samples", count(samples.taken)],
        ["Lost samples", count(samples.lost)],
        ["Lost events", count(summary.events_lost)],
        ["Whole stacks", whole],
    ])
}

fn table_data(table: &Table, section: Section, caption: Option<&str>, summary: &Summary) -> Value {
    let cell = |cell: &Cell| match cell {
        Cell::Missing => Value::Null,
        Cell::Word(word) => json!([word, word]),
        _ => json!([cell.text(), cell.value()]),
    };
    let row = |index: usize| {
        let row = &table.rows[index];
        let mut data = links::of_row(section, row, summary);
        data["name"] = json!(row.name);
        data["cells"] = row.cells.iter().map(cell).collect();
        data
    };
    let more = table.rows.len().saturating_sub(MAX_ROWS) as u64;
    let more = (more > 0)
        .then(|| format!("{} lighter rows are left out; `fjbpf report --json` has them.", count(more)));
    json!({
        "caption": caption,
        "lead": table.lead,
        "subject": table.subject,
        "columns": table.columns,
        "rows": heaviest(&table.rows, section).into_iter().map(row).collect::<Vec<_>>(),
        "notes": table.notes.iter().chain(&more).collect::<Vec<_>>(),
    })
}

/// The places of the rows that there is room for. A method can be heavy by its own cost or by its total.
fn heaviest(rows: &[Row], section: Section) -> BTreeSet<usize> {
    let mut by_total: Vec<_> = (0..rows.len()).collect();
    if section == Section::HotSpots {
        by_total.sort_by(|a, b| rows[*a].cells[1].order(rows[*b].cells[1]));
    }
    let in_turn = (0..rows.len()).zip(by_total).flat_map(<[usize; 2]>::from);
    let mut kept = BTreeSet::new();
    for index in in_turn {
        if kept.len() < MAX_ROWS {
            kept.insert(index);
        }
    }
    kept
}

fn pool(pool: &Pool) -> Value {
    let shown = &pool.workers[..pool.workers.len().min(MAX_WORKERS)];
    let workers = shown.iter().map(|it| {
        json!({
            "tid": it.tid,
            "name": it.name,
            "group": without_numbers(&it.name),
            "helper": it.helper,
            "thinned_ns": it.thinned_ns,
            "timeline": it.timeline,
        })
    });
    let is_shown = |tid| shown.iter().any(|worker| worker.tid == tid);
    let matrix = pool.steal_matrix.as_ref().map_or(NO_AGENT.into(), |matrix| {
        let cells = matrix.iter().filter(|cell| is_shown(cell.thief_tid) && is_shown(cell.victim_tid));
        let why = match matrix.len() {
            0 => "No task was stolen in this pool.",
            _ => "No task was stolen among the workers shown. Filter less.",
        };
        or_why(cells.map(|cell| json!([cell.thief_tid, cell.victim_tid, cell.count])), why)
    });
    json!({
        "name": pool.name,
        "pid": pool.pid,
        "workers": workers.collect::<Vec<_>>(),
        "left_out": pool.workers.len() - shown.len(),
        "steals": pool.steals,
        "steals_timed": pool.steals_timed,
        "matrix": matrix,
    })
}
