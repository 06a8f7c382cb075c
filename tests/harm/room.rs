//! A JVM with no room for the agent is observed, and fjbpf names what is short.

use std::fs;
use std::process::Command;

use super::{assert_warns, has_agent};
use crate::attaching::spin;
use crate::serve::Server;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, figure, number, row};
use crate::support::sandbox::{self, Limited, NOBODY, setpriv};
use crate::support::{fjbpf, is_thorough, jdk, on_every_jdk, scratch, wait_until, wrapped};

on_every_jdk! {
    short_of_metaspace [17, 25],
    short_of_heap [8, 21],
    in_a_loop_that_no_safepoint_has_waited_for_yet [11, 25],
}

fn cramped(version: u32, options: &[&str], words: &[&str]) -> Command {
    jdk::java(version, &[options, &["Cramped"], words].concat())
}

fn doctor(pid: u32) -> String {
    let said = jdk::succeed(&mut fjbpf(&["doctor", "--pid", &pid.to_string()]));
    said.lines().find(|line| line.contains(" attach  ")).unwrap_or_else(|| panic!("{said}")).to_owned()
}

/// Returns what `doctor` said.
fn assert_left_alone(pid: u32, flags: &[&str], cause: &str) -> String {
    let (told, report) = std::thread::scope(|scope| {
        let told = scope.spawn(|| doctor(pid));
        let recording = Recording::new();
        Recording::stop(recording.start(pid, flags));
        (told.join().unwrap(), recording.report())
    });
    assert_warns(&report, &["is observed", cause, "--force-attach"]);
    assert!(told.contains("note") && told.contains(cause), "{told}");
    assert!(report["jvms"][0]["attached"] == false && !has_agent(pid));
    let left = fs::read_dir(format!("/proc/{pid}/root/tmp")).unwrap().flatten().map(|it| it.file_name());
    assert!(
        !left
            .into_iter()
            .any(|name| [".attach_pid", ".java_pid"].iter().any(|it| name == *format!("{it}{pid}")))
    );
    told
}

fn assert_survives(mut workload: Program, cause: &str) {
    assert_left_alone(sandbox::innermost(workload.pid()), &[], cause);
    workload.step("ready");
    workload.finish_unharmed();
}

fn assert_counted(pid: u32, flags: &[&str]) {
    let report = Recording::of_pid(pid, "300ms", flags).report();
    assert!(
        row(&report["tasks"], "type", "Cramped$Work")["count"].as_u64() > Some(0),
        "{}",
        report["warnings"]
    );
}

fn short_of_metaspace(version: u32) {
    let options =
        ["-XX:MaxMetaspaceSize=20m", "-XX:CompressedClassSpaceSize=12m", "-XX:+ExitOnOutOfMemoryError"];
    let mut workload = Program::start(&mut cramped(version, &options, &["Metaspace", "300000"]));
    let left = figure(&workload.until("ready"), "left");
    let told = assert_left_alone(workload.pid(), &[], "short of Metaspace");
    let (amount, unit) = told.split_once("with ").unwrap().1.split_once(' ').unwrap();
    assert!(unit.starts_with("kB") || unit.starts_with("KB"), "{told}");
    // The JVM's own figure is from a moment earlier, and it commits 64 KiB at a time.
    assert_near((1000.0 * amount.parse::<f64>().unwrap()) as u64, left, 30.0, "Metaspace left");
    workload.finish_unharmed();

    let roomy = Program::ready(&mut cramped(version, &options, &["Metaspace", "6000000"]));
    assert_counted(roomy.pid(), &[]);
}

#[test]
#[ignore = "needs root"]
fn short_of_class_space() {
    let options = ["-XX:CompressedClassSpaceSize=4m", "-XX:+ExitOnOutOfMemoryError"];
    let java = &mut cramped(11, &options, &["Compressed Class Space", "300000"]);
    assert_survives(Program::ready(java), "short of Metaspace for classes");
}

#[test]
#[ignore = "needs root"]
fn a_wide_count_needs_room_for_a_copy_of_every_class() {
    let workload = Program::ready(&mut cramped(17, &["-XX:MaxMetaspaceSize=20m"], &["Metaspace", "6000000"]));
    let report = Recording::of_pid(workload.pid(), "100ms", &["--count", "**"]).report();
    assert_warns(&report, &["short of Metaspace", "single classes"]);
    assert_counted(workload.pid(), &["--count", "Stage.*"]);
}

/// Without performance counters, so that it is the collector's own structures that are read.
fn short_of_heap(version: u32) {
    let collectors: &[&str] = match version {
        8 => &["ConcMarkSweep", "Serial", "Parallel", "G1"],
        11 => &["Serial", "G1", "Parallel"],
        17 => &["G1", "Shenandoah", "Z", "Serial", "Parallel"],
        21 => &["Parallel", "Z", "Z -XX:+ZGenerational", "Serial", "G1", "Shenandoah"],
        _ => &["Z", "G1", "Serial", "Parallel", "Shenandoah"],
    };
    for (turn, collector) in collectors.iter().enumerate() {
        println!("{collector}");
        let (name, more) = collector.split_once(' ').unwrap_or((collector, "-XX:-UseGCOverheadLimit"));
        let counters = if name == "ConcMarkSweep" { "-XX:+UsePerfData" } else { "-XX:-UsePerfData" };
        let options = ["-Xmx64m", counters, &format!("-XX:+Use{name}GC"), more];
        let roomy = Program::ready(&mut cramped(version, &options, &["nothing"]));
        assert!(doctor(roomy.pid()).contains("has room"), "{}", doctor(roomy.pid()));
        drop(roomy);
        // A collector that works in regions cannot go on without a whole one.
        let leave = if ["Serial", "Parallel"].contains(&name) { "32000" } else { "2500000" };
        if turn == 0 || is_thorough() {
            assert_survives(
                Program::ready(&mut cramped(version, &options, &["heap", leave])),
                "short of heap",
            );
        }
    }
}

#[test]
#[ignore = "needs root"]
fn short_of_stack_for_a_recursion_that_is_not_running_now() {
    assert_survives(Program::ready(&mut cramped(17, &["-Xbatch"], &["stack"])), "short of stack");
    let roomy = Program::ready(&mut cramped(17, &["-Xbatch", "-Xss8m"], &["stack"]));
    assert_counted(roomy.pid(), &[]);
}

#[test]
#[ignore = "needs root"]
fn short_of_code_cache_that_is_never_flushed() {
    for (size, room, cause) in
        [("2500k", "code", "code cache has filled up"), ("4m", "nothing", "short of code cache")]
    {
        let cache = format!("-XX:ReservedCodeCacheSize={size}");
        let options = [&cache, "-XX:-UseCodeCacheFlushing", "-Xcomp", "-XX:TieredStopAtLevel=1"];
        assert_survives(Program::ready(&mut cramped(17, &options, &[room])), cause);
    }
}

#[test]
#[ignore = "needs root"]
fn short_of_threads_in_its_cgroup() {
    let cgroup = Limited::new("pids");
    let workload = Program::ready(&mut cgroup.holding(&cramped(17, &[], &["nothing"])));
    cgroup.set(&["pids.max"], cgroup.get(&["pids.current"]));
    assert_survives(workload, "short of threads in its cgroup");
}

#[test]
#[ignore = "needs root"]
fn short_of_threads_or_address_space_under_a_ulimit() {
    for (limit, cause) in
        [("--nproc=20", "ulimit -u"), ("--as=1000000", "ulimit -v"), ("--data=1000000", "ulimit -d")]
    {
        let java = sandbox::words(&setpriv(&NOBODY, &cramped(17, &["-XX:+UseSerialGC"], &["nothing"])));
        let workload = Program::ready(&mut sandbox::shell(&format!("{java}; exit")));
        let pid = sandbox::innermost(workload.pid());
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let kilobytes = |key| {
            status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
        };
        let limit = match limit.split_once('=').unwrap() {
            ("--as", more) => {
                format!("--as={}", 1024 * kilobytes("VmSize:") + 20 * more.parse::<u64>().unwrap())
            }
            ("--data", more) => {
                format!("--data={}", 1024 * kilobytes("VmData:") + 20 * more.parse::<u64>().unwrap())
            }
            _ => limit.into(),
        };
        jdk::succeed(&mut setpriv(
            &NOBODY,
            Command::new("prlimit").args([&limit, "--pid", &pid.to_string()]),
        ));
        assert_survives(workload, cause);
    }
}

#[test]
#[ignore = "needs root"]
fn short_of_memory_for_its_threads_in_its_cgroup() {
    let (usage, limit) =
        (["memory.current", "memory.usage_in_bytes"], ["memory.max", "memory.limit_in_bytes"]);
    for threads in ["3000", "0"] {
        let cgroup = Limited::new("memory");
        let workload = Program::ready(&mut cgroup.holding(&cramped(17, &[], &["threads", threads])));
        cgroup.set(&limit, cgroup.get(&usage) + (72 << 20));
        if threads == "0" {
            assert_counted(workload.pid(), &[]);
        } else {
            assert_survives(workload, "short of memory in its cgroup for 3,0");
        }
    }
}

#[test]
#[ignore = "needs root"]
fn short_of_inodes_in_tmp() {
    let java = sandbox::words(&cramped(8, &[], &["inodes"]));
    let script = format!("mount -o remount,nr_inodes=50 /tmp\n{java}; exit");
    assert_survives(Program::ready(&mut sandbox::shell(&script)), "short of inodes in /tmp");
}

/// Files mounted over the kernel's own, in a mount namespace of the test's own, stand in for such a machine.
#[test]
#[ignore = "needs root"]
fn short_of_mappings_or_of_the_machines_memory() {
    let meminfo = "sed 's/^MemAvailable:.*/MemAvailable: 9000 kB/' /proc/meminfo";
    for (content, file, cause) in [
        ("echo 300", "/proc/sys/vm/max_map_count", "short of memory mappings"),
        (meminfo, "/proc/meminfo", "short of memory on this machine"),
    ] {
        let prepare = format!("{content} > /tmp/stand-in; mount --bind /tmp/stand-in {file}");
        assert_observed_in_sandbox(&sandbox::started(&cramped(17, &[], &["nothing"])), &prepare, cause);
    }
}

#[test]
#[ignore = "needs root"]
fn with_a_small_class_space_and_no_symbols_to_tell_how_full_it_is() {
    let library = sandbox::path(jdk::library(21));
    let java = sandbox::started(&cramped(21, &["-XX:CompressedClassSpaceSize=64m"], &["nothing"]));
    let start = format!("strip -o /tmp/bare.so {library}; mount --bind /tmp/bare.so {library}\n{java}");
    assert_observed_in_sandbox(&start, "", "lacks the symbols that tell how full it is");
}

fn assert_observed_in_sandbox(start: &str, prepare: &str, cause: &str) {
    let recording = Recording::new();
    let record = sandbox::words(&recording.command(&["-d", "100ms", "--pid", "Cramped"]));
    jdk::succeed(&mut sandbox::shell(&format!("{start}\n{prepare}\n{record}")));
    let report = recording.report();
    assert_warns(&report, &["is observed", cause, "--force-attach"]);
    assert_eq!(report["jvms"][0]["attached"], false);
}

#[test]
#[ignore = "needs root"]
fn slow_to_reach_its_safepoints_so_far() {
    let options = ["-XX:GuaranteedSafepointInterval=0", "-XX:+UseSerialGC", "-Xbatch"];
    assert_survives(
        Program::ready(&mut cramped(17, &options, &["slow safepoint"])),
        "on average to reach a safepoint",
    );
}

fn with_descriptors(left: &str) -> Program {
    // Otherwise the JVM now and then has a file of its cgroup open, and that descriptor comes free later.
    let java = cramped(17, &["-XX:-UseContainerSupport"], &["descriptors", left]);
    Program::ready(&mut wrapped(&["prlimit", "--nofile=64:64"], &java))
}

#[test]
#[ignore = "needs root"]
fn short_of_descriptors_whatever_asks_for_the_agent_unless_it_is_forced() {
    let mut workload = with_descriptors("10");
    let (pid, cause, directory) = (workload.pid(), "short of file descriptors", scratch());
    for flags in [&[][..], &["--attach"], &["--exact"], &["--alloc"], &["--count", "Stage.burn"]] {
        assert_left_alone(pid, flags, cause);
    }
    let mut server = Server::start(
        fjbpf(&["serve", "--attach", "--pid", &pid.to_string(), "--dir"]).arg(directory.path()),
    );
    server.program.until("fjbpf: pid");
    assert!(server.program.said(cause) && !has_agent(pid));
    assert_counted(pid, &["--force-attach"]);
    workload.finish_unharmed();
}

#[test]
#[ignore = "needs root"]
fn an_attach_that_gets_no_answer_delays_no_sample_and_leaves_no_trigger() {
    let workload = with_descriptors("0");
    let (pid, recording) = (workload.pid(), Recording::new());
    Recording::stop(recording.start(pid, &["--force-attach"]));
    let report = recording.report();
    assert_warns(&report, &["no file descriptor left"]);
    // The recording ended as soon as the attempt had failed, so all its samples are from before that.
    assert!(number(&report["duration_ns"]) > 5_000_000_000 && number(&report["samples"]["total"]) > 500);
    assert!(!fs::exists(format!("/tmp/.attach_pid{pid}")).unwrap());
}

#[test]
#[ignore = "needs root"]
fn a_jvm_that_gains_room_gets_the_agent_then() {
    let cgroup = Limited::new("pids");
    let mut workload = Program::ready(&mut cgroup.holding(&spin(17, &[])));
    cgroup.set(&["pids.max"], cgroup.get(&["pids.current"]));
    let recording = Recording::new();
    let mut recorder = recording.start(workload.pid(), &[]);
    cgroup.set(&["pids.max"], 1000);
    wait_until("it is hooked", || workload.step("ready")["hooked"] == "true");
    (0..2).for_each(|_| drop(recorder.until("fjbpf: pid")));
    Recording::stop(recorder);
    let report = recording.report();
    assert_warns(&report, &["has the agent now"]);
    assert!(number(&report["jvms"][0]["counted_ns"]) < number(&report["duration_ns"]) / 2);
}

#[test]
#[ignore = "needs root"]
fn on_its_way_to_a_safepoint_that_it_never_reaches() {
    let workload = Program::ready(&mut cramped(17, &["-XX:+UseSerialGC", "-Xbatch"], &["safepoints"]));
    workload.let_on();
    wait_until("the collection is held up", || doctor(workload.pid()).contains("stuck at a safepoint"));
    assert_left_alone(workload.pid(), &[], "stuck at a safepoint");
}

#[test]
#[ignore = "needs root"]
fn a_jvm_that_has_used_up_its_room_meanwhile_has_no_class_replaced_at_the_end() {
    let options = ["-XX:MaxMetaspaceSize=20m", "-XX:+ExitOnOutOfMemoryError", "-Xlog:redefine+class+load"];
    let mut workload = Program::start(&mut cramped(17, &options, &["Metaspace", "100000", "later"]));
    workload.until("roomy");
    let recording = Recording::new();
    let recorder = recording.start(workload.pid(), &["--exact", "--count", "Stage.burn"]);
    workload.step("ready");
    let replaced = |workload: &Program| workload.output.iter().filter(|it| it.contains("redefined")).count();
    let for_hooks = replaced(&workload);
    Recording::stop(recorder);
    workload.finish_unharmed();
    assert!(for_hooks > 0 && replaced(&workload) == for_hooks, "{:#?}", workload.output);
    assert_warns(&recording.report(), &["keeps its hooks, switched off", "short of Metaspace"]);
}

#[test]
#[ignore = "needs root"]
fn limits_that_fjbpf_cannot_see_are_read_through_the_jvm_or_else_taken_for_tight() {
    let blind = |command: &Command| {
        wrapped(
            &["unshare", "--mount", "sh", "-c", "umount -Rl /sys/fs/cgroup && exec \"$@\"", "sh"],
            command,
        )
    };
    let java = cramped(17, &[], &["nothing"]);
    for (java, cause) in [(blind(&java), "cannot see its cgroup"), (java, "short of threads in its cgroup")] {
        let (cgroup, recording) = (Limited::new("pids"), Recording::new());
        let mut workload = Program::ready(&mut cgroup.holding(&java));
        cgroup.set(&["pids.max"], cgroup.get(&["pids.current"]));
        jdk::succeed(&mut blind(&recording.command(&["-d100ms", "--pid", &workload.pid().to_string()])));
        assert_warns(&recording.report(), &["is observed", cause]);
        workload.finish_unharmed();
    }
}

fn in_a_loop_that_no_safepoint_has_waited_for_yet(version: u32) {
    // Nothing must have the JVM stop by itself.
    let quiet =
        ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:-UseBiasedLocking", "-XX:+UnlockDiagnosticVMOptions"];
    let options =
        [&quiet[..], &["-XX:GuaranteedSafepointInterval=0", "-XX:+UseSerialGC", "-Xbatch"]].concat();
    let mut workload = Program::ready(&mut cramped(version, &options, &["polls"]));
    assert_left_alone(workload.pid(), &[], "long loop with no safepoint");
    workload.step("ready");
}
