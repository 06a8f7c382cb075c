//! Reading flags and exports. Exports are read back by libraries that this project did not write.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::recording::{Recording, Way, assert_near, list, number, row};
use crate::support::{fjbpf, jdk};

const HOSTILE: &str = "=1+1 <b a=\"&\">;,\n\x1b[2J";

fn export(recording: &Recording, flags: &[&str]) -> String {
    jdk::succeed(fjbpf(&["export", "-o", "-"]).args(flags).arg(&recording.path))
}

fn report(recording: &Recording, flags: &[&str]) -> Value {
    serde_json::from_str(&recording.text(&[&["--json"], flags].concat())).unwrap()
}

pub fn status_and_message(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into())
}

pub fn phases(first: &str, second: &str) -> Recording {
    Recording::of_workload(Way::Launched, jdk::java(17, &["Phases", first, second, HOSTILE])).0
}

pub fn parse_xml(text: &str) -> roxmltree::Document<'_> {
    roxmltree::Document::parse_with_options(
        text,
        roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
    )
    .unwrap()
}

#[test]
#[ignore = "needs root"]
fn reading_flags_keep_just_what_they_name() {
    let recording = phases("600", "600");
    let (whole, stacks) = (recording.report(), recording.stacks(&[]));
    let samples = |flags: &[&str]| number(&report(&recording, flags)["samples"]["total"]);
    let with = |wanted: &dyn Fn(&Vec<String>) -> bool| {
        stacks.iter().filter(|(stack, _)| wanted(stack)).map(|it| it.1).sum::<u64>()
    };
    let has = |stack: &Vec<String>, start: &str| stack.iter().any(|frame| frame.starts_with(start));

    assert_eq!(
        samples(&["--include", "Phases$*.compute"]),
        with(&|stack| has(stack, "Phases$First.compute") || has(stack, "Phases$Second.compute"))
    );
    assert_eq!(
        samples(&["--include", "**.burn", "--exclude", "Phases$First.*"]),
        with(&|stack| has(stack, "Stage.burn") && !has(stack, "Phases$First."))
    );
    assert_eq!(
        [samples(&["--include", "java.*"]), samples(&["--include", "java.**"])],
        [0, with(&|stack| has(stack, "java."))]
    );

    let (only_first, first) =
        (report(&recording, &["--task", "*$First"]), row(&whole["tasks"], "type", "Phases$First"));
    assert_eq!(
        (list(&only_first["tasks"]), &only_first["processes"][0]["cpu_ns"]),
        (std::slice::from_ref(first), &first["cpu_ns"])
    );
    let worker = &whole["pools"][0]["workers"][0];
    let by_tid = report(&recording, &["--thread", &worker["tid"].to_string()]);
    assert_eq!(by_tid["samples"]["total"], samples(&["--thread", "=1+1**"]));
    assert_near(
        number(&by_tid["processes"][0]["cpu_ns"]),
        number(&worker["on_cpu_ns"]),
        10.0,
        "one thread's samples",
    );
    assert!(by_tid["tasks"][0]["mean_ns"].is_null(), "counts are of all threads");

    let [early, late] = [["--to", "650ms"], ["--from", "650ms"]].map(|flags| report(&recording, &flags));
    for key in ["/samples/total", "/duration_ns", "/pools/0/submissions"] {
        assert_eq!(
            number(early.pointer(key).unwrap()) + number(late.pointer(key).unwrap()),
            number(whole.pointer(key).unwrap()),
            "{key}"
        );
    }
    assert!(
        early["duration_ns"] == 650_000_000
            && list(&early["tasks"]).iter().all(|task| task["type"] != "Phases$Second"),
        "{}",
        early["tasks"]
    );

    assert_eq!(samples(&["--pid", &whole["processes"][0]["pid"].to_string()]), whole["samples"]["total"]);
    for (flags, status, words) in [
        (&["--pid", "1"][..], 1, "has no process 1"),
        (&["--from", "1h"], 1, "give an earlier --from"),
        (&["--from", "2", "--to", "1"], 2, "before --to"),
        (&["--include", "burn"], 0, "no stack matches"),
    ] {
        let (code, message) = status_and_message(fjbpf(&["report"]).args(flags).arg(&recording.path));
        assert!(code == Some(status) && message.contains(words), "{flags:?}: {message}");
    }
}

#[test]
#[ignore = "needs root"]
fn tables_and_flame_graphs_read_back_with_the_reports_totals_and_names_as_text() {
    let recording = phases("200", "200");
    let whole = recording.report();
    let csv = |flags: &[&str]| -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_reader(export(&recording, &[&["-f", "csv"], flags].concat()).as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect()
    };
    assert_eq!(
        csv(&[]).iter().map(|row| row["self_ns"].parse::<u64>().unwrap()).sum::<u64>(),
        whole["processes"][0]["cpu_ns"]
    );
    let xml = export(&recording, &["-f", "xml"]);
    let own: u64 = parse_xml(&xml)
        .descendants()
        .filter_map(|node| node.attribute("self_ns"))
        .map(|ns| ns.parse::<u64>().unwrap())
        .sum();
    assert_eq!(own, whole["processes"][0]["cpu_ns"]);
    for table in ["tasks", "workers", "blocking", "class-inits", "processes"] {
        assert!(csv(&["--table", table]).first().is_some_and(|row| !row["pid"].is_empty()), "{table}");
    }

    let as_text = HOSTILE.replace('\n', "\\n").replace('\x1b', "\\u{1b}");
    assert_eq!(csv(&["--table", "workers"])[0]["name"], format!("'{as_text}"));
    let workers = export(&recording, &["-f", "xml", "--table", "workers"]);
    assert!(
        parse_xml(&workers)
            .descendants()
            .any(|node| node.has_tag_name("row") && node.attribute("name") == Some(&as_text))
    );
    assert!(!recording.text(&[]).contains('\x1b'));

    let svg = recording.path.with_extension("svg");
    jdk::succeed(fjbpf(&["export", "-o"]).arg(&svg).arg(&recording.path));
    let svg = std::fs::read_to_string(svg).unwrap();
    let graph = parse_xml(&svg);
    let total = graph.descendants().find_map(|node| node.attribute("total_samples")).unwrap();
    assert_eq!(total, whole["samples"]["total"].to_string());
    assert!(
        graph
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.starts_with("Phases$First.compute (")))
    );
}
