//! `--native-memory`: against the workload's own count, and glibc's.

use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use super::{leaking, leaks, record};
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number};
use crate::support::{jdk, on_every_jdk};

const FLAGS: [&str; 2] = ["--native-memory", "--no-attach"];
const JEMALLOC: &str = "libjemalloc.so.2";

on_every_jdk!(a_leak_through_a_jdk_class_has_the_users_line [8, 21], a_leak_through_jni_has_it_too [17, 25]);

fn a_leak_through_a_jdk_class_has_the_users_line(version: u32) {
    check(
        &mut leaking(version, &[], ["deflater", "leaky"]),
        "Leaks.deflater",
        "java.util.zip.Deflater.init",
        "deflateInit2_",
    );
}

fn a_leak_through_jni_has_it_too(version: u32) {
    check(&mut leaking(version, &[], ["jni", "leaky"]), "Leaks.jni", "Leaks.decode", "decode_frame");
}

#[test]
#[ignore = "needs root"]
fn and_so_it_has_with_jemalloc() {
    check(
        leaking(21, &[], ["jni", "leaky"]).env("LD_PRELOAD", JEMALLOC),
        "Leaks.jni",
        "Leaks.decode",
        "decode_frame",
    );
}

#[test]
#[ignore = "needs root"]
fn direct_buffers_that_are_kept_are_a_leak_of_their_own() {
    let (recording, own) = record(&mut leaking(17, &[], ["direct", "leaky"]), &FLAGS);
    let report = recording.report();
    let [leak] = leaks(&report)[..] else { panic!("{}", recording.text(&[])) };
    assert_eq!(
        [&leak["subject"], &leak["place"]],
        ["direct buffers", &format!("Leaks.direct:{}", own["line"])]
    );
}

fn check(workload: &mut Command, method: &str, call: &str, function: &str) {
    let (recording, own) = record(workload, &FLAGS);
    let (report, place, text) =
        (recording.report(), format!("{method}:{}", own["line"]), recording.text(&[]));
    let first = &report["native_memory"][0];
    assert_eq!([&first["place"], &first["call"]], [&*place, call], "{text}");
    assert_near(number(&first["unfreed_bytes"]), figure(&own, "kept"), 25.0, &text);
    let stack = list(&first["stack"]);
    assert!(
        stack[0].as_str().unwrap().starts_with("Leaks.main:")
            && first["stack"].to_string().contains(function),
        "{stack:?}"
    );
    assert!(number(&report["native_memory"][1]["unfreed_bytes"]) < figure(&own, "kept") / 4, "{text}");
    let [leak] = leaks(&report)[..] else { panic!("{text}") };
    assert_eq!([&leak["subject"], &leak["place"]], ["native memory", &*place]);
    assert_eq!(report["jvms"][0]["attached"], false);
}

#[test]
#[ignore = "needs root"]
fn the_same_programs_without_their_leaks_raise_nothing() {
    for way in ["deflater", "jni"] {
        let (recording, _) = record(&mut leaking(17, &[], [way, "tidy"]), &FLAGS);
        let (report, text) = (recording.report(), recording.text(&[]));
        let sum = |key: &str| list(&report["native_memory"]).iter().map(|it| number(&it[key])).sum::<u64>();
        assert!(
            leaks(&report).is_empty() && sum("unfreed_bytes") < 4_000_000 && sum("bytes") > 200_000_000,
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_flood_of_calls_is_watched_in_windows_and_its_leak_is_still_first() {
    let (recording, own) = record(&mut leaking(17, &[], ["flood", "leaky"]), &FLAGS);
    let (report, text) = (recording.report(), recording.text(&[]));
    assert!(report["warnings"].to_string().contains("short windows"), "{text}");
    let first = list(&report["native_memory"]).iter().find(|it| !it["place"].is_null()).unwrap();
    assert_eq!(first["place"], format!("Leaks.jni:{}", own["line"]), "{text}");
}

#[test]
#[ignore = "needs root"]
fn each_way_to_allocate_is_followed_once_in_a_program_that_is_no_jvm() {
    for library in ["", JEMALLOC] {
        let (recording, own) =
            record(Command::new(jdk::built().join("leaky")).env("LD_PRELOAD", library), &["--native-memory"]);
        let stacks = recording.stacks(&["--native-memory"]);
        let unfreed = |function: &str| {
            stacks.iter().filter(|(stack, _)| stack.iter().any(|it| it == function)).map(|it| it.1).sum()
        };
        for way in ["malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "mmap", "large_malloc"]
        {
            let kept = figure(&own, if way == "large_malloc" { "large" } else { "each" });
            assert_near(unfreed(&format!("by_{way}")), kept, 25.0, &format!("{way} {library}"));
        }
        assert_eq!(unfreed("map_a_file"), 0);
        assert!(stacks.iter().all(|(stack, _)| stack[0] == "_start"), "{stacks:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn ctrl_z_does_not_leave_the_probes_in_with_nobody_to_take_them_off() {
    let (workload, recording) =
        (Program::ready(&mut Command::new(jdk::built().join("leaky"))), Recording::new());
    let recorder = recording.start(workload.pid(), &["--native-memory"]);
    // A stopped process would not end at the signal that follows.
    recorder.signal(Signal::TSTP);
    std::thread::sleep(Duration::from_millis(200));
    Recording::stop(recorder);
}
