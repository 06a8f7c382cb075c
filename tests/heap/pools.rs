//! Threads' whole names and pools' figures, on every JDK.

use serde_json::Value;

use super::{OBSERVING, ready};
use crate::support::recording::{Recording, figure, list, number, row};
use crate::support::sandbox::{shell, started, words};
use crate::support::{collectors, jdk};

fn check(version: u32, collector: &str) {
    let mut workload = ready(version, collector, &["Queued"]);
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &OBSERVING);
    let own = workload.step("done");
    Recording::stop(recorder);
    let (report, what) = (recording.report(), format!("JDK {version}, {collector}"));
    assert!(
        figure(&own, "collections") >= 4 && list(&report["warnings"]).is_empty(),
        "{what}: {own:?} {}",
        report["warnings"]
    );
    assert_eq!(list(&report["pools"]).len(), 3, "{what}");
    for (name, parallelism) in [("invoices", 3), ("refunds", 2)] {
        let pool = assert_named(&report, name, parallelism);
        let queues = &pool["queues"];
        assert_eq!(format!("{},{}", queues["most_queued"], queues["left_submitted"]), own[name], "{what}");
        assert!(
            pool["steals"].is_null() && number(&queues["longest_wait_ns"]) > 500_000_000,
            "{what}: {queues}"
        );
    }
    let plain = list(&report["pools"]).iter().find(|pool| pool["name"] == "ForkJoinPool-3").unwrap();
    assert_eq!(number(&plain["takes"]), figure(&own, "takes"), "{what}");
    assert!(!recording.stacks(&["--off-cpu", "--thread", "main"]).is_empty(), "{what}");
    let with_threads = jdk::succeed(
        crate::support::fjbpf(&["export", "-f", "firefox", "--off-cpu", "-o", "-"]).arg(&recording.path),
    );
    assert!(with_threads.contains("a thread with a long name, and üλ世 in it"), "{what}");
}

fn assert_named<'a>(report: &'a Value, name: &str, parallelism: u64) -> &'a Value {
    let name = format!("accounting-service-{name}");
    let pool = row(&report["pools"], "name", &name);
    let mut workers: Vec<_> = list(&pool["workers"]).iter().map(|it| it["name"].as_str().unwrap()).collect();
    workers.sort_unstable();
    assert_eq!(workers, (1..=parallelism).map(|number| format!("{name}-{number}")).collect::<Vec<_>>());
    assert_eq!(pool["parallelism"], parallelism);
    pool
}

#[test]
#[ignore = "needs root"]
fn pools_have_their_names_queues_and_takes() {
    let usual = [(8, "parallel"), (11, "zgc"), (17, "shenandoah"), (21, "wide_classes"), (25, "compact_zgc")];
    for version in jdk::from(8) {
        for collector in collectors::to_test(version, &usual) {
            check(version, collector);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_system_wide_run_has_them_too() {
    let recording = Recording::new();
    let jvm = started(&jdk::java(17, &["Queued"]));
    jdk::succeed(&mut shell(&format!("{jvm}\n{}", words(&recording.command(&["-d", "1"])))));
    let report = recording.report();
    let queues = &assert_named(&report, "invoices", 3)["queues"];
    assert_eq!([&queues["most_queued"], &queues["most_submitted"]], [3 * 5, 7]);
    assert_eq!(report["jvms"][0]["attached"], false);
}
