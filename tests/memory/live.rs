//! `--live`, and the finding for the heap: against the workload's own count of what it keeps.

use super::{leaking, leaks, record};
use crate::support::recording::{assert_near, figure, list, number};
use crate::support::{fjbpf, jdk, on_every_jdk};

on_every_jdk!(a_leak_is_the_first_row_under_a_hundred_times_its_garbage [11, 25]);

fn a_leak_is_the_first_row_under_a_hundred_times_its_garbage(version: u32) {
    if version == 8 {
        let report = record(&mut leaking(8, &["-XX:+UseG1GC"], ["heap", "leaky"]), &["--live"]).0.report();
        assert!(
            report["warnings"].to_string().contains("JDK 11")
                && report["allocations"].is_null()
                && leaks(&report).len() == 1
        );
        return;
    }
    check_leak(version, &["-Xcheck:jni"]);
}

fn check_leak(version: u32, options: &[&str]) {
    let (recording, own) = record(&mut leaking(version, options, ["heap", "leaky"]), &["--live"]);
    let (report, place, what) =
        (recording.report(), format!("Leaks.heap:{}", own["line"]), format!("JDK {version} {options:?}"));
    let [first, second, ..] = list(&report["allocations"]["places"]) else {
        panic!("{what}: {}", report["warnings"])
    };
    assert_eq!([&first["place"], &first["class"]], [&*place, "byte[]"], "{what}");
    assert_near(number(&first["live_bytes"]), figure(&own, "kept"), 25.0, &what);
    assert!(number(&second["live_bytes"]) < figure(&own, "kept") / 4, "{what}: {second}");
    let allocated = list(&report["allocations"]["places"]).iter().map(|it| number(&it["bytes"])).sum();
    assert_near(allocated, 101 * figure(&own, "kept"), 15.0, &what);
    assert!(
        (1.5e9..number(&first["oldest_ns"]) as f64 * 0.7).contains(&(number(&first["mean_age_ns"]) as f64)),
        "{what}: {first}"
    );

    // What a concurrent collection leaves varies by as much as this program leaks in its five seconds.
    if !options.iter().any(|it| ["-XX:+UseZGC", "-XX:+UseShenandoahGC"].contains(it)) {
        let [leak] = leaks(&report)[..] else { panic!("{what}: {}", recording.text(&[])) };
        assert_eq!([&leak["subject"], &leak["place"]], ["heap", &*place], "{what}");
    }
    let stacks = recording.stacks(&["--live", "--lines"]);
    let in_stacks: u64 = stacks
        .iter()
        .filter(|(stack, _)| stack.ends_with(&[place.clone(), "byte[]".into()]))
        .map(|it| it.1)
        .sum();
    assert_eq!(in_stacks, number(&first["live_bytes"]), "{what}");
    assert!(
        jdk::succeed(fjbpf(&["export", "-f", "csv", "--table", "live", "-o", "-"]).arg(&recording.path))
            .contains(&place)
    );
}

#[test]
#[ignore = "needs root"]
fn so_it_is_under_a_collector_that_keeps_weak_references_in_its_young_cycles() {
    check_leak(25, &["-XX:+UseZGC"]);
}

mod thorough {
    #[test]
    #[ignore = "needs root"]
    fn and_under_every_other() {
        for collector in ["Serial", "Parallel", "Shenandoah", "Z"] {
            super::check_leak(17, &[&format!("-XX:+Use{collector}GC")]);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_same_program_without_the_leak_and_a_cache_that_fills_raise_nothing() {
    for (version, arguments, flags) in
        [(17, ["heap", "tidy"], &["--live"][..]), (21, ["cache", "leaky"], &[])]
    {
        let (recording, _) = record(&mut leaking(version, &[], arguments), flags);
        let report = recording.report();
        assert!(
            leaks(&report).is_empty() && list(&report["jvms"][0]["memory"]["collections"]).len() > 20,
            "{}",
            recording.text(&[])
        );
        assert!(
            flags.is_empty() || number(&report["allocations"]["places"][0]["live_bytes"]) < 4_000_000,
            "{}",
            recording.text(&[])
        );
    }
}
