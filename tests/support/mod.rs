//! What the end-to-end tests share.

pub mod back_ends;
pub mod chain;
pub mod jdk;
pub mod program;
pub mod readers;
pub mod recording;
pub mod sandbox;
pub mod terminal;

use std::process::Command;
use std::time::{Duration, Instant};

pub const FJBPF: &str = env!("CARGO_BIN_EXE_fjbpf");
/// Only a hung test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn fjbpf(arguments: &[&str]) -> Command {
    let mut command = Command::new(FJBPF);
    command.args(arguments).env_remove("SUDO_UID").env_remove("JAVA_TOOL_OPTIONS");
    command
}

/// The command, with a gibibyte of memory and half a minute.
pub fn capped(command: &Command) -> Command {
    let mut wrapper = Command::new("timeout");
    wrapper.args(["--signal=KILL", "30", "prlimit", "--data=1073741824"]);
    wrapper.arg(command.get_program()).args(command.get_args()).env_remove("SUDO_UID");
    wrapper
}

/// Under `cargo xtask test --thorough`, tests repeat more and try every combination.
pub fn is_thorough() -> bool {
    std::env::var_os("FJBPF_THOROUGH").is_some()
}

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Makes a test for each JDK of each of these functions.
macro_rules! on_every_jdk {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            $crate::support::on_every_jdk!($check: jdk_8 8, jdk_11 11, jdk_17 17, jdk_21 21, jdk_25 25);
        }
    )*};
    ($check:ident: $($name:ident $version:literal),*) => {$(
        #[test]
        #[ignore = "needs root"]
        fn $name() {
            super::$check($version);
        }
    )*};
}

pub(crate) use on_every_jdk;
