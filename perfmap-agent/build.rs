//! Compiles the hook classes, which the library embeds, and has it linked so that it loads on any libc.

use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use fjbpf_common::agent::{self, Caller, Counter, Slot};
use fjbpf_common::task_log;
use fjbpf_common::timings::{self, Timings};

/// Java source for the numbers that the hooks share with Rust. javac copies them to where they are used, so the
/// class is never loaded.
fn numbers() -> String {
    let sizes = [
        ("CHUNK_RECORDS", task_log::CHUNK_RECORDS),
        ("VALUE_AT", task_log::VALUE_AT as usize),
        ("KEY_AT", task_log::KEY_AT as usize),
        ("MAX_SLOTS", agent::MAX_SLOTS),
        ("MAX_TYPES", agent::MAX_TYPES),
        ("ORIGINS", agent::ORIGINS),
        ("ORIGIN_AT", offset_of!(Slot, origin)),
        ("MAX_METHODS", agent::MAX_METHODS),
        ("CALL_STRIPES", agent::CALL_STRIPES),
        ("MAX_TIMED", timings::MAX_TIMED),
        ("TIME_STRIPES", timings::TIME_STRIPES),
        ("WAIT_BUCKETS", agent::WAIT_BUCKETS),
        ("THRESHOLDS_AT", offset_of!(Timings, thresholds)),
        ("TOTALS_AT", offset_of!(Timings, totals)),
        ("COUNTS_AT", offset_of!(Timings, counts)),
        ("EXECUTED_AT", offset_of!(Counter, executed)),
        ("STOLEN_AT", offset_of!(Counter, stolen)),
        ("FORKED_AT", offset_of!(Counter, forked)),
        ("UNFORKED_AT", offset_of!(Counter, unforked)),
        ("SOURCING", Caller::Sourcing as usize),
        ("COMPLETING", Caller::Completing as usize),
    ];
    let kinds = task_log::kind::ALL.iter().map(|(name, kind)| (*name, usize::from(*kind)));
    let flags =
        task_log::flag::ALL.iter().map(|(name, flag)| (*name, usize::from(*flag) << task_log::FLAGS_AT));
    let all = sizes.into_iter().chain(kinds).chain(flags);
    let fields: String =
        all.map(|(name, value)| format!("    static final int {name} = {value};\n")).collect();
    format!("package java.util.concurrent;\n\nfinal class FjbpfNumbers {{\n{fields}}}\n")
}

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    link_for_any_libc(&out.join("libc"));
    compile_hooks(&out);
}

/// A library that is linked against this machine's glibc asks for that version of each function, and older systems refuse
/// it. So it is linked against empty libraries of the same names, which musl's loader answers to as well. It then asks for
/// its functions by name alone. The unwinder is built in, since small images have none.
fn link_for_any_libc(stubs: &Path) {
    println!("cargo::rerun-if-changed=libc");
    fs::create_dir_all(stubs).expect("OUT_DIR is writable");
    let link = |argument: &str| println!("cargo::rustc-cdylib-link-arg={argument}");
    link(&format!("-L{}", stubs.display()));
    link("-Wl,--no-as-needed");
    let mut build = cc::Build::new();
    for (name, version) in [("c", 6), ("m", 6), ("dl", 2), ("pthread", 0)] {
        let mut compiler = build.get_compiler().to_command();
        compiler.args([
            "-shared",
            "-nostdlib",
            "-xc",
            "/dev/null",
            &format!("-Wl,-soname,lib{name}.so.{version}"),
        ]);
        let status = compiler.arg("-o").arg(stubs.join(format!("lib{name}.so"))).status();
        assert!(status.is_ok_and(|it| it.success()), "the C compiler cannot make a shared library");
        link(&format!("-l{name}"));
    }
    fs::write(stubs.join("libgcc_s.so"), "INPUT(-lgcc_eh)").expect("OUT_DIR is writable");
    for object in build.file("libc/missing.c").warnings_into_errors(true).compile_intermediates() {
        link(&object.display().to_string());
    }
}

fn compile_hooks(out: &Path) {
    let generated = out.join("FjbpfNumbers.java");
    fs::write(&generated, numbers()).expect("OUT_DIR is writable");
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
        .args([out, &generated])
        .args(sources)
        .status();
    match status {
        Ok(status) if status.success() => {}
        Ok(_) => println!("cargo::error=javac could not compile the hooks; JDK 11 or later is needed"),
        Err(error) => println!("cargo::error=cannot run javac ({error}); install a JDK, 11 or later"),
    }
}
