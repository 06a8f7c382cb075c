//! JVMs in other namespaces and of other users.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::program::Program;
use crate::support::recording::{Recording, assert_rooted, list, number};
use crate::support::sandbox::NOBODY_ID;
use crate::support::{jdk, on_every_jdk, sandbox};
use crate::tasks::assert_counts;

on_every_jdk! {
    a_jvm_in_its_own_namespaces_as_another_user_is_counted [11, 21],
}

fn check(version: u32, wrapper: &str) {
    let java = sandbox::words(&jdk::java(version, &["Counting", "late"]));
    let as_nobody = sandbox::as_nobody();
    let mut workload = Program::ready(&mut sandbox::shell(&format!("{as_nobody} {wrapper} {java}; exit")));
    let pid = sandbox::innermost(workload.pid());
    let (recording, counted) = Recording::of_step(&mut workload, pid);
    let report = recording.report();
    assert_counts(&report, &counted, wrapper);
    assert_rooted(&report, 99.0, wrapper);
    assert_eq!(
        (&report["processes"][0]["pid"], &report["processes"][0]["name"]),
        (&pid.into(), &"Counting".into())
    );
    let threads =
        std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|entry| entry.unwrap().file_name());
    let threads: BTreeSet<u64> = threads.map(|tid| tid.to_str().unwrap().parse().unwrap()).collect();
    assert!(
        list(&report["pools"])
            .iter()
            .flat_map(|pool| list(&pool["workers"]))
            .all(|it| threads.contains(&number(&it["tid"])))
    );
    let left = std::fs::read_dir(format!("/proc/{pid}/root/tmp"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(left.filter(|name| name.contains("agent") || name.contains("attach")).count(), 0);
    workload.finish_unharmed();
}

fn a_jvm_in_its_own_namespaces_as_another_user_is_counted(version: u32) {
    check(version, "");
}

#[test]
#[ignore = "needs root"]
fn so_is_one_that_is_root_in_a_user_namespace() {
    check(21, "unshare --map-root-user --pid --fork --mount-proc");
}

#[test]
#[ignore = "needs root"]
fn under_sudo_the_command_and_the_recording_belong_to_the_caller() {
    let recording = Recording::new();
    let record = sandbox::words(
        &recording.launching(&[], Command::new("sh").args(["-c", "id -u; id -G; exec \"$@\"", "sh"])),
    );
    let java = sandbox::words(&jdk::java(17, &["Streams", "0.3"]));
    let printed = jdk::succeed(&mut sandbox::shell(&format!(
        "SUDO_UID={NOBODY_ID} SUDO_GID={NOBODY_ID} {record} {java}"
    )));
    assert_eq!(printed, format!("{NOBODY_ID}\n{NOBODY_ID}\n"));
    let file = recording.path.metadata().unwrap();
    assert_eq!((file.uid(), file.mode() & 0o777), (NOBODY_ID, 0o600));
    assert_eq!(recording.report()["jvms"][0]["attached"], true);
}
