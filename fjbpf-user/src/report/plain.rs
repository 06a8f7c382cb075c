//! Tables as plain text, for `report` and `top --batch`.

use std::io::{self, Write};

use super::table::Table;
use super::tables;
use crate::profile::summary::Summary;
use crate::text::{count, duration, printable};

/// What was profiled, and the figures that say how far to trust the rest.
pub fn headline(summary: &Summary) -> [String; 2] {
    let target = match (&summary.processes[..], &summary.jvms[..]) {
        ([process], [jvm]) => format!("pid {} {} (JDK {})", process.pid, process.name, jvm.version),
        ([process], _) => format!("pid {} {}", process.pid, process.name),
        (processes, [_]) => format!("{} processes, 1 JVM", processes.len()),
        (processes, jvms) => format!("{} processes, {} JVMs", processes.len(), jvms.len()),
    };
    let percent = |part: u64, whole: u64, decimals: usize| match whole {
        0 => "-".to_owned(),
        _ => format!("{:.decimals$}%", 100.0 * part as f64 / whole as f64),
    };
    let samples = &summary.samples;
    let mut quality = format!(
        "{} {} Hz   samples {}   lost {}   whole stacks {}",
        summary.event.unwrap_or("-"),
        summary.frequency.map_or("-".into(), |hz| hz.to_string()),
        count(samples.total),
        count(samples.lost),
        percent(samples.complete, samples.total, 1),
    );
    if summary.events_lost > 0 {
        quality += &format!("   events lost {}", count(summary.events_lost));
    }
    let cpu = percent(summary.cpu().0, summary.duration_ns.0, 0);
    [format!("{}   {}   cpu {cpu}", printable(&target), duration(summary.duration_ns)), quality]
}

/// Shows at most `limit` rows of each table.
pub fn write(summary: &Summary, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", headline(summary).join("\n"))?;
    tables::ALL.iter().try_for_each(|table| write_table(&table(summary), limit, out))
}

fn write_table(table: &Table, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}", table.title)?;
    if table.rows.is_empty() {
        return writeln!(out, "  {}", table.if_empty);
    }
    let rows = &table.rows[..table.rows.len().min(limit)];
    let widths = table.widths(rows);
    let mut line = |cells: Vec<String>, name: &str| {
        cells.iter().zip(&widths).try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
        writeln!(out, "  {name}")
    };
    line(table.columns.iter().map(|heading| heading.to_string()).collect(), table.subject)?;
    rows.iter().try_for_each(|row| line(row.cells.iter().map(|cell| cell.text()).collect(), &row.name))?;
    if rows.len() < table.rows.len() {
        writeln!(out, "  ... and {} more", table.rows.len() - rows.len())?;
    }
    table.notes.iter().take(limit).try_for_each(|note| writeln!(out, "  {note}"))
}
