//! `--exact` and `--count` leave a running method compiled, and a debugger's breakpoints in place.

use super::assert_warns;
use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, list, number, row};
use crate::support::{jdk, on_every_jdk, wait_until};

on_every_jdk! {
    a_method_that_never_returns_stays_compiled [11, 21],
}

const BOTH: [&str; 3] = ["--exact", "--count", "Endless$*.*"];

fn wait_until_compiled(workload: &mut Program) {
    wait_until("the endless method is compiled", || workload.step("ready")["compiled"] == "true");
}

fn attach_to_endless(version: u32, place: &str) {
    let mut workload = Program::ready(&mut jdk::java(version, &["Endless", place]));
    wait_until_compiled(&mut workload);
    let recording = Recording::new();
    let recorder =
        recording.start(workload.pid(), &["--exact", "--count", "**.tick", "--count", "**$Brief.compute"]);
    wait_until_compiled(&mut workload);
    Recording::stop(recorder);
    wait_until_compiled(&mut workload);

    let report = recording.report();
    assert_warns(
        &report,
        &["has no counts of calls", "long call is under way in Endless$Simulation.compute;"],
    );
    let mut spared =
        list(&report["methods"]).iter().filter(|it| it["name"].as_str().unwrap().contains("Simulation"));
    assert!(spared.clone().count() > 0 && spared.all(|method| method["calls"].is_null()));
    assert!(place != "task" || row(&report["tasks"], "type", "Endless$Simulation")["direct"].is_null());
    assert!(number(&row(&report["methods"], "name", "Endless$Brief.compute")["calls"]) > 0);
    let brief = row(&report["tasks"], "type", "Endless$Brief");
    assert_eq!(brief["direct"], 0);
    // One worker ran them all, so they fit into the time that they were counted in.
    let measured = number(&brief["count"]) * number(&brief["mean_ns"]);
    assert!(measured < number(&report["jvms"][0]["counted_ns"]) + 50_000_000, "{brief}");
    workload.finish_unharmed();
}

fn a_method_that_never_returns_stays_compiled(version: u32) {
    attach_to_endless(version, if version == 11 { "thread" } else { "task" });
    if version >= 21 {
        attach_to_endless(version, "virtual");
    }
}

#[test]
#[ignore = "needs root"]
fn a_launched_method_is_counted_and_stays_compiled_when_the_recording_ends() {
    for version in [8, 25] {
        let recording = Recording::new();
        let flags = [&BOTH[..], &["-d", "1500ms"]].concat();
        let mut both =
            Program::start(&mut recording.launching(&flags, &jdk::java(version, &["Endless", "task"])));
        both.until("ready");
        if !both.said("profiling has ended") {
            both.until("fjbpf: profiling has ended");
        }
        // The first answer may be about a moment before the end.
        both.step("ready");
        wait_until_compiled(&mut both);
        both.finish_unharmed();
        assert!(number(&row(&recording.report()["methods"], "name", "Endless$Simulation.tick")["calls"]) > 0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_call_that_ends_with_its_thread_while_it_is_watched_is_not_long() {
    let mut workload = Program::ready(&mut jdk::java(17, &["Endless", "relay"]));
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &["--count", "Endless$Leg.run"]);
    (0..3).for_each(|_| drop(workload.step("ready")));
    Recording::stop(recorder);
    let report = recording.report();
    assert!(list(&report["warnings"]).is_empty(), "{}", report["warnings"]);
    assert!(number(&row(&report["methods"], "name", "Endless$Leg.run")["calls"]) > 0);
}

#[test]
#[ignore = "needs root"]
fn the_loop_that_steals_on_jdk_25_is_never_replaced() {
    let mut workload = Program::ready(&mut spin(25, &["-Xlog:redefine+class+load"]));
    assert!(
        Recording::of_pid(workload.pid(), "300ms", &["--exact"]).report()["jvms"][0]["graph"].is_object()
    );
    workload.finish_unharmed();
    assert!(workload.said("name=java.util.concurrent.ForkJoinTask,"));
    assert!(!workload.said("name=java.util.concurrent.ForkJoinPool,"));
}

#[test]
#[ignore = "needs root"]
fn a_breakpoint_survives() {
    let jdwp = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0";
    let mut workload = Program::ready(&mut spin(17, &[jdwp]));
    let port = workload.output[0].rsplit(' ').next().unwrap();
    let mut debugger = Program::ready(&mut jdk::java(21, &["Debugger", port]));
    assert_eq!(debugger.step("ready")["hit"], "true");
    let report = Recording::of_pid(workload.pid(), "300ms", &["--exact", "--count", "Spin$Task.*"]).report();
    assert_eq!(debugger.step("ready")["hit"], "true");
    assert_warns(&report, &["left alone under a debugger"]);
    let task = row(&report["tasks"], "type", "Spin$Task");
    assert!(number(&task["count"]) > 0 && task["direct"].is_null() && list(&report["warnings"]).len() == 1);
    debugger.finish();
    workload.finish_unharmed();
}
