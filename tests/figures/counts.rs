//! Counts and names, where two things could be taken for one.

use std::process::Command;

use serde_json::Value;

use super::{line_with, record, warns};
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::sandbox::{as_nobody, path, shell, words};
use crate::support::{FJBPF, fjbpf, jdk, on_every_jdk};

const MS: u64 = 1_000_000;

on_every_jdk! {
    an_intrinsic_has_no_count_and_the_reason_is_given [17, 25],
}

fn an_intrinsic_has_no_count_and_the_reason_is_given(jdk: u32) {
    let flags = ["--count", "java.util.Arrays.*", "--count", "java.lang.String.length"];
    let (_, report, _) = record(&flags, &jdk::java(jdk, &["Lookalikes", "arrays"]));
    let calls = |name: &str| {
        list(&report["methods"]).iter().find(|it| it["name"] == name).and_then(|it| it["calls"].as_u64())
    };
    assert_eq!(
        [calls("java.util.Arrays.binarySearch"), calls("java.util.Arrays.copyOf")],
        [Some(2_000_000), None]
    );
    assert!(
        warns(&report, "java.util.Arrays.copyOf") && warns(&report, "leaves out java.lang"),
        "{}",
        report["warnings"]
    );
}

#[test]
#[ignore = "needs root"]
fn a_pools_parallelism_is_followed_as_it_changes() {
    let (_, report, _) = record(&[], &jdk::java(21, &["Lately", "resize"]));
    let pool = &report["pools"][0];
    assert!(
        pool["parallelism"] == 1 && list(&pool["timeline"]["parallelism"]).last().unwrap() == 1,
        "{}",
        pool["parallelism"]
    );
    assert_eq!(list(&report["findings"]), &[] as &[Value]);
}

#[test]
#[ignore = "needs root"]
fn a_virtual_threads_timer_is_not_one_of_its_runs() {
    for jdk in [21, 25] {
        let (_, report, _) = record(&[], &jdk::java(jdk, &["Lately", "naps"]));
        assert_eq!(row(&report["tasks"], "type", "Lately$Napper")["count"], 2 * 2000, "JDK {jdk}");
        assert!(!warns(&report, "virtual threads"), "{}", report["warnings"]);
    }
}

#[test]
#[ignore = "needs root"]
fn types_stay_apart_with_long_names_and_with_equal_hashes() {
    for hashes in ["-XX:hashCode=5", "-XX:hashCode=2"] {
        let (_, report, _) =
            record(&["--count", "Alike*.compute"], &jdk::java(17, &[hashes, "Lookalikes", "long"]));
        for (end, runs) in [("One", 30), ("Two", 70)] {
            let name = "Alike".repeat(60) + end;
            let task = row(&report["tasks"], "type", &name);
            assert!(task["count"] == runs && number(&task["cpu_ns"]) > 0, "{hashes}: {task}");
            assert_eq!(row(&report["methods"], "name", &format!("{name}.compute"))["calls"], runs);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn types_past_the_agents_room_have_no_count_and_the_page_keeps_the_heaviest_methods() {
    let (recording, report, _) = record(&["--exact"], &jdk::java(17, &["-Xint", "Lookalikes", "many"]));
    let copies: Vec<_> =
        list(&report["tasks"]).iter().filter(|it| it["type"].as_str().unwrap().starts_with("Copy")).collect();
    let counted = copies.iter().filter(|it| it["count"] == 1).count() as u64;
    assert!(copies.len() > 5200 && copies.iter().all(|it| it["count"] == 1 || it["count"].is_null()));
    assert_eq!(counted + number(&row(&report["tasks"], "type", "(other task types)")["count"]), 6000);
    assert!(warns(&report, "no room to tell apart"));
    let in_tasks = list(&report["tasks"]).iter().map(|it| number(&it["cpu_ns"])).sum();
    assert_near(in_tasks, number(&report["jvms"][0]["graph"]["work_ns"]), 10.0, "no time is there twice");

    let page = jdk::succeed(fjbpf(&["export", "-f", "html", "-o", "-"]).arg(&recording.path));
    let data = line_with(&page, "id=\"page-data\"").split_once('>').unwrap().1.trim_end_matches("</script>");
    let data: Value = serde_json::from_str(data).unwrap();
    let shown = row(&data["views"][""]["sections"], "id", "hot-spots")["table"]["rows"].clone();
    // The page charges native code to the Java method that called it.
    let mut methods: Vec<_> = list(&report["methods"]).iter().filter(|it| !it["tiers"].is_null()).collect();
    assert!(methods.len() > list(&shown).len());
    for column in ["self_ns", "total_ns"] {
        methods.sort_by_key(|it| std::cmp::Reverse(number(&it[column])));
        methods[..30].iter().for_each(|it| _ = row(&shown, "name", it["name"].as_str().unwrap()));
    }
}

#[test]
#[ignore = "needs root"]
fn a_mean_that_includes_direct_calls_is_shown_for_each_fork() {
    let fib = || jdk::java(17, &["Fib", "40", "24", "2"]);
    let (recording, printed) = Recording::of_workload(Way::Launched, fib());
    let (report, bodies) = (recording.report(), figure(&printed, "bodies"));
    let task = row(&report["tasks"], "type", "Fib");
    assert!(
        task["mean_is_per_fork"] == true && line_with(&recording.text(&[]), "/fork ").ends_with("Fib"),
        "{task}"
    );
    assert_near(number(&task["mean_ns"]) * (bodies / 2), number(&task["cpu_ns"]), 2.0, "the forks");

    let report = Recording::of_workload_with(Way::Launched, &["--exact"], fib()).0.report();
    let task = row(&report["tasks"], "type", "Fib");
    assert_eq!(task["mean_is_per_fork"], false);
    assert_near(number(&task["mean_ns"]) * bodies, number(&task["cpu_ns"]), 2.0, "the bodies");
}

#[test]
#[ignore = "needs root"]
fn time_that_may_be_another_types_or_methods_is_marked() {
    let (recording, report, _) = record(&[], &jdk::java(17, &["Lookalikes", "inherited"]));
    // It is all Inner's, which nothing but --exact can see.
    assert_near(
        number(&row(&report["tasks"], "type", "Lookalikes$Outer")["uncertain_ns"]),
        200 * MS,
        20.0,
        "guessed",
    );
    line_with(&recording.text(&[]), "of Lookalikes$Outer may be another type's");

    for (flags, is_marked) in [(&["--no-attach"][..], true), (&[], false)] {
        let (recording, report, _) = record(flags, &jdk::java(17, &["-Xbatch", "Lookalikes", "streams"]));
        let sum = |key: &str| list(&report["methods"]).iter().map(|it| number(&it[key])).sum::<u64>();
        assert_eq!(
            sum("uncertain_ns") > 300 * MS,
            is_marked,
            "{} of {}",
            sum("uncertain_ns"),
            sum("self_ns")
        );
        assert!(!is_marked || recording.text(&[]).contains("~ may include time of methods inlined nearby"));
    }
}

#[test]
#[ignore = "needs root"]
fn a_stream_is_one_row_named_after_its_starter() {
    assert_eq!(rows_beside_the_streams(""), [] as [Value; 0]);
}

/// Without eBPF, the slot is read only now and then. If it was changing, and none of the program's code is on the
/// stack, then nothing tells which stream a sample is of. Such samples are left with the JDK's own class.
#[test]
#[ignore = "needs root"]
fn with_no_rights_a_stream_is_one_row_named_after_its_starter() {
    for other in rows_beside_the_streams(&as_nobody()) {
        assert!(
            other["type"].as_str().unwrap().starts_with("java.util.stream.") && other["count"].is_null(),
            "{other}"
        );
        assert!(number(&other["cpu_ns"]) < 20 * MS, "{other}");
    }
}

/// Checks the rows of two streams, and returns any other rows of tasks.
fn rows_beside_the_streams(user: &str) -> Vec<Value> {
    let java =
        jdk::java(17, &["-Djava.util.concurrent.ForkJoinPool.common.parallelism=1", "Lookalikes", "streams"]);
    let fjbpf = format!("{user} {}", path(FJBPF));
    let script =
        format!("{fjbpf} record -F 999 -o /tmp/it -- {}; {fjbpf} report --json /tmp/it", words(&java));
    let report: Value = serde_json::from_str(&jdk::succeed(&mut shell(&script))).unwrap();
    assert_eq!(report["ebpf"], user.is_empty());
    let streams = [("Lookalikes.first", 200), ("Lookalikes.second", 400)];
    for (name, millis) in streams {
        let task = row(&report["tasks"], "type", name);
        assert_near(number(&task["cpu_ns"]), millis * MS, 25.0, name);
        assert!(task["count"].as_u64() > Some(0), "{task}");
    }
    list(&report["tasks"])
        .iter()
        .filter(|task| streams.iter().all(|(name, _)| task["type"] != *name))
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs root"]
fn a_perf_map_that_is_deleted_at_exit_and_has_bare_crs_names_its_code() {
    for _ in 0..12 {
        let (_, report, _) = record(&[], Command::new(jdk::built().join("foreign_jit")).arg("brief"));
        assert_eq!(report["methods"][0]["name"], "JS:*spin app.js:3");
    }
}

#[test]
#[ignore = "needs root"]
fn the_deopt_handler_is_found_under_its_new_name_and_a_field_that_is_gone_is_reported() {
    for (name, is_known) in [("_deopt_handler_entry_offset", true), ("_gone", false)] {
        let agent = jdk::hostile(name);
        let flags =
            [&*agent, "-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Lookalikes::*"];
        // fjbpf would read a launched JVM's tables before the field has been renamed.
        let mut workload =
            Program::ready(&mut jdk::java(25, &[&flags[..], &["Lookalikes", "deopt"]].concat()));
        let recording = Recording::new();
        let recorder = recording.start(workload.pid(), &["--no-attach"]);
        workload.step("done");
        Recording::stop(recorder);
        let report = recording.report();
        assert_eq!(warns(&report, "no field nmethod::_deopt_handler"), !is_known, "{}", report["warnings"]);
        assert_eq!(
            recording.share(&[], "Limits.use", "Lookalikes.main;Lookalikes.trusting") > 0.99,
            is_known
        );
    }
    let workload = Program::ready(&mut jdk::java(25, &[&jdk::hostile("_gone"), "Standstill", "heap"]));
    let said = jdk::succeed(&mut fjbpf(&["doctor", "--pid", &workload.pid().to_string()]));
    assert!(line_with(&said, "_deopt_handler").trim_start().starts_with("note"), "{said}");
}
