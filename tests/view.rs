//! Browsing a live run, its snapshot and a recording, through a pseudo-terminal.

use std::process::{Command, Stdio};

use fjbpf_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::number;
use crate::support::{FJBPF, fjbpf, jdk, scratch, wait_until};

const ORDERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/format-1.data");
const ESC: &str = "\x1b";

fn samples_on(screen: &str) -> u64 {
    screen.split_once("samples ").unwrap().1.split(' ').next().unwrap().replace(',', "").parse().unwrap()
}

fn samples_in(flags: &[&str]) -> u64 {
    let report: Value =
        serde_json::from_str(&jdk::succeed(fjbpf(&["report", "--json"]).args(flags))).unwrap();
    number(&report["samples"]["total"])
}

/// Each step is keys, and the words of a line that they bring.
fn walk(terminal: &mut Terminal, steps: &[(&str, &[&str])]) {
    for (keys, words) in steps {
        terminal.press(keys);
        terminal.wait_for(words);
    }
}

#[test]
#[ignore = "needs root"]
fn a_live_run_is_walked_through_every_tab_and_saved() {
    let (workload, directory) = (Program::ready(&mut spin(21, &[])), scratch());
    let mut top =
        Terminal::run(fjbpf(&["top", "--pid", &workload.pid().to_string()]).current_dir(directory.path()));
    walk(
        &mut top,
        &[
            ("", &["Spin.", "%"]),
            ("2", &["Spin$Task", "%"]),
            ("3", &["  worker-1", "%"]),
            ("4", &["▏Spin.hotLoop"]),
            ("5", &["CPU", "application", "JIT"]),
        ],
    );
    // A busy machine can give it a finding.
    top.press("6");
    wait_until("the findings show", || {
        ["Nothing is found to be wrong", "AT STAKE"].iter().any(|words| top.text().contains(words))
    });
    walk(
        &mut top,
        &[
            ("7", &["Spin (JDK 21", "attached"]),
            ("\r", &["[timeline]"]),
            ("\r", &["All › Spin", "› ForkJoinPool-1"]),
            ("\r/hotl\r", &["› Spin$Task", "/hotl"]),
            ("\r", &["Callers"]),
            ("\r", &["[call tree]"]),
        ],
    );
    top.click("…");
    top.click("All");
    walk(
        &mut top,
        &[("", &["PROCESS", "PID"]), ("3j\r", &["All › ForkJoinPool-1-worker-"]), ("", &["Spin$Task", "%"])],
    );
    walk(
        &mut top,
        &[(ESC, &["[timeline]"]), ("t", &["last 5 s"]), ("t", &["since the start"]), (" ", &["FROZEN"])],
    );
    let frozen = samples_on(&top.text());
    walk(
        &mut top,
        &[("w", &["fjbpf view fjbpf-snapshot-1.data"]), ("w", &["fjbpf view fjbpf-snapshot-2.data"])],
    );
    top.press(" ");
    wait_until("collection is seen to have gone on", || samples_on(&top.text()) > frozen);
    top.press("q");
    assert_eq!(top.finish(), 0);

    let mut view = Terminal::run(fjbpf(&["view", "fjbpf-snapshot-2.data"]).current_dir(directory.path()));
    let screen = view.wait_for(&["enter drill down"]);
    assert!(samples_on(&screen) == frozen && !screen.contains("TRUNCATED"), "{frozen}\n{screen}");
    view.press("q");
    assert_eq!(view.finish(), 0);
}

#[test]
fn a_recording_is_browsed_by_time_and_thread_with_the_reports_figures() {
    let mut view = Terminal::run(&fjbpf(&["view", ORDERS]));
    assert_eq!(samples_on(&view.wait_for(&["whole recording"])), samples_in(&[ORDERS]));
    assert!(view.has_colour());
    walk(
        &mut view,
        &[("t5-6\r", &["The recording is only 1.74 s long"]), ("\x15.5-1\r", &["500 ms to 1.00 s"])],
    );
    assert_eq!(samples_on(&view.text()), samples_in(&[ORDERS, "--from", ".5", "--to", "1"]));
    walk(&mut view, &[("]", &["1.00 s to 1.50 s"]), ("t\r", &["whole recording"])]);
    ["Workers", "worker-2", "worker-2"].into_iter().for_each(|word| view.click(word));
    let alone = samples_in(&[ORDERS, "--thread", "*-worker-2"]);
    view.wait_for(&[&format!("samples {alone} ")]);

    view.resize(40, 150);
    view.wait_for(&["TASK", "TREND", "EST. CYCLES"]);
    view.resize(24, 80);
    view.press("?");
    view.wait_for(&["choose a time range"]);
    kill_process(Pid::from_raw(view.pid().cast_signed()).unwrap(), Signal::TERM).unwrap();
    assert_eq!(view.finish(), 0);
}

#[test]
fn no_color_is_obeyed_and_a_recording_may_come_through_a_pipe() {
    let script = r#"cat "$1" | "$0" view /dev/stdin"#;
    let mut view = Terminal::run(Command::new("sh").args(["-c", script, FJBPF, ORDERS]).env("NO_COLOR", "1"));
    walk(
        &mut view,
        &[("", &["whole recording"]), ("4t-1\r", &["first 1.00 s"]), ("", &["▏Orders.discount"])],
    );
    assert!(!view.has_colour());
    view.press("q");
    assert_eq!(view.finish(), 0);
}

#[test]
fn without_a_terminal_view_prints_tables_and_a_closed_pipe_ends_it_quietly() {
    assert!(jdk::succeed(&mut fjbpf(&["view", ORDERS])).contains("\nHot spots\n"));
    for words in
        [&["view", ORDERS][..], &["report", ORDERS], &["report", "--json", ORDERS], &["diff", ORDERS, ORDERS]]
    {
        let (_, unread) = std::io::pipe().unwrap();
        let output = fjbpf(words).stdout(unread).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words:?}: {output:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn recording_shows_its_progress_on_a_terminal_and_then_erases_it() {
    let (workload, directory) = (Program::ready(&mut spin(17, &[])), scratch());
    let mut record =
        Terminal::run(fjbpf(&["record", "--pid", &workload.pid().to_string()]).current_dir(directory.path()));
    record.wait_for(&[" s, ", " samples, ", " lost, "]);
    record.press("\x03");
    assert_eq!(record.finish(), 0);
    assert!(record.text().contains("wrote") && !record.text().contains(" lost, "), "{}", record.text());
}
