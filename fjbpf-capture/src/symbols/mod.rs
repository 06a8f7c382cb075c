//! Gives frames their names. This may read large files, so it runs apart from the unwinder.

mod elf;
mod frames;
mod kernel;
mod perf_map;
mod table;

use std::sync::{Arc, Weak};

use elf::ElfSymbols;
use fjbpf_model::event::{Frame, FrameKind};
use fjbpf_unwind::RawFrame;
pub use frames::{Modules, UserStack};
use kernel::KernelSymbols;
use perf_map::PerfMap;
pub use perf_map::PerfMapSource;
use rustc_hash::FxHashMap;

use crate::process::ElfFile;

/// DWARF stays in memory, at about twice its size. Less of it is read where fjbpf watches many processes.
const DWARF_BUDGET: u64 = 64 << 20;
const WIDE_DWARF_BUDGET: u64 = 4 << 20;

#[derive(Default)]
pub struct Symbols {
    dwarf_budget: u64,
    kernel: Option<KernelSymbols>,
    files: FxHashMap<u64, (Weak<ElfFile>, ElfSymbols)>,
    maps: FxHashMap<u64, (Weak<PerfMapSource>, PerfMap)>,
}

impl Symbols {
    pub fn new(is_system_or_cgroup: bool) -> Self {
        Self {
            dwarf_budget: if is_system_or_cgroup { WIDE_DWARF_BUDGET } else { DWARF_BUDGET },
            ..Self::default()
        }
    }

    pub fn kernel(&mut self, address: u64) -> Frame {
        Frame::new(
            self.kernel.get_or_insert_with(KernelSymbols::read).find(address).unwrap_or("[kernel]"),
            FrameKind::Kernel,
        )
    }

    /// One frame, or for inlined native code several, innermost first.
    pub fn user(&mut self, raw: RawFrame, stack: &UserStack) -> Vec<Frame> {
        let mut mapped = |pc: u64| {
            let source = stack.perf_map.as_ref()?;
            let (_, map) =
                self.maps.entry(source.id).or_insert_with(|| (Arc::downgrade(source), PerfMap::default()));
            map.find(source, pc)
        };
        vec![match raw {
            RawFrame::Java { method, line, kind, is_vague } => {
                let method = &stack.methods()[method];
                Frame {
                    is_vague,
                    line,
                    role: method.role.clone(),
                    locks: method.locks_at(line),
                    catches: method.catches_at(line),
                    throws: method.throws_at(line),
                    descriptor: Some(method.descriptor.as_str().into()),
                    ..Frame::new(&method.name, kind)
                }
            }
            RawFrame::Stub { name, pc } => {
                Frame::new(mapped(pc).unwrap_or_else(|| stack.methods()[name].into()), FrameKind::Stub)
            }
            RawFrame::Anonymous { pc } => {
                Frame::new(mapped(pc).unwrap_or_else(|| "[generated code]".into()), FrameKind::ForeignJit)
            }
            RawFrame::Gap(gap) => Frame::new(gap.name(), FrameKind::Gap),
            RawFrame::Native { module, address } => {
                let file = &stack.modules[module];
                if !self.files.contains_key(&file.id) {
                    let used: u64 = self.files.values().map(|(_, symbols)| symbols.dwarf_bytes).sum();
                    let symbols = ElfSymbols::read(file, self.dwarf_budget.saturating_sub(used));
                    self.files.insert(file.id, (Arc::downgrade(file), symbols));
                }
                let (_, symbols) = &self.files[&file.id];
                let found = symbols
                    .find(file, address)
                    .into_iter()
                    .map(|(name, line)| Frame { line, ..Frame::new(name, FrameKind::Native) });
                match found.collect::<Vec<_>>() {
                    none if none.is_empty() => Frame::new(format!("[{}]", file.name), FrameKind::Native),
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
