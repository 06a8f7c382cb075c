//! Defines the command line. Each command has a file, which parses, wires the parts together and reports errors.

mod capture_args;
mod demo;
mod diff;
mod doctor;
mod export;
mod files;
mod frames_args;
mod input;
mod live;
mod messages;
mod otlp_args;
mod packaging;
mod pids;
mod progress;
mod reading_args;
mod record;
mod report;
mod serve;
mod task_graphs;
mod top;
mod view;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use fjbpf_capture::jvm::attach::{Shortage, helper};
use fjbpf_capture::process::{StartError, copier};
use fjbpf_model::text::printable;

const EXAMPLES: &str = "Examples:
  sudo fjbpf top                         every process, live
  sudo fjbpf top --pid Main              one JVM, by pid or main class
  sudo fjbpf record -- java -jar a.jar   record a whole run
  fjbpf view                             browse the recording
  fjbpf report                           or summarise it
  sudo fjbpf serve --dir /var/lib/fjbpf  keep the latest recordings of every process";

/// Attributes a JVM's cycles to its fork/join tasks
#[derive(Parser)]
#[command(name = "fjbpf", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show what fjbpf and its eBPF programs are doing
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show hot spots, tasks and workers, live
    Top(top::Args),
    /// Record to a file
    Record(record::Args),
    /// Browse a recording, as top shows a live run
    View(view::Args),
    /// Summarise a recording
    Report(report::Args),
    /// Convert a recording for other tools
    Export(export::Args),
    /// Compare two recordings
    Diff(diff::Args),
    /// Profile continuously, for Prometheus, OpenTelemetry or rotating files
    Serve(Box<serve::Args>),
    /// Check what works on this machine and with its JVMs
    Doctor(doctor::Args),
    /// Run top on a bundled fork/join program
    Demo(demo::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages, and the agent library for use alone
    Unpack { directory: PathBuf },
    #[command(name = helper::COMMAND, hide = true)]
    AttachHelper(helper::Args),
    #[command(name = copier::COMMAND, hide = true)]
    CopyHelper(copier::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.verbose && log::set_logger(&StandardError).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let outcome = match cli.command {
        Command::Top(args) => top::run(args),
        Command::Record(args) => record::run(args),
        Command::View(args) => view::run(&args),
        Command::Report(args) => report::run(&args, cli.verbose),
        Command::Export(args) => export::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Serve(args) => serve::run(*args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Demo(args) => demo::run(args),
        Command::Completions { shell } => packaging::completions(Cli::command(), shell),
        Command::Unpack { directory } => packaging::unpack(Cli::command(), &directory),
        Command::CopyHelper(args) => copier::run(&args).map(|()| ExitCode::SUCCESS),
        Command::AttachHelper(args) => {
            let answer = helper::run(&args, crate::AGENT);
            let status = match &answer {
                Ok(_) => ExitCode::SUCCESS,
                Err(error) if error.is::<Shortage>() => helper::SHORT_OF_ROOM.into(),
                Err(_) => ExitCode::FAILURE,
            };
            writeln!(io::stdout(), "{}", answer.unwrap_or_else(|error| format!("{error:#}")))
                .map(|()| status)
                .map_err(Into::into)
        }
    };
    outcome.unwrap_or_else(|error| {
        // Whoever was reading has seen enough, as with `| head`.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say(format_args!("{error:#}"));
        error.downcast_ref::<StartError>().map_or(ExitCode::FAILURE, |error| error.status().into())
    })
}

/// One line on standard error, whatever the names in it hold.
fn say(message: impl std::fmt::Display) {
    progress::erase();
    let _ = io::stderr().write_all(format!("fjbpf: {}\n", printable(&message.to_string())).as_bytes());
}

/// Exits as clap does for wrong usage.
fn wrong_usage(message: &str) -> ! {
    say(message);
    std::process::exit(2)
}

struct StandardError;

impl log::Log for StandardError {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("fjbpf")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            for line in record.args().to_string().lines() {
                say(format_args!("[{}] {line}", record.target()));
            }
        }
    }

    fn flush(&self) {}
}
