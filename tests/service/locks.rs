//! Each kind of lock names the place where its holder is: stuck, asleep or running, on a platform thread or a virtual one.

use serde_json::Value;

use super::rows;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number, row};
use crate::support::{collectors, fjbpf, is_thorough, jdk};

const READ_WRITE: &str = "java.util.concurrent.locks.ReentrantReadWriteLock";

/// The method in which each lock is waited for, and its class.
fn kinds(initialised: &'static str) -> [(&'static str, &'static str); 5] {
    [
        ("monitor", "Holders$Account"),
        ("reentrant", "java.util.concurrent.locks.ReentrantLock"),
        ("behindWriter", READ_WRITE),
        ("behindReader", READ_WRITE),
        ("initialised", initialised),
    ]
}

fn is_in(place: &Value, method: &str) -> bool {
    place["place"].as_str().is_some_and(|place| place.starts_with(&format!("Holders.{method}")))
}

/// Checks that the holder is first in that method, and hardly ever outside the lock. Returns the lock.
fn held_in<'a>(report: &'a Value, (waiter, class): (&str, &str), holder: &str, what: &str) -> &'a Value {
    let lock = list(&report["locks"]).iter().find(|lock| is_in(&lock["waiters"][0], waiter));
    let lock = lock.unwrap_or_else(|| panic!("{what}: no {waiter} in {}", report["locks"]));
    assert!(lock["class"] == class && is_in(&lock["holders"][0], holder), "{what}, {waiter}: {lock}");
    let outside =
        list(&lock["holders"]).iter().filter(|it| is_in(it, "outside")).map(|it| number(&it["time_ns"]));
    let first = number(&lock["holders"][0]["time_ns"]);
    println!(
        "{what}, {waiter}: {holder} has {:.0}% of the waits",
        100.0 * first as f64 / number(&lock["wait_ns"]) as f64
    );
    assert!(outside.sum::<u64>() <= first / 50, "{what}, {waiter}: {lock}");
    lock
}

fn check(version: u32, collector: &str, threads: &str, flags: &[&str]) {
    let what = &format!("JDK {version}, {collector}, {threads} {flags:?}");
    // A thread that waits for a class keeps its carrier, as one at a monitor does before JDK 24.
    let carriers = "-Djdk.virtualThreadScheduler.parallelism=12";
    // Without the agent, a loop that is inlined may be taken for its caller's.
    let not_inlined = "-XX:CompileCommand=dontinline,Holders::*Running";
    let mut words = collectors::with(collector, &[carriers, not_inlined, "Holders", threads]);
    // A lock that is moved a hundred times a second cannot be watched by the sampler.
    words.retain(|word| !word.ends_with("Heuristics=aggressive"));
    let mut workload = Program::ready(&mut jdk::java(version, &words));

    let stuck = Recording::of_pid(workload.pid(), "700ms", flags);
    let (report, text) = (stuck.report(), stuck.text(&["-n", "20"]));
    for kind in kinds("Holders$First") {
        let lock = held_in(&report, kind, "insideStuck", what);
        assert_near(number(&lock["holders"][0]["time_ns"]), 3 * number(&report["duration_ns"]), 10.0, what);
        let stack = lock["holders"][0]["stack"].to_string();
        assert!(
            stack.contains("Holders.lambda$contend") && stack.contains("CountDownLatch.await"),
            "{what}: {stack}"
        );
    }
    for (class, waiters) in
        [("java.util.concurrent.Semaphore", 2), ("java.util.concurrent.LinkedBlockingQueue", 1)]
    {
        let unowned = row(&report["locks"], "class", class);
        assert!(
            is_in(&unowned["waiters"][0], "unowned") && unowned["holders"].is_null(),
            "{what}: {unowned}"
        );
        assert_near(number(&unowned["wait_ns"]), waiters * number(&report["duration_ns"]), 10.0, class);
    }
    assert!(rows(&text, "Locks")[1].contains("Holder: 100.0% at Holders.insideStuck:"), "{text}");
    let csv = jdk::succeed(fjbpf(&["export", "-f", "csv", "--table", "locks", "-o", "-"]).arg(&stuck.path));
    assert_eq!(csv.matches(",holder,Holders.insideStuck:").count(), 5, "{csv}");
    workload.step("released");

    let mut step = |next: &str| {
        let recording = Recording::new();
        let recorder = recording.start(workload.pid(), flags);
        let printed = workload.step(next);
        Recording::stop(recorder);
        (recording.report(), printed)
    };
    let (report, own) = step("slept");
    for kind @ (name, _) in kinds("Holders$Second") {
        let lock = held_in(&report, kind, "insideAsleep", what);
        // The workload's clock runs on while a virtual thread that has been woken waits for a carrier.
        let woken = list(&report["blocking"]).iter().filter(|it| it["runnable"] == true && is_in(it, name));
        let woken: u64 = woken.map(|it| number(&it["time_ns"])).sum();
        assert_near(number(&lock["wait_ns"]) + woken, figure(&own, name), 10.0, &format!("{what}, {name}"));
    }
    let (report, _) = step("done");
    for kind in kinds("Holders$Third") {
        let holder = &held_in(&report, kind, "insideRunning", what)["holders"][0];
        assert!(number(&holder["running_ns"]) > number(&holder["time_ns"]) / 2, "{what}: {holder}");
    }
    workload.finish_unharmed();
}

fn check_all(threads: &str, versions: &[u32], usual: &[(u32, &'static str)]) {
    for version in versions {
        if is_thorough() {
            check(*version, "g1", threads, &["--attach"]);
        }
        for collector in collectors::to_test(*version, usual) {
            check(*version, collector, threads, &["--no-attach"]);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_platform_thread_is_found_to_hold_each_kind() {
    check_all("platform", &jdk::from(8), &[(8, "parallel"), (25, "g1")]);
}

#[test]
#[ignore = "needs root"]
fn a_virtual_thread_is_found_to_hold_each_kind() {
    check_all("virtual", &jdk::from(21), &[(21, "g1"), (25, "zgc")]);
}
