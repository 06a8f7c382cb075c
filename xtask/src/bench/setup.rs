//! Provides what every benchmark needs: fjbpf, a JDK, the libraries of `bench/pom.xml` and the classes of `bench/`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Args;
use crate::shell::{self, target_dir, tools_dir, workspace};
use crate::{install, jdk};

pub struct Bench {
    pub fjbpf: PathBuf,
    pub jdk: u32,
    target: PathBuf,
    rounds: Option<u16>,
    only: Vec<String>,
}

impl Bench {
    pub fn prepare(args: &Args, jdk: u32) -> Result<Self> {
        let fjbpf = args.fjbpf.clone().map_or_else(crate::release, Ok)?;
        let bench = Self {
            fjbpf: fjbpf.canonicalize().with_context(|| format!("cannot find {}", fjbpf.display()))?,
            jdk,
            target: args.prepared.clone().unwrap_or_else(target_dir),
            rounds: args.rounds,
            only: args.only.clone(),
        };
        if args.prepared.is_none() {
            install::programs(&[("taskset", "util-linux"), ("unshare", "util-linux"), ("mvn", "maven")])?;
            install::perf()?;
            if !bench.tool("javac").exists() {
                jdk::install_all()?;
            }
            ensure!(bench.tool("javac").exists(), "JDK {} is not one of those that are tested", bench.jdk);
            fetch_libraries()?;
            bench.compile()?;
        }
        Ok(bench)
    }

    fn compile(&self) -> Result<()> {
        fs::create_dir_all(self.file("classes"))?;
        let files = fs::read_dir(workspace().join("bench"))?.flatten().map(|entry| entry.path());
        let mut javac = Command::new(self.tool("javac"));
        javac
            .args(["-Xlint:all,-classfile,-path", "-Werror", "-cp"])
            .arg(self.class_path())
            .arg("-d")
            .arg(self.file("classes"));
        // Tomcat needs JDK 17.
        let is_wanted = |path: &PathBuf| {
            path.extension().is_some_and(|it| it == "java")
                && (self.jdk >= 17 || !path.ends_with("Shop.java"))
        };
        printed(javac.args(files.filter(is_wanted))).map(drop)
    }

    /// For another xtask, which is to measure with what this one has prepared.
    pub fn flags(&self) -> Vec<OsString> {
        let mut flags = vec![format!("--jdk={}", self.jdk).into()];
        flags.extend([
            "--fjbpf".into(),
            self.fjbpf.clone().into(),
            "--prepared".into(),
            self.target.clone().into(),
        ]);
        flags.extend(self.rounds.map(|rounds| format!("--rounds={rounds}").into()));
        flags
    }

    pub fn rounds(&self, usual: u16) -> u16 {
        self.rounds.unwrap_or(usual)
    }

    pub fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|it| it == name)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.target.join(format!("bench/jdk-{}/{name}", self.jdk))
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.tool_of(self.jdk, name)
    }

    pub fn tool_of(&self, jdk: u32, name: &str) -> PathBuf {
        self.target.join(format!("tools/jdk-{jdk}/bin/{name}"))
    }

    fn class_path(&self) -> String {
        format!("{}:{}/tools/bench-jars/*", self.file("classes").display(), self.target.display())
    }

    pub fn java(&self, words: &[&str]) -> Command {
        let mut command = Command::new(self.tool("java"));
        command.arg("-cp").arg(self.class_path()).args(words);
        command
    }

    pub fn report(&self, recording: &Path) -> Result<Value> {
        Ok(serde_json::from_str(&printed(
            Command::new(&self.fjbpf).args(["report", "--json"]).arg(recording),
        )?)?)
    }

    pub fn folded(&self, recording: &Path, flags: &[&str]) -> Result<String> {
        printed(
            Command::new(&self.fjbpf).args(["export", "-f", "folded", "-o", "-"]).args(flags).arg(recording),
        )
    }
}

fn fetch_libraries() -> Result<()> {
    let (pom, jars) = (workspace().join("bench/pom.xml"), tools_dir().join("bench-jars"));
    let fetched_for = jars.join("pom.xml");
    if fs::read(&fetched_for).ok() != Some(fs::read(&pom)?) {
        let _ = fs::remove_dir_all(&jars);
        shell::run(
            Command::new("mvn")
                .args(["--quiet", "--batch-mode", "--file"])
                .arg(&pom)
                .arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
                .arg(format!("-DoutputDirectory={}", jars.display()))
                .arg(format!("-Dmaven.repo.local={}", tools_dir().join("maven").display())),
        )?;
        fs::copy(pom, fetched_for)?;
    }
    Ok(())
}

pub fn printed(command: &mut Command) -> Result<String> {
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Each stack of a folded profile, with its samples.
pub fn stacks(folded: &str) -> impl Iterator<Item = (&str, f64)> {
    folded
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .filter_map(|(stack, n)| Some((stack, n.parse().ok()?)))
}
