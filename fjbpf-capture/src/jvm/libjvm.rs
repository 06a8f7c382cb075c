//! Finds HotSpot's library in a live process, and opens that JVM for reading.

use anyhow::{Context, Result};
use fjbpf_hotspot::{Exports, HotSpot, Paged, Usage};

use crate::process::{ElfFile, Handle};

pub const LIBRARY: &str = "libjvm.so";

/// Fails until the library has been relocated, and for good if the JVM lacks a field that fjbpf needs.
pub fn open(process: &Handle, exports: &Exports) -> Result<HotSpot> {
    let memory = process
        .memory()
        .ok()
        .context("fjbpf may not read its memory, which takes root, or CAP_SYS_PTRACE and CAP_DAC_OVERRIDE")?;
    HotSpot::read(&Paged::new(&memory.try_clone()?), Box::new(memory), exports)
        .map(|jvm| jvm.with_timer(crate::kernel::now))
}

/// `None` if the library is not HotSpot, as OpenJ9's of the same name is not.
pub fn exports(library: &ElfFile, bias: u64) -> Option<Exports> {
    let mut exports = library.exports("gHotSpot");
    for address in exports.values_mut() {
        *address = address.wrapping_add(bias);
    }
    exports.contains_key("gHotSpotVMStructs").then_some(exports)
}

/// Whether the process has a JVM's library mapped, HotSpot's or not.
pub fn is_loaded_in(process: &Handle) -> bool {
    process.mappings().is_ok_and(|mappings| mappings.iter().any(|mapping| mapping.file_name() == LIBRARY))
}

/// A process's HotSpot library, with its bias and its exports.
pub struct Library {
    pub file: ElfFile,
    pub bias: u64,
    pub exports: Exports,
}

impl Library {
    pub fn find(process: &Handle) -> Result<Self> {
        let mappings = process.mappings().ok().context("fjbpf may not read it; run this with sudo")?;
        let mut libraries = mappings.iter().filter(|mapping| mapping.file_name() == LIBRARY);
        let found = libraries.find_map(|mapping| {
            let file = ElfFile::new(process.mapped_file(mapping).ok()?, LIBRARY, None)?;
            let bias = file.bias(mapping)?;
            Some(Self { exports: exports(&file, bias)?, file, bias })
        });
        found.context(
            "it is not HotSpot, so only hot spots are shown; for JIT names, have it write a perf map",
        )
    }

    /// Opens the JVM together with the variables that tell how full it is.
    pub fn usage(&self, process: &Handle) -> Result<Usage> {
        let found = self.file.symbols(|name| Usage::SYMBOLS.iter().any(|it| name.starts_with(it.as_bytes())));
        let variables = found.into_iter().map(|(name, at)| (name, at.start.wrapping_add(self.bias)));
        Ok(Usage::new(open(process, &self.exports)?, variables.collect()))
    }
}
