//! OTLP into a stand-in for Pyroscope, which is not to be had as a package.
//!
//! The stand-in is not Pyroscope. It has the default limits of Pyroscope's distributor and the rule by which its
//! compaction drops rows, as they are in Pyroscope's source, and nothing else of it.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::TcpListener;
use std::time::Instant;

use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development::{Profile, ProfilesDictionary};
use prost::Message;

use super::failing::Request;
use super::{Server, serve};
use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::assert_near;
use crate::support::{fjbpf, jdk};

const BURST: usize = 2 << 20;
const BYTES_A_SECOND: f64 = 4.0 * (1 << 20) as f64;
const MOST_SAMPLES: usize = 16_000;
const MOST_FRAMES: usize = 1000;
const LONGEST_LABEL: usize = 2048;

/// Attributes that are not text make no label.
fn text(value: Option<&AnyValue>) -> Option<&str> {
    if let Value::StringValue(text) = value?.value.as_ref()? { Some(text) } else { None }
}

struct StandIn {
    allowance: f64,
    filled: Instant,
    /// By labels, type and time: the nanoseconds of CPU under each leaf. Of two with one key, one is kept.
    rows: BTreeMap<(Vec<String>, String, u64), BTreeMap<String, u64>>,
}

impl StandIn {
    fn push(&mut self, gzipped: &[u8]) -> Result<(), &'static str> {
        let mut bytes = Vec::new();
        GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
        let request = ExportProfilesServiceRequest::decode(&*bytes).unwrap();
        for resource in &request.resource_profiles {
            let attributes = &resource.resource.as_ref().unwrap().attributes;
            let labels: Vec<_> =
                attributes.iter().filter_map(|it| text(it.value.as_ref()).map(String::from)).collect();
            for profile in resource.scope_profiles.iter().flat_map(|scope| &scope.profiles) {
                self.push_profile(&labels, profile, request.dictionary.as_ref().unwrap())?;
            }
        }
        Ok(())
    }

    /// It is measured as pprof, in which each sample has its whole stack.
    fn push_profile(
        &mut self,
        labels: &[String],
        profile: &Profile,
        tables: &ProfilesDictionary,
    ) -> Result<(), &'static str> {
        let stack = |index: i32| &tables.stack_table[index as usize];
        let names: usize = tables.string_table.iter().map(|it| it.len() + 16).sum();
        let size = names
            + profile
                .samples
                .iter()
                .map(|it| it.encoded_len() + stack(it.stack_index).encoded_len())
                .sum::<usize>();
        let waited = std::mem::replace(&mut self.filled, Instant::now()).elapsed();
        self.allowance = (self.allowance + BYTES_A_SECOND * waited.as_secs_f64()).min(BURST as f64);
        if size as f64 > self.allowance {
            return Err("429 Too Many Requests");
        } else if profile.samples.len() > MOST_SAMPLES
            || labels.iter().any(|label| label.len() > LONGEST_LABEL)
        {
            return Err("400 Bad Request");
        }
        self.allowance -= size as f64;
        let (kind, mut rows) =
            (&tables.string_table[profile.sample_type.unwrap().type_strindex as usize], BTreeMap::new());
        for sample in profile.samples.iter().filter(|_| kind == "samples") {
            let own = sample
                .attribute_indices
                .iter()
                .filter_map(|it| text(tables.attribute_table[*it as usize].value.as_ref()));
            let key = (
                labels.iter().cloned().chain(own.map(String::from)).collect(),
                kind.clone(),
                profile.time_unix_nano,
            );
            let frames = &stack(sample.stack_index).location_indices;
            let leaf = &tables.location_table[frames[frames.len().saturating_sub(MOST_FRAMES)] as usize];
            let name = &tables.string_table
                [tables.function_table[leaf.lines[0].function_index as usize].name_strindex as usize];
            let row: &mut BTreeMap<_, _> = rows.entry(key).or_default();
            *row.entry(name.clone()).or_default() += (sample.values[0] * profile.period).cast_unsigned();
        }
        self.rows.extend(rows);
        Ok(())
    }
}

/// With that of its threads that have ended, in nanoseconds.
fn cpu_of(process: &Program) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.pid())).unwrap();
    let ticks =
        stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(|it| it.parse::<u64>().unwrap());
    ticks.sum::<u64>() * 10_000_000
}

#[test]
#[ignore = "needs root"]
fn a_stand_in_with_pyroscopes_limits_keeps_all_the_time_and_the_hot_leaf() {
    let mut twins = [(); 2]
        .map(|()| Program::ready(&mut jdk::java(17, &["-Xss2m", "-XX:TieredStopAtLevel=1", "Burrows"])));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (pids, url) = (
        format!("{},{}", twins[0].pid(), twins[1].pid()),
        format!("http://{}", listener.local_addr().unwrap()),
    );
    let mut command =
        fjbpf(&["serve", "--pid", &pids, "--no-attach", "-F", "999", "--interval=60", "--otlp", &url]);
    let server = Server::start(command.env("OTEL_RESOURCE_ATTRIBUTES", format!("note={}", "x".repeat(3000))));
    let before = twins.each_ref().map(cpu_of);
    twins.iter().for_each(Program::let_on);
    twins.iter_mut().for_each(|twin| _ = twin.until("done"));
    let used = twins.each_ref().map(cpu_of).iter().sum::<u64>() - before.iter().sum::<u64>();

    let mut stand_in = StandIn { allowance: BURST as f64, filled: Instant::now(), rows: BTreeMap::new() };
    let said = std::thread::scope(|scope| {
        let stopping = scope.spawn(|| server.stop());
        while let Some(request) = Request::next_unless(&listener, || stopping.is_finished()) {
            let status = stand_in.push(&request.body).err().unwrap_or("200 OK");
            request.answer(status, b"");
        }
        stopping.join().unwrap()
    });
    assert!(said.said("dropped: none"), "{:#?}", said.output);
    let kept = || stand_in.rows.values().flatten();
    assert_near(kept().map(|(_, time)| time).sum(), used, 15.0, "all that is kept");
    let in_leaf: u64 = kept().filter(|(leaf, _)| *leaf == "Stage.burn").map(|(_, time)| time).sum();
    assert!(in_leaf > used / 2, "{in_leaf} of {used}");
}

#[test]
#[ignore = "needs root"]
fn a_request_that_is_always_put_off_is_given_up() {
    let (workload, listener) =
        (Program::ready(&mut spin(17, &[])), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut server =
        Server::start(&mut serve(workload.pid(), &["--no-attach", "--interval=1", "--otlp", &url]));
    let next = || Request::next(&listener);
    let first = next().answer("429 Too Many Requests", b"");
    let tries = 1 + (0..6).take_while(|_| next().answer("429 Too Many Requests", b"") == first).count();
    assert_eq!(tries, 5);
    drop(listener);
    server.program.until(&format!("fjbpf: {url}/v1development/profiles put the same profiles off"));
}
