//! Holds the ELF files that processes have mapped, opened once however many processes share them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};
use std::task::Poll;

use fjbpf_hotspot::Memory;
use fjbpf_model::units::Pid;
use rustc_hash::FxHashMap;
use rustix::fs::{MemfdFlags, OFlags};

use super::copier::Copier;
use super::maps::FileId;
use super::{ElfFile, Handle, Mapping, Root, open_regular};

const KEPT: usize = 64;
/// The most bytes of copied files that may be in use together.
const MOST_COPIED: u64 = 256 << 20;

/// The outcome of opening a file: pending while it is being copied, and `None` if it is no ELF file or cannot be read.
pub type Opened = Poll<Option<Arc<ElfFile>>>;

#[derive(Default)]
pub struct ElfFiles {
    /// Each with the size of its copy, if it is one.
    by_inode: FxHashMap<FileId, (Weak<ElfFile>, u64)>,
    /// Keeps the files of short-lived processes open for the next one.
    recent: VecDeque<Arc<ElfFile>>,
    pub copier: Copier,
}

impl ElfFiles {
    /// `process` is `None` if it has exited. Then the file is looked for under fjbpf's own root.
    pub fn open(&mut self, process: Option<&Handle>, mapping: &Mapping) -> Opened {
        let key = mapping.file_id();
        if mapping.inode == 0 && mapping.path != "[vdso]" {
            return Poll::Ready(None);
        } else if let Some(known) = self.by_inode.get(&key).and_then(|(file, _)| file.upgrade()) {
            return Poll::Ready(Some(known));
        } else if self.copier.is_busy_with(mapping) {
            return Poll::Pending;
        }
        self.by_inode.retain(|_, (known, _)| known.strong_count() > 0);
        let root = process.and_then(|process| process.root().ok()).or_else(|| Root::own().ok()).map(Arc::new);
        let is_copied =
            mapping.inode != 0 && root.as_ref().is_none_or(|it| it.device_may_stall(mapping.device));
        let original = process.and_then(|process| process.locate_mapped(mapping).ok());
        let same = |file: &File| file.metadata().is_ok_and(|metadata| metadata.ino() == mapping.inode);
        let file = if mapping.inode == 0 {
            vdso()
        } else if is_copied {
            let copied: u64 = self.by_inode.values().map(|(_, size)| size).sum();
            std::task::ready!(self.copier.copy(process, mapping, MOST_COPIED.saturating_sub(copied)))
        } else {
            let mapped = original.as_ref().and_then(|it| open_regular(it, OFlags::RDONLY).ok());
            mapped.or_else(|| root.as_ref()?.open(&mapping.path).ok().filter(same))
        };
        let size =
            file.as_ref().filter(|_| is_copied).and_then(|it| it.metadata().ok()).map_or(0, |it| it.len());
        let Some(mut elf) = file.and_then(|file| ElfFile::new(file, mapping.file_name(), root)) else {
            return Poll::Ready(None);
        };
        elf.original = original.filter(|_| is_copied);
        let elf = Arc::new(elf);
        self.by_inode.insert(key, (Arc::downgrade(&elf), size));
        self.recent.truncate(KEPT);
        self.recent.push_front(elf.clone());
        Poll::Ready(Some(elf))
    }
}

/// Every 64-bit process has the same vDSO, so fjbpf's own serves for all.
fn vdso() -> Option<File> {
    let own = Handle::open(Pid(std::process::id()))?;
    let range = own.mappings().ok()?.into_iter().find(|mapping| mapping.path == "[vdso]")?.range;
    let mut file = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&own.memory().ok()?.bytes(range.start, range.end - range.start)?).ok()?;
    Some(file)
}
