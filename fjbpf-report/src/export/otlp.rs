//! Encodes stacks as OpenTelemetry's requests: a resource for each process, with a profile for each measure.

use std::collections::BTreeMap;
use std::hash::Hash;

use fjbpf_analysis::profile::{Measure, Profile, Weight};
use fjbpf_model::event::{Frame, FrameKind, Process, StackId};
use fjbpf_model::text::printable;
use fjbpf_model::units::{Birth, Nanos, Pid};
use indexmap::{IndexMap, IndexSet};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as proto;
use opentelemetry_proto::tonic::resource::v1::Resource;
use rustc_hash::FxBuildHasher;

use super::sums::{self, Key, Sums, period, signed, value_types};

/// A request is closed at either of these. Pyroscope takes 16,000 samples in a profile, and never more than its burst of
/// 2 MiB, which it measures with each sample's stack written out.
const MOST_SAMPLES: usize = 10_000;
const MOST_BYTES: usize = 1 << 20;
/// Pyroscope cuts a deeper stack from the leaf, so this many frames are kept at the leaf and the rest at the root.
const MOST_FRAMES: usize = 1000;
const LEAF_FRAMES: usize = 899;
const LEFT_OUT: &str = "[frames left out]";
/// And it refuses a longer label, in bytes.
const LONGEST_VALUE: usize = 2048;
/// Pyroscope keeps only one of two profiles with equal labels and times, so such profiles start this far apart.
const APART: Nanos = Nanos::millis(1);
/// Roughly what an entry of a table takes, apart from its text and its lists.
const ENTRY: usize = 24;

/// What is the same in all the requests for one period.
#[derive(Clone, Copy)]
pub struct Period<'a> {
    pub profile: &'a Profile,
    /// Since the Unix epoch.
    pub began: Nanos,
    /// For every resource. They win over those of its process.
    pub attributes: &'a BTreeMap<String, String>,
}

/// Each with its size in bytes with every stack written out, estimated from above.
pub fn requests(period: Period, sums: &Sums) -> impl Iterator<Item = (ExportProfilesServiceRequest, usize)> {
    let (sample_period, mut cpu) = (sums::period(period.profile, Measure::Cpu).max(1).cast_unsigned(), 0_u64);
    // Back ends take a CPU sample for one period. What is left over from one stack's time goes to the next.
    let value = move |(measure, (key, weight)): (Measure, (Key, Weight))| {
        if measure != Measure::Cpu {
            return (measure, key, weight.amount);
        }
        let before = cpu / sample_period;
        cpu = cpu.saturating_add(weight.amount);
        (measure, key, cpu / sample_period - before)
    };
    let all = Measure::ALL
        .into_iter()
        .filter(|it| *it != Measure::Wall)
        .flat_map(|measure| sums.of(measure).map(move |sum| (measure, sum)));
    let (mut all, mut series) =
        (all.map(value).filter(|(.., value)| *value > 0).peekable(), Series::default());
    std::iter::from_fn(move || {
        all.peek()?;
        let mut request = Request { period, tables: Tables::default(), processes: BTreeMap::new() };
        for (measure, key, value) in all.by_ref().take(MOST_SAMPLES) {
            request.add(measure, key, value);
            if request.tables.bytes > MOST_BYTES {
                break;
            }
        }
        let bytes = request.tables.bytes;
        Some((request.into_message(&mut series), bytes))
    })
}

/// How many profiles each series has had in this period. A back end may make labels only of the attributes that are
/// text, so processes that differ in their pids alone share a series.
type Series = BTreeMap<(Vec<String>, usize), u64>;

type ByMeasure = [Vec<proto::Sample>; Measure::ALL.len()];

struct Request<'a> {
    period: Period<'a>,
    tables: Tables<'a>,
    processes: BTreeMap<(Pid, Birth), (&'a Process, ByMeasure)>,
}

impl Request<'_> {
    fn add(&mut self, measure: Measure, (thread, task, stack): Key, value: u64) {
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
            values: vec![signed(value)],
            ..Default::default()
        };
        tables.bytes += 2 * ENTRY + 3 * tables.stacks[sample.stack_index as usize - 1].len();
        let (_, samples) = self.processes.entry((process.pid, process.birth)).or_insert_with(|| {
            let given = self.period.attributes.iter().map(|(key, text)| key.len() + text.len() + ENTRY);
            tables.bytes += 32 * ENTRY + 2 * process.name.len() + given.sum::<usize>();
            (process, Default::default())
        });
        samples[measure as usize].push(sample);
    }

    fn into_message(self, series: &mut Series) -> ExportProfilesServiceRequest {
        let Self { period: Period { profile, began, attributes }, mut tables, processes } = self;
        let mut of_measure = |labels: &[String], measure: Measure, samples: Vec<proto::Sample>| {
            let earlier = series.entry((labels.to_vec(), measure as usize)).or_default();
            let start = began + Nanos(APART.0 * *earlier);
            *earlier += 1;
            let [count, amount] = value_types(measure);
            let [sample_type, period_type] =
                [if measure == Measure::Cpu { count } else { amount }, amount].map(|(kind, unit)| {
                    proto::ValueType { type_strindex: tables.text(kind), unit_strindex: tables.text(unit) }
                });
            proto::Profile {
                sample_type: Some(sample_type),
                samples,
                time_unix_nano: start.0,
                duration_nano: profile.duration().0,
                period_type: Some(period_type),
                period: period(profile, measure),
                // It lets a back end see that a retry is one.
                profile_id: fastrand::u128(1..).to_le_bytes().into(),
                ..Default::default()
            }
        };
        let of_process = |(process, samples): (&Process, ByMeasure)| {
            let resource = resource(process, attributes);
            let text = |it: &KeyValue| match it.value.as_ref()?.value.as_ref()? {
                Value::StringValue(text) => Some(text.clone()),
                _ => None,
            };
            let labels: Vec<_> = resource.attributes.iter().filter_map(text).collect();
            let profiles = Measure::ALL
                .into_iter()
                .zip(samples)
                .filter(|it| !it.1.is_empty())
                .map(|(measure, samples)| of_measure(&labels, measure, samples))
                .collect();
            let (name, version) = ("fjbpf".into(), env!("CARGO_PKG_VERSION").into());
            let scope = Some(InstrumentationScope { name, version, ..Default::default() });
            proto::ResourceProfiles {
                resource: Some(resource),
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
            Plain::Text(text) => {
                let text = printable(text);
                Value::StringValue(text[..text.floor_char_boundary(LONGEST_VALUE)].into())
            }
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
        let kind = kind.map(|kind| self.attribute("profile.frame.type", Plain::Text(kind)));
        self.named_location(&frame.name, frame.line, kind)
    }

    fn named_location(&mut self, name: &'a str, line: Option<u32>, kind: Option<i32>) -> i32 {
        let name = self.text(name);
        let function = index_in(&mut self.functions, name, 0, &mut self.bytes);
        index_in(&mut self.locations, (function, line, kind), 0, &mut self.bytes)
    }

    fn stack(&mut self, profile: &'a Profile, stack: StackId) -> i32 {
        if let Some(index) = self.known.get(&stack) {
            return *index;
        }
        let mut locations: Vec<_> =
            profile.stacks().leaf_to_root(stack).map(|frame| self.location(frame)).collect();
        if locations.len() > MOST_FRAMES {
            let middle = LEAF_FRAMES..=LEAF_FRAMES + locations.len() - MOST_FRAMES;
            locations.splice(middle, [self.named_location(LEFT_OUT, None, None)]);
        }
        *self.known.entry(stack).or_insert(index_in(&mut self.stacks, locations, 0, &mut self.bytes))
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
    use fjbpf_model::testing::events;
    use prost::Message;

    use super::*;

    #[test]
    fn many_stacks_and_long_names_are_split_into_requests_that_stand_alone() {
        for (stacks, padding) in [(25_000, 0), (8000, 1000)] {
            let names: Vec<_> =
                (0..stacks).map(|number| format!("M.main M.m{number}{}", "x".repeat(padding))).collect();
            let (mut profile, mut sums) = (Profile::default(), Sums::default());
            profile.keep_trace();
            for it in events(&names.iter().map(|name| (&**name, 2)).collect::<Vec<_>>()) {
                profile.apply(it);
            }
            for traced in profile.take_trace() {
                sums.add(traced);
            }

            let (mut read, mut count) = (Vec::new(), 0);
            for (request, _) in
                requests(Period { profile: &profile, began: Nanos(1), attributes: &BTreeMap::new() }, &sums)
            {
                let (tables, samples) = (
                    request.dictionary.as_ref().unwrap(),
                    &request.resource_profiles[0].scope_profiles[0].profiles[0].samples,
                );
                assert!(request.encoded_len() < 2 << 20 && samples.len() < 16_000);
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
            assert!(read == names && count >= 3, "{count} requests");
        }
    }
}
