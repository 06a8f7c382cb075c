//! Works out a row of an unwind table for code that has none, as musl has none and keeps no frame pointer either.
//!
//! The code is run on to its return, with marks in place of the registers and the stack's contents. The marks that end up
//! in the caller's registers tell where those were kept, so the row holds for every later sample at that address.

use gimli::{CfaRule, RegisterRule};

use super::arch::{DWARF_FP, DWARF_SP};
use super::cfi_tables::Row;
use super::emulator::{Machine, Milestone};
use super::{Cursor, Registers};

/// The marks are too far apart for any frame to reach from one to another.
const SP: u64 = 1 << 32;
const FP: u64 = 2 << 32;
const LINK: u64 = 3 << 32;
/// A word of the stack reads as its address plus this.
const LOADED: u64 = 8 << 32;

/// `code` starts at `base`. Any frame but a leaf is at the end of a call.
pub fn row(code: &[u8], base: u64, pc: u64, is_leaf: bool) -> Option<Row> {
    let at = Cursor { pc, sp: SP, fp: FP };
    let mut machine =
        Machine::marked(if is_leaf { Registers::asleep(at, LINK) } else { Registers::at(at) }, LOADED);
    machine.called_at = (!is_leaf).then_some(SP);
    let mut tail_call = None;
    let returning = machine.explore(code, base, |milestone, machine| match milestone {
        Milestone::Return => leaving(machine),
        // This may as well be a `switch`, so it counts only if no path returns.
        Milestone::Jump { .. } if tail_call.is_none() => {
            tail_call = leaving(machine);
            None
        }
        _ => None,
    });
    returning.or(tail_call)
}

fn leaving(machine: &Machine) -> Option<Row> {
    // A function that makes calls has a frame to take down. If none was, a call that never returns was the
    // function's last instruction, and the path has run on into the next function.
    if machine.registers.sp() <= machine.called_at {
        return None;
    }
    let caller = machine.returning()?;
    let distance =
        |to: u64, from: u64| i32::try_from(to.wrapping_sub(from).cast_signed()).ok().map(i64::from);
    let from_register =
        |(register, mark)| Some(CfaRule::RegisterAndOffset { register, offset: distance(caller.sp, mark)? });
    let rule = |value: u64, unchanged: u64| match value == unchanged {
        true => Some(RegisterRule::SameValue),
        false => distance(value.wrapping_sub(LOADED), caller.sp).map(RegisterRule::Offset),
    };
    Some(Row {
        sp: [(DWARF_SP, SP), (DWARF_FP, FP)].into_iter().find_map(from_register)?,
        fp: Some(rule(caller.fp, FP)?),
        return_address: Some(rule(caller.pc, LINK)?),
    })
}

#[cfg(test)]
mod tests {
    use fjbpf_common::arch::REGISTER_LINK;

    use super::*;

    /// The bytes of one of these, by the CPU.
    fn code(x86_64: &[u8], aarch64: &[u32]) -> Vec<u8> {
        if REGISTER_LINK.is_some() { bytemuck::cast_slice(aarch64) } else { x86_64 }.to_vec()
    }

    #[test]
    fn a_frame_with_no_frame_pointer_is_found_by_its_epilogue() {
        // add rsp, 24; pop rbx; pop rbp; ret, or ldp x29, x30, [sp, 32]; add sp, sp, 48; ret
        let code =
            code(&[0x48, 0x83, 0xc4, 0x18, 0x5b, 0x5d, 0xc3], &[0xa942_7bfd, 0x9100_c3ff, 0xd65f_03c0]);
        let Row { sp, fp, return_address } = row(&code, 0x40, 0x40, false).unwrap();
        assert_eq!(sp, CfaRule::RegisterAndOffset { register: DWARF_SP, offset: 48 });
        assert_eq!([fp, return_address], [-16, -8].map(|it| Some(RegisterRule::Offset(it))));
    }

    #[test]
    fn a_system_call_needs_no_frame() {
        // syscall; ret, or svc 0; ret
        let code = code(&[0x0f, 0x05, 0xc3], &[0xd400_0001, 0xd65f_03c0]);
        assert_eq!(row(&code, 0x40, 0x40, true).unwrap().fp, Some(RegisterRule::SameValue));
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_is_not_taken_for_its_caller() {
        // push rbp; pop rbp; ret, or stp x29, x30, [sp, -16]!; ldp x29, x30, [sp], 16; ret
        let next = code(&[0x55, 0x5d, 0xc3], &[0xa9bf_7bfd, 0xa8c1_7bfd, 0xd65f_03c0]);
        assert!(row(&next, 0x40, 0x40, true).is_some() && row(&next, 0x40, 0x40, false).is_none());
    }
}
