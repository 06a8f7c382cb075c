//! The survey of a growing heap, with no agent: against the workload's own count of what each of its fields keeps.

use serde_json::Value;

use super::{leaks, record};
use crate::support::recording::{Recording, assert_near, figure, list, number, row};
use crate::support::{collectors, jdk, on_every_jdk};

/// The workload's name for each place, and fjbpf's.
const PLACES: [(&str, &str); 10] = [
    ("DEQUE", "Keepers.DEQUE"),
    ("LINKED", "Keepers.LINKED"),
    ("BLOCKING", "Keepers.BLOCKING"),
    ("recent", "Keepers.recent"),
    ("concurrent", "Keepers.concurrent"),
    ("sorted", "Keepers.sorted"),
    ("plain", "Keepers.plain"),
    ("local", "a local variable"),
    ("OF_THREAD", "a thread's object"),
    ("nested", "Keepers.nested"),
];

/// Also returns the bytes that each place keeps.
fn keeping(version: u32, options: &[&str], places: &str, bound: &str) -> (Recording, Value, u64) {
    let words = [&["-Xmx256m", "-Xmn16m"], options, &["Keepers", places, bound]].concat();
    let (recording, own) = record(&mut jdk::java(version, &words), &["--no-attach"]);
    let report = recording.report();
    (recording, report, figure(&own, "kept"))
}

fn check_each_place(version: u32, options: &[&str], places: &[(&str, &str)]) {
    let own_names: Vec<_> = places.iter().map(|it| it.0).collect();
    let (recording, report, kept) = keeping(version, options, &own_names.join(","), "leaky");
    let what = format!("JDK {version} {options:?}: {}", recording.text(&[]));
    // Under ZGC the finding rests on the surveys alone, and five seconds give too few of so many collections. `reported` has a longer run.
    assert!(leaks(&report).len() == 1 || options.contains(&"-XX:+UseZGC"), "{what}");
    for (_, field) in places {
        let keeper = row(&report["jvms"][0]["memory"]["keepers"], "field", field);
        assert_near(number(&keeper["bytes"]), kept, 25.0, &format!("{field}, {what}"));
    }
}

on_every_jdk!(each_kind_of_collection_is_weighed_and_named [8, 21]);

fn each_kind_of_collection_is_weighed_and_named(version: u32) {
    check_each_place(version, &[], &PLACES[2..]);
}

#[test]
#[ignore = "needs root"]
fn a_leak_is_named_by_its_field_and_a_full_cache_that_evicts_is_no_leak() {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (recording, report, _) = keeping(17, &[], "DEQUE,UNCOUNTED", "leaky");
            let [leak] = leaks(&report)[..] else { panic!("{}", recording.text(&[])) };
            assert!(leak["evidence"].to_string().contains("is kept by Keepers.DEQUE."), "{leak}");
        });
        let (recording, report, _) = keeping(21, &[], "recent,UNCOUNTED", "bounded");
        let (memory, text) = (&report["jvms"][0]["memory"], recording.text(&[]));
        assert!(list(&memory["collections"]).iter().all(|it| it["collector"] == "G1 Young Generation"));
        assert!(leaks(&report).is_empty() && memory["doubtful_growth"] == "may_be_garbage", "{text}");
        assert!(text.contains("may be garbage"), "{text}");
    });
}

mod thorough {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn so_it_is_under_each_collector() {
        let usual = [
            (17, "zgc"),
            (17, "serial"),
            (21, "wide_classes"),
            (21, "generational_zgc"),
            (25, "compact_zgc"),
        ];
        for (version, collector) in usual {
            check_each_place(version, &collectors::with(collector, &[]), &PLACES[..8]);
        }
        // The harness's own way has it collect without a break, which leaves no time for a survey.
        check_each_place(17, &["-XX:+UseShenandoahGC"], &PLACES[..8]);
    }

    #[test]
    #[ignore = "needs root"]
    fn each_kind_of_collection_alone_is_a_leak_unless_it_is_bounded() {
        for (place, field) in PLACES.into_iter().chain([("UNCOUNTED", "Keepers.UNCOUNTED")]) {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let (recording, report, _) = keeping(21, &[], place, "bounded");
                    assert!(leaks(&report).is_empty(), "{place}: {}", recording.text(&[]));
                });
                let (recording, report, _) = keeping(21, &[], place, "leaky");
                let [leak] = leaks(&report)[..] else { panic!("{place}: {}", recording.text(&[])) };
                assert!(leak["evidence"].to_string().contains(&format!("is kept by {field}")), "{leak}");
            });
        }
    }
}
