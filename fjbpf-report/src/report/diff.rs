//! Shows a diff as plain tables.

use std::io::{self, Write};

use fjbpf_analysis::analysis::diff::{Change, Diff, Unit};
use fjbpf_analysis::profile::Measure;
use fjbpf_model::text::printable;
use fjbpf_model::units::Nanos;

use super::table::{Cell, Row, Table};
use super::write_table;

fn row(change: &Change) -> Row {
    let cell = |figure: u64| match change.unit {
        Unit::Ns => Cell::Time(Nanos(figure)),
        Unit::Bytes => Cell::Bytes(figure),
        Unit::Count => Cell::Count(figure),
    };
    let relative = match (change.before, change.after) {
        (Some(0), Some(1..)) => Cell::Word("new"),
        (Some(before @ 1..), Some(after)) => Cell::Change(after as f64 / before as f64 - 1.0),
        _ => Cell::Missing,
    };
    let noise = Cell::Word(if change.within_noise == Some(true) { "noise" } else { "" });
    Row::new(
        "",
        &change.name,
        vec![Cell::or_missing(change.before, cell), Cell::or_missing(change.after, cell), relative, noise],
    )
}

pub fn write(diff: &Diff, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if diff.whole_runs {
        writeln!(out, "Two whole runs, compared as they are.")?;
    } else {
        writeln!(
            out,
            "Compared by their rates: AFTER is scaled by {:.2} to the length of BEFORE.",
            diff.scale
        )?;
    }
    writeln!(out, "\"noise\" marks a change that sampling alone could explain.")?;
    if matches!(diff.measure, Measure::OffCpu | Measure::Wall) && !diff.with_idle {
        writeln!(out, "Idle waits, as for work or a connection, are left out.")?;
    }
    for (run, warnings) in ["BEFORE", "AFTER"].into_iter().zip(&diff.warnings) {
        for warning in warnings {
            writeln!(out, "In {run}: {}", printable(warning))?;
        }
    }
    let tables = [
        ("Totals", "FIGURE", &diff.totals, usize::MAX),
        ("Methods, by their own cost", "METHOD", &diff.methods, limit),
        ("Task types, by CPU", "TASK", &diff.tasks, limit),
        ("Task types, by count", "TASK", &diff.task_counts, limit),
        ("GC pauses", "PAUSE", &diff.pauses, limit),
        ("Class initialisers", "CLASS", &diff.class_inits, limit),
    ];
    tables.into_iter().try_for_each(|(title, subject, changes, limit)| {
        write_table(
            &Table::new(title, subject, &["BEFORE", "AFTER", "CHANGE", ""], changes.iter().map(row)),
            limit,
            out,
        )
    })
}
