//! fjbpf: attributes a JVM's cycles to its fork/join tasks.
//!
//! Data flows one way:
//! `kernel + jvm -> unwind -> symbols -> Event -> (recording) -> profile -> tui | report | export | serve`.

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
mod text;
mod tui;
mod units;
mod unwind;

fn main() -> std::process::ExitCode {
    cli::main()
}
