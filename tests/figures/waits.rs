//! Where and why threads stand still, held against what the workloads know of themselves.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::{Advice, fadvise};
use serde_json::Value;

use super::{line_with, record, report, warns};
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::sandbox::{path, shell, words};
use crate::support::{FJBPF, fjbpf, jdk, on_every_jdk, scratch, wrapped};

const MS: u64 = 1_000_000;

on_every_jdk! {
    each_wait_has_its_kind_and_its_line [11, 25],
    the_heap_in_use_is_known_before_any_collection [8, 17],
}

/// The longest wait at the line that the workload printed under `key`.
fn at_line<'a>(report: &'a Value, printed: &BTreeMap<String, String>, key: &str) -> &'a Value {
    let line = format!(":{}", printed[key]);
    let is_there = |row: &&Value| {
        row["place"].as_str().is_some_and(|it| it.starts_with("Standstill") && it.ends_with(&line))
    };
    list(&report["blocking"])
        .iter()
        .find(is_there)
        .unwrap_or_else(|| panic!("no {key} at {line}: {}", report["blocking"]))
}

fn with_libraries() -> String {
    format!("{}:{}/tools/libraries/*", jdk::built().display(), jdk::target_dir().display())
}

fn each_wait_has_its_kind_and_its_line(jdk: u32) {
    let mut workload =
        Program::start(&mut jdk::java(jdk, &["-Xint", "-cp", &with_libraries(), "Standstill", "ways"]));
    let printed = workload.until("ready");
    let recording = Recording::of_pid(workload.pid(), "500ms", &[]);
    let report = recording.report();
    for (key, kind, cause) in [
        ("monitor", "lock", "monitor"),
        ("wait", "condition", "monitor"),
        ("join", "future", "monitor"),
        ("lock", "lock", "park"),
        ("permit", "permit", "park"),
        ("queue", "queue", "park"),
        ("futures", "future", "park"),
        ("accept", "io", "io"),
    ] {
        let wait = at_line(&report, &printed, key);
        assert!(
            wait["kind"] == kind && wait["cause"] == cause && wait["idle"] == (key == "accept"),
            "{key}: {wait}"
        );
        assert_near(number(&wait["time_ns"]), number(&report["duration_ns"]), 5.0, key);
    }
    let event_loop =
        list(&report["blocking"]).iter().find(|row| row["place"].as_str().unwrap().starts_with("io.netty"));
    assert!(event_loop.is_some_and(|row| row["idle"] == true && row["kind"] == "io"), "{event_loop:?}");
    let text = recording.text(&["-n", "20"]);
    assert!(line_with(&text, &format!("Standstill.await:{}", printed["wait"])).contains("condition"));
    let compared = jdk::succeed(fjbpf(&["diff", "--off-cpu"]).args([&recording.path; 2]));
    assert!(compared.contains("Object.wait") && !compared.to_lowercase().contains("ccept"), "{compared}");
    assert!(!warns(&report, "waits of virtual threads") && !warns(&report, "has no kind"));
}

#[test]
#[ignore = "needs root"]
fn a_thread_of_jettys_pool_that_has_no_job_is_idle() {
    let workload = Program::ready(&mut jdk::java(17, &["-cp", &with_libraries(), "Standstill", "jetty"]));
    let report = Recording::of_pid(workload.pid(), "200ms", &[]).report();
    let in_pool = |row: &&Value| row["stack"].to_string().contains("QueuedThreadPool$Runner.run");
    let waits: Vec<_> = list(&report["blocking"]).iter().filter(in_pool).collect();
    // One thread has a job, which waits on a queue too.
    let (busy, jobless): (Vec<_>, Vec<_>) =
        waits.into_iter().partition(|row| row["stack"].to_string().contains("Standstill"));
    assert!(busy.len() == 1 && busy[0]["idle"] == false, "{busy:?}");
    assert!(!jobless.is_empty() && jobless.iter().all(|row| row["idle"] == true), "{jobless:?}");
}

#[test]
#[ignore = "needs root"]
fn reading_a_mapped_file_is_io_whether_compiled_or_not() {
    let directory = scratch();
    let path = directory.path().join("mapped");
    let mut file = File::create(&path).unwrap();
    file.write_all(&vec![1; 96 << 20]).and_then(|()| file.sync_all()).unwrap();
    for tier in ["-Xint", "-Xbatch"] {
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
        let (_, report, printed) =
            record(&[], &jdk::java(17, &[tier, "Standstill", "fault", path.to_str().unwrap()]));
        let is_touch = |row: &&Value| {
            row["place"].as_str().unwrap().starts_with("Standstill.touch") && row["page_fault"] == true
        };
        let wait = list(&report["blocking"])
            .iter()
            .find(is_touch)
            .unwrap_or_else(|| panic!("{tier}: {}", report["blocking"]));
        assert!(wait["kind"] == "io" && wait["cause"] == "io", "{tier}: {wait}");
        // A fault may sleep more than once, or find its page read by the time that it would.
        let (sleeps, faults) = (number(&wait["count"]), figure(&printed, "faults"));
        assert!(faults > 0 && 2 * sleeps >= faults, "{tier}: {sleeps} sleeps for {faults} faults");
    }
}

#[test]
#[ignore = "needs root"]
fn waits_in_a_jvm_without_symbols_are_said_to_have_no_kind() {
    let (fjbpf, library) = (path(FJBPF), jdk::library(21));
    let (library, java) = (path(library), words(&jdk::java(21, &["-Xint", "Limits", "monitor", "2"])));
    let script = format!(
        "strip -o /tmp/bare.so {library}; mount --bind /tmp/bare.so {library}
        yes | {fjbpf} record --no-attach -o /tmp/it -- {java} >/dev/null; {fjbpf} report --json /tmp/it"
    );
    let report: Value = serde_json::from_str(&jdk::succeed(&mut shell(&script))).unwrap();
    assert!(warns(&report, "has no kind and may be GC pauses or locks"), "{}", report["warnings"]);
}

#[test]
#[ignore = "needs root"]
fn a_wait_for_the_jit_is_the_jvms_own_and_pins_nothing() {
    let (_, report, _) = record(&[], &jdk::java(21, &["-Xbatch", "Lately", "deep"]));
    let is_for_jit =
        |row: &&Value| row["stack"].to_string().contains("CompileBroker::") && row["task"].is_string();
    let for_jit: Vec<_> = list(&report["blocking"]).iter().filter(is_for_jit).collect();
    assert!(!for_jit.is_empty() && for_jit.iter().all(|row| row["kind"] == "vm"), "{for_jit:?}");
    let mut pins = list(&report["pools"]).iter().flat_map(|pool| list(&pool["pinned"]));
    assert_eq!(pins.find(|pin| pin["stack"].to_string().contains("CompileBroker::")), None);
}

#[test]
#[ignore = "needs root"]
fn a_filter_says_how_many_cut_stacks_it_could_not_judge() {
    // A resumed virtual thread's stack is cut where the heap cannot be read. It is made so before fjbpf looks.
    let unreadable_heap = jdk::hostile("fields");
    let (recording, _) =
        Recording::of_workload(Way::Late, jdk::java(21, &[&unreadable_heap, "-Xint", "Lately", "deep"]));
    let whole = recording.report();
    assert!(warns(&whole, "waits of virtual threads are missing") && whole["samples"]["unjudged"] == 0);
    // Only the endpoint calls that method, so all of its samples are the endpoint's.
    let all = number(&report(&recording, &["--include", "Stage.burn"])["samples"]["total"]);
    let filtered = report(&recording, &["--include", "**.endpoint"]);
    let [kept, unjudged] = ["total", "unjudged"].map(|key| number(&filtered["samples"][key]));
    assert!(kept < all / 2 && warns(&filtered, "could not judge"), "{kept} of {all}");
    assert_near(kept + unjudged, all, 10.0, "kept and unjudged");

    let filter = ["--include", "**.endpoint"];
    let compared = jdk::succeed(fjbpf(&["diff"]).args(filter).args([&recording.path; 2]));
    let exported = fjbpf(&["export", "-f", "folded", "-o", "-"]).args(filter).arg(&recording.path).output();
    for text in [compared, String::from_utf8(exported.unwrap().stderr).unwrap()] {
        assert!(
            text.contains("could not judge") && text.contains("waits of virtual threads are missing"),
            "{text}"
        );
    }
    let mut workload = Program::ready(&mut jdk::java(21, &[&unreadable_heap, "Lately", "naps", "late"]));
    workload.step("done");
    let pid = workload.pid().to_string();
    let served = fjbpf(&["serve", "--listen", "127.0.0.1:0", "-d", "3", "--pid", &pid]).output().unwrap();
    let said = String::from_utf8_lossy(&served.stderr);
    assert_eq!(said.matches("waits of virtual threads are missing").count(), 1, "{said}");
}

#[test]
#[ignore = "needs root"]
fn an_initialiser_that_never_ends_is_shown_with_those_who_wait() {
    for jdk in [17, 21] {
        let recording = Recording::new();
        let mut workload = Program::start(
            &mut recording.launching(&[], &jdk::java(jdk, &["-XX:+UseG1GC", "Standstill", "initialiser"])),
        );
        let printed = workload.until("ready");
        workload.finish_unharmed();
        let report = recording.report();
        let (jvm, open) =
            (&report["jvms"][0], row(&report["jvms"][0]["class_inits"], "class", "Standstill$Tables"));
        assert!(jvm["gc_count"] == 0 && list(&jvm["concurrent"]).is_empty(), "{}", jvm["concurrent"]);
        assert!(open["count"] == 1 && number(&open["self_ns"]) > 1100 * MS, "{open}");
        for (key, kind) in [("join", "future"), ("touch", "class_init")] {
            let wait = at_line(&report, &printed, key);
            assert!(wait["kind"] == kind && number(&wait["time_ns"]) > 1200 * MS, "JDK {jdk}: {wait}");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn submissions_that_are_never_taken_wait_at_least_so_long_and_means_follow_the_process() {
    let late =
        wrapped(&["sh", "-c", "sleep 2; exec \"$@\"", "sh"], &jdk::java(17, &["Standstill", "starve"]));
    let (recording, report, printed) = record(&[], &late);
    let queues = &report["pools"][0]["queues"];
    assert!(queues["mean_wait_ns"].is_null() && queues["left_submitted"] == 60, "{queues}");
    assert_near(number(&queues["longest_wait_ns"]), figure(&printed, "waited"), 10.0, "the longest wait");
    line_with(&recording.text(&[]), "submissions wait at least 1.");
    assert!(queues["mean_submitted"].as_f64() > Some(40.0), "{queues}");
}

#[test]
#[ignore = "needs root"]
fn sleeps_that_are_too_many_for_their_stacks_are_marked() {
    let (recording, report, printed) = record(&[], &jdk::java(17, &["Standstill", "naps"]));
    assert_eq!(
        ["nap", "sleep"].map(|key| at_line(&report, &printed, key)["estimated"].as_bool()),
        [Some(true), Some(false)]
    );
    let text = recording.text(&[]);
    let (_, table) = text.split_once("\nBlocked\n").unwrap();
    assert!(line_with(table, &format!("Standstill.main:{}", printed["nap"])).contains('~'));
}

#[test]
#[ignore = "needs root"]
fn the_time_to_reach_a_safepoint_is_shown_even_if_it_is_never_reached() {
    let holding = |jdk, steps| {
        jdk::java(
            jdk,
            &[
                "-XX:+UseParallelGC",
                "-XX:-UseCountedLoopSafepoints",
                "-Xbatch",
                "-XX:-TieredCompilation",
                "Standstill",
                "hold",
                steps,
            ],
        )
    };
    let (recording, printed) =
        Recording::of_workload_with(Way::Late, &["--no-attach"], holding(17, "250000000"));
    let stops = &recording.report()["jvms"][0]["safepoints"];
    assert_near(number(&stops["total_ns"]), figure(&printed, "all"), 15.0, "stopped");
    assert_near(number(&stops["max_reaching_ns"]), figure(&printed, "longest"), 15.0, "the longest");
    let text = recording.text(&[]);
    assert!(
        line_with(&text, "safepoints ").contains("at most")
            && line_with(&text, "waiting for threads to stop").contains("safepoint")
    );

    // The first is under way as the recording ends, and the second from before it begins.
    for (jdk, begins_first) in [(17, false), (25, true)] {
        let (mut workload, recording) = (Program::ready(&mut holding(jdk, "2147483647")), Recording::new());
        let mut recorder = (!begins_first).then(|| recording.start(workload.pid(), &["--no-attach"]));
        workload.step("collecting");
        sleep(Duration::from_millis(100));
        recorder.get_or_insert_with(|| recording.start(workload.pid(), &["--no-attach"]));
        sleep(Duration::from_millis(900));
        Recording::stop(recorder.unwrap());
        let stops = &recording.report()["jvms"][0]["safepoints"];
        assert!(stops["count"] == 1 && number(&stops["max_reaching_ns"]) > 500 * MS, "JDK {jdk}: {stops}");
    }
}

fn the_heap_in_use_is_known_before_any_collection(jdk: u32) {
    let collectors = ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseSerialGC", "-XX:+UseZGC"];
    for collector in collectors.into_iter().take(if jdk == 8 { 3 } else { 4 }) {
        let mut workload =
            Program::start(&mut jdk::java(jdk, &[collector, "-Xms512m", "Standstill", "heap"]));
        let printed = workload.until("ready");
        let report = Recording::of_pid(workload.pid(), "50ms", &[]).report();
        let used =
            list(&report["jvms"][0]["timeline"]["heap_used_bytes"]).iter().rev().find_map(Value::as_u64);
        assert_near(used.unwrap_or(0), figure(&printed, "used"), 10.0, collector);
    }
}
