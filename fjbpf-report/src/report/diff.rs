//! Shows a diff as plain tables.

use std::io::{self, Write};

use fjbpf_analysis::analysis::diff::{Change, Diff, FindingChange, Per, Unit};
use fjbpf_analysis::profile::Measure;
use fjbpf_model::text::{count, printable};
use fjbpf_model::units::Nanos;

use super::table::{Cell, Row, Table};
use super::write_table;

/// A time that is less in both runs is left to the JSON.
const TRIFLE: Nanos = Nanos::millis(1);

fn row(change: &Change, diff: &Diff) -> Row {
    let each = |figure: u64| figure as f64 / diff.per.as_ref().map_or(1.0, |per| per.executions[0]);
    let cell = |figure: u64| match change.unit {
        Unit::Ns => Cell::Time(Nanos(each(figure).round() as u64)),
        Unit::Bytes => Cell::Bytes(each(figure).round() as u64),
        Unit::Count if diff.per.is_some() => Cell::Amount(each(figure)),
        Unit::Count => Cell::Count(figure),
    };
    let relative = match (change.before, change.after) {
        _ if change.within_noise == Some(true) => Cell::Word("noise"),
        (Some(0), Some(1..)) => Cell::Word("new"),
        (Some(before @ 1..), Some(after)) => Cell::Change(after as f64 / before as f64 - 1.0),
        _ => Cell::Missing,
    };
    Row::new(
        "",
        &change.name,
        vec![Cell::or_missing(change.before, cell), Cell::or_missing(change.after, cell), relative],
    )
}

fn finding(it: &FindingChange) -> Row {
    let state = match (it.before, it.after) {
        (None, _) => "new",
        (_, None) => "gone",
        _ => "in both",
    };
    let shares = [it.before, it.after].map(|share| Cell::or_missing(share, Cell::Share));
    let name = it.place.as_ref().map_or(it.subject.clone(), |place| format!("{}, at {place}", it.subject));
    Row::new("", &name, shares.into_iter().chain([state, it.kind].map(Cell::Word)).collect())
}

pub fn write(diff: &Diff, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if let Some(Per { task, executions }) = &diff.per {
        let [before, after] = executions.map(|it| count(it.round() as u64));
        writeln!(
            out,
            "Figures are for each execution of {}: {before} in BEFORE, and {after} in AFTER.",
            printable(task)
        )?;
    } else if diff.whole_runs {
        writeln!(out, "Two whole runs, compared as they are.")?;
    } else {
        writeln!(
            out,
            "Compared by their rates: AFTER is scaled by {:.2} to the length of BEFORE.",
            diff.scale
        )?;
    }
    writeln!(out, "\"noise\" stands for a difference that sampling alone could explain.")?;
    if matches!(diff.measure, Measure::OffCpu | Measure::Wall) && !diff.with_idle {
        writeln!(out, "Idle waits, as for work or a connection, are left out.")?;
    }
    for (run, warnings) in ["BEFORE", "AFTER"].into_iter().zip(&diff.warnings) {
        for warning in warnings {
            writeln!(out, "In {run}: {}", printable(warning))?;
        }
    }
    let findings = diff.findings.iter().flatten().map(finding);
    let columns = ["BEFORE", "AFTER", "CHANGE", "KIND"];
    write_table(&Table::new("Findings, with the time at stake", "SUBJECT", &columns, findings), limit, out)?;
    let tables = [
        ("Totals", "FIGURE", &diff.totals, usize::MAX),
        ("Methods, by their own cost", "METHOD", &diff.methods, limit),
        ("Waits", "KIND IN METHOD", &diff.waits, limit),
        ("Locks, by who waits for them", "METHOD", &diff.locks, limit),
        ("Time in executors' queues", "EXECUTOR", &diff.queues, limit),
        ("Task types, by CPU", "TASK", &diff.tasks, limit),
        ("Task types, by count", "TASK", &diff.task_counts, limit),
        ("GC pauses", "PAUSE", &diff.pauses, limit),
        ("Class initialisers", "CLASS", &diff.class_inits, limit),
    ];
    tables.into_iter().try_for_each(|(title, subject, changes, limit)| {
        let is_trifle = |it: &&Change| it.unit == Unit::Ns && it.before.max(it.after) < Some(TRIFLE.0);
        let mut changes: Vec<_> = changes.iter().filter(|it| !is_trifle(it)).collect();
        // The totals have an order of their own.
        if limit < usize::MAX {
            changes.sort_by_key(|change| change.within_noise == Some(true));
        }
        let rows = changes.into_iter().map(|change| row(change, diff));
        write_table(&Table::new(title, subject, &["BEFORE", "AFTER", "CHANGE"], rows), limit, out)
    })
}
