//! Makes the tables of where memory is, and who keeps it.

use std::cmp::Reverse;

use fjbpf_analysis::profile::Measure;
use fjbpf_analysis::profile::summary::{AllocatingPlace, Doubt, Jvm, Memory, NativePlace, Series, Summary};
use fjbpf_model::text::without_packages;

use super::at_place;
use super::jvm::of_jvm;
use super::stacks::no_stacks;
use crate::report::table::{About, Cell, Place, Row, Table};

/// The largest first.
fn each(summary: &Summary) -> Vec<(&Jvm, &Memory)> {
    let mut all: Vec<_> = summary.jvms.iter().filter_map(|jvm| Some((jvm, jvm.memory.as_ref()?))).collect();
    all.sort_by_key(|(_, memory)| Reverse(memory.resident_bytes));
    all
}

/// A level holds from one reading to the next.
pub(super) fn held(series: &Series) -> Series {
    let end = series.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    let hold = |held: &mut Option<u64>, (step, level): (usize, &Option<u64>)| {
        *held = level.or(*held).filter(|_| step < end);
        Some(*held)
    };
    series.iter().enumerate().scan(None, hold).collect()
}

fn level(summary: &Summary, jvm: &Jvm, name: &str, series: &Series, limit: Option<u64>) -> Row {
    let read = || series.iter().flatten().copied();
    let [last, first, most] =
        [read().next_back(), read().next(), read().max()].map(|it| Cell::or_missing(it, Cell::Bytes));
    let trend: Vec<_> = held(series).into_iter().map(|it| it.map(|it| it as f64)).collect();
    let cells = vec![
        last,
        first,
        most,
        Cell::or_missing(limit, Cell::Bytes),
        Cell::spark(&trend, last.value() - first.value()),
    ];
    Row::new(jvm.pid, &of_jvm(summary, jvm, name), cells)
}

/// Why a heap that has grown may have no finding.
fn doubt(memory: &Memory) -> Option<&'static str> {
    let has_risen_once = matches!(&memory.collections[..], [first, second] if first.heap_after_bytes < second.heap_after_bytes);
    match memory.doubtful_growth {
        Some(Doubt::MayBeGarbage) => Some(
            "The heap after collections has grown, but that may be garbage: no old objects were collected lately, and no survey shows the \
            program keeping more. Record until old objects have been collected a few times.",
        ),
        Some(Doubt::MayBeBrief) => Some(
            "The program keeps more and more in the heap, but cannot have done so for long. To tell a new leak from a buffer that fills, \
            record for over two minutes.",
        ),
        None => (has_risen_once && memory.keepers.is_none()).then_some(
            "Two collections are too few to tell whether the heap keeps growing; record for longer.",
        ),
    }
}

pub fn parts(summary: &Summary) -> Table {
    let mut rows = Vec::new();
    for (jvm, memory @ Memory { timeline, limits, .. }) in each(summary) {
        rows.push(level(summary, jvm, "resident, in all", &timeline.resident_bytes, memory.limit_bytes));
        let limits = [limits.heap, limits.metaspace, None, None, limits.direct_buffers, None, None];
        for ((name, _, series), limit) in timeline.parts.each().into_iter().zip(limits) {
            rows.push(level(summary, jvm, &format!("  {name}"), series, limit));
        }
        rows.push(level(
            summary,
            jvm,
            "heap in use after collections",
            &timeline.heap_after_gc_bytes,
            memory.heap_limit_bytes,
        ));
        let reachable =
            || level(summary, jvm, "heap that the program keeps (est.)", &timeline.reachable_bytes, None);
        rows.extend(memory.keepers.is_some().then(reachable));
    }
    let mut notes: Vec<_> = each(summary).into_iter().filter_map(|(_, memory)| doubt(memory)).collect();
    notes.sort_unstable();
    notes.dedup();
    Table {
        notes: notes.into_iter().map(String::from).collect(),
        ..Table::new("Memory", "PART", &["LAST", "FIRST", "MOST", "LIMIT", "TREND"], rows)
            .or_say("No JVM's memory has been read.")
    }
}

pub fn collections(summary: &Summary) -> Table {
    let causes =
        each(summary).into_iter().flat_map(|(jvm, memory)| memory.gc_causes.iter().map(move |it| (jvm, it)));
    let rows = causes.map(|(jvm, it)| {
        let cause = it.cause.as_deref().unwrap_or("(unknown)");
        let name = it.collector.as_ref().map_or(cause.into(), |collector| format!("{cause}, by {collector}"));
        Row::new(
            jvm.pid,
            &of_jvm(summary, jvm, &name),
            vec![Cell::Count(it.count), Cell::or_missing(it.heap_after_bytes, Cell::Bytes)],
        )
    });
    Table::new("Collections", "CAUSE", &["COUNT", "HEAP AFTER LAST"], rows)
        .or_say("No collection has been seen.")
}

/// With its class at its place for a name, and leading to its stacks by this measure.
pub(super) fn allocating_row(it: &AllocatingPlace, measure: Measure, cells: Vec<Cell>) -> Row {
    let callers = &it.stack[..it.stack.len().saturating_sub(1)];
    let name = format!("{} at {}", it.class, at_place(&it.place, callers, it.task.as_ref()));
    let frame = it.place.as_ref().unwrap_or(&it.class).clone();
    Row::new(it.pid, &name, cells).about(About::Place(Place {
        pid: it.pid,
        task: it.task.clone(),
        frame,
        measure,
    }))
}

pub fn live(summary: &Summary) -> Table {
    let places = summary.allocations.iter().flat_map(|all| &all.places);
    let rows = places.filter_map(|it| {
        let (bytes, objects) = (it.live_bytes.filter(|bytes| *bytes > 0)?, it.live_objects?);
        let ages = [it.mean_age_ns, it.oldest_ns].map(|age| Cell::or_missing(age, Cell::Time));
        let cells = [Cell::Bytes(bytes), Cell::Amount(objects as f64)]
            .into_iter()
            .chain(ages)
            .chain([Cell::Bytes(it.bytes)]);
        Some(allocating_row(it, Measure::Live, cells.collect()))
    });
    Table {
        notes: vec!["Objects that were allocated in this run, and outlived the last collection.".into()],
        ..Table::new(
            "Still alive",
            "CLASS AT PLACE (TASK)",
            &["EST. BYTES", "EST. OBJECTS", "MEAN AGE", "OLDEST", "ALLOCATED"],
            rows,
        )
        .or_say(no_stacks(summary, Measure::Live))
    }
}

fn native_row(summary: &Summary, it: &NativePlace) -> Row {
    let name = match &it.place {
        Some(place) if place.starts_with(&it.call) => place.clone(),
        Some(place) => format!("{place}, in {}", without_packages(&it.call)),
        None => it.call.clone(),
    };
    let name = if summary.processes.len() > 1 { format!("{name} (pid {})", it.pid) } else { name };
    let ages = [it.mean_age_ns, it.oldest_ns].map(|age| Cell::or_missing(age, Cell::Time));
    let cells = [Cell::Bytes(it.unfreed_bytes), Cell::Amount(it.unfreed_blocks as f64)]
        .into_iter()
        .chain(ages)
        .chain([Cell::Bytes(it.bytes)]);
    let frame = it.place.as_ref().or(it.stack.iter().rev().nth(1));
    let about = frame.map(|frame| Place {
        pid: it.pid,
        task: None,
        frame: frame.clone(),
        measure: Measure::NativeMemory,
    });
    Row::new(it.pid, &name, cells.collect())
        .about(about.filter(|_| it.unfreed_bytes > 0).map_or(About::Nothing, About::Place))
}

pub fn native(summary: &Summary) -> Table {
    let rows = summary.native_memory.iter().flatten().map(|it| native_row(summary, it));
    Table {
        notes: vec!["Blocks from malloc and mmap that were allocated in this run, and not freed.".into()],
        ..Table::new(
            "Native memory",
            "PLACE",
            &["EST. UNFREED", "EST. BLOCKS", "MEAN AGE", "OLDEST", "ALLOCATED"],
            rows,
        )
        .or_say(no_stacks(summary, Measure::NativeMemory))
    }
}
