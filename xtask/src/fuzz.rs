//! Has libFuzzer search for inputs that break the property tests: those whose names start with `property_`.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::shell::{cargo, output, run, target_dir, test_programs};

/// Naming the target keeps these flags from the build scripts.
const TARGET: &str = "x86_64-unknown-linux-gnu";
const FLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";
/// Past either of these, an input counts as a failure.
const LIMITS: [&str; 2] = ["-timeout=20", "-rss_limit_mb=2048"];

pub fn search(filter: &str, seconds: u32) -> Result<()> {
    install::programs(&[("c++", "build-essential")])?;
    let (home, mut build) = (target_dir().join("fuzz"), cargo());
    build
        .env("RUSTFLAGS", FLAGS)
        .args(["test", "--locked", "--no-run", "--lib", "--bins", "--target", TARGET]);
    build.args(["--workspace", "--exclude", "xtask", "--exclude", "fjbpf-ebpf"]);
    let mut searched = 0;
    for program in test_programs(&mut build)? {
        let listed = output(Command::new(&program).args(["--list", "::property_"])).unwrap_or_default();
        for test in
            listed.lines().filter_map(|line| line.strip_suffix(": test")).filter(|it| it.contains(filter))
        {
            let corpus = home.join(test.replace("::", "-"));
            fs::create_dir_all(&corpus)?;
            let corpus = corpus.display();
            let flags = format!(
                "{corpus}\n-artifact_prefix={corpus}/\n-max_total_time={seconds}\n-max_len=512\n-len_control=0\n-verbosity=0\n-print_final_stats=1\n{}",
                LIMITS.join("\n")
            );
            run(Command::new(&program).env("FJBPF_FUZZ", flags).args(["--exact", "--nocapture", test]))?;
            searched += 1;
        }
    }
    ensure!(searched > 0, "no property's name contains {filter:?}");
    Ok(())
}
