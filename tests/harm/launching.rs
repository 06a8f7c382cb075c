//! A launched command runs as it would without fjbpf: with its signals, its options and its archive.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use fjbpf_terminal::Terminal;
use rustix::process::Signal;

use super::assert_warns;
use crate::attaching::spin;
use crate::serve::Server;
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, number, row};
use crate::support::{fjbpf, jdk, sandbox, scratch, wait_until, wrapped};

fn ignoring(signals: &str, command: &Command) -> Command {
    wrapped(&["env", &format!("--ignore-signal={signals}")], command)
}

/// As the kernel has them. Those from 32 on are the C library's own.
fn ignored(status: &str) -> u64 {
    u64::from_str_radix(status.split_once("SigIgn:").unwrap().1.split_whitespace().next().unwrap(), 16)
        .unwrap()
        & 0x7fff_ffff
}

#[test]
#[ignore = "needs root"]
fn a_command_inherits_the_signals_that_were_ignored_and_no_others() {
    let mut status = Command::new("cat");
    status.arg("/proc/self/status");
    for signals in ["HUP", "INT,QUIT,TERM,PIPE,USR1,XFSZ"] {
        let recording = Recording::new();
        let [alone, launched] = [&status, &recording.launching(&[], &status)]
            .map(|command| ignored(&jdk::succeed(&mut ignoring(signals, command))));
        assert_eq!(launched, alone, "{signals}");
    }
}

#[test]
#[ignore = "needs root"]
fn under_nohup_a_hangup_ends_nothing() {
    let (recording, directory) = (Recording::new(), scratch());
    let mut both = Program::ready(&mut ignoring("HUP", &recording.launching(&[], &spin(17, &[]))));
    let jvm = sandbox::innermost(both.pid()).to_string();
    let other = Recording::new();
    let mut recorder = Program::start(&mut ignoring("HUP", &other.command(&["--no-attach", "--pid", &jvm])));
    recorder.until("fjbpf: recording to");
    let serve =
        &mut fjbpf(&["serve", "--no-attach", "--pid", &jvm, "--dir", directory.path().to_str().unwrap()]);
    let server = Server::start(&mut ignoring("HUP", serve));

    jdk::succeed(Command::new("kill").args(["-HUP", &jvm]));
    [&both, &recorder, &server.program].iter().for_each(|program| program.signal(Signal::HUP));
    let written = || {
        let newest = fs::read_dir(directory.path()).unwrap().flatten().map(|it| it.path()).max();
        [Some(recording.path.clone()), Some(other.path.clone()), newest]
            .map(|it| it.map(|it| it.metadata().unwrap().len()))
    };
    for _ in 0..2 {
        let before = written();
        wait_until("all three write on", || written().iter().zip(&before).all(|(now, before)| now > before));
    }
    assert_eq!(both.step("ready")["hooked"], "true");
    both.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn ctrl_backslash_dumps_the_threads_once_and_the_recording_goes_on() {
    let recording = Recording::new();
    let java = spin(17, &["-XX:+LogVMOutput", &format!("-XX:LogFile={}.log", recording.path.display())]);
    let mut terminal = Terminal::run(&recording.launching(&[], &java));
    terminal.wait_for(&["ready"]);
    terminal.press("\x1c");
    terminal.wait_for(&["Metaspace"]);
    terminal.press("\n");
    terminal.wait_for(&["hooked=true"]);
    terminal.press("\x04");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(recording.report()["truncated"], false);
    let log = fs::read_to_string(recording.path.with_added_extension("log")).unwrap();
    assert_eq!(log.matches("Full thread dump").count(), 1);
}

#[test]
#[ignore = "needs root"]
fn signals_that_would_kill_fjbpf_go_to_the_command_or_end_the_recording_whole() {
    let recording = Recording::new();
    let script = "trap 'echo got' QUIT USR1; echo ready; until read -t 0; do sleep 0.01; done";
    let mut both = Program::ready(&mut recording.launching(&[], Command::new("bash").args(["-c", script])));
    for signal in [Signal::QUIT, Signal::USR1] {
        both.signal(signal);
        both.until("got");
    }
    let other = Recording::new();
    let mut recorder = other.start(both.pid(), &[]);
    recorder.signal(Signal::QUIT);
    assert_eq!((recorder.finish(), both.finish()), (Some(0), Some(0)));
    assert_eq!(recording.report()["truncated"], false);
}

#[test]
#[ignore = "needs root"]
fn a_limit_on_file_size_costs_the_recording_and_not_the_command() {
    let recording = Recording::new();
    let record = recording
        .launching(&["--no-attach"], Command::new("bash").args(["-c", "echo ready; read; echo done"]));
    let mut both = Program::ready(&mut wrapped(&["prlimit", "--fsize=100"], &record));
    both.until("fjbpf: cannot write");
    both.step("done");
    assert_eq!(both.finish(), Some(1));
}

#[test]
#[ignore = "needs root"]
fn a_jvm_that_writes_an_archive_starts_and_writes_it() {
    let directory = scratch();
    let [jar, archive, options, script] =
        ["app.jar", "app.jsa", "options", "start"].map(|it| directory.path().join(it));
    jdk::succeed(jdk::tool(17, "jar").current_dir(jdk::built()).arg("cf").arg(&jar).args([
        "Spin.class",
        "Spin$Task.class",
        "Stage.class",
    ]));
    for (version, option) in
        [(17, "-XX:ArchiveClassesAtExit"), (21, "-XX:+AutoCreateSharedArchive -XX:SharedArchiveFile")]
    {
        let java = jdk::home(version).join("bin/java");
        fs::write(&options, format!("{option}={} -cp {} Spin", archive.display(), jar.display())).unwrap();
        fs::write(&script, format!("#!/bin/sh\nexec {} \"@$(dirname \"$0\")/options\"\n", java.display()))
            .unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let recording = Recording::new();
        let mut both = Program::ready(&mut recording.launching(&[], &Command::new(&script)));
        while !both.said("is observed without the agent") {
            both.until("fjbpf: ");
        }
        assert_eq!(both.finish(), Some(0), "{:#?}", both.output);
        let report = recording.report();
        assert_warns(&report, &["is observed", "archive"]);
        assert!(number(&row(&report["tasks"], "type", "Spin$Task")["cpu_ns"]) > 0);
        fs::remove_file(&archive).unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn jdk_8_keeps_the_users_options_however_long() {
    let long = format!("-Dkept=yes -Dpadding={}", "x".repeat(980));
    let many = format!("-Dkept=yes{}", " -Da=b".repeat(63));
    for (options, other, is_launched) in
        [(&long, "-Da=b", true), (&many, "-Da=b", true), (&long, &long, false)]
    {
        let mut java = spin(8, &["-XshowSettings:properties"]);
        java.env("JAVA_TOOL_OPTIONS", options).env("_JAVA_OPTIONS", other);
        let recording = Recording::new();
        let mut both = Program::ready(&mut recording.launching(&[], &java));
        wait_until("it is hooked", || both.step("ready").get("hooked").is_some_and(|it| it == "true"));
        both.finish_unharmed();
        assert!(
            both.said("kept = yes") && both.said("Picked up JAVA_TOOL_OPTIONS: -Dkept"),
            "{:#?}",
            both.output
        );
        assert_eq!(both.said("starts without the agent"), !is_launched);
    }
}

#[test]
#[ignore = "needs root"]
fn a_jvm_whose_library_is_slow_to_load_is_still_read() {
    let mut java = jdk::java(17, &["Counting"]);
    java.env("LD_AUDIT", jdk::built().join("slow_loader.so"));
    let (recording, counted) = Recording::of_workload(Way::Launched, java);
    crate::tasks::assert_counts(&recording.report(), &counted, "after a slow start");
}
