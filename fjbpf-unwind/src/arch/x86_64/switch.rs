//! Works out the result of a function that only switches on its argument, and returns a constant address for each case.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

/// `code` is the function at `start`, and `number` reads so many bytes at an address.
pub fn switch_result(code: &[u8], start: u64, case: u32, number: impl Fn(u64, u64) -> Option<u64>) -> Option<u64> {
    let from = |pc: u64| {
        let rest = code.get(usize::try_from(pc.checked_sub(start)?).ok()?..)?;
        Some(Decoder::with_ip(64, rest, pc, DecoderOptions::NONE).into_iter())
    };
    let first_address = |pc| {
        let mut straight = from(pc)?.take_while(|it| it.flow_control() != FlowControl::Return);
        straight.find(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand()).map(|it| it.ip_rel_memory_address())
    };
    // cmp edi, last; ja default; lea rdx, table; movsxd rax, [rdx + 4 * rdi]; add rax, rdx; jmp rax
    let last = from(start)?.find(|it| it.mnemonic() == Mnemonic::Cmp)?.try_immediate(1).ok()?;
    let table = first_address(start).filter(|_| u64::from(case) <= last)?;
    let distance = number(table.checked_add(4 * u64::from(case))?, 4)? as i32;
    first_address(table.wrapping_add_signed(distance.into()))
}
