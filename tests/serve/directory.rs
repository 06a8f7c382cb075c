//! Rotating recordings stay under their cap, outlast a kill and a full disk, and are read as one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fjbpf_terminal::Terminal;
use rustix::process::Signal;

use super::{LISTEN, Server, report, serve};
use crate::attaching::spin;
use crate::errors::assert_fails;
use crate::support::program::Program;
use crate::support::recording::{list, number, row};
use crate::support::sandbox::{shell, started, words};
use crate::support::{fjbpf, scratch, wait_until};
use crate::survival::steady;

/// With their sizes.
fn files(directory: &Path) -> Vec<(PathBuf, u64)> {
    let entries = fs::read_dir(directory).unwrap().flatten();
    let mut files: Vec<_> = entries.filter_map(|it| Some((it.path(), it.metadata().ok()?.len()))).collect();
    files.sort();
    files
}

#[test]
#[ignore = "needs root"]
fn the_newest_files_fit_the_cap_and_add_up_to_one_recording() {
    let (workload, parent) = (Program::ready(&mut steady(21, &[], &[])), scratch());
    let directory = parent.path().join("new/recordings");
    let command = |flags: &[&str]| {
        let mut command = serve(workload.pid(), &["-F499", "--dir", directory.to_str().unwrap()]);
        command.args(flags).env("SUDO_UID", "65534").env("SUDO_GID", "65534");
        command
    };
    let server = Server::start(&mut command(&["--max-size=400K"]));
    assert_fails(&mut command(&[]), 1, "another fjbpf keeps", "another directory");
    wait_until("the first files have gone", || {
        let files = files(&directory);
        assert!(files.iter().map(|it| it.1).sum::<u64>() <= 400_000, "{files:?}");
        files.first().is_some_and(|it| it.0 > directory.join("fjbpf-000002"))
    });
    let said = server.stop();
    assert!(!said.said("could not be written"), "{:#?}", said.output);
    for (path, mode) in [(&directory, 0o40700), (&files(&directory)[0].0, 0o100600)] {
        assert_eq!(path.metadata().map(|it| (it.uid(), it.mode())).unwrap(), (65534, mode));
    }
    let first = report(&directory, &[]);
    assert!(first["truncated"] == false && list(&first["warnings"]).is_empty(), "{}", first["warnings"]);

    // Another run carries the numbers on. Killed, it loses its last second alone.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let (killed, before) = (Server::start(&mut command(&[])), files(&directory).len());
    wait_until("it has written", || files(&directory).get(before).is_some_and(|it| it.1 > 100));
    killed.program.signal(Signal::KILL);
    drop(killed);
    let (whole, parts) = (report(&directory, &[]), files(&directory));
    assert!(parts.len() > 2 && whole["truncated"] == true, "{parts:?}");
    assert!(
        whole["warnings"][0].as_str().unwrap().starts_with("nothing was recorded for"),
        "{}",
        whole["warnings"]
    );
    let parts: Vec<_> = parts.iter().map(|(path, _)| report(path, &[])).collect();
    for figure in ["/duration_ns", "/samples/total", "/jvms/0/gc_count"] {
        let of = |report: &serde_json::Value| report.pointer(figure).map_or(0, number);
        assert_eq!(parts.iter().map(of).sum::<u64>(), of(&whole), "{figure}");
    }
    let count = |report: &serde_json::Value| number(&row(&report["tasks"], "type", "Steady$Sum")["count"]);
    let later =
        report(&directory, &["--from", &format!("{}", number(&first["duration_ns"]) as f64 / 1e9 + 1e-6)]);
    assert_eq!([count(&whole), count(&later)], [count(&first) + count(&later), count(parts.last().unwrap())]);

    Terminal::run(fjbpf(&["view"]).arg(&directory)).wait_for(&["Steady"]);
    assert_fails(
        fjbpf(&["report"]).arg(parent.path()),
        1,
        "no files from `fjbpf serve --dir`",
        "name a recording",
    );
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_is_counted_and_recording_resumes() {
    let script = [
        &started(&spin(17, &[])),
        "mkdir /tmp/disk; mount -t tmpfs -o size=256k disk /tmp/disk; cat /dev/zero > /tmp/disk/filler || true",
        &format!("{} & serving=$!", words(&fjbpf(&["serve", LISTEN, "--dir=/tmp/disk"]))),
        "read; ls /tmp/disk; rm /tmp/disk/filler; read; kill $serving; wait $serving",
        &format!("{} | grep -e truncated -e Spin", words(&fjbpf(&["report", "--json", "/tmp/disk"]))),
    ];
    let mut server = Server::start(&mut shell(&script.join("\n")));
    wait_until("seconds are lost", || server.metric("fjbpf_recording_chunks_lost_total") >= Some(2.0));
    server.program.step("filler");
    wait_until("it writes again", || server.metric("fjbpf_recordings_bytes") > Some(100.0));
    server.program.let_on();
    let said = &mut server.program;
    assert_eq!(said.finish(), Some(0), "{:#?}", said.output);
    assert_eq!(said.output.iter().filter(|line| line.contains("free some space")).count(), 1);
    let expected = ["could not be written", r#""truncated": false"#, "Spin$Task"];
    assert!(expected.iter().all(|words| said.said(words)), "{:#?}", said.output);
}

#[test]
#[ignore = "needs root"]
fn on_a_disk_smaller_than_the_cap_the_oldest_go() {
    let script = [
        &started(&steady(17, &[], &[])),
        "mkdir /tmp/disk; mount -t tmpfs -o size=256k disk /tmp/disk",
        "head -c 200k /dev/zero > /tmp/disk/fjbpf-000001-20200101T000000Z.data",
        &format!("{} & serving=$!", words(&fjbpf(&["serve", LISTEN, "-F1999", "--dir=/tmp/disk"]))),
        "while read; do echo first=$(ls /tmp/disk | head -1); echo listed; done; kill $serving; wait $serving",
    ];
    let mut server = Server::start(&mut shell(&script.join("\n")));
    wait_until("three files have gone", || {
        assert!(server.metric("fjbpf_recording_chunks_lost_total").is_none_or(|lost| lost == 0.0));
        server.program.step("listed")["first"].as_str() > "fjbpf-000004"
    });
    assert_eq!(server.program.finish(), Some(0));
    assert!(!server.program.said("could not be written"), "{:#?}", server.program.output);
}

#[test]
#[ignore = "needs root"]
fn on_a_disk_that_others_have_filled_into_roots_reserve_the_history_stays() {
    let script = [
        &started(&spin(17, &[])),
        "mkdir /tmp/disk; truncate -s 32m /tmp/image; mkfs.ext4 -q -m 50 /tmp/image; mount -o loop /tmp/image /tmp/disk",
        "mkdir /tmp/disk/kept; head -c 1m /dev/zero > /tmp/disk/kept/fjbpf-000001-20200101T000000Z.data",
        "head -c 16m /dev/zero > /tmp/disk/logs; sync -f /tmp/disk; echo available=$(stat -f -c %a /tmp/disk)",
        &words(&fjbpf(&["serve", "-d1500ms", "--dir=/tmp/disk/kept"])),
        "echo files=$(ls /tmp/disk/kept | wc -l)",
    ];
    let said = crate::support::jdk::succeed(&mut shell(&script.join("\n")));
    assert!(said.contains("available=0\n") && said.contains("files=2\n"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn while_the_disk_is_frozen_the_metrics_go_on_and_afterwards_nothing_is_missing() {
    let script = [
        &started(&spin(17, &[])),
        "mkdir /tmp/disk; truncate -s 16m /tmp/image; mkfs.ext4 -q /tmp/image; mount -o loop /tmp/image /tmp/disk",
        "trap 'fsfreeze -u /tmp/disk 2> /dev/null || true' EXIT",
        &format!("{} & serving=$!", words(&fjbpf(&["serve", LISTEN, "--attach", "--dir=/tmp/disk/kept"]))),
        "read; fsfreeze -f /tmp/disk; echo frozen; read -t 50 || true; fsfreeze -u /tmp/disk; kill $serving; wait $serving",
        &format!("{} | grep -e truncated -e nothing", words(&fjbpf(&["report", "--json", "/tmp/disk/kept"]))),
    ];
    let mut server = Server::start(&mut shell(&script.join("\n")));
    server.program.step("frozen");
    let mut counts = vec![server.metric("fjbpf_tasks_total")];
    let start = std::time::Instant::now();
    // It must be thawed whatever happens, or its writer could never be killed.
    while counts.len() < 8 && start.elapsed().as_secs() < 30 {
        counts.push(server.metric("fjbpf_tasks_total"));
        counts.dedup();
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let said = &mut server.program;
    assert_eq!((said.finish(), counts.len()), (Some(0), 8), "{:#?}", said.output);
    assert!(said.said("does not keep up") && said.said(r#""truncated": false"#), "{:#?}", said.output);
    assert!(!said.said("could not be written") && !said.said("nothing was recorded"), "{:#?}", said.output);
}
