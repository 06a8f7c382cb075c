//! Frames have the right names, whatever the runtime does with its code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::program::Program;
use crate::support::recording::{Recording, list, number, row};
use crate::support::{jdk, on_every_jdk, sandbox, scratch, wait_until};

on_every_jdk! {
    code_that_takes_unloaded_codes_place_has_its_own_name [11, 21],
    an_inlined_hot_method_appears_with_its_line [8, 21],
}

pub const CHURN: [&str; 4] = ["-XX:ReservedCodeCacheSize=4m", "-XX:+UseSerialGC", "-Xmx32m", "Churn"];

fn code_that_takes_unloaded_codes_place_has_its_own_name(version: u32) {
    let recording = Recording::new();
    let log = recording.path.with_file_name("compilations");
    let logging = ["-XX:+LogCompilation", &format!("-XX:LogFile={}", log.display())];
    let mut workload = Program::ready(&mut jdk::java(version, &[&logging[..], &CHURN].concat()));
    let mut recorder = recording.start(workload.pid(), &["--attach"]);
    wait_until("compiled code has had its place reused many times", || {
        let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let log = fs::read_to_string(&log).unwrap_or_default();
        for (address, name) in log.lines().filter_map(|line| {
            Some((line.split_once(" entry='")?.1.split('\'').next()?, line.split_once("$Gen")?.1.get(..6)?))
        }) {
            names.entry(address.into()).or_default().insert(name.into());
        }
        std::thread::sleep(Duration::from_millis(200));
        names.values().map(|names| names.len() - 1).sum::<usize>() > 500
    });
    // On a busy machine fjbpf is late now and then, and several classes come and go before it reads their samples.
    // That can happen in the middle of a walk too, as it mostly does while a backlog is being worked off.
    for running in [100_000, 100_000, 100_000, 300, 600, 900, 1200, 100_000] {
        recorder.signal(Signal::STOP);
        std::thread::sleep(Duration::from_millis(100));
        recorder.signal(Signal::CONT);
        std::thread::sleep(Duration::from_micros(running));
    }
    let status = workload.step("ready");
    let [generated, unloaded] = ["generated", "unloaded"].map(|key| status[key].parse::<u64>().unwrap());
    assert!(unloaded + 12 >= generated, "the hooks hold on to classes: {status:?}");
    workload.finish_unharmed();
    recorder.finish();

    let (mut right, mut all) = (0, 0);
    for (stack, samples) in recording.stacks(&["--tiers"]) {
        let number_after = |prefix, digits| {
            stack.iter().filter_map(move |frame: &String| {
                frame.strip_prefix(prefix)?.get(..digits)?.parse::<u64>().ok()
            })
        };
        if let Some(phase) =
            number_after("Churn.phase", 1).next().filter(|_| number_after("Churn$Gen", 6).count() > 0)
        {
            all += samples;
            if number_after("Churn$Gen", 6).all(|class| class % 5 == phase) {
                right += samples;
            } else {
                let own: Vec<_> = stack.iter().filter(|frame| frame.starts_with("Churn")).collect();
                println!("wrong in {samples}: {own:?}");
            }
        }
    }
    println!("churn {version}: {right} of {all} named right");
    assert!(all >= 500 && right * 100 >= all * 99, "{right} of {all}");
}

fn an_inlined_hot_method_appears_with_its_line(version: u32) {
    let source = fs::read_to_string(jdk::tests_dir().join("java/Spin.java")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("the hot line")).unwrap();
    let recording = Recording::new();
    let mut run = Program::ready(&mut recording.launching(&["-d", "1500ms"], &jdk::java(version, &["Spin"])));
    run.until("fjbpf: profiling has ended");
    run.finish_unharmed();
    assert!(recording.share(&["--lines", "--tiers"], "Spin.hotLoop", &format!(";Spin.mix:{line}_[i]")) > 0.5);
}

#[test]
#[ignore = "needs root"]
fn interpreted_methods_are_named_from_the_first_moment() {
    // `compute` itself gets about one sample in a round, and a busy machine may make only three rounds in a second.
    let recording = Recording::of_run(&jdk::java(17, &["-Xint", "-Xshare:off", "Streams", "5"]));
    let report = recording.report();
    assert!(number(&row(&report["methods"], "name", "java.lang.System.initPhase2")["total_ns"]) > 0);
    let compute = row(&report["methods"], "name", "Streams$Fib.compute");
    assert!(number(&compute["self_ns"]) > 0 && compute["tiers"]["interpreted_ns"] == compute["self_ns"]);
}

#[test]
#[ignore = "needs root"]
fn lambdas_have_the_same_names_in_two_runs() {
    for version in [8, 17, 25] {
        let names = [Vec::new(), vec!["-Xshare:off"]].map(|options| {
            let report =
                Recording::of_run(&jdk::java(version, &[&options[..], &["Labels", "launched"]].concat()))
                    .report();
            let methods = list(&report["methods"]).iter().map(|method| method["name"].as_str().unwrap());
            let lambdas: Vec<_> = methods.filter(|name| name.contains("$$Lambda")).collect();
            assert!(
                lambdas.contains(&"Labels$$Lambda.accept")
                    && lambdas.iter().all(|name| name.contains("$$Lambda.")),
                "{lambdas:?}"
            );
            assert!(!lambdas.iter().any(|name| name.contains(".0x")), "{lambdas:?}");
            list(&report["tasks"]).iter().map(|task| task["type"].to_string()).collect::<BTreeSet<_>>()
        });
        assert_eq!(names[0], names[1]);
    }
}

#[test]
#[ignore = "needs root"]
fn another_runtime_is_named_from_its_perf_map_and_never_signalled() {
    // Like OpenJ9, it has a libjvm.so that is not HotSpot's, and catches SIGQUIT.
    let mut runtime = Program::ready(
        Command::new(jdk::built().join("foreign_jit")).env("LD_PRELOAD", jdk::built().join("libjvm.so")),
    );
    let report = Recording::of_pid(runtime.pid(), "1", &[]).report();
    assert_eq!(runtime.step("done")["signals"], "0");
    assert_eq!(
        (&report["methods"][0]["name"], list(&report["jvms"]).len()),
        (&"shop/Orders.total(Ljava/util/List;)J_scorching".into(), 0)
    );
}

#[test]
#[ignore = "needs root"]
fn a_jvm_with_an_unknown_layout_has_the_field_named_and_spoils_no_other() {
    let (directory, library) = (scratch(), jdk::home(25).join("lib/server/libjvm.so"));
    let mut bytes = fs::read(&library).unwrap();
    let field = bytes.windows(13).position(|window| window == b"_constMethod\0").unwrap();
    bytes[field + 1] = b'X';
    let altered = directory.path().join("libjvm.so");
    fs::write(&altered, bytes).unwrap();

    let recording = Recording::new();
    let odd = sandbox::words(&jdk::java(25, &["Streams", "2"]));
    let sound = sandbox::words(&jdk::java(17, &["Shares", "launched"]));
    let (bind, record) = (
        format!("mount --bind {} {}", sandbox::path(altered), sandbox::path(library)),
        sandbox::words(&recording.command(&[])),
    );
    jdk::succeed(&mut sandbox::shell(&format!("{bind}\n{record} -- bash -c \"{odd} & {sound}; wait\"")));
    let report = recording.report();
    assert!(
        list(&report["warnings"])
            .iter()
            .any(|it| it.as_str().unwrap().contains("no field Method::_constMethod")),
        "{}",
        report["warnings"]
    );
    assert_eq!(list(&report["jvms"]).len(), 1);
    assert!(recording.share(&[], "Shares.work;Stage.burn", "ForkJoinTask.doExec;") > 0.99);
    // The odd one's compiled code is still named, by its agent's map.
    assert!(list(&report["methods"]).iter().any(|it| it["name"].as_str().unwrap().contains(" inlined in ")));
}
