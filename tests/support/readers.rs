//! Other people's programs, which read the exports back. `cargo xtask test` installs them.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::jdk::{succeed, target_dir, tests_dir};

/// What one of the scripts in `tests/readers` finds in a file.
pub fn read(script: &str, file: &Path, arguments: &[&str]) -> Value {
    let interpreter =
        if script.ends_with(".py") { "tools/perfetto/bin/python" } else { "tools/node/bin/node" };
    let mut command = Command::new(target_dir().join(interpreter));
    command.arg(tests_dir().join("readers").join(script)).arg(file).args(arguments);
    let found: Value = serde_json::from_str(&succeed(&mut command)).unwrap();
    assert!(found["faults"].as_array().is_none_or(Vec::is_empty), "{}: {}", file.display(), found["faults"]);
    found
}

/// The lines that Tesseract sees in a picture.
pub fn recognise(picture: &Path) -> String {
    succeed(Command::new("tesseract").env("OMP_THREAD_LIMIT", "1").arg(picture).args(["-", "--psm", "6"]))
}
