//! fjbpf's own image, under Podman and crun, beside a JVM in another container.

use std::fs;
use std::process::Command;
use std::sync::Once;

use serde_json::Value;

use crate::support::program::Program;
use crate::support::recording::{assert_rooted, list, number};
use crate::support::{is_emulated, jdk};
use crate::tasks::{assert_counts, assert_exact_counts};

/// Gives root and the user `app` a store with the base image, and builds fjbpf's in root's. There is no systemd here.
const SET_UP: &str = r#"
mkdir -p /var/lib/containers /home/app /out; chmod 1777 /out
for it in /run /var/tmp /var/lib/containers /home/app; do mount -t tmpfs memory $it; done
mount --make-rshared /
echo +cpu +memory +pids > /sys/fs/cgroup/cgroup.subtree_control; echo 2 > /proc/sys/kernel/perf_event_paranoid
useradd --uid 4242 --home-dir /home/app app; chown app /home/app
printf '[engine]\nruntime="crun"\ncgroup_manager="cgroupfs"\nevents_logger="none"\n' > /etc/containers/containers.conf
printf '[storage]\ndriver="overlay"\nrunroot="/run/containers"\ngraphroot="/var/lib/containers/storage"\n' > /etc/containers/storage.conf
podman import --quiet "$0/tools/debian-base.tar" debian:12-slim
podman build --network none --file "$1/../packaging/Containerfile" --tag fjbpf "$0/test-package"
podman save --quiet fjbpf | env HOME=/home/app setpriv --reuid app --regid app --clear-groups podman load --quiet
"#;

#[derive(Clone, Copy, PartialEq)]
enum User {
    Root,
    App,
}

fn podman(user: User) -> Command {
    static ONCE: Once = Once::new();
    assert!(is_emulated(), "this changes the machine; run `cargo xtask test-vm`");
    ONCE.call_once(|| {
        let mut shell = Command::new("bash");
        println!("{}", jdk::succeed(shell.args(["-ec", SET_UP]).args([jdk::target_dir(), jdk::tests_dir()])));
    });
    let mut command = Command::new("setpriv");
    if user == User::App {
        command.env("HOME", "/home/app").args(["--reuid=app", "--regid=app", "--clear-groups"]);
    }
    command.arg("podman");
    command
}

const RUN: [&str; 6] = ["run", "--rm", "--interactive", "--read-only", "--network=none", "--log-driver=none"];

/// Runs `Counting.java` in one container, and records it from another. Returns the report, and the workload's own counts.
fn profile(
    (owner, limits): (User, &[&str]),
    (profiler, rights): (User, &[&str]),
) -> (Value, std::collections::BTreeMap<String, String>) {
    let words = ["-XX:+ErrorFileToStdout", "Counting", "late"];
    let (java, name) = (jdk::java(21, &words), format!("/out/{}", fastrand::u32(..)));
    // The JDK's libraries are two directories up.
    let volumes = [jdk::home(21).ancestors().nth(2).unwrap(), jdk::built()]
        .map(|it| format!("--volume={0}:{0}:ro", it.display()));
    let mut jvm = podman(owner);
    jvm.args(RUN)
        .args(limits)
        .args(volumes)
        .args(["--name=jvm", "--env=FJBPF_EMULATED", "--entrypoint"])
        .arg(java.get_program());
    let mut workload = Program::ready(jvm.arg("fjbpf").args(java.get_args()));
    let id = jdk::succeed(podman(owner).args(["inspect", "--format={{.Id}}", "jvm"]));

    let mut record = podman(profiler);
    record.args(RUN).args(rights).args([
        "--volume=/out:/out",
        "--name=recorder",
        "fjbpf",
        "record",
        "-F",
        "199",
        "--pid",
        "Counting",
        "-o",
        &name,
    ]);
    let mut recorder = Program::start(&mut record);
    recorder.until("fjbpf: recording to");
    let counted = workload.step("done");
    jdk::succeed(podman(profiler).args(["kill", "--signal=TERM", "recorder"]));
    assert_eq!(recorder.finish(), Some(0), "{:#?}", recorder.output);
    workload.finish_unharmed();
    let report = jdk::succeed(crate::support::fjbpf(&["report", "--json"]).arg(&name));
    fs::remove_file(name).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    println!("{}", report["warnings"]);
    assert_rooted(&report, 99.0, "in a container");
    // With no systemd, a rootless container gets no cgroup of its own.
    assert!(
        owner == User::App || id.starts_with(report["processes"][0]["container"].as_str().unwrap()),
        "{id}"
    );
    (report, counted)
}

const PRIVILEGED: (User, &[&str]) = (User::Root, &["--privileged", "--pid=host", "--cgroupns=host"]);

#[test]
#[ignore = "needs a virtual machine"]
fn a_jvm_under_a_cpu_limit_is_counted_and_its_throttling_shown() {
    let (report, counted) = profile((User::Root, &["--cpus=0.5"]), PRIVILEGED);
    assert_counts(&report, &counted, "under a limit");
    let limit = &report["pools"][0]["cpu_limit"];
    assert!(limit["quota_cpus"] == 0.5 && number(&limit["throttled_periods"]) > 0, "{limit}");
}

#[test]
#[ignore = "needs a virtual machine"]
fn a_rootless_jvm_is_counted() {
    let (report, counted) = profile((User::App, &[]), PRIVILEGED);
    assert_counts(&report, &counted, "rootless");
    assert_eq!(list(&report["warnings"]), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a virtual machine"]
fn a_rootless_fjbpf_counts_its_users_jvm_without_ebpf() {
    let (report, counted) = profile((User::App, &[]), (User::App, &["--privileged", "--pid=container:jvm"]));
    assert_exact_counts(&report, &counted, "both rootless");
    assert!(
        report["ebpf"] == false
            && report["warnings"][0].as_str().unwrap().contains("plain perf events are used")
    );
}
