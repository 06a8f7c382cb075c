//! Measures what one sample costs the thread that it interrupts.
//!
//! In one JVM, `Stalls` reads the clock at a fixed stack depth and adds up the gaps of 1.2 µs to 1 ms. It has
//! a CPU to itself; the JVM's other threads and the profilers share another. Each round takes the profilers
//! in turn: a window with none, then one with the profiler started and settled, on `cpu-clock` at 5 kHz. The
//! cost is the difference in stalls, over the samples that the profiler's own output holds for that window.
//! perf takes no stacks, and so is the floor. JFR is asked for 1 kHz, its highest rate, with its usual 64 frames.
//! async-profiler is run in several settings, and the ratios are to the cheapest. Only stacks that reach the loop's root count.
//!
//! fjbpf unwinds in its own process. All of that process's CPU time during its windows is divided by their
//! samples. Its CPU time until it has settled is its start-up.

use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::jvm::Jvm;
use super::process::{Process, cpu_seconds, on_cpu};
use super::recorder::Recorder;
use super::series::Series;
use super::setup::{Bench, printed, stacks};

const DEPTHS: [u32; 3] = [30, 200, 1_000];
/// async-profiler's ways to tick and to walk. Its usual one comes first.
const PEER_SETTINGS: [&str; 4] =
    ["event=cpu-clock", "event=cpu-clock,cstack=no", "event=cpu-clock,cstack=fp", "event=ctimer,cstack=no"];
const HZ: u32 = 5_000;
const WINDOW_MS: u64 = 400;
const SETTLE_MS: u64 = 400;
/// fjbpf writes once a second, so its own CPU time is taken over several windows in a row.
const FJBPF_WINDOWS: u32 = 3;

struct Loop<'a> {
    bench: &'a Bench,
    jvm: Jvm,
    tid: String,
    other_cpu: usize,
    depth: u32,
    own_micros: Series,
    start_up_millis: Series,
}

struct Window {
    stalled_ns: f64,
    samples: f64,
}

#[derive(Default)]
struct Costs {
    micros: Series,
    hertz: Series,
}

pub fn run(bench: &Bench) -> Result<()> {
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    ensure!(cpus.len() > 1, "sample-cost needs two CPUs");
    let mut jvm = Jvm::start(bench, Some(cpus[0]))?;
    let tid = jvm.ask("loop-tid")?;
    printed(Command::new("taskset").args(["-pc", &cpus[cpus.len() - 1].to_string(), &tid]))?;
    let (own_micros, start_up_millis) = Default::default();
    let mut it = Loop { bench, jvm, tid, other_cpu: cpus[0], depth: 30, own_micros, start_up_millis };
    // The first attach makes some JDKs compile everything again.
    it.fjbpf()?;
    it.async_profiler(PEER_SETTINGS[0])?;
    it.start_up_millis = Series::default();
    println!("sample-cost on JDK {}: µs a sample, as median (min to max)", bench.jdk);
    for depth in DEPTHS.into_iter().filter(|depth| bench.wants(&depth.to_string())) {
        it.depth = depth;
        it.own_micros = Series::default();
        let [mut perf, mut ours, mut jfr] = <[Costs; 3]>::default();
        let mut peers = PEER_SETTINGS.map(|setting| (setting, Costs::default()));
        for _ in 0..bench.rounds(5) {
            it.pair(Loop::perf, &mut perf)?;
            for (setting, costs) in &mut peers {
                it.pair(|it| it.async_profiler(setting), costs)?;
            }
            it.pair(Loop::fjbpf, &mut ours)?;
        }
        // Slow to start and stop, and in no ratio. Before JDK 17 its period cannot be set by an option.
        for _ in 0..if bench.jdk >= 17 { bench.rounds(5).div_ceil(2) } else { 0 } {
            it.pair(Loop::jfr, &mut jfr)?;
        }
        let show = |name: &str, costs: &Costs| {
            println!("depth {depth:<5} {name:<42} {:.1}; samples a second {:.0}", costs.micros, costs.hertz)
        };
        [("perf, no stacks", &perf), ("JFR", &jfr), ("fjbpf", &ours)].iter().for_each(|it| show(it.0, it.1));
        peers.iter().for_each(|(setting, costs)| show(&format!("async-profiler, {setting}"), costs));
        // A timer that cannot tick at this rate has too few samples to show their cost.
        let peers = peers.iter().map(|it| &it.1).filter(|it| it.hertz.median() > f64::from(HZ) / 2.0);
        let cheapest = peers.min_by(|a, b| a.micros.median().total_cmp(&b.micros.median()));
        let peer = cheapest.context("async-profiler gave too few whole stacks")?;
        let in_all = ours.micros.with(&it.own_micros, |stall, own| stall + own);
        println!("depth {depth:<5} fjbpf's own CPU  {:.1}", it.own_micros);
        println!(
            "depth {depth:<5} fjbpf / the cheapest async-profiler {:.2}, goal 0.4",
            ours.micros.over(&peer.micros)
        );
        let goal = if depth < 1000 { 1.0 } else { 0.8 };
        println!(
            "depth {depth:<5} the same with its own CPU {:.2}, goal {goal:.1}",
            in_all.over(&peer.micros)
        );
    }
    println!("fjbpf's start-up {:.0} ms of CPU", it.start_up_millis);
    Ok(())
}

impl Loop<'_> {
    fn pair(&mut self, profiled: impl Fn(&mut Self) -> Result<Window>, costs: &mut Costs) -> Result<()> {
        let unprofiled_ns = self.window()?;
        let Window { stalled_ns, samples } = profiled(self)?;
        costs.micros.push((stalled_ns - unprofiled_ns) / samples / 1e3);
        costs.hertz.push(samples * 1e3 / WINDOW_MS as f64);
        Ok(())
    }

    fn window(&mut self) -> Result<f64> {
        self.jvm.number(&format!("stalls {} {WINDOW_MS}", self.depth))
    }

    fn uncounted(&mut self, millis: u64) -> Result<()> {
        self.jvm.ask(&format!("uncounted-stalls {} {millis}", self.depth)).map(drop)
    }

    /// With no stacks to tell its samples apart, the loop rests outside the window.
    fn perf(&mut self) -> Result<Window> {
        let file = self.bench.file("perf.data");
        let mut record = on_cpu(Some(self.other_cpu), Command::new("perf"));
        record.args([
            "record",
            "--quiet",
            "--no-buildid",
            "--no-bpf-event",
            "-e",
            "cpu-clock",
            "-t",
            &self.tid,
        ]);
        let mut perf =
            Process::start(record.args(["-F", &HZ.to_string(), "-o"]).arg(&file).stdout(Stdio::null()))?;
        sleep(Duration::from_millis(SETTLE_MS));
        let stalled_ns = self.window()?;
        perf.end_with(rustix::process::Signal::INT)?;
        let samples = printed(Command::new("perf").args(["script", "-F", "tid", "-i"]).arg(&file))?;
        Ok(Window { stalled_ns, samples: samples.lines().count() as f64 })
    }

    fn async_profiler(&mut self, setting: &str) -> Result<Window> {
        self.jvm.async_profiler(&format!("start,{setting},interval={}", 1_000_000_000 / HZ))?;
        self.uncounted(SETTLE_MS / 2)?;
        let stalled_ns = self.window()?;
        self.jvm.async_profiler("stop")?;
        Ok(Window { stalled_ns, samples: in_window(&self.jvm.async_profiler("collapsed")?) })
    }

    fn fjbpf(&mut self) -> Result<Window> {
        let file = self.bench.file("sample-cost.data");
        let flags =
            ["--attach", "-e", "cpu-clock", "-F", &HZ.to_string(), "--pid", &self.jvm.pid().to_string()];
        let recorder = Recorder::start(self.bench, Some(self.other_cpu), &flags, &file)?;
        self.uncounted(SETTLE_MS)?;
        let settled = cpu_seconds(recorder.pid())?;
        let stalled_ns = (0..FJBPF_WINDOWS).map(|_| self.window()).sum::<Result<f64>>()?;
        let own = cpu_seconds(recorder.pid())? - settled;
        recorder.stop()?;
        let samples = in_window(&self.bench.folded(&file, &[])?);
        self.own_micros.push(own * 1e6 / samples);
        self.start_up_millis.push(settled * 1e3);
        let windows = f64::from(FJBPF_WINDOWS);
        Ok(Window { stalled_ns: stalled_ns / windows, samples: samples / windows })
    }

    /// Its stacks do not reach the frame that marks the window, so the loop rests outside it.
    fn jfr(&mut self) -> Result<Window> {
        self.jvm.start_jfr(&[
            "settings=none",
            "+jdk.ExecutionSample#enabled=true",
            "+jdk.ExecutionSample#period=1ms",
        ])?;
        sleep(Duration::from_millis(SETTLE_MS));
        let stalled_ns = self.window()?;
        let file = self.jvm.stop_jfr(self.bench)?;
        let summary = printed(Command::new(self.bench.tool("jfr")).arg("summary").arg(file))?;
        let count = summary.split_whitespace().skip_while(|word| *word != "jdk.ExecutionSample").nth(1);
        Ok(Window { stalled_ns, samples: count.context("JFR's summary has no samples")?.parse()? })
    }
}

fn in_window(folded: &str) -> f64 {
    stacks(folded).filter(|(stack, _)| stack.contains("Stalls.window")).map(|(_, samples)| samples).sum()
}
