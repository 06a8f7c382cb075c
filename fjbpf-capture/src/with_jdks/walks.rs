//! Walks the stacks of virtual threads as fast as it can, while they and the collector keep changing them.

use std::time::Duration;

use fjbpf_hotspot::{Census, HeapError, MethodTable};
use fjbpf_unwind::RawFrame;

use super::{Workload, collectors, jdk};
use crate::jvm::libjvm::{self, Library};
use crate::kernel::now;

const DEPTH: usize = 40;

/// The lines of the workload that have this text. Those of `zero` come before those of `one`.
fn lines_with(text: &str) -> Vec<u32> {
    let source = std::fs::read_to_string(jdk::tests_dir().join("java21/Shuffling.java")).unwrap();
    (1..).zip(source.lines()).filter(|(_, line)| line.contains(text)).map(|(number, _)| number).collect()
}

/// For each of the workload's calls: the caller, the callee and the line.
fn calls() -> Vec<(&'static str, &'static str, u32)> {
    let mut calls = vec![("live", "zero", lines_with("zero(ThreadLocalRandom")[0])];
    for (callee, text) in [("rest", " rest(depth"), ("zero", " zero(bits"), ("one", " one(bits")] {
        calls.extend(
            ["zero", "one"].into_iter().zip(lines_with(text)).map(|(caller, line)| (caller, callee, line)),
        );
    }
    calls
}

/// Whether it passes the check that `Shuffling.java` describes. `None` if the thread is elsewhere, as when it starts.
fn is_true(frames: &[RawFrame], methods: &MethodTable, calls: &[(&str, &str, u32)]) -> Option<bool> {
    let own = frames.iter().rev().filter_map(|frame| match frame {
        RawFrame::Java { method, line, .. } => {
            Some((methods[*method].name.strip_prefix("Shuffling.")?, *line))
        }
        _ => None,
    });
    let own: Vec<_> = own.collect();
    let [("live", _), ("zero", _), bits @ .., ("rest", _)] = &own[..] else {
        return (own.len() > 1).then_some(false);
    };
    let fits = |pair: &[(&str, Option<u32>)]| calls.contains(&(pair[0].0, pair[1].0, pair[0].1.unwrap_or(0)));
    Some(
        bits.len() <= DEPTH
            && own.windows(2).all(fits)
            && bits.iter().zip(bits.iter().skip(8)).all(|(a, b)| a.0 == b.0),
    )
}

fn walk(version: u32, collector: &str, wanted: u64) {
    let mut workload = Workload::start(version, collector, &["Shuffling"]);
    let process = workload.process();
    let mut jvm = libjvm::open(&process, &Library::find(&process).unwrap().exports).unwrap();
    let (mut census, calls, start) = (Census::with_seed(0), calls(), now());
    let (mut judged, mut torn, mut refused) = (0, 0, 0);
    while judged < wanted {
        assert!((now() - start).seconds() < 600.0, "JDK {version}, {collector}: only {judged} were accepted");
        match fjbpf_unwind::waiting(&mut jvm, &mut census, now()) {
            Ok(waiting) => {
                torn += waiting.torn;
                for (_, frames) in waiting.stacks.keys() {
                    let verdict = is_true(frames, jvm.methods(), &calls);
                    let name = |frame: &RawFrame| match frame {
                        RawFrame::Java { method, line, .. } => {
                            format!("{} {line:?}", jvm.methods()[*method].name)
                        }
                        other => format!("{other:?}"),
                    };
                    assert!(
                        verdict != Some(false),
                        "JDK {version}, {collector}: {:#?}",
                        Vec::from_iter(frames.iter().map(name))
                    );
                    judged += u64::from(verdict.is_some());
                }
            }
            Err(HeapError::Unknown(why)) => panic!("JDK {version}, {collector}: {why}"),
            Err(_) => {
                refused += 1;
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    workload.child.stdin = None;
    let collections = workload.lines.next().unwrap().unwrap();
    println!(
        "JDK {version}, {collector}: {judged} right, {torn} torn, {refused} readings refused, {collections}"
    );
    assert_ne!(collections, "collections=0");
}

#[test]
#[ignore = "needs the JDKs"]
fn no_accepted_stack_is_wrong() {
    let usual = [(21, "parallel"), (21, "zgc"), (25, "g1"), (25, "shenandoah"), (25, "zgc")];
    let each = if std::env::var_os("FJBPF_THOROUGH").is_some() { 1_000_000 } else { 50_000 };
    for version in jdk::from(21) {
        for collector in collectors::to_test(version, &usual) {
            walk(version, collector, each);
        }
    }
}
