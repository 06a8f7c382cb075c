//! The static program and its agent, on other C libraries than the one that they were built with.

use crate::support::jdk;
use crate::support::program::Program;
use crate::support::recording::{Recording, Way, assert_rooted};
use crate::support::sandbox::{path, shell, words};
use crate::tasks::assert_counts;

/// CentOS 7's C library, with the build directory and nothing else of this machine's. Like a container's root, it is a mount.
const OLD_SYSTEM: &str = "
cp -a /mnt/tools/glibc-2.17/x86_64-conda-linux-gnu/sysroot /tmp/old; mount --bind /tmp/old /tmp/old; cd /tmp/old
mkdir -p mnt tmp; chmod 1777 tmp; cp /mnt/test-package/fjbpf-*-linux fjbpf
for it in mnt proc sys dev; do mkdir -p $it; mount --rbind /$it $it; done
";

/// conda-forge builds this JDK for that C library.
const JDK: u32 = 21;

fn counting(way: Way, options: &[&str]) -> String {
    let java = words(&jdk::java(
        JDK,
        &[options, &["Counting", if way == Way::Late { "late" } else { "launched" }]].concat(),
    ));
    java.replace(&path(jdk::home(JDK)), "/mnt/tools/conda-openjdk-21/lib/jvm")
}

#[test]
#[ignore = "needs root and the packages"]
fn once_installed_on_glibc_2_17_it_counts_a_launched_jvm() {
    let recording = Recording::new();
    let record =
        format!("/fjbpf record -F 1999 -o {} -- {}", path(&recording.path), counting(Way::Launched, &[]));
    let mut both = Program::ready(&mut shell(&format!(
        "{OLD_SYSTEM}\nchroot . /lib64/libc.so.6 | head -1; chroot . {record}"
    )));
    let counted = both.step("done");
    assert_eq!(both.finish(), Some(0), "{:#?}", both.output);
    assert!(both.said("version 2.17"));
    assert_counts(&recording.report(), &counted, "glibc 2.17");
    assert_rooted(&recording.report(), 99.0, "glibc 2.17");
}

#[test]
#[ignore = "needs root and the packages"]
fn installed_on_the_host_it_attaches_to_a_jvm_on_glibc_2_17() {
    let mut workload =
        Program::ready(&mut shell(&format!("{OLD_SYSTEM}\nchroot . {}; exit", counting(Way::Late, &[]))));
    let pid = crate::support::sandbox::innermost(workload.pid());
    assert!(std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("/libc-2.17.so"));
    let (recording, counted) = Recording::of_step(&mut workload, pid);
    workload.finish_unharmed();
    assert_counts(&recording.report(), &counted, "glibc 2.17");
}

/// No JDK that was built for musl is to be had. So that same one is given musl's loader, and the few functions that it lacks there.
fn on_musl() -> String {
    let shim = jdk::tests_dir().join("native/glibc_on_musl.c");
    let shim = std::fs::read_to_string(shim).unwrap();
    format!(
        "home=/mnt/tools/conda-openjdk-21/lib/jvm; cp $home/bin/java /tmp; mkdir /tmp/shim
        musl-gcc -shared -fPIC -Wall -Wextra -Werror -o /tmp/shim/ld-linux-x86-64.so.2 -xc - <<'END'\n{shim}END
        patchelf --set-interpreter /lib/ld-musl-x86_64.so.1 --add-needed ld-linux-x86-64.so.2 /tmp/java
        mount --bind /tmp/java $home/bin/java; libraries=$home/lib/server:$home/lib:/tmp/shim:$home/.."
    )
}

#[test]
#[ignore = "needs root and the packages"]
fn once_installed_it_counts_a_jvm_on_musl() {
    for way in [Way::Launched, Way::Late] {
        // That JDK's archive of classes has their fields in the order of glibc's `qsort`, which is not musl's.
        let java = counting(way, &["-Xshare:off"]);
        let (recording, java) = (Recording::new(), format!("env LD_LIBRARY_PATH=$libraries {java}"));
        let record =
            format!("/mnt/test-package/fjbpf-*-linux record -F 1999 -o {} --", path(&recording.path));
        let launcher = if way == Way::Launched { &record } else { "" };
        let mut workload = Program::ready(&mut shell(&format!("{}\n{launcher} {java}; exit", on_musl())));
        let pid = crate::support::sandbox::innermost(workload.pid());
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        assert!(maps.contains("musl") && !maps.contains("libc.so.6"), "{maps}");
        let counted =
            if way == Way::Late { recording.step(&mut workload, pid, &[]) } else { workload.step("done") };
        workload.finish_unharmed();
        assert_eq!(recording.report()["warnings"], serde_json::json!([]), "{way:?}");
        assert_counts(&recording.report(), &counted, "musl");
        assert_rooted(&recording.report(), 99.0, "musl");
    }
}
