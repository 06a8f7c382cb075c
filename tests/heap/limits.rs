//! What the heap reader never records, and what it says where it cannot read.

use std::fs::File;

use fjbpf_model::event::Event;

use super::{method, observe, virtual_waits};
use crate::support::jdk;
use crate::support::program::Program;
use crate::support::recording::{Recording, list, number, row};
use crate::support::sandbox::{NOBODY, path, setpriv, shell, started, words};

#[test]
#[ignore = "needs root"]
fn no_value_of_a_users_field_is_recorded() {
    let mut workload = Program::start(&mut jdk::java(25, &["Parked"]));
    let secret = workload.until("ready")["secret"].clone();
    let recording = observe(&workload, "1");
    let (mut events, mut waits) = (String::new(), 0);
    let note = |event: Event| {
        waits += u32::from(matches!(event, Event::VirtualWait(_)));
        events += &format!("{event:?}\n");
    };
    fjbpf_model::recording::read(File::open(&recording.path).unwrap(), note).unwrap();
    // The objects that hold it have been read.
    assert!(waits > 0 && events.contains("keeper of the secret") && events.contains("Parked.lock"));
    assert!(secret.starts_with("swordfish") && !events.contains("swordfish"));
    assert!(!events.contains(&0x5ec2e75ec2e7_u64.to_string()));
}

#[test]
#[ignore = "needs root"]
fn an_unknown_layout_gives_missing_figures_with_the_reason_and_the_rest_works() {
    let workload = Program::ready(&mut jdk::java(25, &[&jdk::hostile("fields"), "Crowded"]));
    let report = observe(&workload, "1").report();
    let warnings = report["warnings"].to_string();
    for part in [
        "has a heap that fjbpf cannot read",
        "no field InstanceKlass::_fieldinfo_stream",
        "waits of virtual threads are missing",
    ] {
        assert!(warnings.contains(part), "{part}: {warnings}");
    }
    assert_eq!(virtual_waits(&report).count(), 0);
    let doctor = crate::support::fjbpf(&["doctor", "--pid", &workload.pid().to_string()]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&doctor.stdout).contains("no field InstanceKlass::_fieldinfo_stream"),
        "{doctor:?}"
    );
    let pool = row(&report["pools"], "name", "ForkJoinPool-1");
    assert!([&pool["parallelism"], &pool["queues"], &pool["takes"]].iter().all(|it| it.is_null()), "{pool}");
    assert!(number(&pool["workers"][0]["on_cpu_ns"]) > 0);
    assert!(number(&row(&report["methods"], "name", "Stage.burn")["total_ns"]) > 0);
}

#[test]
#[ignore = "needs root"]
fn threads_that_the_jdk_does_not_track_are_said_to_be_missing() {
    let workload = Program::ready(&mut jdk::java(21, &["-Djdk.trackAllThreads=false", "Parked"]));
    let report = observe(&workload, "1").report();
    assert!(report["warnings"].to_string().contains("jdk.trackAllThreads=false"), "{}", report["warnings"]);
    let mut found: Vec<_> = virtual_waits(&report).map(method).collect();
    found.sort_unstable();
    assert_eq!(found, ["Parked.condition", "Parked.future", "Parked.lock", "Parked.queue", "Parked.sleep"]);
}

#[test]
#[ignore = "needs root"]
fn with_no_rights_the_waits_of_ones_own_virtual_threads_are_there() {
    let recording = Recording::new();
    let jvm = started(&setpriv(&NOBODY, &jdk::java(21, &["Crowded"])));
    let record = crate::support::fjbpf(&["record", "-d", "1", "-o", "/tmp/run.data", "--pid", "Crowded"]);
    jdk::succeed(&mut shell(&format!(
        "{jvm}\n{}; cp /tmp/run.data {}",
        words(&setpriv(&NOBODY, &record)),
        path(&recording.path)
    )));
    let report = recording.report();
    assert!(report["ebpf"] == false && list(&report["blocking"]).iter().all(|row| row["virtual"] == true));
    assert_eq!(method(&report["blocking"][0]), "Crowded.takeTurns");
    assert!(report["warnings"].to_string().contains("only the waits of virtual threads"));
    assert!(!recording.stacks(&["--off-cpu"]).is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_thread_that_is_first_seen_inside_its_constructor_is_followed_afterwards() {
    let mut workload = Program::ready(&mut jdk::java(8, &["HalfMade"]));
    let (recording, pid) = (Recording::new(), workload.pid());
    recording.step(&mut workload, pid, &super::OBSERVING);
    row(&recording.report()["threads"], "name", "finished-and-with-a-long-name");
    workload.finish_unharmed();
}
