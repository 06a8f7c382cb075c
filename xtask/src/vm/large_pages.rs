//! Builds a small AArch64 kernel with pages of 64 KiB, as RHEL 8 has, since Debian ships none.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cpu::Cpu;
use crate::shell::run;
use crate::{debian, install};

/// All else is off, but for what the kernel turns on by itself.
const OPTIONS: &str = "ARM64_64K_PAGES ARM64_VA_BITS_48 ARM64_PTR_AUTH ARM64_USE_LSE_ATOMICS MODULES JUMP_LABEL \
    HIGH_RES_TIMERS NO_HZ_IDLE BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT DEVTMPFS TMPFS TMPFS_XATTR CROSS_MEMORY_ATTACH \
    SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE PCI PCI_HOST_GENERIC VIRTIO_MENU VIRTIO_PCI \
    NET UNIX INET NET_9P NET_9P_VIRTIO NETWORK_FILESYSTEMS 9P_FS OVERLAY_FS \
    PID_NS USER_NS CGROUPS CGROUP_SCHED FAIR_GROUP_SCHED CFS_BANDWIDTH MEMCG CGROUP_PIDS CGROUP_PERF \
    TASKSTATS TASK_DELAY_ACCT PERF_EVENTS BPF_SYSCALL BPF_JIT FTRACE KPROBES KPROBE_EVENTS UPROBE_EVENTS \
    DEBUG_KERNEL DEBUG_INFO_DWARF4 DEBUG_INFO_BTF";

const SCRIPT: &str = r#"
tar -xf usr/src/linux-source-*.tar.xz; cd linux-source-*
export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
printf 'CONFIG_%s=y\n' $0 > wanted; make -s KCONFIG_ALLCONFIG=wanted allnoconfig
make -s -j"$(nproc)" Image modules; make -s INSTALL_MOD_PATH=.. modules_install
mkdir ../boot; cp arch/arm64/boot/Image "../boot/vmlinuz-$(make -s kernelrelease)"; cd ..; rm -r linux-source-*"#;

pub fn kernel() -> Result<PathBuf> {
    let home =
        debian::tree("linux-aarch64-64k", "bookworm", Cpu::Aarch64, &["linux-source-6.1", "busybox-static"])?;
    if !home.join("boot").exists() {
        install::apt(&[
            "gcc-aarch64-linux-gnu",
            "bc",
            "bison",
            "dwarves",
            "flex",
            "libelf-dev",
            "make",
            "xz-utils",
        ])?;
        eprintln!("xtask: building Linux, which takes about ten minutes");
        run(Command::new("sh").args(["-ec", SCRIPT, OPTIONS]).current_dir(&home))?;
    }
    Ok(home)
}
