//! Holds fjbpf's eBPF programs, one file per family of probes.
#![no_std]
#![no_main]
// Every program is a kernel entry point. The verifier checks each access again when it is loaded.
#![allow(unsafe_code)]

mod allocators;
mod arch;
mod frozen;
mod heap;
mod intervals;
mod lifecycle;
mod locks;
mod maps;
mod sampler;
mod scheduler;
mod stack;
mod task;
mod usdt;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can reach this loop.
    loop {}
}
