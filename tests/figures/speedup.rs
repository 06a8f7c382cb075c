//! The task graph's figures, held against programs whose pieces use set CPU times.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{line_with, report};
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk};

const MS: u64 = 1_000_000;

on_every_jdk! {
    futures_have_their_failures_and_both_edges_of_a_combination [8, 21],
}

fn limits(jdk: u32, way: Way, program: &str, workers: &str) -> (Recording, Value, BTreeMap<String, String>) {
    let java = jdk::java(jdk, &["-Xverify:all", "Limits", program, workers]);
    let (recording, printed) = Recording::of_workload_with(way, &["--exact"], java);
    let graph = recording.report()["jvms"][0]["graph"].take();
    (recording, graph, printed)
}

/// Low, likely and high, on eight cores.
fn on_eight(graph: &Value, curve: &str) -> [f64; 3] {
    let point = list(&graph[curve]).iter().find(|point| point["cores"] == 8).unwrap();
    ["low", "likely", "high"].map(|key| point[key].as_f64().unwrap())
}

#[test]
#[ignore = "needs root"]
fn a_serial_phase_holds_the_program_back_and_roots_that_overlap_are_parallel() {
    let (recording, graph, printed) = limits(25, Way::Late, "serial", "2");
    let (serial, tasks) = (figure(&printed, "main"), 400 * MS);
    assert_near(number(&graph["serial_ns"]), serial, 10.0, "outside tasks");
    let (truth, [low, likely, high]) =
        ((serial + tasks) as f64 / (serial + tasks / 8) as f64, on_eight(&graph, "program_speedup"));
    assert!(
        (likely / truth - 1.0).abs() < 0.05 && low <= likely && high < 1.1 * truth,
        "{truth}: {low} {likely} {high}"
    );
    assert!(on_eight(&graph, "speedup")[1] > 7.0);
    let text = recording.text(&[]);
    assert!(line_with(&text, " on 8").contains(&format!("{likely:.1} ({low:.1}-{high:.1}) on 8")), "{text}");

    let root = row(&graph["roots"], "type", "Limits$Piece");
    assert_near(number(&root["span_ns"]), 25 * MS, 20.0, "sixteen roots side by side");
    assert_eq!(root["parallelism"], graph["parallelism"]);
}

#[test]
#[ignore = "needs root"]
fn a_serial_wait_holds_a_launched_program_back() {
    let (recording, graph, _) = limits(21, Way::Launched, "late", "2");
    // It sleeps for 1.2 s and then has 0.4 s of tasks, so no number of cores gains more than a third.
    assert!(on_eight(&graph, "program_speedup")[2] < 1.34, "{graph}");
    line_with(&recording.text(&[]), "with nothing running counts as serial");
}

#[test]
#[ignore = "needs root"]
fn tasks_under_one_lock_are_promised_nothing() {
    for (program, workers) in [("lock", "2"), ("monitor", "2"), ("lock", "6")] {
        let (recording, graph, _) = limits(21, Way::Launched, program, workers);
        let [_, likely, high] = on_eight(&graph, "program_speedup");
        assert!(likely < 1.2 && high < 1.5, "{program} on {workers}: {likely} to {high}");
        let report = recording.report();
        for finding in list(&report["findings"]).iter().filter(|it| it["kind"] == "blocking") {
            let evidence = finding["evidence"].as_str().unwrap();
            let seconds = |(number, unit): (&str, &str)| {
                Some(number.parse::<f64>().ok()? * if unit.starts_with("ms") { 0.001 } else { 1.0 })
            };
            let times: Vec<_> =
                evidence.split(' ').zip(evidence.split(' ').skip(1)).filter_map(seconds).collect();
            assert!(times.len() == 3 && times.iter().all(|time| *time <= times[0]), "{evidence}");
        }
    }
    let (_, graph, _) = limits(25, Way::Late, "free", "2");
    assert!(on_eight(&graph, "program_speedup")[1] > 5.5, "{graph}");

    // Each task waits for a signal from the one before, which is no edge of the graph.
    let (recording, graph, _) = limits(21, Way::Launched, "relay", "2");
    assert!(on_eight(&graph, "program_speedup")[0] < 1.2, "{graph}");
    line_with(&recording.text(&[]), "only the low end allows for");

    // One worker never waits for a lock, so nothing is known of them.
    let (recording, graph, _) = limits(21, Way::Launched, "lock", "1");
    assert!(graph["lock_wait_ns"].is_null() && on_eight(&graph, "program_speedup")[0] < 1.1, "{graph}");
    line_with(&recording.text(&[]), "locks unseen");
}

#[test]
#[ignore = "needs root"]
fn the_headline_does_not_follow_the_workers_when_tasks_are_taken_back() {
    for workers in ["1", "2"] {
        let (recording, graph, _) = limits(17, Way::Launched, "halves", workers);
        let (forked, text) = (graph["forked_parallelism"].as_f64().unwrap_or(0.0), recording.text(&[]));
        // The leaves are 256, and the longest of them is somewhat longer than the rest.
        assert!((40.0..=256.0).contains(&forked) && graph["parallelism"].as_f64() < Some(3.0), "{graph}");
        for words in ["Measured in pid", "  work   "] {
            assert!(line_with(&text, words).ends_with(&format!("parallelism {forked:.2}")), "{text}");
        }
        assert_eq!(graph["forked_critical_path"][0]["time_ns"], graph["forked_span_ns"]);
    }
}

#[test]
#[ignore = "needs root"]
fn executions_are_cut_to_a_range_that_lies_within_them() {
    let (recording, ..) = limits(21, Way::Launched, "long", "2");
    let rows = jdk::succeed(fjbpf(&["export", "-f", "tasks", "-o", "-"]).arg(&recording.path));
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(rows.as_bytes()).deserialize().flatten().collect();
    let begun = rows.iter().map(|row| figure(row, "start_ns")).max().unwrap() / MS;
    let [from, to] = [begun + 200, begun + 400].map(|millis| format!("{millis}ms"));
    let parts = [vec!["--to", &from], vec!["--from", &from, "--to", &to], vec!["--from", &to]];
    let tasks = parts
        .each_ref()
        .map(|range| row(&report(&recording, range)["tasks"], "type", "Limits$Piece").clone());
    assert_near(tasks.iter().map(|task| number(&task["cpu_ns"])).sum(), 1200 * MS, 2.0, "the three ranges");
    assert_eq!(tasks.each_ref().map(|task| number(&task["count"])), [2, 0, 0]);

    let within = report(&recording, &parts[1]);
    assert!((200 * MS..=400 * MS).contains(&number(&tasks[1]["cpu_ns"])), "{}", tasks[1]);
    assert!(
        within["jvms"][0]["graph"]["executions"] == 2
            && number(&within["jvms"][0]["graph"]["span_ns"]) <= 200 * MS
    );
    let text = recording.text(&parts[1]);
    let share =
        line_with(text.split("\nTasks\n").nth(1).unwrap(), "Limits$Piece").trim_start().split('%').next();
    assert!((80.0..=100.0).contains(&share.unwrap().parse::<f64>().unwrap()), "{text}");
}

fn futures_have_their_failures_and_both_edges_of_a_combination(jdk: u32) {
    let way = if [8, 25].contains(&jdk) { Way::Late } else { Way::Launched };
    let (recording, graph, printed) = limits(jdk, way, "fail", "2");
    let failed: u64 =
        list(&recording.report()["tasks"]).iter().filter_map(|task| task["failed"].as_u64()).sum();
    assert_eq!([number(&graph["exceptions"]), failed], [figure(&printed, "failures"); 2]);

    let (_, graph, _) = limits(jdk, Way::Launched, "combine", "1");
    assert_near(number(&graph["span_ns"]), 300 * MS, 8.0, "the longer future and the combination");
}

#[test]
#[ignore = "needs root"]
fn what_if_agrees_with_really_making_a_type_faster() {
    let record = |factors: [&str; 2]| {
        Recording::of_workload_with(
            Way::Late,
            &["--exact"],
            jdk::java(25, &["Stages", factors[0], factors[1]]),
        )
        .0
    };
    let slow = record(["1", "1"]);
    // At ten times, the long task is no longer on the longest path. The short ones never were.
    for (what_if, factors, [work, span]) in [
        ("Stages$LongPart=2", ["2", "1"], [2190, 750]),
        ("*Long*=10x", ["10", "1"], [1830, 480]),
        ("Stages$ShortPart=3", ["1", "3"], [1680, 1200]),
    ] {
        let report: Value = serde_json::from_str(&slow.text(&["--json", "--what-if", what_if])).unwrap();
        let (predicted, real) =
            (&report["jvms"][0]["graph"]["what_if"], &record(factors).report()["jvms"][0]["graph"]);
        for (key, set) in [("work_ns", work), ("forked_span_ns", span)] {
            assert_near(number(&predicted[key]), number(&real[key]), 10.0, what_if);
            assert_near(number(&predicted[key]), set * MS, 10.0, what_if);
        }
        let gains = list(&predicted["speedup"]);
        for (gain, truth) in
            [(&gains[0], 2640.0 / work as f64), (&gains[gains.len() - 1], 1200.0 / span as f64)]
        {
            assert!(
                (gain["likely"].as_f64().unwrap() / truth - 1.0).abs() < 0.1,
                "{what_if}: {gain} against {truth}"
            );
        }
    }
    line_with(&slow.text(&["--what-if", "Stages$LongPart=2"]), "Stages$LongPart were 2 times as fast");
    let status =
        |what_if| fjbpf(&["report", "--what-if", what_if]).arg(&slow.path).output().unwrap().status.code();
    assert_eq!(["Stages$Missing=2", "Stages$Job=0", "Stages$Job"].map(status), [1, 2, 2].map(Some));
}
