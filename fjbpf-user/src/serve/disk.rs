//! Writes the rotating recordings, and those that are kept, on a thread of their own, so that a disk which stalls holds nothing else up.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use fjbpf_model::event::Event;
use fjbpf_model::sync::lock;
use fjbpf_model::text::count;

use super::Say;
use super::incidents::Incident;
use super::keeper::{self, Keeper};
use super::rotation::{Rotation, Tally};

/// What may wait for the disk. Beyond it, the oldest second goes.
const MOST_WAITING: usize = 64 << 20;
/// A disk that takes nothing for this many seconds of the run has stalled.
const STALLED_AT: usize = 5;
const LAST_WRITE: Duration = Duration::from_secs(5);

pub struct Disk {
    shared: Arc<Shared>,
    chunk: Chunk,
    is_stalled: bool,
    shown: String,
    say: Say,
}

/// A chunk's events end with the `Begin` of the next chunk, which is what has them written.
#[derive(Default)]
struct Chunk {
    events: Vec<Event>,
    /// Roughly.
    bytes: usize,
    /// Those that were found in the events before it.
    incidents: Vec<Incident>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Chunk>,
    /// As of the last chunk that was written.
    tally: Tally,
    kept: Option<keeper::Tally>,
    dropped: u64,
    /// The `Begin` of the first that is waiting, if the one before it was dropped.
    after_gap: Option<Event>,
    is_writing: bool,
}

impl Disk {
    pub fn new(mut rotation: Rotation, mut keeper: Option<Keeper>, say: Say) -> std::io::Result<Self> {
        let (shared, shown) = (Arc::<Shared>::default(), rotation.shown().display().to_string());
        let theirs = shared.clone();
        std::thread::Builder::new().name("fjbpf-disk".into()).spawn(move || {
            loop {
                let (chunk, after_gap) = theirs.next(rotation.tally(), keeper.as_ref());
                let restart: Vec<_> = after_gap.into_iter().flat_map(|begin| [Event::End, begin]).collect();
                let events = restart.iter().chain(&chunk.events);
                events.clone().for_each(|event| rotation.take(event));
                if let Some(keeper) = &mut keeper {
                    chunk.incidents.iter().for_each(|incident| keeper.keep(incident));
                    events.for_each(|event| keeper.take(event));
                }
            }
        })?;
        Ok(Self { shared, chunk: Chunk::default(), is_stalled: false, shown, say })
    }

    pub fn take(&mut self, event: &Event) {
        self.chunk.bytes += size_of::<Event>()
            + match event {
                Event::TaskLog(log) => log.threads.iter().map(|(_, entries)| entries.size()).sum(),
                Event::Frame(frame) => frame.name.len(),
                _ => 0,
            };
        self.chunk.events.push(event.clone());
        if matches!(event, Event::Begin(_) | Event::End) {
            self.hand_over();
        }
    }

    pub fn keep(&mut self, incidents: Vec<Incident>) {
        self.chunk.incidents.extend(incidents);
    }

    fn hand_over(&mut self) {
        let mut state = lock(&self.shared.state);
        state.waiting.push_back(std::mem::take(&mut self.chunk));
        while state.waiting.len() > 1 && state.waiting.iter().map(|it| it.bytes).sum::<usize>() > MOST_WAITING
        {
            let mut oldest = state.waiting.pop_front().unwrap_or_default();
            state.after_gap = oldest.events.pop();
            state.waiting[0].incidents.extend(oldest.incidents);
            state.dropped += 1;
        }
        let is_stalled = state.waiting.len() >= STALLED_AT || state.after_gap.is_some();
        drop(state);
        self.shared.changed.notify_all();
        if is_stalled && !self.is_stalled {
            let shown = &self.shown;
            (self.say)(format!(
                "the disk of {shown} does not keep up; the newest seconds wait in memory, and all else goes on"
            ));
        }
        self.is_stalled = is_stalled;
    }

    pub fn tally(&self) -> Tally {
        let state = lock(&self.shared.state);
        Tally { chunks_lost: state.tally.chunks_lost + state.dropped, ..state.tally }
    }

    pub fn kept(&self) -> Option<keeper::Tally> {
        lock(&self.shared.state).kept.clone()
    }

    /// Waits a while for the rest to be written, and says what was lost.
    pub fn finish(mut self) {
        if !self.chunk.incidents.is_empty() {
            self.hand_over();
        }
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        let waited = self.shared.changed.wait_timeout_while(lock(&self.shared.state), LAST_WRITE, is_busy);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let unwritten = state.waiting.len() as u64 + u64::from(state.is_writing);
        let lost = state.tally.chunks_lost + state.dropped + unwritten;
        if lost > 0 {
            (self.say)(format!("about {} s could not be written to {}", count(lost), self.shown));
        }
    }
}

impl Shared {
    /// Reports on what was written, and waits for the next chunk. After a gap, that comes with its `Begin`.
    fn next(&self, tally: Tally, keeper: Option<&Keeper>) -> (Chunk, Option<Event>) {
        let mut state = lock(&self.state);
        state.tally = tally;
        state.kept = keeper.map(|it| it.tally.clone());
        state.is_writing = false;
        self.changed.notify_all();
        loop {
            if let Some(chunk) = state.waiting.pop_front() {
                state.is_writing = true;
                return (chunk, state.after_gap.take());
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
