//! `--trace`: against the workload's own clocks.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk};

const HANDLE: &str = "Timed$Api.handle";
const SLOW: u64 = 10_000_000;

fn record(version: u32, way: Way, threads: &str, flags: &[&str]) -> (Recording, BTreeMap<String, String>) {
    Recording::of_workload_with(
        way,
        flags,
        jdk::java(version, &["-Xverify:all", "-Xcheck:jni", "Timed", threads]),
    )
}

/// A call's time must lie between those of the clocks inside it and around it. One that straddles the threshold may be absent.
fn assert_one_for_one(report: &Value, own: &BTreeMap<String, String>) {
    let mut matched = 0;
    for (thread, log) in own.iter().filter(|(key, _)| key.starts_with("a handler")) {
        let mut calls: Vec<_> = list(&report["slow_calls"])
            .iter()
            .filter(|it| it["thread"] == **thread && it["method"] == HANDLE)
            .collect();
        calls.sort_by_key(|it| number(&it["start_ns"]));
        let mut times = calls.iter().map(|it| number(&it["time_ns"])).peekable();
        for (inside, around) in log.split_terminator(';').map(|it| it.split_once(',').unwrap()) {
            let [inside, around] = [inside, around].map(|it| it.parse::<u64>().unwrap());
            let is_there = times.next_if(|time| (inside..=around).contains(time)).is_some();
            assert!(
                is_there || inside < SLOW,
                "{thread} lacks {inside} to {around}: {calls:#?} {}",
                report["warnings"]
            );
            matched += u64::from(is_there);
        }
    }
    assert!(matched >= 45);
    let method = row(&report["traced"], "method", HANDLE);
    assert_eq!(
        [&method["calls"], &method["slow"], &method["listed_above_ns"]],
        [figure(own, "calls"), matched, SLOW]
    );
    let long = list(&method["histogram"])
        .iter()
        .filter(|it| number(&it["time_ns"]) > 11_500_000)
        .map(|it| number(&it["count"]))
        .sum::<u64>();
    assert!(
        (45..=matched).contains(&long)
            && number(&method["p50_ns"]) < SLOW / 10
            && number(&method["p99_ns"]) > number(&method["p90_ns"]),
        "{method}"
    );
}

on_every_jdk!(slow_calls_agree_with_the_workloads_clock [8, 21]);

fn slow_calls_agree_with_the_workloads_clock(version: u32) {
    let way = if version == 8 || version == 25 { Way::Launched } else { Way::Late };
    let (recording, own) =
        record(version, way, "platform", &["--trace", "Timed$Api.*=10ms", "--count", HANDLE]);
    let report = recording.report();
    assert_one_for_one(&report, &own);
    assert_eq!(row(&report["traced"], "method", "Timed$Api.<init>")["calls"], 3);
    assert_eq!(row(&report["methods"], "name", HANDLE)["calls"], figure(&own, "calls"));

    // The report's own hint leads to what the longest call waited for.
    let text = recording.text(&[]);
    let flags: Vec<_> =
        text.split_once("waited for: fjbpf report ").unwrap().1.lines().next().unwrap().split(' ').collect();
    let narrowed: Value = serde_json::from_str(&recording.text(&[&flags[..], &["--json"]].concat())).unwrap();
    let waited = number(&row(&narrowed["methods"], "name", "Timed$Api.backOff")["total_ns"]);
    assert_near(waited, number(&report["slow_calls"][0]["time_ns"]), 10.0, "the wait in the longest call");
}

#[test]
#[ignore = "needs root"]
fn so_do_those_of_virtual_threads() {
    let (recording, own) = record(25, Way::Late, "virtual", &["--trace", &format!("{HANDLE}=10ms")]);
    let report = recording.report();
    assert_one_for_one(&report, &own);
    assert!(list(&report["slow_calls"]).iter().all(|it| it["tid"].is_null()));
}

#[test]
#[ignore = "needs root"]
fn with_no_time_given_the_longest_are_kept_and_a_glob_that_matches_nothing_is_named() {
    let (recording, _) = record(17, Way::Late, "platform", &["--trace", HANDLE]);
    let report = recording.report();
    let (method, slow) = (&report["traced"][0], list(&report["slow_calls"]));
    assert!(
        number(&slow[0]["time_ns"]) >= 200_000_000
            && slow[0]["time_ns"] == method["max_ns"]
            && slow.len() < 500,
        "{method}"
    );

    let jfr = recording.path.with_extension("jfr");
    jdk::succeed(fjbpf(&["export", "-o"]).arg(&jfr).arg(&recording.path));
    let printed = jdk::succeed(jdk::tool(21, "jfr").args(["print", "--events", "fjbpf.SlowCall"]).arg(&jfr));
    assert_eq!(printed.matches(HANDLE).count(), slow.len());

    let report = record(17, Way::Late, "platform", &["--trace", "Api.handle=1ms"]).0.report();
    assert!(report["warnings"].to_string().contains("no method matched --trace"), "{}", report["warnings"]);
}
