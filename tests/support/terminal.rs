//! Runs a command in a pseudo-terminal, and reads the screen as a terminal would show it.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::{PATIENCE, wait_until};

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    screen: Arc<Mutex<vt100::Parser>>,
    reader: Option<JoinHandle<()>>,
    settings_before: String,
}

impl Terminal {
    pub fn run(command: &Command) -> Self {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize { rows: 24, cols: 80, ..PtySize::default() })
            .unwrap();
        let settings_before = format!("{:?}", pair.master.get_termios().unwrap());
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env("RUST_BACKTRACE", "0");
        builder.env_remove("SUDO_UID");
        let child = pair.slave.spawn_command(builder).unwrap();
        let screen =
            Arc::new(Mutex::new(vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0)));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(len @ 1..) = output.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..len]);
            }
        });
        Self {
            keys: pair.master.take_writer().unwrap(),
            master: pair.master,
            child,
            screen,
            reader: Some(reader),
            settings_before,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn text(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    /// Returns the first screen with a line that holds all of `words`.
    pub fn wait_for(&self, words: &[&str]) -> String {
        let start = Instant::now();
        loop {
            let text = self.text();
            if text.lines().any(|line| words.iter().all(|word| line.contains(word))) {
                return text;
            }
            assert!(start.elapsed() < PATIENCE / 4, "no line with {words:?} in:\n{text}");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the exit, checks that the terminal is as it was, and returns the exit code.
    pub fn finish(&mut self) -> u32 {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        self.reader.take().unwrap().join().unwrap();
        assert_eq!(format!("{:?}", self.master.get_termios().unwrap()), self.settings_before);
        let parser = self.screen.lock().unwrap();
        assert!(!parser.screen().alternate_screen() && !parser.screen().hide_cursor());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}
