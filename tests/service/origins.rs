//! `--origins` puts the stack that submitted a task under the task's own, whichever way it was handed on.

use crate::support::recording::{Recording, Way};
use crate::support::{fjbpf, jdk, on_every_jdk};

const SUBMITTED: &str = "[submitted]";
const WAYS: [&str; 15] = [
    "Fork",
    "Stream",
    "Execute",
    "Callable",
    "Schedule",
    "Supply",
    "AsyncStage",
    "SyncStage",
    "Relay",
    "Flood",
    "PoolFlood",
    "Left",
    "Right",
    "Nap",
    "Virtual",
];

fn each_way_names_its_submitter(version: u32) {
    let way = [Way::Launched, Way::Late][usize::from(matches!(version, 11 | 21))];
    for way in if crate::support::is_thorough() { vec![Way::Launched, Way::Late] } else { vec![way] } {
        check(version, way);
    }
}

fn check(version: u32, way: Way) {
    let (recording, _) =
        Recording::of_workload_with(way, &["--origins"], jdk::java(version, &["-Xverify:all", "Handoffs"]));
    let [stacks, sleeps] =
        [&["--origins"][..], &["--origins", "--off-cpu"]].map(|flags| recording.stacks(flags));
    for name in WAYS.into_iter().filter(|name| *name != "Virtual" || version >= 21) {
        let (submit, work) = (format!("Handoffs.submit{name}"), format!("Handoffs.work{name}"));
        let (mut right, mut all, mut wrong) = (0, 0, None);
        for (stack, samples) in
            if name == "Nap" { &sleeps } else { &stacks }.iter().filter(|(stack, _)| stack.contains(&work))
        {
            let mut links = stack.split(|frame| frame == SUBMITTED);
            let (first, own) = (links.next().unwrap(), links.next_back());
            // The main thread runs a part of its own stream.
            if own.is_none() && first.contains(&submit) {
                continue;
            }
            let has_others =
                stack.iter().any(|frame| frame.starts_with("Handoffs.submit") && *frame != submit);
            let has_relay =
                name != "Relay" || links.any(|link| link.iter().any(|frame| frame == "Handoffs.relay"));
            let is_right = first[0] == "Handoffs.main" && first.contains(&submit) && !has_others && has_relay;
            all += samples;
            if is_right { right += samples } else { wrong = Some(stack) }
        }
        println!("JDK {version}, {way:?}, {name}: {right} of {all} name their submitter");
        assert!(
            all >= 50 && 100 * right >= 95 * all,
            "JDK {version}, {way:?}, {name}: {right} of {all}; {wrong:#?}"
        );
    }

    // The flag changes no sample's weight, and lets a filter see the submitter.
    let (plain, total) =
        (recording.stacks(&[]), |stacks: &[(Vec<String>, u64)]| stacks.iter().map(|it| it.1).sum::<u64>());
    assert!(
        total(&plain) == total(&stacks)
            && plain.iter().all(|(stack, _)| !stack.iter().any(|it| it == SUBMITTED))
    );
    assert!(
        recording.share(&["--origins", "--include", "Handoffs.submitExecute"], "Stage.burn", "workExecute")
            > 0.95
    );
}

on_every_jdk!(each_way_names_its_submitter[11, 25]);

#[test]
fn a_recording_without_them_says_how_to_get_them() {
    let output = fjbpf(&["report", "--origins"])
        .arg(jdk::tests_dir().join("recordings/format-1.data"))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("record again with --origins")
    );
}
