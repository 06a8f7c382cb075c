//! Builds what the binary embeds: the agent library and the demo program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    if let Err(error) = agent(&out).and_then(|()| demo(&out)) {
        println!("cargo::error={error}");
    }
}

/// Stable cargo cannot depend on another package's shared library, so it is run again for that.
fn agent(out: &Path) -> Result<(), String> {
    for input in ["../perfmap-agent", "../fjbpf-common", "../Cargo.toml"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // Beside `debug` and `release`, so that every profile shares one build.
    let target = out.ancestors().nth(4).unwrap_or(out).join("agent-build");
    let platform = env::var("TARGET").expect("cargo sets TARGET");
    run(Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
        .args([
            "build",
            "--quiet",
            "--locked",
            "--package",
            "perfmap-agent",
            "--profile",
            "agent",
            "--target-dir",
        ])
        .arg(&target)
        .args(["--target", &platform])
        // Flags meant for this machine, or clippy's wrapper, are not meant for a library that travels.
        // Its file is deleted once it is loaded, and then only root can read its unwind tables.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-frame-pointers=yes")
        .env_remove("RUSTC_WORKSPACE_WRAPPER"))?;
    let library = "libperfmap_agent.so";
    fs::copy(target.join(platform).join("agent").join(library), out.join(library))
        .map(drop)
        .map_err(|error| error.to_string())
}

fn demo(out: &Path) -> Result<(), String> {
    println!("cargo::rerun-if-changed=demo");
    let classes = out.join("demo");
    let _ = fs::remove_dir_all(&classes);
    let flags = ["--release", "8", "-Xlint:all,-options", "-Werror", "demo/Demo.java", "-d"];
    run(jdk_tool("javac").args(flags).arg(&classes))?;
    run(jdk_tool("jar").arg("cf").arg(out.join("demo.jar")).arg("-C").arg(&classes).arg("."))
}

fn jdk_tool(name: &str) -> Command {
    let in_home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin").join(name));
    Command::new(in_home.filter(|tool| tool.exists()).unwrap_or(name.into()))
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed ({status}); building fjbpf needs a JDK, 11 or later")),
        Err(error) => Err(format!("cannot run {program} ({error}); building fjbpf needs a JDK, 11 or later")),
    }
}
