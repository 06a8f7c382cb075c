//! Does things with the page in Chromium. What it then shows must be what `report` gives for the same flags.

use std::fs;

use fjbpf_model::text::duration;
use fjbpf_model::units::Nanos;
use serde_json::{Value, json};

use crate::exports::{assert_says, export, report, sum, text};
use crate::support::jdk;
use crate::support::program::Program;
use crate::support::readers::read;
use crate::support::recording::{Recording, list, number};

const TOTAL: &str = "text | #stacks .total";
const SELECTED: &str = "text | #flame .selected";

/// `tests/readers/page.js` has the steps.
pub fn drive<const N: usize>(recording: &Recording, flags: &[&str], steps: &[&str]) -> [Value; N] {
    let seen = read("page.js", &export(recording, "html", flags), steps)["seen"].take();
    list(&seen).to_vec().try_into().unwrap()
}

fn saved(incident: &str) -> Recording {
    let recording = Recording::new();
    fs::copy(jdk::tests_dir().join(format!("incidents/saved/{incident}.sick.data")), &recording.path)
        .unwrap();
    recording
}

/// All the time of the stacks that these flags keep, as the page prints a time.
fn total(recording: &Recording, flags: &[&str]) -> String {
    format!("{},", duration(Nanos(sum(list(&report(recording, flags)["methods"]), "/self_ns"))))
}

#[track_caller]
fn assert_starts(seen: &Value, start: &str) {
    assert!(text(seen).starts_with(start), "{seen} does not start with {start}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_finding_leads_to_its_line_and_a_link_a_reload_and_back_keep_the_view() {
    let recording = saved("callUnderLock");
    let whole = recording.report();
    let place = text(&whole["findings"][0]["place"]);
    let [first, is_seen, at_line, line, frames, address, reloaded, back, before, hottest] = drive(
        &recording,
        &[],
        &[
            "text | section h2",
            "click | #findings h3 a",
            "seen | #stacks .total",
            TOTAL,
            "text | #stacks tbody th",
            "texts | #stacks details[open] .users",
            "address",
            "reload",
            TOTAL,
            "back",
            "address",
            TOTAL,
            "text | #hot-spots tbody tr",
        ],
    );
    assert!(first == "Findings" && is_seen == true && line == place && frames[0] == place, "{line} {frames}");
    assert_starts(&at_line, &total(&recording, &["--wall", "--include", place.split(':').next().unwrap()]));
    assert!(reloaded == at_line && back == "");
    // The fault is a wait, so the page opens on the wall clock.
    assert_starts(&before, &total(&recording, &["--wall"]));
    assert_says(&hottest, &["Incidents.lambda$callUnderLock"]);
    let [by_link, is_seen] =
        drive(&recording, &[], &[&format!("open |  | {}", text(&address)), TOTAL, "seen | #stacks .total"]);
    assert!(by_link == at_line && is_seen == true, "{by_link}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_wait_a_lock_an_executor_and_a_method_each_lead_to_their_stacks() {
    let recording = saved("callUnderLock");
    let whole = recording.report();
    let (wait, lock) =
        (list(&whole["blocking"]).iter().find(|it| it["idle"] == false).unwrap(), &whole["locks"][0]);
    let [blocked, holder, lines] = drive(
        &recording,
        &[],
        &[
            "click | #blocked tbody a",
            TOTAL,
            "click | #locks summary",
            "texts | #locks details[open] .users",
            "click | #locks details[open] .users a",
            "click | #hot-spots tbody a",
            "texts | #stacks thead th",
        ],
    );
    assert_starts(&blocked, &duration(Nanos(number(&wait["time_ns"]))));
    assert_eq!(holder[0], lock["holders"][0]["place"]);
    assert!(text(&lines[0]).contains("LINE"), "{lines}");

    let recording = saved("smallExecutor");
    let workers = format!("{}**", text(&recording.report()["executors"][0]["name"]));
    let [in_executor] = drive(&recording, &[], &["click | #executors tbody a", TOTAL]);
    assert_starts(&in_executor, &total(&recording, &["--wall", "--thread", &workers]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_measure_a_thread_group_and_a_time_narrow_it_in_the_runs_own_times() {
    let recording = saved("smallExecutor");
    let [from, off_cpu, of_group, in_time, blocked, idle, marked, dragged] = drive(
        &recording,
        &["--from", "1s"],
        &[
            "open |  | #stacks&to=1.5",
            "text | #stacks .note",
            "click | text=Show all",
            "click | .switch >> text=Blocked",
            TOTAL,
            "choose | [aria-label='Thread group'] | client-*",
            TOTAL,
            "type | .time >> nth=0 | 1200ms",
            "type | .time >> nth=1 | 2",
            "press | .time >> nth=1 | Enter",
            TOTAL,
            "texts | #blocked tbody td",
            "click | #stacks >> text=idle waits",
            TOTAL,
            "text | #findings .whole",
            "drag | #stacks canvas | 0.25 0.5",
            "value | .time",
        ],
    );
    assert_says(&from, &["From 1 s to 1.5 s"]);
    assert_starts(&off_cpu, &total(&recording, &["--off-cpu", "--from=1s"]));
    assert_starts(&of_group, &total(&recording, &["--off-cpu", "--from=1s", "--thread=client-*"]));
    let flags = ["--off-cpu", "--from=1.2s", "--to=2s", "--thread=client-*"];
    assert_starts(&in_time, &total(&recording, &flags));
    assert_eq!(blocked[0], duration(Nanos(number(&report(&recording, &flags)["blocking"][0]["time_ns"]))));
    assert_starts(&idle, &total(&recording, &[&flags[..], &["--idle"]].concat()));
    assert_says(&marked, &["whole run"]);
    let quarter = 1.0 + (number(&recording.report()["duration_ns"]) as f64 / 1e9 - 1.0) / 4.0;
    assert!(
        (text(&dragged).trim_end_matches(" s").parse::<f64>().unwrap() - quarter).abs() < 0.02,
        "{dragged}"
    );
}

#[test]
#[ignore = "needs root"]
fn one_choice_of_a_process_narrows_every_section() {
    let jvms = ["lockOrder", "smallExecutor"]
        .map(|it| Program::ready(&mut jdk::java(21, &["Incidents", it, "sick", "1"])));
    let [stuck, other] = jvms.each_ref().map(|jvm| jvm.pid().to_string());
    let recording = Recording::of_pid(jvms[0].pid(), "2600ms", &["--pid", &other]);
    let choose = format!("choose | [aria-label=Process] | {other}");
    let [both, narrowed, wall] =
        drive(&recording, &["--wall"], &["text | main", &choose, "text | main", TOTAL]);
    assert_says(&both, &[&format!("In pid {stuck} "), "Incidents.transfer", "pool-1-thread"]);
    assert!(
        !text(&narrowed).contains("Incidents.transfer") && !text(&narrowed).contains(&format!("pid {stuck}"))
    );
    assert_says(&narrowed, &["pool-1-thread"]);
    assert_starts(&wall, &total(&recording, &["--wall", "--pid", &other]));
}

#[test]
#[ignore = "needs root"]
fn the_flame_graph_works_by_keyboard_and_each_match_comes_into_view() {
    let workload = Program::ready(&mut jdk::java(21, &["Embrace"]));
    let recording = Recording::of_pid(workload.pid(), "1s", &[]);
    let burning = total(&recording, &["--include", "Stage.burn"]);
    let [root, callee, zoomed, kept, unzoomed, matched, lit, deep, second, at_top, glob, inside_dots] = drive(
        &recording,
        &[],
        &[
            SELECTED,
            "press | .flame | ArrowDown",
            "press | .flame | ArrowDown",
            SELECTED,
            "press | .flame | Enter",
            "address",
            "reload",
            SELECTED,
            "press | .flame | Escape",
            SELECTED,
            "click | text=by line",
            "type | [aria-label='Search frames'] |  stage/BURN ",
            "text | #flame .matched",
            "painted | flame | match",
            "scrolled | .flame",
            "press | [aria-label='Search frames'] | Enter",
            SELECTED,
            "click | text=Reset zoom",
            "scrolled | .flame",
            "type | [aria-label='Search frames'] | *.burn",
            "text | #flame .matched",
            "type | [aria-label='Search frames'] | *burn",
            "text | #flame .matched",
        ],
    );
    assert_starts(&root, &format!("all: {}", total(&recording, &[])));
    assert_starts(&callee, "java.lang.Thread.run");
    assert!(
        text(&zoomed).contains("zoom=") && kept == callee && unzoomed == root,
        "{zoomed} {kept} {unzoomed}"
    );
    [matched, glob].iter().for_each(|it| assert_starts(it, &format!("Matched {burning}")));
    // Each match is at the end of a path of its own, sixty frames down.
    assert!(number(&lit) > 100 && number(&deep) > 0 && at_top == 0, "{lit} {deep} {at_top}");
    assert_starts(&second, "Stage.burn");
    assert_eq!(inside_dots, "No frame matches");
}

#[test]
#[ignore = "needs Chromium"]
fn every_column_sorts_and_at_a_phones_width_a_name_stays_with_its_figures() {
    let recording = saved("smallExecutor");
    let names = "texts | #threads tbody th";
    let [at_first, by_name, marked, reversed, filtered, overflow, menu, name, last_figure, cut_off] = drive(
        &recording,
        &[],
        &[
            "sorted | #threads [aria-sort]",
            "click | #threads thead button",
            names,
            "sorted | #threads [aria-sort]",
            "click | #threads thead button",
            "reload",
            "sorted | #threads [aria-sort]",
            "type | #threads input | CLIENT ",
            names,
            "phone",
            "overflow",
            "click | nav summary",
            "seen | nav a >> nth=-1",
            "click | nav >> text=Blocked",
            "swipe | #blocked .wide",
            "seen | #blocked tbody th",
            "seen | #blocked tbody td:last-child",
            "press | .flame | ArrowDown",
            "overflow | #flame .selected",
        ],
    );
    let mut expected: Vec<_> = list(&by_name).iter().map(text).collect();
    expected.sort_by_key(|name| name.to_lowercase());
    assert!(expected.len() > 3 && by_name == json!(expected), "{by_name}");
    assert_eq!(
        [at_first, marked, reversed],
        ["CPU descending", "GROUP ascending", "GROUP descending"].map(|it| json!([it]))
    );
    assert_eq!(filtered, json!(["client-*"]));
    assert_eq!(json!([overflow, menu, name, last_figure, cut_off]), json!([0, true, true, true, 0]));
}
