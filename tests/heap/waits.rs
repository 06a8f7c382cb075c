//! The waits of virtual threads that have left their carriers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{OBSERVING, method, observe, ready, virtual_waits};
use crate::support::jdk::{self, succeed};
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number};
use crate::support::{collectors, fjbpf, scratch};

/// The workload gives the mean number of threads at each place, since its clock and the recording's start and stop a
/// moment apart.
fn timed_run(workload: &mut Program, seconds: &str) -> (BTreeMap<String, String>, Value) {
    workload.step("timing");
    let recording = Recording::new();
    let pid = workload.pid().to_string();
    succeed(fjbpf(&["record", "--pid", &pid, "-d", seconds, "-o"]).arg(&recording.path).args(OBSERVING));
    (workload.step("done"), recording.report())
}

/// The waits are sampled. On a slow machine the standard error of the smallest place is 5% after 10 seconds, and half of that after 40.
fn check_against_own_clock(version: u32, collector: &str, threads: &str) {
    let mut workload = ready(version, collector, &["-Xmx1g", "Resting", threads]);
    let (timed, report) = timed_run(&mut workload, "40");
    assert!(
        figure(&timed, "collections") >= 4 && list(&report["warnings"]).is_empty(),
        "{timed:?} {}",
        report["warnings"]
    );
    for (place, kind) in [("sleep", "sleep"), ("permit", "permit"), ("queue", "queue")] {
        let rows: Vec<_> =
            virtual_waits(&report).filter(|row| method(row) == format!("Resting.{place}")).collect();
        let is_right = |row: &&Value| {
            row["estimated"] == true
                && row["count"].is_null()
                && (row["kind"] == kind || row["runnable"] == true)
        };
        assert!(rows.iter().all(is_right), "{rows:?}");
        let expected = timed[place].parse::<f64>().unwrap() * number(&report["duration_ns"]) as f64;
        let what = format!("JDK {version}, {collector}, {threads} threads, {place}");
        assert_near(rows.iter().map(|row| number(&row["time_ns"])).sum(), expected as u64, 10.0, &what);
    }
}

#[test]
#[ignore = "needs root"]
fn each_place_has_the_time_of_the_workloads_own_clock_with_50_threads() {
    for version in jdk::from(21) {
        for collector in collectors::to_test(version, &[(21, "zgc"), (25, "parallel")]) {
            check_against_own_clock(version, collector, "50");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn each_place_has_the_time_of_the_workloads_own_clock_with_100_000_threads() {
    for version in jdk::from(21) {
        for collector in collectors::to_test(version, &[(21, "g1"), (25, "zgc")]) {
            check_against_own_clock(version, collector, "100000");
        }
    }
}

/// Readings come more seldom while they find much, and take long enough for a thread to end. Neither may skew the sum.
/// Its error is wider than for steady threads, since a burst is seen whole or not at all.
#[test]
#[ignore = "needs root"]
fn threads_that_come_in_bursts_or_end_at_once_have_their_time() {
    // A reading sees all of a burst or none, so n of them are off by about 1/√n. That is 7% after a minute on a slow machine.
    for (version, way, seconds) in [(21, "bursts", "180"), (25, "stream", "20")] {
        let mut workload = ready(version, "g1", &["Fleeting", way]);
        let (timed, report) = timed_run(&mut workload, seconds);
        let waited = virtual_waits(&report)
            .filter(|row| method(row) == "Fleeting.call")
            .map(|row| number(&row["time_ns"]));
        let expected = timed["call"].parse::<f64>().unwrap() * number(&report["duration_ns"]) as f64;
        assert_near(waited.sum(), expected as u64, 15.0, way);
    }
}

/// The JVM leaves these out of its own traces.
fn is_hidden(frame: &str) -> bool {
    let hidden = [
        "$$Lambda",
        "LambdaForm$",
        "$Holder.",
        "Continuation.enter",
        "VThreadContinuation$1.run",
        ".runWith",
        "DirectMethodHandleAccessor.invokeImpl",
        "ScopedValueContainer.",
        "[unmounted",
    ];
    hidden.iter().any(|part| frame.contains(part))
}

/// The stacks of the workload's virtual threads as `jcmd` gives them, root first.
fn dumped_stacks(version: u32, pid: u32) -> BTreeSet<Vec<String>> {
    let directory = scratch();
    let file = directory.path().join("dump.json");
    succeed(
        jdk::tool(version, "jcmd")
            .arg(pid.to_string())
            .args(["Thread.dump_to_file", "-format=json"])
            .arg(&file),
    );
    let dump: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    // A frame is written as `java.base/java.lang.Thread.sleep(Thread.java:507)`.
    let frame = |text: &Value| {
        let (name, source) = text.as_str().unwrap().trim_end_matches(')').split_once('(').unwrap();
        let line = source.split_once(':').map_or(String::new(), |(_, line)| format!(":{line}"));
        format!("{}{line}", name.rsplit('/').next().unwrap())
    };
    let threads = list(&dump["threadDump"]["threadContainers"])
        .iter()
        .flat_map(|container| list(&container["threads"]));
    let stacks = threads.map(|thread| {
        list(&thread["stack"]).iter().rev().map(frame).filter(|it| !is_hidden(it)).collect::<Vec<_>>()
    });
    let is_wanted = |stack: &Vec<String>| {
        stack.first().is_some_and(|root| root.starts_with("java.lang.VirtualThread.run"))
            && stack.iter().any(|frame| frame.starts_with("Parked.") || frame.starts_with("Scopes."))
    };
    stacks.filter(is_wanted).collect()
}

fn check_parked(version: u32, collector: &str, options: &[&str]) {
    let workload = ready(version, collector, &[options, &["Parked"]].concat());
    let recording = observe(&workload, "1");
    let stacks = recording.stacks(&["--off-cpu", "--idle", "--lines", "--thread", "virtual threads"]);
    let shown = stacks.into_iter().map(|(stack, _)| stack.into_iter().filter(|it| !is_hidden(it)).collect());
    let dumped = dumped_stacks(version, workload.pid());
    assert_eq!(shown.collect::<BTreeSet<Vec<_>>>(), dumped, "JDK {version}, {collector}");
    assert_eq!(dumped.len(), if version >= 24 { 11 } else { 9 });

    let report = recording.report();
    for row in virtual_waits(&report) {
        let name = method(row).trim_start_matches("Parked.").trim_end_matches("OfMonitor");
        let expected = match name {
            "idle" => ("io", true),
            "Scopes.forkAndJoin" => ("future", false),
            kind => (kind, false),
        };
        assert_eq!((row["kind"].as_str().unwrap(), row["idle"] == true), expected, "{row}");
        // Each is one thread's, and lasts for the whole run.
        assert_near(number(&row["time_ns"]), number(&report["duration_ns"]), 10.0, name);
    }
}

#[test]
#[ignore = "needs root"]
fn parked_stacks_equal_the_jvms_own_dump_and_have_their_kinds() {
    let usual = [(21, "serial"), (21, "generational_zgc"), (25, "shenandoah"), (25, "compact_headers")];
    for version in jdk::from(21) {
        for collector in collectors::to_test(version, &usual) {
            check_parked(version, collector, &[]);
        }
    }
    // Then a monitor is entered through a stub, and `Object.wait` has a compiled wrapper.
    check_parked(25, "g1", &["-Xcomp", "-XX:TieredStopAtLevel=1"]);
}

#[test]
#[ignore = "needs root"]
fn threads_that_wait_for_a_carrier_are_shown_so() {
    for version in [21, 25] {
        let recording = observe(&Program::ready(&mut jdk::java(version, &["Crowded"])), "2");
        let report = recording.report();
        let rows: Vec<_> = virtual_waits(&report).collect();
        assert!(
            rows.iter().all(|row| row["runnable"] == true && method(row) == "Crowded.takeTurns"),
            "{rows:?}"
        );
        // One of the ten is on the carrier at any time.
        let waited = rows.iter().map(|row| number(&row["time_ns"])).sum();
        assert_near(waited, 9 * number(&report["duration_ns"]), 5.0, "runnable");
        assert_eq!(rows[0]["task"], report["tasks"][0]["type"]);
        let text = recording.text(&[]);
        assert!(
            text.lines().any(|line| ["~", " carrier ", " virtual ", " Crowded.takeTurns:"]
                .iter()
                .all(|it| line.contains(it))),
            "{text}"
        );
        assert!(
            list(&report["findings"]).iter().all(|it| it["kind"] != "blocking"),
            "{}",
            report["findings"]
        );
    }
}
