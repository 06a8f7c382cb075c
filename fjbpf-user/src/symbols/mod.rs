//! Gives frames their names. This may read large files, so it runs apart from the unwinder.

mod elf;
mod kernel;
mod perf_map;
mod table;

use std::sync::{Arc, Weak};

use elf::ElfSymbols;
use perf_map::PerfMap;
pub use perf_map::PerfMapSource;
use rustc_hash::FxHashMap;
use table::SymbolTable;

use crate::event::{Frame, FrameKind};
use crate::process::ElfFile;
use crate::unwind::RawFrame;

/// DWARF stays in memory, at about twice its size. Less of it is read where fjbpf watches many processes.
const DWARF_BUDGET: u64 = 64 << 20;
const WIDE_DWARF_BUDGET: u64 = 4 << 20;

#[derive(Default)]
pub struct Symbols {
    dwarf_budget: u64,
    kernel: Option<SymbolTable>,
    files: FxHashMap<u64, (Weak<ElfFile>, ElfSymbols)>,
    maps: FxHashMap<u64, (Weak<PerfMapSource>, PerfMap)>,
}

pub fn frame(name: impl Into<String>, kind: FrameKind) -> Frame {
    Frame { name: name.into(), kind, line: None, role: None, locks: false }
}

impl Symbols {
    pub fn new(is_wide: bool) -> Self {
        Self { dwarf_budget: if is_wide { WIDE_DWARF_BUDGET } else { DWARF_BUDGET }, ..Self::default() }
    }

    pub fn kernel(&mut self, address: u64) -> Frame {
        frame(
            self.kernel.get_or_insert_with(kernel::symbols).find(address).unwrap_or("[kernel]"),
            FrameKind::Kernel,
        )
    }

    /// One frame, or for inlined native code several, innermost first.
    pub fn user(&mut self, raw: &RawFrame, map: Option<&Arc<PerfMapSource>>) -> Vec<Frame> {
        let mut mapped = |pc: u64| {
            let source = map?;
            let (_, map) =
                self.maps.entry(source.id).or_insert_with(|| (Arc::downgrade(source), PerfMap::default()));
            map.find(source, pc)
        };
        vec![match raw {
            RawFrame::Java { method, line, kind } => Frame {
                line: *line,
                role: method.role.clone(),
                locks: method.locks_at(*line),
                ..frame(&method.name, *kind)
            },
            RawFrame::Stub { blob, pc } => {
                frame(mapped(*pc).unwrap_or_else(|| blob.to_string()), FrameKind::Stub)
            }
            RawFrame::Anonymous { pc } => {
                frame(mapped(*pc).unwrap_or_else(|| "[generated code]".into()), FrameKind::ForeignJit)
            }
            RawFrame::Gap(gap) => frame(gap.name(), FrameKind::Gap),
            RawFrame::Native { file, address } => {
                if !self.files.contains_key(&file.id) {
                    let used: u64 = self.files.values().map(|(_, symbols)| symbols.dwarf_bytes).sum();
                    let symbols = ElfSymbols::read(file, self.dwarf_budget.saturating_sub(used));
                    self.files.insert(file.id, (Arc::downgrade(file), symbols));
                }
                let (_, symbols) = &self.files[&file.id];
                let found = symbols
                    .find(*address)
                    .into_iter()
                    .map(|(name, line)| Frame { line, ..frame(name, FrameKind::Native) });
                match found.collect::<Vec<_>>() {
                    none if none.is_empty() => frame(format!("[{}]", file.name), FrameKind::Native),
                    found => return found,
                }
            }
        }]
    }

    /// Drops the tables of files and processes that are gone.
    pub fn tidy(&mut self) {
        self.files.retain(|_, (file, _)| file.strong_count() > 0);
        self.maps.retain(|_, (source, _)| source.strong_count() > 0);
    }
}
