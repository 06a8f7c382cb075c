//! With fewer rights than root's, fjbpf does what it can and says what is missing.

use serde_json::Value;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_rooted, list, number, row};
use crate::support::sandbox::{NOBODY, path, setpriv, shell, started, words};
use crate::support::{fjbpf, jdk};
use crate::tasks::assert_exact_counts;

const THREE: &str = "+bpf,+perfmon,+sys_ptrace";

#[test]
#[ignore = "needs root"]
fn with_no_rights_a_launched_jvm_is_sampled_and_counted_and_the_rest_is_missing() {
    let (recording, java) = (Recording::new(), jdk::java(21, &["Counting", "launched"]));
    let mut record = fjbpf(&["record", "-F", "999", "-o", "/tmp/run.data", "--"]);
    record.arg(java.get_program()).args(java.get_args());
    let mut both = Program::ready(&mut shell(&format!(
        "{}; cp /tmp/run.data {}",
        words(&setpriv(&NOBODY, &record)),
        path(&recording.path)
    )));
    let counted = both.step("done");
    both.finish_unharmed();
    assert!(both.said("plain perf events are used; missing are workers' states"));
    let report = recording.report();
    assert_exact_counts(&report, &counted, "without eBPF");
    assert_rooted(&report, 99.0, "without eBPF");
    let (pool, task) = (&report["pools"][0], row(&report["tasks"], "type", "Counting$Fib"));
    assert!(report["ebpf"] == false && number(&task["cpu_ns"]) > 0);
    let missing = [
        &task["blocked_ns"],
        &pool["workers"][0]["idle_ns"],
        &pool["wakeups"],
        &report["blocking"],
        &report["jvms"][0]["pauses"],
    ];
    assert_eq!(missing, [&Value::Null; 5]);
}

#[test]
#[ignore = "needs root"]
fn with_no_rights_top_shows_ones_own_jvm_and_refuses_anothers() {
    let top = words(&setpriv(&NOBODY, &fjbpf(&["top", "-d", "1", "--pid", "Spin"])));
    let shown =
        jdk::succeed(&mut shell(&format!("{}\n{top} 2>&1", started(&setpriv(&NOBODY, &spin(17, &[]))))));
    for part in ["missing are workers' states", "Spin.mix", "Spin$Task", "attached"] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    for (target, cause) in
        [("Spin", "no JVM of yours"), ("$(ls /tmp/hsperfdata_root)", "another user's process")]
    {
        let top = top.replace("'Spin'", target);
        let refused =
            jdk::succeed(&mut shell(&format!("{}\n{top} 2>&1 || echo $?", started(&spin(17, &[])))));
        assert!(refused.contains(cause) && refused.ends_with("with sudo\n1\n"), "{refused}");
    }
}

/// Records a JVM that `jvm` starts, from a process that `rights` starts.
fn record_with(rights: &[&str], jvm: &[&str]) -> Value {
    let recording = Recording::new();
    let record = words(&setpriv(
        rights,
        &fjbpf(&["record", "-F", "1999", "-d", "1", "-o", "/tmp/run.data", "--pid", "Spin"]),
    ));
    jdk::succeed(&mut shell(&format!(
        "{}\n{record}; cp /tmp/run.data {}",
        started(&setpriv(jvm, &spin(17, &[]))),
        path(&recording.path)
    )));
    recording.report()
}

#[test]
#[ignore = "needs root"]
fn three_capabilities_do_for_ones_own_jvm_and_more_are_named_for_anothers() {
    let with = |capabilities: &str, jvm: &[&str]| {
        record_with(
            &[&NOBODY[..], &["--inh-caps", capabilities, "--ambient-caps", capabilities]].concat(),
            jvm,
        )
    };
    let other = ["--reuid", "1", "--regid", "1", "--clear-groups"];
    let all = format!("{THREE},+dac_override,+setuid,+setgid");
    for report in [with(THREE, &NOBODY), with(&all, &other)] {
        assert_rooted(&report, 99.0, "with capabilities");
        assert!(number(&row(&report["tasks"], "type", "Spin$Task")["count"]) > 0, "{}", report["warnings"]);
        assert!(number(&report["pools"][0]["workers"][0]["on_cpu_ns"]) > 0);
        // Some kernels keep uprobes for CAP_SYS_ADMIN.
        assert!(
            list(&report["warnings"]).iter().all(|it| it.as_str().unwrap().contains("CAP_SYS_ADMIN")),
            "{}",
            report["warnings"]
        );
    }
    for (capabilities, needed) in
        [(THREE, "CAP_DAC_OVERRIDE"), (&format!("{THREE},+dac_override"), "CAP_SETUID")]
    {
        let warnings = with(capabilities, &other)["warnings"].to_string();
        assert!(warnings.contains(needed), "{warnings}");
    }
}
