//! Compiles the hook classes, which the library embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=java");
    let javac = match env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/javac")) {
        Some(javac) if javac.exists() => javac,
        _ => PathBuf::from("javac"),
    };
    let sources = ["java/hooks/java/util/concurrent", "java/hooks/fjbpf/agent", "java/stubs/fjbpf/stub"]
        .into_iter()
        .flat_map(|dir| fs::read_dir(dir).expect("the hooks' sources are in the package"))
        .map(|entry| entry.expect("the hooks' sources are readable").path());
    // Newer compilers warn that release 8 is old, which is what `-options` silences.
    let status = Command::new(javac)
        .args(["--release", "8", "-Xlint:all,-options", "-Werror", "-d"])
        .arg(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"))
        .args(sources)
        .status();
    match status {
        Ok(status) if status.success() => {}
        Ok(_) => println!("cargo::error=javac could not compile the hooks; JDK 11 or later is needed"),
        Err(error) => println!("cargo::error=cannot run javac ({error}); install a JDK, 11 or later"),
    }
}
