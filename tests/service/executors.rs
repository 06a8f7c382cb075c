//! The JDK's executors, read from outside while the collector moves them.

use super::rows;
use crate::support::recording::{Recording, Way, assert_near, figure, number, row};
use crate::support::{collectors, jdk};

fn check(version: u32, collector: &str) {
    let java = jdk::java(version, &collectors::with(collector, &["Backlog"]));
    let (recording, own) = Recording::of_workload_with(Way::Late, &["--no-attach"], java);
    let report = recording.report();
    for (name, workers) in [("billing", 2), ("mail", 3), ("timers", 1), ("roomy", 8), ("transfer", 1)] {
        let (executor, what) =
            (row(&report["executors"], "name", name), format!("JDK {version}, {collector}, {name}"));
        let own = |key| figure(&own, &format!("{name} {key}"));
        assert!(
            executor["executed"] == own("tasks") && executor["most_workers"] == workers,
            "{what}: {executor}"
        );
        let busy = executor["busy"].as_f64().unwrap() * (workers * number(&report["duration_ns"])) as f64;
        assert_near(busy as u64, own("work"), 10.0, &format!("{what}, busy"));
        let wait = &executor["queue_wait"]["mean_ns"];
        match name {
            // Its queue keeps no size.
            "transfer" => assert!(wait.is_null() && executor["most_queued"].is_null(), "{what}: {executor}"),
            // Its tasks wait only for a worker to wake, which readings seldom see.
            "roomy" => assert!(number(wait) < own("wait") + 5_000_000, "{what}: {executor}"),
            _ => assert_near(number(wait), own("wait"), 15.0, &format!("{what}, wait")),
        }
    }
    let timers = row(&report["executors"], "name", "timers");
    assert!(
        timers["class"] == "java.util.concurrent.ScheduledThreadPoolExecutor"
            && number(&timers["most_queued"]) <= 5
    );
    assert!(rows(&recording.text(&[]), "Executors")[0].ends_with("billing (ThreadPoolExecutor)"));
}

#[test]
#[ignore = "needs root"]
fn each_has_its_workers_its_count_and_its_queue_wait() {
    for version in jdk::VERSIONS {
        for collector in collectors::to_test(version, &[(8, "parallel"), (17, "zgc"), (25, "g1")]) {
            check(version, collector);
        }
    }
}
