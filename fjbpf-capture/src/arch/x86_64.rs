//! Holds what capturing knows of x86-64.
#![allow(unsafe_code)]

use fjbpf_common::kernel::Argument;

/// The kernel's field that holds where a thread's own storage is, which is also where its stack ends.
pub const TLS_BASE_FIELD: &str = "task_struct.thread.fsbase";
/// A uprobe's trap leaves the instruction pointer this far on, though the instruction there has not run.
pub const TRAP_LEN: u64 = 1;
/// The registers that perf is asked for: the general ones and the instruction pointer.
pub const PERF_REGISTER_MASK: u64 = 0xff_01ff;
/// Where each of those is in `struct pt_regs`, in the order in which perf gives them.
pub const PERF_REGISTER_PLACES: [usize; 17] = [10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0];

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

/// A clock that ticks at the CPU's nominal frequency.
pub fn time_stamp_counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Where a C or C++ function finds its argument number `index`, from 0, as it is entered.
pub fn function_argument(index: usize) -> Option<Argument> {
    register(["rdi", "rsi", "rdx", "rcx", "r8", "r9"].get(index)?)
}

/// The whole of a register, as `rdi`.
fn register(name: &str) -> Option<Argument> {
    let place = REGISTERS.iter().position(|names| names.split_whitespace().any(|known| known == name))?;
    Some(Argument { offset: 0, register: place as u16, in_memory: 0, size: 8 })
}

/// Parses a USDT probe's argument, such as `8@%rdi` or `-4@-320(%rbp)`. The sign, which marks a signed value, is ignored.
pub fn usdt_argument(text: &str) -> Option<Argument> {
    let (size, place) = text.trim_start_matches('-').split_once('@')?;
    let size = size.parse().ok().filter(|size| (1..=8).contains(size))?;
    match place.strip_suffix(')').and_then(|place| place.split_once("(%")) {
        Some((offset, base)) => {
            let offset = if offset.is_empty() { 0 } else { offset.parse().ok()? };
            Some(Argument { offset, in_memory: 1, size, ..register(base)? })
        }
        None => Some(Argument { size, ..register(place.strip_prefix('%')?)? }),
    }
}
