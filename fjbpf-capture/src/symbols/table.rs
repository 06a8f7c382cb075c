//! Provides a compact table from addresses to where their names are. Few of the names are ever needed, so it holds none.

#[derive(Default)]
pub struct SymbolTable {
    /// The address, the size or 0 if it is unknown, and the name's place.
    symbols: Vec<(u64, u32, u32)>,
}

impl SymbolTable {
    /// If an address has several names, the first is kept.
    pub fn new(symbols: impl Iterator<Item = (u64, u64, u32)>) -> Self {
        let mut symbols: Vec<_> = symbols
            .map(|(address, size, name)| (address, size.try_into().unwrap_or(u32::MAX), name))
            .collect();
        symbols.sort_by_key(|symbol| symbol.0);
        symbols.dedup_by_key(|symbol| symbol.0);
        symbols.shrink_to_fit();
        Self { symbols }
    }

    pub fn find(&self, address: u64) -> Option<u32> {
        let (start, size, name) =
            self.symbols[..self.symbols.partition_point(|symbol| symbol.0 <= address)].last()?;
        (*size == 0 || address - start < u64::from(*size)).then_some(*name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_past_a_symbols_end_has_no_name() {
        let (first, alias, last) = (1, 2, 3);
        let table = SymbolTable::new([(0x30, 0, last), (0x10, 8, first), (0x10, 8, alias)].into_iter());
        assert_eq!([0xf, 0x17, 0x18, 0x99].map(|at| table.find(at)), [None, Some(first), None, Some(last)]);
    }
}
