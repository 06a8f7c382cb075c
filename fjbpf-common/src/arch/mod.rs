//! Describes what the kernel's interface is like on each CPU. Each CPU has a module, which offers the same names.

#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
mod x86_64;

#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub use x86_64::*;

#[cfg(not(any(target_arch = "x86_64", bpf_target_arch = "x86_64")))]
compile_error!("fjbpf runs only on x86-64; docs/architecture.md says how to add a CPU");
