//! Holds what capturing knows of x86-64.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use fjbpf_common::kernel::Argument;

pub static EBPF_OBJECT: &[u8] = aya::include_bytes_aligned!("../../../fjbpf-ebpf/objects/x86_64.o");
/// The kernel's field that holds where a thread's own storage is, which is also where its stack ends.
pub const TLS_BASE_FIELD: &str = "task_struct.thread.fsbase";
/// A uprobe's trap leaves the instruction pointer this far on, though the instruction there has not run.
pub const TRAP_LEN: u64 = 1;
/// The registers that perf is asked for: the general ones and the instruction pointer.
pub const PERF_REGISTER_MASK: u64 = 0xff_01ff;

/// The system calls that take an array of `struct pollfd` and its length.
pub const POLL_CALLS: [i64; 2] = [libc::SYS_poll, libc::SYS_ppoll];

/// In the order of the kernel's `struct pt_regs`, each with the names of its parts.
const REGISTERS: [&str; 20] = [
    "r15 r15d r15w r15b",
    "r14 r14d r14w r14b",
    "r13 r13d r13w r13b",
    "r12 r12d r12w r12b",
    "rbp ebp bp bpl",
    "rbx ebx bx bl",
    "r11 r11d r11w r11b",
    "r10 r10d r10w r10b",
    "r9 r9d r9w r9b",
    "r8 r8d r8w r8b",
    "rax eax ax al",
    "rcx ecx cx cl",
    "rdx edx dx dl",
    "rsi esi si sil",
    "rdi edi di dil",
    "",
    "",
    "",
    "",
    "rsp esp",
];

/// Where the register that perf gives as its `index`th is in `struct pt_regs`.
pub fn place_of_perf_register(index: usize) -> usize {
    [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0][index]
}

/// The time-stamp counter ticks at the nominal frequency, as reference cycles do.
pub fn measure_hertz() -> f64 {
    let read = || {
        // Of several tries, the quickest was not interrupted between its two clocks.
        let tries = (0..5).map(|_| {
            let before = Instant::now();
            // SAFETY: every x86-64 CPU has the instruction.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (before.elapsed(), before, ticks)
        });
        tries.min().map_or((Instant::now(), 0), |(_, time, ticks)| (time, ticks))
    };
    let (start, first) = read();
    std::thread::sleep(Duration::from_millis(2));
    let (end, last) = read();
    last.wrapping_sub(first) as f64 / (end - start).as_secs_f64()
}

/// Where a C or C++ function finds its argument number `index`, from 0, as it is entered.
pub fn function_argument(index: usize) -> Option<Argument> {
    register(["rdi", "rsi", "rdx", "rcx", "r8", "r9"].get(index)?)
}

/// Where it has its result as it returns.
pub fn function_result() -> Option<Argument> {
    register("rax")
}

/// The whole of a register, as `rdi`.
fn register(name: &str) -> Option<Argument> {
    let place = REGISTERS.iter().position(|names| names.split_whitespace().any(|known| known == name))?;
    Some(Argument { offset: 0, register: place as u16, in_memory: 0, size: 8 })
}

/// Parses where a USDT probe has an argument, such as `%rdi` or `-320(%rbp)`.
pub fn usdt_operand(text: &str) -> Option<Argument> {
    match text.strip_suffix(')').and_then(|text| text.split_once("(%")) {
        Some((offset, base)) => {
            let offset = if offset.is_empty() { 0 } else { offset.parse().ok()? };
            Some(Argument { offset, in_memory: 1, ..register(base)? })
        }
        None => register(text.strip_prefix('%')?),
    }
}

/// As an assembler writes them: a constant, an address with an index, one with an offset, and a register. With the last two's meaning.
#[cfg(test)]
pub const SAMPLE_OPERANDS: ([&str; 4], [Argument; 2]) = (
    ["$-1", "8(%rax,%rbx,8)", "-320(%rbp)", "%r14d"],
    [
        Argument { offset: -320, register: 4, in_memory: 1, size: 8 },
        Argument { offset: 0, register: 1, in_memory: 0, size: 8 },
    ],
);
