//! Looks an address up in a module's unwind tables. They are the target's, so every search and expression has a limit.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice,
    EvaluationResult, Format, LittleEndian, Location, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, Value,
};

use super::arch::{DWARF_FP, DWARF_RETURN, VENDOR};

/// The most bytes that one function's entry may have. The largest in a JVM has a few thousand.
const MAX_ENTRY: usize = 64 << 10;
const MAX_OPERATIONS: u32 = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A module's unwind tables, each with its address as linked.
#[derive(Clone, Default)]
pub struct UnwindSections {
    pub eh_frame: Option<(Range<u64>, Arc<[u8]>)>,
    pub eh_frame_hdr: Option<(Range<u64>, Arc<[u8]>)>,
    pub debug_frame: Option<Arc<[u8]>>,
}

/// How to find the caller's registers, from one instruction. With no rule, a register is unchanged.
pub struct Row {
    pub sp: CfaRule<usize>,
    pub fp: Option<RegisterRule<usize>>,
    pub return_address: Option<RegisterRule<usize>>,
}

pub struct Tables {
    entries: Arc<[u8]>,
    is_debug_frame: bool,
    bases: BaseAddresses,
    index: Index,
}

/// Leads from an address to its function's entry.
enum Index {
    /// The module's `.eh_frame_hdr`.
    Linked(Arc<[u8]>),
    /// Each function's address and the offset of its entry, in order.
    Made(Vec<(u64, usize)>),
}

/// Evaluates `$body` with `$section` bound to the tables' entries, whichever of gimli's two types they have.
macro_rules! with_section {
    ($tables:expr, |$section:ident| $body:expr) => {
        if $tables.is_debug_frame {
            with_section!(DebugFrame, $tables, $section, $body)
        } else {
            with_section!(EhFrame, $tables, $section, $body)
        }
    };
    ($kind:ident, $tables:expr, $section:ident, $body:expr) => {{
        let mut $section = $kind::new(&$tables.entries, LittleEndian);
        $section.set_address_size(8);
        $section.set_vendor(VENDOR);
        $body
    }};
}

impl Tables {
    /// `None` if the module has none.
    pub fn new(sections: &UnwindSections) -> Option<Self> {
        let (eh_frame, header) = (sections.eh_frame.clone().unzip(), sections.eh_frame_hdr.clone().unzip());
        let start = |place: Option<Range<u64>>| place.map_or(0, |place| place.start);
        let bases = BaseAddresses::default().set_text(0).set_got(0);
        let mut tables = Self {
            is_debug_frame: eh_frame.1.is_none(),
            entries: eh_frame.1.or_else(|| sections.debug_frame.clone())?,
            bases: bases.set_eh_frame(start(eh_frame.0)).set_eh_frame_hdr(start(header.0)),
            index: Index::Made(Vec::new()),
        };
        tables.index = match header.1.filter(|_| !tables.is_debug_frame) {
            Some(header) => Index::Linked(header),
            None => Index::Made(with_section!(tables, |section| functions(&section, &tables.bases))),
        };
        Some(tables)
    }

    /// `address` is as linked.
    pub fn row(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Row> {
        let offset = self.entry(address)?;
        with_section!(self, |section| row(&section, &self.bases, offset, address, context))
    }

    /// The code of the function, or of the fragment of one, that has this address.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        let offset = self.entry(address)?;
        with_section!(self, |section| {
            let entry =
                section.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset).ok()?;
            entry.contains(address).then(|| entry.initial_address()..entry.end_address())
        })
    }

    /// The offset of the entry that would cover this address.
    fn entry(&self, address: u64) -> Option<usize> {
        Some(match &self.index {
            Index::Linked(header) => {
                let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, 8).ok()?;
                let table = header.table()?;
                let entry = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(header.eh_frame_ptr().direct().ok()?)?.try_into().ok()?
            }
            Index::Made(functions) => functions[..functions.partition_point(|it| it.0 <= address)].last()?.1,
        })
    }

    /// The value of an expression in one of the rows. `word` reads the stack.
    pub fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        callers_sp: Option<u64>,
        register: impl Fn(Register) -> Option<u64>,
        word: impl Fn(u64) -> Option<u64>,
    ) -> Option<u64> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let mut evaluation =
            with_section!(self, |section| expression.get(&section)).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        callers_sp.into_iter().for_each(|sp| evaluation.set_initial_value(sp));
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.ok()? {
                EvaluationResult::RequiresRegister { register: which, .. } => {
                    evaluation.resume_with_register(Value::Generic(register(which)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(word(address)?))
                }
                EvaluationResult::Complete => break,
                _ => return None,
            };
        }
        if let Location::Address { address } = evaluation.as_result().first()?.location {
            Some(address)
        } else {
            None
        }
    }
}

fn functions<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut entries = section.entries(bases);
    let function = |entry| match entry {
        CieOrFde::Fde(entry) => {
            entry.parse(S::cie_from_offset).ok().map(|it| (it.initial_address(), it.offset()))
        }
        CieOrFde::Cie(_) => None,
    };
    let mut functions: Vec<_> = std::iter::from_fn(|| entries.next().ok()?).filter_map(function).collect();
    functions.sort_unstable();
    functions
}

fn row<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<Row> {
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    if !entry.contains(address) || entry.entry_len() + entry.cie().entry_len() > MAX_ENTRY {
        return None;
    }
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    Some(Row {
        sp: row.cfa().clone(),
        fp: row.register(DWARF_FP),
        return_address: row.register(DWARF_RETURN),
    })
}
