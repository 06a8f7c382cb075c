//! Turns a reference, as a JVM stores it in a field, into the address of its object.
//!
//! The heap reader and the eBPF programs both follow references with this code. Two collectors move objects while the
//! program runs, and leave old references to be mended later. Shenandoah writes the new address into the old copy's
//! header. ZGC frees the old copy, and keeps the new address in a *forwarding table*. The *colour* bits of a reference
//! tell whether it was written before the last move.

use bytemuck::{Pod, Zeroable};

use crate::arch::{ZGC_INVERTED_BITS, zgc_address_shift};

/// How a JVM stores references.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct References {
    /// One of [`moves`].
    pub moves: u32,
    /// In bytes. A reference of 4 is compressed: its address is `base + (reference << shift)`.
    pub width: u32,
    pub base: u64,
    pub shift: u64,
    pub zgc: Zgc,
}

/// When a collector moves objects, and how it tells where to.
pub mod moves {
    pub const IN_PAUSES: u32 = 0;
    /// Shenandoah.
    pub const BY_HEADER: u32 = 1;
    /// ZGC with one generation. The colour is above the address.
    pub const BY_ONE_TABLE: u32 = 2;
    /// Generational ZGC. The colour is below the address.
    pub const BY_TWO_TABLES: u32 = 3;
}

/// Where ZGC keeps its forwarding tables.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Zgc {
    /// The address of the variable that holds the colour of an up-to-date reference.
    pub good_colour: u64,
    /// The bits of an address that are its offset in the heap.
    pub offset_mask: u64,
    /// For the young generation and the old: an array with a pointer to a table for each granule of the heap.
    pub tables: [u64; 2],
    /// The offsets in a table of the page's start, of log2 of its objects' alignment, of the number of entries, and of
    /// the entries.
    pub start: u32,
    pub alignment: u32,
    pub length: u32,
    pub entries: u32,
}

/// ZGC hands out memory in granules of 2 MiB.
pub const GRANULE_SHIFT: u32 = 21;
/// A table is at most half full, so a longer run of entries is very rare.
pub const MAX_PROBES: u64 = 24;

impl References {
    /// The object's address, or 0 for null. Under Shenandoah, [`forwardee`] must be asked next.
    ///
    /// `good_colour` is what [`Zgc::good_colour`] points to, and `word` reads the JVM's memory.
    #[inline(always)]
    pub fn address(&self, reference: u64, good_colour: u64, word: impl Fn(u64) -> u64) -> u64 {
        if self.width == 4 && reference != 0 {
            self.base.wrapping_add(reference << (self.shift % 64))
        } else {
            self.address_of_wide(reference, good_colour, word)
        }
    }

    /// The same for a reference that is never compressed, as those that the JVM keeps outside the heap are.
    #[inline(always)]
    pub fn address_of_wide(&self, reference: u64, good_colour: u64, word: impl Fn(u64) -> u64) -> u64 {
        let (zgc, (address, tables)) = (&self.zgc, self.decode(reference, good_colour, &word));
        if tables == 0 || address == 0 {
            return address;
        }
        match zgc.forward(tables, address, &word) {
            Some(offset) if self.moves == moves::BY_ONE_TABLE => zgc.in_view_of_moves(offset),
            Some(offset) => address & !zgc.offset_mask | offset,
            None => address,
        }
    }

    /// Whether ZGC is to move the object in its present phase, and has not yet.
    pub fn awaits_move(&self, reference: u64, good_colour: u64, word: impl Fn(u64) -> u64) -> bool {
        let (address, tables) = self.decode(reference, good_colour, &word);
        tables != 0
            && self.zgc.table(tables, address, &word) != 0
            && self.zgc.forward(tables, address, &word).is_none()
    }

    /// The address in a wide reference, and the forwarding tables that may have a newer one, or 0.
    #[inline(always)]
    fn decode(&self, reference: u64, good_colour: u64, word: &impl Fn(u64) -> u64) -> (u64, u64) {
        let zgc = &self.zgc;
        match self.moves {
            moves::BY_ONE_TABLE => {
                let is_old = zgc.is_marked_earlier(reference, good_colour);
                (zgc.in_own_view(reference), if is_old { zgc.tables[0] } else { 0 })
            }
            moves::BY_TWO_TABLES => zgc.decode(reference, good_colour, word),
            _ => (reference, 0),
        }
    }
}

/// Where Shenandoah has moved the object whose header starts with `mark`, if it has.
#[inline(always)]
pub fn forwardee(mark: u64) -> Option<u64> {
    (mark & 3 == 3 && mark > 3).then_some(mark & !3)
}

/// Where the search for an object starts in its forwarding table. It is Thomas Wang's hash of 32 bits.
#[inline(always)]
pub fn first_probe(index: u64) -> u64 {
    let mut key = index as u32;
    key = (!key).wrapping_add(key << 15);
    key ^= key >> 12;
    key = key.wrapping_mul(5);
    key ^= key >> 4;
    key = key.wrapping_mul(2057);
    u64::from(key ^ key >> 16)
}

impl Zgc {
    /// With one generation: whether a reference was last mended by a marking that objects have been moved since.
    #[inline(always)]
    pub fn is_marked_earlier(&self, reference: u64, good_colour: u64) -> bool {
        let marked = self.offset_mask.wrapping_add(1).wrapping_mul(0b11);
        reference & marked & !good_colour != 0
    }

    /// With one generation, the heap is mapped three times, and a colour chooses one of those *views*. eBPF can read only
    /// the pages that the JVM has touched, so it must use the view that the JVM did. A fourth colour has no view.
    #[inline(always)]
    pub fn in_own_view(&self, reference: u64) -> u64 {
        reference & (self.offset_mask << 3 | 0b111)
    }

    /// The address that the collector copied an object to.
    #[inline(always)]
    pub fn in_view_of_moves(&self, offset: u64) -> u64 {
        offset | self.offset_mask.wrapping_add(1) << 2
    }

    /// With two generations: the address in a reference, and the tables that may have a newer one, or 0.
    ///
    /// One of bits 12 to 15 marks it. Which one tells, for each generation, whether it
    /// had been compacted an odd or an even number of times when the reference was written.
    #[inline(always)]
    fn decode(&self, reference: u64, good_colour: u64, word: &impl Fn(u64) -> u64) -> (u64, u64) {
        const OLD_TO_OLD: u64 = 0b11 << 4;
        let parities = |colour: u64| u64::from(colour & 0xa000 != 0) | u64::from(colour & 0xc000 != 0) << 1;
        let (reference, good_colour) = (reference ^ ZGC_INVERTED_BITS, good_colour ^ ZGC_INVERTED_BITS);
        let address =
            if reference >> 16 == 0 { 0 } else { reference >> zgc_address_shift(parities(reference)) };
        let [young, old] = self.tables;
        let tables = match parities(reference) ^ parities(good_colour) {
            0 => 0,
            1 => young,
            2 => old,
            _ if reference & OLD_TO_OLD == OLD_TO_OLD || self.table(young, address, word) == 0 => old,
            _ => young,
        };
        (address, tables)
    }

    #[inline(always)]
    fn table(&self, tables: u64, address: u64, word: &impl Fn(u64) -> u64) -> u64 {
        word(tables.wrapping_add(8 * ((address & self.offset_mask) >> GRANULE_SHIFT)))
    }

    /// The object's new offset in the heap. One that has no entry has not been moved.
    ///
    /// An entry has a bit for being in use, 45 for the new offset, and 18 for the object's index in its old page.
    #[inline(always)]
    fn forward(&self, tables: u64, address: u64, word: &impl Fn(u64) -> u64) -> Option<u64> {
        let table = self.table(tables, address, word);
        if table == 0 {
            return None;
        }
        let field = |offset: u32| word(table.wrapping_add(offset.into()));
        let index =
            (address & self.offset_mask).wrapping_sub(field(self.start)) >> (field(self.alignment) % 64);
        let (first, last) = (first_probe(index), field(self.length).wrapping_sub(1));
        for probe in 0..MAX_PROBES {
            let place = ((first + probe) & last).wrapping_mul(8);
            let entry = word(table.wrapping_add(self.entries.into()).wrapping_add(place));
            if entry & 1 == 0 {
                break;
            } else if entry >> 46 == index {
                return Some(entry >> 1 & self.offset_mask);
            }
        }
        None
    }
}
