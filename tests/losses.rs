//! What was recorded stays readable, and what was lost is counted.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::{Recording, assert_near, number};
use crate::support::{capped, fjbpf, jdk};

const HEADER: &[u8] = b"FJBPFREC\x01\0\0\0";

fn format_1() -> Vec<u8> {
    fs::read(jdk::tests_dir().join("recordings/format-1.data")).unwrap()
}

/// The status, the report if there is one, and the message.
fn report(bytes: &[u8]) -> (Option<i32>, Value, String) {
    let recording = Recording::new();
    fs::write(&recording.path, bytes).unwrap();
    let output = capped(fjbpf(&["report", "--json"]).arg(&recording.path)).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap_or_default(), said)
}

/// What is worked out from the recorded figures, and has been corrected since. `CHANGELOG.md` tells how.
const CORRECTED: [&str; 6] = [
    ".tasks[].cycles",
    ".pools[].queues.mean_queued",
    ".jvms[].cpu.application_ns",
    ".jvms[].cpu.kernel_ns",
    ".jvms[].timeline.heap_used_bytes",
    ".blocking",
];

/// A later version may add keys and correct what it works out. Every key stays, and so does all that was counted.
fn assert_holds(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(keys)) => keys.iter().for_each(|(key, value)| {
            assert_holds(actual.get(key).expect(key), value, &format!("{path}.{key}"))
        }),
        (Value::Array(actual), Value::Array(expected)) => {
            let is_corrected = CORRECTED.iter().any(|it| path.starts_with(it));
            assert!(is_corrected || actual.len() == expected.len(), "{path}");
            let [actual, expected] = [actual, expected].map(|rows| {
                let mut rows: Vec<_> = rows.iter().collect();
                rows.sort_by_key(|row| row["name"].as_str().filter(|_| path == ".methods"));
                rows
            });
            actual
                .into_iter()
                .zip(expected)
                .for_each(|(actual, expected)| assert_holds(actual, expected, &format!("{path}[]")))
        }
        _ if CORRECTED.iter().any(|it| path.starts_with(it)) => {}
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn a_recording_of_each_format_gives_its_report() {
    for (format, name) in [(1, "1"), (2, "2"), (2, "2-memory")] {
        let saved =
            |ending| fs::read(jdk::tests_dir().join(format!("recordings/format-{name}.{ending}"))).unwrap();
        assert_eq!(saved("data")[8], format);
        let (status, actual, said) = report(&saved("data"));
        assert_eq!((status, &*said), (Some(0), ""));
        assert_holds(&actual, &serde_json::from_slice(&saved("json")).unwrap(), "");
    }
}

#[test]
fn damage_anywhere_is_reported_and_the_other_chunks_are_read() {
    let sound = format_1();
    let samples = number(&report(&sound).1["samples"]["total"]);
    for at in [0, 8, HEADER.len() + 5, sound.len() / 2, sound.len() - 1] {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        let (status, report, said) = report(&bytes);
        assert!(
            status == Some(0) && report["truncated"] == true && said.contains("truncated"),
            "byte {at}: {said}"
        );
        let read = number(&report["samples"]["total"]);
        assert!(
            if at < HEADER.len() { read == samples } else { read > 0 && read <= samples },
            "byte {at}: {read} of {samples}"
        );
    }
}

fn chunk(compressed: &[u8], plain_len: u32) -> Vec<u8> {
    let lengths = [compressed.len() as u32, plain_len].map(u32::to_le_bytes).concat();
    let checksum = crc32fast::hash(&[&lengths, compressed].concat());
    [b"FJCK", &lengths[..], &checksum.to_le_bytes(), compressed].concat()
}

#[test]
fn what_is_past_the_limits_is_refused_within_the_caps() {
    // A zstd frame of blocks that each repeat one byte 128 Ki times: 64 GiB in all.
    let endless = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x58][..], &[0x02, 0, 0x10, 0x80].repeat(1 << 19)].concat();
    let many_stacks = zstd::bulk::compress(&[0x82, 5, 0x81, 0x82, 0, 0].repeat(8 << 20), 1).unwrap();
    let false_chunks = [&b"FJCK"[..], &(16_u32 << 20).to_le_bytes(), &[0; 8]].concat().repeat(2 << 20);
    let (sound, whole) = (format_1(), report(&format_1()).1["samples"].clone());
    for bad in
        [chunk(&endless, 200 << 20), chunk(&endless, u32::MAX), chunk(&many_stacks, 48 << 20).repeat(1000)]
    {
        let (status, report, said) = report(&[HEADER, &bad, &sound[HEADER.len()..]].concat());
        assert!(
            status == Some(0) && said.contains("damaged") && report["samples"] == whole,
            "{status:?} {said}"
        );
    }
    let (status, _, said) = report(&[HEADER, &false_chunks].concat());
    assert!(status == Some(1) && said.contains("false chunks"), "{status:?} {said}");
    let zeroes = capped(&fjbpf(&["report", "/dev/zero"])).output().unwrap();
    assert!(String::from_utf8_lossy(&zeroes.stderr).contains("not an fjbpf recording"));
}

#[test]
#[ignore = "needs root"]
fn a_killed_recorder_leaves_all_but_its_last_moments() {
    let (workload, recording) = (Program::ready(&mut spin(17, &[])), Recording::new());
    let (mut recorder, start) = (recording.start(workload.pid(), &[]), Instant::now());
    sleep(Duration::from_millis(3400));
    recorder.signal(Signal::KILL);
    let lived = start.elapsed();
    recorder.finish();
    let report = recording.report();
    let kept = Duration::from_nanos(number(&report["duration_ns"]));
    assert!(report["truncated"] == true && number(&report["samples"]["total"]) > 0);
    assert!(kept + Duration::from_millis(1500) >= lived, "{kept:?} of {lived:?}");
}

#[test]
#[ignore = "needs root"]
fn with_the_reader_stalled_delivered_and_lost_add_up_to_the_kernels_account() {
    let mut workload = Program::ready(
        Command::new("bash")
            .args(["-c", "echo ready; read; until read -t 0; do :; done; read; echo done; read"]),
    );
    let used = |pid: u32| {
        fs::read_to_string(format!("/proc/{pid}/schedstat"))
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let (recording, pid) = (Recording::new(), workload.pid());
    let recorder = recording.start(pid, &["-e", "cpu-clock"]);
    recorder.signal(Signal::STOP);
    let before = used(pid);
    workload.let_on();
    sleep(Duration::from_millis(2500));
    workload.step("done");
    let ticks = (used(pid) - before) * 1999 / 1_000_000_000;
    recorder.signal(Signal::CONT);
    Recording::stop(recorder);
    let samples = &recording.report()["samples"];
    let [delivered, lost] = ["total", "lost"].map(|key| number(&samples[key]));
    assert!(delivered > 0 && lost > ticks / 4, "{samples}");
    assert_near(delivered + lost, ticks, 3.0, "delivered and lost");
    assert!(recording.text(&[]).contains(&format!("lost {} ", fjbpf_model::text::count(lost))));
}
