//! The longest waits: when each was, and what it was on.

use std::fs::File;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::Value;

use super::{report, rows};
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_near, list, number, row};
use crate::support::{fjbpf, jdk, on_every_jdk, readers, scratch};

/// The machine that records is not in UTC, and the one that reads is in a third zone.
const ZONE: [&str; 2] = ["<+0530>-05:30", "-Duser.timezone=GMT+05:30"];

on_every_jdk! {
    each_has_its_time_of_day_and_its_file_peer_or_lock [8, 21],
}

fn each_has_its_time_of_day_and_its_file_peer_or_lock(version: u32) {
    let directory = scratch();
    let fifo = directory.path().canonicalize().unwrap().join("orders");
    mknodat(CWD, &fifo, FileType::Fifo, Mode::RWXU, 0).unwrap();
    let _writer = File::options().read(true).write(true).open(&fifo).unwrap();
    let mut workload =
        Program::start(&mut jdk::java(version, &[ZONE[1], "Incident", fifo.to_str().unwrap()]));
    let (ports, recording) = (workload.until("ready"), Recording::new());
    let mut recorder =
        Program::start(recording.command(&["--pid", &workload.pid().to_string()]).env("TZ", ZONE[0]));
    recorder.until("fjbpf: recording to");
    let log = workload.step("done");
    Recording::stop(recorder);

    let (whole, database) = (recording.report(), format!("127.0.0.1:{}", ports["database"]));
    for (thread, kind, on) in [
        ("socket", "io", &*database),
        ("timed socket", "io", &database),
        ("file", "io", fifo.to_str().unwrap()),
        ("monitor", "lock", "Incident$Account"),
        ("class", "lock", "Incident.class"),
        ("lock", "lock", "java.util.concurrent.locks.ReentrantLock"),
        ("latch", "condition", "java.util.concurrent.CountDownLatch"),
    ] {
        let wait = row(&whole["longest_waits"], "thread", thread);
        assert!(wait["kind"] == kind && wait["on"] == on && wait["open"] == true, "{wait}");
        // The JVM wakes a monitor's waiter once a second, so it can be awake as the recording begins.
        assert!(wait["start_ns"] == 0 || on.starts_with("Incident"), "{wait}");
        assert_near(number(&wait["time_ns"]), number(&whole["duration_ns"]), 5.0, thread);
    }
    let stall = row(&whole["longest_waits"], "on", &format!("127.0.0.1:{}", ports["cache"]));
    assert!(
        stall["thread"] == "main"
            && stall["open"] == false
            && stall["stack"].to_string().contains("Incident.stall")
    );
    assert_near(number(&stall["time_ns"]), 700_000_000, 5.0, "the stall");
    // Times in one format and one zone sort as text.
    let began = stall["start_time"].as_str().unwrap().replace('T', " ").replace('.', ",");
    assert!(
        began.ends_with("+05:30") && log["calling"] < began && began < log["timed out"],
        "{began} {log:?}"
    );

    let part = report(&recording, &["--from", &log["calling"], "--to", &log["timed out"][11..]]);
    let on_main: Vec<_> = list(&part["longest_waits"]).iter().filter(|it| it["thread"] == "main").collect();
    assert_eq!((&on_main[0]["on"], &on_main[0]["start_time"]), (&stall["on"], &stall["start_time"]));
    assert!(on_main[1..].iter().all(|it| number(&it["time_ns"]) < 100_000_000), "{on_main:?}");
    assert_near(number(&on_main[0]["time_ns"]), number(&stall["time_ns"]), 1.0, "the stall in its range");

    let timeline = recording.path.with_extension("pftrace");
    jdk::succeed(fjbpf(&["export", "-o"]).arg(&timeline).arg(&recording.path));
    let trace = readers::read("perfetto_trace.py", &timeline, &[]);
    let is_drawn = |it: &Value| {
        it["name"] == "blocked" && it["place"] == stall["place"] && it["length"] == stall["time_ns"]
    };
    assert!(
        trace["threads"][stall["tid"].to_string()] == "main" && list(&trace["slices"]).iter().any(is_drawn)
    );

    let text = recording.text(&["-n", "20"]);
    let is_stall = |line: &&&str| {
        line.contains(&began[11..23].replace(',', ".")) && line.ends_with(stall["on"].as_str().unwrap())
    };
    assert!(
        rows(&text, "Longest waits").iter().find(is_stall).is_some_and(|it| it.contains("ended")),
        "{text}"
    );
    assert!(rows(&text, "Longest waits")[0].contains('≥') && text.contains("UTC+05:30"), "{text}");
    let in_utc =
        fjbpf(&["report", "--from", &format!("{}Z", log["calling"])]).arg(&recording.path).output().unwrap();
    assert!(
        in_utc.status.code() == Some(1)
            && String::from_utf8_lossy(&in_utc.stderr).contains("another time zone")
    );
}

#[test]
#[ignore = "needs root"]
fn a_wait_that_lasts_until_the_jvm_exits_is_open() {
    let (recording, _) = Recording::of_workload_with(
        Way::Launched,
        &["--no-attach"],
        jdk::java(17, &["Incident", "/dev/null"]),
    );
    let waits = recording.report()["longest_waits"].take();
    let longest = |thread: &str| list(&waits).iter().find(|it| it["thread"] == thread).unwrap();
    let open = ["socket", "monitor", "lock", "latch", "main"].map(|thread| longest(thread)["open"] == true);
    assert_eq!(open, [true, true, true, true, false]);
}
