//! Defines a table of figures, free of any way of drawing it.

use std::cmp::Ordering;

use fjbpf_analysis::profile::summary::Lock;
use fjbpf_analysis::profile::{Measure, Site, ThreadSet, WaitKind};
use fjbpf_model::text;
use fjbpf_model::time_of_day::TimeOfDay;
use fjbpf_model::units::{Nanos, Pid, Tid};
use unicode_width::UnicodeWidthStr;

use super::strip::{Strip, sparkline};

pub const SPARK: usize = 12;

pub struct Table {
    pub title: &'static str,
    /// Lines that come before the rows, already safe to print.
    pub lead: Vec<String>,
    /// The heading of the name, which is drawn last and takes the room that is left.
    pub subject: &'static str,
    /// The figures' headings, from most to least needed.
    pub columns: Vec<&'static str>,
    pub rows: Vec<Row>,
    /// Why there may be no rows, and what to do then.
    pub if_empty: &'static str,
    pub notes: Vec<String>,
}

pub struct Row {
    /// Stays the same from one refresh to the next.
    pub key: String,
    /// Already safe to print.
    pub name: String,
    pub cells: Vec<Cell>,
    pub strip: Option<Strip>,
    pub about: About,
    /// Sentences that explain the row, already safe to print.
    pub details: Vec<String>,
}

/// What a row stands for, so that a view can open it.
#[derive(Clone, Debug, PartialEq)]
pub enum About {
    Nothing,
    Process(Pid),
    Pool(Pid, u32),
    /// A pool's own code.
    Overhead(Pid, u32),
    Worker(Pid, u32, Tid),
    Task(Pid, String),
    /// Blocked time at one site, in that task or outside any.
    Blocked(Pid, Option<String>, Site),
    Method(String),
    Threads(Pid, ThreadSet),
    Lock(LockName),
    Place(Place),
    Call(Call),
}

/// The stacks that pass through one frame, weighed by memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub pid: Pid,
    pub task: Option<String>,
    /// With its line, if it has one.
    pub frame: String,
    pub measure: Measure,
}

/// One slow call.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub pid: Pid,
    /// `None` for a virtual thread.
    pub tid: Option<Tid>,
    pub thread: String,
    pub method: String,
    /// From the start of the run.
    pub range: (Nanos, Nanos),
}

/// Finds a lock again in a later summary.
#[derive(Clone, Debug, PartialEq)]
pub struct LockName {
    pub pid: Pid,
    pub class: Option<String>,
    pub kind: WaitKind,
    /// One of those where threads wait for it.
    pub place: Option<String>,
}

impl LockName {
    pub fn is_of(&self, lock: &Lock) -> bool {
        (lock.pid, &lock.class, lock.kind) == (self.pid, &self.class, self.kind)
            && lock.waiters.iter().any(|it| it.place == self.place)
    }
}

impl Row {
    pub fn new(id: impl std::fmt::Display, name: &str, cells: Vec<Cell>) -> Self {
        Self {
            key: format!("{id} {name}"),
            name: text::printable(name).into_owned(),
            cells,
            strip: None,
            about: About::Nothing,
            details: Vec::new(),
        }
    }

    pub fn about(self, about: About) -> Self {
        Self { about, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Cell {
    Missing,
    /// From 0 to 1.
    Share(f64),
    Time(Nanos),
    /// Much of it may belong to another row. The table's notes say why.
    Uncertain(Nanos),
    /// A time for each task that was queued.
    PerFork(Nanos),
    /// Only a part of it lies in the range that was read.
    AtLeast(Nanos),
    Count(u64),
    Amount(f64),
    Bytes(u64),
    Ratio(f64),
    /// A relative change, where -1 is -100%.
    Change(f64),
    Id(u32),
    Word(&'static str),
    /// With the time from the start, which it sorts by.
    TimeOfDay(TimeOfDay, Nanos),
    /// A sparkline, and the figure that it sorts by.
    Spark([char; SPARK], f64),
}

impl Cell {
    pub fn share(part: Nanos, whole: Nanos) -> Self {
        if whole == Nanos(0) { Self::Missing } else { Self::Share(part.0 as f64 / whole.0 as f64) }
    }

    /// A sparkline whose marks stop short of full height, or they would run into the row above.
    pub fn spark(values: &[Option<f64>], order: f64) -> Self {
        let mut marks = [' '; SPARK];
        for (place, mark) in marks.iter_mut().zip(sparkline(values, SPARK).chars()) {
            *place = mark.min('▇');
        }
        Self::Spark(marks, order)
    }

    /// Its value, if it is a length of time.
    pub fn time(self) -> Option<Nanos> {
        if let Self::Time(time) | Self::Uncertain(time) | Self::AtLeast(time) = self {
            Some(time)
        } else {
            None
        }
    }

    pub fn or_missing<T>(value: Option<T>, cell: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Missing, cell)
    }

    pub fn text(self) -> String {
        match self {
            Self::Missing => "-".into(),
            Self::Share(share) => format!("{:.1}%", share * 100.0),
            Self::Time(time) => text::duration(time),
            Self::Uncertain(time) => format!("~{}", text::duration(time)),
            Self::PerFork(time) => format!("{}/fork", text::duration(time)),
            Self::AtLeast(time) => format!("≥{}", text::duration(time)),
            Self::TimeOfDay(time, _) => time.time(),
            Self::Count(count) => text::count(count),
            Self::Amount(amount) => text::amount(amount),
            Self::Bytes(bytes) => text::bytes(bytes),
            Self::Change(change) => format!("{:+.1}%", change * 100.0),
            Self::Ratio(ratio) => format!("{ratio:.2}"),
            Self::Id(id) => id.to_string(),
            Self::Word(word) => word.into(),
            Self::Spark(marks, _) => marks.iter().collect(),
        }
    }

    /// Figures from the largest down, and words by the alphabet.
    pub fn order(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => a.cmp(b),
            _ => other.value().total_cmp(&self.value()),
        }
    }

    pub fn value(self) -> f64 {
        match self {
            Self::Missing | Self::Word(_) => -1.0,
            Self::Spark(_, value) => value,
            Self::Share(value) | Self::Amount(value) | Self::Ratio(value) | Self::Change(value) => value,
            Self::Time(Nanos(value))
            | Self::Uncertain(Nanos(value))
            | Self::PerFork(Nanos(value))
            | Self::AtLeast(Nanos(value))
            | Self::TimeOfDay(_, Nanos(value))
            | Self::Count(value)
            | Self::Bytes(value) => value as f64,
            Self::Id(id) => id.into(),
        }
    }
}

impl Table {
    pub fn new(
        title: &'static str,
        subject: &'static str,
        columns: &[&'static str],
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let (columns, rows) = (columns.into(), rows.into_iter().collect());
        Self { title, lead: Vec::new(), subject, columns, rows, if_empty: "", notes: Vec::new() }
    }

    /// Sets what to say if there is nothing to show.
    pub fn or_say(self, if_empty: &'static str) -> Self {
        Self { if_empty: if self.lead.is_empty() { if_empty } else { "" }, ..self }
    }

    /// Whether it has neither rows nor lines before them.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.lead.is_empty()
    }

    /// By the first column, descending.
    pub fn sorted(mut self) -> Self {
        self.rows.sort_by(|a, b| a.cells[0].order(b.cells[0]));
        self
    }

    /// The width that each column needs to show these rows.
    pub fn widths(&self, rows: &[Row]) -> Vec<usize> {
        let width = |(column, heading): (usize, &&str)| {
            rows.iter().map(|row| row.cells[column].text().width()).fold(heading.width(), usize::max)
        };
        self.columns.iter().enumerate().map(width).collect()
    }
}
