//! fjbpf is safe on the machine that it runs on, and nothing there holds it up.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::assert_warns;
use crate::attaching::spin;
use crate::errors::assert_fails;
use crate::support::program::Program;
use crate::support::recording::{Recording, list, number, row};
use crate::support::sandbox::{Cgroup, path, shell, started, words};
use crate::support::{fjbpf, jdk, wrapped};

/// No kernel that freezes is booted. These files stand in for one, in a mount namespace of the test's own.
fn as_debian(patch_level: u32) -> String {
    format!(
        "echo 6.1.0-9-amd64 > /tmp/osrelease; echo '#1 SMP Debian 6.1.{patch_level}-1 (2023-05-08)' > /tmp/version
        for name in osrelease version; do mount --bind /tmp/$name /proc/sys/kernel/$name; done"
    )
}

fn record_in(prepare: &str, flags: &[&str]) -> Value {
    let recording = Recording::new();
    let record = words(recording.command(&["-d", "700ms"]).args(flags));
    jdk::succeed(&mut shell(&format!("{prepare}\n{}\n{record}", started(&spin(17, &[])))));
    recording.report()
}

#[test]
#[ignore = "needs root"]
fn a_kernel_that_can_freeze_gets_plain_perf_events_for_every_target() {
    let cgroup = Cgroup::new("inner");
    let in_cgroup = format!("{}; echo $$ > {}/cgroup.procs", as_debian(27), cgroup.inner.display());
    for flags in [&["--pid", "Spin"][..], &["--attach"], &["--attach", "--cgroup", &cgroup.name]] {
        let report = record_in(&in_cgroup, flags);
        assert_warns(&report, &["Linux 6.1.27 can freeze", "--force-ebpf", "plain perf events"]);
        let task = row(&report["tasks"], "type", "Spin$Task");
        assert!(
            report["ebpf"] == false && number(&task["cpu_ns"]) > 0 && number(&task["count"]) > 0,
            "{flags:?}"
        );
        // This test's own process is outside the namespace and the cgroup.
        assert!(
            list(&report["processes"])
                .iter()
                .all(|it| it["pid"] != 0 && !it["name"].to_string().contains("e2e"))
        );
    }
    for (patch_level, flags) in [(27, &["--force-ebpf"][..]), (37, &[])] {
        assert_eq!(record_in(&as_debian(patch_level), flags)["ebpf"], true);
    }
    let told = jdk::succeed(&mut shell(&format!("{}\n{}", as_debian(27), words(&fjbpf(&["doctor"])))));
    assert!(
        told.contains("note  kernel   Linux 6.1.27 can freeze") && !told.contains("programs load"),
        "{told}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_kernel_with_an_old_number_is_judged_by_trying() {
    let as_rhel =
        "echo 5.14.0-503.el9.x86_64 > /tmp/release; mount --bind /tmp/release /proc/sys/kernel/osrelease";
    let doctor = words(&wrapped(&["setarch", "--uname-2.6"], &fjbpf(&["doctor"])));
    let told = jdk::succeed(&mut shell(&format!("{as_rhel}\n{doctor}")));
    assert!(told.contains("ok    kernel   Linux 5.14") && told.contains("ok    eBPF"), "{told}");
}

#[test]
#[ignore = "needs root"]
fn root_behind_a_seccomp_filter_is_not_told_to_use_sudo() {
    let forbid = jdk::built().join("forbid");
    let without = |call: i64, command: &Command| {
        wrapped(&[forbid.to_str().unwrap(), &call.to_string(), &libc::EPERM.to_string()], command)
    };
    let recording = Recording::new();
    let record = recording.launching(&[], &Command::new("true"));
    jdk::succeed(&mut without(libc::SYS_bpf, &record));
    assert_warns(&recording.report(), &["seccomp", "plain perf events"]);
    assert_fails(&mut without(libc::SYS_perf_event_open, &record), 1, "seccomp", "--privileged");
}

#[test]
#[ignore = "needs root"]
fn full_rings_drop_deep_and_shallow_stacks_alike() {
    let mut workload = Program::ready(&mut jdk::java(17, &["-Xint", "-Xss8m", "Depths"]));
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &["--no-attach", "-e", "cpu-clock"]);
    // The reader runs only for moments, so nearly every sample that is kept went into a ring that then filled up.
    for _ in 0..20 {
        recorder.signal(Signal::STOP);
        std::thread::sleep(std::time::Duration::from_millis(200));
        recorder.signal(Signal::CONT);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Recording::stop(recorder);
    workload.finish_unharmed();
    let report = recording.report();
    assert!(number(&report["samples"]["lost"]) > 0);
    let [deep, shallow] = ["Depths.deep", "Depths.shallow"]
        .map(|name| number(&row(&report["methods"], "name", name)["total_ns"]));
    assert!((0.6..1.6).contains(&(deep as f64 / shallow as f64)), "{deep} deep, {shallow} shallow");
}

#[test]
#[ignore = "needs root"]
fn a_stalled_fuse_mapping_costs_that_process_its_names_and_nothing_else() {
    let [server, busy] = ["stalling_fs", "busy"].map(|name| path(jdk::built().join(name)));
    for is_stalled in [false, true] {
        let stall = if is_stalled { "echo >&${fs[1]}; read -u ${fs[0]}" } else { "" };
        let (recording, spin) = (Recording::new(), started(&spin(17, &[])));
        let script = format!(
            "mkdir /tmp/fuse; coproc fs {{ exec {server} {busy} /tmp/fuse; }}; read -u ${{fs[0]}}
            exec {{ready}}< <(exec /tmp/fuse/busy); read -u $ready
            {spin}
            {stall}
            {}; echo done; kill $fs_PID",
            words(&recording.command(&["-d", if is_stalled { "3" } else { "1" }])),
        );
        Program::start(&mut shell(&script)).until("done");
        let report = recording.report();
        let is_named = |name: &str| list(&report["methods"]).iter().any(|it| it["name"] == name);
        assert_eq!([is_named("Spin.hotLoop"), is_named("keep_busy")], [true, !is_stalled]);
        assert!(
            number(&row(&report["processes"], "name", "busy")["cpu_ns"]) > 0
                && report["samples"]["lost"] == 0
        );
        if is_stalled {
            assert_warns(&report, &["/tmp/fuse/busy is on a FUSE file system that does not answer"]);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn an_agent_whose_library_is_on_a_stalled_fuse_mount_counts_all_the_same() {
    let (server, library) = (path(jdk::built().join("stalling_fs")), path(crate::agent_alone::library()));
    let java = spin(17, &["-agentpath:/tmp/fuse/libperfmap_agent.so=attached"]);
    let recording = Recording::new();
    // The library is read once, so that the JVM finds all its pages in memory. fjbpf says that it records once the hooks are in.
    let script = format!(
        "mkdir /tmp/fuse; coproc fs {{ exec {server} {library} /tmp/fuse; }}; read -u ${{fs[0]}}
        {}
        cat /tmp/fuse/libperfmap_agent.so > /dev/null; echo >&${{fs[1]}}; read -u ${{fs[0]}}
        exec {{said}}< <(exec {} 2>&1); recorder=$!
        while read -u $said line && [[ $line != *'recording to'* ]]; do :; done
        sleep 2; kill $recorder; cat <&$said; echo done; kill $fs_PID",
        started(&java),
        words(&recording.command(&["--pid", "Spin"])),
    );
    Program::start(&mut shell(&script)).until("done");
    let report = recording.report();
    assert!(row(&report["tasks"], "type", "Spin$Task")["count"].as_u64() > Some(0), "{}", report["warnings"]);
    assert_warns(&report, &["libperfmap_agent.so is on a FUSE file system that does not answer"]);
}

#[test]
fn the_daemon_set_shows_its_metrics_to_no_other_pod() {
    let manifest = fs::read_to_string(jdk::tests_dir().join("../packaging/kubernetes.yaml")).unwrap();
    let listens: Vec<_> =
        manifest.lines().filter_map(|line| line.trim().strip_prefix("- --listen=")).collect();
    assert_eq!(listens, ["127.0.0.1:9464"]);
    assert!(manifest.contains("kind: NetworkPolicy") && !manifest.contains("hostNetwork"));
}
