//! Holds what the view is showing: the user's choices, the latest figures, and the page made of the two.

mod actions;
mod navigation;

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Figures, Frames, Measure, Narrowed, Showing, Term};
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

use super::Start;
use super::cursor::Cursor;
use super::feed::{Charted, Part, Reply};
use super::keys::{self, Mode};
use super::offer::Offer;
use super::page::{Page, TABS};
use super::pages::{self, Choice, Content};
use super::prompt::Prompt;
use super::trail::Trail;

pub struct View {
    pub is_live: bool,
    pub page: Page,
    pub trail: Trail,
    pub measure: Measure,
    pub with_idle: bool,
    frames: Frames,
    /// Until the user chooses, only trees are folded.
    fold: Option<bool>,
    /// Where in the run the figures were frozen.
    pub frozen: Option<Nanos>,
    /// What was asked for. `shown` is of an earlier choice until the answer comes.
    pub part: Part,
    pub shown: Option<(Part, Box<Figures>)>,
    pub progress: Option<f64>,
    /// The last chart of the whole run that the feed has made.
    chart: Option<(Charted, Vec<u64>)>,
    pub narrowed: Option<Narrowed>,
    pub content: Content,
    /// The cursor of the page on the screen. The other pages' are kept by their depth on the trail.
    pub cursor: Cursor,
    cursors: FxHashMap<(usize, Page), Cursor>,
    last_pages: [Option<Page>; TABS.len()],
    pub offer: Offer,
    pub prompt: Option<Prompt>,
    /// How far it is scrolled, if it is up.
    pub help: Option<usize>,
    /// Stays until the next key.
    pub message: Option<String>,
    pub warnings_read: usize,
    /// The page's width and height, as last drawn.
    size: (usize, usize),
}

impl View {
    pub fn new(start: Start, is_live: bool, part: Part) -> Self {
        Self {
            is_live,
            page: start.page,
            trail: Trail::default(),
            measure: start.showing.measure,
            with_idle: start.showing.with_idle,
            frames: start.showing.frames,
            fold: None,
            frozen: None,
            part,
            shown: None,
            progress: None,
            chart: None,
            narrowed: None,
            content: Content::waiting(),
            cursor: Cursor::sorted_by(start.page.order()),
            cursors: FxHashMap::default(),
            last_pages: [None; TABS.len()],
            offer: Offer::new(start.offer_attach),
            prompt: None,
            help: None,
            message: None,
            warnings_read: 0,
            size: (80, 15),
        }
    }

    pub fn mode(&self) -> Mode {
        let place = match self {
            Self { prompt: Some(_), .. } => keys::TYPING,
            Self { help: Some(_), .. } => keys::HELP,
            _ if self.content.is_flame => keys::FLAME,
            _ => keys::TABLE,
        };
        let is_asking = place & keys::PAGE != 0 && !self.offer.jvms.is_empty();
        place
            | if is_asking { keys::ASKING } else { 0 }
            | if self.is_live { keys::LIVE } else { keys::RECORDED }
    }

    pub fn figures(&self) -> Option<&Figures> {
        self.shown.as_ref().map(|(_, figures)| &**figures)
    }

    pub fn summary(&self) -> Option<&Summary> {
        self.narrowed.as_ref().map(|narrowed| &narrowed.summary)
    }

    pub fn is_waiting(&self) -> bool {
        self.shown.as_ref().is_some_and(|(part, _)| *part != self.part)
    }

    pub fn is_folded(&self) -> bool {
        self.fold.or(self.trail.method().map(|(_, folded)| folded)).unwrap_or(self.page.is_tree())
    }

    /// Whoever has stepped into a part of the JVM wants its functions.
    pub fn showing(&self) -> Showing {
        let is_in_runtime = self.trail.terms().iter().any(|term| matches!(term, Term::Runtime(_)));
        let frames = if is_in_runtime { Frames::All } else { self.frames };
        // All that a call waits for is a part of its time.
        let with_idle = self.with_idle || self.trail.call().is_some();
        Showing { measure: self.measure, with_idle, frames, folds_pool: self.is_folded() }
    }

    fn charted(&self) -> Charted {
        Charted {
            measure: self.measure,
            with_idle: self.with_idle,
            terms: self.trail.terms(),
            threads: self.trail.threads(),
        }
    }

    /// The whole run over time, by the measure and the filters in force. `None` while the feed is reading that.
    pub fn chart(&self) -> Option<&[u64]> {
        let (wanted, (part, figures)) = (self.charted(), self.shown.as_ref()?);
        if wanted.terms.is_empty() && *part == (Part { threads: wanted.threads.clone(), ..Part::default() }) {
            return Some(figures.chart(self.showing()));
        }
        self.chart.as_ref().filter(|(charted, _)| *charted == wanted).map(|(_, amounts)| &amounts[..])
    }

    /// The pages of this tab that there is something to show on.
    pub fn pages(&self) -> Vec<Page> {
        Page::of_tab(self.page.tab())
            .filter(|page| *page == self.page || page.is_offered(self.figures(), self.trail.opened()))
            .collect()
    }

    /// Returns whether the screen has changed.
    pub fn take(&mut self, reply: Reply) -> bool {
        match reply {
            Reply::Message(message) => self.message = Some(message),
            Reply::Chart(charted, amounts) => (self.chart, self.progress) = (Some((charted, amounts)), None),
            Reply::Progress(progress) => self.progress = Some(progress),
            Reply::Figures(part, _) if part != self.part || self.frozen.is_some() && !self.is_waiting() => {
                return false;
            }
            Reply::Figures(part, figures) => {
                self.offer.ask_once(&figures.summary);
                self.shown = Some((part, figures));
                self.progress = None;
                self.narrow();
            }
        }
        true
    }

    pub fn resize(&mut self, width: usize, height: usize) {
        if std::mem::replace(&mut self.size, (width, height)).0 != width && self.content.is_flame {
            self.lay_out();
        }
    }

    fn narrow(&mut self) {
        self.narrowed = self.figures().map(|it| it.narrowed(self.showing(), &self.trail.terms()));
        self.lay_out();
    }

    fn lay_out(&mut self) {
        if let (true, Some((_, figures)), Some(narrowed)) =
            (self.page.needs_methods(), &self.shown, &mut self.narrowed)
        {
            figures.add_methods(narrowed);
        }
        let Some((figures, narrowed)) = self.figures().zip(self.narrowed.as_ref()) else { return };
        let choice = Choice {
            figures,
            narrowed,
            trail: &self.trail,
            folded: self.is_folded(),
            width: self.size.0,
            find: &self.cursor.find,
        };
        self.content = pages::make(self.page, &choice);
        self.cursor.arrange(&self.content);
    }
}
