//! Holds what capturing knows of AArch64.
#![allow(unsafe_code)]

use std::time::Instant;

use fjbpf_common::arch::REGISTER_SP;
use fjbpf_common::kernel::Argument;

pub static EBPF_OBJECT: &[u8] = aya::include_bytes_aligned!("../../../fjbpf-ebpf/objects/aarch64.o");
/// The kernel's field that holds where a thread's own storage is, which is also where its stack ends.
pub const TLS_BASE_FIELD: &str = "task_struct.thread.uw.tp_value";
/// A uprobe's trap leaves the instruction pointer this far on.
pub const TRAP_LEN: u64 = 0;
/// The registers that perf is asked for: x0 to x30, the stack pointer and the instruction pointer.
pub const PERF_REGISTER_MASK: u64 = (1 << 33) - 1;

/// The system calls that take an array of `struct pollfd` and its length.
pub const POLL_CALLS: [i64; 1] = [libc::SYS_ppoll];

/// Where the register that perf gives as its `index`th is in `struct pt_regs`.
pub fn place_of_perf_register(index: usize) -> usize {
    index
}

/// No clock ticks at the CPU's frequency, so this times a chain of instructions that take one cycle each.
pub fn measure_hertz() -> f64 {
    const ROUNDS: u64 = 2000;
    const CHAIN: u64 = 128;
    let time = || {
        let start = Instant::now();
        // SAFETY: it changes only its two registers and the flags.
        unsafe {
            std::arch::asm!(
                "2:", ".rept {chain}", "eor {value}, {value}, {left}", ".endr", "subs {left}, {left}, 1", "b.ne 2b",
                chain = const CHAIN, value = inout(reg) 0_u64 => _, left = inout(reg) ROUNDS => _,
                options(nomem, nostack),
            );
        }
        start.elapsed()
    };
    // Of several tries, the quickest was not interrupted.
    let quickest = (0..20).map(|_| time()).min().unwrap_or_default();
    (ROUNDS * CHAIN) as f64 / quickest.as_secs_f64().max(1e-6)
}

/// Where a C or C++ function finds its argument number `index`, from 0, as it is entered.
pub fn function_argument(index: usize) -> Option<Argument> {
    (index < 8).then_some(Argument { offset: 0, register: index as u16, in_memory: 0, size: 8 })
}

/// Where it has its result as it returns.
pub fn function_result() -> Option<Argument> {
    register("x0")
}

/// The whole of a register, as `x0`, `w0` or `sp`.
fn register(name: &str) -> Option<Argument> {
    let numbered = || name.strip_prefix(['x', 'w'])?.parse().ok().filter(|number| *number <= 30);
    let register = if name == "sp" { REGISTER_SP as u16 } else { numbered()? };
    Some(Argument { offset: 0, register, in_memory: 0, size: 8 })
}

/// Parses where a USDT probe has an argument, such as `x0` or `[sp,16]`.
pub fn usdt_operand(text: &str) -> Option<Argument> {
    let Some(address) = text.strip_prefix('[') else { return register(text) };
    let address = address.strip_suffix(']')?;
    let (base, offset) = address.split_once(',').unwrap_or((address, "0"));
    Some(Argument { offset: offset.trim_start_matches('#').parse().ok()?, in_memory: 1, ..register(base)? })
}

/// As an assembler writes them: a constant, an address with an index, one with an offset, and a register. With the last two's meaning.
#[cfg(test)]
pub const SAMPLE_OPERANDS: ([&str; 4], [Argument; 2]) = (
    ["-1", "[x0, x1]", "[x29, -320]", "x1"],
    [
        Argument { offset: -320, register: 29, in_memory: 1, size: 8 },
        Argument { offset: 0, register: 1, in_memory: 0, size: 8 },
    ],
);
