//! What the first screen of a report is about.

use super::rows;
use crate::support::jdk;
use crate::support::recording::{Recording, list, number};

/// The number before the first `%` in a row.
fn share(row: &str) -> f64 {
    row.split('%').next().unwrap().trim().parse().unwrap()
}

#[test]
#[ignore = "needs root"]
fn hot_spots_are_java_methods_beside_a_row_each_for_the_compiler_and_the_collector() {
    let recording = Recording::of_run(&jdk::java(17, &["-XX:+UseParallelGC", "-Xmn8m", "Initialising"]));
    let (report, text) = (recording.report(), recording.text(&["-n", "2000"]));
    let hot_spots = rows(&text, "Hot spots");
    let share_of = |name: &str| hot_spots.iter().find(|row| row.ends_with(name)).map(|row| share(row));
    for (name, part) in [("[JIT compiler]", "jit_ns"), ("[garbage collector]", "gc_ns")] {
        let accounted = 100.0 * number(&report["jvms"][0]["cpu"][part]) as f64
            / number(&report["processes"][0]["cpu_ns"]) as f64;
        assert!(
            share_of(name).is_some_and(|it| accounted > 4.0 && (it - accounted).abs() < 2.0),
            "{name} {accounted}: {text}"
        );
    }
    // The JVM's own code defines each class, and the JSON keeps its frames.
    let native = "ClassFileParser::parse_stream";
    assert!(share_of("java.lang.ClassLoader.defineClass1") > Some(10.0), "{text}");
    assert!(hot_spots[..5].iter().all(|row| !row.contains("::")), "{text}");
    assert!(list(&report["methods"]).iter().any(|row| row["name"] == native));
    let unfolded = recording.text(&["--native", "-n", "2000"]);
    assert!(unfolded.contains("Compile::") && !unfolded.contains("[JIT compiler]"));
}
