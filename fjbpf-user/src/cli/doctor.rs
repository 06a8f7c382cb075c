//! Runs `fjbpf doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use fjbpf_capture::capture::Target;
use fjbpf_capture::checkup::{self, Verdict};
use fjbpf_capture::jvm::libjvm;
use fjbpf_capture::process::Handle;
use fjbpf_model::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// Check only these JVMs, by pid, main class or jar name
    #[arg(short, long, value_name = "PID[,PID]")]
    pid: Vec<String>,
}

/// Fails if something stops fjbpf from profiling at all.
pub fn run(args: &Args) -> Result<ExitCode> {
    let jvms = match Target::processes(&super::pids::words(&args.pid))? {
        Target::Processes(named) if !named.is_empty() => named,
        _ => Handle::all().filter(libjvm::is_loaded_in).collect(),
    };
    let machine = ("This machine".to_owned(), checkup::machine());
    let jvms = jvms
        .iter()
        .map(|jvm| (format!("pid {} {}", jvm.pid, jvm.name().unwrap_or_default()), checkup::jvm(jvm)));
    let sections: Vec<_> = [machine].into_iter().chain(jvms).collect();

    let mut out = io::stdout().lock();
    for (title, checks) in &sections {
        writeln!(out, "{}", printable(title))?;
        for check in checks {
            let mark = match check.verdict {
                Verdict::Good => "ok",
                Verdict::Limited => "note",
                Verdict::Broken => "FAIL",
            };
            writeln!(out, "  {mark:<4}  {:<7}  {}", check.subject, printable(&check.finding))?;
        }
    }
    if sections.len() == 1 {
        writeln!(out, "No JVM is running that this user can see.")?;
    }
    let broken = sections.iter().flat_map(|(_, checks)| checks).any(|check| check.verdict == Verdict::Broken);
    Ok(if broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
