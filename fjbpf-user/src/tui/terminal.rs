//! Takes over the terminal, and passes its keys and clicks to the view.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::event::{self, Event as Input, KeyCode, KeyEventKind, MouseButton, MouseEventKind};
use crossterm::style::Print;
use crossterm::terminal::{BeginSynchronizedUpdate, EndSynchronizedUpdate};
use ratatui::layout::Position;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::draw::{self, Hits};
use super::feed::{Reply, Request};
use super::keys::{self, Action};
use super::state::View;

const KEY_POLL: Duration = Duration::from_millis(25);
/// With no time at all, the library would not look.
const TYPED_AHEAD: Duration = Duration::from_millis(1);
const WHEEL: isize = 3;
/// Clicks and the wheel. The library's own command would have every movement reported too.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";

/// Puts the terminal back however the view ends. ratatui's panic hook does so before the message too.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = crossterm::execute!(io::stdout(), event::DisableMouseCapture, crossterm::cursor::Show);
        let _ = ratatui::try_restore();
    }
}

/// Returns whether the replies ran out, rather than the user quitting.
pub fn run(mut view: View, replies: Receiver<Reply>, request: impl Fn(Request)) -> Result<bool> {
    let signalled = Arc::new(AtomicBool::new(false));
    // A live run's source hears these itself, and ends in good order.
    for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|_| !view.is_live) {
        signal_hook::flag::register(signal, signalled.clone())?;
    }
    let _restore = Restore;
    let mut terminal = ratatui::try_init().context("cannot take over the terminal; use --batch")?;
    crossterm::execute!(io::stdout(), Print(MOUSE_ON))?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let (mut hits, mut stale) = (Hits::default(), true);
    while !signalled.load(Ordering::Relaxed) {
        match replies.try_recv() {
            Ok(reply) => stale |= view.take(reply),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(true),
        }
        if std::mem::take(&mut stale) {
            // A terminal that knows of this shows no frame until it is whole.
            crossterm::queue!(terminal.backend_mut(), BeginSynchronizedUpdate)?;
            terminal.draw(|frame| hits = draw::view(frame.buffer_mut(), &mut view, has_colour))?;
            crossterm::execute!(terminal.backend_mut(), EndSynchronizedUpdate)?;
        }
        // Keys that were typed ahead are all answered before the next drawing.
        while event::poll(if stale { TYPED_AHEAD } else { KEY_POLL })? {
            stale = true;
            match action(&event::read()?, &view, &hits) {
                Some(Action::Quit) => return Ok(false),
                Some(Action::Redraw) => terminal.clear()?,
                Some(action) => view.act(action).into_iter().for_each(&request),
                None => {}
            }
        }
    }
    Ok(false)
}

fn action(input: &Input, view: &View, hits: &Hits) -> Option<Action> {
    match input {
        Input::Key(key) if key.kind != KeyEventKind::Release => {
            // For the test that a panic leaves the terminal and the target as they were.
            debug_assert!(key.code != KeyCode::F(12), "F12 panics in debug builds");
            keys::action(*key, view.mode())
        }
        Input::Mouse(mouse) => match mouse.kind {
            MouseEventKind::Down(MouseButton::Left) => hits.at(Position::new(mouse.column, mouse.row)),
            MouseEventKind::Down(MouseButton::Right) => Some(Action::Back),
            MouseEventKind::ScrollUp => Some(Action::Move(-WHEEL)),
            MouseEventKind::ScrollDown => Some(Action::Move(WHEEL)),
            _ => None,
        },
        _ => None,
    }
}
