//! The agent's perf map leaves the program its `/tmp` and other tools their maps, and risks no crash.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::Recording;
use crate::support::{jdk, sandbox};

#[test]
#[ignore = "needs root"]
fn it_takes_a_small_part_of_a_small_tmp() {
    // With every method compiled, the map would be several times as large as the file system.
    let java = sandbox::words(&spin(25, &["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:+DebugNonSafepoints"]));
    let launch = sandbox::words(&crate::support::fjbpf(&["record", "-o", "/dev/null", "--"]));
    let script =
        format!("mount -o remount,size=3m /tmp\n{launch} {java}\nstat -c size=%s /tmp/perf-*.map; echo done");
    let mut both = Program::ready(&mut sandbox::shell(&script));
    both.finish_unharmed();
    let size: u64 = both.output.iter().find_map(|line| line.strip_prefix("size=")).unwrap().parse().unwrap();
    assert!((50_000..(3 << 20) / 10).contains(&size), "{size}");
}

#[test]
#[ignore = "needs root"]
fn another_tools_map_stays_as_it_is() {
    let workload = Program::ready(&mut spin(25, &[]));
    let (pid, path) = (workload.pid(), format!("/tmp/perf-{}.map", workload.pid()));
    let write_theirs = || {
        jdk::succeed(jdk::tool(25, "jcmd").args([&pid.to_string(), "Compiler.perfmap"]));
        fs::read(&path).unwrap()
    };
    let theirs = write_theirs();
    assert_eq!(Recording::of_pid(pid, "300ms", &[]).report()["jvms"][0]["attached"], true);
    assert!(fs::read(&path).unwrap() == theirs);

    // The agent's own map is renewed by the next run, but not once the other tool has written over it.
    fs::remove_file(&path).unwrap();
    let inode = || std::os::unix::fs::MetadataExt::ino(&fs::metadata(&path).unwrap());
    drop(Recording::of_pid(pid, "300ms", &[]));
    let (first, _kept) = (inode(), fs::File::open(&path));
    drop(Recording::of_pid(pid, "300ms", &[]));
    assert_ne!(inode(), first);
    let theirs = write_theirs();
    drop(Recording::of_pid(pid, "300ms", &[]));
    assert!(fs::read(&path).unwrap() == theirs);
}

/// One of the JVM's boolean variables, by its name in the symbol table.
fn variable(version: u32, pid: u32, name: &str) -> bool {
    let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let symbols = jdk::succeed(Command::new("nm").arg("--demangle").arg(jdk::library(version)));
    let symbol = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let start = maps.lines().find(|line| line.ends_with("/libjvm.so")).unwrap().split('-').next().unwrap();
    let (memory, mut value) = (fs::File::open(format!("/proc/{pid}/mem")).unwrap(), [0]);
    memory.read_exact_at(&mut value, hex(start) + hex(&symbol[..16])).unwrap();
    value != [0]
}

/// The crash needs two threads to meet within a few instructions, so the test looks for what makes it possible.
#[test]
#[ignore = "needs root"]
fn an_older_jdk_does_not_report_compiled_methods_while_its_classes_are_replaced() {
    for (version, option) in
        [(8, "-Xmixed"), (11, "-Xmixed"), (17, "-XX:-DebugNonSafepoints"), (21, "-Xmixed")]
    {
        let (mut workload, recording) = (Program::ready(&mut spin(version, &[option])), Recording::new());
        let pid = workload.pid();
        let state = || {
            ["JvmtiExport::_should_post_compiled_method_load", "DebugNonSafepoints"]
                .map(|it| variable(version, pid, it))
        };
        let recorder = recording.start(pid, &[]);
        assert_eq!(workload.step("ready")["hooked"], "true");
        assert_eq!(state(), [false, option == "-Xmixed"], "JDK {version}");
        Recording::stop(recorder);
        assert_eq!(state(), [false; 2], "JDK {version}, afterwards");
    }
}

#[test]
#[ignore = "needs root"]
fn beside_the_agent_alone_only_a_newer_jdk_gets_hooks() {
    for version in [21, 25] {
        let mut workload =
            Program::ready(&mut spin(version, &[&format!("-agentpath:{}", crate::agent_alone::library())]));
        let report = Recording::of_pid(workload.pid(), "1", &[]).report();
        workload.finish_unharmed();
        let is_refused = report["warnings"].to_string().contains("hooks could then crash the JVM");
        assert_eq!(
            (is_refused, report["pools"][0]["steals"].is_null()),
            (version == 21, version == 21),
            "{}",
            report["warnings"]
        );
    }
}
