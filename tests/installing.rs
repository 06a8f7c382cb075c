//! The packages that `cargo xtask test` made, installed over copies of the system's directories, and used from there.

use std::process::Command;

use crate::attaching::spin;
use crate::support::program::Program;
use crate::support::recording::Recording;
use crate::support::sandbox::{path, shell, words};
use crate::support::{jdk, wait_until};
use crate::tasks::assert_counts;

/// An empty `/run` hides the machine's systemd from the package's scripts.
const COPIES: &str = r#"
for it in usr etc var; do
    mkdir -p /tmp/$it/{upper,work}; mount -t overlay -o lowerdir=/$it,upperdir=/tmp/$it/upper,workdir=/tmp/$it/work copy /$it
done
mount -t tmpfs run /run
export HOME=/tmp PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
"#;

/// Slim images tell dpkg to leave documents out.
const DEB: &str = "dpkg --no-triggers --path-include='*' --install /mnt/test-package/fjbpf_*_amd64.deb";
/// On Debian, rpm does not know that there is a shell.
const RPM: &str = "rpm --install --nodeps /mnt/test-package/fjbpf-*.x86_64.rpm";
const TARBALL: &str =
    "tar -xf /mnt/test-package/fjbpf-*.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir";

fn installed(install: &str, script: &str) -> Command {
    shell(&format!("{COPIES}\n{install} > /dev/null\n{script}"))
}

#[test]
#[ignore = "needs root"]
fn each_package_counts_tasks_and_brings_its_manual_completions_and_agent() {
    for (install, prefix) in [(DEB, "/usr"), (RPM, "/usr"), (TARBALL, "/usr/local")] {
        let recording = Recording::new();
        let (counting, agent) = (
            jdk::java(17, &["Counting", "launched"]),
            format!("-agentpath:{prefix}/lib/fjbpf/libperfmap_agent.so"),
        );
        let script = [
            &format!("fjbpf record -o {} -- {}", path(&recording.path), words(&counting)),
            "man fjbpf-serve | grep -e --listen",
            &format!("source {prefix}/share/bash-completion/completions/fjbpf"),
            r#"COMP_WORDS=(fjbpf serve --otlp-h) COMP_CWORD=2; _fjbpf fjbpf --otlp-h serve; echo "completed $COMPREPLY""#,
            &format!("ls {prefix}/share/zsh/*/_fjbpf {prefix}/share/fish/*/fjbpf.fish"),
            &format!("zgrep -c inferno {prefix}/share/doc/fjbpf/third-party-licences.gz"),
            &format!(
                "rm /tmp/perf-*.map; {} < /dev/null; grep -h -m1 Spin /tmp/perf-*.map",
                words(&spin(21, &[&agent]))
            ),
        ];
        let mut session = Program::ready(&mut installed(install, &script.join("\n")));
        let counted = session.step("done");
        assert_eq!(session.finish(), Some(0), "{:#?}", session.output);
        assert!(session.said("completed --otlp-header"), "{:#?}", session.output);
        assert_counts(&recording.report(), &counted, prefix);
    }
}

#[test]
#[ignore = "needs root"]
fn the_units_command_serves_and_removing_the_package_keeps_the_recordings() {
    let script = [
        // The port is the machine's to give, so the test takes any.
        "source /etc/default/fjbpf; FJBPF_OPTIONS=${FJBPF_OPTIONS/9464/0}",
        r#"eval "$(sed -n 's/^ExecStart=//p' /usr/lib/systemd/system/fjbpf.service) &""#,
        "read; kill $!; wait $!; fjbpf report /var/lib/fjbpf > /dev/null",
        "dpkg --no-triggers --purge fjbpf; test ! -e /usr/bin/fjbpf -a ! -e /etc/default/fjbpf; ls /var/lib/fjbpf/*.data",
    ];
    let server = crate::serve::Server::start(&mut installed(DEB, &script.join("\n")));
    wait_until("it has recorded", || server.metric("fjbpf_recordings_bytes") > Some(100.0));
    let mut session = server.program;
    session.let_on();
    assert_eq!(session.finish(), Some(0), "{:#?}", session.output);
}

#[test]
#[ignore = "needs the packages"]
fn lintian_accepts_the_deb() {
    let mut lintian = Command::new("sh");
    lintian.current_dir(jdk::target_dir().join("test-package"));
    jdk::succeed(lintian.args(["-c", "lintian --allow-root --fail-on error,warning *.deb"]));
}
