//! Finds the instructions at which a call of a native function returns, also in the functions that it ends by jumping to.
//!
//! A return probe would spare that, but it replaces the return address on the stack, and on some kernels it makes a system
//! call that containers are killed for.

use std::ops::Range;

use crate::arch::Code;
use crate::cfi_tables::{Tables, UnwindSections};
use crate::emulator::Flow;

const MAX_FUNCTIONS: usize = 32;
const MAX_LEN: u64 = 64 << 10;
const STUB_LEN: u64 = 24;

#[derive(Default)]
pub struct WaysOut {
    pub returns: Vec<u64>,
    /// Jumps to a stub of the dynamic linker's. Where that function is, and so where it returns, is settled only at run time.
    pub linked_tail_calls: Vec<u64>,
}

/// `function` is as its symbol has it, and `code` reads instructions. All addresses are as linked.
///
/// A probe inside an instruction would break it. So only code whose extent is known is looked at, and from its start.
pub fn ways_out(
    function: Range<u64>,
    unwind: &UnwindSections,
    code: impl Fn(&Range<u64>) -> Option<Vec<u8>>,
) -> WaysOut {
    let (tables, mut functions, mut ways) = (Tables::new(unwind), vec![function], WaysOut::default());
    let is_stub = |start: u64| {
        let stub = start..start.saturating_add(STUB_LEN);
        let first = code(&stub)
            .and_then(|bytes| flows(&bytes, &stub).map_while(|it| it).find(|it| !matches!(it.1, Flow::Next)));
        matches!(first, Some((_, Flow::IndirectJump)))
    };
    for index in 0..MAX_FUNCTIONS {
        let Some(function) = functions.get(index).cloned() else { break };
        let bytes = Some(&function).filter(|it| it.end.wrapping_sub(it.start) <= MAX_LEN).and_then(&code);
        let all: Option<Vec<_>> = bytes.and_then(|bytes| flows(&bytes, &function).collect());
        for (pc, flow) in all.unwrap_or_default() {
            match flow {
                Flow::Return => ways.returns.push(pc),
                Flow::Jump(to) | Flow::Branch(to) if functions.iter().any(|known| known.contains(&to)) => {}
                Flow::Jump(to) if is_stub(to) => ways.linked_tail_calls.push(pc),
                Flow::Jump(to) | Flow::Branch(to) => {
                    functions.extend(tables.as_ref().and_then(|it| it.function(to)))
                }
                _ => {}
            }
        }
    }
    ways
}

/// Each instruction's address and flow. One that does not decode is `None`, and the last.
fn flows(bytes: &[u8], within: &Range<u64>) -> impl Iterator<Item = Option<(u64, Flow)>> {
    let (mut code, mut next) = (Code::new(bytes, within.start), Some(within.start));
    std::iter::from_fn(move || {
        let pc = next.take().filter(|pc| *pc < within.end)?;
        Some(code.at(pc).filter(|it| it.is_valid()).map(|instruction| {
            next = Some(instruction.next_pc());
            (pc, instruction.flow())
        }))
    })
}
