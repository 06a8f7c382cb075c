//! Makes the table of the locks, and of the other things that threads wait at.

use fjbpf_analysis::profile::summary::{Lock, LockHolder, Summary};
use fjbpf_analysis::profile::{Measure, WaitKind};
use fjbpf_model::text::{printable, without_packages};
use fjbpf_model::units::Nanos;

use super::at_place;
use super::stacks::{blame, no_stacks};
use crate::report::table::{About, Cell, LockName, Row, Table};

/// A row's sentences name at most this many places, and none with less than this share.
const PLACES: (usize, f64) = (3, 0.02);

fn class(lock: &Lock) -> &str {
    let unseen = if lock.kind == WaitKind::ClassInit { "a class" } else { "a lock" };
    lock.class.as_deref().unwrap_or(unseen)
}

fn waited(lock: &Lock) -> Cell {
    if lock.estimated { Cell::Uncertain(lock.wait_ns) } else { Cell::Time(lock.wait_ns) }
}

/// What the holder was doing, in a word or two.
pub fn activity(holder: &LockHolder) -> String {
    if holder.running_ns.0 >= holder.time_ns.0 / 2 {
        return "running".into();
    }
    let leaf = holder.stack.last().map_or("", |leaf| leaf);
    match leaf {
        _ if leaf.starts_with('[') => leaf.trim_matches(['[', ']']).into(),
        _ if Some(leaf) == holder.place.as_deref() => "blocked".into(),
        _ => format!("in {}", without_packages(leaf)),
    }
}

/// `None` if no part is large enough.
fn sentence(start: &str, lock: &Lock, parts: impl Iterator<Item = (Nanos, String)>) -> Option<String> {
    let parts = parts.take(PLACES.0).filter(|(time, _)| *time >= lock.wait_ns.scaled(PLACES.1));
    let parts: Vec<_> =
        parts.map(|(time, text)| format!("{} {text}", Cell::share(time, lock.wait_ns).text())).collect();
    (!parts.is_empty()).then(|| printable(&format!("{start} {}.", parts.join("; "))).into_owned())
}

fn row(lock: &Lock, summary: &Summary) -> Option<Row> {
    let (first, share) = (lock.waiters.first()?, |time| Cell::share(time, lock.wait_ns));
    let mut holders: Vec<_> = (lock.holders.iter().flatten())
        .map(|it| (it.time_ns, format!("at {}, {}", at_place(&it.place, &it.stack, None), activity(it))))
        .collect();
    holders.extend(lock.unexplained_ns.map(|time| (time, "not found".into())));
    holders.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    let waiters =
        lock.waiters.iter().map(|it| (it.time_ns, format!("at {}", at_place(&it.place, &it.stack, None))));
    let details = [
        sentence("Holder:", lock, holders.into_iter()),
        sentence("Waiters:", lock, waiters).filter(|_| lock.waiters.len() > 1),
    ];

    let pid = if summary.jvms.len() > 1 { format!(" (pid {})", lock.pid) } else { String::new() };
    let name =
        format!("{} at {}{pid}", without_packages(class(lock)), at_place(&first.place, &first.stack, None));
    let cells = vec![waited(lock), Cell::Word(lock.kind.name()), Cell::or_missing(lock.free_ns, share)];
    Some(Row {
        about: About::Lock(LockName {
            pid: lock.pid,
            class: lock.class.clone(),
            kind: lock.kind,
            place: first.place.clone(),
        }),
        details: details.into_iter().flatten().collect(),
        ..Row::new(format!("{} {:?} {}", lock.pid, lock.kind, class(lock)), &name, cells)
    })
}

pub fn locks(summary: &Summary) -> Table {
    let has_holders = summary.locks.iter().flatten().any(|lock| lock.holders.is_some());
    let is_estimated = summary.locks.iter().flatten().any(|lock| lock.estimated);
    let notes = [
        has_holders.then_some("Holders are estimated from samples, as shares of the waits. FREE is the share in which nobody had the lock yet."),
        is_estimated.then_some("~ is estimated from samples of virtual threads."),
    ];
    Table {
        if_empty: match summary.locks {
            Some(_) => {
                blame(summary, "No thread has waited for a lock, a permit, a signal, a future or a queue.")
            }
            None => no_stacks(summary, Measure::OffCpu),
        },
        notes: notes.into_iter().flatten().map(String::from).collect(),
        ..Table::new(
            "Locks",
            "CLASS AT PLACE",
            &["WAITED", "KIND", "FREE"],
            summary.locks.iter().flatten().filter_map(|it| row(it, summary)),
        )
    }
}
