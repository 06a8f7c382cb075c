//! Stacks reach their roots, and are right on the way.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::program::Program;
use crate::support::recording::{Recording, assert_rooted, number, row};
use crate::support::{chain, fjbpf, is_emulated, is_thorough, jdk, on_every_jdk, scratch};

on_every_jdk! {
    javac_is_rooted [11, 25],
    parallel_streams_are_rooted [8, 21],
    samples_in_the_traps_of_probes_are_rooted [11, 21],
    a_known_chain_matches_frame_for_frame [17, 25],
    signals_and_deoptimisation_are_unwound [8, 17],
}

/// Copying very deep stacks on a hardware counter's interrupt could make the kernel lower its sampling limit.
const CLOCK: [&str; 2] = ["-e", "cpu-clock"];

/// Of a stack that is not whole. A library with no symbols, such as `[libc.so.6]`, has brackets too.
fn is_mark(frame: &str) -> bool {
    frame.starts_with('[') && frame.contains(' ')
}

/// It compiles some of JDK 8's `java.util` packages, or with `all` many.
pub fn javac(version: u32, directory: &Path, all: bool) -> Command {
    let old = jdk::home(8);
    jdk::succeed(
        jdk::tool(17, "jar").current_dir(directory).arg("xf").arg(old.join("src.zip")).arg("java/util"),
    );
    let packages = ["concurrent", "concurrent/atomic", "concurrent/locks", "regex", "", "function", "stream"];
    let files = packages[..if all { packages.len() } else { 4 }]
        .iter()
        .flat_map(|package| fs::read_dir(directory.join("java/util").join(package)).unwrap());
    let sources = files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let mut javac = jdk::tool(version, "javac");
    javac.current_dir(directory).args([
        "-source",
        "8",
        "-target",
        "8",
        "-XDignore.symbol.file",
        "-nowarn",
        "-bootclasspath",
    ]);
    javac.arg(old.join("jre/lib/rt.jar")).args(sources);
    javac
}

fn javac_is_rooted(version: u32) {
    let directory = scratch();
    let report = Recording::of_run(&javac(version, directory.path(), is_thorough())).report();
    assert_rooted(&report, 99.5, &format!("javac {version}"));
    assert_eq!(report["findings"], serde_json::json!([]));
}

fn parallel_streams_are_rooted(version: u32) {
    for mode in ["-Xmixed", "-Xint"] {
        let recording = Recording::of_run(&jdk::java(version, &[mode, "Streams", "2"]));
        assert_rooted(&recording.report(), 99.5, &format!("streams {version} {mode}"));
        // The report's word for it is held against the roots that the program is known to have.
        let [main, worker] = ["Streams.main;", "ForkJoinWorkerThread.run;"]
            .map(|root| recording.share(&[], "Streams$Fib.compute", root));
        assert!(main + worker >= 0.99, "{main} + {worker}");
    }
}

/// The JVM passes two of fjbpf's probes for each class that it initialises.
fn samples_in_the_traps_of_probes_are_rooted(version: u32) {
    let (mut trapped, mut broken) = (0, 0);
    for (stack, samples) in Recording::of_run(&jdk::java(version, &["Initialising"])).stacks(&[]) {
        if stack.iter().any(|frame| frame.ends_with("exc_int3")) {
            trapped += samples;
            broken += if is_mark(&stack[0]) { samples } else { 0 };
        }
    }
    println!("JDK {version}: {broken} of {trapped} samples in traps are not rooted");
    assert!(trapped >= 20 && broken <= trapped / 10, "{broken} of {trapped}");
}

fn signals_and_deoptimisation_are_unwound(version: u32) {
    let options = ["-XX:-OmitStackTraceInFastThrow", "-XX:-TieredCompilation", "-Xbatch", "Trapping"];
    let recording = Recording::of_run(&jdk::java(version, &options));
    assert_rooted(&recording.report(), 99.0, &format!("JDK {version}"));
    assert!(recording.share(&[], "Deoptimization::", "Trapping.main;") >= 0.98);
    // The first tier leaves every null check to the hardware.
    let faulting =
        Recording::of_run(&jdk::java(version, &["-XX:TieredStopAtLevel=1", options[0], "Trapping"]));
    assert!(faulting.share(&[], "JVM_handle_linux_signal", "Trapping.main;Trapping.round;") >= 0.98);
}

/// Returns the recording, and how long the chain is.
fn check_chain(version: u32, depth: usize, options: &[&str], flags: &[&str]) -> (Recording, usize) {
    let mut workload = Program::start(&mut chain::command(version, depth, options));
    let expected = chain::parse(&workload.until("ready")["chain"]);
    let recording =
        Recording::of_pid(workload.pid(), if is_emulated() { "10" } else { "1" }, &[&CLOCK, flags].concat());
    workload.finish_unharmed();
    let (mut right, mut all) = (0, 0);
    for (stack, samples) in recording.stacks(&["--lines", "--tiers"]) {
        let java = stack
            .iter()
            .filter_map(|frame| ["_[0]", "_[j]", "_[i]"].iter().find_map(|tier| frame.strip_suffix(tier)));
        let java: Vec<_> = java.map(String::from).collect();
        if java.iter().any(|frame| frame.starts_with("Chain")) || is_mark(&stack[0]) {
            all += samples;
            right += if crate::support::chain_match::matches(&java, &expected) { samples } else { 0 };
        }
    }
    println!(
        "chain {version} {options:?} {flags:?}: {right} of {all} samples match {} frames",
        expected.len()
    );
    assert!(all >= 200 && right * 100 >= all * 99, "{right} of {all} match");
    (recording, expected.len())
}

fn a_known_chain_matches_frame_for_frame(version: u32) {
    let (recording, _) = check_chain(version, 1000, &[], &["--no-attach"]);
    for frames in ["Chain.interpreted_[0]", "Chain.compiled_[j]", "Chain.inlined_[i]", ";Java_Chain_viaJni;"]
    {
        assert!(recording.share(&["--tiers"], "Chain.bottom", frames) > 0.99, "{frames}");
    }
    assert_eq!(recording.share(&["--tiers"], "Chain.bottom", "Chain.interpreted_[j]"), 0.0);
    check_chain(version, 1000, &["-XX:TieredStopAtLevel=1"], &[]);
}

#[test]
#[ignore = "needs root"]
fn more_than_4096_frames_reach_their_root() {
    for mode in ["-Xmixed", "-Xint"] {
        assert!(check_chain(17, 2100, &[mode], &["--no-attach"]).1 > 4096);
    }
}

#[test]
#[ignore = "needs root"]
fn a_stack_past_the_limit_is_marked_and_counted() {
    let workload = Program::ready(&mut chain::command(25, 20_000, &[]));
    let (recording, pid) = (Recording::new(), workload.pid().to_string());
    let flags = ["record", "-F", "7999", "--no-attach", "-d", "1", "--pid", &pid, "-o"];
    jdk::succeed(fjbpf(&flags).arg(&recording.path).args(CLOCK));
    let marked: u64 =
        recording.stacks(&[]).iter().filter(|(stack, _)| is_mark(&stack[0])).map(|it| it.1).sum();
    let report = recording.report();
    assert!(number(&row(&report["methods"], "name", "[stack too deep]")["total_ns"]) > 0);
    assert_eq!(number(&report["samples"]["total"]) - number(&report["samples"]["complete"]), marked);
    // A mebibyte in each sample is over the budget, even if the workload gets a tenth of a CPU.
    assert!(number(&report["lowest_frequency"]) < number(&report["frequency"]));
    assert!(number(&report["samples"]["taken"]) < number(&report["samples"]["total"]));
}

#[test]
#[ignore = "needs root"]
fn a_resumed_virtual_thread_is_whole_and_shows_its_carrier() {
    for version in [21, 25] {
        let recording = Recording::of_run(&jdk::java(version, &["Virtual"]));
        let whole = recording.share(&[], "Virtual.dive;Stage.burn", "Virtual.request;");
        assert!(whole >= 0.99, "JDK {version}: {whole}");
        assert!(recording.share(&[], "Virtual.dive;Stage.burn", "ForkJoinWorkerThread.run;") >= 0.99);
        let report = recording.report();
        assert_eq!(report["tasks"][0]["type"], "Virtual.request");
        assert!(
            report["pools"][0]["workers"][0]["name"].as_str().unwrap().starts_with("ForkJoinPool-1-worker-")
        );
    }
}
