//! Builds the eBPF object for each CPU. They are committed, so that installing fjbpf needs only stock Rust.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::cpu::Cpu;
use crate::install;
use crate::shell::{cargo, output, run, rustc, target_dir, tools_dir, workspace};

const OBJECTS: &str = "fjbpf-ebpf/objects";
/// Two lines: a digest of the objects with the sources that they were built from, and the compiler that built them.
const STAMP: &str = "fjbpf-ebpf/objects/stamp";
const DIGESTED: [&str; 5] = [
    OBJECTS,
    "fjbpf-ebpf/src",
    "fjbpf-common/src/arch",
    "fjbpf-common/src/kernel",
    "fjbpf-common/src/meter.rs",
];
const TARGET: &str = "bpfel-unknown-none";
const LINKER_VERSION: &str = "0.13.0";
const LLVM_VERSION: u32 = 22;
const STALE: &str =
    "the committed eBPF objects are stale; run `cargo xtask build-ebpf` and commit the result";

fn committed(cpu: Cpu) -> PathBuf {
    workspace().join(OBJECTS).join(cpu.name()).with_extension("o")
}

fn setting(cpu: Cpu) -> String {
    format!("--cfg=bpf_target_arch=\"{}\"", cpu.name())
}

/// Runs clippy on the programs as if they were for this machine, which needs no toolchain.
pub fn lint() -> Result<()> {
    let flags = ["-D", "warnings", "-C", "panic=abort", &setting(Cpu::NATIVE)];
    run(cargo()
        .args(["clippy", "--locked", "--package", "fjbpf-ebpf", "--features", "programs", "--"])
        .args(flags))
}

pub struct Toolchain {
    llvm: PathBuf,
    /// The source of `core`, which is compiled for the target too.
    library: PathBuf,
}

impl Toolchain {
    pub fn install() -> Result<Self> {
        let toolchain = Self { llvm: llvm()?, library: install::rust_library()? };
        if !tools_dir().join("bin/bpf-linker").exists() {
            eprintln!("xtask: building bpf-linker {LINKER_VERSION}, which takes about two minutes");
            run(cargo()
                .env("LLVM_PREFIX", &toolchain.llvm)
                .args([
                    "install",
                    "bpf-linker",
                    "--quiet",
                    "--locked",
                    "--debug",
                    "--version",
                    LINKER_VERSION,
                ])
                .args(["--no-default-features", "--features", &format!("llvm-{LLVM_VERSION}"), "--root"])
                .arg(tools_dir()))?;
        }
        Ok(toolchain)
    }

    pub fn regenerate(&self) -> Result<()> {
        for cpu in Cpu::ALL {
            fs::copy(self.build(cpu)?, committed(cpu))?;
        }
        Ok(fs::write(workspace().join(STAMP), format!("{}\n{}\n", digest()?, rustc("--version")?))?)
    }

    /// Rebuilds the objects, and fails unless they hold the same programs as the committed ones.
    pub fn check_committed(&self) -> Result<()> {
        let stamp = fs::read_to_string(workspace().join(STAMP))?;
        for cpu in Cpu::ALL {
            let fresh = self.build(cpu)?;
            if stamp.lines().nth(1) == Some(&rustc("--version")?) {
                ensure!(self.instructions(&fresh)? == self.instructions(&committed(cpu))?, STALE);
            } else {
                eprintln!(
                    "xtask: SKIPPED comparing eBPF instructions: the committed object is another rustc's"
                );
            }
        }
        Ok(())
    }

    fn build(&self, cpu: Cpu) -> Result<PathBuf> {
        let directory = target_dir().join("ebpf-build").join(cpu.name());
        run(self.cargo(cpu)?.arg("--target-dir").arg(&directory))?;
        let built = directory.join(TARGET).join("ebpf/fjbpf-ebpf");
        let stripped = built.with_extension("o");
        run(Command::new(self.llvm.join("bin/llvm-objcopy")).arg("--strip-debug").args([&built, &stripped]))?;
        Ok(stripped)
    }

    /// The code alone: symbol names hold hashes of where the build took place.
    fn instructions(&self, object: &Path) -> Result<Vec<String>> {
        let listing =
            output(Command::new(self.llvm.join("bin/llvm-objdump")).arg("--disassemble").arg(object));
        let listing = listing.with_context(|| format!("cannot disassemble {}", object.display()))?;
        let code: Vec<_> =
            listing.lines().filter_map(|line| Some(line.split('\t').nth(1)?.to_owned())).skip(1).collect();
        ensure!(!code.is_empty(), "{} holds no code", object.display());
        Ok(code)
    }

    fn cargo(&self, cpu: Cpu) -> Result<Command> {
        let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home =
            cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("no home")?;
        let mut flags = vec![OsString::from(setting(cpu)), "-Clink-arg=--btf".into()];
        // BTF names source files, and the committed object must not name this machine's.
        let registries = fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten().flatten();
        let places = [(workspace().to_owned(), "."), (self.library.clone(), "rust")];
        for (from, to) in places.into_iter().chain(registries.map(|dir| (dir.path(), "crates"))) {
            flags.push(format!("--remap-path-prefix={}={to}", from.display()).into());
        }
        flags.push(format!("-Clinker={}", tools_dir().join("bin/bpf-linker").display()).into());
        let mut command = cargo();
        command
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f".as_ref()))
            .args(["build", "--package", "fjbpf-ebpf", "--features", "programs", "--profile", "ebpf"])
            .args(["--locked", "-Zbuild-std=core", "--target", TARGET]);
        Ok(command)
    }
}

fn llvm() -> Result<PathBuf> {
    let (debian, conda) = (PathBuf::from(format!("/usr/lib/llvm-{LLVM_VERSION}")), tools_dir().join("llvm"));
    if let Some(found) =
        [&debian, &conda].into_iter().find(|home| home.join("include/llvm-c/Core.h").exists())
    {
        return Ok(found.clone());
    }
    let package = format!("llvm-{LLVM_VERSION}-dev");
    if install::apt_has(&package) {
        install::apt(&[&package, &format!("libpolly-{LLVM_VERSION}-dev")]).map(|()| debian)
    } else {
        install::conda(&format!("llvmdev={LLVM_VERSION}"), &conda, true).map(|()| conda)
    }
}

fn digest() -> Result<String> {
    let (mut sources, mut places) = (Vec::new(), DIGESTED.map(|place| workspace().join(place)).to_vec());
    while let Some(place) = places.pop() {
        if place.is_dir() {
            for entry in fs::read_dir(place)? {
                places.push(entry?.path());
            }
        } else if !place.ends_with(STAMP) {
            sources.push(place);
        }
    }
    sources.sort();
    let mut digest = Sha256::new();
    for source in sources {
        digest.update(fs::read(source)?);
    }
    Ok(format!("{:x}", digest.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_objects_were_built_from_these_sources() {
        let stamp = fs::read_to_string(workspace().join(STAMP)).unwrap();
        assert_eq!(stamp.lines().next(), Some(&*digest().unwrap()), "{STALE}");
    }
}
