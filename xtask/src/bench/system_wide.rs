//! Measures fjbpf's own memory while it profiles every process, and whether that grows.
//!
//! `top` in a pseudo-terminal, `record` and `serve`, each with `--attach`, watch three busy JVMs in a new PID namespace,
//! for ten seconds a round. The memory is read at the end of each round. It is the RSS outside the rings and
//! maps, plus the whole size of the perf rings, plus the memlock of the BPF maps. The kernel counts only part of a
//! mapped ring as resident, or some of it twice, so the plain RSS is shown apart.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::jvm::Jvm;
use super::process::{Process, field};
use super::recorder::Recorder;
use super::setup::Bench;
use super::terminal;

const PROGRAMS: [&str; 3] = ["recursive", "futures", "Mixed"];
const ROUND: Duration = Duration::from_secs(10);

/// In MB.
#[derive(Default)]
struct Memory {
    resident: f64,
    anonymous: f64,
    resident_rings: f64,
    perf_rings: f64,
    bpf_maps: f64,
}

impl Memory {
    fn of(pid: u32) -> Result<Self> {
        let (mut memory, mut is_perf, mut is_map) = (Self::default(), false, false);
        for line in fs::read_to_string(format!("/proc/{pid}/smaps"))?.lines() {
            let megabytes = |key| field(line, key).unwrap_or_default() * 1024.0 / 1e6;
            if line.split(' ').next().is_some_and(|first| !first.ends_with(':')) {
                is_perf = line.ends_with("[perf_event]");
                is_map = line.ends_with("bpf-map");
            }
            memory.resident += megabytes("Rss:");
            memory.anonymous += megabytes("Anonymous:");
            memory.resident_rings += if is_perf || is_map { megabytes("Rss:") } else { 0.0 };
            memory.perf_rings += if is_perf { megabytes("Size:") } else { 0.0 };
        }
        let files = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
        let maps: BTreeMap<_, _> = files
            .filter_map(|file| fs::read_to_string(file.path()).ok())
            .filter_map(|info| Some((field(&info, "map_id:")? as u64, field(&info, "memlock:")?)))
            .collect();
        memory.bpf_maps = maps.values().sum::<f64>() / 1e6;
        Ok(memory)
    }

    fn total(&self) -> f64 {
        self.resident - self.resident_rings + self.perf_rings + self.bpf_maps
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--fork", "--kill-child", "--mount-proc"]).arg(std::env::current_exe()?);
    let status = unshare.args(["bench", "footprint", "--in-namespace"]).args(bench.flags()).status()?;
    ensure!(status.success(), "the system-wide benchmark failed ({status})");
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<()> {
    ensure!(std::process::id() == 1, "this attaches to every JVM, so it needs a PID namespace of its own");
    let mut jvms = Vec::new();
    for program in PROGRAMS {
        let mut jvm = Jvm::start(bench, None)?;
        jvm.run(program, 500)?;
        jvm.tell(&format!("run {program} {}", u32::MAX))?;
        jvms.push(jvm);
    }
    let top = terminal::open(bench, &["top", "--attach"]);
    top.wait_until("the figures", |screen| screen.contains("Programs"));
    watch(bench, "top", top.pid())?;
    terminal::quit(top)?;
    let recorder = Recorder::start(bench, None, &["--attach"], &bench.file("system-wide.data"))?;
    watch(bench, "record", recorder.pid())?;
    recorder.stop()?;
    let (directory, mut serve) = (tempfile::tempdir()?, Command::new(&bench.fjbpf));
    serve.args(["serve", "--attach", "--listen=127.0.0.1:0", "--dir"]).arg(directory.path());
    let mut server = Process::start(serve.stderr(Stdio::null()))?;
    watch(bench, "serve", server.0.id())?;
    ensure!(server.end_with(Signal::TERM)?.success(), "fjbpf serve failed");
    Ok(())
}

fn watch(bench: &Bench, command: &str, pid: u32) -> Result<()> {
    let mut totals = Vec::new();
    for round in 1..=bench.rounds(3) {
        sleep(ROUND);
        let it = Memory::of(pid)?;
        println!(
            "system-wide {command:<6} at {:>3} s: {:.1} MB, goal 80; RSS {:.1}, of which anonymous {:.1}, rings and maps {:.1}; perf rings {:.1}; BPF maps {:.1}",
            ROUND.as_secs() * u64::from(round),
            it.total(),
            it.resident,
            it.anonymous,
            it.resident_rings,
            it.perf_rings,
            it.bpf_maps,
        );
        totals.push(it.total());
    }
    match totals[..] {
        [first, .., last] => {
            println!("system-wide {command:<6} last over first: {:.3}, goal 1.00", last / first)
        }
        _ => println!("system-wide {command:<6} last over first: missing"),
    }
    Ok(())
}
