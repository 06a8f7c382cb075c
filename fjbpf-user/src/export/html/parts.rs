//! What the page shows, as the JSON that `page/types.d.ts` describes. A part with no data has a reason instead.

use serde_json::{Value, json};

use crate::analysis::Analysis;
use crate::export::notes;
use crate::export::table::List;
use crate::profile::Measure;
use crate::profile::summary::{Pool, Summary};
use crate::report::headline;
use crate::report::table::{Cell, Row};
use crate::text::count;
use crate::units::Nanos;

const MAX_ROWS: usize = 5000;
/// Of each pool: the busiest.
const MAX_WORKERS: usize = 256;

const NO_POOL: &str =
    "No fork/join pool has started a worker. Record while the program runs its parallel work.";
const NO_AGENT: &str = "Steals were not measured: that takes the agent. Record again with --pid or --attach.";
const NO_LOG: &str = "This was not measured. Record again with --exact.";
const FILTERED: &str =
    "This takes the whole of a process. Export again without --include, --exclude, --task and --thread.";

pub fn page(analysis: &Analysis, summary: &Summary) -> Value {
    let filter = &analysis.profile.filter;
    let is_split = filter.splits_tasks() || !filter.tasks.is_empty();
    let no_graph = match analysis.fault() {
        Some(fault) => format!("This is missing: {fault}. Record again with --exact."),
        None if !analysis.has_task_log() => NO_LOG.into(),
        None if is_split => FILTERED.into(),
        None => "No task was logged. Record while the program runs its parallel work.".into(),
    };
    let no_findings = match summary.findings {
        Some(_) => "Nothing stands out in the pools or the collector.",
        None if is_split => FILTERED,
        None => "Findings are about JVMs, and this recording has none. Record one with --pid.",
    };
    let sizes = summary.tasks.iter().filter_map(|task| {
        let sizes = task.sizes.as_ref().filter(|sizes| sizes.count > 0)?;
        Some(json!({"name": task.name, "pid": task.pid, "sizes": sizes}))
    });
    let curves = summary.jvms.iter().filter_map(|jvm| {
        let graph = jvm.graph.as_ref().filter(|graph| graph.span_ns > Nanos(0))?;
        Some(json!({"pid": jvm.pid, "work_ns": graph.work_ns, "span_ns": graph.span_ns, "points": graph.speedup}))
    });
    let pools = summary.pools.iter().filter(|pool| !pool.workers.is_empty()).map(pool);
    let no_pool =
        if summary.pools.is_empty() { NO_POOL } else { "No worker matches the filters. Filter less." };
    let (weighed_by, unit) = match summary.measure {
        Measure::Cpu => ("CPU time, estimated from samples.", "ns"),
        Measure::OffCpu => ("Time blocked.", "ns"),
        Measure::Alloc => ("Bytes allocated, estimated from samples.", "bytes"),
    };
    let tasks_note = match summary.jvms.iter().filter(|jvm| jvm.graph.is_some()).count() {
        0 => "CPU and MEAN are estimated from samples. Counts are exact.",
        _ => {
            "CPU and MEAN are measured in the processes named here, and estimated from samples in any other."
        }
    };
    json!({
        "title": headline(summary)[0].split("   ").collect::<Vec<_>>().join(" · "),
        "figures": figures(summary),
        "caveats": notes::caveats(summary, filter),
        "weighed_by": weighed_by,
        "unit": unit,
        "duration_ns": summary.duration_ns,
        "step_ns": summary.step_ns,
        "findings": or_why(summary.findings.iter().flatten().map(|it| json!(it)), no_findings),
        "hot_spots": table(summary, List::Methods, weighed_by),
        "tasks": table(summary, List::Tasks, tasks_note),
        "workers": table(summary, List::Workers, "Shares of the time for which each was observed. SCAN is estimated from samples."),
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

fn table(summary: &Summary, list: List, caption: &str) -> Value {
    let table = list.for_people(summary);
    if table.rows.is_empty() {
        let is_filtered = list == List::Methods && summary.measure == Measure::Cpu;
        return if is_filtered {
            "There are no samples. Record for longer, or filter less."
        } else {
            table.if_empty
        }
        .into();
    }
    let cell = |cell: &Cell| {
        if matches!(cell, Cell::Missing) { Value::Null } else { json!([cell.text(), cell.value()]) }
    };
    let row = |row: &Row| json!({"name": row.name, "cells": row.cells.iter().map(cell).collect::<Vec<_>>()});
    let more = table.rows.len().saturating_sub(MAX_ROWS) as u64;
    let more = (more > 0)
        .then(|| format!("{} lighter rows are left out; `fjbpf export -f csv` has them.", count(more)));
    json!({
        "lead": ([caption.to_owned()].iter().chain(&table.lead).collect::<Vec<_>>()),
        "subject": table.subject,
        "columns": table.columns,
        "rows": table.rows.iter().take(MAX_ROWS).map(row).collect::<Vec<_>>(),
        "notes": table.notes.iter().chain(&more).collect::<Vec<_>>(),
    })
}

fn pool(pool: &Pool) -> Value {
    let shown = &pool.workers[..pool.workers.len().min(MAX_WORKERS)];
    let workers = shown.iter().map(|it| {
        json!({"tid": it.tid, "name": it.name, "helper": it.helper, "thinned_ns": it.thinned_ns, "timeline": it.timeline})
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
