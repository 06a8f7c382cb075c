//! Reads an ELF file that a process has mapped.
//!
//! It is read and never mapped, because its owner could cut it short and so kill fjbpf.

use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use fjbpf_hotspot::Memory;
use fjbpf_model::units::unique_id;
use fjbpf_unwind::UnwindSections;
use object::elf::{FileHeader64, PF_X, PT_LOAD, Sym64};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, ReadCache, ReadCacheOps, SymbolKind};
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;

use super::{Mapping, Root, path_through};

/// Larger sections and tables are left unread.
const MAX_READ: u64 = 512 << 20;
/// The most symbols that a search by name returns.
const MAX_FOUND: usize = 4096;
const MAX_FOUND_NAME: usize = 256;
/// What is read of a name at first, and the longest that it may be.
const TEXT_LENGTHS: [u64; 2] = [512, 64 << 10];
const ENTRY_CODE: u64 = 96;

pub struct ElfFile {
    /// Never reused.
    pub id: u64,
    pub name: String,
    /// Where to look for its debug file.
    pub root: Option<Arc<Root>>,
    file: File,
    /// An `O_PATH` descriptor, if `file` is a copy.
    pub(super) original: Option<OwnedFd>,
    /// The code's places in the file, each with its address as linked.
    code: Vec<(Range<u64>, u64)>,
    pub unwind: UnwindSections,
    entry: u64,
}

pub type Parsed<'a, 'file> = ElfFile64<'a, LittleEndian, &'a ReadCache<Source<'file>>>;

/// Reads at a position of its own, so that threads can share the file.
pub struct Source<'a> {
    file: &'a File,
    position: u64,
}

impl ReadCacheOps for Source<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        self.file.metadata().map(|metadata| metadata.len().min(8 * MAX_READ)).map_err(drop)
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, into: &mut [u8]) -> Result<usize, ()> {
        let len = self.file.read_at(into, self.position).map_err(drop)?;
        self.position += len as u64;
        Ok(len)
    }

    fn read_exact(&mut self, into: &mut [u8]) -> Result<(), ()> {
        self.file.read_exact_at(into, self.position).map_err(drop)?;
        self.position += into.len() as u64;
        Ok(())
    }
}

impl ElfFile {
    pub fn new(file: File, name: &str, root: Option<Arc<Root>>) -> Option<Self> {
        let id = unique_id();
        let mut elf = Self {
            id,
            name: name.into(),
            root,
            file,
            original: None,
            code: Vec::new(),
            unwind: UnwindSections::default(),
            entry: 0,
        };
        (elf.code, elf.unwind, elf.entry) = elf.parse(|parsed| {
            let header: &FileHeader64<_> = parsed.elf_header();
            let endian = header.endian().ok()?;
            let segments = parsed.elf_program_headers().iter();
            let code = segments
                .filter(|it| it.p_type(endian) == PT_LOAD && it.p_flags(endian).contains(PF_X))
                .map(|it| {
                    let (offset, len) = it.file_range(endian);
                    (offset..offset.saturating_add(len), it.p_vaddr(endian))
                });
            let (eh_frame, eh_frame_hdr) = (section(parsed, ".eh_frame"), section(parsed, ".eh_frame_hdr"));
            let debug_frame =
                eh_frame.is_none().then(|| section(parsed, ".debug_frame")).flatten().map(|it| it.1);
            Some((code.collect(), UnwindSections { eh_frame, eh_frame_hdr, debug_frame }, parsed.entry()))
        })?;
        Some(elf)
    }

    pub fn parse<T>(&self, read: impl FnOnce(&Parsed) -> Option<T>) -> Option<T> {
        let cache = ReadCache::new(Source { file: &self.file, position: 0 });
        read(&Parsed::parse(&cache).ok()?)
    }

    /// Whether an address as linked is in the few instructions that a process starts with. They often
    /// lack the unwind table that would say that nothing called them.
    pub fn is_at_entry(&self, address: u64) -> bool {
        self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_CODE
    }

    /// A path to the very file that is mapped.
    pub fn path(&self) -> PathBuf {
        self.original.as_ref().map_or_else(|| path_through(&self.file), path_through)
    }

    /// What to add to an address as linked to get the one in the process.
    pub fn bias(&self, mapping: &Mapping) -> Option<u64> {
        let mapped_end = mapping.offset.saturating_add(mapping.range.end - mapping.range.start);
        let (place, linked) =
            self.code.iter().find(|(place, _)| place.start < mapped_end && mapping.offset < place.end)?;
        Some(mapping.range.start.wrapping_sub(mapping.offset).wrapping_add(place.start).wrapping_sub(*linked))
    }

    /// The place in the file of the code that was linked at `address`.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.code.iter().find_map(|(place, linked)| {
            place.start.checked_add(address.checked_sub(*linked)?).filter(|offset| place.contains(offset))
        })
    }

    /// The exported symbols whose names start with `prefix`, at their addresses as linked.
    pub fn exports(&self, prefix: &str) -> FxHashMap<String, u64> {
        let exports = self.parse(|parsed| {
            let named =
                parsed.dynamic_symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
            Some(
                named
                    .filter(|(name, _)| name.starts_with(prefix))
                    .map(|(name, at)| (name.into(), at))
                    .collect(),
            )
        });
        exports.unwrap_or_default()
    }

    /// The functions of these names that it defines, exported or not, each with the addresses that it covers as linked.
    pub fn functions(&self, is_wanted: impl Fn(&str) -> bool) -> FxHashMap<String, Range<u64>> {
        let found = self.parse(|parsed| {
            let all = parsed.dynamic_symbols().chain(parsed.symbols());
            let defined =
                all.filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.is_global());
            let named = defined.filter_map(|it| {
                Some((
                    it.name().ok().filter(|name| is_wanted(name))?.into(),
                    it.address()..it.address().checked_add(it.size())?,
                ))
            });
            Some(named.collect())
        });
        found.unwrap_or_default()
    }

    /// Defined symbols, each with the addresses that it covers as linked. `wanted` sees the string table from
    /// a symbol's name on. Those of a stripped file are in its debug file.
    pub fn symbols(&self, wanted: impl Fn(&[u8]) -> bool) -> Vec<(String, Range<u64>)> {
        self.own_symbols(&wanted).or_else(|| self.debug_file()?.own_symbols(&wanted)).unwrap_or_default()
    }

    fn own_symbols(&self, wanted: &impl Fn(&[u8]) -> bool) -> Option<Vec<(String, Range<u64>)>> {
        self.parse(|parsed| {
            let names = Self::section(parsed, ".strtab")?;
            let found = |symbol: &Sym64<LittleEndian>| {
                let rest = names.get(symbol.st_name(LittleEndian) as usize..).filter(|rest| wanted(rest))?;
                let name = CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_FOUND_NAME)])
                    .ok()?
                    .to_str()
                    .ok()?
                    .to_owned();
                let start = Some(symbol.st_value(LittleEndian)).filter(|start| *start != 0)?;
                Some((name, start..start.checked_add(symbol.st_size(LittleEndian))?))
            };
            Some(parsed.elf_symbol_table().symbols().iter().filter_map(found).take(MAX_FOUND).collect())
        })
    }

    /// The one that a package of debug symbols has installed for it.
    pub fn debug_file(&self) -> Option<Self> {
        let id = self.parse(|parsed| {
            Some(parsed.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        })?;
        let (directory, rest) = id.split_at_checked(2)?;
        let path = format!("/usr/lib/debug/.build-id/{directory}/{rest}.debug");
        let found = self
            .root
            .as_ref()
            .and_then(|root| root.open_as_user(&path, OFlags::empty()).ok())
            .or_else(|| Root::own().ok()?.open(&path).ok());
        Self::new(found?, &self.name, None)
    }

    /// The instructions that were linked at these addresses.
    pub fn code(&self, addresses: &Range<u64>) -> Option<Vec<u8>> {
        self.file.bytes(self.offset_of(addresses.start)?, addresses.end - addresses.start)
    }

    /// The same for a range that may reach past the code around `address`, which then reads as zeroes.
    pub fn code_around(&self, address: u64, addresses: Range<u64>) -> Option<Vec<u8>> {
        let (offset, mut bytes) =
            (self.offset_of(address)?, vec![0; addresses.end.wrapping_sub(addresses.start) as usize]);
        let (segment, _) = self.code.iter().find(|(place, _)| place.contains(&offset))?;
        let wanted_before = address.wrapping_sub(addresses.start);
        let before = wanted_before.min(offset - segment.start);
        let after = addresses.end.wrapping_sub(address).min(segment.end - offset);
        let found = self.file.bytes(offset - before, before + after)?;
        bytes.get_mut((wanted_before - before) as usize..)?.get_mut(..found.len())?.copy_from_slice(&found);
        Some(bytes)
    }

    /// The C string at the start of this part of the file.
    pub fn text(&self, within: Range<u64>) -> Option<String> {
        TEXT_LENGTHS.into_iter().find_map(|len| {
            let bytes = self.file.bytes(within.start, within.end.checked_sub(within.start)?.min(len))?;
            Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.to_owned())
        })
    }

    /// A section's content, inflated if need be.
    pub fn section(parsed: &Parsed, name: &str) -> Option<Arc<[u8]>> {
        section(parsed, name).map(|(_, bytes)| bytes)
    }
}

fn section(parsed: &Parsed, name: &str) -> Option<(Range<u64>, Arc<[u8]>)> {
    let section = parsed.section_by_name(name)?;
    let stored = section.compressed_file_range().ok()?;
    if stored.compressed_size.max(stored.uncompressed_size) > MAX_READ {
        return None;
    }
    let bytes: Arc<[u8]> = section.uncompressed_data().ok().filter(|bytes| !bytes.is_empty())?.into();
    Some((section.address()..section.address().checked_add(bytes.len() as u64)?, bytes))
}
