//! Reads the kernel's function names.

use super::table::SymbolTable;

/// Marks the padding before a function, which is never run. Where there is any, it is half of the symbols.
const PADDING: &str = "__pfx_";

pub struct KernelSymbols {
    table: SymbolTable,
    /// One on each line.
    names: String,
}

impl KernelSymbols {
    /// Empty if the kernel hides its addresses, which it then shows as zeroes.
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let mut names = String::new();
        let table = SymbolTable::new(text.lines().filter_map(|line| {
            let mut fields = line.split_ascii_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|address| *address != 0)?;
            let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
            let name = fields.next().filter(|name| is_code && !name.starts_with(PADDING))?;
            let place = names.len().try_into().ok()?;
            names.extend([name, "\n"]);
            Some((address, 0, place))
        }));
        names.shrink_to_fit();
        Self { table, names }
    }

    pub fn find(&self, address: u64) -> Option<&str> {
        self.names[self.table.find(address)? as usize..].lines().next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_are_named() {
        let symbols =
            KernelSymbols::parse("10 T __pfx_read\n20 T read\n30 D jiffies\n40 t poll\t[ext4]\n0 T hidden\n");
        assert_eq!(
            [0x10, 0x20, 0x30, 0x41].map(|at| symbols.find(at)),
            [None, Some("read"), Some("read"), Some("poll")]
        );
    }
}
