//! The JDK's executors, read from outside while the collector moves them.

use super::rows;
use crate::serve::Server;
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, figure, number, row};
use crate::support::{collectors, fjbpf, jdk, on_every_jdk, wait_until};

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
            "{what}: {executor} for {} tasks",
            own("tasks")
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
    // Its only worker is stuck, and 300 of its 30,000 timers are due.
    let late = &row(&report["executors"], "name", "late")["queue_wait"];
    assert_near(number(&late["total_ns"]), 300 * number(&report["duration_ns"]), 20.0, "late timers");
    let text = recording.text(&[]);
    assert!(late["mean_ns"].is_null() && rows(&text, "Executors")[1].ends_with(" billing"), "{text}");
}

#[test]
#[ignore = "needs root"]
fn each_has_its_workers_its_count_and_its_queue_wait() {
    for version in jdk::from(8) {
        for collector in collectors::to_test(version, &[(8, "parallel"), (17, "zgc"), (25, "g1")]) {
            check(version, collector);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn no_task_is_lost_when_a_recording_begins_or_ends_in_a_pause() {
    let mut workload = Program::ready(&mut jdk::java(21, &["-XX:+UseSerialGC", "Bursts"]));
    for _ in 0..8 {
        let recording = Recording::new();
        let recorder = recording.start(workload.pid(), &["--no-attach"]);
        workload.step("ready");
        Recording::stop(recorder);
        assert_eq!(row(&recording.report()["executors"], "name", "bursts")["executed"], 100);
    }
}

fn the_agent_times_labels_and_counts_their_tasks(version: u32) {
    let (recording, own) = Recording::of_workload_with(
        Way::Late,
        &["--attach"],
        jdk::java(version, &["-Xverify:all", "Backlog"]),
    );
    let report = recording.report();
    let (mut tasks, mut workers) = (0, 0);
    for name in ["billing", "mail", "timers", "roomy", "transfer"] {
        let (executor, own) =
            (row(&report["executors"], "name", name), |key| figure(&own, &format!("{name} {key}")));
        assert!(executor["queue_wait"]["estimated"] == false && executor["rejected"] == 0, "{executor}");
        (tasks, workers) = (tasks + own("tasks"), workers + number(&executor["most_workers"]));
        // Its waits are so short that the workload's own steps around them count.
        if name == "roomy" {
            assert!(number(&executor["queue_wait"]["mean_ns"]) <= own("wait"), "{executor}");
            continue;
        }
        for (key, figure, percent) in
            [("mean_ns", "wait", 2.0), ("p50_ns", "p50", 5.0), ("max_ns", "max", 5.0)]
        {
            assert_near(
                number(&executor["queue_wait"][key]),
                own(figure),
                percent,
                &format!("JDK {version}, {name}, {key}"),
            );
        }
    }
    assert_eq!(row(&report["executors"], "name", "full")["rejected"], figure(&own, "rejected"));
    // A worker that was waiting when the hooks went in takes its first task unseen.
    let task = row(&report["tasks"], "type", "Backlog$Load.lambda$run$0");
    assert!((tasks - workers..=tasks).contains(&number(&task["count"])), "{tasks}: {task}");
    assert_near(number(&task["blocked_ns"]), 20_000_000 * number(&task["count"]), 15.0, "the tasks' sleeps");
}

on_every_jdk!(the_agent_times_labels_and_counts_their_tasks[8, 21]);

#[test]
#[ignore = "needs root"]
fn one_that_starts_a_thread_for_each_task_has_those_that_are_alive() {
    for version in [21, 25] {
        let workload = Program::ready(&mut jdk::java(version, &["PerTask"]));
        let report = Recording::of_pid(workload.pid(), "700ms", &["--no-attach"]).report();
        for (name, threads) in [("thread per task", 3000), ("request", 70), ("upload", 5)] {
            let executor = row(&report["executors"], "name", name);
            let are_missing = ["cpu_ns", "executed", "busy"].iter().all(|key| executor[key].is_null());
            assert!(
                executor["most_workers"] == threads && executor["most_queued"] == 0 && are_missing,
                "{executor}"
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_metrics_have_executors_threads_and_waits() {
    let mut workload = Program::ready(&mut jdk::java(21, &["Backlog"]));
    let server = Server::start(&mut fjbpf(&[
        "serve",
        "--listen=127.0.0.1:0",
        "--no-attach",
        "--pid",
        &workload.pid().to_string(),
    ]));
    let (own, value) = (workload.step("done"), |series: &str| server.metric(series));
    let tasks = figure(&own, "billing tasks") as f64;
    wait_until("every task is counted", || {
        value(r#"fjbpf_executor_tasks_total{process="Backlog",executor="billing"}"#) == Some(tasks)
    });
    let worked = figure(&own, "billing work") as f64;
    for (series, expected) in [
        (
            r#"fjbpf_executor_queue_seconds_total{process="Backlog",executor="billing"}"#,
            tasks * figure(&own, "billing wait") as f64,
        ),
        (r#"fjbpf_thread_seconds_total{process="Backlog",threads="billing-*",state="blocked"}"#, worked),
        (r#"fjbpf_executor_busy_workers{process="Backlog",executor="late"}"#, 1e9),
    ] {
        assert_near((1e9 * value(series).unwrap()) as u64, expected as u64, 15.0, series);
    }
    assert!(value(r#"fjbpf_wait_seconds_total{process="Backlog",kind="sleep"}"#) > Some(worked / 1e9));
}
