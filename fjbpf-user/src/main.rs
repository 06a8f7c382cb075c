//! fjbpf: attributes a JVM's cycles to its fork/join tasks.
//!
//! Data flows one way, as `docs/architecture.md` draws it.

mod analysis;
mod capture;
mod checkup;
mod cli;
mod event;
mod export;
mod heap;
mod jvm;
mod kernel;
mod process;
mod profile;
mod recording;
mod report;
mod serve;
mod symbols;
mod sync;
mod text;
mod tui;
mod units;
mod unwind;

fn main() -> std::process::ExitCode {
    cli::main()
}
