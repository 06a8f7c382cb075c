//! fjbpf's own memory stays bounded, as the kernel accounts for it.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::assert_warns;
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, figure, list, number, row};
use crate::support::{fjbpf, jdk, scratch, wrapped};

/// In megabytes, with what the command printed.
fn peak_of(command: &Command) -> (u64, String) {
    let directory = scratch();
    let path = directory.path().join("peak");
    let printed = jdk::succeed(&mut wrapped(&["time", "-f", "%M", "-o", path.to_str().unwrap()], command));
    (fs::read_to_string(path).unwrap().trim().parse::<u64>().unwrap() / 1000, printed)
}

#[test]
#[ignore = "needs root"]
fn behind_a_sink_that_stalls_the_task_log_goes_and_the_rest_stays() {
    let mut workload = Program::ready(&mut jdk::java(25, &["Flood", "unjoined", "30000000"]));
    let (recording, directory) = (Recording::new(), scratch());
    let fifo = directory.path().join("sink");
    jdk::succeed(Command::new("mkfifo").arg(&fifo));
    let mut recorder =
        Program::start(fjbpf(&["record", "--exact", "--pid", &workload.pid().to_string(), "-o"]).arg(&fifo));
    let mut sink = File::open(&fifo).unwrap();
    recorder.until("fjbpf: recording to");
    workload.step("done");
    let status = fs::read_to_string(format!("/proc/{}/status", recorder.pid())).unwrap();
    let peak: u64 =
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    recorder.signal(Signal::INT);
    let mut bytes = Vec::new();
    sink.read_to_end(&mut bytes).unwrap();
    fs::write(&recording.path, bytes).unwrap();

    assert!(peak < 500_000, "{peak} kB");
    let report = recording.report();
    assert_warns(&report, &["has no task log from here on"]);
    assert_eq!(row(&report["tasks"], "type", "Flood$Drop")["count"], 30_000_000);
    assert!(report["jvms"][0]["graph"].is_null() && report["truncated"] == false);
}

#[test]
#[ignore = "needs root"]
fn tasks_that_are_never_joined_are_forgotten() {
    let [fewer, more] = [2_500_000, 5_000_000].map(|tasks| {
        let java = jdk::java(25, &["Flood", "unjoined", &tasks.to_string()]);
        let (recording, _) = Recording::of_workload_with(Way::Late, &["--exact"], java);
        // For a range, it follows the log.
        let (peak, report) = peak_of(fjbpf(&["report", "--json", "--to", "1000s"]).arg(&recording.path));
        assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["jvms"][0]["graph"]["forks"], tasks);
        peak
    });
    // The manual promises 400 MB.
    assert!(more < 400 && more < fewer + 50, "{fewer} and {more} MB");
}

#[test]
#[ignore = "needs root"]
fn tasks_that_are_rejected_are_not_kept_as_queued() {
    for version in jdk::VERSIONS {
        let java = jdk::java(version, &["-Xverify:all", "Flood", "rejected", "1000"]);
        let (recording, printed) = Recording::of_workload_with(Way::Late, &["--exact"], java);
        let graph = &recording.report()["jvms"][0]["graph"];
        let most_queued = list(&graph["timeline"]["queued"]).iter().map(number).max();
        assert_eq!(figure(&printed, "rejected"), 1000);
        assert!(most_queued <= Some(1) && graph["submissions"] == 0, "JDK {version}: {graph}");
    }
}

#[test]
#[ignore = "needs root"]
fn formats_that_spell_out_each_stack_take_no_more_than_the_report() {
    let recording = Recording::new();
    jdk::succeed(&mut recording.launching(&["-e", "cpu-clock"], &jdk::java(17, &["-Xint", "Wander", "4"])));
    let (report, _) = peak_of(fjbpf(&["report"]).arg(&recording.path));
    let path = recording.path.to_str().unwrap();
    for words in [&["export", "-f", "svg", path][..], &["export", "-f", "folded", path]] {
        let (peak, _) = peak_of(fjbpf(words).args(["-o", "/dev/null"]));
        assert!(peak < report + 100, "{words:?}: {peak} MB, and {report} for the report");
    }
}
