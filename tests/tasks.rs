//! Tasks, steals and workers, held against what the workloads counted and timed for themselves.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_rooted, list, number, row};
use crate::support::{is_thorough, jdk, on_every_jdk};

on_every_jdk! {
    counts_are_exact [11, 25],
    cpu_shares_match_the_thread_clock [8, 21],
    wrapped_code_is_labelled [8, 17],
    all_holds_under_every_collector_and_compiler [17, 25],
}

const WAYS: [Way; 2] = [Way::Launched, Way::Late];

fn counts_are_exact(jdk: u32) {
    WAYS.into_iter().for_each(|way| check_counts(jdk, way, &["-Xverify:all", "-Xcheck:jni"]));
}

fn cpu_shares_match_the_thread_clock(jdk: u32) {
    WAYS.into_iter().for_each(|way| check_shares(jdk, way, &[]));
}

fn wrapped_code_is_labelled(jdk: u32) {
    WAYS.into_iter().for_each(|way| check_labels(jdk, way, &[]));
}

fn all_holds_under_every_collector_and_compiler(jdk: u32) {
    let collectors = ["Serial", "Parallel", "ConcMarkSweep", "G1", "Shenandoah", "Z", "Epsilon"]
        .map(|name| format!("-XX:+Use{name}GC"));
    let optional = collectors.iter().map(String::as_str).chain(["-XX:+UseCompactObjectHeaders"]);
    let available =
        optional.filter(|option| jdk::java(jdk, &[option, "-version"]).output().unwrap().status.success());
    let options: Vec<_> =
        available.chain(["-XX:TieredStopAtLevel=1", "-Xint", "-XX:ReservedCodeCacheSize=3m"]).collect();
    assert!(options.len() >= 6, "{options:?}");
    for (index, option) in options.into_iter().enumerate() {
        // Epsilon never frees anything.
        let options = [option, if option.contains("Epsilon") { "-Xmx2g" } else { "-Xmx512m" }];
        // Unless all are wanted, the checks take turns from one option and one JDK to the next.
        let turn = index + jdk::VERSIONS.iter().take_while(|older| **older < jdk).count();
        for (number, check) in [check_counts, check_shares, check_labels].into_iter().enumerate() {
            if is_thorough() || number == turn % 3 {
                check(jdk, WAYS[(turn + number) % 2], &options);
            }
        }
    }
}

fn record(jdk: u32, way: Way, options: &[&str], class: &str) -> (Value, BTreeMap<String, String>, String) {
    let what = format!("{class} on JDK {jdk}, {way:?}, {options:?}");
    let (recording, printed) = Recording::of_workload(way, jdk::java(jdk, &[options, &[class]].concat()));
    let report = recording.report();
    assert_rooted(&report, 99.0, &what);
    assert_eq!((&report["events_lost"], list(&report["warnings"])), (&0.into(), &[][..]), "{what}");
    (report, printed, what)
}

fn check_counts(jdk: u32, way: Way, options: &[&str]) {
    let (report, counted, what) = record(jdk, way, options, "Counting");
    assert_counts(&report, &counted, &what);
    assert_eq!(row(&report["pools"], "name", "lifo-with-a-long-name")["parallelism"], 4, "{what}");
    assert_eq!(row(&report["pools"], "name", "ForkJoinPool.commonPool")["parallelism"], 3, "{what}");
}

pub fn assert_counts(report: &Value, counted: &BTreeMap<String, String>, what: &str) {
    assert_exact_counts(report, counted, what);
    let pools = list(&report["pools"]);
    assert!(pools.iter().all(|pool| number(&pool["steals_timed"]) <= number(&pool["steals"])), "{what}");
    assert!(pools.iter().any(|pool| number(&pool["steals_timed"]) > 0), "{what}: no steal probe fired");
}

/// Puts the report in the terms that `Counting.java` prints, and compares the two whole.
pub fn assert_exact_counts(report: &Value, counted: &BTreeMap<String, String>, what: &str) {
    let mut reported: BTreeMap<String, u64> = BTreeMap::new();
    let mut add = |key: String, count: &Value| *reported.entry(key).or_default() += number(count);
    for task in list(&report["tasks"]) {
        for key in ["count", "stolen", "forked", "unforked"] {
            add(format!("{key} {}", task["type"].as_str().unwrap()), &task[key]);
        }
    }
    let workers: Vec<_> = list(&report["pools"]).iter().flat_map(|pool| list(&pool["workers"])).collect();
    let name = |tid: &Value| {
        workers
            .iter()
            .find(|worker| worker["tid"] == *tid && worker["helper"] == false)
            .map_or("outsider", |it| it["name"].as_str().unwrap())
    };
    for pool in list(&report["pools"]) {
        add("submissions".into(), &pool["submissions"]);
        for cell in list(&pool["steal_matrix"]) {
            add(format!("steals {} {}", name(&cell["thief_tid"]), name(&cell["victim_tid"])), &cell["count"]);
        }
        assert_eq!(
            list(&pool["steal_matrix"]).iter().map(|cell| number(&cell["count"])).sum::<u64>(),
            pool["steals"]
        );
    }
    reported.retain(|_, count| *count > 0);
    let counted: BTreeMap<_, u64> =
        counted.iter().map(|(key, count)| (key.clone(), count.parse().unwrap())).collect();
    let keys = reported.keys().chain(counted.keys());
    let differences: BTreeMap<_, _> =
        keys.map(|key| (key, [reported.get(key), counted.get(key)])).filter(|(_, [a, b])| a != b).collect();
    let lost = &report["events_lost"];
    assert!(differences.is_empty(), "{what}: {lost} lost; reported, and then counted: {differences:?}");
    assert!(
        counted.contains_key("unforked Counting$Unforking")
            && counted.keys().any(|key| key.starts_with("stolen")),
        "{what}"
    );
}

fn check_shares(jdk: u32, way: Way, options: &[&str]) {
    let (report, timed, what) = record(jdk, way, options, "Shares");
    assert_eq!(timed.len(), 6, "{what}: {timed:?}");
    let timed_total: f64 = timed.values().map(|cpu| cpu.parse::<f64>().unwrap()).sum();
    let sampled_total: u64 = list(&report["tasks"]).iter().map(|task| number(&task["cpu_ns"])).sum();
    assert!(
        (0.75..1.33).contains(&(sampled_total as f64 / timed_total)),
        "{what}: {sampled_total} ns against {timed_total}"
    );
    for (name, cpu) in &timed {
        let expected = 100.0 * cpu.parse::<f64>().unwrap() / timed_total;
        let sampled =
            100.0 * number(&row(&report["tasks"], "type", name)["cpu_ns"]) as f64 / sampled_total as f64;
        println!("{what}: {name} is off by {:.2} points", (sampled - expected).abs());
        assert!(
            (sampled - expected).abs() <= 3.0,
            "{what}: {name} has {sampled:.1}%, and measured {expected:.1}%"
        );
    }
}

fn check_labels(jdk: u32, way: Way, options: &[&str]) {
    let (report, printed, what) = record(jdk, way, options, "Labels");
    let rounds: u64 = printed["rounds"].parse().unwrap();
    let tasks = &report["tasks"];
    let lambda = list(tasks)
        .iter()
        .filter_map(|task| task["type"].as_str())
        .find(|name| name.starts_with("Labels.lambda$round$"));
    let single = [
        "Labels.supply",
        "Labels.apply",
        "Labels$Job",
        "Labels$Wrapped",
        "Labels$Leaf",
        lambda.unwrap_or("a lambda"),
    ];
    let split = ["Labels.streamForEach", "Labels.streamWithoutLambdas", "Labels.sort"];
    for name in single.iter().chain(&split) {
        let task = row(tasks, "type", name);
        let count = number(&task["count"]);
        assert!(
            number(&task["cpu_ns"]) > 0
                && if split.contains(name) { count > rounds } else { count == rounds },
            "{what}: {task}"
        );
    }
    let named: Vec<_> = list(tasks).iter().map(|task| task["type"].as_str().unwrap()).collect();
    assert!(named.iter().all(|name| name.starts_with("Labels")), "{what}: {named:?}");
}

#[test]
#[ignore = "needs root"]
fn a_second_recording_adopts_the_agent_and_counts_only_its_own_time() {
    let mut workload = Program::ready(&mut jdk::java(21, &["Counting", "late"]));
    let pid = workload.pid();
    for round in ["first", "second"] {
        let (recording, counted) = Recording::of_step(&mut workload, pid);
        assert_counts(&recording.report(), &counted, round);
        workload.step("ready");
    }
    workload.finish_unharmed();
    assert_eq!(workload.output.iter().filter(|line| line.contains("has been loaded dynamically")).count(), 1);
}
