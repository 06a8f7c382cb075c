//! The tables of the task graph, and the findings.

use super::SPARKLINE;
use crate::profile::summary::{Finding, Graph, Sizes, Summary};
use crate::report::strip::sparkline;
use crate::report::table::{About, Cell, Row, SPARK, Table};
use crate::text::{count, duration, printable};
use crate::units::Nanos;

fn graphs(summary: &Summary) -> impl Iterator<Item = (crate::units::Pid, &Graph)> {
    summary.jvms.iter().filter_map(|jvm| Some((jvm.pid, jvm.graph.as_ref()?)))
}

fn subject(summary: &Summary, Finding { pid, subject, .. }: &Finding) -> About {
    let task = summary.tasks.iter().find(|it| it.pid == *pid && it.name == *subject);
    let pool = summary.pools.iter().find(|it| it.pid == *pid && it.name == *subject);
    let about = task.map(|it| About::Task(*pid, it.name.clone())).or(pool.map(|it| About::Pool(*pid, it.id)));
    about.unwrap_or(About::Process(*pid))
}

pub fn findings(summary: &Summary) -> Table {
    let rows = summary.findings.iter().flatten().map(|it| Row {
        details: [&it.evidence, &it.advice].map(|text| printable(text).into_owned()).into(),
        about: subject(summary, it),
        ..Row::new(
            format!("{} {}", it.pid, it.kind),
            &it.subject,
            vec![Cell::Share(it.weight), Cell::Word(it.kind)],
        )
    });
    Table {
        if_empty: "Nothing stands out in the pools or the collector so far.",
        ..Table::new("Findings", "SUBJECT", &["AT STAKE", "KIND"], rows)
    }
}

fn work_and_span(graph: &Graph) -> String {
    let parallelism = Cell::or_missing(graph.parallelism, Cell::Ratio).text();
    format!("{}, span {}, parallelism {parallelism}", duration(graph.work_ns), duration(graph.span_ns))
}

/// Tells that the tasks' times are measured rather than sampled.
pub fn brief(summary: &Summary) -> Vec<String> {
    graphs(summary)
        .take(3)
        .map(|(pid, graph)| format!("Measured in pid {pid}: work {}", work_and_span(graph)))
        .collect()
}

fn describe(graph: &Graph) -> Vec<String> {
    let counts = [
        (graph.executions, "executions"),
        (graph.unfinished as u64, "unfinished"),
        (graph.forks, "forks"),
        (graph.submissions, "submissions"),
        (graph.joins, "joins"),
        (graph.unforks, "unforks"),
        (graph.reuses, "reuses"),
        (graph.cancelled, "cancelled"),
        (graph.exceptions, "exceptions"),
        (graph.guesses, "guessed edges"),
    ];
    let counts: Vec<_> = counts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("{what} {}", count(*number)))
        .collect();
    let critical = graph
        .critical_path
        .iter()
        .take(3)
        .map(|it| format!("{} {}", printable(&it.name), Cell::share(it.time_ns, graph.span_ns).text()));
    let speedup = graph
        .speedup
        .iter()
        .filter(|it| [2, 8, 256].contains(&it.cores))
        .map(|it| format!("{:.1} ({:.1}-{:.1}) on {}", it.likely, it.low, it.high, it.cores));
    let active: Vec<_> = graph.timeline.active.iter().map(|most| Some(*most as f64)).collect();
    let mut lines = vec![
        format!("  work      {}", work_and_span(graph)),
        format!(
            "  besides   pool overhead {}, hooks {}",
            duration(graph.overhead_ns),
            duration(graph.hooks_ns)
        ),
        format!("  counts    {}", if counts.is_empty() { "none".into() } else { counts.join(", ") }),
    ];
    if graph.span_ns > Nanos(0) {
        lines.push(format!("  critical  {}", critical.collect::<Vec<_>>().join(", ")));
        lines.push(format!("  speed-up  predicted {} cores", speedup.collect::<Vec<_>>().join(", ")));
        lines.push(format!(
            "  active    {}  up to {}",
            sparkline(&active, SPARKLINE),
            count(graph.timeline.active.iter().copied().max().unwrap_or(0))
        ));
    }
    if graph.forked_span_ns < graph.span_ns.scaled(0.9) {
        lines.insert(
            1,
            format!(
                "            or span {}, if the tasks taken back were stolen",
                duration(graph.forked_span_ns)
            ),
        );
    }
    lines
}

pub fn roots(summary: &Summary) -> Table {
    let lead = graphs(summary)
        .flat_map(|(pid, graph)| [format!("pid {pid}")].into_iter().chain(describe(graph)))
        .collect();
    let rows = graphs(summary).flat_map(|(pid, graph)| {
        graph.roots.iter().map(move |it| {
            Row::new(
                pid,
                &it.name,
                vec![
                    Cell::Time(it.work_ns),
                    Cell::Time(it.span_ns),
                    Cell::or_missing(it.parallelism, Cell::Ratio),
                    Cell::Count(it.count),
                ],
            )
        })
    });
    Table { lead, ..Table::new("Task graph", "ROOT", &["WORK", "SPAN", "PARALLELISM", "COUNT"], rows) }
}

/// Of all histograms. Each mark is two doublings, and the first and the last take what lies beyond.
pub const SCALE: &str = "32ns..0.5s";
const SIZE_COLUMNS: [&str; 7] = ["CPU", "RUNS", SCALE, "P50", "P90", "P99", "MAX"];

pub fn histogram(sizes: &Sizes) -> Cell {
    let mut counts = [None; SPARK];
    for bucket in sizes.histogram.iter().filter(|bucket| bucket.count > 0) {
        let mark = (bucket.below_ns.0 / 64).max(1).ilog2() as usize / 2;
        *counts[mark.min(SPARK - 1)].get_or_insert(0.0) += bucket.count as f64;
    }
    Cell::spark(&counts, sizes.p50_ns.0 as f64)
}

fn size_row(id: impl std::fmt::Display, name: &str, it: &Sizes) -> Row {
    let cells = [Cell::Time(it.total_ns), Cell::Count(it.count), histogram(it)]
        .into_iter()
        .chain([it.p50_ns, it.p90_ns, it.p99_ns, it.max_ns].map(Cell::Time));
    Row::new(id, name, cells.collect())
}

pub fn sizes(summary: &Summary) -> Table {
    let rows = summary.tasks.iter().filter_map(|task| {
        Some(
            size_row(task.pid, &task.name, task.sizes.as_ref()?)
                .about(About::Task(task.pid, task.name.clone())),
        )
    });
    Table::new("Task sizes", "TASK", &SIZE_COLUMNS, rows)
}

pub fn depths(summary: &Summary) -> Table {
    let rows = graphs(summary).flat_map(|(pid, graph)| {
        graph.depths.iter().map(move |it| size_row(pid, &it.depth.to_string(), &it.sizes))
    });
    Table::new("Task sizes by depth", "DEPTH", &SIZE_COLUMNS, rows).sorted()
}
