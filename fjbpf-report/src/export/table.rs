//! Writes one of the summary's lists as CSV or XML. The columns are the JSON's keys, with the same units.

use std::io::{self, Write};

use clap::ValueEnum;
use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::{Lock, Summary};
use fjbpf_model::text::{cell, printable};
use serde::Serialize;
use serde_json::Value;

use super::csv_error;
use crate::report::sections::Section;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum List {
    #[default]
    Methods,
    Tasks,
    Workers,
    Blocking,
    Locks,
    LongestWaits,
    Threads,
    Executors,
    Allocations,
    Live,
    NativeMemory,
    Memory,
    Collections,
    Traced,
    SlowCalls,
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

/// Brings the figures of an executor's `queue_wait` up beside its others.
fn with_waits(mut executor: Value) -> Value {
    for figure in ["mean", "total", "p50", "p99", "max"] {
        executor[format!("{figure}_wait_ns")] = executor["queue_wait"][format!("{figure}_ns")].take();
    }
    executor
}

/// A row for each place where its waiters were, and for each where its holder was.
fn places_of_lock(lock: &Lock) -> impl Iterator<Item = Value> {
    let waiters = values(&lock.waiters).map(with("role", "waiter"));
    let places = waiters.chain(values(lock.holders.iter().flatten()).map(with("role", "holder")));
    let places = places.map(with("pid", lock.pid.0)).map(with("class", lock.class.clone()));
    places.map(with("kind", lock.kind.key())).map(with("wait_ns", lock.wait_ns.0))
}

impl List {
    fn columns(self, measure: Measure) -> &'static str {
        match self {
            Self::Methods if measure.is_in_bytes() => "name self_bytes total_bytes calls",
            Self::Methods => "name self_ns total_ns self_cycles calls uncertain_ns",
            Self::Tasks => {
                "pid type cpu_ns cycles count stolen forked unforked direct mean_ns blocked_ns p50_ns p99_ns critical_ns alloc_bytes failed mean_is_per_fork uncertain_ns forked_critical_ns"
            }
            Self::Workers => {
                "pid pool tid name helper on_cpu_ns runnable_ns blocked_ns join_ns gc_ns idle_ns observed_ns scanning_ns migrations"
            }
            Self::Blocking => {
                "pid task place cause time_ns count kind idle estimated virtual runnable p50_ns p99_ns max_ns"
            }
            Self::Locks => "pid class kind wait_ns role place time_ns running_ns",
            Self::LongestWaits => "pid tid thread task place kind on start_time start_ns time_ns open",
            Self::Threads => "pid name virtual count started cpu_ns runnable_ns blocked_ns",
            Self::Executors => {
                "pid name class cpu_ns most_workers busy most_queued executed rejected mean_wait_ns total_wait_ns p50_wait_ns p99_wait_ns max_wait_ns"
            }
            Self::Allocations | Self::Live => {
                "pid task place class bytes objects live_bytes live_objects mean_age_ns oldest_ns"
            }
            Self::NativeMemory => "pid place call unfreed_bytes unfreed_blocks bytes mean_age_ns oldest_ns",
            Self::Memory => {
                "pid resident_bytes most_resident_bytes limit_bytes heap_bytes metaspace_bytes code_bytes stack_bytes direct_buffer_bytes file_bytes other_bytes heap_limit_bytes heap_after_gc_bytes"
            }
            Self::Collections => "pid end_ns collector cause heap_after_bytes",
            Self::Traced => {
                "pid method calls total_ns mean_ns p50_ns p90_ns p99_ns max_ns slow listed_above_ns"
            }
            Self::SlowCalls => "pid tid thread method start_time start_ns time_ns",
            Self::Pauses => "pid name total_ns count mean_ns p50_ns p90_ns p99_ns max_ns",
            Self::ClassInits => "pid class self_ns total_ns count",
            Self::Findings => "pid kind subject evidence advice weight place process",
            Self::Processes => "pid name cpu_ns",
        }
    }

    /// The report's section on the same things.
    pub fn section(self) -> Section {
        match self {
            Self::Methods => Section::HotSpots,
            Self::Tasks => Section::Tasks,
            Self::Workers => Section::Workers,
            Self::Blocking => Section::Blocked,
            Self::Locks => Section::Locks,
            Self::LongestWaits => Section::LongestWaits,
            Self::Threads => Section::Threads,
            Self::Executors => Section::Executors,
            Self::Allocations => Section::AllocatingPlaces,
            Self::Live => Section::Live,
            Self::NativeMemory => Section::NativeMemory,
            Self::Memory => Section::Memory,
            Self::Collections => Section::Collections,
            Self::Traced => Section::CallTimes,
            Self::SlowCalls => Section::SlowCalls,
            Self::Pauses => Section::Gc,
            Self::ClassInits => Section::ClassInits,
            Self::Findings => Section::Findings,
            Self::Processes => Section::Processes,
        }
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
            Self::Locks => summary.locks.iter().flatten().flat_map(places_of_lock).collect(),
            Self::LongestWaits => values(summary.longest_waits.iter().flatten()).collect(),
            Self::Threads => values(&summary.threads).collect(),
            Self::Executors => values(summary.executors.iter().flatten()).map(with_waits).collect(),
            Self::Allocations => values(summary.allocations.iter().flat_map(|it| &it.places)).collect(),
            Self::Live => values(
                summary.allocations.iter().flat_map(|it| &it.places).filter(|it| it.live_bytes > Some(0)),
            )
            .collect(),
            Self::NativeMemory => values(summary.native_memory.iter().flatten()).collect(),
            Self::Memory => jvms.flat_map(|it| values(&it.memory).map(with("pid", it.pid.0))).collect(),
            Self::Collections => jvms
                .flat_map(|it| {
                    values(it.memory.iter().flat_map(|it| &it.collections)).map(with("pid", it.pid.0))
                })
                .collect(),
            Self::Traced => values(summary.traced.iter().flatten()).collect(),
            Self::SlowCalls => values(summary.slow_calls.iter().flatten()).collect(),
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
