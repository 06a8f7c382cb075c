//! Attaching works, or is refused with the reason. Either way the target comes to no harm.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::names::CHURN;
use crate::support::program::Program;
use crate::support::recording::{Recording, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk, sandbox, wait_until};

on_every_jdk! {
    a_jvm_that_is_still_starting_survives [11, 25],
    a_deleted_socket_is_made_again_or_named [8, 17],
}

pub fn spin(version: u32, options: &[&str]) -> Command {
    jdk::java(version, &[options, &["-XX:+ShowHiddenFrames", "Spin"]].concat())
}

/// Records a `Spin`, which must be named either way, and must end unhooked. Returns why it was not counted.
pub fn refusal(workload: &mut Program, pid: u32) -> Option<String> {
    let report = Recording::of_pid(pid, "500ms", &[]).report();
    assert_eq!(workload.step("ready")["hooked"], "false");
    let task = row(&report["tasks"], "type", "Spin$Task");
    let warning = list(&report["warnings"]).first().map(|warning| warning.as_str().unwrap().to_owned());
    assert!(
        number(&task["cpu_ns"]) > 0
            && if warning.is_some() { task["count"].is_null() } else { number(&task["count"]) > 0 },
        "{warning:?} {task}"
    );
    warning
}

fn expect(mut workload: Program, refused_for: Option<&str>) {
    let pid = sandbox::innermost(workload.pid());
    let refusal = refusal(&mut workload, pid);
    assert!(
        refusal
            .as_ref()
            .zip(refused_for)
            .map_or(refusal.as_deref() == refused_for, |(said, cause)| said.contains(cause)),
        "{refusal:?}"
    );
    workload.finish_unharmed();
}

fn a_jvm_that_is_still_starting_survives(version: u32) {
    // fjbpf is watching before the JVM starts, so it meets every stage of the start-up.
    for options in [&[][..], &["-Xrs"], &["-XX:+DisableAttachMechanism"]] {
        let java = spin(version, options);
        let mut workload = Program::start(
            Command::new("sh")
                .args(["-c", "read go; exec \"$@\"", "sh"])
                .arg(java.get_program())
                .args(java.get_args()),
        );
        let recording = Recording::new();
        let mut recorder = recording.start(workload.pid(), &[]);
        workload.step("ready");
        if options.contains(&"-XX:+DisableAttachMechanism") {
            recorder.until("fjbpf: pid");
        } else {
            wait_until("it is hooked", || workload.step("ready")["hooked"] == "true");
        }
        workload.finish_unharmed();
        assert_eq!(recorder.finish(), Some(0));
    }
}

#[test]
#[ignore = "needs root"]
fn a_process_that_is_no_jvm_is_profiled_and_not_signalled() {
    let mut workload = Program::ready(
        Command::new("bash").args(["-c", "echo ready; until read -t 0; do :; done; echo done"]),
    );
    let report = Recording::of_pid(workload.pid(), "500ms", &[]).report();
    workload.step("done");
    assert!(number(&report["samples"]["total"]) > 0 && list(&report["jvms"]).is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_jvm_that_forbids_attaching_is_observed_and_the_flag_is_named() {
    for (version, flag) in [
        (8, "-XX:+DisableAttachMechanism"),
        (25, "-XX:+DisableAttachMechanism"),
        (21, "-XX:-EnableDynamicAgentLoading"),
    ] {
        let workload = Program::ready(&mut spin(version, &[flag]));
        assert!(jdk::succeed(&mut fjbpf(&["doctor", "--pid", &workload.pid().to_string()])).contains(flag));
        expect(workload, Some(flag));
    }
}

#[test]
#[ignore = "needs root"]
fn only_the_agents_own_word_counts_as_success() {
    // Under this limit the library loads and the JVM answers 0, but the agent cannot make its memory.
    let java = spin(21, &[]);
    expect(
        Program::ready(
            Command::new("prlimit").arg("--fsize=4000000").arg(java.get_program()).args(java.get_args()),
        ),
        Some("did not start"),
    );
}

#[test]
#[ignore = "needs root"]
fn a_tmp_that_is_noexec_full_or_read_only_is_worked_around_or_named() {
    let java = sandbox::words(&spin(17, &["-XX:-UsePerfData"]));
    for (prepare, refused_for) in [
        ("mount -o remount,noexec /tmp", None),
        ("mount -o remount,size=64k /tmp; head -c 64k /dev/zero > /tmp/full", None),
        ("mount -o remount,ro /tmp", Some("give it a writable /tmp")),
    ] {
        expect(Program::ready(&mut sandbox::shell(&format!("{prepare}\n{java}; exit"))), refused_for);
    }
}

fn a_deleted_socket_is_made_again_or_named(version: u32) {
    let workload = Program::ready(&mut spin(version, &[]));
    jdk::succeed(jdk::tool(version, "jcmd").args([&workload.pid().to_string(), "VM.version"]));
    fs::remove_file(format!("/tmp/.java_pid{}", workload.pid())).unwrap();
    expect(workload, (version == 8).then_some("its attach socket was deleted"));
}

#[test]
#[ignore = "needs root"]
fn without_its_socket_a_jvm_under_xrs_is_not_signalled() {
    let workload = Program::ready(&mut spin(17, &["-Xrs"]));
    fs::remove_file(format!("/tmp/.java_pid{}", workload.pid())).unwrap();
    let recording = Recording::new();
    recording.start(workload.pid(), &[]).until("fjbpf: pid");
    expect(workload, Some("does not catch SIGQUIT"));
}

#[test]
#[ignore = "needs root"]
fn a_second_profiler_observes_and_a_killed_ones_hooks_come_off() {
    let mut workload = Program::ready(&mut spin(17, &[]));
    let (first, pid) = (Recording::new(), workload.pid());
    let recorder = first.start(pid, &[]);
    let second = Recording::of_pid(pid, "500ms", &[]).report();
    assert!(second["warnings"][0].as_str().unwrap().contains("another fjbpf is attached"));
    assert_eq!(workload.step("ready")["hooked"], "true");
    recorder.signal(Signal::KILL);
    wait_until("the lease runs out", || workload.step("ready")["hooked"] == "false");
    expect(workload, None);
}

#[test]
#[ignore = "needs root"]
fn a_jvm_that_another_profiler_is_attaching_to_is_not_signalled() {
    let mut workload = Program::ready(&mut spin(8, &[]));
    let pid = workload.pid();
    let turn = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    turn.lock().unwrap();
    assert!(refusal(&mut workload, pid).unwrap().contains("another fjbpf is attaching"));
    assert!(!fs::exists(format!("/tmp/.java_pid{pid}")).unwrap());
    drop(turn);
    expect(workload, None);
}

#[test]
#[ignore = "needs root"]
fn loading_the_agent_leaves_all_slow_work_to_its_own_thread() {
    let mut workload = Program::ready(&mut spin(17, &["-Xlog:class+load,redefine+class+load:stdout:tid"]));
    let pid = workload.pid();
    jdk::succeed(jdk::tool(17, "jcmd").args([
        &pid.to_string(),
        "JVMTI.agent_load",
        &crate::agent_alone::library(),
        "attached",
    ]));
    workload.step("ready");
    assert!(!workload.said("Fjbpf") && !workload.said("redefined"));
    assert_eq!(refusal(&mut workload, pid), None);
    let defined = workload.output.iter().find(|line| line.contains("FjbpfHooks2")).unwrap();
    let tid = defined[1..].split(']').next().unwrap().trim();
    assert_eq!(fs::read_to_string(format!("/proc/{pid}/task/{tid}/comm")).unwrap(), "fjbpf-agent\n");
}

#[test]
#[ignore = "needs root"]
fn repeated_attaching_under_code_cache_churn_does_not_crash_jdk_8() {
    let mut workload = Program::ready(&mut jdk::java(8, &CHURN));
    for _ in 0..20 {
        assert_eq!(
            Recording::of_pid(workload.pid(), "100ms", &["--attach"]).report()["jvms"][0]["attached"],
            true
        );
    }
    workload.finish_unharmed();
}

/// Single probes work too, but each takes some 50 ms to come off. Only a kernel from 6.10 on is sure to have such links.
#[test]
#[ignore = "needs root"]
fn a_new_kernel_gets_many_probes_by_one_link() {
    let (workload, recording) = (Program::ready(&mut spin(21, &[])), Recording::new());
    let recorder = recording.start(workload.pid(), &["--no-attach"]);
    crate::support::wait_until("it has such a link", || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", recorder.pid())).unwrap().flatten();
        descriptors
            .filter_map(|it| std::fs::read_to_string(it.path()).ok())
            .any(|it| it.contains("uprobe_multi"))
    });
    Recording::stop(recorder);
}
