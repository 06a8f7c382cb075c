//! The metrics of memory and of traced calls: against the workload's own counts, and the kernel's.

use super::{LISTEN, Server, serve};
use crate::support::program::Program;
use crate::support::recording::{assert_near, figure};
use crate::support::sandbox::Limited;
use crate::support::{jdk, wait_until};

#[test]
#[ignore = "needs root"]
fn the_metrics_have_what_is_held_and_its_limits() {
    let cgroup = Limited::new("memory");
    cgroup.set(&["memory.max", "memory.limit_in_bytes"], 400 << 20);
    for (way, flag, held) in
        [("heap", "--live", "fjbpf_live_bytes"), ("jni", "--native-memory", "fjbpf_native_unfreed_bytes")]
    {
        let java = jdk::java(21, &["-Xmx192m", "-Xmn32m", "-XX:+UseG1GC", "Leaks", way, "leaky"]);
        let mut workload = Program::ready(&mut cgroup.holding(&java));
        let server = Server::start(&mut serve(workload.pid(), &[LISTEN, flag]));
        let kept = figure(&workload.step("done"), "kept");
        let bytes = |name: &str| server.metric(name).map_or(0, |it| it as u64);
        wait_until("the last of it is there", || {
            bytes(held) > kept / 4 * 3
                && (way != "heap" || (kept..2 * kept).contains(&bytes("fjbpf_heap_after_gc_bytes")))
        });
        assert_near(bytes(held), kept, 25.0, held);
        assert_eq!(["fjbpf_heap_limit_bytes", "fjbpf_memory_limit_bytes"].map(bytes), [192 << 20, 400 << 20]);
        wait_until("the parts add up to the kernel's figure", || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", workload.pid())).unwrap();
            let kibibytes = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
            bytes("fjbpf_resident_bytes").abs_diff(1024 * kibibytes.parse::<u64>().unwrap()) < 1 << 20
        });
        server.stop();
    }
}

#[test]
#[ignore = "needs root"]
fn the_metrics_count_a_traced_methods_calls() {
    let mut workload = Program::ready(&mut jdk::java(25, &["Timed", "platform", "late"]));
    let server = Server::start(&mut serve(workload.pid(), &[LISTEN, "--trace", "Timed$Api.handle=10ms"]));
    let calls = figure(&workload.step("done"), "calls") as f64;
    wait_until("all are counted", || server.metric("fjbpf_traced_calls_total") == Some(calls));
    assert!(server.metric("fjbpf_slow_calls_total").is_some_and(|slow| (45.0..calls / 2.0).contains(&slow)));
    assert!(server.page().contains("method=\"Timed$Api.handle\""));
    server.stop();
}
