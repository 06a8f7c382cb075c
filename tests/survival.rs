//! Whatever becomes of fjbpf, and whatever the target does meanwhile, the target carries on with right results.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::attaching::{refusal, spin};
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, figure, list, number, row};
use crate::support::{is_thorough, jdk, on_every_jdk, sandbox, scratch, wait_until};

on_every_jdk! {
    the_target_outlives_a_killed_or_stopped_profiler [11, 25],
    attaching_again_and_again_leaves_nothing_behind [8, 17],
    hooks_add_no_failure_when_the_stack_or_the_heap_runs_out [11, 21],
}

pub fn steady(version: u32, options: &[&str], extras: &[&str]) -> Command {
    jdk::java(version, &[options, &["-XX:+ShowHiddenFrames", "Steady"], extras].concat())
}

/// Its status, once it has done another round, with no wrong result so far.
pub fn await_next_round(workload: &mut Program) -> BTreeMap<String, String> {
    let before = workload.step("ready");
    let mut status = before.clone();
    wait_until("it has done more", || {
        status = workload.step("ready");
        status["rounds"] != before["rounds"]
    });
    assert_eq!(status["wrong"], "0");
    status
}

fn assert_counted(recording: &Recording) {
    let report = recording.report();
    assert!(list(&report["warnings"]).is_empty(), "{}", report["warnings"]);
    assert!(number(&row(&report["tasks"], "type", "Steady$Sum")["count"]) > 0);
}

/// Records until the workload has done some more.
fn attach_once(workload: &mut Program, pid: u32, flags: &[&str]) {
    let recording = Recording::new();
    let recorder = recording.start(pid, flags);
    (0..2).for_each(|_| assert_eq!(await_next_round(workload)["hooked"], "true"));
    Recording::stop(recorder);
    assert_counted(&recording);
    assert_eq!(workload.step("ready")["hooked"], "false");
}

/// `after` counts from the recorder's start. Without it, the signal comes in the midst of the recording.
fn interrupt(version: u32, signal: Signal, flags: &[&str], after: Option<Duration>) {
    println!("JDK {version}: {signal:?} after {after:?}, with {flags:?}");
    let (mut workload, recording) = (Program::ready(&mut steady(version, &[], &[])), Recording::new());
    let pid = workload.pid();
    let mut recorder = Program::start(recording.command(&["--pid", &pid.to_string()]).args(flags));
    after.map_or_else(|| drop(recorder.until("fjbpf: recording to")), sleep);
    recorder.signal(signal);
    await_next_round(&mut workload);
    // The hooks may be yet to go in, if the lease has just been taken.
    sleep(Duration::from_secs(1));
    wait_until("the hooks are off", || workload.step("ready")["hooked"] == "false");
    attach_once(&mut workload, pid, flags);
    if signal == Signal::STOP {
        recorder.signal(Signal::CONT);
        after.into_iter().for_each(|_| drop(recorder.until("fjbpf: recording to")));
        Recording::stop(recorder);
    }
    assert_eq!(await_next_round(&mut workload)["hooked"], "false");
    workload.finish_unharmed();
}

fn the_target_outlives_a_killed_or_stopped_profiler(version: u32) {
    let mut random = fastrand::Rng::with_seed(version.into());
    for round in 0..if is_thorough() { 10 } else { 1 } {
        // Side by side, since each mostly waits for a lease to run out.
        std::thread::scope(|scope| {
            for case in 0..4 {
                let signal = [Signal::KILL, Signal::STOP][case % 2];
                let flags: &[&str] =
                    if case / 2 == (round + version as usize) % 2 { &["--exact"] } else { &[] };
                let after = (case < 2).then(|| Duration::from_millis(random.u64(100..1500)));
                scope.spawn(move || interrupt(version, signal, flags, after));
            }
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_launched_jvm_outlives_its_killed_profiler() {
    let recording = Recording::new();
    let mut both = Program::ready(&mut recording.launching(&["--exact"], &steady(21, &[], &[])));
    let pid = sandbox::innermost(both.pid());
    assert_eq!(await_next_round(&mut both)["hooked"], "true");
    both.signal(Signal::KILL);
    wait_until("the hooks are off", || both.step("ready")["hooked"] == "false");
    attach_once(&mut both, pid, &[]);
    assert_eq!(both.finish(), None);
    assert!(!both.said("Exception"));
}

/// The option that loads a workload's class as an agent.
fn java_agent(directory: &Path, class: &str) -> String {
    let [manifest, jar] = ["manifest", "agent.jar"].map(|name| directory.join(name));
    std::fs::write(&manifest, format!("Premain-Class: {class}\nCan-Retransform-Classes: true\n")).unwrap();
    let mut command = jdk::tool(17, "jar");
    jdk::succeed(
        command
            .arg("cfm")
            .args([&jar, &manifest])
            .arg("-C")
            .arg(jdk::built())
            .arg(class.to_owned() + ".class"),
    );
    format!("-javaagent:{}", jar.display())
}

/// HotSpot itself keeps a little of each retransformation. Over many cycles, a twin that fjbpf never touches shows how much.
fn attaching_again_and_again_leaves_nothing_behind(version: u32) {
    let checks = ["-Xcheck:jni", "-Xverify:all", "-XX:ReservedCodeCacheSize=6m", "-XX:+UseSerialGC"];
    let options = [&checks[..], &["-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch"]].concat();
    let start = |more: &[&str]| {
        Program::ready(&mut steady(version, &[&options, more].concat(), &["classes", "memory"]))
    };
    let directory = scratch();
    let (mut workload, mut twin) =
        (start(&[]), is_thorough().then(|| start(&[&java_agent(directory.path(), "Twin")])));
    let (pid, cycles) = (workload.pid(), if is_thorough() { 200 } else { 6 });
    let (mut statuses, mut twins) = (Vec::new(), Vec::new());
    for number in 0..cycles {
        twin.iter_mut().for_each(|twin| drop(twin.step("ready")));
        attach_once(&mut workload, pid, [&[][..], &["--exact"], &["--count", "Steady.*"]][number % 3]);
        statuses.push(workload.step("ready"));
        twins.extend(twin.as_mut().map(|twin| twin.step("ready")));
    }
    // Each end is the least of three cycles, since the JIT and the collector have their ups and downs.
    let growth = |statuses: &[BTreeMap<_, _>], key| {
        let least = |end: usize| statuses.get(end - 3..end)?.iter().map(|status| figure(status, key)).min();
        least(cycles).zip(least(cycles / 2)).map_or(0, |(late, early)| late.saturating_sub(early))
    };
    let warm_up = if is_thorough() { 0 } else { 24 << 20 };
    let slacks = [("files", 1), ("threads", 2), ("metaspace", 1 << 20), ("resident", (8 << 20) + warm_up)];
    let grown = slacks.map(|(key, slack)| (key, growth(&statuses, key), growth(&twins, key), slack));
    println!(
        "JDK {version}, growth over the last {} cycles (key, target, twin, slack): {grown:?}",
        cycles / 2
    );
    assert!(grown.iter().all(|(_, target, twin, slack)| *target <= twin + slack), "{grown:?}");
    workload.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn of_two_profilers_that_start_together_one_counts_and_the_other_says_why_not() {
    for version in [8, 25] {
        let mut workload = Program::ready(&mut steady(version, &[], &[]));
        let (pid, recordings) = (workload.pid().to_string(), [Recording::new(), Recording::new()]);
        let mut recorders = recordings.each_ref().map(|it| Program::start(&mut it.command(&["--pid", &pid])));
        recorders.iter_mut().for_each(|recorder| drop(recorder.until("fjbpf: recording to")));
        (0..10).for_each(|_| drop(await_next_round(&mut workload)));
        recorders.into_iter().for_each(Recording::stop);
        let mut warnings = recordings.map(|it| it.report()["warnings"].to_string());
        warnings.sort();
        assert!(warnings[0].contains("another fjbpf is attached") && warnings[1] == "[]", "{warnings:?}");
        assert_eq!(await_next_round(&mut workload)["hooked"], "false");
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let agents = maps.lines().filter(|line| line.contains(" r-xp ") && line.contains("libperfmap_agent"));
        assert_eq!(agents.count(), 1);
        workload.finish_unharmed();
    }
}

#[test]
#[ignore = "needs root"]
fn a_listener_that_has_yet_to_make_its_socket_is_waited_for() {
    let (mut workload, recording) = (Program::ready(&mut steady(8, &[], &[])), Recording::new());
    let pid = workload.pid().to_string();
    jdk::succeed(jdk::tool(8, "jcmd").args([&pid, "VM.version"]));
    let [socket, aside] = ["", ".tmp"].map(|suffix| format!("/tmp/.java_pid{pid}{suffix}"));
    std::fs::rename(&socket, &aside).unwrap();
    let mut recorder = Program::start(&mut recording.command(&["--pid", &pid]));
    wait_until("the helper runs", || sandbox::innermost(recorder.pid()) != recorder.pid());
    sleep(Duration::from_millis(100));
    std::fs::rename(aside, socket).unwrap();
    recorder.until("fjbpf: recording to");
    (0..2).for_each(|_| assert_eq!(await_next_round(&mut workload)["hooked"], "true"));
    Recording::stop(recorder);
    assert_counted(&recording);
    workload.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn another_agent_that_retransforms_the_task_class_keeps_its_change_and_so_does_fjbpf() {
    let directory = scratch();
    let rival = java_agent(directory.path(), "Rival");
    for (version, way) in [(8, Way::Late), (17, Way::Launched), (25, Way::Late)] {
        let java = jdk::java(version, &[&rival, "-Xverify:all", "Counting"]);
        let (recording, counted) = Recording::of_workload(way, java);
        let mut report = recording.report();
        // The rival's own task shows that both changes were in place together.
        let tasks = report["tasks"].as_array_mut().unwrap();
        assert_eq!(tasks.extract_if(.., |task| task["type"] == "Rival.lambda$isInPlace$0").count(), 1);
        crate::tasks::assert_counts(&report, &counted, &format!("JDK {version}"));
    }
}

#[test]
#[ignore = "needs root"]
fn an_agent_of_another_version_is_left_alone_and_named() {
    let mut workload = Program::ready(&mut spin(17, &[&jdk::hostile("version")]));
    let pid = workload.pid();
    assert!(refusal(&mut workload, pid).unwrap().contains("version 99 of the agent, not 2"));
    workload.finish_unharmed();
}

fn extreme(version: u32, way: Way, flags: &[&str], words: &[&str]) -> serde_json::Value {
    let (recording, printed) = Recording::of_workload_with(way, flags, jdk::java(version, words));
    let report = recording.report();
    assert_eq!(printed["wrong"], "0");
    assert_eq!(row(&report["tasks"], "type", "Extremes$Counted")["count"], figure(&printed, "counted"));
    report
}

fn hooks_add_no_failure_when_the_stack_or_the_heap_runs_out(version: u32) {
    for (way, flags) in
        [(Way::Late, &["--attach"][..]), (Way::Launched, &["--exact", "--count", "Extremes$**"])]
    {
        extreme(version, way, flags, &["-Xmx16m", "-XX:+UseSerialGC", "-Xcheck:jni", "Extremes", "exhaust"]);
    }
}

#[test]
#[ignore = "needs root"]
fn five_thousand_threads_are_all_counted() {
    extreme(21, Way::Late, &["--attach"], &["Extremes", "crowd"]);
}

#[test]
#[ignore = "needs root"]
fn pools_that_come_and_go_are_all_counted() {
    for (version, flags) in [(8, &["--attach"]), (25, &["--exact"])] {
        let report = extreme(version, Way::Late, flags, &["Extremes", "churn"]);
        let submissions: u64 = list(&report["pools"]).iter().map(|pool| number(&pool["submissions"])).sum();
        assert_eq!(
            (list(&report["pools"]).len(), submissions, &report["events_lost"]),
            (601, 601, &0.into())
        );
    }
}
