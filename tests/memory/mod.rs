//! Where a process's memory is, who keeps it, and whether it keeps growing.

mod exports;
mod footprint;
mod keepers;
mod live;
mod native;
mod reported;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::jdk;
use crate::support::program::Program;
use crate::support::recording::{Recording, list};

/// `words` are JVM options, and the arguments of `Leaks`.
fn leaking(version: u32, options: &[&str], arguments: [&str; 2]) -> Command {
    jdk::java(version, &[&["-Xmx192m", "-Xmn32m"], options, &["Leaks"], &arguments].concat())
}

fn record(workload: &mut Command, flags: &[&str]) -> (Recording, BTreeMap<String, String>) {
    let (mut workload, recording) = (Program::ready(workload), Recording::new());
    let pid = workload.pid();
    let printed = recording.step(&mut workload, pid, flags);
    workload.finish_unharmed();
    (recording, printed)
}

mod thorough {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn javac_has_no_leak() {
        for version in jdk::from(11) {
            let (directory, recording) = (crate::support::scratch(), Recording::new());
            let javac = crate::stacks::javac(version, directory.path(), true);
            jdk::succeed(&mut recording.launching(&["--live", "--native-memory"], &javac));
            let report = recording.report();
            assert!(
                list(&report["native_memory"]).len() > 10 && leaks(&report).is_empty(),
                "{}",
                recording.text(&[])
            );
        }
    }
}

fn leaks(report: &Value) -> Vec<&Value> {
    list(&report["findings"]).iter().filter(|it| it["kind"] == "leak").collect()
}
