//! Other people's readers find in the exports what the report has of memory and of slow calls.

use serde_json::Value;

use crate::exports::{export, sum, text};
use crate::page::drive;
use crate::support::jdk;
use crate::support::readers::read;
use crate::support::recording::{Recording, list, number};

/// With the bytes that are alive, and those that are not freed.
fn saved() -> (Recording, Value, [u64; 2]) {
    let recording = Recording::new();
    std::fs::copy(jdk::tests_dir().join("recordings/format-2-memory.data"), &recording.path).unwrap();
    let report = recording.report();
    let held = [
        sum(list(&report["allocations"]["places"]), "/live_bytes"),
        sum(list(&report["native_memory"]), "/unfreed_bytes"),
    ];
    assert!(held.iter().all(|bytes| *bytes > 1_000_000), "{held:?}");
    (recording, report, held)
}

#[test]
#[ignore = "needs the readers"]
fn pprof_jfr_and_perfetto_have_them() {
    let (recording, report, held) = saved();
    let jfr = export(&recording, "jfr", &[]);
    for ((flag, event), bytes) in
        [("--live", "fjbpf.LiveObjects"), ("--native-memory", "fjbpf.UnfreedMemory")].into_iter().zip(held)
    {
        let profile = read("pprof.js", &export(&recording, "pb.gz", &[flag]), &[]);
        assert!(text(&profile["types"][1]).ends_with("inuse_space/bytes"), "{}", profile["types"]);
        assert_eq!(sum(list(&profile["samples"]), "/values/1"), bytes, "{flag}");
        let printed =
            jdk::succeed(jdk::tool(21, "jfr").args(["print", "--json", "--events", event]).arg(&jfr));
        let events: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(sum(list(&events["recording"]["events"]), "/values/weight"), bytes, "{event}");
    }
    let trace = read("perfetto_trace.py", &export(&recording, "pftrace", &[]), &[]);
    let calls = list(&report["slow_calls"]);
    let slices = list(&trace["slices"]).iter().filter(|it| it["name"] == calls[0]["method"]);
    assert_eq!(sum(slices, "/length"), sum(calls, "/time_ns"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_leads_from_what_is_held_and_from_a_slow_call_to_their_stacks() {
    let (recording, report, _) = saved();
    let total = "text | #stacks .total";
    let steps = [
        "click | #live tbody a",
        total,
        "click | #native-memory tbody a",
        total,
        "click | #slow-calls tbody a",
        "address",
    ];
    let [alive, unfreed, address] = drive(&recording, &[], &steps);
    for (seen, bytes) in [
        (alive, &report["allocations"]["places"][0]["live_bytes"]),
        (unfreed, &report["native_memory"][0]["unfreed_bytes"]),
    ] {
        assert!(text(&seen).starts_with(&fjbpf_model::text::bytes(number(bytes))), "{seen} {bytes}");
    }
    assert!(["wall", "from=", "to="].iter().all(|part| text(&address).contains(part)), "{address}");
}
