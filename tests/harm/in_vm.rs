//! What takes a machine-wide setting, or many CPUs. Only `cargo xtask test-vm` runs these, in a guest of its own.

use std::fs;
use std::process::Command;

use super::assert_warns;
use crate::errors::assert_fails;
use crate::support::recording::{Recording, assert_near, number};
use crate::support::sandbox::{NOBODY, setpriv, shell, words};
use crate::support::{fjbpf, jdk};

fn require_guest() {
    assert!(crate::support::is_emulated(), "this changes the machine; run `cargo xtask test-vm`");
}

fn busy() -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", "while ((SECONDS < 3)); do :; done"]);
    command
}

#[test]
#[ignore = "needs a virtual machine"]
fn debians_paranoid_level_is_named_to_one_with_the_three_capabilities() {
    require_guest();
    fs::write("/proc/sys/kernel/perf_event_paranoid", "3").unwrap();
    let three = "+bpf,+perfmon,+sys_ptrace";
    let rights = [&NOBODY[..], &["--inh-caps", three, "--ambient-caps", three]].concat();
    let record = setpriv(&rights, &fjbpf(&["record", "-o", "/dev/null", "--", "true"]));
    assert_fails(&mut shell(&words(&record)), 1, "perf_event_paranoid is 3", "CAP_SYS_ADMIN");
}

#[test]
#[ignore = "needs a virtual machine"]
fn every_cpu_is_sampled_through_eight_rings() {
    require_guest();
    let cpus = std::thread::available_parallelism().unwrap().get();
    let script = format!(
        "grep -c ' 838[0-9]*$' < <(cat /proc/$PPID/fdinfo/* | grep ^max_entries | tr '\\t' ' ')
        for cpu in $(seq 0 {}); do taskset -c $cpu bash -c 'for ((i = 0; i < 10000; i++)); do :; done'; done",
        cpus - 1
    );
    let recording = Recording::new();
    let rings = jdk::succeed(&mut recording.launching(&[], Command::new("bash").args(["-c", &script])));
    let report = recording.report();
    let is_busy =
        |process: &&serde_json::Value| process["name"] == "bash" && number(&process["cpu_ns"]) > 20_000_000;
    assert!(cpus > 8 && rings.trim() == "8", "{rings} rings for {cpus} CPUs");
    assert!(
        report["processes"].as_array().unwrap().iter().filter(is_busy).count() >= cpus,
        "{}",
        report["processes"]
    );
}

/// Runs `before` and then some work on CPU 1, whose sampled time is held against the kernel's account of it.
fn record_work_after(before: &str, flags: &[&str]) -> serde_json::Value {
    let work = "taskset -c 1 dash -c 'i=0; while [ $i -lt 60000 ]; do i=$((i + 1)); done; cut -d\" \" -f1 /proc/$$/schedstat'";
    let mut recording_it = fjbpf(&["record", "-o"]);
    let recording = Recording::new();
    recording_it.arg(&recording.path).args(flags).args(["--", "bash", "-ec", &format!("{before}; {work}")]);
    let used = jdk::succeed(&mut recording_it).trim().parse().unwrap();
    let report = recording.report();
    let is_dash = |process: &&serde_json::Value| process["name"] == "dash";
    let sampled =
        report["processes"].as_array().unwrap().iter().filter(is_dash).map(|it| number(&it["cpu_ns"])).max();
    let figures = ["duration_ns", "samples", "warnings", "processes"].map(|key| report[key].to_string());
    println!("{used} ns used; {figures:#?}");
    assert_near(sampled.unwrap_or(0), used, 20.0, before);
    report
}

#[test]
#[ignore = "needs a virtual machine"]
fn a_cpu_that_goes_offline_and_comes_back_is_sampled_again() {
    require_guest();
    let switch = |state| format!("echo {state} > /sys/devices/system/cpu/cpu1/online");
    let warm_up = "taskset -c 1 bash -c 'while ((SECONDS < 2)); do :; done'";
    for pause in ["sleep 1", ":"] {
        let report = record_work_after(&format!("{}; {pause}; {}; {warm_up}", switch(0), switch(1)), &[]);
        assert_warns(&report, &["CPU 1 came online"]);
    }
    jdk::succeed(Command::new("sh").args(["-c", &switch(0)]));
    assert_warns(&record_work_after(&format!("{}; {warm_up}", switch(1)), &[]), &["CPU 1 came online"]);
}

#[test]
#[ignore = "needs a virtual machine"]
fn a_lowered_limit_on_samples_leaves_times_true_and_is_left_alone() {
    require_guest();
    let limit = "/proc/sys/kernel/perf_event_max_sample_rate";
    let usual = fs::read_to_string(limit).unwrap();
    assert_warns(
        &record_work_after(&format!("echo 250 > {limit}; sleep 1"), &["-F", "999"]),
        &["allows 250 samples"],
    );
    assert_warns(&record_work_after(":", &[]), &["allows 250 samples"]);
    assert_eq!(fs::read_to_string(limit).unwrap(), "250\n");
    fs::write(limit, usual).unwrap();
}

/// Its name makes it the last, since lockdown cannot be undone.
#[test]
#[ignore = "needs a virtual machine"]
fn under_lockdown_plain_perf_events_are_used_and_the_cause_is_named() {
    require_guest();
    let security = "/sys/kernel/security";
    jdk::succeed(Command::new("mount").args(["-t", "securityfs", "none", security]));
    fs::write(format!("{security}/lockdown"), "confidentiality").unwrap();
    for _is_mounted in [true, false] {
        let report = Recording::of_run(&busy()).report();
        assert_warns(&report, &["lockdown", "plain perf events"]);
        assert!(number(&report["samples"]["total"]) > 0);
        assert!(jdk::succeed(&mut fjbpf(&["doctor"])).contains("lockdown"));
        let _ = Command::new("umount").arg(security).output();
    }
}
