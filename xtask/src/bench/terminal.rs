//! `fjbpf top` or `view` in a pseudo-terminal, and what is on its screen.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use portable_pty::{Child, CommandBuilder, PtySize};

use super::setup::Bench;

const SIZE: (u16, u16) = (40, 160);
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Top {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    terminal: vt100::Parser,
}

impl Top {
    pub fn start(bench: &Bench, flags: &[&str]) -> Result<Self> {
        Self::of(bench, &[&["top"], flags].concat())
    }

    pub fn of(bench: &Bench, arguments: &[&str]) -> Result<Self> {
        let (rows, cols) = SIZE;
        let pty = portable_pty::native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() })?;
        let mut command = CommandBuilder::new(&bench.fjbpf);
        command.args(arguments);
        command.env("TERM", "xterm-256color");
        let child = pty.slave.spawn_command(command)?;
        let (mut reader, (sender, output)) = (pty.master.try_clone_reader()?, channel());
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(len @ 1..) = reader.read(&mut bytes)
                && sender.send(bytes[..len].to_vec()).is_ok()
            {}
        });
        Ok(Self {
            child,
            keys: pty.master.take_writer()?,
            output,
            terminal: vt100::Parser::new(rows.try_into()?, cols.try_into()?, 0),
        })
    }

    pub fn pid(&self) -> Result<u32> {
        self.child.process_id().context("top has no pid")
    }

    pub fn wait_for(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_wanted(&self.terminal.screen().contents()) {
            match self.output.recv_timeout(PATIENCE) {
                Ok(bytes) if start.elapsed() < PATIENCE => self.terminal.process(&bytes),
                _ => bail!("top did not show what was expected:\n{}", self.terminal.screen().contents()),
            }
        }
        Ok(())
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.keys.write_all(keys.as_bytes())?)
    }

    pub fn quit(mut self) -> Result<()> {
        self.press("q")?;
        let status = self.child.wait()?;
        self.output.try_iter().for_each(|bytes| self.terminal.process(&bytes));
        ensure!(status.success(), "top failed: {}", self.terminal.screen().contents());
        Ok(())
    }
}

impl Drop for Top {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
