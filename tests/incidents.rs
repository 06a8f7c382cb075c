//! A sick program has its true cause as its first finding, and its healthy twin has none. Each was under way, or hung, before fjbpf started.

use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::incident::{self, Incident};
use crate::support::program::Program;
use crate::support::recording::{Recording, list};
use crate::support::{compiled, fjbpf, jdk};

/// At the default rate.
fn record(it: &Incident, health: &str, size: &str) -> Recording {
    record_for("2600ms", it, health, size)
}

fn record_for(time: &str, it: &Incident, health: &str, size: &str) -> Recording {
    let recording = Recording::new();
    let classes = it.report.is_some().then(|| compiled(it.jdk, &[&format!("incidents/{}.java", it.program)]));
    let mut words = it.flags.clone();
    match &classes {
        Some(classes) => words.extend(["-cp", classes.path().to_str().unwrap()]),
        None => words.push("Incidents"),
    }
    let workload = Program::ready(jdk::java(it.jdk, &words).args([it.program, health, size]));
    jdk::succeed(
        fjbpf(&["record", "-d", time, "--pid", &workload.pid().to_string(), "-o"]).arg(&recording.path),
    );
    recording
}

/// What is wrong with the findings, if anything is.
fn mistake(it: &Incident, health: &str, size: &str) -> Option<String> {
    let recording = record(it, health, size);
    let findings = recording.report()["findings"].take();
    let found: Vec<_> =
        list(&findings).iter().map(|it| (it["kind"].as_str().unwrap(), it["place"].as_str())).collect();
    println!("{} {health} {size}: {found:?}", it.program);
    (!it.is_answered_by(health, &found))
        .then(|| format!("{} {health} {size}: {}", it.program, recording.text(&[])))
}

fn named(program: &str) -> Incident {
    incident::all().find(|it| it.program == program).unwrap()
}

/// Between them, these use each source of evidence. The rules' own tests have all the others, from saved recordings.
macro_rules! sick {
    ($($name:ident: $program:literal,)*) => {$(
        #[test]
        #[ignore = "needs root"]
        fn $name() {
            if let Some(mistake) = mistake(&named($program), "sick", "1") {
                panic!("{mistake}");
            }
        }
    )*};
}

sick! {
    a_stream_in_an_initialiser_is_stuck: "streamInInitialiser",
    a_lock_that_was_never_given_back_is_stuck: "lostLock",
    an_endless_loop_is_stuck: "endlessLoop",
    a_pool_whose_workers_await_a_queued_task_is_stuck: "queuedOpener",
    a_child_whose_output_is_not_read_is_stuck: "unreadOutput",
    a_loop_round_closed_sockets_is_stuck: "closedPeers",
    a_second_connection_asked_for_within_the_first_is_stuck: "TokenStore",
    permits_that_are_handed_on_are_exhausted: "fewPermits",
    pools_that_are_left_behind_are_leaked: "leakedPools",
    a_call_of_system_gc_is_blamed: "collectsOften",
    a_loop_that_delays_safepoints_is_blamed: "longLoop",
}

#[test]
#[ignore = "needs root"]
fn a_deadlock_is_told_with_both_sides_and_fails_the_report_that_is_asked_to() {
    let recording = record(&named("lockOrder"), "sick", "1");
    let finding = recording.report()["findings"][0].take();
    let evidence = finding["evidence"].as_str().unwrap();
    for (waiter, holder) in [(0, 1), (1, 0)] {
        let told = evidence
            .split(". ")
            .find(|it| it.starts_with(&format!("client-{waiter} waits at Incidents.transfer:")));
        assert!(
            told.is_some_and(|it| it.contains(&format!("Incidents$Account that client-{holder} holds"))),
            "{evidence}"
        );
    }
    assert_eq!(finding["process"], "Incidents");
    let status =
        |kinds| fjbpf(&["report", "--fail-on", kinds]).arg(&recording.path).output().unwrap().status.code();
    assert_eq!(["any", "gc_bound, Stuck", "gc-bound", "deadlock"].map(status), [1, 1, 0, 2].map(Some));
}

#[test]
#[ignore = "needs root"]
fn a_blocked_event_loop_is_told_with_its_caller_and_its_longest_wait() {
    let finding = record(&named("Gateway"), "sick", "1").report()["findings"][0].take();
    let evidence = finding["evidence"].as_str().unwrap();
    assert!(
        evidence.contains(", called from Gateway$EventLoop.logRequest:") && evidence.contains(", and up to "),
        "{finding}"
    );
}

#[test]
#[ignore = "needs root"]
fn the_half_of_the_tasks_that_throws_into_unread_futures_is_counted() {
    // A third of the exceptions only wrap others, and it takes some hundreds of stacks to tell that share.
    let report = record_for("10s", &named("unreadFutures"), "sick", "2").report();
    let finding = &report["findings"][0];
    assert!(
        finding["kind"] == "failures" && finding["subject"] == "java.lang.NumberFormatException",
        "{finding}"
    );
    assert!((0.4..0.6).contains(&finding["weight"].as_f64().unwrap()), "{finding}");
}

#[test]
#[ignore = "needs root"]
fn thread_dumps_from_outside_are_not_blamed_on_the_programs_own_monitor() {
    let words = ["-XX:-DisplayVMOutput", "Incidents", "pollsThreads", "healthy", "1"];
    let (workload, recording) = (Program::ready(&mut jdk::java(25, &words)), Recording::new());
    let recorder = recording.start(workload.pid(), &[]);
    for _ in 0..80 {
        workload.signal(Signal::QUIT);
        std::thread::sleep(Duration::from_millis(25));
    }
    Recording::stop(recorder);
    let finding = recording.report()["findings"][0].take();
    assert!(finding["subject"] == "PrintThreads" && finding["place"].is_null(), "{finding}");
}

mod thorough {
    use super::*;

    /// The line to change is where its executor is made, which is long past when fjbpf starts. So only the kind is checked.
    const PLACE_IS_MISSED: &str = "TaintAnalysis";

    fn check_all(size: &str) {
        let within_reach = |it: Incident| {
            if it.program == PLACE_IS_MISSED { Incident { blame: Vec::new(), ..it } } else { it }
        };
        let twins = incident::all()
            .map(within_reach)
            .flat_map(|it| ["sick", "healthy"].map(|health| mistake(&it, health, size)));
        let mistakes: Vec<_> = twins.flatten().collect();
        assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
    }

    #[test]
    #[ignore = "needs root"]
    fn every_pair_of_twins_at_three_sizes() {
        ["1", "2", "4"].into_iter().for_each(check_all);
    }

    #[test]
    #[ignore = "needs root"]
    fn every_pair_of_twins_beside_a_busy_loop() {
        let _busy = Program::start(Command::new("sh").args(["-c", "while :; do :; done"]));
        check_all("1");
    }
}

/// For `cargo xtask save-incidents`.
#[test]
#[ignore = "rewrites the saved recordings"]
fn save_recordings() {
    for it in incident::all() {
        for health in ["sick", "healthy"] {
            let saved = jdk::tests_dir().join(format!("incidents/saved/{}.{health}.data", it.program));
            if it.report.is_none() && (health == "sick" || !it.kinds.is_empty()) {
                std::fs::copy(&record(&it, health, "1").path, saved).unwrap();
            }
        }
    }
}
