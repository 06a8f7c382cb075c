//! A process that a test started and steps along: a workload, or fjbpf, or fjbpf around a workload.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};

use rustix::process::{Pid, Signal};

use super::{jdk, patience, wait_until};

pub struct Program {
    child: Child,
    lines: Receiver<String>,
    /// All that has been read of both its streams.
    pub output: Vec<String>,
    is_jdk_8: bool,
}

fn forward(stream: impl Read + Send + 'static, lines: Sender<String>) {
    let read = BufReader::new(stream).split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || {
        read.map(|line| String::from_utf8_lossy(&line).into()).try_for_each(|line| lines.send(line))
    });
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = channel();
        forward(child.stdout.take().unwrap(), sender.clone());
        forward(child.stderr.take().unwrap(), sender);
        let is_jdk_8 = format!("{command:?}").contains(jdk::home(8).to_str().unwrap());
        Self { child, lines, output: Vec::new(), is_jdk_8 }
    }

    pub fn ready(command: &mut Command) -> Self {
        let mut program = Self::start(command);
        program.until("ready");
        program
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Reads up to a line that starts so, and returns the `key=value` lines before it.
    pub fn until(&mut self, start: &str) -> BTreeMap<String, String> {
        let mut values = BTreeMap::new();
        loop {
            let line = self
                .lines
                .recv_timeout(patience())
                .unwrap_or_else(|_| panic!("no {start:?} in {:#?}", self.output));
            self.output.push(line.clone());
            if line.starts_with(start) {
                return values;
            }
            values.extend(line.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
    }

    /// Lets a paused workload go on until it prints `next`.
    pub fn step(&mut self, next: &str) -> BTreeMap<String, String> {
        self.let_on();
        self.until(next)
    }

    pub fn let_on(&self) {
        self.tell("");
    }

    pub fn tell(&self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and returns its exit code.
    pub fn finish(&mut self) -> Option<i32> {
        self.child.stdin = None;
        loop {
            match self.lines.recv_timeout(patience()) {
                Ok(line) => self.output.push(line),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("it did not end: {:#?}", self.output),
            }
        }
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// It must exit normally, and with no sign of fjbpf in its output but the JDK's own notice of an agent.
    pub fn finish_unharmed(&mut self) {
        assert_eq!(self.finish(), Some(0), "{:#?}", self.output);
        let harm = [
            "Full thread dump",
            "Exception",
            "perfmap-agent",
            "A fatal error",
            "in native method",
            "JNI local refs",
        ];
        let mut signs: Vec<_> =
            self.output.iter().filter(|line| harm.iter().any(|sign| line.contains(sign))).collect();
        // JDK 8's own launcher and management library trip -Xcheck:jni, with or without an agent.
        signs.retain(|sign| {
            !(self.is_jdk_8 && sign.ends_with("when required to from CallStaticObjectMethod"))
        });
        assert!(signs.is_empty(), "{:#?}", self.output);
    }

    pub fn said(&self, words: &str) -> bool {
        self.output.iter().any(|line| line.contains(words))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.child.stdin = None;
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", self.pid()));
    }
}
