//! Builds the eBPF object, which is committed so that installing fjbpf needs only stock Rust.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::install;
use crate::shell::{cargo, output, run, target_dir, tools_dir, workspace};

const OBJECT: &str = "fjbpf-ebpf/fjbpf.bpf.o";
/// Two lines: a digest of the object with the sources that it was built from, and the compiler that built it.
const STAMP: &str = "fjbpf-ebpf/fjbpf.bpf.stamp";
const DIGESTED: [&str; 5] = [
    OBJECT,
    "fjbpf-ebpf/src",
    "fjbpf-common/src/arch",
    "fjbpf-common/src/kernel",
    "fjbpf-common/src/meter.rs",
];
const TARGET: &str = "bpfel-unknown-none";
const ARCH: &str = "bpf_target_arch=\"x86_64\"";
const LINKER_VERSION: &str = "0.13.0";
const LLVM_VERSION: u32 = 22;
const STALE: &str = "the committed eBPF object is stale; run `cargo xtask build-ebpf` and commit the result";

/// Runs clippy on the programs as if they were for this machine, which needs no toolchain.
pub fn lint() -> Result<()> {
    let flags = ["-D", "warnings", "-C", "panic=abort", "--cfg", ARCH];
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
        let toolchain = Self { llvm: llvm()?, library: rust_library()? };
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
        fs::copy(self.build()?, workspace().join(OBJECT))?;
        Ok(fs::write(workspace().join(STAMP), format!("{}\n{}\n", digest()?, rustc("--version")?))?)
    }

    /// Rebuilds the object, and fails unless it holds the same programs as the committed one.
    pub fn check_committed(&self) -> Result<()> {
        let fresh = self.build()?;
        let stamp = fs::read_to_string(workspace().join(STAMP))?;
        if stamp.lines().nth(1) == Some(&rustc("--version")?) {
            ensure!(self.instructions(&fresh)? == self.instructions(&workspace().join(OBJECT))?, STALE);
        } else {
            eprintln!("xtask: SKIPPED comparing eBPF instructions: the committed object is another rustc's");
        }
        Ok(())
    }

    fn build(&self) -> Result<PathBuf> {
        run(&mut self.cargo()?)?;
        let built = target_dir().join(format!("ebpf-build/{TARGET}/ebpf/fjbpf-ebpf"));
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

    fn cargo(&self) -> Result<Command> {
        let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home =
            cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("no home")?;
        let mut flags = vec![OsString::from(format!("--cfg={ARCH}")), "-Clink-arg=--btf".into()];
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
            .args(["--locked", "-Zbuild-std=core", "--target", TARGET, "--target-dir"])
            .arg(target_dir().join("ebpf-build"));
        Ok(command)
    }
}

fn rustc(flag: &str) -> Result<String> {
    output(Command::new("rustc").arg(flag)).context("cannot run rustc")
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

fn rust_library() -> Result<PathBuf> {
    let version = rustc("--version")?.split(' ').nth(1).context("rustc gives no version")?.to_owned();
    let conda = tools_dir().join(format!("rust-src-{version}"));
    let places = [PathBuf::from(rustc("--print=sysroot")?), conda.clone()];
    let find =
        || places.iter().map(|root| root.join("lib/rustlib/src/rust/library")).find(|dir| dir.exists());
    if find().is_none() {
        // Where rustup's server cannot be reached, it tries for a very long time.
        let _ = run(Command::new("timeout").args(["30", "rustup", "component", "add", "rust-src"]));
    }
    if find().is_none() {
        install::conda(&format!("rust-src={version}"), &conda, false)?;
    }
    find().context("cannot get the source of Rust's library; run `rustup component add rust-src`")
}

fn digest() -> Result<String> {
    let (mut sources, mut places) = (Vec::new(), DIGESTED.map(|place| workspace().join(place)).to_vec());
    while let Some(place) = places.pop() {
        if place.is_dir() {
            for entry in fs::read_dir(place)? {
                places.push(entry?.path());
            }
        } else {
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
    fn the_committed_object_was_built_from_these_sources() {
        let stamp = fs::read_to_string(workspace().join(STAMP)).unwrap();
        assert_eq!(stamp.lines().next(), Some(&*digest().unwrap()), "{STALE}");
    }
}
