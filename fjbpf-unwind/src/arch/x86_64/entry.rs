//! Chooses where to probe the start of a function.

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

const ARGUMENTS: [Register; 4] = [Register::RDI, Register::RSI, Register::RDX, Register::RCX];
const MOST_PASSED: usize = 24;

/// An instruction that each call of the function at `start` reaches once, with its stack pointer and so many `arguments` unchanged.
///
/// The kernel imitates a probed push or jump. Any other instruction it steps through, which takes seven times as long in a VM.
pub fn cheap_entry(code: &[u8], start: u64, arguments: usize) -> u64 {
    let (decode, mut factory) = (|| Decoder::with_ip(64, code, start, DecoderOptions::NONE), InstructionInfoFactory::new());
    let is_needed = |register: Register| register == Register::RSP || ARGUMENTS.iter().take(arguments).any(|it| *it == register);
    for instruction in decode().into_iter().take(MOST_PASSED) {
        let is_push = instruction.mnemonic() == Mnemonic::Push && instruction.op0_kind() == OpKind::Register;
        if is_push || instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near() {
            let passed = start + 1..=instruction.ip();
            let is_in_loop = decode().into_iter().any(|it| passed.contains(&it.near_branch_target()));
            return if is_in_loop { start } else { instruction.ip() };
        }
        let mut written = factory.info(&instruction).used_registers().iter().filter(|it| it.access() != OpAccess::Read);
        if instruction.flow_control() != FlowControl::Next || written.any(|it| is_needed(it.register().full_register())) {
            break;
        }
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_moves_on_to_a_jump_only_while_the_arguments_are_whole() {
        // endbr64; mov rsi, rdi; test rdi, rdi; je +0; ret
        let code = [0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x89, 0xfe, 0x48, 0x85, 0xff, 0x74, 0x00, 0xc3];
        assert_eq!([1, 2].map(|arguments| cheap_entry(&code, 0x100, arguments)), [0x10a, 0x100]);
        // The same with a jump back to the test, and a function that first makes room on the stack.
        assert_eq!(cheap_entry(&[&code[..11], &[0xfb, 0xc3]].concat(), 0x100, 1), 0x100);
        assert_eq!(cheap_entry(&[0x48, 0x83, 0xec, 0x08, 0x55, 0xc3], 0x100, 1), 0x100);
    }
}
