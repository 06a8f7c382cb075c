//! Runs set-up, builds and tests that cargo alone cannot do. Run as `cargo xtask COMMAND`.

mod back_ends;
mod bench;
mod cpu;
mod debian;
mod ebpf;
mod fuzz;
mod install;
mod jdk;
mod licences;
mod package;
mod readers;
mod screenshot;
mod shell;
mod vm;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use cpu::Cpu;
use shell::{as_root, cargo, run};

/// The end-to-end tests whose figures depend on how much of the machine their workloads get. The rest run in pairs.
const ALONE: [&str; 4] =
    ["findings::", "incidents::thorough::", "figures::speedup::", "jvm::a_longer_work_stride"];

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build fjbpf and show it live on a bundled fork/join program
    Demo {
        /// Passed on to `fjbpf demo`
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Install what is needed, then run every check and test
    Test {
        /// Only run the tests whose names contain this, and no checks
        filter: Option<String>,
        /// Try every JDK and combination, rebuild the eBPF object, and attach 200 times to each JDK; it takes most of an hour
        #[arg(long)]
        thorough: bool,
    },
    /// Build the static program, a .deb, an .rpm and a tarball, in target/package
    Package {
        /// For this CPU only
        #[arg(long)]
        cpu: Option<Cpu>,
    },
    /// Install the last commit with `cargo install --git`, package that, and install and run the packages
    TestInstall,
    /// Run tests in QEMU: on other kernels, on AArch64, in Podman, and those that change the machine
    TestVm {
        /// Boot only this one; may be repeated
        #[arg(long)]
        machine: Vec<vm::Machine>,
        /// Run the tests whose names contain this, in place of the usual ones
        filter: Option<String>,
    },
    /// Record a JVM with constant churn for a long time, and check that neither process grows
    Soak {
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
        minutes: u16,
    },
    /// Search for inputs that break the parsers' properties
    Fuzz {
        /// Only the properties whose names contain this
        #[arg(default_value = "")]
        filter: String,
        /// For each property
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Measure what no test may time
    Bench(bench::Args),
    /// Take the README's picture again, from the demo
    Screenshot,
    /// Install what the tests need, and stop there
    Setup,
    /// Rebuild the committed eBPF object from its source
    BuildEbpf,
    /// Take new stacks for the unwinder's quick tests, from each JDK
    SaveStacks {
        /// For the other CPU, they are taken in QEMU
        #[arg(long, value_enum, default_value_t = Cpu::NATIVE)]
        cpu: Cpu,
    },
    /// Record the sick programs and their healthy twins again, for the findings' quick tests
    SaveIncidents,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { args } => demo(&args),
        Task::Test { filter, thorough } => test(filter.as_deref(), thorough),
        Task::Package { cpu } => package(cpu),
        Task::TestInstall => test_install(),
        Task::TestVm { machine, filter } => {
            let machines = if machine.is_empty() { vm::Machine::value_variants() } else { &machine };
            build_tools()
                .and_then(|()| jdk::install_all())
                .and_then(|()| vm::test(machines, filter.as_deref()))
        }
        Task::Soak { minutes } => soak(minutes),
        Task::Fuzz { filter, seconds } => build_tools().and_then(|()| fuzz::search(&filter, seconds)),
        Task::Bench(args) => build_tools().and_then(|()| bench::run(&args)),
        Task::Screenshot => release().and_then(|fjbpf| screenshot::take(&fjbpf)),
        Task::SaveStacks { cpu } => save_stacks(cpu),
        Task::SaveIncidents => setup().and_then(|()| {
            run(tests_as_root().args(["--test", "e2e", "incidents::save_recordings", "--", "--ignored"]))
        }),
        Task::Setup => setup(),
        Task::BuildEbpf => ebpf::Toolchain::install().and_then(|toolchain| toolchain.regenerate()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn build_tools() -> Result<()> {
    install::programs(&[("cc", "build-essential"), ("javac", "default-jdk-headless")])
}

fn build(profile: &str) -> Result<PathBuf> {
    build_tools()?;
    run(cargo().args(["build", "--profile", profile, "--locked", "--package", "fjbpf-user"]))?;
    Ok(shell::target_dir().join(profile).join("fjbpf"))
}

fn release() -> Result<PathBuf> {
    build("release")
}

fn demo(args: &[String]) -> Result<()> {
    run(as_root(build("demo")?).arg("demo").args(args))
}

fn setup() -> Result<()> {
    install_for_building()?;
    install_for_testing()
}

fn install_for_building() -> Result<()> {
    build_tools()?;
    install::programs(&[("unshare", "util-linux"), ("c++", "build-essential"), ("mvn", "maven")])?;
    install::rust_component("rustfmt", "fmt")?;
    install::rust_component("clippy", "clippy")
}

fn install_for_testing() -> Result<()> {
    install::maven_plugin()?;
    install::java_libraries("libraries")?;
    install::perf()?;
    install::programs(&[
        ("time", "time"),
        ("curl", "curl"),
        ("mkfs.ext4", "e2fsprogs"),
        ("jeprof", "libjemalloc-dev"),
    ])?;
    jdk::install_all()?;
    readers::install_all()?;
    back_ends::install_prometheus()?;
    back_ends::build_collector()
}

fn build_tests(with_checks: bool) -> Result<()> {
    if with_checks {
        run(cargo().args(["fmt", "--all", "--check"]))?;
        run(cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
        run(unwinder_as_aarch64("clippy").args(["--all-targets", "--", "-D", "warnings"]))?;
        ebpf::lint()?;
    }
    // Every javac run, in the build scripts and in the tests, has `-Xlint:all -Werror`.
    run(cargo().args(["test", "--locked", "--workspace", "--no-run"]))
}

/// A cargo command for the unwinder as it is built for AArch64, which any machine can test on saved stacks.
fn unwinder_as_aarch64(task: &str) -> Command {
    let mut command = cargo();
    command.args([task, "--locked", "--package", "fjbpf-unwind", "--features", "as-aarch64"]);
    command
}

fn prepare_tools(with_checks: bool) -> Result<()> {
    install_for_testing()?;
    if with_checks {
        readers::lint()?;
        back_ends::lint()?;
    }
    Ok(())
}

fn test(filter: Option<&str>, thorough: bool) -> Result<()> {
    install_for_building()?;
    // Side by side, since one often waits for downloads and the other for its last crate.
    std::thread::scope(|scope| {
        let building = scope.spawn(|| build_tests(filter.is_none()));
        prepare_tools(filter.is_none()).and(building.join().expect("building does not panic"))
    })?;
    if thorough || filter.is_some_and(|filter| "service::servers::thorough::a_kafka_broker".contains(filter))
    {
        install::java_libraries("kafka")?;
    }
    if thorough || filter.is_some_and(|filter| filter.contains("other_jdks")) {
        jdk::install_others()?;
    }
    // A unit test sees to it that the object is of these sources. Building it takes a toolchain of its own.
    if thorough && filter.is_none() {
        ebpf::Toolchain::install()?.check_committed()?;
    }
    run(cargo()
        .args(["test", "--locked", "--workspace", "--lib", "--bins"])
        .args(filter)
        .env("FJBPF_ALL_SEEDS", "1"))?;
    run(unwinder_as_aarch64("test").args(filter))?;
    if filter.is_none_or(|filter| filter.contains("install")) {
        package_for_tests(&Cpu::NATIVE.static_fjbpf("dev")?)?;
    }
    let paranoia: i32 = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")?.trim().parse()?;
    let users_have_no_perf_events = paranoia > 2;
    if users_have_no_perf_events {
        eprintln!("xtask: SKIPPED the tests of profiling with no rights: perf_event_paranoid is {paranoia}");
    }
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let is_old_kernel = release.split('.').map_while(|it| it.parse::<u32>().ok()).lt([6, 10]);
    if is_old_kernel {
        eprintln!("xtask: SKIPPED the test of links with many probes: Linux is {}", release.trim());
    }
    let end_to_end = |threads: &str| {
        let mut tests = tests_as_root();
        tests.args(["--test", "e2e", "--", "--include-ignored", "--test-threads", threads]);
        tests.args(["--skip=soak::", "--skip=in_vm::", "--skip=::save_recordings"]);
        if users_have_no_perf_events {
            tests.arg("--skip=::with_no_rights_");
        }
        tests.args(is_old_kernel.then_some("--skip=::a_new_kernel_"));
        if thorough {
            tests.env("FJBPF_THOROUGH", "1");
        } else if filter.is_none() {
            tests.arg("--skip=::thorough::");
        } else if !filter.is_some_and(|filter| filter.contains("other_jdks")) {
            tests.arg("--skip=::other_jdks::");
        }
        tests
    };
    if let Some(filter) = filter {
        return run(end_to_end("1").arg(filter));
    }
    let alone = run(end_to_end("1").args(ALONE));
    let in_crate = run(tests_as_root().args(["--lib", "on_hardware::", "--", "--ignored", "--skip=in_vm"]));
    let mut walks = cargo();
    walks.args(["test", "--locked", "--workspace", "--lib", "with_jdks::walks", "--", "--ignored"]);
    let walks = run(walks.envs(thorough.then_some(("FJBPF_THOROUGH", "1"))));
    alone
        .and(in_crate)
        .and(walks)
        .and(run(end_to_end("2").args(ALONE.map(|module| format!("--skip={module}")))))
}

fn package(only: Option<Cpu>) -> Result<()> {
    build_tools()?;
    install::programs(&[("lintian", "lintian")])?;
    let out = shell::target_dir().join("package");
    for cpu in Cpu::ALL.into_iter().filter(|cpu| only.is_none_or(|only| only == *cpu)) {
        package::build(cpu, &cpu.static_fjbpf("shipped")?, &out)?;
        run(Command::new("lintian")
            .args(["--allow-root", "--fail-on", "error,warning"])
            .arg(package::deb_in(&out, cpu)))?;
    }
    Ok(())
}

fn package_for_tests(fjbpf: &Path) -> Result<()> {
    install::programs(&[
        ("man", "man-db"),
        ("lintian", "lintian"),
        ("musl-gcc", "musl-tools"),
        ("patchelf", "patchelf"),
    ])?;
    install::old_glibc()?;
    jdk::from_conda(21)?;
    let out = shell::target_dir().join("test-package");
    let _ = std::fs::remove_dir_all(&out);
    package::build(Cpu::NATIVE, fjbpf, &out)
}

fn test_install() -> Result<()> {
    install::programs(&[("c++", "build-essential"), ("git", "git")])?;
    build_tools()?;
    jdk::install_all()?;
    let (outside, url) = (tempfile::tempdir()?, format!("file://{}", shell::workspace().display()));
    let mut install = cargo();
    install.current_dir(&outside).env_remove("CARGO_TARGET_DIR");
    run(install.args(["install", "--locked", "--git", &url, "fjbpf-user", "--root"]).arg(outside.path()))?;
    package_for_tests(&outside.path().join("bin/fjbpf"))?;
    // This binary needs the system's libraries, unlike the one in a real package.
    run(tests_as_root().args(["--test", "e2e", "installing::", "--", "--ignored", "--skip=lintian"]))
}

fn soak(minutes: u16) -> Result<()> {
    install::programs(&[("c++", "build-essential")])?;
    build_tools()?;
    jdk::install_all()?;
    let flags = ["--test", "e2e", "soak::", "--", "--ignored", "--nocapture"];
    run(tests_as_root().env("FJBPF_SOAK_MINUTES", minutes.to_string()).args(flags))
}

fn save_stacks(cpu: Cpu) -> Result<()> {
    build_tools()?;
    jdk::install_all()?;
    if cpu != Cpu::NATIVE {
        return vm::save_stacks_of_aarch64();
    }
    run(tests_as_root().args(["--lib", "with_jdks::save_", "--", "--ignored"]))
}

/// Builds as the user, and runs as root.
fn tests_as_root() -> Command {
    let mut command = cargo();
    command.args(["test", "--locked", "--workspace"]);
    if !shell::is_root() {
        eprintln!("xtask: these tests load eBPF programs, so they run under sudo");
        command.args(["--config", "target.'cfg(unix)'.runner = ['sudo', '--preserve-env=PATH,FJBPF_THOROUGH,FJBPF_JDKS,FJBPF_SOAK_MINUTES,FJBPF_REPLAY_PID', '--']"]);
    }
    command
}
