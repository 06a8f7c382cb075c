//! The JDKs that `cargo xtask test` provides, and the workloads, compiled when they have changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];

/// The JDKs from `first` on, with those that lack long-term support only under `--thorough`. `FJBPF_JDKS=22,26` chooses.
pub fn from(first: u32) -> Vec<u32> {
    let others = std::env::var_os("FJBPF_THOROUGH").map(|_| [22, 23, 24, 26, 27]);
    let all: Vec<u32> = match std::env::var("FJBPF_JDKS") {
        Ok(list) => list.split(',').map(|version| version.parse().unwrap()).collect(),
        Err(_) => VERSIONS.into_iter().chain(others.into_iter().flatten()).collect(),
    };
    all.into_iter().filter(|version| *version >= first).collect()
}

pub fn tests_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests")
}

pub fn target_dir() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned()
}

/// An absent JDK fails the test.
pub fn home(version: u32) -> PathBuf {
    let link = target_dir().join(format!("tools/jdk-{version}"));
    link.canonicalize().unwrap_or_else(|_| panic!("JDK {version} is missing; run `cargo xtask setup`"))
}

#[allow(dead_code, reason = "the unwinder's tests share this file")]
pub fn library(version: u32) -> PathBuf {
    let of_jdk_8 = if cfg!(target_arch = "x86_64") { "jre/lib/amd64" } else { "jre/lib/aarch64" };
    home(version).join(if version == 8 { of_jdk_8 } else { "lib" }).join("server/libjvm.so")
}

pub fn tool(version: u32, name: &str) -> Command {
    let mut command = Command::new(home(version).join("bin").join(name));
    command.env_remove("JAVA_TOOL_OPTIONS");
    command
}

/// `words` are JVM options, the workload's class and its arguments.
pub fn java(version: u32, words: &[&str]) -> Command {
    let mut command = tool(version, "java");
    command.args(["-XX:+UnlockDiagnosticVMOptions", "-XX:+UnlockExperimentalVMOptions", "-Xmx512m", "-cp"]);
    command.arg(built()).args(words);
    command
}

/// The option that loads `hostile.c`.
#[allow(dead_code, reason = "the unwinder's tests share this file")]
pub fn hostile(way: &str) -> String {
    format!("-agentpath:{}={way}", built().join("hostile.so").display())
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{}{text}\nfrom {command:?}", String::from_utf8_lossy(&output.stderr));
    text
}

/// The directory that holds the classes and the native workloads.
pub fn built() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        // A guest of `cargo xtask test-vm` is given them ready.
        let out = target_dir().join("workloads");
        if std::env::var_os("FJBPF_EMULATED").is_some() { out } else { build(out, "") }
    });
    &BUILT
}

/// `prefix` goes before the names of the C and C++ compilers.
pub fn build(out: PathBuf, prefix: &str) -> PathBuf {
    let sources =
        ["java", "java21", "native", "support"].map(|it| fs::read_dir(tests_dir().join(it)).unwrap());
    let changed =
        sources.into_iter().flatten().map(|entry| entry.unwrap().metadata().unwrap().modified().unwrap());
    if out.join("complete").metadata().and_then(|stamp| stamp.modified()).ok() > changed.max() {
        return out;
    }
    let _ = fs::remove_dir_all(&out);
    fs::create_dir_all(&out).unwrap();
    for (directory, release) in [("java", "8"), ("java21", "21")] {
        let sources = fs::read_dir(tests_dir().join(directory)).unwrap().map(|entry| entry.unwrap().path());
        let flags = ["--release", release, "-Xlint:all,-options", "-Werror", "-cp", ".", "-d", "."];
        succeed(tool(21, "javac").current_dir(&out).args(flags).args(sources));
    }
    let includes = ["include", "include/linux"].map(|dir| format!("-I{}", home(17).join(dir).display()));
    for (compiler, source, flags) in [
        ("gcc", "chain.c", "-shared -o libchain.so"),
        ("gcc", "chain.c", "-shared -o libjvm.so"),
        ("gcc", "hostile.c", "-shared -o hostile.so"),
        ("gcc", "slow_loader.c", "-shared -o slow_loader.so"),
        ("gcc", "leaky.c", "-shared -o libleaky.so"),
        ("gcc", "leaky.c", "-o leaky"),
        ("gcc", "busy.c", "-o busy"),
        ("gcc", "meddle.c", "-o meddle"),
        ("gcc", "forbid.c", "-o forbid"),
        ("gcc", "stalling_fs.c", "-o stalling_fs"),
        ("gcc", "foreign_jit.c", "-o foreign_jit"),
        ("g++", "tower.cpp", "-g -Wl,--build-id -o tower -ldl"),
        ("g++", "tower.cpp", "-shared -DPLUGIN -o plugin.so"),
    ] {
        let mut command = Command::new(format!("{prefix}{compiler}"));
        command.current_dir(&out).args([
            "-O2",
            "-fPIC",
            "-fomit-frame-pointer",
            "-Wall",
            "-Wextra",
            "-Werror",
        ]);
        succeed(command.args(&includes).arg(tests_dir().join("native").join(source)).args(flags.split(' ')));
    }
    fs::write(out.join("complete"), "").unwrap();
    // The tests run under sudo, and `cargo clean` does not.
    let owner = target_dir().metadata().unwrap();
    std::os::unix::fs::chown(&out, Some(owner.uid()), Some(owner.gid())).unwrap();
    out
}
