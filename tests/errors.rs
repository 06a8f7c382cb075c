//! What goes wrong gets one line with the cause and the remedy, and loses nothing.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, number, row};
use crate::support::sandbox::{path, shell, started, words};
use crate::support::{fjbpf, jdk, scratch, wait_until};

pub fn assert_fails(command: &mut Command, status: i32, cause: &str, remedy: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), said.lines().count(), output.stdout.len()),
        (Some(status), 1, 0),
        "{said}"
    );
    assert!(said.starts_with("fjbpf: ") && said.contains(cause) && said.contains(remedy), "{said}");
}

#[test]
fn a_file_that_is_no_recording_is_refused() {
    let directory = scratch();
    fs::write(directory.path().join("text"), "not a profile at all\n").unwrap();
    fs::write(directory.path().join("empty"), "").unwrap();
    for (file, cause) in
        [("text", "not an fjbpf recording"), ("empty", "not an fjbpf recording"), ("absent", "No such file")]
    {
        assert_fails(fjbpf(&["report", file]).current_dir(&directory), 1, cause, "fjbpf record");
        assert_fails(
            fjbpf(&["export", file, "-o", "out.folded"]).current_dir(&directory),
            1,
            cause,
            "fjbpf record",
        );
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
}

#[test]
fn a_pid_that_does_not_exist_is_named() {
    assert_fails(&mut fjbpf(&["top", "--pid", "4194305"]), 1, "no process 4194305", "fjbpf doctor");
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in [
        &["top", "-d", "soon"][..],
        &["record", "-F", "0"],
        &["record", "--attach", "--no-attach"],
        &["top", "-p", "1", "--", "true"],
    ] {
        assert_eq!(fjbpf(arguments).output().unwrap().status.code(), Some(2), "{arguments:?}");
    }
    assert_fails(&mut fjbpf(&["export", "-o", "out.bin"]), 2, "does not tell the format", "-f");
}

#[test]
#[ignore = "needs root"]
fn without_rights_it_says_to_use_sudo_and_reading_still_works() {
    let recording = Recording::of_run(&Command::new("true"));
    let as_nobody = |arguments: &[&str]| {
        let copy = format!("install -m 644 {} /tmp/fjbpf.data; cd /tmp", path(&recording.path));
        shell(&format!(
            "{copy}; setpriv --reuid 65534 --regid 65534 --clear-groups {}; exit",
            words(&fjbpf(arguments))
        ))
    };
    for arguments in [&["top"][..], &["record", "--pid", "1"], &["demo", "--alloc"]] {
        assert_fails(&mut as_nobody(arguments), 1, "no rights", "sudo");
    }
    assert!(jdk::succeed(&mut as_nobody(&["report"])).contains("whole stacks"));
}

#[test]
#[ignore = "needs root"]
fn an_unwritable_output_is_named_before_anything_is_run() {
    let directory = scratch();
    for (output, cause) in
        [("missing/x.data", "not found"), (".", "Is a directory"), ("/dev/full", "No space left")]
    {
        assert_fails(
            fjbpf(&["record", "-o", output, "--", "touch", "ran"]).current_dir(&directory),
            1,
            cause,
            "-o",
        );
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn the_last_recording_is_kept_and_a_failed_start_changes_nothing() {
    let recording = Recording::of_run(&Command::new("true"));
    let (first, old) = (fs::read(&recording.path).unwrap(), recording.path.with_added_extension("old"));
    assert_fails(
        &mut recording.launching(&[], &Command::new("no-such-program")),
        127,
        "cannot start no-such-program",
        "full path",
    );
    assert!(fs::read(&recording.path).unwrap() == first && !old.exists());
    jdk::succeed(&mut recording.launching(&[], &Command::new("true")));
    assert_eq!(fs::read(old).unwrap(), first);
    let file = recording.path.to_str().unwrap();
    assert_fails(
        &mut fjbpf(&["export", file, "-f", "folded", "-o", file]),
        2,
        "would replace the recording",
        "-o",
    );
}

#[test]
#[ignore = "needs root"]
fn a_target_that_exits_or_is_killed_midway_ends_a_whole_recording() {
    for signal in [Signal::TERM, Signal::KILL] {
        let workload = Program::ready(&mut spin(17, &[]));
        let recording = Recording::new();
        let mut recorder = recording.start(workload.pid(), &[]);
        wait_until("a chunk is written", || recording.path.metadata().unwrap().len() > 100);
        workload.signal(signal);
        assert_eq!(recorder.finish(), Some(0));
        assert!(recorder.said("(Spin) exited; all up to then is kept"), "{:#?}", recorder.output);
        let report = recording.report();
        assert!(
            report["truncated"] == false && number(&row(&report["tasks"], "type", "Spin$Task")["count"]) > 0
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fills_midway_keeps_what_was_written() {
    let recording = Recording::new();
    let jvm = started(&spin(17, &[]));
    let record = words(&fjbpf(&["record", "-F", "999", "-o", "/tmp/small/x", "--pid", "Spin"]));
    let script = format!(
        "{jvm}\nmkdir /tmp/small; mount -t tmpfs -o size=96k small /tmp/small\n{record} 2>&1 || echo status $?\ncp /tmp/small/x {}",
        path(&recording.path)
    );
    let said = jdk::succeed(&mut shell(&script));
    assert!(
        said.contains("No space left on device")
            && said.contains("free some space")
            && said.ends_with("status 1\n"),
        "{said}"
    );
    let report = recording.report();
    assert!(report["truncated"] == true && number(&report["samples"]["total"]) > 100);
}

#[test]
fn the_headings_of_the_troubleshooting_page_are_messages() {
    let root = jdk::tests_dir().with_file_name("");
    let source = jdk::succeed(
        Command::new("grep")
            .args(["-rh", "--include=*.rs", ""])
            .args(
                ["model", "hotspot", "analysis", "report", "capture", "user"]
                    .map(|it| root.join(format!("fjbpf-{it}/src"))),
            )
            .arg(root.join("perfmap-agent/src")),
    );
    let page = fs::read_to_string(root.join("docs/troubleshooting.md")).unwrap();
    let parts: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("## ")).flat_map(|it| it.split(" … ")).collect();
    let absent: Vec<_> = parts.iter().filter(|part| !source.contains(**part)).collect();
    assert!(parts.len() > 20 && absent.is_empty(), "{absent:?}");
}
