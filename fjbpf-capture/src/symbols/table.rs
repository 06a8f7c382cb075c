//! Provides a compact table from addresses to names.

use std::ops::Range;

#[derive(Default)]
pub struct SymbolTable {
    /// The address, the size or 0 if it is unknown, and the name's place in `names`.
    symbols: Vec<(u64, u32, Range<u32>)>,
    names: String,
}

impl SymbolTable {
    /// If an address has several names, the first is kept.
    pub fn new<'a>(symbols: impl Iterator<Item = (u64, u64, &'a str)>) -> Self {
        let mut table = Self::default();
        for (address, size, name) in symbols {
            let (Ok(start), Ok(end)) =
                (table.names.len().try_into(), (table.names.len() + name.len()).try_into())
            else {
                break;
            };
            table.names += name;
            table.symbols.push((address, size.try_into().unwrap_or(u32::MAX), start..end));
        }
        table.symbols.sort_by_key(|symbol| symbol.0);
        table.symbols.dedup_by_key(|symbol| symbol.0);
        table.symbols.shrink_to_fit();
        table.names.shrink_to_fit();
        table
    }

    pub fn find(&self, address: u64) -> Option<&str> {
        let (start, size, name) =
            self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)].last()?;
        (*size == 0 || address - start < u64::from(*size))
            .then(|| &self.names[name.start as usize..name.end as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_past_a_symbols_end_has_no_name() {
        let table = SymbolTable::new([(0x30, 0, "last"), (0x10, 8, "first"), (0x10, 8, "alias")].into_iter());
        assert_eq!(
            [0xf, 0x17, 0x18, 0x99].map(|at| table.find(at)),
            [None, Some("first"), None, Some("last")]
        );
    }
}
