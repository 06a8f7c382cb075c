//! Makes the package for RHEL, Fedora, Amazon Linux and SUSE.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{DESCRIPTION, SUMMARY, VERSION};
use crate::cpu::Cpu;
use crate::install;
use crate::shell::{run, workspace};

pub fn build(cpu: Cpu, root: &Path, out: &Path) -> Result<()> {
    install::programs(&[("rpmbuild", "rpm")])?;
    let mut rpmbuild = Command::new("rpmbuild");
    rpmbuild.args(["-bb", "--quiet", "--target", cpu.name(), "--buildroot"]).arg(root);
    for (name, value) in [
        ("fjbpf_version", VERSION),
        ("fjbpf_summary", SUMMARY),
        ("fjbpf_description", &DESCRIPTION.replace('\n', "\\\n")),
        ("_topdir", &root.with_extension("work").to_string_lossy()),
        ("_dbpath", &root.with_extension("database").to_string_lossy()),
        ("_rpmdir", &out.to_string_lossy()),
        ("_rpmfilename", &format!("fjbpf-{VERSION}-1.{}.rpm", cpu.name())),
    ] {
        rpmbuild.arg("--define").arg(format!("{name} {value}"));
    }
    run(rpmbuild.arg(workspace().join("packaging/fjbpf.spec")))
}
