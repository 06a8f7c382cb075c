//! Runs end-to-end tests on other kernels and on AArch64, in virtual machines.

mod guest;
mod large_pages;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guest::Guest;

use crate::cpu::Cpu;
use crate::shell::{run, test_programs, workspace};
use crate::{debian, install, jdk};

/// What must work on each kernel and CPU that has eBPF.
const CORE: &str = "every_source_of_events counts_are_exact::jdk a_known_chain_matches_frame_for_frame::jdk";
/// Among the capturing crate's own tests, since it gives the sampler an event that no flag can.
const IN_NMI: &str = "in_vm_an_nmi";
const SAVING: &str = "with_jdks::save_";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Machine {
    #[value(name = "5.10")]
    Linux5_10,
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
    Aarch64,
    #[value(name = "aarch64-64k")]
    LargePages,
}

impl Machine {
    /// The filters to boot it with, one after the other.
    fn tests(self) -> &'static [&'static str] {
        match self {
            Self::Linux5_10 => &["in_vm::old_kernel::"],
            Self::Linux6_1 => &[CORE, "in_vm::every_cpu", "harm::in_vm:: --skip every_cpu", IN_NMI],
            Self::Linux6_12 => &[CORE, "a_new_kernel_", "in_vm::podman::"],
            Self::Aarch64 => &[CORE, "heap::running:: heap::pools::pools_have heap::waits::parked_stacks"],
            Self::LargePages => &[CORE],
        }
    }

    fn guest(self) -> Result<Guest> {
        let debians = |name, release, cpu: Cpu| {
            let package = format!("linux-image-{}", cpu.debian_name());
            anyhow::Ok((cpu, debian::tree(name, release, cpu, &[&package, "busybox-static"])?))
        };
        let (cpu, kernel) = match self {
            Self::Linux5_10 => debians("linux-5.10", "bullseye", Cpu::X86_64)?,
            Self::Linux6_1 => debians("linux-6.1", "bookworm", Cpu::X86_64)?,
            Self::Linux6_12 => debians("linux-6.12", "trixie", Cpu::X86_64)?,
            Self::Aarch64 => debians("linux-aarch64", "bookworm", Cpu::Aarch64)?,
            Self::LargePages => (Cpu::Aarch64, large_pages::kernel()?),
        };
        let root = if cpu == Cpu::NATIVE { "/".into() } else { foreign_root(cpu)? };
        Ok(Guest { cpu, kernel, root, cpus: 2, writable: None })
    }
}

/// A system for the other CPU, with the JDKs and the workloads where its tests look for them.
fn foreign_root(cpu: Cpu) -> Result<PathBuf> {
    let jdks = jdk::VERSIONS.map(|version| format!("openjdk-{version}-jdk-headless"));
    let system = [
        "base-files",
        "base-passwd",
        "bash",
        "coreutils",
        "dash",
        "grep",
        "libc-bin",
        "mount",
        // That JDK has no USDT probes, so it needs its symbols.
        "openjdk-8-dbg",
        "sed",
        "util-linux",
    ];
    let packages: Vec<_> = system.into_iter().chain(jdks.iter().map(String::as_str)).collect();
    let root = debian::tree(&format!("debian-{}", cpu.name()), "sid", cpu, &packages)?;
    for file in ["passwd", "group"] {
        fs::copy(root.join(format!("usr/share/base-passwd/{file}.master")), root.join("etc").join(file))?;
    }
    let tools = cpu.target_dir().join("tools");
    fs::create_dir_all(&tools)?;
    for version in jdk::VERSIONS {
        let link = tools.join(format!("jdk-{version}"));
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(
            format!("/usr/lib/jvm/java-{version}-openjdk-{}", cpu.debian_name()),
            link,
        )?;
    }
    Ok(root)
}

/// The test program that has the tests of this filter. The workloads are built here too: a guest would take minutes.
fn program_for(cpu: Cpu, filter: &str) -> Result<String> {
    let (kind, name): (&[_], _) = if filter == IN_NMI || filter.starts_with("with_jdks::") {
        (&["--lib"], "fjbpf_capture-")
    } else {
        (&["--test", "e2e"], "e2e-")
    };
    let packages = ["--package", "fjbpf-capture", "--package", "fjbpf-user"];
    let packages = if cpu == Cpu::NATIVE { &["--workspace"][..] } else { &packages };
    let programs =
        test_programs(cpu.cargo()?.args(["test", "--locked", "--no-run"]).args(packages).args(kind))?;
    let mut workloads = crate::tests_as_root();
    run(workloads.args(["--test", "e2e", &format!("workloads_for::{}", cpu.name()), "--", "--ignored"]))?;
    let is_it =
        |path: &String| Path::new(path).file_name().is_some_and(|it| it.to_string_lossy().starts_with(name));
    programs.into_iter().find(is_it).context("no tests were built")
}

/// Goes on after a failure, since each machine takes minutes.
pub fn test(machines: &[Machine], filter: Option<&str>) -> Result<()> {
    ensure!(Cpu::NATIVE == Cpu::X86_64, "the virtual machines are made on x86-64");
    let mut failures = Vec::new();
    for machine in machines {
        let guest = &mut machine.guest()?;
        for filter in filter.as_ref().map_or(machine.tests(), std::slice::from_ref) {
            if filter.contains("podman") {
                install::programs(&[("podman", "podman"), ("crun", "crun"), ("newuidmap", "uidmap")])?;
                debian::base_image()?;
                crate::package_for_tests(&Cpu::NATIVE.static_fjbpf("dev")?)?;
            }
            // That test needs more CPUs than there are rings of samples.
            guest.cpus = if filter.starts_with("in_vm::every_cpu") { 12 } else { 2 };
            failures.extend(
                guest
                    .test(&program_for(guest.cpu, filter)?, filter)
                    .err()
                    .map(|it| format!("{it:#}: {filter}")),
            );
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

pub fn save_stacks_of_aarch64() -> Result<()> {
    let directory = workspace().join("tests/saved-stacks/aarch64");
    fs::create_dir_all(&directory)?;
    let guest = Guest { writable: Some(directory), ..Machine::Aarch64.guest()? };
    guest.test(&program_for(guest.cpu, SAVING)?, SAVING)
}
