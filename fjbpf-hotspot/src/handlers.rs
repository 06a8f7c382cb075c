//! Finds where a method's code throws exceptions, and where it catches them.

use std::ops::Range;

const ATHROW: u8 = 0xbf;
/// These flags tell which of the optional tables a method has.
const CHECKED_EXCEPTIONS: u64 = 0x2;
const EXCEPTION_TABLE: u64 = 0x8;
const GENERIC_SIGNATURE: u64 = 0x10;
const PARAMETERS: u64 = 0x20;
const ANNOTATIONS: u64 = 0x780;

/// The last instruction of each line that ends in a throw. `lines` has each line's first index, in order.
pub fn throws(code: &[u8], lines: &[(u32, u32)]) -> Vec<Range<u32>> {
    let ends = lines.iter().skip(1).map(|(first, _)| *first).chain([code.len() as u32]);
    ends.filter(|end| code.get((*end as usize).wrapping_sub(1)) == Some(&ATHROW))
        .map(|end| end - 1..end)
        .collect()
}

/// The ranges that have a `catch`. A `finally` throws again, and is left out.
///
/// `tail` is all that follows the bytecode. HotSpot fills it from its end, and each table's length comes after the table:
///
/// ```text
///   lines | local variables | handlers | checked exceptions | parameters | generic signature | pointers to annotations
/// ```
pub fn catches(tail: &[u8], flags: u64) -> Option<Vec<Range<u32>>> {
    if flags & EXCEPTION_TABLE == 0 {
        return None;
    }
    let fixed =
        8 * (flags & ANNOTATIONS).count_ones() as usize + if flags & GENERIC_SIGNATURE == 0 { 0 } else { 2 };
    let mut rest = tail.get(..tail.len().checked_sub(fixed)?)?;
    let mut last_table = |entry_size: usize| {
        let (before, len) = rest.split_last_chunk()?;
        let table;
        (rest, table) =
            before.split_at(before.len().checked_sub(entry_size * usize::from(u16::from_le_bytes(*len)))?);
        Some(table)
    };
    for (flag, entry_size) in [(PARAMETERS, 4), (CHECKED_EXCEPTIONS, 2)] {
        if flags & flag != 0 {
            last_table(entry_size)?;
        }
    }
    let typed = |&[a, b, c, d, _, _, e, f]: &[u8; 8]| {
        let [start, end] = [[a, b], [c, d]].map(|it| u32::from(u16::from_le_bytes(it)));
        ([e, f] != [0, 0]).then_some(start..end)
    };
    Some(last_table(8)?.as_chunks().0.iter().filter_map(typed).collect())
}
