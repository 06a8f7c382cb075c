//! The parts of the resident size and each collection, with no agent: against the kernel's `smaps` and the JVM's MXBeans.

use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, list, number};
use crate::support::sandbox::Limited;
use crate::support::{collectors, jdk};

const MIB: u64 = 1 << 20;

/// Each mapping's size, resident bytes, and first line.
fn smaps(pid: u32) -> Vec<(u64, u64, String)> {
    let (text, mut all) = (std::fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap(), Vec::new());
    for line in text.lines() {
        let bytes = || 1024 * line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
        match line.split_whitespace().next().unwrap() {
            "Size:" => all.last_mut().map(|it: &mut (u64, u64, String)| it.0 = bytes()).unwrap(),
            // A page that is mapped three times counts for a third in each place.
            "Pss:" if all.last().unwrap().2.contains("java_heap") => all.last_mut().unwrap().1 = bytes(),
            "Rss:" => all.last_mut().unwrap().1 = bytes(),
            first if !first.ends_with(':') => all.push((0, 0, line.into())),
            _ => {}
        }
    }
    all
}

fn check(version: u32, collector: &str) {
    let words = collectors::with(
        collector,
        &["-Xms128m", "-Xmx128m", "-Xmn32m", "-XX:+AlwaysPreTouch", "-Xint", "Footprint"],
    );
    // The heuristics that keep a collector busy would leave no moment with all of its cycles counted.
    let words: Vec<_> = words.into_iter().filter(|word| !word.ends_with("=aggressive")).collect();
    let (mut workload, recording) = (Program::ready(&mut jdk::java(version, &words)), Recording::new());
    let pid = workload.pid();
    let own = recording.step(&mut workload, pid, &["--no-attach"]);
    let (report, mappings, what) = (recording.report(), smaps(pid), format!("JDK {version}, {collector}"));
    let memory = &report["jvms"][0]["memory"];
    let resident = |is_it: &dyn Fn(u64, &str) -> bool| {
        mappings.iter().filter(|it| is_it(it.0, &it.2)).map(|it| it.1).sum::<u64>()
    };
    let deep_stacks = resident(&|size, line| {
        (3 * MIB - MIB / 8..=3 * MIB + MIB / 8).contains(&size) && line.contains("rw-p")
    });
    for (key, expected, percent) in [
        ("resident_bytes", resident(&|_, _| true), 2.0),
        ("heap_bytes", 128 * MIB, 3.0),
        ("metaspace_bytes", figure(&own, "Metaspace"), 15.0),
        ("code_bytes", resident(&|_, line| line.contains("rwxp")), 10.0),
        ("stack_bytes", deep_stacks, 15.0),
        ("direct_buffer_bytes", figure(&own, "direct"), 0.0),
        ("heap_limit_bytes", 128 * MIB, 0.0),
    ] {
        assert_near(number(&memory[key]), expected, percent, &format!("{what}: {key}"));
    }
    // The JVM needs some for itself, beside what the workload took.
    assert!((96 * MIB..160 * MIB).contains(&number(&memory["other_bytes"])), "{what}: {memory}");
    check_collections(&memory["collections"], &own["collections"], &what);
}

fn check_collections(reported: &Value, notified: &str, what: &str) {
    let notified: Vec<Vec<_>> = notified.split(';').map(|it| it.split(',').collect()).collect();
    let names: Vec<_> = list(reported)
        .iter()
        .map(|it| ["collector", "cause"].map(|key| it[key].as_str().unwrap_or("none")))
        .collect();
    assert_eq!(names, notified.iter().map(|it| [it[0], it[1]]).collect::<Vec<_>>(), "{what}");
    assert!(
        names.iter().any(|it| it[1] == "System.gc()") && names.iter().any(|it| it[1] != "System.gc()"),
        "{what}: {names:?}"
    );
    // The program allocates on while a concurrent collector reports.
    for (it, own) in list(reported).iter().zip(notified).filter(|(_, own)| {
        !own[0].starts_with("ZGC") && !own[0].starts_with("Shen") || own[1] == "System.gc()"
    }) {
        assert!(
            number(&it["heap_after_bytes"]).abs_diff(own[2].parse().unwrap()) <= 2 * MIB,
            "{what}: {it} {own:?}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn the_parts_and_the_collections_agree_with_the_kernel_and_the_mxbeans() {
    let usual = [
        (8, "parallel"),
        (11, "g1"),
        (17, "zgc"),
        (17, "shenandoah"),
        (21, "serial"),
        (25, "zgc"),
        (25, "g1"),
    ];
    for version in jdk::from(8) {
        for collector in collectors::to_test(version, &usual) {
            check(version, collector);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_native_leak_is_found_with_no_flag_and_timed_against_the_cgroups_limit() {
    let cgroup = Limited::new("memory");
    cgroup.set(&["memory.max", "memory.limit_in_bytes"], 400 * MIB);
    let (recording, own) =
        super::record(&mut cgroup.holding(&super::leaking(17, &[], ["jni", "leaky"])), &[]);
    let report = recording.report();
    assert_eq!(report["jvms"][0]["memory"]["limit_bytes"], 400 * MIB);
    let [leak] = super::leaks(&report)[..] else { panic!("{}", recording.text(&[])) };
    let evidence = leak["evidence"].as_str().unwrap();
    let after = |words: &str| {
        evidence.split_once(words).unwrap().1.split(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert_near((after(", by ") * 1e6) as u64, figure(&own, "kept") / 5, 20.0, evidence);
    assert!((60.0..110.0).contains(&after("the cgroup's limit in about ")), "{evidence}");
    assert!(
        leak["subject"] == "native memory" && leak["advice"].as_str().unwrap().contains("--native-memory"),
        "{leak}"
    );
}
