//! Runs the terminal view, of a live run or of a recording.
//!
//! `feed` makes figures from events. `state` holds what the user has chosen, `pages` makes a page of the two, and
//! `draw` puts it on the screen.

mod cursor;
mod draw;
mod feed;
mod keys;
mod offer;
mod page;
mod pages;
mod prompt;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod trail;

use std::sync::{Mutex, PoisonError, mpsc};

use anyhow::Result;
pub use feed::live::Source;
use feed::live::{Run, Saver};
use feed::recorded::Reader;
use feed::{Part, Reply};
use fjbpf_analysis::analysis::Analysis;
use fjbpf_analysis::profile::Showing;
use fjbpf_analysis::profile::summary::Summary;
pub use page::Page;
use state::View;

/// Replies that may wait for the view. Figures can be large.
const REPLIES: usize = 1;

#[derive(Clone, Copy)]
pub struct Start {
    pub page: Page,
    pub showing: Showing,
    /// Ask whether to attach to JVMs whose workers are busy.
    pub offer_attach: bool,
}

pub struct Ending {
    pub summary: Summary,
    /// The source ended, rather than the user quitting.
    pub ran_out: bool,
}

pub fn live(source: &mut (dyn Source + Send), start: Start, save: Saver) -> Result<Ending> {
    let run = Mutex::new(Run::default());
    let ran_out = std::thread::scope(|scope| {
        let (replies, inbox) = mpsc::sync_channel(REPLIES);
        let request = feed::live::start(scope, source, &run, save, replies);
        terminal::run(View::new(start, true, Part::default()), inbox, request)
    })?;
    let run = run.into_inner().unwrap_or_else(PoisonError::into_inner);
    let figures = run.whole.figures();
    let mut narrowed = figures.narrowed(start.showing, &[]);
    figures.add_methods(&mut narrowed);
    Ok(Ending { summary: narrowed.summary, ran_out })
}

/// `read` reads the recording that `first` is of.
pub fn recorded(first: Analysis, showing: Showing, read: Reader) -> Result<()> {
    let base = first.profile.query().clone();
    let part = Part { from: base.from, to: base.to, ..Part::default() };
    let mut view =
        View::new(Start { page: Page::METHODS, showing, offer_attach: false }, false, part.clone());
    view.take(Reply::Figures(part, Box::new(first.figures())));
    drop(first);
    std::thread::scope(|scope| {
        let (replies, inbox) = mpsc::sync_channel(REPLIES);
        terminal::run(view, inbox, feed::recorded::start(scope, base, read, replies)).map(drop)
    })
}
