//! Writes one CSV row for each execution of a task, written as it ends.

use std::io::{self, Write};

use fjbpf_analysis::analysis::graph::{Execution, How};
use fjbpf_model::event::Session;
use fjbpf_model::text::cell;
use fjbpf_model::units::{Nanos, Pid};

use super::csv_error;

const COLUMNS: [&str; 13] = [
    "pid", "id", "parent", "type", "how", "depth", "tid", "start_ns", "end_ns", "cpu_ns", "cycles", "threw",
    "joins",
];

/// Nothing is written before the first row, so a recording with no log leaves no output.
pub struct Rows<W: Write> {
    out: csv::Writer<W>,
    has_heading: bool,
}

impl<W: Write> Rows<W> {
    pub fn new(out: W) -> Self {
        Self { out: csv::Writer::from_writer(out), has_heading: false }
    }

    fn head(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_heading, true) {
            Ok(())
        } else {
            self.out.write_record(COLUMNS).map_err(csv_error)
        }
    }

    pub fn write(&mut self, pid: Pid, name: &str, it: &Execution, session: Session) -> io::Result<()> {
        self.head()?;
        let Session { start: origin, nominal_hertz, .. } = session;
        let how = match it.how {
            How::Forked => "forked",
            How::Submitted => "submitted",
            How::Invoked => "invoked",
            How::Direct => "direct",
        };
        let mut joined = it.joined.clone();
        joined.sort_unstable();
        joined.dedup();
        let joins = joined.iter().map(u64::to_string).collect::<Vec<_>>().join(" ");
        let (parent, cycles) =
            (Some(it.parent).filter(|id| *id != 0), Nanos(it.cpu).scaled(nominal_hertz as f64 / 1e9));
        let row = (
            pid,
            it.id,
            parent,
            cell(name),
            how,
            it.depth,
            it.tid,
            it.start - origin,
            it.end.map(|end| end - origin),
            it.cpu,
            cycles,
            it.threw,
            joins,
        );
        self.out.serialize(row).map_err(csv_error)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.head().and_then(|()| self.out.flush())
    }
}
