//! What `cargo xtask test-vm` runs on other kernels and on AArch64. The guests' CPUs are emulated, and so slow.

mod old_kernel;
mod podman;

/// `cargo xtask test-vm` runs these outside, before it boots a guest.
mod workloads_for {
    use crate::support::jdk;

    #[test]
    #[ignore = "needs the JDKs"]
    fn x86_64() {
        assert!(jdk::built().join("libchain.so").exists());
    }

    #[test]
    #[ignore = "needs the JDKs and a cross-compiler"]
    fn aarch64() {
        let out = jdk::target_dir().join("cross/aarch64-unknown-linux-gnu/workloads");
        assert!(jdk::build(out, "aarch64-linux-gnu-").join("libchain.so").exists());
    }
}
