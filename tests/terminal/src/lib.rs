//! Runs a command in a pseudo-terminal, and reads the screen as a terminal would show it. Every failure is a panic.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
pub use vt100::{Cell, Color, Screen};

/// Only a program that hangs is waited for this long.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(2);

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
        Self::of_size(command, 24, 80)
    }

    pub fn of_size(command: &Command, rows: u16, cols: u16) -> Self {
        let pair =
            portable_pty::native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let settings_before = format!("{:?}", pair.master.get_termios().unwrap());
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        if let Some(directory) = command.get_current_dir() {
            builder.cwd(directory);
        }
        builder.env("RUST_BACKTRACE", "0");
        builder.env("TERM", "xterm-256color");
        builder.env_remove("NO_COLOR");
        for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
            builder.env(name, value);
        }
        builder.env_remove("SUDO_UID");
        let child = pair.slave.spawn_command(builder).unwrap();
        let screen =
            Arc::new(Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0)));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let (mut bytes, mut held) = (vec![0; 1 << 16], Vec::new());
            while let Ok(len @ 1..) = output.read(&mut bytes) {
                held.extend_from_slice(&bytes[..len]);
                let shown = showable(&held);
                shared.lock().unwrap().process(held.drain(..shown).as_slice());
            }
            shared.lock().unwrap().process(&held);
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
        // A row that is full to its last column is still a line of its own.
        self.screen.lock().unwrap().screen().rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    pub fn screen(&self) -> Screen {
        self.screen.lock().unwrap().screen().clone()
    }

    /// Returns the first screen with a line that holds all of `words`.
    pub fn wait_for(&self, words: &[&str]) -> String {
        let has_them = |line: &str| words.iter().all(|word| line.contains(word));
        self.wait_until(&format!("a line with {words:?}"), |text| text.lines().any(has_them))
    }

    /// Returns the text of the first screen that `is_wanted`.
    pub fn wait_until(&self, what: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let text = self.text();
            if is_wanted(&text) {
                return text;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what} in:\n{text}");
            std::thread::sleep(POLL);
        }
    }

    pub fn has_colour(&self) -> bool {
        let parser = self.screen.lock().unwrap();
        let mut cells = (0..24)
            .flat_map(|row| (0..80).map(move |column| (row, column)))
            .filter_map(|(row, column)| parser.screen().cell(row, column));
        cells.any(|cell| [cell.fgcolor(), cell.bgcolor()] != [vt100::Color::Default; 2])
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.screen.lock().unwrap().screen_mut().set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    /// Clicks where `word` first is on the screen.
    pub fn click(&mut self, word: &str) {
        self.wait_for(&[word]);
        let rows: Vec<_> = self.screen.lock().unwrap().screen().rows(0, 80).collect();
        let place = |(y, row): (usize, &String)| Some((row[..row.find(word)?].chars().count() + 1, y + 1));
        let (x, y) = rows.iter().enumerate().find_map(place).unwrap();
        self.press(&format!("\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m"));
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the exit, checks that the terminal is as it was, and returns the exit code.
    pub fn finish(&mut self) -> u32 {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < 2 * PATIENCE, "gave up waiting for its exit:\n{}", self.text());
            std::thread::sleep(POLL);
        }
        self.reader.take().unwrap().join().unwrap();
        assert_eq!(format!("{:?}", self.master.get_termios().unwrap()), self.settings_before);
        let parser = self.screen.lock().unwrap();
        assert!(!parser.screen().alternate_screen() && !parser.screen().hide_cursor());
        assert_eq!(parser.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        self.child.wait().unwrap().exit_code()
    }
}

/// How many of the bytes come before a synchronised update that is not over, or before what may be the start of one.
fn showable(bytes: &[u8]) -> usize {
    const BEGIN: &[u8] = b"\x1b[?2026h";
    const END: &[u8] = b"\x1b[?2026l";
    let settled = bytes.windows(END.len()).rposition(|it| it == END).map_or(0, |at| at + END.len());
    let begins = |at: &usize| bytes[*at..].starts_with(BEGIN) || BEGIN.starts_with(&bytes[*at..]);
    (settled..bytes.len()).find(begins).unwrap_or(bytes.len())
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}
