//! Stacks in pprof's format, labelled by task, pool, thread and process.

mod proto;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::{Follower, notes};
use crate::event::{Frame, StackId};
use crate::profile::summary::Summary;
use crate::profile::trace::Traced;
use crate::profile::{Measure, Profile, TaskIndex, ThreadIndex, Weight};
use crate::report::headline;
use crate::text::printable;
use crate::units::Nanos;

/// The bytes that the agent asks the JVM to leave between two samples.
const ALLOCATION_PERIOD: u64 = 512 * 1024;
/// The one mapping, which tells pprof that there are no symbols left to look for.
const MAPPING: u64 = 1;

pub struct Sums {
    measure: Measure,
    weights: IndexMap<(ThreadIndex, Option<TaskIndex>, StackId), Weight, FxBuildHasher>,
}

impl Follower for Sums {
    fn take(&mut self, _: &Profile, traced: Traced) -> io::Result<()> {
        if let Traced::Stack { measure, thread, stack, task, weight, .. } = traced
            && measure == self.measure
        {
            *self.weights.entry((thread, task, stack)).or_default() += weight;
        }
        Ok(())
    }
}

impl Sums {
    pub fn new(measure: Measure) -> Self {
        Self { measure, weights: IndexMap::default() }
    }

    /// `began` is the profile's start since the Unix epoch.
    pub fn write(
        &self,
        profile: &Profile,
        summary: &Summary,
        began: Nanos,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut tables, mut out) = (Tables::new(), GzEncoder::new(out, Compression::default()));
        // Messages that follow each other merge into one, so the samples need never be in memory together.
        for (&(thread, task, stack), weight) in &self.weights {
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
                .filter_map(|(key, text)| {
                    Some(proto::Label { text: tables.text(text?), key: tables.text(key) })
                })
                .collect();
            let location_id =
                profile.stacks().leaf_to_root(stack).map(|frame| tables.location(frame)).collect();
            let sample =
                proto::Sample { location_id, value: [weight.count, weight.amount].map(signed).into(), label };
            out.write_all(&proto::Profile { sample: vec![sample], ..Default::default() }.encode_to_vec())?;
        }
        let (types, period) = match self.measure {
            Measure::Cpu => (
                [("samples", "count"), ("cpu", "nanoseconds")],
                summary.frequency.and_then(|hertz| 1_000_000_000_u64.checked_div(hertz.into())).unwrap_or(0),
            ),
            // Sleeps are summed, and not sampled.
            Measure::OffCpu => ([("sleeps", "count"), ("off_cpu", "nanoseconds")], 1),
            Measure::Alloc => ([("alloc_objects", "count"), ("alloc_space", "bytes")], ALLOCATION_PERIOD),
        };
        let types =
            types.map(|(kind, unit)| proto::ValueType { kind: tables.text(kind), unit: tables.text(unit) });
        let comments = headline(summary).into_iter().chain(notes::caveats(summary, &profile.filter));
        let rest = proto::Profile {
            sample_type: types.into(),
            period_type: Some(types[1]),
            period: signed(period),
            time_nanos: signed(began.0),
            duration_nanos: signed(summary.duration_ns.0),
            comment: comments.map(|comment| tables.text(&comment)).collect(),
            ..tables.into_message()
        };
        out.write_all(&rest.encode_to_vec())?;
        out.try_finish()
    }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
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
