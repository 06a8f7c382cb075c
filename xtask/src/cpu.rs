//! Builds for either CPU, whichever this machine has.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::install;
use crate::shell::{cargo, run, target_dir};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Cpu {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl Cpu {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// As the kernel, Rust and RPM call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub fn triple(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    /// The name of a compiler or one of the binutils for it.
    pub fn tool(self, name: &str) -> String {
        format!("{}-linux-gnu-{name}", self.name())
    }

    /// What holds its `debug` and `release`.
    pub fn target_dir(self) -> PathBuf {
        if self == Self::NATIVE { target_dir() } else { target_dir().join("cross").join(self.triple()) }
    }

    /// A cargo that builds for it. For the other CPU, Rust's library is compiled too, so that rustup is not needed.
    pub fn cargo(self) -> Result<Command> {
        let mut command = cargo();
        if self != Self::NATIVE {
            install::programs(&[(
                &self.tool("g++"),
                &format!("g++-{}-linux-gnu", self.name().replace('_', "-")),
            )])?;
            let linker = format!("CARGO_TARGET_{}_LINKER", self.triple().replace('-', "_").to_uppercase());
            // These are variables, so that they reach the cargo which builds the agent too.
            command
                .env("RUSTC_BOOTSTRAP", "1")
                .env("__CARGO_TESTS_ONLY_SRC_ROOT", install::rust_library()?)
                .env("CARGO_UNSTABLE_BUILD_STD", "std")
                .env("CARGO_BUILD_TARGET", self.triple())
                .env("CARGO_TARGET_DIR", target_dir().join("cross"))
                .env(linker, self.tool("gcc"));
        }
        Ok(command)
    }

    /// Builds fjbpf with the C library in it. Only the last crate differs from the usual build of that profile.
    pub fn static_fjbpf(self, profile: &str) -> Result<PathBuf> {
        let directory = self.target_dir().join(if profile == "dev" { "debug" } else { profile });
        run(self
            .cargo()?
            .args(["rustc", "--locked", "--package", "fjbpf-user", "--bin", "fjbpf", "--profile", profile])
            .args(["--", "-Ctarget-feature=+crt-static"]))?;
        // The next build puts its own program under that name.
        let kept = directory.join("fjbpf-static");
        std::fs::copy(directory.join("fjbpf"), &kept)?;
        Ok(kept)
    }

    /// Runs a static program for it.
    pub fn running(self, program: &std::path::Path) -> Result<Command> {
        if self == Self::NATIVE {
            return Ok(Command::new(program));
        }
        let emulator = format!("qemu-{}", self.name());
        install::programs(&[(&emulator, "qemu-user")])?;
        let mut command = Command::new(emulator);
        command.arg(program);
        Ok(command)
    }
}
