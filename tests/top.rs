//! The live view, driven through a pseudo-terminal.

use fjbpf_terminal::Terminal;
use rustix::process::{Pid, Signal, kill_process};

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::sandbox::{shell, started, words};
use crate::support::{fjbpf, jdk};

const F12: &str = "\x1b[24~";

/// The seconds of profile that the screen's first line says it covers.
fn covered(screen: &str) -> f64 {
    let (figure, unit) = screen
        .split("   ")
        .find_map(|part| part.split_once(' ').filter(|(_, unit)| ["ms", "s"].contains(unit)))
        .unwrap();
    figure.parse::<f64>().unwrap() / if unit == "ms" { 1000.0 } else { 1.0 }
}

#[test]
#[ignore = "needs root"]
fn top_shows_the_hot_method_at_once_and_leaves_all_as_it_was_however_it_ends() {
    for version in [17, 25] {
        let mut waits = Vec::new();
        for (ending, status) in [("q", 0), ("\x03", 0), ("SIGTERM", 0), (F12, 101)] {
            let mut workload = Program::ready(&mut spin(version, &[]));
            let start = std::time::Instant::now();
            let mut top = Terminal::run(&fjbpf(&["top", "--pid", &workload.pid().to_string()]));
            let screen = top.wait_for(&["Spin."]);
            waits.push(start.elapsed());
            assert!(
                covered(&screen) < 2.0
                    && screen
                        .lines()
                        .take(8)
                        .any(|line| line.contains("Spin.mix") || line.contains("Spin.hotLoop")),
                "{screen}"
            );
            assert_eq!(workload.step("ready")["hooked"], "true");
            match ending {
                "SIGTERM" => {
                    kill_process(Pid::from_raw(top.pid().cast_signed()).unwrap(), Signal::TERM).unwrap()
                }
                keys => top.press(keys),
            }
            assert_eq!(top.finish(), status, "{ending:?}");
            assert_eq!(top.text().contains("panicked"), ending == F12);
            assert_eq!(workload.step("ready")["hooked"], "false", "{ending:?}");
            workload.finish_unharmed();
        }
        println!("JDK {version}: the hot method showed after {waits:.2?}");
        // The quickest of the four first attaches, so that a stall of the machine is not blamed on fjbpf.
        assert!(waits.iter().any(|wait| wait.as_secs() < 2), "{waits:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn plain_top_lists_every_process_and_attaches_only_on_a_yes() {
    let script = format!("{}\n{}", started(&spin(21, &[])), words(&fjbpf(&["top"])));
    let mut top = Terminal::run(&shell(&format!("exec 2>/dev/null\n{script}")));
    top.wait_for(&["Spin.", "%"]);
    assert!(top.wait_for(&["Attach to this JVM? [Y/n]", "Spin"]).contains("recompiles all its code"));
    top.press("n7");
    top.wait_for(&["sleep", "0.0%"]);
    top.wait_for(&["Spin (JDK 21", "observed"]);
    top.press("2");
    top.wait_for(&["Counts and steals need the agent"]);
    top.press("a");
    top.wait_for(&["Attach to this JVM?"]);
    top.press("y7");
    top.wait_for(&["Spin (JDK 21", "attached"]);
    top.press("3");
    top.wait_for(&["  worker-1", "%"]);
    top.press("q");
    assert_eq!(top.finish(), 0);
}

#[test]
#[ignore = "needs root"]
fn top_prints_plain_tables_when_its_output_is_no_terminal() {
    let workload = Program::ready(&mut spin(17, &[]));
    let printed = jdk::succeed(&mut fjbpf(&["top", "-d", "1500ms", "--pid", &workload.pid().to_string()]));
    assert!(!printed.contains('\x1b') && printed.matches("\nHot spots\n").count() == 2, "{printed}");
    assert!(
        ["Spin$Task", "ForkJoinPool-1-worker-1", "whole stacks"].iter().all(|words| printed.contains(words)),
        "{printed}"
    );
}

#[test]
#[ignore = "needs root"]
fn the_demo_shows_its_task_types_and_takes_its_jvm_along_when_it_quits() {
    let mut demo = Terminal::run(&fjbpf(&["demo"]));
    let screen = demo.wait_for(&["Demo$Checksum", " ns "]);
    ["Demo$Tile", "Demo.countPrimes", "Demo.median", "(overhead)"]
        .into_iter()
        .for_each(|name| drop(demo.wait_for(&[name])));
    let pid = screen.split_once("pid ").unwrap().1.split(' ').next().unwrap();
    demo.press("q");
    assert_eq!(demo.finish(), 0);
    assert!(!std::path::Path::new("/proc").join(pid).exists());
}
