//! Gathers the notices of the crates that are linked into what is shipped.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cpu::Cpu;
use crate::shell::{cargo, output};

const C_LIBRARY: &str = "The GNU C Library is linked in: LGPL-2.1-or-later; https://sourceware.org/glibc/. It is Debian's build, and
`apt-get source glibc` gives its source. To link fjbpf with another, build it from its source with `cargo xtask package`.
GCC's runtime is linked in: GPL-3.0-or-later WITH GCC-exception-3.1.
";

/// Each crate with its licence, and then each text once, after the crates that came with it.
pub fn notices(cpu: Cpu) -> Result<String> {
    let platform = &cpu.triple();
    let tree = [
        "tree",
        "--locked",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        "--format={p} ",
        "--target",
        platform,
    ];
    let linked = output(cargo().args(tree).args(["--package=fjbpf-user", "--package=perfmap-agent"]))
        .context("cargo tree failed")?;
    let metadata =
        output(cargo().args(["metadata", "--locked", "--format-version=1", "--filter-platform", platform]));
    let metadata: Value = serde_json::from_str(&metadata.context("cargo metadata failed")?)?;
    let (mut list, mut texts) = (C_LIBRARY.to_owned(), BTreeMap::<_, BTreeSet<_>>::new());
    for path in ["/usr/share/doc/libc6/copyright", "/usr/share/common-licenses/LGPL-2.1"] {
        let text = fs::read_to_string(path)
            .with_context(|| format!("cannot read {path}; run this on Debian or Ubuntu"))?;
        texts.entry(text).or_default().insert("glibc");
    }
    for package in metadata["packages"].as_array().into_iter().flatten().filter(|it| !it["source"].is_null())
    {
        let [name, version, licence, manifest, source] =
            ["name", "version", "license", "manifest_path", "repository"]
                .map(|key| package[key].as_str().unwrap_or_default());
        if linked.lines().any(|line| line.split(' ').take(2).eq([name, &format!("v{version}")])) {
            list += &format!("{name} {version}: {licence}; {source}\n");
            for text in texts_in(&Path::new(manifest).with_file_name("")) {
                texts.entry(text).or_default().insert(name);
            }
        }
    }
    let texts = texts
        .into_iter()
        .map(|(text, names)| format!("\n==== {}\n\n{text}\n", Vec::from_iter(names).join(", ")));
    Ok(list + &texts.collect::<String>())
}

/// Bundled C libraries and fonts have theirs further down.
fn texts_in(directory: &Path) -> Vec<String> {
    let of_entry = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_uppercase();
        match ["LICENSE", "LICENCE", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start)) {
            _ if entry.path().is_dir() => texts_in(&entry.path()),
            true if !name.ends_with(".RS") => {
                fs::read_to_string(entry.path()).map(|text| text.trim().into()).into_iter().collect()
            }
            _ => Vec::new(),
        }
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(of_entry).collect()
}
