//! Makes the tables of the task graph, and the findings.

use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::{Finding, Graph, Jvm, Sizes, Speedup, Summary, WhatIf};
use fjbpf_model::text::{count, duration, printable, some_of};
use fjbpf_model::units::Nanos;

use super::SPARKLINE;
use crate::report::strip::sparkline;
use crate::report::table::{About, Cell, Place, Row, SPARK, Table};

const STUCK_AFTER: Nanos = Nanos::millis(2500);
const NEEDS_EXACT: &str = "These are measured only with --exact, and from the start of the run.";

fn graphs(summary: &Summary) -> impl Iterator<Item = (fjbpf_model::units::Pid, &Graph)> {
    summary.jvms.iter().filter_map(|jvm| Some((jvm.pid, jvm.graph.as_ref()?)))
}

/// The task type or the pool that a finding is about, or else its process.
pub fn subject(summary: &Summary, Finding { pid, subject, kind, place, .. }: &Finding) -> About {
    if let Some(frame) = place.clone().filter(|_| *kind == "leak") {
        let measure = if subject == "heap" { Measure::Live } else { Measure::NativeMemory };
        return About::Place(Place { pid: *pid, task: None, frame, measure });
    }
    let task = summary.tasks.iter().find(|it| it.pid == *pid && it.name == *subject);
    let pool = summary.pools.iter().find(|it| it.pid == *pid && it.name == *subject);
    let about = task.map(|it| About::Task(*pid, it.name.clone())).or(pool.map(|it| About::Pool(*pid, it.id)));
    about.unwrap_or(About::Process(*pid))
}

pub fn findings(summary: &Summary) -> Table {
    let rows = summary.findings.iter().flatten().map(|it| Row {
        details: details(summary, it).map(|text| printable(&text).into_owned()).collect(),
        about: subject(summary, it),
        ..Row::new(
            format!("{} {} {}", it.pid, it.kind, it.subject),
            &it.subject,
            vec![Cell::Share(it.weight), Cell::Word(it.kind)],
        )
    });
    let table = Table::new("Findings", "SUBJECT", &["AT STAKE", "KIND"], rows);
    let lead = summary.findings.as_ref().filter(|it| it.is_empty()).map(|_| all_clear(summary));
    Table { lead: lead.unwrap_or_default(), ..table }
        .or_say("Findings need a JVM, read without --include, --exclude, --task and --thread.")
}

fn details(summary: &Summary, it: &Finding) -> impl Iterator<Item = String> {
    let process = (summary.jvms.len() > 1).then(|| format!("In pid {} ({}).", it.pid, it.process));
    let place = it.place.as_ref().map(|place| format!("Look at {place}."));
    process
        .into_iter()
        .chain([it.evidence.clone(), format!("{} {}", place.unwrap_or_default(), it.advice).trim().into()])
}

/// What is said where there is no finding: what bounds each JVM, and what could not be looked for.
pub fn all_clear(summary: &Summary) -> Vec<String> {
    let bound = |jvm: &Jvm| {
        let whose = (summary.jvms.len() > 1)
            .then(|| format!("pid {} ({}): ", jvm.pid, summary.process_name(jvm.pid)));
        Some(printable(&format!("{}{}", whose.unwrap_or_default(), jvm.bounded_by.as_ref()?)).into_owned())
    };
    let has_busy_pool =
        |jvm: &&Jvm| summary.pools.iter().any(|pool| pool.pid == jvm.pid && !pool.tasks.is_empty());
    let missing = if !summary.ebpf {
        Some("Waits and hangs were not looked for; that takes eBPF, so run it with sudo.")
    } else if summary.duration_ns < STUCK_AFTER {
        Some("A hang takes up to three seconds to tell.")
    } else if summary.jvms.iter().filter(has_busy_pool).any(|jvm| jvm.graph.is_none()) {
        Some("--exact would also tell how much of its pools' work must run in order.")
    } else {
        None
    };
    let bounds = summary.jvms.iter().filter_map(bound);
    ["Nothing is found to be wrong.".into()]
        .into_iter()
        .chain(bounds)
        .chain(missing.map(String::from))
        .collect()
}

fn work_and_span(graph: &Graph) -> String {
    let parallelism = Cell::or_missing(graph.forked_parallelism, Cell::Ratio).text();
    format!("{}, span {}, parallelism {parallelism}", duration(graph.work_ns), duration(graph.forked_span_ns))
}

/// Tells that the tasks' times are measured rather than sampled.
pub fn brief(summary: &Summary) -> Vec<String> {
    graphs(summary)
        .take(3)
        .map(|(pid, graph)| format!("Measured in pid {pid}: work {}", work_and_span(graph)))
        .collect()
}

fn points(curve: &[Speedup]) -> String {
    let shown = curve.iter().filter(|it| [2, 8, 256].contains(&it.cores));
    let points = shown.map(|it| format!("{:.1} ({:.1}-{:.1}) on {}", it.likely, it.low, it.high, it.cores));
    format!("{} cores", points.collect::<Vec<_>>().join(", "))
}

/// What the program's speed-up knows of and the tasks' own does not.
pub fn beyond_the_graph(graph: &Graph) -> Vec<String> {
    let locks = graph.lock_wait_ns.map_or("locks unseen, which takes eBPF and two workers".into(), |time| {
        format!("{} of waiting for locks", duration(time))
    });
    let mut parts = vec![format!("about {} of CPU outside tasks", duration(graph.serial_ns)), locks];
    // Less than this would not show in the figures.
    let is_notable = |time: &Nanos| *time > graph.work_ns.scaled(0.01);
    if let Some(time) = graph.other_wait_ns.filter(is_notable) {
        parts.push(format!("only the low end allows for {} of other waits in tasks", duration(time)));
    }
    if is_notable(&graph.idle_ns) {
        let fate = if graph.counts_idle_time { "counts as serial" } else { "is left out" };
        parts.push(format!("about {} with nothing running {fate}", duration(graph.idle_ns)));
    }
    parts
}

fn what_if(it: &WhatIf) -> [String; 3] {
    let types: Vec<_> = it
        .types
        .iter()
        .map(|it| format!("{} were {} times as fast", printable(&it.name), it.factor))
        .collect();
    let gains = it.speedup.iter().filter(|it| [1, 2, 8, 256].contains(&it.cores));
    let gains: Vec<_> = gains.map(|it| format!("{:.2} on {}", it.likely, it.cores)).collect();
    [
        format!(
            "  what if   {}",
            if types.is_empty() { "no type of this JVM's matches".into() } else { some_of(&types) }
        ),
        format!("              work {}, span {}", duration(it.work_ns), duration(it.forked_span_ns)),
        format!("              predicted speed over the present: {} cores", gains.join(", ")),
    ]
}

fn describe(graph: &Graph) -> Vec<String> {
    let counts = [
        (graph.executions, "executions"),
        (graph.carried_over, "begun before the range"),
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
    let critical = graph.forked_critical_path.iter().take(3).map(|it| {
        format!("{} {}", printable(&it.name), Cell::share(it.time_ns, graph.forked_span_ns).text())
    });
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
        lines.push("  speed-up  predicted for the program".into());
        lines.push(format!("              {}", points(&graph.program_speedup)));
        lines.extend(beyond_the_graph(graph).iter().map(|part| format!("              {part}")));
        lines.push("            and for its tasks alone".into());
        lines.push(format!("              {}", points(&graph.speedup)));
        lines.push(format!(
            "  active    {}  up to {}",
            sparkline(&active, SPARKLINE),
            count(graph.timeline.active.iter().copied().max().unwrap_or(0))
        ));
    }
    lines.extend(graph.what_if.iter().flat_map(what_if));
    if graph.forked_span_ns < graph.span_ns.scaled(0.9) {
        lines.insert(
            1,
            format!(
                "            as run, with the tasks that were taken back in order, the span was {}",
                duration(graph.span_ns)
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
                    Cell::Time(it.forked_span_ns),
                    Cell::or_missing(it.forked_parallelism, Cell::Ratio),
                    Cell::Count(it.count),
                ],
            )
        })
    });
    Table { lead, ..Table::new("Task graph", "ROOT", &["WORK", "SPAN", "PARALLELISM", "COUNT"], rows) }
        .or_say(NEEDS_EXACT)
}

/// The scale of every histogram. Each mark is two doublings, and the first and the last take what lies beyond.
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
    Table::new("Task sizes", "TASK", &SIZE_COLUMNS, rows).or_say(NEEDS_EXACT)
}

pub fn depths(summary: &Summary) -> Table {
    let rows = graphs(summary).flat_map(|(pid, graph)| {
        graph.depths.iter().map(move |it| size_row(pid, &it.depth.to_string(), &it.sizes))
    });
    Table::new("Task sizes by depth", "DEPTH", &SIZE_COLUMNS, rows).sorted().or_say(NEEDS_EXACT)
}
