//! Measures what `--live`, `--native-memory` and `--trace` cost a program, beside async-profiler's modes for the same.
//!
//! Each figure is a profiled JVM's time over that of [its twin](super::twins), and each profiler has twins of its own, which take turns
//! round by round. The programs fill every CPU, so fjbpf's own time counts. It also samples CPU and waits, as always, and
//! async-profiler does not; the row with no flag shows that part.

use anyhow::Result;

use super::setup::Bench;
use super::twins::{Pairs, Twins};

const WARM_UP_MS: u64 = 1500;
const ROUNDS: u16 = 9;

#[derive(Clone, Copy)]
enum Profiler {
    Fjbpf(&'static [&'static str]),
    /// The options of its `start`.
    Async(&'static str),
}

use Profiler::{Async, Fjbpf};

const NATIVE: &[Profiler] =
    &[Fjbpf(&["--no-attach", "--native-memory"]), Async("nativemem"), Async("nativemem=512k")];
const TRACE: [Profiler; 3] =
    [Fjbpf(&["--attach"]), Fjbpf(&["--trace", "Programs.work=10ms"]), Async("trace=Programs.work:10ms")];
const CASES: [(&str, &str, &[Profiler]); 6] = [
    ("live", "Churn$Objects", &[Fjbpf(&["--no-attach"]), Fjbpf(&["--live"]), Async("alloc=512k,live")]),
    ("virtual", "virtual", &[Fjbpf(&["--no-attach"]), Fjbpf(&["--live"]), Async("alloc=512k,live")]),
    ("native", "Churn$Gzip", NATIVE),
    ("flood", "Churn$Malloc", NATIVE),
    ("trace", "recursive", &TRACE),
    ("calls", "calls", &TRACE),
];

pub fn run(bench: &Bench) -> Result<()> {
    println!("modes on JDK {}: time over that of a JVM never profiled, as median (min to max)", bench.jdk);
    let can_run = |name| bench.wants(name) && (name != "virtual" || bench.jdk >= 21);
    for (name, program, profilers) in CASES.into_iter().filter(|(name, ..)| can_run(name)) {
        let start = |profiler: &Profiler| {
            Ok((*profiler, Twins::start(bench, program, WARM_UP_MS)?, Pairs::default()))
        };
        let mut all = profilers.iter().map(start).collect::<Result<Vec<_>>>()?;
        for _ in 0..bench.rounds(ROUNDS) {
            for (profiler, twins, pairs) in &mut all {
                measure(bench, *profiler, twins, pairs)?;
            }
        }
        for (profiler, _, pairs) in all {
            let profiler = match profiler {
                Fjbpf(flags) => format!("fjbpf {}", flags.join(" ")),
                Async(options) => format!("async-profiler {options}"),
            };
            println!(
                "{name:<7} {:>8.0} ns a task  {profiler:<42} {:.2}",
                pairs.untouched.median(),
                pairs.ratio()
            );
        }
    }
    Ok(())
}

fn measure(bench: &Bench, profiler: Profiler, twins: &mut Twins, pairs: &mut Pairs) -> Result<()> {
    // The other twins have run since this one's last window.
    twins.compare(f64::NAN, &mut Pairs::default())?;
    let nanos = match profiler {
        Fjbpf(flags) => twins.recorded_window(flags, &bench.file("modes.data"))?,
        Async(options) => {
            let file = bench.file("modes.jfr");
            twins.profiled.async_profiler(&format!("start,{options},jfr,file={}", file.display()))?;
            let nanos = twins.settled_window()?;
            twins.profiled.async_profiler("stop")?;
            std::fs::remove_file(file)?;
            nanos
        }
    };
    twins.compare(nanos, pairs)
}
