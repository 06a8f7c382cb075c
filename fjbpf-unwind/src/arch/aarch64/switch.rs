//! Works out the result of a function that only switches on its argument, and returns a constant address for each case.

use yaxpeax_arm::armv8::a64::{Opcode, Operand};

use super::code::{Instruction, instructions};

const PAGE: u64 = 4096;

/// `code` is the function at `start`, and `number` reads so many bytes at an address.
pub fn switch_result(code: &[u8], start: u64, case: u32, number: impl Fn(u64, u64) -> Option<u64>) -> Option<u64> {
    // cmp w0, last; ...; adrp x1, table; add x1, x1, low; ldrh w1, [x1, w0, uxtw 1]; adr x0, base; add x1, x0, w1, sxth 2; br x1
    let all: Vec<_> = instructions(code, start).collect();
    let head = &all[..all.iter().position(|it| it.opcode == Opcode::BR)?];
    let last = head.iter().find(|it| it.opcode == Opcode::SUBS).and_then(immediate)?;
    let table = address(&head[head.iter().rposition(|it| it.opcode == Opcode::ADRP)?..])?;
    let load = head.iter().rfind(|it| matches!(it.opcode, Opcode::LDRB | Opcode::LDRH))?;
    let width = if load.opcode == Opcode::LDRB { 1 } else { 2 };
    let entry = number(table.checked_add(width * u64::from(case))?, width).filter(|_| u64::from(case) <= last)?;
    let steps = if width == 1 { i64::from(entry as i8) } else { i64::from(entry as i16) };
    let base = head.iter().rfind(|it| it.opcode == Opcode::ADR)?;
    let target = base.pc.wrapping_add_signed(offset(base)? + 4 * steps);
    address(&all[all.iter().position(|it| it.pc == target)?..])
}

/// The first that these instructions make, of a page and a place in that.
fn address(instructions: &[Instruction]) -> Option<u64> {
    let mut rest = instructions.iter().take_while(|it| it.opcode != Opcode::RET);
    let page = rest.find(|it| it.opcode == Opcode::ADRP)?;
    let low = rest.find(|it| it.opcode == Opcode::ADD).and_then(immediate)?;
    Some((page.pc & !(PAGE - 1)).wrapping_add_signed(offset(page)?).wrapping_add(low))
}

fn offset(instruction: &Instruction) -> Option<i64> {
    if let Operand::PCOffset(offset) = instruction.operands[1] { Some(offset) } else { None }
}

fn immediate(instruction: &Instruction) -> Option<u64> {
    if let Operand::Immediate(value) = instruction.operands[2] { Some(value.into()) } else { None }
}
