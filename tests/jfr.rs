//! The JFR export, read back by the JDK's `jfr`, by Mission Control's parser and by async-profiler's converter.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::exports::{CLASS, escaped, export, recording, sum, text, whole_and_filtered};
use crate::support::jdk;
use crate::support::recording::{Recording, list, number};

const WAITS: [&str; 5] =
    ["jdk.ThreadPark", "jdk.JavaMonitorEnter", "jdk.JavaMonitorWait", "jdk.ThreadSleep", "fjbpf.Wait"];

fn with_readers() -> Command {
    let mut java = jdk::tool(21, "java");
    java.args(["-Dstdout.encoding=UTF-8", "-cp"]).arg(jdk::target_dir().join("tools/jfr-readers/*"));
    java
}

fn by_name(lines: &str) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for (name, total) in lines.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *totals.entry(name.into()).or_default() += total.parse::<u64>().unwrap();
    }
    totals
}

fn mission_control(file: &Path) -> BTreeMap<String, u64> {
    by_name(&jdk::succeed(with_readers().arg(jdk::tests_dir().join("readers/MissionControl.java")).arg(file)))
}

/// By stack.
fn converter(file: &Path, flags: &[&str]) -> BTreeMap<String, u64> {
    let out = file.with_extension("collapsed");
    jdk::succeed(with_readers().args(["one.convert.Main", "--dot"]).args(flags).arg(file).arg(&out));
    by_name(&fs::read_to_string(out).unwrap())
}

fn jdk_events(version: u32, file: &Path, depth: &str) -> Vec<Value> {
    let mut print = jdk::tool(version, "jfr");
    print.env("LC_ALL", "C.UTF-8").args(["print", "--json", "--stack-depth", depth]).arg(file);
    list(&serde_json::from_str::<Value>(&jdk::succeed(&mut print)).unwrap()["recording"]["events"]).to_vec()
}

/// Samples by their number, allocations in bytes, and the rest in nanoseconds.
fn jdk_totals(events: &[Value]) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for event in events {
        let duration =
            event["values"]["duration"].as_str().map(|it| it.parse::<jiff::SignedDuration>().unwrap());
        let amount = duration.map(|it| it.as_nanos() as u64).or(event["values"]["weight"].as_u64());
        *totals.entry(text(&event["type"]).into()).or_default() += amount.unwrap_or(1);
    }
    totals
}

fn assert_totals(totals: &BTreeMap<String, u64>, report: &Value) {
    let of = |name: &str| totals.get(name).copied().unwrap_or(0);
    assert_eq!(of("jdk.ExecutionSample"), report["samples"]["total"]);
    assert_eq!(
        of("jdk.ObjectAllocationSample"),
        sum(report["allocations"]["classes"].as_array().into_iter().flatten(), "/bytes")
    );
    assert_eq!(of("jdk.GCPhasePause"), report["jvms"][0]["gc_pause_ns"]);
    let waits =
        || list(&report["blocking"]).iter().filter(|it| it["idle"] == false && it["virtual"] == false);
    assert_eq!(WAITS.map(of).iter().sum::<u64>(), sum(waits(), "/time_ns"));
    assert_eq!(of(WAITS[0]), sum(waits().filter(|it| it["cause"] == "park"), "/time_ns"));
}

#[test]
#[ignore = "needs root"]
fn three_readers_find_the_reports_samples_waits_pauses_and_allocations() {
    let recording = recording();
    whole_and_filtered(&recording, |flags, report| {
        let file = export(&recording, "jfr", flags);
        let (totals, theirs) = (jdk_totals(&jdk_events(25, &file, "1")), mission_control(&file));
        assert!(
            ["jdk.ExecutionSample", "jdk.ObjectAllocationSample", WAITS[0]].iter().all(|it| totals[*it] > 0)
        );
        assert_totals(&totals, report);
        assert_totals(&theirs, report);
        let burning =
            recording.stacks(flags).into_iter().filter(|(stack, _)| stack.last().unwrap() == "Stage.burn");
        assert_eq!(theirs["Stage.burn"], burning.map(|it| it.1).sum::<u64>());
        for (flags, event) in
            [(&[][..], "jdk.ExecutionSample"), (&["--alloc", "--total"], "jdk.ObjectAllocationSample")]
        {
            assert_eq!(converter(&file, flags).values().sum::<u64>(), totals[event], "{event}");
        }
    });
}

#[test]
#[ignore = "needs root"]
fn frames_have_their_descriptors_and_lines_and_threads_their_names() {
    let recording = recording();
    let (file, report) = (export(&recording, "jfr", &[]), recording.report());
    let events = jdk_events(11, &file, "2");
    let samples = || events.iter().filter(|it| it["type"] == "jdk.ExecutionSample").map(|it| &it["values"]);
    let mut lines = BTreeMap::<String, u64>::new();
    for leaf in samples().map(|it| &it["stackTrace"]["frames"][0]).filter(|it| it["method"]["name"] == "burn")
    {
        assert!(
            leaf["method"]["type"]["name"] == "Stage"
                && text(&leaf["method"]["descriptor"]).starts_with("(I)V"),
            "{leaf}"
        );
        *lines.entry(format!("Stage.burn:{}", leaf["lineNumber"]).replace(":-1", "")).or_default() += 1;
    }
    let folded = recording
        .stacks(&["--lines"])
        .into_iter()
        .map(|(mut stack, count)| format!("{} {count}\n", stack.pop().unwrap()));
    assert!(
        !lines.is_empty()
            && lines == by_name(&folded.filter(|it| it.starts_with("Stage.burn")).collect::<String>())
    );
    let worker = &report["pools"][0]["workers"][0];
    let thread =
        samples().map(|it| &it["sampledThread"]).find(|it| it["osThreadId"] == worker["tid"]).unwrap();
    assert_eq!(thread["javaName"], escaped(&worker["name"]));
    assert!(mission_control(&file).contains_key(&format!("{CLASS}.compute")));
    assert!(
        converter(&file, &["--alloc"])
            .keys()
            .any(|it| it.contains("Exported$Split.compute") && it.contains("long[]"))
    );
    assert!(number(&report["jvms"][0]["gc_pause_ns"]) > 0, "no pause was there to check");
}

#[test]
#[ignore = "needs JDKs"]
fn waits_for_a_monitor_are_the_same_to_each_reader() {
    let recording = Recording::new();
    fs::copy(jdk::tests_dir().join("incidents/saved/callUnderLock.sick.data"), &recording.path).unwrap();
    let (file, report) = (export(&recording, "jfr", &[]), recording.report());
    let totals = jdk_totals(&jdk_events(21, &file, "1"));
    assert_totals(&totals, &report);
    assert_totals(&mission_control(&file), &report);
    assert_eq!(totals[WAITS[1]], report["locks"][0]["wait_ns"]);
    let locks = converter(&file, &["--lock", "--total"]).values().sum::<u64>();
    assert_eq!(locks, totals[WAITS[1]] + totals.get(WAITS[0]).unwrap_or(&0));
}
