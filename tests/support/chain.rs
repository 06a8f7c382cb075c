//! Runs `Chain.java`, and holds stacks against the chain that it reports.

use std::process::Command;

use super::jdk;

pub fn command(version: u32, depth: usize, options: &[&str]) -> Command {
    let (depth, library) = (depth.to_string(), jdk::built().join("libchain.so"));
    let fixed = [
        "-XX:+ShowHiddenFrames",
        "-XX:MaxJavaStackTraceDepth=100000",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=exclude,Chain::interpreted",
        "-XX:CompileCommand=dontinline,Chain::compiled",
        "-XX:CompileCommand=inline,Chain::inlined",
    ];
    jdk::java(version, &[&fixed, options, &["Chain", &depth, library.to_str().unwrap()]].concat())
}

/// Root first, as `Class.method:line`, without the suffixes that change between runs.
pub fn parse(reported: &str) -> Vec<String> {
    let stable = |frame: &str| {
        let (class, method) = frame.rsplit_once('.').unwrap();
        let class = class.split('/').next().unwrap();
        format!("{}.{method}", class.find("$$Lambda").map_or(class, |at| &class[..at + 8]))
    };
    reported.trim_end_matches(';').split(';').map(stable).collect()
}
