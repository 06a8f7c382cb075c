//! Runs end-to-end tests under Debian 12's own kernel, in QEMU, with the very binaries that were built here.
//!
//! The guest sees this machine's files read-only, beneath a layer in its own memory. It has no network.
//! Its CPU is emulated, since KVM inside another virtual machine can hang.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::install;
use crate::shell::{cargo, output, run, test_programs, tools_dir};

const RELEASE: &str = "6.1.0-";
const USUAL_TEST: &str = "every_source_of_events_works_on_this_kernel";
/// They change the machine.
const ONLY_IN_GUEST: &str = "in_vm:: --skip every_cpu";
/// It needs more CPUs than there are rings of samples.
const ON_MANY_CPUS: &str = "in_vm::every_cpu";
/// A guest that locks up shows where each CPU is, and ends.
const BOOT_OPTIONS: &str = "console=ttyS0 quiet panic=-1 softlockup_panic=1 softlockup_all_cpu_backtrace=1";
/// It is among the program's own tests, since it gives the sampler an event that no flag can.
const IN_NMI: &str = "in_vm_an_nmi";
/// In the order that they are loaded.
const MODULES: &str = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci \
    netfs fscache 9pnet 9pnet_virtio 9p overlay";

/// The directory that the package is unpacked in.
fn kernel() -> Result<PathBuf> {
    let home = tools_dir().join("linux-6.1");
    if !home.join("boot").exists() {
        ensure!(
            install::apt_has("linux-image-amd64"),
            "apt has no Debian kernel here; run this on Debian 12"
        );
        let needs =
            output(Command::new("apt-cache").args(["depends", "linux-image-amd64"])).unwrap_or_default();
        let package =
            needs.split_whitespace().find(|word| word.starts_with(&format!("linux-image-{RELEASE}")));
        let package = package.context("apt's kernel is not 6.1; run this on Debian 12")?;
        install::unpack(&[package], &home)?;
    }
    Ok(home)
}

fn pack(kernel: &Path, tests: &str, filter: &str) -> Result<()> {
    let init = format!(
        r#"#!/busybox sh
/busybox mkdir /bin /host /layer /new
/busybox --install -s /bin
for module in {MODULES}; do insmod /$module.ko; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
mount -t tmpfs layer /layer && mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new
# As on a real machine, the layer below stays among the mounts, so fjbpf can tell that it is not FUSE.
mkdir /new/host && mount -o move /host /new/host
mount -t proc proc /new/proc; mount -t sysfs sys /new/sys; mount -t devtmpfs dev /new/dev
mount -t cgroup2 cgroup /new/sys/fs/cgroup; ln -s /proc/self/fd /new/dev/fd
cp /busybox /new/busybox
exec switch_root /new /bin/sh -c 'export PATH=/usr/sbin:/usr/bin FJBPF_EMULATED=1; uname -sr
"$0" --include-ignored --nocapture --test-threads=1 "$@"; echo "the tests ended with $?"; /busybox poweroff -f' '{tests}' {filter}
"#
    );
    let script = format!(
        "rm -rf initrd; mkdir initrd; cp \"$(command -v busybox)\" initrd
        for module in {MODULES}; do find lib -name $module.ko -exec cp {{}} initrd \\; ; done
        cd initrd; printf %s \"$0\" > init; chmod +x init; ls | ./busybox cpio -o -H newc > ../initrd.cpio"
    );
    let status = Command::new("sh").args(["-ec", &script, &init]).current_dir(kernel).status()?;
    ensure!(status.success(), "cannot pack the guest's first files");
    Ok(())
}

pub fn test(filter: Option<&str>) -> Result<()> {
    install::programs(&[("qemu-system-x86_64", "qemu-system-x86")])?;
    if output(Command::new("dpkg").args(["--status", "busybox-static"])).is_none() {
        install::apt(&["busybox-static"])?;
    }
    let tests =
        test_programs(cargo().args(["test", "--locked", "--workspace", "--test", "e2e", "--no-run"]))?;
    let kernel = kernel()?;
    // That also builds the workloads, which the guest would take minutes over.
    run(crate::tests_as_root().args(["--test", "e2e", USUAL_TEST, "--", "--include-ignored"]))?;
    let tests = tests.first().context("no tests were built")?;
    let in_crate = test_programs(cargo().args(["test", "--locked", "--workspace", "--lib", "--no-run"]))?;
    let in_crate = in_crate
        .iter()
        .find(|path| Path::new(path).to_string_lossy().contains("fjbpf_capture-"))
        .context("no tests were built")?;
    for filter in filter.map_or(vec![USUAL_TEST, ON_MANY_CPUS, ONLY_IN_GUEST, IN_NMI], |filter| vec![filter])
    {
        pack(&kernel, if filter == IN_NMI { in_crate } else { tests }, filter)?;
        boot(&kernel, if filter.contains("every_cpu") { "12" } else { "2" })?;
    }
    Ok(())
}

fn boot(kernel: &Path, cpus: &str) -> Result<()> {
    let mut images = fs::read_dir(kernel.join("boot"))?.flatten().map(|entry| entry.path());
    let image = images
        .find(|path| path.to_string_lossy().contains("vmlinuz"))
        .context("the package has no kernel")?;
    let mut qemu = Command::new("timeout");
    qemu.current_dir(kernel).args(["--foreground", "900", "qemu-system-x86_64", "-accel", "tcg"]);
    qemu.args(["-cpu", "max", "-smp", cpus, "-m", "3072", "-nodefaults", "-no-reboot", "-display", "none"]);
    qemu.args(["-chardev", "stdio,id=console,logfile=console.log", "-serial", "chardev:console"]);
    qemu.args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]);
    run(qemu.args(["-initrd", "initrd.cpio", "-append", BOOT_OPTIONS, "-kernel"]).arg(image))?;
    let log = String::from_utf8_lossy(&fs::read(kernel.join("console.log"))?).into_owned();
    ensure!(log.contains(&format!("Linux {RELEASE}")), "the guest did not start");
    ensure!(
        log.contains("the tests ended with 0") && !log.contains("running 0 tests"),
        "the tests in the guest did not pass"
    );
    Ok(())
}
