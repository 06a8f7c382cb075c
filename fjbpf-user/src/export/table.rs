//! One of the summary's lists as CSV or XML. The columns are the JSON's keys, with the same units.

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use super::csv_error;
use crate::profile::Measure;
use crate::profile::summary::Summary;
use crate::report::table::Table;
use crate::report::tables::{self, Maker, graph, jvm, pools, stacks};
use crate::text::{cell, printable};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum List {
    #[default]
    Methods,
    Tasks,
    Workers,
    Blocking,
    Allocations,
    Pauses,
    ClassInits,
    Findings,
    Processes,
}

fn values<'a, T: Serialize + 'a>(rows: impl IntoIterator<Item = &'a T>) -> impl Iterator<Item = Value> {
    rows.into_iter().map(|row| serde_json::to_value(row).unwrap_or_default())
}

fn with(key: &'static str, value: impl Into<Value>) -> impl Fn(Value) -> Value {
    let value = value.into();
    move |mut row| {
        row[key] = value.clone();
        row
    }
}

impl List {
    fn columns(self, measure: Measure) -> &'static str {
        match self {
            Self::Methods if measure == Measure::Alloc => "name self_bytes total_bytes calls",
            Self::Methods => "name self_ns total_ns self_cycles calls",
            Self::Tasks => {
                "pid type cpu_ns cycles count stolen forked unforked direct mean_ns blocked_ns p50_ns p99_ns critical_ns alloc_bytes"
            }
            Self::Workers => {
                "pid pool tid name helper on_cpu_ns runnable_ns blocked_ns join_ns gc_ns idle_ns observed_ns scanning_ns migrations"
            }
            Self::Blocking => "pid task place cause time_ns count",
            Self::Allocations => "pid task place class bytes objects",
            Self::Pauses => "pid name total_ns count mean_ns p50_ns p90_ns p99_ns max_ns",
            Self::ClassInits => "pid class self_ns total_ns count",
            Self::Findings => "pid kind subject evidence advice weight",
            Self::Processes => "pid name cpu_ns",
        }
    }

    /// The report's table of the same things.
    pub fn for_people(self, summary: &Summary) -> Table {
        let (make, if_empty): (Maker, _) = match self {
            Self::Methods => (stacks::hot_spots, None),
            Self::Tasks => (tables::tasks, None),
            Self::Workers => (pools::workers, None),
            Self::Blocking => (stacks::blocking, None),
            Self::Allocations => (stacks::allocating_places, Some(stacks::no_stacks(Measure::Alloc, true))),
            Self::Pauses => (jvm::gc, Some("No GC pause was seen.")),
            Self::ClassInits => (jvm::class_inits, Some("No class initialiser was seen to run.")),
            Self::Findings => (
                graph::findings,
                summary.findings.is_none().then_some(
                    "Findings need a JVM, read without --include, --exclude, --task and --thread.",
                ),
            ),
            Self::Processes => (tables::processes, None),
        };
        let table = make(summary);
        Table { if_empty: if_empty.unwrap_or(table.if_empty), ..table }
    }

    fn rows(self, summary: &Summary) -> Vec<Value> {
        let (pools, jvms) = (summary.pools.iter(), summary.jvms.iter());
        match self {
            Self::Methods => values(&summary.methods).collect(),
            Self::Tasks => values(&summary.tasks).collect(),
            Self::Workers => pools
                .flat_map(|it| values(&it.workers).map(with("pid", it.pid.0)).map(with("pool", &*it.name)))
                .collect(),
            Self::Blocking => values(summary.blocking.as_deref().unwrap_or_default()).collect(),
            Self::Allocations => values(summary.allocations.iter().flat_map(|it| &it.places)).collect(),
            Self::Pauses => {
                jvms.flat_map(|it| values(it.pauses.iter().flatten()).map(with("pid", it.pid.0))).collect()
            }
            Self::ClassInits => jvms
                .flat_map(|it| values(it.class_inits.iter().flatten()).map(with("pid", it.pid.0)))
                .collect(),
            Self::Findings => values(summary.findings.iter().flatten()).collect(),
            Self::Processes => values(&summary.processes).collect(),
        }
    }
}

/// What was not measured is an empty cell.
pub fn write_csv(summary: &Summary, list: List, out: &mut dyn Write) -> io::Result<()> {
    let (columns, mut out) = (list.columns(summary.measure).split(' '), csv::Writer::from_writer(out));
    out.write_record(columns.clone()).map_err(csv_error)?;
    for row in list.rows(summary) {
        let text = |column: &str| match &row[column] {
            Value::Null => String::new(),
            Value::String(text) => cell(text).into_owned(),
            figure => figure.to_string(),
        };
        out.write_record(columns.clone().map(text)).map_err(csv_error)?;
    }
    out.flush()
}

/// What was not measured has no attribute.
pub fn write_xml(summary: &Summary, list: List, out: &mut dyn Write) -> io::Result<()> {
    let name = list.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<table name=\"{name}\" duration_ns=\"{}\">",
        summary.duration_ns
    )?;
    for row in list.rows(summary) {
        write!(out, "  <row")?;
        for column in list.columns(summary.measure).split(' ') {
            match &row[column] {
                Value::Null => {}
                Value::String(text) => {
                    write!(out, " {column}=\"{}\"", quick_xml::escape::escape(printable(text)))?
                }
                figure => write!(out, " {column}=\"{figure}\"")?,
            }
        }
        writeln!(out, "/>")?;
    }
    writeln!(out, "</table>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_list_has_a_table_that_says_why_it_is_empty() {
        for list in List::value_variants() {
            let table = list.for_people(&Summary::default());
            assert!(table.rows.is_empty() && !table.if_empty.is_empty(), "{}", table.title);
        }
    }
}
