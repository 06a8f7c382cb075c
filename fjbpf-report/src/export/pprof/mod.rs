//! Writes stacks in pprof's format, labelled by task, pool, thread and process.

mod proto;

use std::io::{self, Write};

use fjbpf_analysis::profile::Profile;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_model::event::Frame;
use fjbpf_model::text::printable;
use fjbpf_model::units::Nanos;
use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::notes;
use super::sums::{Sums, period, signed, value_types};
use crate::report::headline;

/// The one mapping, which tells pprof that there are no symbols left to look for.
const MAPPING: u64 = 1;

/// `began` is the profile's start since the Unix epoch.
pub fn write(
    sums: &Sums,
    profile: &Profile,
    summary: &Summary,
    began: Nanos,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut tables, mut out) = (Tables::new(), GzEncoder::new(out, Compression::default()));
    // Messages that follow each other merge into one, so the samples need never be in memory together.
    for ((thread, task, stack), weight) in sums.of(summary.measure) {
        let thread = profile.thread_and_process(thread).0;
        let (pid, tid) = (thread.pid.to_string(), thread.tid.to_string());
        let labels = [
            ("task", task.map(|task| profile.task_type(task))),
            ("pool", thread.pool.as_ref().map(|pool| &*pool.name)),
            ("thread", Some(&thread.name)),
            ("tid", Some(&tid)),
            ("pid", Some(&pid)),
        ];
        let label = labels
            .into_iter()
            .filter_map(|(key, text)| Some(proto::Label { text: tables.text(text?), key: tables.text(key) }))
            .collect();
        let location_id = profile.stacks().leaf_to_root(stack).map(|frame| tables.location(frame)).collect();
        let sample =
            proto::Sample { location_id, value: [weight.count, weight.amount].map(signed).into(), label };
        out.write_all(&proto::Profile { sample: vec![sample], ..Default::default() }.encode_to_vec())?;
    }
    let types = value_types(summary.measure)
        .map(|(kind, unit)| proto::ValueType { kind: tables.text(kind), unit: tables.text(unit) });
    let comments = headline(summary).into_iter().chain(notes::caveats(summary, profile.query()));
    let rest = proto::Profile {
        sample_type: types.into(),
        period_type: Some(types[1]),
        period: period(profile, summary.measure),
        time_nanos: signed(began.0),
        duration_nanos: signed(summary.duration_ns.0),
        comment: comments.map(|comment| tables.text(&comment)).collect(),
        ..tables.into_message()
    };
    out.write_all(&rest.encode_to_vec())?;
    out.try_finish()
}

/// What samples refer to. An id is a position plus one.
struct Tables {
    strings: IndexSet<String, FxBuildHasher>,
    /// By name.
    functions: IndexSet<i64, FxBuildHasher>,
    /// By function and line.
    locations: IndexSet<(u64, Option<u32>), FxBuildHasher>,
}

impl Tables {
    fn new() -> Self {
        let strings = [String::new()].into_iter().collect();
        Self { strings, functions: IndexSet::default(), locations: IndexSet::default() }
    }

    fn text(&mut self, text: &str) -> i64 {
        self.strings.get_index_of(text).unwrap_or_else(|| self.strings.insert_full(text.into()).0) as i64
    }

    fn location(&mut self, frame: &Frame) -> u64 {
        let name = self.text(&frame.name);
        let function = self.functions.insert_full(name).0 as u64 + 1;
        self.locations.insert_full((function, frame.line)).0 as u64 + 1
    }

    fn into_message(self) -> proto::Profile {
        let location = |(id, (function_id, line)): (u64, (u64, Option<u32>))| proto::Location {
            id,
            mapping_id: MAPPING,
            line: vec![proto::Line { function_id, line: line.unwrap_or(0).into() }],
        };
        proto::Profile {
            mapping: vec![proto::Mapping { id: MAPPING, has_functions: true, has_line_numbers: true }],
            location: (1..).zip(self.locations).map(location).collect(),
            function: (1..).zip(self.functions).map(|(id, name)| proto::Function { id, name }).collect(),
            string_table: self.strings.iter().map(|text| printable(text).into_owned()).collect(),
            ..Default::default()
        }
    }
}
