//! Boots a kernel in QEMU, and runs a test program there.
//!
//! The guest sees this machine's files read-only, beneath a layer in its own memory. It has no network.
//! Its CPU is emulated, since KVM inside another virtual machine can hang.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cpu::Cpu;
use crate::shell::{output, run, target_dir, workspace};
use crate::{debian, install};

/// A guest that locks up shows where each CPU is, and ends.
const BOOT_OPTIONS: &str = "quiet panic=-1 softlockup_panic=1 softlockup_all_cpu_backtrace=1";
const MODULES: [&str; 4] = ["virtio_pci", "9pnet_virtio", "9p", "overlay"];
const PATIENCE_SECONDS: &str = "3600";

pub struct Guest {
    pub cpu: Cpu,
    /// A tree with the kernel in `boot`, its modules, and a static busybox.
    pub kernel: PathBuf,
    /// What it has for `/`.
    pub root: PathBuf,
    pub cpus: u32,
    /// A directory of this machine that it may write to.
    pub writable: Option<PathBuf>,
}

impl Guest {
    /// Fails unless some tests ran, and all passed.
    pub fn test(&self, program: &str, filter: &str) -> Result<()> {
        let (emulator, machine, model, console, package) = match self.cpu {
            Cpu::X86_64 => ("qemu-system-x86_64", "pc", "max", "ttyS0", "qemu-system-x86"),
            // The architecture's own cipher for signing pointers is very slow to emulate.
            Cpu::Aarch64 => {
                ("qemu-system-aarch64", "virt", "max,pauth-impdef=on,sve=off", "ttyAMA0", "qemu-system-arm")
            }
        };
        install::programs(&[
            (emulator, package),
            ("modprobe", "kmod"),
            ("xz", "xz-utils"),
            ("cpio", "cpio"),
        ])?;
        let (scratch, image) =
            (tempfile::tempdir()?, debian::file_in(&self.kernel.join("boot"), "vmlinuz-")?);
        let release = image.to_string_lossy().rsplit_once("vmlinuz-").context("no kernel")?.1.to_owned();
        self.pack(scratch.path(), &release, &self.init(program, filter))?;

        // With a thread for each CPU, QEMU can read half of an x86 instruction that HotSpot is patching, and the JVM then crashes.
        let threads = if self.cpu == Cpu::X86_64 { "tcg,thread=single" } else { "tcg" };
        let mut qemu = Command::new("timeout");
        qemu.current_dir(&scratch).args(["--foreground", PATIENCE_SECONDS, emulator, "-accel", threads]);
        qemu.args(["-machine", machine, "-cpu", model, "-smp", &self.cpus.to_string(), "-m", "4096"]);
        qemu.args(["-nodefaults", "-no-reboot", "-display", "none"]);
        qemu.args(["-chardev", "stdio,id=console,logfile=console.log", "-serial", "chardev:console"]);
        qemu.args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]);
        if let Some(directory) = &self.writable {
            qemu.arg("-virtfs")
                .arg(format!("local,path={},mount_tag=out,security_model=none", directory.display()));
        }
        qemu.args([
            "-initrd",
            "initrd.cpio",
            "-append",
            &format!("console={console} {BOOT_OPTIONS}"),
            "-kernel",
        ]);
        run(qemu.arg(image))?;
        let log = String::from_utf8_lossy(&fs::read(scratch.path().join("console.log"))?).into_owned();
        ensure!(log.contains(&format!("Linux {release}")), "the guest did not start");
        ensure!(
            log.contains("the tests ended with 0") && !log.contains("running 0 tests"),
            "the tests on Linux {release} did not pass"
        );
        Ok(())
    }

    fn init(&self, program: &str, filter: &str) -> String {
        let (root, workspace, target) = (self.root.display(), workspace().display(), target_dir());
        let target = target.display();
        let share = self
            .writable
            .as_ref()
            .map(|it| format!("mount -t 9p -o trans=virtio out '/new{}'", it.display()));
        let share = share.unwrap_or_default();
        format!(
            r#"#!/busybox sh
/busybox mkdir /bin /host /layer /layered /new
/busybox --install -s /bin
for module in $(cat /modules); do insmod /$module; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 host /host
mount -t tmpfs layer /layer && mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /layered
mount -o bind '/layered{root}' /new
for it in '{workspace}' '{target}'; do [ -e "/new$it" ] || {{ mkdir -p "/new$it"; mount -o bind "/layered$it" "/new$it"; }}; done
{share}
cd /new; mkdir -p host proc sys dev mnt root run; chmod 1777 tmp
# As on a real machine, the layer below stays among the mounts, so fjbpf can tell that it is not FUSE.
mount -o move /host host
mount -t proc proc proc; mount -t sysfs sys sys; mount -t devtmpfs dev dev
mount -t cgroup2 cgroup sys/fs/cgroup; ln -s /proc/self/fd dev/fd
mkdir dev/pts dev/shm; mount -t devpts pts dev/pts; mount -t tmpfs shm dev/shm; ip link set lo up
cp /busybox busybox
exec switch_root /new /bin/sh -c 'export PATH=/usr/sbin:/usr/bin HOME=/root FJBPF_EMULATED=1; uname -srm
"$0" --include-ignored --nocapture --test-threads=1 "$@"; echo "the tests ended with $?"; sync; /busybox poweroff -f' '{program}' {filter}
"#
        )
    }

    /// Writes `initrd.cpio` in `scratch`.
    fn pack(&self, scratch: &Path, release: &str, init: &str) -> Result<()> {
        // Newer releases have everything under `usr`.
        let merged = self.kernel.join("usr");
        let home = if merged.join("lib/modules").exists() { &merged } else { &self.kernel };
        run(Command::new("depmod").arg("--basedir").arg(home).arg(release))?;
        let mut modprobe = Command::new("modprobe");
        modprobe
            .args(["--show-depends", "--set-version", release, "--dirname"])
            .arg(home)
            .arg("--all")
            .args(MODULES);
        let modules = output(&mut modprobe).context("the kernel lacks a module that the guest needs")?;
        let busybox =
            [&merged, &self.kernel].map(|it| it.join("bin/busybox")).into_iter().find(|it| it.exists());
        let script = r#"mkdir initrd; cd initrd; cp "$1" .; printf %s "$2" > init; chmod +x init; touch modules; shift 2
            for path; do name=${path##*/}; name=${name%.xz}; [ -e $name ] || { xzcat -f "$path" > $name; echo $name >> modules; }; done
            ls | cpio --quiet -o -H newc > ../initrd.cpio"#;
        let mut packing = Command::new("sh");
        packing
            .current_dir(scratch)
            .args(["-ec", script, "sh"])
            .arg(busybox.context("no busybox")?)
            .arg(init);
        packing.args(modules.lines().filter_map(|line| line.strip_prefix("insmod ")?.split(' ').next()));
        ensure!(packing.status()?.success(), "cannot pack the guest's first files");
        Ok(())
    }
}
