//! Finds ZGC's forwarding tables, which tell where it has moved an object. They have had three forms.

use anyhow::{Context, Result, bail};
use fjbpf_common::kernel::{GRANULE_SHIFT, MAX_PROBES, References, Zgc, first_probe, moves};

use crate::heap_use::Collector;
use crate::{HotSpot, Memory};

/// Both generations lie within this much of the start of ZGC's `ZHeap`.
const HEAP_SEARCH: u64 = 15 << 10;
const JDK_11_OFFSET_BITS: u32 = 42;
const UNREADABLE: &str = "ZGC's tables cannot be read";

/// On JDK 11 each page has its table, and the heap has an array of the pages.
pub struct Jdk11Tables {
    pages: u64,
    /// The offsets in a page of its kind, which is a byte, and of the others.
    kind: u64,
    start: u64,
    entries: u64,
    length: u64,
}

/// Completes `references`. Returns the tables of JDK 11, which that cannot describe.
pub fn describe(
    jvm: &HotSpot,
    collector: Collector,
    collected_heap: u64,
    references: &mut References,
) -> Result<Option<Jdk11Tables>> {
    // The older collector's types are named with an X where the JDK has both.
    let letter = if collector == Collector::X { "X" } else { "Z" };
    let place = |name: &str| jvm.tables.place(&name.replace('#', letter));
    let word =
        |holder: u64, name: &str| jvm.memory.word(holder.wrapping_add(place(name)?)).context(UNREADABLE);
    let (heap, globals) = (
        collected_heap.wrapping_add(place("#CollectedHeap::_heap")?),
        word(0, "#GlobalsForVMStructs::_instance_p")?,
    );
    let good_colour =
        word(globals, "#GlobalsForVMStructs::_#AddressGoodMask|#GlobalsForVMStructs::_#PointerLoadGoodMask")?;
    references.moves = moves::BY_ONE_TABLE;
    if let Ok(pages) = word(heap, "#Heap::_pagetable") {
        references.zgc = Zgc { good_colour, offset_mask: (1 << JDK_11_OFFSET_BITS) - 1, ..Zgc::default() };
        let [in_page, forwarding] = [place("#Page::_virtual")?, place("#Page::_forwarding")?];
        return Ok(Some(Jdk11Tables {
            pages,
            kind: place("#Page::_type")?,
            start: in_page.wrapping_add(place("#VirtualMemory::_start")?),
            entries: forwarding.wrapping_add(place("#ForwardingTable::_table")?),
            length: forwarding.wrapping_add(place("#ForwardingTable::_size")?),
        }));
    }
    let tables_in = |holder: u64| word(holder, "#GranuleMapForForwarding::_map");
    let tables = match place("#Heap::_forwarding_table") {
        Ok(table) => [tables_in(heap.wrapping_add(table))?; 2],
        Err(_) => {
            references.moves = moves::BY_TWO_TABLES;
            let parts = [place("#Heap::_page_allocator")?, place("#Heap::_page_table")?];
            let [young, old] = generations(jvm, heap, parts.map(|part| heap.wrapping_add(part)))?;
            [tables_in(young)?, tables_in(old)?]
        }
    };
    let offset_mask = word(globals, "#GlobalsForVMStructs::_#AddressOffsetMask")?;
    references.zgc = Zgc {
        good_colour,
        offset_mask: jvm.memory.word(offset_mask).context(UNREADABLE)?,
        tables,
        start: place("#Forwarding::_virtual")?.wrapping_add(place("#VirtualMemory::_start")?) as u32,
        alignment: place("#Forwarding::_object_alignment_shift")? as u32,
        length: place("#Forwarding::_entries")? as u32,
        entries: jvm.tables.size(&format!("{letter}Forwarding"))? as u32,
    };
    Ok(None)
}

/// The addresses of the young and the old generation's `ZForwardingTable`, which the JVM does not export.
///
/// A generation starts with its number and with pointers to two parts of the heap that are exported. Its table is next.
fn generations(jvm: &HotSpot, heap: u64, parts: [u64; 2]) -> Result<[u64; 2]> {
    let words = jvm.memory.words(heap, HEAP_SEARCH).context(UNREADABLE)?;
    let find = |number: u8| {
        let start = words.windows(3).position(|it| it[0] as u8 == number && it[1..] == parts)?;
        Some(heap.wrapping_add(8 * (start as u64 + 3)))
    };
    let (Some(young), Some(old)) = (find(0), find(1)) else {
        bail!("ZGC's generations are not where they were")
    };
    Ok([young, old])
}

impl Jdk11Tables {
    /// The offset in the heap that the object at `offset` has now.
    ///
    /// An entry has 42 bits for the new offset, and above them the object's index in its old page. A free one is -1.
    pub fn forward(&self, memory: &dyn Memory, offset: u64) -> Option<u64> {
        // The lowest bit is set once the page has been chosen to be emptied.
        let page = memory.word(self.pages.wrapping_add(8 * (offset >> GRANULE_SHIFT)))? & !1;
        let field = |offset: u64| memory.word(page.wrapping_add(offset));
        let (entries, last) = (field(self.entries)?, field(self.length)?.wrapping_sub(1));
        if entries == 0 {
            return Some(offset);
        }
        let alignment = [3, 12, GRANULE_SHIFT].get(usize::from(field(self.kind)? as u8)).copied()?;
        let index = offset.wrapping_sub(field(self.start)?) >> alignment;
        for probe in 0..MAX_PROBES {
            let entry = memory.word(entries.wrapping_add(8 * ((first_probe(index) + probe) & last)))?;
            if entry == u64::MAX {
                break;
            } else if entry >> JDK_11_OFFSET_BITS == index {
                return Some(entry & ((1 << JDK_11_OFFSET_BITS) - 1));
            }
        }
        Some(offset)
    }
}
