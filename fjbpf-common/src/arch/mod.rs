//! Describes what the kernel's interface and HotSpot's data are like on each CPU. Each CPU has a module, which offers the same names.

core::cfg_select! {
    any(target_arch = "aarch64", bpf_target_arch = "aarch64", feature = "as-aarch64") => {
        mod aarch64;
        pub use aarch64::*;
    }
    any(target_arch = "x86_64", bpf_target_arch = "x86_64") => {
        mod x86_64;
        pub use x86_64::*;
    }
    _ => {
        compile_error!("fjbpf runs on x86-64 and AArch64; docs/architecture.md says how to add a CPU");
    }
}

/// The smallest page of any CPU. Where pages are larger, memory can still be read in pieces of this size.
pub const SMALLEST_PAGE: u64 = 4096;
/// A size that is a whole number of pages on every kernel.
pub const LARGEST_PAGE: u64 = 64 << 10;
