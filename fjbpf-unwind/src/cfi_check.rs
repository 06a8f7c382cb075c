//! Keeps from framehop the unwind tables that it would never finish: it runs their expressions with no limit.

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Operation, UnwindSection,
};

use super::UnwindSections;

/// The most bytes that one function's entry may have. The largest in a JVM has a few thousand.
const MAX_ENTRY: usize = 64 << 10;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

fn bases(sections: &UnwindSections) -> BaseAddresses {
    let start = |section: &Option<(std::ops::Range<u64>, _)>| section.as_ref().map_or(0, |(at, _)| at.start);
    let bases = BaseAddresses::default().set_text(0).set_got(0);
    bases.set_eh_frame(start(&sections.eh_frame)).set_eh_frame_hdr(start(&sections.eh_frame_hdr))
}

fn eh_frame(bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section
}

/// Tables that have no index are checked whole, and the others an address at a time.
pub fn is_usable(sections: &UnwindSections) -> bool {
    match sections {
        UnwindSections { eh_frame: Some(_), eh_frame_hdr: Some(_), .. } => true,
        UnwindSections { eh_frame: Some((_, bytes)), .. } => all_end(&eh_frame(bytes), &bases(sections)),
        UnwindSections { debug_frame, .. } => debug_frame.as_ref().is_none_or(|bytes| {
            let mut section = DebugFrame::new(bytes, LittleEndian);
            section.set_address_size(8);
            all_end(&section, &bases(sections))
        }),
    }
}

/// `address` is as linked.
pub fn is_usable_at(sections: &UnwindSections, address: u64) -> bool {
    let check = || {
        let (section, bases) = (eh_frame(&sections.eh_frame.as_ref()?.1), bases(sections));
        let index =
            EhFrameHdr::new(&sections.eh_frame_hdr.as_ref()?.1, LittleEndian).parse(&bases, 8).ok()?;
        let table = index.table()?;
        let offset = table.pointer_to_offset(table.lookup(address, &bases).ok()?).ok()?;
        Some(ends(&section, &bases, &section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?))
    };
    // What cannot be found is not run either.
    check().unwrap_or(true)
}

fn all_end<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> bool {
    let mut entries = section.entries(bases);
    std::iter::from_fn(|| entries.next().ok()?).all(|entry| match entry {
        CieOrFde::Fde(entry) => {
            entry.parse(S::cie_from_offset).ok().is_none_or(|it| ends(section, bases, &it))
        }
        CieOrFde::Cie(_) => true,
    })
}

/// Whether running the entry is sure to end: it is short, and none of its expressions jumps.
fn ends<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Bytes<'a>>,
) -> bool {
    let jumps = |instruction| {
        let (CallFrameInstruction::DefCfaExpression { expression }
        | CallFrameInstruction::Expression { expression, .. }
        | CallFrameInstruction::ValExpression { expression, .. }) = instruction
        else {
            return false;
        };
        expression.get(section).is_ok_and(|expression| {
            let mut operations = expression.operations(entry.cie().encoding());
            std::iter::from_fn(|| operations.next().ok()?)
                .any(|operation| matches!(operation, Operation::Skip { .. } | Operation::Bra { .. }))
        })
    };
    entry.entry_len() + entry.cie().entry_len() <= MAX_ENTRY
        && [entry.cie().instructions(section, bases), entry.instructions(section, bases)]
            .into_iter()
            .all(|mut instructions| !std::iter::from_fn(|| instructions.next().ok()?).any(jumps))
}
