//! What takes a machine-wide setting, or many CPUs. Only `cargo xtask test-vm` runs these, in a guest of its own.

use std::fs;
use std::process::Command;

use super::assert_warns;
use crate::errors::assert_fails;
use crate::support::recording::{Recording, number};
use crate::support::sandbox::{NOBODY, setpriv, shell, words};
use crate::support::{fjbpf, jdk};

fn require_guest() {
    assert!(
        std::env::var_os("FJBPF_EMULATED").is_some(),
        "this changes the machine; run `cargo xtask test-vm`"
    );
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
