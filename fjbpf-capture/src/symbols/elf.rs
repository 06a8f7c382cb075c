//! Reads the names in an ELF file or its separate debug file: from DWARF where there is some, else from the symbols.

use std::ops::Range;
use std::sync::Arc;

use gimli::EndianArcSlice;
use object::elf::{STT_FUNC, Sym64};
use object::read::elf::Sym;
use object::{LittleEndian, Object, ObjectSection, StringTable};

use super::table::SymbolTable;
use crate::process::{ElfFile, Parsed};

/// Read even beyond the budget.
const SMALL_DWARF: u64 = 256 << 10;
const DWARF_SECTIONS: [&str; 10] = [
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

type Dwarf = addr2line::Context<EndianArcSlice<gimli::LittleEndian>>;

/// The names stay in the file, since a JVM's alone take 7 MB.
#[derive(Default)]
struct Functions {
    table: SymbolTable,
    /// Where the string table is in the file.
    strings: Range<u64>,
}

pub struct ElfSymbols {
    functions: Functions,
    /// Set if the functions are the debug file's.
    debug_file: Option<ElfFile>,
    dwarf: Option<Dwarf>,
    pub dwarf_bytes: u64,
}

impl ElfSymbols {
    pub fn read(file: &ElfFile, budget: u64) -> Self {
        let debug_file = file.debug_file();
        let files = || debug_file.iter().chain([file]);
        let (dwarf, bytes) = files().find_map(|file| file.parse(|parsed| dwarf(parsed, budget))).unzip();
        let all = |file: &ElfFile| file.parse(|it| functions(it, it.elf_symbol_table().symbols(), ".strtab"));
        let exported = || file.parse(|it| functions(it, it.elf_dynamic_symbol_table().symbols(), ".dynstr"));
        let (debug_functions, debug_file) = debug_file.and_then(|it| Some((all(&it)?, it))).unzip();
        let functions = debug_functions.or_else(|| all(file)).or_else(exported).unwrap_or_default();
        Self { functions, debug_file, dwarf, dwarf_bytes: bytes.unwrap_or(0) }
    }

    fn symbol(&self, file: &ElfFile, address: u64) -> Option<String> {
        let Functions { table, strings } = &self.functions;
        let start = strings.start.checked_add(table.find(address)?.into())?;
        self.debug_file.as_ref().unwrap_or(file).text(start..strings.end)
    }

    /// Names and lines, innermost first. `file` is the one that was read.
    pub fn find(&self, file: &ElfFile, address: u64) -> Vec<(String, Option<u32>)> {
        let mut found = Vec::new();
        let mut frames =
            self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            found.extend(
                name.map(|name| (demangle(&name), frame.location.and_then(|location| location.line))),
            );
        }
        // The symbol is the better name for the function itself: brief DWARF leaves out its path.
        if let Some(name) = self.symbol(file, address) {
            let line = found.pop().and_then(|(_, line)| line);
            found.push((demangle(&name), line));
        }
        found
    }
}

/// Reads the string table in one piece: the library would fetch each name with a system call.
fn functions(parsed: &Parsed, symbols: &[Sym64<LittleEndian>], strings: &str) -> Option<Functions> {
    let (start, len) = parsed.section_by_name(strings)?.file_range()?;
    let strings = ElfFile::section(parsed, strings).filter(|it| it.len() as u64 == len)?;
    let strings = StringTable::new(&*strings, 0, strings.len() as u64);
    let function = |symbol: &Sym64<LittleEndian>| {
        let underscores =
            symbol.name(LittleEndian, strings).ok()?.iter().take_while(|it| **it == b'_').count();
        let (address, size) = (symbol.st_value(LittleEndian), symbol.st_size(LittleEndian));
        Some((underscores, (address, size, symbol.st_name(LittleEndian))))
    };
    let defined =
        symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC && !symbol.is_undefined(LittleEndian));
    let mut functions: Vec<_> = defined.filter_map(function).collect();
    // Of a function's aliases, the public one has the fewest underscores.
    functions.sort_by_key(|(underscores, _)| *underscores);
    let table = (!functions.is_empty()).then(|| SymbolTable::new(functions.into_iter().map(|(_, it)| it)))?;
    Some(Functions { table, strings: start..start.checked_add(len)? })
}

/// With its size.
fn dwarf(parsed: &Parsed, budget: u64) -> Option<(Dwarf, u64)> {
    let size =
        |name: &str| Some(parsed.section_by_name(name)?.compressed_file_range().ok()?.uncompressed_size);
    let bytes =
        size(".debug_info").map(|_| DWARF_SECTIONS.into_iter().filter_map(size).fold(0, u64::saturating_add));
    let bytes = bytes.filter(|bytes| *bytes <= budget.max(SMALL_DWARF))?;
    let load = |id: gimli::SectionId| {
        let bytes =
            DWARF_SECTIONS.contains(&id.name()).then(|| ElfFile::section(parsed, id.name())).flatten();
        Ok::<_, ()>(EndianArcSlice::new(bytes.unwrap_or_else(|| Arc::new([])), gimli::LittleEndian))
    };
    Some((Dwarf::from_dwarf(gimli::Dwarf::load(load).ok()?).ok()?, bytes))
}

/// Without parameters, hashes, versions or the suffixes of a compiler's clones, so that variants merge.
fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol).map(|name| format!("{name:#}")) {
        return name;
    }
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    let symbol = symbol.split('.').next().filter(|stem| stem.starts_with("_Z")).unwrap_or(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_and_rust_names_are_demangled_and_c_names_left_alone() {
        assert_eq!(demangle("_ZN9JavaCalls11call_helperEP9JavaValue.constprop.0"), "JavaCalls::call_helper");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!([demangle("f@@GLIBC_2.2.5"), demangle("runtime.main")], ["f", "runtime.main"]);
    }
}
