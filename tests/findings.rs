//! Each kind of finding is raised by a sick workload, and not by its healthy twin.

use serde_json::Value;

use crate::support::jdk;
use crate::support::recording::{Recording, Way, list};

fn findings(version: u32, flags: &[&str], words: &[&str], kind: &str) -> (Vec<Value>, Recording) {
    let (recording, _) = Recording::of_workload_with(Way::Late, flags, jdk::java(version, words));
    let all = recording.report()["findings"].take();
    println!("{words:?} {flags:?}: {all:#}");
    (list(&all).iter().filter(|finding| finding["kind"] == kind).cloned().collect(), recording)
}

/// The finding must name `subject`, and hold `words` in its evidence or its advice.
fn check(kind: &str, version: u32, flags: &[&str], subject: &str, words: &str) {
    let run = |health| findings(version, flags, &["-Xmx160m", "Ailments", kind, health], kind);
    let (sick, recording) = run("sick");
    let finding = sick.iter().find(|it| it["subject"].as_str().unwrap().starts_with(subject));
    let finding =
        finding.unwrap_or_else(|| panic!("no {kind} of {subject}: {sick:?}\n{}", recording.text(&[])));
    assert!(format!("{} {}", finding["evidence"], finding["advice"]).contains(words), "{finding}");
    assert!(recording.text(&[]).lines().any(|line| line.contains(kind) && line.contains(subject)));
    let (same_kind, healthy) = run("healthy");
    assert_eq!(same_kind, [] as [Value; 0]);
    // Nor does it have any other finding, but for that which a machine that is busy with other work rightly gives.
    let all = &healthy.report()["findings"];
    assert!(list(all).iter().all(|finding| finding["kind"] == "oversubscribed"), "{all:#}");
}

macro_rules! twins {
    ($($name:ident: $kind:literal, $jdk:literal, $flags:expr, $subject:literal, $words:literal;)*) => {$(
        #[test]
        #[ignore = "needs root"]
        fn $name() {
            check($kind, $jdk, &$flags, $subject, $words);
        }
    )*};
}

twins! {
    too_fine: "too_fine", 25, [], "Ailments$Range", "Raise the cut-off about";
    too_fine_without_the_agent: "too_fine", 17, ["--no-attach"], "Ailments$Range", "Raise the cut-off";
    imbalance: "imbalance", 17, [], "Ailments$Range", "times as fast";
    imbalance_with_sizes: "imbalance", 25, ["--exact"], "Ailments$Range", "Its longest task took 7";
    low_parallelism: "low_parallelism", 21, [], "Ailments.lambda$lowParallelism", "1.0 of 2 workers";
    low_parallelism_by_span: "low_parallelism", 11, ["--exact"], "Ailments.lambda$lowParallelism", "must run in order";
    blocking: "blocking", 8, [], "Ailments$Range", "of it at Ailments.lambda$blocking";
    compensation: "compensation", 17, [], "Ailments.awaitReply:", "spare threads";
    churn: "churn", 21, [], "Ailments.lambda$churn", "for each task";
    oversubscribed: "oversubscribed", 11, [], "Ailments$Range", "Lower the parallelism";
    starved_submissions: "starved_submissions", 25, [], "Ailments$Range", "a pool of their own";
    gc_bound: "gc_bound", 17, [], "Ailments$Range", "GC pauses took";
}

#[test]
#[ignore = "needs root"]
fn pinned() {
    let in_monitor = |version| {
        let (found, _) = findings(version, &[], &["Pinning"], "pinned");
        found.iter().any(|it| it["subject"].as_str().unwrap().starts_with("Pinning.guarded:"))
    };
    assert_eq!([21, 25].map(in_monitor), [true, false]);
}
