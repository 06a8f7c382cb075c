//! Reads the kernel's function names.

use super::table::SymbolTable;

/// Empty if the kernel hides its addresses, which it then shows as zeroes.
pub fn symbols() -> SymbolTable {
    let text = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    SymbolTable::new(text.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|address| *address != 0)?;
        matches!(fields.next()?, "t" | "T" | "w" | "W").then_some((address, 0, fields.next()?))
    }))
}
