//! Every process at once, always inside a PID namespace of the test's own.

use std::collections::BTreeSet;
use std::process::Command;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_rooted, list, number, row};
use crate::support::sandbox::{path, shell, started, words};
use crate::support::{fjbpf, jdk, scratch};

/// Records the whole namespace while `during` runs, after `before` has.
fn record(before: &str, flags: &[&str], during: &str) -> Recording {
    let recording = Recording::new();
    let start =
        format!("coproc {{ exec {} 2>&1; }}; recorder=$!; read -u $COPROC", words(&recording.command(flags)));
    jdk::succeed(&mut shell(&format!("{before}\n{start}\n{during}\nkill -TERM $recorder; wait $recorder")));
    recording
}

fn tower(program: &str, millis: u32) -> String {
    format!("{program} {millis} {}", path(jdk::built().join("plugin.so")))
}

const TOWER: &str = "main;tower::climb<2>;tower::climb<1>;tower::climb<0>;tower::top";

#[test]
#[ignore = "needs root"]
fn jvms_without_the_agent_get_methods_tasks_and_workers_and_nothing_outside_is_seen() {
    let _outside = Program::ready(&mut spin(21, &[]));
    let inside = started(&spin(17, &[]));
    let recording = record(&inside, &[], &words(&jdk::java(8, &["Streams", "1.5"])));
    let report = recording.report();
    let jvms: Vec<_> = list(&report["jvms"])
        .iter()
        .map(|jvm| (&jvm["version"].as_str().unwrap()[..3], jvm["attached"] == true))
        .collect();
    assert_eq!(jvms, [("17.", false), ("1.8", false)]);
    let names: BTreeSet<_> =
        list(&report["processes"]).iter().map(|process| process["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["Spin", "Streams", "bash", "fjbpf", "sleep"].into());
    assert!(list(&report["processes"]).iter().all(|process| number(&process["pid"]) < 200));
    for name in ["Spin$Task", "Streams$Fib"] {
        let task = row(&report["tasks"], "type", name);
        assert!(number(&task["cpu_ns"]) > 0 && task["count"].is_null() && task["mean_ns"].is_null());
        let pool = list(&report["pools"]).iter().find(|pool| pool["pid"] == task["pid"]).unwrap();
        assert!(
            number(&pool["workers"][0]["on_cpu_ns"]) > 0
                && pool["steals"].is_null()
                && pool["steal_matrix"].is_null()
        );
    }
    assert!(recording.share(&[], "Spin.hotLoop", "ForkJoinWorkerThread.run;") > 0.99);
}

#[test]
#[ignore = "needs root"]
fn with_attach_a_jvm_that_starts_during_the_run_is_counted() {
    let report = record("", &["--attach"], &words(&jdk::java(25, &["Streams", "2"]))).report();
    assert!(number(&row(&report["tasks"], "type", "Streams$Fib")["count"]) > 0);
}

#[test]
#[ignore = "needs root"]
fn native_processes_that_exec_dlopen_and_exit_within_milliseconds_are_whole() {
    let tower = tower(&path(jdk::built().join("tower")), 2);
    let recording = record("", &[], &format!("for run in {{1..150}}; do sh -c 'exec {tower}'; done"));
    assert_eq!(
        list(&recording.report()["processes"]).iter().filter(|process| process["name"] == "tower").count(),
        150
    );
    let [own, loaded] =
        [TOWER, "main;plugin;tower::top"].map(|stack| recording.share(&[], "tower::top", stack));
    assert!(own > 0.3 && loaded > 0.3 && own + loaded > 0.99, "{own} + {loaded}");
    let samples = &recording.report()["samples"];
    assert!(number(&samples["complete"]) * 100 >= number(&samples["total"]) * 99, "{samples}");
}

#[test]
#[ignore = "needs root"]
fn a_stripped_program_is_named_from_its_debug_file_with_lines() {
    let (directory, original) = (scratch(), jdk::built().join("tower"));
    let notes = jdk::succeed(Command::new("readelf").arg("--notes").arg(&original));
    let (first, rest) = notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().split_at(2);
    let (original, stripped, debug) = (
        path(original),
        path(directory.path().join("stripped")),
        format!("/usr/lib/debug/.build-id/{first}"),
    );
    let strip = format!("strip -o {stripped} {original}");
    assert_eq!(
        record(&strip, &[], &tower(&stripped, 100)).share(&[], ";[stripped];[stripped]", "tower::climb"),
        0.0
    );

    let install = format!(
        "mkdir /tmp/up /tmp/work; mount -t overlay -o lowerdir=/usr/lib,upperdir=/tmp/up,workdir=/tmp/work lib /usr/lib; mkdir -p {debug}; objcopy --only-keep-debug {original} {debug}/{rest}.debug"
    );
    let recording = record(&install, &[], &tower(&stripped, 100));
    assert!(recording.share(&[], "tower::climb", TOWER) > 0.99);
    assert!(recording.share(&["--lines"], "tower::climb", "tower::climb<1>:17;") > 0.99);
}

#[test]
#[ignore = "needs root"]
fn kernel_frames_sit_on_top_and_rust_names_are_demangled() {
    let recording = record("", &[], "timeout 1 dd if=/dev/zero of=/dev/null bs=1M || true");
    assert!(recording.share(&["--tiers"], "vfs_read_[k]", "read;entry_SYSCALL_64") > 0.9);
    let report = recording.report();
    let names = || list(&report["methods"]).iter().map(|method| method["name"].as_str().unwrap());
    assert!(names().any(|name| name.starts_with("fjbpf_") && name.contains("::")));
    assert_eq!(names().find(|name| name.starts_with("_ZN") || name.starts_with("_RN")), None);
}

#[test]
#[ignore = "needs root"]
fn doctor_agrees_with_perf_and_readelf_about_counters_and_probes() {
    let counts = |event: &&str| {
        let output = Command::new("perf").args(["stat", "-x,", "-e", event, "true"]).output().unwrap();
        String::from_utf8_lossy(&output.stderr).starts_with(|c: char| ('1'..='9').contains(&c))
    };
    let expected = ["ref-cycles", "cycles"].into_iter().find(counts).unwrap_or("cpu-clock");
    let report = Recording::of_run(&Command::new("true")).report();
    assert_eq!(
        (&report["event"], &report["cycles_source"]),
        (&"cpu-clock".into(), &expected.replace("cpu-clock", "estimated").into())
    );
    let asked = Recording::new().launching(&["-e", "cycles"], &Command::new("true")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&asked.stderr).contains("use -e cpu-clock"), !counts(&"cycles"));

    for version in [17, 21] {
        let notes = jdk::succeed(
            Command::new("readelf").arg("--notes").arg(jdk::home(version).join("lib/server/libjvm.so")),
        );
        let probes = notes.matches("Provider: ").count();
        let start = started(&spin(version, &[]));
        let said = jdk::succeed(&mut shell(&format!("{start}\n{}", words(&fjbpf(&["doctor"])))));
        let usdt = if probes > 0 { format!("USDT     {probes} in") } else { "USDT     none".into() };
        for finding in [
            &format!("counter  {expected}"),
            &format!("HotSpot {version}."),
            &usdt,
            " Spin\n",
            "it can be attached to",
        ] {
            assert!(said.contains(finding), "{finding} in {said}");
        }
    }
}

/// `cargo xtask test-vm` runs this under an emulator, so it asks for no speed.
#[test]
#[ignore = "needs root"]
fn every_source_of_events_works_on_this_kernel() {
    let recording = Recording::new();
    // An emulated CPU reads samples late, and a late sample of a class that may have been unloaded is rightly marked.
    let options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xnoclassgc"];
    let jvm = started(&crate::survival::steady(17, &options, &["classes"]));
    let [hertz, seconds] = if crate::support::is_emulated() { ["99", "20"] } else { ["499", "2"] };
    let record = words(fjbpf(&["record", "--attach", "-F", hertz, "-d", seconds, "-o"]).arg(&recording.path));
    jdk::succeed(&mut shell(&format!("{jvm}\nsha256sum /dev/zero &\n{record}")));
    let report = recording.report();
    println!("{}", recording.text(&["-n", "4"]));
    assert_rooted(&report, 97.0, "beside a native process");
    assert_eq!((&report["ebpf"], list(&report["warnings"])), (&true.into(), &[][..]));
    assert!(number(&row(&report["processes"], "name", "sha256sum")["cpu_ns"]) > 0);
    assert!(
        recording.stacks(&["--tiers"]).iter().any(|(stack, _)| stack.iter().any(|it| it == "vfs_read_[k]"))
    );
    let (jvm, pool) = (&report["jvms"][0], row(&report["pools"], "name", "ForkJoinPool-1"));
    assert!(jvm["probes"] == "usdt" && number(&jvm["gc_count"]) > 0 && !list(&jvm["pauses"]).is_empty());
    assert!(
        number(&row(&report["tasks"], "type", "Steady$Sum")["count"]) > 0
            && number(&pool["steals_timed"]) > 0
    );
    assert!(
        list(&pool["workers"]).iter().any(|it| number(&it["on_cpu_ns"]) > 0 && number(&it["idle_ns"]) > 0)
    );
}
