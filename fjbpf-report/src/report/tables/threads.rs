//! Makes the tables of a JVM's threads and executors, and of their waits.

use fjbpf_analysis::profile::summary::{Blocking, LongWait, Summary};
use fjbpf_analysis::profile::{Measure, Site, ThreadSet};
use fjbpf_model::event::Executor;
use fjbpf_model::text::{count, printable};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::at_place;
use super::stacks::{blame, no_stacks};
use crate::report::table::{About, Cell, Row, Table};

/// The table of the longest waits leaves room for other places.
const LONGEST_AT_A_PLACE: usize = 5;

pub fn groups(summary: &Summary) -> Table {
    let rows = summary.threads.iter().map(|it| {
        let time = |time| Cell::or_missing(time, if it.is_virtual { Cell::Uncertain } else { Cell::Time });
        let times = [Some(it.cpu_ns), it.runnable_ns, it.blocked_ns].map(time);
        let counts = [it.count, it.started].map(|count| Cell::or_missing(count, Cell::Count));
        let name =
            if summary.jvms.len() > 1 { format!("{} (pid {})", it.name, it.pid) } else { it.name.clone() };
        Row {
            key: format!("{} {} {}", it.pid, it.is_virtual, it.pattern),
            about: if it.is_virtual {
                About::Nothing
            } else {
                About::Threads(it.pid, ThreadSet::Group(it.pattern.clone()))
            },
            ..Row::new("", &name, times.into_iter().chain(counts).collect())
        }
    });
    let has_virtual = summary.threads.iter().any(|it| it.is_virtual);
    Table {
        notes: Vec::from_iter(
            has_virtual.then(|| "~ is estimated from samples. That CPU time is the carriers' too.".into()),
        ),
        ..Table::new("Threads", "GROUP", &["CPU", "RUNNABLE", "BLOCKED", "COUNT", "STARTED"], rows)
    }
    .or_say(blame(summary, "No thread of a HotSpot JVM has been seen."))
}

/// The one in whose queue the most time was spent comes first.
pub fn executors(summary: &Summary) -> Table {
    let has_timed = summary.executors.iter().flatten().any(|it| it.rejected.is_some());
    let rows = summary.executors.iter().flatten().map(|it| {
        let mut cells = vec![
            Cell::or_missing(it.queue_wait.total_ns, Cell::Uncertain),
            Cell::or_missing(
                it.queue_wait.mean_ns,
                if it.queue_wait.estimated { Cell::Uncertain } else { Cell::Time },
            ),
            Cell::or_missing(it.busy, Cell::Share),
            Cell::or_missing(it.most_workers, |most| Cell::Count(most.into())),
            Cell::or_missing(it.executed, Cell::Count),
            Cell::or_missing(it.most_queued, Cell::Count),
            Cell::or_missing(it.cpu_ns, Cell::Time),
        ];
        if has_timed {
            cells.splice(2..2, [Cell::or_missing(it.queue_wait.p99_ns, Cell::Time)]);
            cells.splice(6..6, [Cell::or_missing(it.rejected, Cell::Count)]);
        }
        let pid = if summary.jvms.len() > 1 { format!(" (pid {})", it.pid) } else { String::new() };
        let workers = ThreadSet::Executor(Executor { name: it.name.clone(), class: it.class.clone() });
        Row::new(format!("{} {}", it.pid, it.class), &format!("{}{pid}", it.name), cells)
            .about(About::Threads(it.pid, workers))
    });
    let mut columns =
        vec!["QUEUE TIME", "PER TASK", "P99", "BUSY", "WORKERS", "TASKS", "REJECTED", "MOST QUEUED", "CPU"];
    columns.retain(|column| has_timed || !["P99", "REJECTED"].contains(column));
    Table {
        notes: vec!["~ is estimated from readings of the queue's depth.".into()],
        ..Table::new("Executors", "EXECUTOR", &columns, rows)
    }
    .sorted()
    .or_say(match summary.executors {
        Some(_) => blame(summary, "No executor of the JDK's, Tomcat's, Jetty's or Netty's has a thread."),
        None => "Executors are read from a JVM's heap, and this run has read none.",
    })
}

pub fn blocking(summary: &Summary) -> Table {
    let (waits, idle): (Vec<&Blocking>, Vec<_>) =
        summary.blocking.iter().flatten().partition(|it| summary.with_idle || !it.wait.idle);
    let has_virtual = waits.iter().any(|it| it.wait.is_virtual);
    let rows = waits.iter().map(|it| {
        let time = if it.estimated { Cell::Uncertain } else { Cell::Time };
        let first = [time(it.time_ns), Cell::or_missing(it.count, Cell::Count), Cell::Word(it.wait.name())];
        let thread =
            has_virtual.then_some(Cell::Word(if it.wait.is_virtual { "virtual" } else { "platform" }));
        let lengths = [
            Cell::or_missing(it.p50_ns, time),
            Cell::or_missing(it.p99_ns, time),
            Cell::or_missing(it.max_ns, Cell::Time),
        ];
        let (name, site) = (
            at_place(&it.place, &it.stack, it.task.as_ref()),
            Site { place: it.place.clone(), wait: it.wait },
        );
        Row::new(
            format!("{} {:?}", it.pid, it.wait),
            &name,
            first.into_iter().chain(thread).chain(lengths).collect(),
        )
        .about(About::Blocked(it.pid, it.task.clone(), site))
    });
    let is_estimated = |is_virtual| waits.iter().any(|it| it.estimated && it.wait.is_virtual == is_virtual);
    let notes = [
        is_estimated(true).then(|| "~ on a virtual thread is estimated from samples of the threads.".into()),
        is_estimated(false).then(|| {
            "~ had too many sleeps for each to have its stack taken, so some may be another line's.".into()
        }),
        (!idle.is_empty()).then(|| {
            format!(
                "Waits for work or a connection are left out, at {} of the places; see --idle.",
                count(idle.len() as u64)
            )
        }),
    ];
    let columns = ["TIME", "COUNT", "KIND"]
        .into_iter()
        .chain(has_virtual.then_some("THREAD"))
        .chain(["P50", "P99", "MAX"]);
    Table {
        if_empty: no_stacks(summary, Measure::OffCpu),
        notes: notes.into_iter().flatten().collect(),
        ..Table::new("Blocked", "PLACE (TASK)", &columns.collect::<Vec<_>>(), rows)
    }
}

fn long_wait(it: &LongWait) -> Row {
    let is_cut = it.open || it.start_ns == Nanos(0);
    let cells = vec![
        if is_cut { Cell::AtLeast(it.time_ns) } else { Cell::Time(it.time_ns) },
        Cell::or_missing(it.start_time, |time| Cell::TimeOfDay(time, it.start_ns)),
        Cell::Word(it.wait.name()),
        Cell::Word(if it.open { "open" } else { "ended" }),
    ];
    let on = it.on.as_ref().map(|on| format!(" on {on}")).unwrap_or_default();
    // A narrow screen cuts the start of a name.
    let name = format!("{} at {}{on}", it.thread, at_place(&it.place, &it.stack, None));
    Row::new(format!("{} {}", it.tid, it.start_ns), &name, cells).about(About::Blocked(
        it.pid,
        it.task.clone(),
        Site { place: it.place.clone(), wait: it.wait },
    ))
}

pub fn longest_waits(summary: &Summary) -> Table {
    let mut at_places = FxHashMap::<_, usize>::default();
    let has_room = |it: &&LongWait| {
        let so_far = at_places.entry((it.pid, it.place.clone(), it.wait)).or_default();
        *so_far += 1;
        *so_far <= LONGEST_AT_A_PLACE
    };
    let rows: Vec<_> = summary.longest_waits.iter().flatten().filter(has_room).map(long_wait).collect();
    let notes = [
        summary
            .start_time
            .map(|start| format!("Times of day are in UTC{}, from {} on.", start.zone(), start.date())),
        rows.iter()
            .any(|row| matches!(row.cells[0], Cell::AtLeast(_)))
            .then(|| "≥ began earlier, or is still open.".into()),
        at_places
            .values()
            .any(|waits| *waits > LONGEST_AT_A_PLACE)
            .then(|| format!("A place has at most {LONGEST_AT_A_PLACE} rows.")),
        summary
            .threads
            .iter()
            .any(|it| it.is_virtual)
            .then(|| "Virtual threads that left their carriers are not here.".into()),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<String>>().join(" ");
    Table {
        if_empty: match summary.longest_waits {
            Some(_) => blame(summary, "No platform thread has waited, other than for work to do."),
            None => "Single waits are not measured without eBPF. Run fjbpf with sudo.",
        },
        notes: vec![printable(&notes).into_owned()],
        ..Table::new("Longest waits", "THREAD AT PLACE", &["TIME", "BEGAN", "KIND", "STATE"], rows)
    }
}
