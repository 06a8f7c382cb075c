//! fjbpf attributes a JVM's cycles to its fork/join tasks.
//!
//! This crate is the command line, the view and `serve`. It joins the stages that `docs/architecture.md` draws.

mod cli;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod name_service;
mod serve;
mod tui;

/// The agent's library, which the build script makes.
const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libperfmap_agent.so"));

fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    name_service::use_built_in();
    cli::main()
}
