//! The sampler's times, held against the kernel's own account while its ticks are interfered with.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::report;
use crate::support::jdk;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, number};

/// In nanoseconds.
fn cpu_of(pid: u32) -> u64 {
    std::fs::read_to_string(format!("/proc/{pid}/schedstat"))
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs root"]
fn ticks_that_go_missing_are_noticed_and_the_event_is_opened_anew() {
    let (busy, recording) = (
        Program::ready(Command::new("bash").args(["-c", "echo ready; while :; do :; done"])),
        Recording::new(),
    );
    let (mut recorder, start) = (recording.start(busy.pid(), &["-e", "cpu-clock"]), Instant::now());
    jdk::succeed(Command::new(jdk::built().join("meddle")).arg(recorder.pid().to_string()).arg("2000000"));
    recorder.until(&format!("fjbpf: pid {} (bash) has", busy.pid()));
    assert!(recorder.said("where the kernel accounts for"), "{:?}", recorder.output);
    let (from, before) = (start.elapsed(), cpu_of(busy.pid()));
    sleep(Duration::from_secs(1));
    let (to, used) = (start.elapsed(), cpu_of(busy.pid()) - before);
    Recording::stop(recorder);
    let [from, to] = [from, to].map(|time| format!("{}ms", time.as_millis()));
    let after = report(&recording, &["--from", &from, "--to", &to]);
    assert_near(number(&after["processes"][0]["cpu_ns"]), used, 10.0, "afterwards");
}
