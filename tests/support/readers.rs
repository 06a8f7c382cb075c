//! Other people's programs, which read the exports back. `cargo xtask test` installs them.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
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

pub struct Picture {
    pub description: String,
    ink: PathBuf,
}

impl Picture {
    pub fn decode(file: &Path) -> Self {
        let mut reader = png::Decoder::new(BufReader::new(File::open(file).unwrap())).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut pixels).unwrap();
        // Tesseract would take the coloured bars for ink.
        let grey = pixels.chunks(3).map(|colour| if colour[0] < 0xb0 { 0 } else { 0xff });
        let (heading, ink) =
            (format!("P5 {} {} 255\n", frame.width, frame.height), file.with_extension("pgm"));
        fs::write(&ink, heading.bytes().chain(grey).collect::<Vec<_>>()).unwrap();
        Self { description: reader.info().utf8_text[0].get_text().unwrap(), ink }
    }

    /// What Tesseract sees in it, without spaces.
    pub fn recognise(&self) -> Value {
        let mut command = Command::new("tesseract");
        command.env("OMP_THREAD_LIMIT", "1").arg(&self.ink).args(["-", "--psm", "6"]);
        succeed(&mut command).replace(' ', "").into()
    }
}
