//! The live view.

mod draw;
mod keys;
mod state;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{self, Event as Input, KeyEventKind};
use keys::Action;
use state::View;

use crate::analysis::Analysis;
use crate::event::Event;
use crate::profile::Measure;
use crate::profile::summary::Summary;
use crate::units::{Nanos, Pid};

const KEY_POLL: Duration = Duration::from_millis(25);
const EVENTS_FOR: Duration = Duration::from_millis(100);
const REFRESH: Nanos = Nanos::millis(500);

/// Where the view's events come from.
pub trait Source {
    /// What arrives within `patience`. `None` once the run is over.
    fn next(&mut self, patience: Duration) -> Option<Vec<Event>>;

    fn attach(&mut self, pid: Pid);
}

#[derive(Clone, Copy)]
pub struct Start {
    pub tab: usize,
    pub measure: Measure,
    /// Ask whether to attach to JVMs whose workers are busy.
    pub offer_attach: bool,
}

pub struct Ending {
    pub summary: Summary,
    /// The source ended, rather than the user quitting.
    pub ran_out: bool,
}

/// Puts the terminal back however the view ends. ratatui's panic hook does so before the message too.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        let _ = ratatui::try_restore();
        let _ = crossterm::execute!(io::stdout(), crossterm::cursor::Show);
    }
}

pub fn run(source: &mut dyn Source, start: Start) -> Result<Ending> {
    let _restore = Restore;
    let mut terminal = ratatui::try_init().context("cannot take over the terminal; use --batch")?;
    let (mut analysis, mut view) = (Analysis::default(), View::new(start));
    let (mut refreshed, mut stale) = (None, true);
    loop {
        // The task log of a busy JVM never runs dry, and keys must be answered all the same.
        let started = Instant::now();
        while started.elapsed() < EVENTS_FOR {
            let Some(events) = source.next(Duration::ZERO) else {
                return Ok(Ending { summary: analysis.summary(view.measure), ran_out: true });
            };
            let ticked = events.iter().any(|event| matches!(event, Event::Tick(_)));
            if events.is_empty() {
                break;
            }
            events.into_iter().for_each(|event| analysis.apply(event));
            // Only at a tick do the samples, the counts and the clock agree.
            if ticked
                && !view.frozen
                && refreshed.is_none_or(|last| analysis.profile.duration() - last >= REFRESH)
            {
                (refreshed, stale) = (Some(analysis.profile.duration()), true);
                view.update(analysis.summary(view.measure));
                break;
            }
        }
        if std::mem::take(&mut stale) {
            terminal.draw(|frame| draw::view(frame, &mut view))?;
        }
        if !event::poll(if started.elapsed() < EVENTS_FOR { KEY_POLL } else { Duration::ZERO })? {
            continue;
        }
        stale = true;
        let Input::Key(key) = event::read()? else { continue };
        match keys::action(key, view.mode()).filter(|_| key.kind != KeyEventKind::Release) {
            Some(Action::Quit) => {
                return Ok(Ending { summary: analysis.summary(view.measure), ran_out: false });
            }
            Some(Action::Attach) => view.take_offer().into_iter().for_each(|pid| source.attach(pid)),
            Some(Action::Reset) => {
                analysis.reset();
                (refreshed, view.frozen) = (None, false);
            }
            Some(Action::Measure) => {
                let later = Measure::ALL.into_iter().cycle().skip(view.measure as usize + 1);
                view.measure =
                    later.into_iter().find(|measure| analysis.profile.has(*measure)).unwrap_or_default();
                (view.tab, view.frozen) = (0, false);
                view.update(analysis.summary(view.measure));
            }
            Some(Action::Redraw) => terminal.clear()?,
            Some(action) => view.act(action),
            // For the test that a panic leaves the terminal and the target as they were.
            None => debug_assert!(key.code != event::KeyCode::F(12), "F12 panics in debug builds"),
        }
    }
}
