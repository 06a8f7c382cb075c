//! The long run of `cargo xtask soak`, which the other commands leave out.

use std::time::Duration;

use crate::support::program::Program;
use crate::support::recording::{Recording, figure, list};
use crate::survival::{await_next_round, steady};

const READINGS: u32 = 30;

fn resident(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    1024 * kilobytes.unwrap().parse::<u64>().unwrap()
}

#[test]
#[ignore = "takes half an hour"]
fn memory_stays_flat_in_both_processes() {
    let minutes: u64 = std::env::var("FJBPF_SOAK_MINUTES").map_or(30, |minutes| minutes.parse().unwrap());
    let options = ["-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch", "-XX:ReservedCodeCacheSize=16m"];
    let mut workload = Program::ready(&mut steady(25, &options, &["classes", "pools", "memory"]));
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &["--exact", "--alloc"]);
    let read = |number| {
        std::thread::sleep(Duration::from_secs(60 * minutes) / READINGS);
        let status = await_next_round(&mut workload);
        let reading = [figure(&status, "resident"), resident(recorder.pid())];
        let [jvm, fjbpf] = reading.map(|bytes| bytes as f64 / 1e6);
        println!(
            "{number:>2} of {READINGS}: the JVM {jvm:.1} MB, fjbpf {fjbpf:.1} MB, {} rounds",
            status["rounds"]
        );
        assert_eq!(status["hooked"], "true");
        reading
    };
    let readings: Vec<_> = (1..=READINGS).map(read).collect();
    Recording::stop(recorder);
    workload.finish_unharmed();
    // The first third is for the JIT, the caches and the symbol tables.
    for (which, name) in ["the JVM", "fjbpf"].into_iter().enumerate() {
        let [middle, last] = [&readings[10..20], &readings[20..]]
            .map(|third| third.iter().map(|it| it[which]).sum::<u64>() / 10);
        assert!(last <= middle + middle / 20, "{name} grew from {middle} to {last} bytes");
    }
    let report: serde_json::Value = serde_json::from_str(&recording.text(&["--json", "--to", "10"])).unwrap();
    assert!(report["truncated"] == false && !list(&report["tasks"]).is_empty());
}
