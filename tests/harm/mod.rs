//! fjbpf does not kill, slow or change what it profiles, nor the machine, and loses no recording.

mod host;
mod in_vm;
mod launching;
mod long_calls;
mod memory;
mod outputs;
mod perf_map;
mod room;
mod usefulness;

use serde_json::Value;

use crate::support::recording::list;

/// As the kernel sees it.
fn has_agent(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("libperfmap_agent")
}

#[track_caller]
fn assert_warns(report: &Value, words: &[&str]) {
    let has_all = |warning: &Value| words.iter().all(|word| warning.as_str().unwrap().contains(word));
    assert!(list(&report["warnings"]).iter().any(has_all), "{words:?} in {}", report["warnings"]);
}
