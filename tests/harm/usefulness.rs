//! A plain `--pid` loads the agent only where there are tasks to count, and no class is replaced without need.

use super::{assert_warns, has_agent};
use crate::support::program::Program;
use crate::support::recording::{Recording, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk, wait_until};

on_every_jdk! {
    the_agent_comes_with_the_first_worker [8, 17],
}

fn service(version: u32, options: &[&str], threads: &str) -> Program {
    Program::ready(&mut jdk::java(version, &[options, &["Service", threads]].concat()))
}

fn order(workload: &mut Program, what: &str) {
    workload.tell(what);
    workload.until("ready");
}

fn assert_only_observed(workload: &Program) {
    let report = Recording::of_pid(workload.pid(), "500ms", &[]).report();
    assert_warns(&report, &["no fork/join workers", "--attach would add"]);
    assert!(!has_agent(workload.pid()) && number(&report["samples"]["total"]) > 0);
}

/// Of a hundred tasks, while a recording runs.
fn counted(workload: &mut Program, flags: &[&str]) -> serde_json::Value {
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), flags);
    order(workload, "tasks");
    Recording::stop(recorder);
    row(&recording.report()["tasks"], "type", "Service$Batch")["count"].clone()
}

fn the_agent_comes_with_the_first_worker(version: u32) {
    let mut workload = service(version, &[], if version >= 21 { "virtual" } else { "platform" });
    assert_only_observed(&workload);
    let told = jdk::succeed(&mut fjbpf(&["doctor", "--pid", &workload.pid().to_string()]));
    assert!(told.contains("only observes until it has some"), "{told}");

    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &[]);
    order(&mut workload, "pool");
    wait_until("tasks are counted", || {
        order(&mut workload, "tasks");
        let so_far = fjbpf(&["report", "--json"]).arg(&recording.path).output().unwrap().stdout;
        String::from_utf8_lossy(&so_far).contains(r#""attached": true"#)
    });
    order(&mut workload, "tasks");
    Recording::stop(recorder);
    assert!(number(&row(&recording.report()["tasks"], "type", "Service$Batch")["count"]) >= 100);
    workload.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn idle_workers_are_told_from_carriers_however_objects_are_laid_out() {
    for (version, options) in [
        (21, &["-XX:+UseZGC"][..]),
        (21, &["-XX:-UseCompressedClassPointers", "-XX:+UseShenandoahGC"]),
        (25, &["-XX:+UseZGC"]),
        (25, &["-XX:+UseCompactObjectHeaders"]),
    ] {
        let mut workload = service(version, options, "virtual");
        assert_only_observed(&workload);
        order(&mut workload, "pool");
        assert_eq!(counted(&mut workload, &[]), 100, "{options:?}");
    }
}

const LOG: &str = "-Xlog:redefine+class+load";

#[test]
#[ignore = "needs root"]
fn classes_that_are_not_loaded_yet_get_their_hooks_with_no_recompiling() {
    let mut workload = service(21, &[LOG], "platform");
    for _ in 0..2 {
        let jvm = &Recording::of_pid(workload.pid(), "300ms", &["--attach"]).report()["jvms"][0];
        assert!(jvm["attached"] == true && jvm["recompiling"].is_null(), "{jvm}");
    }
    order(&mut workload, "pool");
    assert_eq!(counted(&mut workload, &[]), 100);
    workload.finish_unharmed();
    assert!(!workload.said("redefined"), "{:#?}", workload.output);
}

#[test]
#[ignore = "needs root"]
fn recompiling_is_said_and_its_time_is_marked() {
    for (version, recompiles) in [(21, true), (25, false)] {
        let (workload, recording) = (service(version, &[], "virtual"), Recording::new());
        let mut recorder =
            Program::start(&mut recording.command(&["--attach", "-d1", "-p", &workload.pid().to_string()]));
        assert_eq!(recorder.finish(), Some(0));
        let marked = &recording.report()["jvms"][0]["recompiling"];
        let signs =
            [recorder.said("is recompiling"), recording.text(&[]).contains("recompiling for the agent from")];
        assert_eq!(
            (signs, marked["total_ns"].as_u64() > Some(0)),
            ([recompiles; 2], recompiles),
            "JDK {version}"
        );
    }
}
