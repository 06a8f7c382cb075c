//! The agent's perf map leaves the program its `/tmp`, and other tools their maps.

use std::fs;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::Recording;
use crate::support::{jdk, sandbox};

#[test]
#[ignore = "needs root"]
fn it_takes_a_small_part_of_a_small_tmp() {
    // With every method compiled, the map would be several times as large as the file system.
    let java = sandbox::words(&spin(17, &["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:+DebugNonSafepoints"]));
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
    let workload = Program::ready(&mut spin(17, &[]));
    let (pid, path) = (workload.pid(), format!("/tmp/perf-{}.map", workload.pid()));
    let write_theirs = || {
        jdk::succeed(jdk::tool(17, "jcmd").args([&pid.to_string(), "Compiler.perfmap"]));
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
