//! What the end-to-end tests share.

pub mod back_ends;
pub mod chain;
pub mod chain_match;
pub mod collectors;
pub mod incident;
pub mod jdk;
pub mod program;
pub mod quota;
pub mod readers;
pub mod recording;
pub mod sandbox;

use std::process::Command;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

pub const FJBPF: &str = env!("CARGO_BIN_EXE_fjbpf");

/// Only a hung test waits this long.
pub fn patience() -> Duration {
    Duration::from_secs(60 * slowness())
}

/// The tests may have been started with signals ignored, as in a script's background, and fjbpf would inherit that.
/// A handler is not inherited, so each gets one that does what the signal usually does.
fn stop_ignoring_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).unwrap();
        }
    });
}

/// The command, behind the words of another that runs it.
pub fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut whole = Command::new(wrapper[0]);
    whole.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => whole.env(name, value),
            None => whole.env_remove(name),
        };
    }
    whole
}

pub fn fjbpf(arguments: &[&str]) -> Command {
    stop_ignoring_signals();
    let mut command = Command::new(FJBPF);
    command.args(arguments).env_remove("SUDO_UID").env_remove("JAVA_TOOL_OPTIONS");
    command
}

/// The command, with a gibibyte of memory and half a minute.
pub fn capped(command: &Command) -> Command {
    wrapped(&["timeout", "--signal=KILL", "30", "prlimit", "--data=1073741824"], command)
}

/// Under `cargo xtask test --thorough`, tests repeat more and try every combination.
pub fn is_thorough() -> bool {
    std::env::var_os("FJBPF_THOROUGH").is_some()
}

/// About how many times longer everything takes here.
pub fn slowness() -> u64 {
    if is_emulated() { 10 } else { 1 }
}

/// In a guest of `cargo xtask test-vm`.
pub fn is_emulated() -> bool {
    std::env::var_os("FJBPF_EMULATED").is_some()
}

pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Compiles programs under `tests` for that JDK. Returns the directory of their classes.
pub fn compiled(release: u32, sources: &[&str]) -> tempfile::TempDir {
    let (classes, flags) = (scratch(), ["--release", &release.to_string(), "-Xlint:all", "-Werror", "-d"]);
    let sources = sources.iter().map(|it| jdk::tests_dir().join(it));
    jdk::succeed(jdk::tool(21, "javac").args(flags).arg(classes.path()).args(sources));
    classes
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < patience(), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Makes a test for each JDK of each of these functions.
///
/// `check [8, 21]` is always run on those two JDKs, and on the rest under `--thorough`. Checks take the five
/// pairs below by turns, so that each long-term JDK has its share of every area.
macro_rules! on_every_jdk {
    ($($check:ident $pair:tt),* $(,)?) => {$(
        mod $check {
            $crate::support::on_every_jdk!(@pair $check $pair);
        }
    )*};
    (@pair $check:ident [8, 21]) => { $crate::support::on_every_jdk!(@split $check [jdk_8 jdk_21] [jdk_11 jdk_17 jdk_25]); };
    (@pair $check:ident [11, 25]) => { $crate::support::on_every_jdk!(@split $check [jdk_11 jdk_25] [jdk_8 jdk_17 jdk_21]); };
    (@pair $check:ident [8, 17]) => { $crate::support::on_every_jdk!(@split $check [jdk_8 jdk_17] [jdk_11 jdk_21 jdk_25]); };
    (@pair $check:ident [11, 21]) => { $crate::support::on_every_jdk!(@split $check [jdk_11 jdk_21] [jdk_8 jdk_17 jdk_25]); };
    (@pair $check:ident [17, 25]) => { $crate::support::on_every_jdk!(@split $check [jdk_17 jdk_25] [jdk_8 jdk_11 jdk_21]); };
    (@split $check:ident $always:tt $others:tt) => {
        fn check(version: u32) {
            super::$check(version);
        }
        $crate::support::on_every_jdk!(@tests $always);
        mod thorough {
            use super::check;
            $crate::support::on_every_jdk!(@tests $others);
            mod other_jdks {
                use super::check;
                $crate::support::on_every_jdk!(@tests [jdk_22 jdk_23 jdk_24 jdk_26 jdk_27]);
            }
        }
    };
    (@tests [$($name:ident)*]) => {$(
        #[test]
        #[ignore = "needs root"]
        fn $name() {
            check(stringify!($name).trim_start_matches("jdk_").parse().unwrap());
        }
    )*};
}

pub(crate) use on_every_jdk;
