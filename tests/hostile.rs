//! A target cannot crash or hang fjbpf, or have it read or write another file.

use std::process::Command;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, list, number};
use crate::support::sandbox::{NOBODY, as_nobody, setpriv, shell, started, words};
use crate::support::{capped, jdk};

/// fjbpf must end by itself, within its caps, with a recording that opens.
fn endure(pid: u32, flags: &[&str]) -> serde_json::Value {
    let recording = Recording::new();
    jdk::succeed(&mut capped(recording.command(&["--pid", &pid.to_string()]).args(flags)));
    let report = recording.report();
    assert!(report["truncated"] == false && number(&report["samples"]["total"]) > 0);
    recording.text(&[]);
    report
}

#[test]
#[ignore = "needs root"]
fn scribbling_on_the_shared_memory_spoils_only_the_counts() {
    let mut workload = Program::ready(&mut spin(17, &[&jdk::hostile("scribble")]));
    let report = endure(workload.pid(), &["-d", "3", "--exact", "--count", "Spin.main"]);
    workload.until("attacking");
    assert!(number(&report["events_lost"]) > 0);
    assert!(list(&report["methods"]).iter().any(|method| method["name"] == "Spin.hotLoop"));
}

#[test]
#[ignore = "needs root"]
fn forged_tables_spoil_only_the_stacks() {
    for version in [8, 25] {
        let workload = Program::ready(&mut spin(version, &[&jdk::hostile("forge")]));
        let reports: Vec<_> =
            (0..5).map(|_| endure(workload.pid(), &["-d", "300ms", "--no-attach"])).collect();
        let is_misled = |report: &serde_json::Value| {
            !list(&report["methods"]).iter().any(|it| it["name"] == "Spin.hotLoop")
        };
        assert!(reports.iter().any(is_misled));
    }
}

#[test]
#[ignore = "needs root"]
fn an_unwind_table_that_never_ends_is_not_run() {
    let workload = Program::ready(&mut spin(17, &[&jdk::hostile("endless")]));
    let report = endure(workload.pid(), &["-d", "300ms", "--no-attach"]);
    assert!(list(&report["methods"]).iter().any(|method| method["name"] == "endless"));
}

#[test]
#[ignore = "needs root"]
fn a_perf_map_that_is_a_link_a_mount_or_a_fifo_is_not_read() {
    let (runtime, as_nobody) = (words(&Command::new(jdk::built().join("foreign_jit"))), as_nobody());
    for (plant, is_read) in [
        ("cp /tmp/secret $map; chown nobody $map", true),
        ("ln -s /tmp/secret $map", false),
        ("ln /tmp/secret $map", false),
        ("touch $map; mount --bind /tmp/secret $map", false),
        ("mkfifo $map", false),
        ("ln -s /dev/zero $map", false),
    ] {
        let recording = Recording::new();
        let record = words(&capped(&recording.command(&["-d", "200ms", "--pid"])));
        jdk::succeed(&mut shell(&format!(
            "echo '0 7fffffffffff the secret' > /tmp/secret; chmod 600 /tmp/secret
            exec {{fd}}< <(sleep 600 | {as_nobody} {runtime}); read -u $fd
            map=$(echo /tmp/perf-*.map); rm $map; {plant}
            {record} ${{map//[^0-9]/}}"
        )));
        assert_eq!(recording.text(&[]).contains("the secret"), is_read, "{plant}");
    }
}

#[test]
#[ignore = "needs root"]
fn links_and_fifos_where_attaching_writes_lead_nowhere() {
    let (java, as_nobody) = (setpriv(&NOBODY, &spin(17, &[])), as_nobody());
    for plant in ["ln -s /tmp/precious", "ln -s /tmp/absent", "mkfifo"] {
        let recording = Recording::new();
        let record = words(&capped(&recording.command(&["-d", "200ms", "--pid", "Spin"])));
        let printed = jdk::succeed(&mut shell(&format!(
            "echo untouched > /tmp/precious; chmod 644 /tmp/precious; {}
            pid=$(basename /tmp/hsperfdata_nobody/*)
            for name in .java_pid$pid .attach_pid$pid perf-$pid.map perf-$pid.map.new; do {as_nobody} {plant} /tmp/$name; done
            # The library is named after the helper's pid, which is among the next.
            {as_nobody} bash -c 'for pid in {{2000..2040}}; do {plant} /tmp/libperfmap_agent-$pid.so; done'
            echo 1999 > /proc/sys/kernel/ns_last_pid
            {record}; cat /tmp/precious; stat -c %a /tmp/precious; ls /tmp/absent 2>/dev/null || true",
            started(&java)
        )));
        assert_eq!(printed, "untouched\n644\n", "{plant}");
        assert_eq!(recording.report()["jvms"][0]["attached"], true, "{plant}");
    }
}
