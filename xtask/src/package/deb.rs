//! Makes the package for Debian and Ubuntu.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{DESCRIPTION, MAINTAINER, SUMMARY, VERSION, put, source};
use crate::cpu::Cpu;
use crate::shell::{output, run};

const COPYRIGHT: &str = "fjbpf is under MIT, below, or /usr/share/common-licenses/Apache-2.0, at your
choice. The libraries in it are listed in third-party-licences.gz.

";

pub fn deb_in(out: &Path, cpu: Cpu) -> PathBuf {
    out.join(format!("fjbpf_{VERSION}_{}.deb", cpu.debian_name()))
}

pub fn build(cpu: Cpu, root: &Path, out: &Path) -> Result<()> {
    let (share, documents) = (root.join("usr/share"), root.join("usr/share/doc/fjbpf"));
    fs::rename(share.join("zsh/site-functions"), share.join("zsh/vendor-completions"))?;
    put(&documents.join("copyright"), [COPYRIGHT.as_bytes(), &source("LICENSE-MIT")?].concat(), 0o644)?;
    let date = output(Command::new("date").arg("--rfc-email")).context("cannot run date")?;
    let changes = format!(
        "fjbpf ({VERSION}) stable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- {MAINTAINER}  {date}\n"
    );
    put(&documents.join("changelog"), changes, 0o644)?;
    run(Command::new("gzip").arg("-9n").arg(documents.join("changelog")))?;
    put(&share.join("lintian/overrides/fjbpf"), source("packaging/debian/lintian-overrides")?, 0o644)?;
    super::readable(&root.join("usr"))?;

    let size = output(Command::new("du").args(["--summarize", "--apparent-size", "-k"]).arg(root))
        .unwrap_or_default();
    let fields = [
        ("Package", "fjbpf"),
        ("Version", VERSION),
        ("Architecture", cpu.debian_name()),
        ("Maintainer", MAINTAINER),
        ("Installed-Size", size.split('\t').next().unwrap_or_default()),
        ("Suggests", "ca-certificates, default-jre-headless"),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", &format!("{SUMMARY}\n{DESCRIPTION}").replace('\n', "\n ")),
    ];
    let control = root.join("DEBIAN");
    put(&control.join("control"), fields.map(|(name, value)| format!("{name}: {value}\n")).concat(), 0o644)?;
    put(&control.join("conffiles"), "/etc/default/fjbpf\n", 0o644)?;
    for script in ["postinst", "prerm"] {
        put(&control.join(script), source(&format!("packaging/debian/{script}"))?, 0o755)?;
    }
    super::readable(&control)?;
    let deb = deb_in(out, cpu);
    run(Command::new("dpkg-deb").args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).args([root, &deb]))
}
