//! Filters, gates and the call tree: a choice of what to read must not change a figure that it cannot divide.

use std::fs;
use std::process::{Command, Output};

use super::{line_with, report};
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, list, number};
use crate::support::{fjbpf, jdk};

fn orders() -> Recording {
    let recording = Recording::new();
    fs::copy(jdk::tests_dir().join("recordings/format-1.data"), &recording.path).unwrap();
    recording
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn a_filter_leaves_whole_figures_whole_and_is_blamed_for_an_empty_report() {
    let recording = orders();
    let whole = recording.report();
    assert!(number(&whole["jvms"][0]["cpu"]["kernel_ns"]) > 0);
    for filter in [["--include", "Orders.discount"], ["--thread", "nosuch"], ["--task", "Orders$Store"]] {
        let filtered = report(&recording, &filter);
        assert_eq!(filtered["jvms"][0]["cpu"], whole["jvms"][0]["cpu"], "{filter:?}");
        assert_eq!(filtered["pools"][0]["most_workers"], whole["pools"][0]["most_workers"], "{filter:?}");
    }
    let text = recording.text(&["--thread", "nosuch"]);
    assert!(
        line_with(&text, "No samples").contains("filters") && !text.contains("Give it some work"),
        "{text}"
    );
}

#[test]
fn slashes_match_and_a_glob_that_matches_nothing_is_named_and_fails_a_gate() {
    let recording = orders();
    let [all, dots, slashes] = [&[][..], &["--exclude", "java.util.**"], &["--exclude", " java/util/** "]]
        .map(|flags| number(&report(&recording, flags)["samples"]["total"]));
    assert!(slashes == dots && dots < all / 2, "{slashes} and {dots} of {all}");
    let output = fjbpf(&["report", "--exclude", "typo"]).arg(&recording.path).output().unwrap();
    assert!(output.status.success() && said(&output).contains("--exclude 'typo' matches no frame"));

    let gate = |flags: &[&str]| {
        fjbpf(&["diff", "--fail-above", "1"]).args(flags).args([&recording.path; 2]).output().unwrap()
    };
    assert!(gate(&["--include", "Orders.discount"]).status.success());
    for flags in [&["--include", "typo"][..], &["--task", "typo", "--off-cpu"], &["--exclude", "**"]] {
        let output = gate(flags);
        assert!(output.status.code() == Some(1) && said(&output).contains("nothing to check"), "{flags:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn pids_may_be_typed_with_spaces() {
    let both = [(); 2].map(|()| Program::start(&mut Command::new("cat")));
    let (pids, recording) = (format!("{}, {}", both[0].pid(), both[1].pid()), Recording::new());
    jdk::succeed(&mut recording.command(&["--pid", &pids, "-d", "50ms"]));
    let listed = report(&recording, &["--pid", &pids]);
    assert_eq!(
        list(&listed["processes"]).iter().map(|it| number(&it["pid"]) as u32).collect::<Vec<_>>(),
        both.each_ref().map(Program::pid)
    );
}

#[test]
#[ignore = "needs root"]
fn the_text_tree_has_one_node_for_a_method_with_its_tiers_and_folds_recursion() {
    let (recording, _) = Recording::of_workload(
        Way::Launched,
        jdk::java(17, &["-XX:CompileThresholdScaling=50", "Fib", "40", "24", "1"]),
    );
    let text = recording.text(&["--tree", "--thread", "ForkJoinPool**"]);
    // The workload calls it from one place, and from itself.
    let nodes: Vec<_> = text.lines().filter(|line| line.contains(" Fib.serial")).collect();
    assert!(nodes.len() == 1 && nodes[0].contains("comp+") && nodes[0].ends_with("[recursive]"), "{text}");
    let share: f64 = nodes[0].trim_start().split('%').next().unwrap().parse().unwrap();
    assert!(share > 80.0, "{text}");
}
