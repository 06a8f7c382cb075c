//! Holds what the programs know of the CPU, beyond `fjbpf_common::arch`. Each CPU has a module with the same names.

core::cfg_select! {
    bpf_target_arch = "aarch64" => {
        mod aarch64;
        pub use aarch64::is_entering_kernel;
    }
    bpf_target_arch = "x86_64" => {
        mod x86_64;
        pub use x86_64::is_entering_kernel;
    }
}
