//! Writes tables as plain text, for `report` and `top --batch`.

use std::io::{self, Write};

use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::text::{count, duration, printable, wrap};

use super::sections::Section;
use super::strip::Mark;
use super::table::Table;
use super::tables::stacks::no_samples;

const STRIP: usize = 64;
const DETAILS: usize = 96;
/// The lines before a table's rows describe a pool or a JVM each in a few, and are limited as the rows are.
const LINES_FOR_A_ROW: usize = 5;
const LEAST_LINES: usize = 30;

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
        match summary.frequency.zip(summary.lowest_frequency) {
            Some((asked, lowest)) if lowest < asked => format!("{lowest} to {asked}"),
            _ => summary.frequency.map_or("-".into(), |hz| hz.to_string()),
        },
        count(samples.taken),
        count(samples.lost),
        percent(samples.complete, samples.total, 1),
    );
    if summary.events_lost > 0 {
        quality += &format!("   events lost {}", count(summary.events_lost));
    }
    let cpu = percent(summary.cpu().0, summary.duration_ns.0, 0);
    [format!("{}   {}   cpu {cpu}", printable(&target), duration(summary.duration_ns)), quality]
}

/// Shows at most `limit` rows of each section, and leaves out those with nothing in them.
pub fn write(
    summary: &Summary,
    sections: impl IntoIterator<Item = Section>,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}", headline(summary).join("\n"))?;
    // Time off the CPU takes no samples.
    if summary.samples.total == 0 && (summary.measure == Measure::Cpu || summary.methods.is_empty()) {
        writeln!(out, "\n{}", no_samples(summary))?;
    }
    sections.into_iter().try_for_each(|section| write_table(&section.table(summary), limit, out))
}

pub fn write_table(table: &Table, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if table.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{}", table.title)?;
    let lead = &table.lead[..table.lead.len().min(limit.saturating_mul(LINES_FOR_A_ROW).max(LEAST_LINES))];
    lead.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    if lead.len() < table.lead.len() {
        writeln!(out, "  ... and {} more lines", table.lead.len() - lead.len())?;
    }
    if table.rows.is_empty() {
        return Ok(());
    }
    if !table.lead.is_empty() {
        writeln!(out)?;
    }
    let rows = &table.rows[..table.rows.len().min(limit)];
    let widths = table.widths(rows);
    let figures = |cells: Vec<String>| -> String {
        cells.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}")).collect()
    };
    let strips: Vec<_> = rows
        .iter()
        .map(|row| row.strip.as_ref().map(|strip| strip.draw(STRIP.min(strip.steps()))).unwrap_or_default())
        .collect();
    let strip_width =
        strips.iter().map(Vec::len).max().filter(|width| *width > 0).map_or(0, |width| width + 2);
    let mut line =
        |figures: String, strip: String, name: &str| writeln!(out, "{figures}  {strip:<strip_width$}{name}");
    line(
        figures(table.columns.iter().map(|heading| heading.to_string()).collect()),
        String::new(),
        table.subject,
    )?;
    for (row, strip) in rows.iter().zip(strips) {
        line(
            figures(row.cells.iter().map(|cell| cell.text()).collect()),
            strip.iter().map(|it| it.state).collect(),
            &row.name,
        )?;
        for part in row.details.iter().flat_map(|details| wrap(details, DETAILS)) {
            line("  ".into(), String::new(), &part)?;
        }
        if strip.iter().any(|it| it.steals > 0) {
            let mark = |it: &Mark| b" 123456789+"[it.steals.min(10) as usize] as char;
            line(
                figures(vec![String::new(); widths.len()]),
                strip.iter().map(mark).collect(),
                "  its steals",
            )?;
        }
    }
    if rows.len() < table.rows.len() {
        writeln!(out, "  ... and {} more", table.rows.len() - rows.len())?;
    }
    table.notes.iter().take(limit).try_for_each(|note| writeln!(out, "  {note}"))
}
