//! Wall-clock time, the lengths of waits and groups of threads, held against a service's own clocks.

use serde_json::Value;

use super::{report, rows};
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{jdk, on_every_jdk};

on_every_jdk! {
    with_no_agent [8, 21],
    with_the_agent [11, 25],
}

fn with_no_agent(version: u32) {
    check(version, "--no-attach");
}

fn with_the_agent(version: u32) {
    check(version, "--attach");
}

fn check(version: u32, way: &str) {
    let (recording, printed) =
        Recording::of_workload_with(Way::Late, &[way], jdk::java(version, &["Requests"]));
    let (wall, own) = (report(&recording, &["--wall"]), |key| figure(&printed, key));
    let total = |report: &Value, method| number(&row(&report["methods"], "name", method)["total_ns"]);
    for (method, key) in [("Requests.compute", "compute"), ("Requests.write", "write")] {
        assert_near(total(&wall, method), own(key), 10.0, method);
    }
    let whole = recording.report();
    assert!(total(&whole, "Requests.compute") < own("compute"), "the clock has the waits for a CPU too");
    let folded: u64 =
        recording.stacks(&["--wall", "--include", "Requests.compute"]).iter().map(|it| it.1).sum();
    assert_near(1000 * folded, total(&wall, "Requests.compute"), 1.0, "folded");

    let is_query = |row: &&Value| {
        row["place"].as_str().is_some_and(|it| it.starts_with("Requests.query")) && row["kind"] == "sleep"
    };
    let query = list(&whole["blocking"]).iter().find(is_query).unwrap();

    for (key, own_key) in
        [("count", "queries"), ("time_ns", "query"), ("p50_ns", "p50"), ("p99_ns", "p99"), ("max_ns", "max")]
    {
        assert_near(number(&query[key]), own(own_key), 10.0, key);
    }

    let group = |name| row(&whole["threads"], "name", name);
    for (name, count, started) in [("http-8080-exec-*", 6, 6), ("spare-*", 40, 0)] {
        assert_eq!(
            (&group(name)["count"], &group(name)["started"]),
            (&count.into(), &started.into()),
            "{name}"
        );
    }
    assert_eq!((&group("helper#*")["started"], &group("spare-*")["blocked_ns"]), (&30.into(), &0.into()));
    let requests = group("http-8080-exec-*");
    assert_near(number(&requests["cpu_ns"]), own("cpu"), 3.0, "the group's CPU");
    assert_near(number(&requests["runnable_ns"]), own("runnable"), 5.0, "its waits for a CPU");
    let on_requests = report(&recording, &["--thread", "http-*"]);
    let waits = list(&on_requests["blocking"]).iter().filter(|row| row["idle"] == false);
    assert_eq!(requests["blocked_ns"], waits.map(|row| number(&row["time_ns"])).sum::<u64>());
    assert!(group("VM Thread")["blocked_ns"].is_null());

    // The spare threads have slept for far longer than all the others together.
    assert!(rows(&recording.text(&[]), "Blocked")[0].contains("Requests.query"));
    assert!(
        list(&wall["methods"])
            .iter()
            .all(|row| row["name"] != "java.util.concurrent.LinkedBlockingQueue.take")
    );
    let with_idle = report(&recording, &["--wall", "--idle", "--thread", "spare-*"]);
    let idle = total(&with_idle, "java.util.concurrent.ThreadPoolExecutor.getTask");
    assert_near(idle, 40 * number(&whole["duration_ns"]), 2.0, "idle");
}
