//! Stacks as OpenTelemetry's requests: a resource for each process, with a profile for each measure.

use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as proto;
use opentelemetry_proto::tonic::resource::v1::Resource;
use rustc_hash::FxBuildHasher;

use super::sums::{Key, Sums, period, signed, value_types};
use crate::event::{Frame, FrameKind, Process, StackId};
use crate::profile::{Measure, Profile, Weight};
use crate::text::printable;
use crate::units::{Birth, Nanos, Pid};

/// A request is closed at either of these, which leaves room below Pyroscope's 16,000 samples and 4 MiB.
const MOST_SAMPLES: usize = 10_000;
const MOST_BYTES: usize = 3 << 20;
/// Roughly what an entry of a table takes, apart from its text and its lists.
const ENTRY: usize = 24;
const MEASURES: [Measure; 3] = [Measure::Cpu, Measure::OffCpu, Measure::Alloc];

/// What is the same in all the requests for one period.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    pub profile: &'a Profile,
    /// Since the Unix epoch.
    pub began: Nanos,
    /// For every resource. They win over those of its process.
    pub attributes: &'a BTreeMap<String, String>,
}

pub fn requests(period: Period, sums: &Sums) -> impl Iterator<Item = ExportProfilesServiceRequest> {
    let all = MEASURES.into_iter().flat_map(|measure| sums.of(measure).map(move |sum| (measure, sum)));
    let mut all = all.filter(|(_, (_, weight))| weight.amount > 0).peekable();
    std::iter::from_fn(move || {
        all.peek()?;
        let mut request = Request { period, tables: Tables::default(), processes: BTreeMap::new() };
        for (measure, (key, weight)) in all.by_ref().take(MOST_SAMPLES) {
            request.add(measure, key, weight);
            if request.tables.bytes > MOST_BYTES {
                break;
            }
        }
        Some(request.into_message())
    })
}

type ByMeasure = [Vec<proto::Sample>; 3];

struct Request<'a> {
    period: Period<'a>,
    tables: Tables<'a>,
    processes: BTreeMap<(Pid, Birth), (&'a Process, ByMeasure)>,
}

impl Request<'_> {
    fn add(&mut self, measure: Measure, (thread, task, stack): Key, weight: Weight) {
        let (profile, tables) = (self.period.profile, &mut self.tables);
        let (thread, process) = profile.thread_and_process(thread);
        let attributes = [
            ("thread.name", Some(Plain::Text(&thread.name))),
            ("thread.id", Some(Plain::Number(thread.tid.0))),
            ("fjbpf.task.type", task.map(|task| Plain::Text(profile.task_type(task)))),
            ("fjbpf.pool.name", thread.pool.as_ref().map(|pool| Plain::Text(&pool.name))),
        ];
        let sample = proto::Sample {
            stack_index: tables.stack(profile, stack),
            attribute_indices: attributes
                .iter()
                .filter_map(|(key, it)| Some(tables.attribute(key, (*it)?)))
                .collect(),
            values: vec![signed(if measure == Measure::Cpu { weight.count } else { weight.amount })],
            ..Default::default()
        };
        tables.bytes += ENTRY;
        let (_, samples) = self.processes.entry((process.pid, process.birth)).or_insert_with(|| {
            let given = self.period.attributes.iter().map(|(key, text)| key.len() + text.len() + ENTRY);
            tables.bytes += 32 * ENTRY + 2 * process.name.len() + given.sum::<usize>();
            (process, Default::default())
        });
        samples[measure as usize].push(sample);
    }

    fn into_message(self) -> ExportProfilesServiceRequest {
        let Self { period: Period { profile, began, attributes }, mut tables, processes } = self;
        let mut of_measure = |(measure, samples): (Measure, Vec<proto::Sample>)| {
            let [count, amount] = value_types(measure);
            let [sample_type, period_type] =
                [if measure == Measure::Cpu { count } else { amount }, amount].map(|(kind, unit)| {
                    proto::ValueType { type_strindex: tables.text(kind), unit_strindex: tables.text(unit) }
                });
            proto::Profile {
                sample_type: Some(sample_type),
                samples,
                time_unix_nano: began.0,
                duration_nano: profile.duration().0,
                period_type: Some(period_type),
                period: period(profile, measure),
                // It lets a back end see that a retry is one.
                profile_id: fastrand::u128(1..).to_le_bytes().into(),
                ..Default::default()
            }
        };
        let of_process = |(process, samples): (&Process, ByMeasure)| {
            let profiles = MEASURES
                .into_iter()
                .zip(samples)
                .filter(|it| !it.1.is_empty())
                .map(&mut of_measure)
                .collect();
            let (name, version) = ("fjbpf".into(), env!("CARGO_PKG_VERSION").into());
            let scope = Some(InstrumentationScope { name, version, ..Default::default() });
            proto::ResourceProfiles {
                resource: Some(resource(process, attributes)),
                scope_profiles: vec![proto::ScopeProfiles { scope, profiles, ..Default::default() }],
                ..Default::default()
            }
        };
        let resource_profiles = processes.into_values().map(of_process).collect();
        ExportProfilesServiceRequest { resource_profiles, dictionary: Some(tables.into_message()) }
    }
}

fn resource(process: &Process, given: &BTreeMap<String, String>) -> Resource {
    let container = process.container.as_ref();
    let own = [
        ("service.name", Some(Plain::Text(&process.name))),
        ("fjbpf.process.name", Some(Plain::Text(&process.name))),
        ("process.pid", Some(Plain::Number(process.pid.0))),
        ("process.runtime.version", process.jvm_version.as_deref().map(Plain::Text)),
        ("container.id", container.map(|it| Plain::Text(&it.id))),
        ("k8s.pod.uid", container.and_then(|it| it.pod.as_deref()).map(Plain::Text)),
    ];
    let own = own.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let all: BTreeMap<_, _> =
        own.chain(given.iter().map(|(key, text)| (&**key, Plain::Text(text)))).collect();
    let attribute = |(key, value): (&str, Plain)| KeyValue {
        key: key.into(),
        value: Some(value.into()),
        ..Default::default()
    };
    Resource { attributes: all.into_iter().map(attribute).collect(), ..Default::default() }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Plain<'a> {
    Text(&'a str),
    Number(u32),
}

impl From<Plain<'_>> for AnyValue {
    fn from(plain: Plain) -> Self {
        let value = match plain {
            Plain::Text(text) => Value::StringValue(printable(text).into()),
            Plain::Number(number) => Value::IntValue(number.into()),
        };
        Self { value: Some(value) }
    }
}

/// What samples refer to. The format starts each table with an empty entry, which these leave out.
#[derive(Default)]
struct Tables<'a> {
    strings: IndexSet<&'a str, FxBuildHasher>,
    attributes: IndexSet<(i32, Plain<'a>), FxBuildHasher>,
    /// By name.
    functions: IndexSet<i32, FxBuildHasher>,
    /// By function, line, and the attribute of the frame's type.
    locations: IndexSet<(i32, Option<u32>, Option<i32>), FxBuildHasher>,
    stacks: IndexSet<Vec<i32>, FxBuildHasher>,
    known: IndexMap<StackId, i32, FxBuildHasher>,
    /// An estimate from above.
    bytes: usize,
}

fn index_in<T: Hash + Eq>(
    table: &mut IndexSet<T, FxBuildHasher>,
    entry: T,
    len: usize,
    bytes: &mut usize,
) -> i32 {
    let (position, is_new) = table.insert_full(entry);
    *bytes += if is_new { ENTRY + len } else { 0 };
    position as i32 + 1
}

impl<'a> Tables<'a> {
    fn text(&mut self, text: &'a str) -> i32 {
        if text.is_empty() { 0 } else { index_in(&mut self.strings, text, text.len(), &mut self.bytes) }
    }

    fn attribute(&mut self, key: &'a str, value: Plain<'a>) -> i32 {
        let (key, len) = (self.text(key), if let Plain::Text(text) = value { text.len() } else { 0 });
        index_in(&mut self.attributes, (key, value), len, &mut self.bytes)
    }

    fn location(&mut self, frame: &'a Frame) -> i32 {
        let kind = match frame.kind {
            FrameKind::Interpreted | FrameKind::Compiled | FrameKind::Inlined | FrameKind::Stub => {
                Some("jvm")
            }
            FrameKind::Native => Some("native"),
            FrameKind::Kernel => Some("kernel"),
            FrameKind::ForeignJit | FrameKind::Gap | FrameKind::Class => None,
        };
        let (name, kind) = (
            self.text(&frame.name),
            kind.map(|kind| self.attribute("profile.frame.type", Plain::Text(kind))),
        );
        let function = index_in(&mut self.functions, name, 0, &mut self.bytes);
        index_in(&mut self.locations, (function, frame.line, kind), 0, &mut self.bytes)
    }

    fn stack(&mut self, profile: &'a Profile, stack: StackId) -> i32 {
        if let Some(index) = self.known.get(&stack) {
            return *index;
        }
        let locations: Vec<_> =
            profile.stacks().leaf_to_root(stack).map(|frame| self.location(frame)).collect();
        let len = 3 * locations.len();
        *self.known.entry(stack).or_insert(index_in(&mut self.stacks, locations, len, &mut self.bytes))
    }

    fn into_message(self) -> proto::ProfilesDictionary {
        fn table<T, U: Default>(entries: impl IntoIterator<Item = T>, make: impl Fn(T) -> U) -> Vec<U> {
            [U::default()].into_iter().chain(entries.into_iter().map(make)).collect()
        }
        proto::ProfilesDictionary {
            mapping_table: vec![Default::default()],
            link_table: vec![Default::default()],
            string_table: table(self.strings, |text| printable(text).into()),
            attribute_table: table(self.attributes, |(key_strindex, value)| proto::KeyValueAndUnit {
                key_strindex,
                value: Some(value.into()),
                unit_strindex: 0,
            }),
            function_table: table(self.functions, |name_strindex| proto::Function {
                name_strindex,
                ..Default::default()
            }),
            location_table: table(self.locations, |(function_index, line, kind)| proto::Location {
                lines: vec![proto::Line { function_index, line: line.unwrap_or(0).into(), column: 0 }],
                attribute_indices: kind.into_iter().collect(),
                ..Default::default()
            }),
            stack_table: table(self.stacks, |location_indices| proto::Stack { location_indices }),
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::profile::testing::events;

    #[test]
    fn many_stacks_and_long_names_are_split_into_requests_that_stand_alone() {
        for (stacks, padding) in [(25_000, 0), (8000, 1000)] {
            let names: Vec<_> =
                (0..stacks).map(|number| format!("M.main M.m{number}{}", "x".repeat(padding))).collect();
            let (mut profile, mut sums) = (Profile::default(), Sums::default());
            profile.trace = Some(Vec::new());
            events(&names.iter().map(|name| (&**name, 2)).collect::<Vec<_>>())
                .into_iter()
                .for_each(|it| profile.apply(it));
            profile.trace.take().into_iter().flatten().for_each(|traced| sums.add(traced));

            let (mut read, mut count) = (Vec::new(), 0);
            for request in
                requests(Period { profile: &profile, began: Nanos(1), attributes: &BTreeMap::new() }, &sums)
            {
                let (tables, samples) = (
                    request.dictionary.as_ref().unwrap(),
                    &request.resource_profiles[0].scope_profiles[0].profiles[0].samples,
                );
                assert!(request.encoded_len() < 4 << 20 && samples.len() < 16_000);
                let name = |location: &i32| {
                    let function = tables.location_table[*location as usize].lines[0].function_index;
                    &*tables.string_table[tables.function_table[function as usize].name_strindex as usize]
                };
                for sample in samples {
                    let frames =
                        tables.stack_table[sample.stack_index as usize].location_indices.iter().rev();
                    read.push(frames.map(name).collect::<Vec<_>>().join(" "));
                    assert_eq!(sample.values, [2]);
                }
                count += 1;
            }
            assert!(read == names && count == 3, "{count} requests");
        }
    }
}
