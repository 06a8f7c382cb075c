//! The stacks of virtual threads that are running, most of whose frames are still in the heap.

use std::time::{Duration, Instant};

use super::{OBSERVING, observe, ready};
use crate::support::program::Program;
use crate::support::recording::{Recording, figure, list};
use crate::support::{collectors, jdk, slowness, wait_until};

/// By the kernel's account.
fn carriers_cpu(pid: u32) -> u64 {
    let cpu = |thread: std::fs::DirEntry| {
        let read = |file| std::fs::read_to_string(thread.path().join(file)).ok();
        read("comm").filter(|name| name.starts_with("ForkJoi"))?;
        read("schedstat")?.split(' ').next()?.parse::<u64>().ok()
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(cpu).sum()
}

fn check_chain(version: u32, collector: &str, options: &[&str]) {
    let mut workload = ready(version, collector, &[options, &["Resumed"]].concat());
    let before = workload.step("ready");
    let recording = Recording::new();
    let (recorder, start) = (recording.start(workload.pid(), &OBSERVING), Instant::now());
    let used_before = carriers_cpu(workload.pid());
    wait_until("the carriers have run", || {
        start.elapsed() >= Duration::from_secs(2)
            && carriers_cpu(workload.pid()) >= used_before + slowness() * 1_000_000_000
    });
    Recording::stop(recorder);
    let after = workload.step("ready");
    assert!(figure(&after, "collections") >= figure(&before, "collections") + 4, "{after:?}");
    let chain: Vec<_> = after["chain"].split(';').collect();
    let (mut right, mut all, mut wrong) = (0, 0, None);
    for (stack, samples) in recording.stacks(&["--lines", "--thread", "ForkJoinPool-1-worker-*"]) {
        let own: Vec<_> =
            stack.iter().map(String::as_str).filter(|frame| frame.starts_with("Resumed.")).collect();
        let has_gap = stack.iter().any(|frame| frame.starts_with('[') && frame.contains(' '));
        if own.is_empty() && !has_gap {
            continue;
        }
        // The innermost may be at any line. If it is the chain's end, all of the chain comes before it.
        let is_right = !has_gap
            && stack[0].starts_with("java.util.concurrent.ForkJoinWorkerThread.run")
            && own.split_last().is_some_and(|(innermost, callers)| {
                let expected = chain
                    .get(callers.len())
                    .map_or("Resumed.work:", |it| it.trim_end_matches(char::is_numeric));
                chain.starts_with(callers) && innermost.starts_with(expected.trim_end_matches(':'))
            });
        all += samples;
        if is_right { right += samples } else { wrong = Some(stack) }
    }
    println!("JDK {version}, {collector}: {right} of {all} samples match");
    assert!(
        all >= 1000 && 100 * right >= 99 * all,
        "JDK {version}, {collector}: {right} of {all}; one that is wrong: {wrong:?}"
    );
}

#[test]
#[ignore = "needs root"]
fn a_resumed_threads_samples_match_a_known_chain_frame_for_frame() {
    let usual = [(21, "parallel"), (21, "shenandoah"), (21, "zgc"), (25, "serial"), (25, "g1"), (25, "zgc")];
    for version in jdk::from(21) {
        for collector in collectors::to_test(version, &usual) {
            check_chain(version, collector, &[]);
        }
    }
    check_chain(21, "g1", &["-Xint"]);
}

#[test]
#[ignore = "needs root"]
fn a_thread_that_was_pinned_before_the_run_has_its_whole_stack() {
    let workload = Program::ready(&mut crate::support::jdk::java(21, &["Parked", "pinned"]));
    let report = observe(&workload, "1").report();
    let pinned = list(&report["pools"]).iter().flat_map(|pool| list(&pool["pinned"])).next().unwrap();
    let frames: Vec<_> = list(&pinned["stack"]).iter().map(|frame| frame.as_str().unwrap()).collect();
    assert_eq!(frames.iter().filter(|frame| frame.starts_with("Parked.pinned")).count(), 201, "{frames:?}");
}
