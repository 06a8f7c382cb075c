//! Each way of naming a target.

use std::process::Command;

use rustix::process::Signal;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, list, number, row};
use crate::support::sandbox::{Cgroup, shell, started, words};
use crate::support::{jdk, scratch};
use crate::tasks::assert_counts;

fn names(recording: &Recording) -> Vec<String> {
    let mut names: Vec<_> = list(&recording.report()["processes"])
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs root"]
fn jvms_are_found_by_name_and_a_doubt_lists_the_candidates() {
    let (recording, directory) = (Recording::new(), scratch());
    let jar = directory.path().join("app.jar");
    jdk::succeed(jdk::tool(17, "jar").arg("cfe").arg(&jar).arg("Spin").arg("-C").arg(jdk::built()).arg("."));
    let jvms = [
        spin(17, &[]),
        spin(8, &[]),
        jdk::java(25, &["Shares", "late"]),
        jdk::java(11, &["-jar", jar.to_str().unwrap()]),
    ];
    let record =
        |name: &str| words(&recording.command(&["-d", "300ms", "--pid", name])) + " 2>&1 || echo status $?";
    let script: Vec<_> =
        jvms.iter().map(started).chain(["Spin", "Nobody", "Shares,app.jar"].map(record)).collect();
    let said = jdk::succeed(&mut shell(&script.join("\n")));
    let lines: Vec<_> = said.lines().collect();
    assert!(
        lines[0].contains("several JVMs are called Spin") && lines[0].matches(" Spin").count() == 3,
        "{said}"
    );
    assert!(
        lines[2].contains("no JVM is called Nobody")
            && lines[2].contains(" app.jar")
            && lines[2].contains(" Shares"),
        "{said}"
    );
    assert_eq!([lines[1], lines[3]], ["status 1"; 2]);
    assert_eq!(names(&recording), ["Shares", "app.jar"]);
}

#[test]
#[ignore = "needs root"]
fn a_cgroup_takes_in_those_below_it_and_no_others() {
    let (cgroup, recording) = (Cgroup::new("inner"), Recording::new());
    let member = format!(
        "exec 8< <(sleep 600 | (echo 0 > {}/cgroup.procs; exec {})); read -u 8",
        cgroup.inner.display(),
        words(&spin(17, &[]))
    );
    let record = words(&recording.command(&["-d", "500ms", "--cgroup", &cgroup.name]));
    let output =
        shell(&format!("{}\n{member}\n{record}", started(&jdk::java(21, &["Churn"])))).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(names(&recording), ["Spin"]);
    assert!(number(&row(&recording.report()["tasks"], "type", "Spin$Task")["cpu_ns"]) > 0);
}

#[test]
#[ignore = "needs root"]
fn a_jvm_started_by_maven_is_counted_exactly() {
    let mut maven = Command::new("mvn");
    maven
        .args(["--quiet", "--offline", "--batch-mode", "--file"])
        .arg(jdk::tests_dir().join("maven/pom.xml"));
    maven.arg(format!("-Dmaven.repo.local={}", jdk::target_dir().join("tools/maven").display()));
    // The plugin may have come through a mirror that root's settings do not name.
    maven.arg("-Daether.enhancedLocalRepository.trackingFilename=none");
    maven.arg(format!("-Dclasses={}", jdk::built().display())).args(["-Dexec.args=launched", "exec:java"]);
    let recording = Recording::new();
    let mut run = Program::start(&mut recording.launching(&[], &maven));
    // Maven may put an escape sequence before the first line.
    run.step("done");
    let counted = run
        .output
        .iter()
        .filter_map(|line| line.split_once('='))
        .filter(|(_, count)| count.parse::<u64>().is_ok());
    let counted = counted.map(|(key, count)| (key.into(), count.into())).collect();
    run.finish_unharmed();
    assert_counts(&recording.report(), &counted, "mvn exec:java");
}

#[test]
#[ignore = "needs root"]
fn every_jvm_that_a_wrapper_script_starts_is_counted() {
    let [first, second] = [(8, &["Streams", "0.2"][..]), (25, &["Counting"])].map(|(version, it)| {
        let java = jdk::java(version, it);
        [java.get_program()]
            .into_iter()
            .chain(java.get_args())
            .map(|word| format!("'{}' ", word.display()))
            .collect::<String>()
    });
    let mut script = Command::new("sh");
    script.args(["-c", &format!("{first}; {second} \"$1\"; exit"), "sh"]);
    let (recording, counted) = Recording::of_workload(Way::Launched, script);
    assert_eq!(names(&recording), ["Counting", "Streams", "sh"]);
    let tasks = &recording.report()["tasks"];
    assert_eq!(row(tasks, "type", "Counting$Fib")["count"].to_string(), counted["count Counting$Fib"]);
    assert!(number(&row(tasks, "type", "Streams$Fib")["count"]) > 0);
}

#[test]
#[ignore = "needs root"]
fn record_exits_as_its_command_did_and_leaves_its_output_alone() {
    let run = |words: &[&str]| {
        Recording::new().launching(&[], Command::new(words[0]).args(&words[1..])).output().unwrap()
    };
    let output = run(&["sh", "-c", "echo out; exit 7"]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"out\n"[..]));
    let codes = [&["sh", "-c", "kill -9 $$"][..], &["/no/such/program"], &["/etc/passwd"]]
        .map(|words| run(words).status.code());
    assert_eq!(codes, [Some(137), Some(127), Some(126)]);
}

#[test]
#[ignore = "needs root"]
fn a_duration_ends_the_recording_and_the_hooks_but_not_the_command() {
    let recording = Recording::new();
    let mut run = Program::ready(&mut recording.launching(&["-d", "3"], &spin(25, &[])));
    assert_eq!(run.step("ready")["hooked"], "true");
    run.until("fjbpf: profiling has ended");
    assert_eq!(recording.report()["truncated"], false);
    assert_eq!(run.step("ready")["hooked"], "false");
    run.signal(Signal::TERM);
    run.until("fjbpf: wrote");
    assert_eq!(run.finish(), Some(143));
}

#[test]
#[ignore = "needs root"]
fn the_ebpf_programs_log_only_when_asked() {
    let logs = |flags: &[&str]| {
        let output = Recording::new().launching(flags, &Command::new("true")).output().unwrap();
        String::from_utf8_lossy(&output.stderr).contains("following pid")
    };
    assert_eq!([logs(&[]), logs(&["-v"])], [false, true]);
}
