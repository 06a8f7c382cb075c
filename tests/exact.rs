//! `--exact` and `--count`, held against graphs of known shape and the workloads' own counts.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk};

on_every_jdk! {
    known_graphs_have_their_work_and_span [11, 25],
    calls_are_counted_exactly [8, 21],
}

/// Each root's type, work and span, in the workload's units.
const ROOTS: [(&str, u64, u64); 9] = [
    ("Tree", 30, 8),
    ("Crossed", 14, 7),
    ("Invoking", 20, 12),
    ("Completing", 17, 8),
    ("Failing", 8, 7),
    ("Reusing", 9, 6),
    ("Again", 8, 5),
    ("Nesting", 10, 8),
    ("Awaiting", 9, 6),
];

fn exact(way: Way, jdk: u32, words: &[&str]) -> (Recording, Value, BTreeMap<String, String>) {
    let (recording, printed) = Recording::of_workload_with(way, &["--exact"], jdk::java(jdk, words));
    let report = recording.report();
    assert_eq!(
        (&report["events_lost"], list(&report["warnings"]).len()),
        (&0.into(), 0),
        "JDK {jdk}, {words:?}: {}",
        report["warnings"]
    );
    (recording, report, printed)
}

/// The rows of `export -f tasks`, by their columns' names.
fn rows(recording: &Recording) -> Vec<BTreeMap<String, String>> {
    let text = jdk::succeed(fjbpf(&["export", "-f", "tasks", "-o", "-"]).arg(&recording.path));
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn assert_cpu_is_accounted_for(report: &Value, what: &str) {
    let pools = list(&report["pools"]);
    let workers = pools.iter().flat_map(|pool| list(&pool["workers"]));
    let outside_tasks: u64 =
        pools.iter().map(|pool| number(&pool["overhead_ns"]) + number(&pool["hooks_ns"])).sum();
    let accounted = number(&report["jvms"][0]["graph"]["work_ns"]) + outside_tasks;
    assert_near(
        accounted,
        workers.map(|worker| number(&worker["on_cpu_ns"])).sum(),
        2.0,
        &format!("{what}: the workers' CPU"),
    );
}

fn known_graphs_have_their_work_and_span(jdk: u32) {
    for (workers, way) in [("1", Way::Late), ("2", Way::Launched), ("8", Way::Late)] {
        let what = format!("JDK {jdk}, {way:?}, {workers} workers");
        let checks: &[&str] = if workers == "8" { &["-Xverify:all", "-Xcheck:jni"] } else { &[] };
        let (recording, report, counted) = exact(way, jdk, &[checks, &["Graphs", workers]].concat());
        let (graph, unit) = (&report["jvms"][0]["graph"], figure(&counted, "unit"));
        for key in
            ["executions", "forks", "submissions", "joins", "unforks", "reuses", "cancelled", "exceptions"]
        {
            assert_eq!(graph[key], figure(&counted, key), "{what}: {key}");
        }
        assert_eq!(
            list(&report["tasks"]).iter().map(|task| number(&task["direct"])).sum::<u64>(),
            figure(&counted, "direct"),
            "{what}"
        );
        // The workload measures by how much it overran its units. That may or may not have been on the longest path.
        let assert_path = |reported: &Value, units: u64, class: &str, name: &str| {
            let (reported, extra) = (number(reported), figure(&counted, &format!("extra.{class}")));
            let expected = reported.clamp(units * unit, units * unit + extra);
            assert_near(
                reported,
                expected,
                3.0,
                &format!("{what}: {name} of {class}, which overran by {extra}"),
            );
        };
        for (class, work, span) in ROOTS {
            let root = row(&graph["roots"], "type", &format!("Graphs${class}"));
            let expected = work * unit + figure(&counted, &format!("extra.{class}"));
            assert_near(number(&root["work_ns"]), expected, 3.0, &format!("{what}: work of {class}"));
            assert_path(&root["span_ns"], span, class, "span");
        }
        assert_path(
            &row(&graph["roots"], "type", "Graphs$Nesting")["forked_span_ns"],
            7,
            "Nesting",
            "forked span",
        );
        let sum =
            |rows: &Value, key: &str| list(rows).iter().filter_map(|row| row[key].as_u64()).sum::<u64>();
        assert_eq!(
            [sum(&graph["roots"], "span_ns"), sum(&report["tasks"], "critical_ns")],
            [number(&graph["span_ns"]); 2],
            "{what}"
        );
        assert_eq!(sum(&graph["roots"], "work_ns"), graph["work_ns"], "{what}");
        // A direct call is charged to its own type, which only inherits its body.
        let taken_back = row(&report["tasks"], "type", "Graphs$TakenBack");
        assert_path(&taken_back["cpu_ns"], 6, "Nesting", "direct calls");
        assert_path(&taken_back["p99_ns"], 3, "Nesting", "one execution");
        assert_cpu_is_accounted_for(&report, &what);

        let rows = rows(&recording);
        assert_eq!(
            (rows.len() as u64, rows.iter().map(|row| figure(row, "cpu_ns")).sum::<u64>()),
            (number(&graph["executions"]), number(&graph["work_ns"]))
        );
        let crossed =
            rows.iter().find(|row| row["type"] == "Graphs$Crossed" && row["parent"].is_empty()).unwrap();
        let children: BTreeSet<_> =
            rows.iter().filter(|row| row["parent"] == crossed["id"]).map(|row| &*row["id"]).collect();
        let joined: BTreeSet<_> = crossed["joins"].split(' ').collect();
        assert!(
            children.len() == 3 && joined.len() == 2 && joined.is_subset(&children),
            "{what}: {crossed:?} has {children:?}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn millions_of_tiny_tasks_are_all_in_the_graph() {
    let (recording, report, counted) = exact(Way::Late, 25, &["Fib", "32", "1", "2"]);
    let (graph, task, bodies) =
        (&report["jvms"][0]["graph"], row(&report["tasks"], "type", "Fib"), figure(&counted, "bodies"));
    assert!(bodies > 7_000_000);
    let reported =
        [&graph["executions"], &graph["forks"], &graph["joins"], &task["count"], &task["direct"]].map(number);
    assert_eq!(reported, [bodies, bodies / 2, bodies / 2, bodies / 2 + 1, bodies / 2]);
    assert_eq!(list(&graph["depths"]).len(), 32);
    assert_cpu_is_accounted_for(&report, "tiny tasks");
    let bytes = recording.path.metadata().unwrap().len();
    assert!(bytes < 6 * bodies, "{bytes} bytes");
}

#[test]
#[ignore = "needs root"]
fn without_the_log_the_graph_is_whole_and_what_needs_the_log_is_refused() {
    let java = jdk::java(21, &["Fib", "29", "1", "2"]);
    let (recording, counted) =
        Recording::of_workload_with(Way::Launched, &["--exact", "--no-task-log"], java);
    let (report, bodies) = (recording.report(), figure(&counted, "bodies"));
    let graph = &report["jvms"][0]["graph"];
    assert_eq!([&graph["executions"], &graph["joins"]].map(number), [bodies, bodies / 2]);
    assert_cpu_is_accounted_for(&report, "no log");
    // A log would take more than a byte for each task.
    let bytes = recording.path.metadata().unwrap().len();
    assert!(bytes < bodies, "{bytes} bytes for {bodies} tasks");

    for words in [&["export", "-f", "tasks", "-o", "-"][..], &["report", "--what-if", "Fib=2"]] {
        let refused = fjbpf(words).arg(&recording.path).output().unwrap();
        let said = String::from_utf8_lossy(&refused.stderr);
        assert!(refused.status.code() == Some(1) && refused.stdout.is_empty(), "{words:?}");
        assert!(said.contains("without --no-task-log"), "{said}");
    }
    let part: Value = serde_json::from_str(&recording.text(&["--json", "--from", "1ms"])).unwrap();
    assert!(
        part["jvms"][0]["graph"].is_null() && part["warnings"].to_string().contains("--no-task-log"),
        "{}",
        part["warnings"]
    );
    assert_eq!(fjbpf(&["record", "--no-task-log", "--", "true"]).output().unwrap().status.code(), Some(2));
}

#[test]
#[ignore = "needs root"]
fn streams_futures_and_virtual_threads_make_graphs_too() {
    for (jdk, class) in [(8, "Labels"), (25, "Labels"), (21, "Pinning")] {
        let (recording, report, _) = exact(Way::Launched, jdk, &["-Xverify:all", class]);
        let graph = &report["jvms"][0]["graph"];
        let counted: u64 =
            list(&report["tasks"]).iter().map(|task| number(&task["count"]) + number(&task["direct"])).sum();
        assert_eq!(graph["executions"], counted, "{class} on JDK {jdk}");
        // The span is of a path of executions: no shorter than the longest one, and short of all of them together.
        let longest = rows(&recording).iter().map(|row| figure(row, "cpu_ns")).max().unwrap();
        let [span, work] = ["span_ns", "work_ns"].map(|key| number(&graph[key]));
        assert!(longest <= span && span < work, "{class} on JDK {jdk}: {longest}, {span}, {work}");
        assert!(graph["parallelism"].as_f64().unwrap() > 1.0, "{class} on JDK {jdk}: {graph}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_graph_that_cannot_be_trusted_is_withheld_with_the_reason() {
    let assert_withheld = |recording: &Recording, reason: &str| {
        let report = recording.report();
        assert!(report["jvms"][0]["graph"].is_null() && report["tasks"][0]["p50_ns"].is_null(), "{reason}");
        assert!(
            list(&report["warnings"]).iter().any(|it| it.as_str().unwrap().contains(reason)),
            "{}",
            report["warnings"]
        );
        let out = recording.path.with_extension("csv");
        let refused =
            fjbpf(&["export", "-f", "tasks", "-o"]).arg(&out).arg(&recording.path).output().unwrap();
        assert!(
            refused.status.code() == Some(1)
                && String::from_utf8_lossy(&refused.stderr).contains(reason)
                && !out.exists()
        );
    };
    let alike = Recording::of_workload_with(
        Way::Launched,
        &["--exact"],
        jdk::java(17, &["-XX:hashCode=2", "Fib", "18", "1", "2"]),
    );
    assert_withheld(&alike.0, "-XX:hashCode");

    // With fjbpf stopped, the log fills. The program must go on all the same.
    let (mut workload, recording) =
        (Program::ready(&mut jdk::java(25, &["Fib", "31", "1", "2", "late"])), Recording::new());
    let recorder = recording.start(workload.pid(), &["--exact"]);
    recorder.signal(Signal::STOP);
    workload.step("done");
    recorder.signal(Signal::CONT);
    Recording::stop(recorder);
    workload.finish_unharmed();
    assert_withheld(&recording, "lost task events");
}

fn calls_are_counted_exactly(jdk: u32) {
    let way = if [8, 17, 25].contains(&jdk) { Way::Late } else { Way::Launched };
    let flags = ["--count", "Fib.ser*", "--count", "**.compute"];
    let (recording, counted) =
        Recording::of_workload_with(way, &flags, jdk::java(jdk, &["-Xverify:all", "Fib", "34", "20", "2"]));
    let methods = &recording.report()["methods"];
    let [serial, compute] = ["Fib.serial", "Fib.compute"].map(|name| row(methods, "name", name));
    assert_eq!(
        [&serial["calls"], &compute["calls"]].map(number),
        ["serial", "bodies"].map(|key| figure(&counted, key))
    );
    assert!(
        number(&serial["total_ns"]) > 0
            && row(methods, "name", "java.util.concurrent.ForkJoinTask.doExec")["calls"].is_null()
    );
}

#[test]
#[ignore = "needs root"]
fn a_glob_that_matches_nothing_is_pointed_out() {
    let (recording, _) = Recording::of_workload_with(
        Way::Launched,
        &["--count", "Fib"],
        jdk::java(17, &["Fib", "20", "10", "2"]),
    );
    assert!(recording.report()["warnings"][0].as_str().unwrap().starts_with("no method matched --count"));
    let refused = fjbpf(&["export", "-f", "tasks", "-o", "-"]).arg(&recording.path).output().unwrap();
    assert!(
        refused.stdout.is_empty()
            && String::from_utf8_lossy(&refused.stderr).contains("record again with --exact")
    );
}
