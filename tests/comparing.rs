//! `diff`, against programs whose changes are known.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::errors::assert_fails;
use crate::reading::{parse_xml, phases, status_and_message};
use crate::support::recording::{Recording, Way, assert_near, figure, list, number, row};
use crate::support::{fjbpf, jdk};

fn diff(before: &Path, after: &Path, flags: &[&str]) -> Command {
    let mut command = fjbpf(&["diff"]);
    command.arg(before).arg(after).args(flags);
    command
}

fn changes(before: &Path, after: &Path, flags: &[&str]) -> Value {
    serde_json::from_str(&jdk::succeed(diff(before, after, flags).arg("--json"))).unwrap()
}

fn twins(incident: &str) -> [PathBuf; 2] {
    ["healthy", "sick"]
        .map(|health| jdk::tests_dir().join(format!("incidents/saved/{incident}.{health}.data")))
}

#[test]
#[ignore = "needs root"]
fn it_names_what_got_slower_and_can_fail_a_build() {
    let runs = [phases("400", "100"), phases("400", "700")];
    let [before, after] = runs.each_ref().map(|it| &*it.path);
    let changes = changes(before, after, &[]);
    let slower = &changes["tasks"][0];
    assert!(
        changes["whole_runs"] == true && slower["name"] == "Phases$Second" && slower["within_noise"] == false,
        "{slower}"
    );
    assert_near(
        number(&slower["after"]) - number(&slower["before"]),
        600_000_000,
        15.0,
        "the rise in a task type",
    );
    assert_eq!(row(&changes["tasks"], "name", "Phases$First")["within_noise"], true);

    let svg = after.with_extension("svg");
    let (status, message) =
        status_and_message(diff(before, after, &["--fail-above", "30", "--svg"]).arg(&svg));
    assert!(status == Some(1) && message.contains("above --fail-above"), "{message}");
    assert!(
        parse_xml(&std::fs::read_to_string(svg).unwrap())
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.contains("; +")))
    );
    let text = jdk::succeed(&mut diff(after, before, &["--fail-above", "30"]));
    let line = |task: &str| text.lines().find(|line| line.ends_with(task)).unwrap();
    assert!(line("Phases$Second").contains('%'), "{text}");
    assert!(line("Phases$First").contains("noise") && !line("Phases$First").contains('%'), "{text}");
}

#[test]
#[ignore = "needs root"]
fn for_each_execution_more_of_the_same_work_is_no_change_and_a_longer_wait_is() {
    let run = |words: [&str; 3]| {
        Recording::of_workload(Way::Launched, jdk::java(21, &[&["Errands"], &words[..]].concat()))
    };
    let [(before, few), (after, many)] = [["20", "20", "20"], ["60", "20", "40"]].map(run);
    let (before, after) = (&*before.path, &*after.path);
    assert_eq!(row(&changes(before, after, &[])["tasks"], "name", "Errands")["within_noise"], false);

    let each = changes(before, after, &["--per", "Err*"]);
    assert_eq!(each["per"], json!({"task": "Err*", "executions": [20.0, 60.0]}));
    assert_eq!(row(&each["tasks"], "name", "Errands")["within_noise"], true);
    let nap = row(&each["waits"], "name", "sleep in Errands.nap");
    assert_near(number(&nap["before"]), figure(&few, "slept"), 15.0, "the naps before");
    assert_near(3 * number(&nap["after"]), figure(&many, "slept"), 15.0, "the naps after");
    let text = jdk::succeed(&mut diff(before, after, &["--per", "Errands"]));
    assert!(
        text.starts_with("Figures are for each execution of Errands: 20 in BEFORE, and 60 in AFTER."),
        "{text}"
    );
    assert_fails(
        &mut diff(before, after, &["--per", "Errand"]),
        1,
        "matches no task type",
        "`fjbpf report` lists",
    );
}

#[test]
fn a_new_finding_comes_with_the_lock_or_the_queue_behind_it() {
    let [healthy, sick] = twins("callUnderLock");
    let worse = changes(&healthy, &sick, &[]);
    let (finding, lock) = (&worse["findings"][0], &worse["locks"][0]);
    assert!(
        finding["kind"] == "contention" && finding["before"].is_null() && finding["after"].is_f64(),
        "{finding}"
    );
    // Three of the four clients always wait.
    assert!(lock["name"].as_str().unwrap().contains("callUnderLock"), "{lock}");
    assert_near(number(&lock["after"]), 3 * 2_600_000_000, 10.0, "the waits for the lock");
    let text = jdk::succeed(&mut diff(&sick, &healthy, &[]));
    assert!(text.lines().any(|line| line.contains("gone") && line.contains("contention")), "{text}");

    let [healthy, sick] = twins("smallExecutor");
    let queue = &changes(&healthy, &sick, &[])["queues"][0];
    assert!(
        number(&queue["after"]) > 10 * number(&queue["before"]) && queue["within_noise"] == false,
        "{queue}"
    );
    // Without the agent, an executor's own count serves. Each of its tasks makes one call, however many there are.
    let each = changes(&healthy, &sick, &["--per", queue["name"].as_str().unwrap()]);
    let call = row(&each["waits"], "name", "sleep in Incidents.remoteCall");
    assert_near(number(&call["after"]), number(&call["before"]), 10.0, "the call of each task");
    assert!(list(&changes(&sick, &sick, &[])["findings"]).iter().all(|it| it["before"] == it["after"]));
}
