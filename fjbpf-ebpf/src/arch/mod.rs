//! Holds what the programs know of the CPU, beyond `fjbpf_common::arch`. Each CPU has a module with the same names.

#[cfg(bpf_target_arch = "x86_64")]
mod x86_64;

#[cfg(bpf_target_arch = "x86_64")]
pub use x86_64::is_entering_kernel;
