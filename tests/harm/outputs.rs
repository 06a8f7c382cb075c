//! No recording is lost to another run.

use std::collections::BTreeSet;
use std::process::Command;

use crate::errors::assert_fails;
use crate::support::program::Program;
use crate::support::recording::{Recording, number};
use crate::support::{fjbpf, jdk};

#[test]
#[ignore = "needs root"]
fn runs_that_overlap_each_keep_their_recording_and_the_one_before_them() {
    let recording = Recording::new();
    let targets = [(); 4].map(|()| Program::ready(Command::new("sh").args(["-c", "echo ready; read line"])));
    Recording::stop(recording.start(targets[0].pid(), &[]));
    let start =
        |target: &Program| Program::start(&mut recording.command(&["--pid", &target.pid().to_string()]));
    let mut recorders: Vec<_> = targets[1..].iter().map(start).collect();
    recorders.iter_mut().for_each(|recorder| drop(recorder.until("fjbpf: recording to")));

    let old = recording.path.with_added_extension("old");
    let export = &mut fjbpf(&[
        "export",
        "-f",
        "folded",
        "-o",
        recording.path.to_str().unwrap(),
        old.to_str().unwrap(),
    ]);
    assert_fails(export, 1, "another fjbpf is recording", "choose another file");

    let pid_in = |path: &str| {
        let report: serde_json::Value =
            serde_json::from_str(&jdk::succeed(&mut fjbpf(&["report", "--json", path]))).unwrap();
        assert_eq!(report["truncated"], false);
        number(&report["processes"][0]["pid"]) as u32
    };
    let mut paths = vec![old.to_str().unwrap().to_owned()];
    for recorder in recorders {
        let said = recorder.output.last().unwrap().strip_prefix("fjbpf: recording to ").unwrap();
        paths.push(said.split([';', ' ']).next().unwrap().to_owned());
        Recording::stop(recorder);
    }
    assert_eq!(
        paths.iter().map(|path| pid_in(path)).collect::<Vec<_>>(),
        targets.each_ref().map(Program::pid)
    );
    assert_eq!(paths.iter().collect::<BTreeSet<_>>().len(), 4);
}
