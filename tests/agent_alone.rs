//! The agent without fjbpf, as a source of symbols for `perf`.

use std::process::Command;

use crate::support::program::Program;
use crate::support::{jdk, on_every_jdk, scratch};

on_every_jdk! {
    perf_names_jit_frames_from_the_map [8, 21],
}

pub fn library() -> String {
    let built = format!("agent-build/{}-unknown-linux-gnu/agent/libperfmap_agent.so", std::env::consts::ARCH);
    jdk::target_dir().join(built).to_str().unwrap().into()
}

/// The symbol with the most samples.
fn hottest_in_perf(workload: &mut Program) -> String {
    let (directory, pid) = (scratch(), workload.pid().to_string());
    let perf =
        |arguments: &[&str]| jdk::succeed(Command::new("perf").current_dir(&directory).args(arguments));
    perf(&[
        "record",
        "--no-buildid-cache",
        "--no-bpf-event",
        "-e",
        "cpu-clock",
        "-o",
        "perf.data",
        "-p",
        &pid,
        "--",
        "sleep",
        "1",
    ]);
    assert_eq!(workload.step("ready")["hooked"], "false");
    workload.finish_unharmed();
    let report = perf(&["report", "-i", "perf.data", "--stdio", "--sort", "symbol"]);
    report.lines().find_map(|line| Some(line.split_once("[.] ")?.1.split("  ").next()?.to_owned())).unwrap()
}

fn perf_names_jit_frames_from_the_map(version: u32) {
    let option = format!("-agentpath:{}", library());
    let hottest = hottest_in_perf(&mut Program::ready(&mut jdk::java(
        version,
        &[&option, "-XX:+ShowHiddenFrames", "Spin"],
    )));
    assert!(hottest.starts_with("Spin.mix:") && hottest.contains(" inlined in Spin"), "{hottest}");
}

#[test]
#[ignore = "needs root"]
fn loaded_late_it_names_the_code_that_was_already_compiled() {
    for version in [17, 25] {
        let mut workload = Program::ready(&mut jdk::java(version, &["-XX:+ShowHiddenFrames", "Spin"]));
        jdk::succeed(jdk::tool(version, "jcmd").args([
            &workload.pid().to_string(),
            "JVMTI.agent_load",
            &library(),
            "methods",
        ]));
        let hottest = hottest_in_perf(&mut workload);
        assert!(["Spin.hotLoop", "Spin$Task.compute"].contains(&&*hottest), "{hottest}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_wrong_option_is_named_and_the_jvm_runs_on() {
    let mut workload =
        Program::ready(&mut jdk::java(17, &[&format!("-agentpath:{}=what", library()), "Spin"]));
    assert_eq!(workload.finish(), Some(0));
    assert!(workload.said("perfmap-agent: not started: unknown option \"what\""));
}
