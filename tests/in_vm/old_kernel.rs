//! Linux 5.10, which lacks helpers that the eBPF programs call.

use crate::support::jdk;
use crate::support::recording::{Recording, Way, assert_rooted, list, number, row};
use crate::tasks::assert_exact_counts;

#[test]
#[ignore = "needs a virtual machine"]
fn plain_perf_events_take_over_and_say_so() {
    for way in [Way::Launched, Way::Late] {
        let (recording, counted) = Recording::of_workload(way, jdk::java(17, &["Counting"]));
        let report = recording.report();
        println!("{}", report["warnings"]);
        let [warning] = list(&report["warnings"]) else { panic!("one warning is expected") };
        let has = |words| warning.as_str().unwrap().contains(words);
        assert!(report["ebpf"] == false && has("5.15") && has("plain perf events are used"));
        assert_exact_counts(&report, &counted, "on 5.10");
        assert_rooted(&report, 99.0, "on 5.10");
        let task = row(&report["tasks"], "type", "Counting$Fib");
        assert!(number(&task["cpu_ns"]) > 0 && task["blocked_ns"].is_null(), "{task}");
    }
}
