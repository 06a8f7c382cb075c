//! Feeds the view from a capture. One thread takes the events in and never waits; another answers the view.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SendError, Sender, SyncSender, TryRecvError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_analysis::analysis::{Analysis, LIVE_LIMIT};
use fjbpf_analysis::profile::{Figures, Query};
use fjbpf_model::event::{Begin, Event};
use fjbpf_model::recording::{Piece, Tape, Writer};
use fjbpf_model::sync::lock;
use fjbpf_model::text::duration;
use fjbpf_model::units::{Nanos, Pid};

use super::{Part, Reply, Request};

/// Every second tick.
const REFRESH: Duration = Duration::from_millis(400);
/// Where figures are slow to make, they are made less often, so that it takes at most a tenth of the time.
const REST: u32 = 9;

/// Where a live run's events come from.
pub trait Source {
    /// What arrives within `patience`. `None` once the run is over.
    fn next(&mut self, patience: Duration) -> Option<Vec<Event>>;

    fn attach(&mut self, pid: Pid);
}

/// Makes a new file, has it filled, and names it.
pub type Saver = fn(&mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<PathBuf>;

/// A live run so far. It is always as of a tick, when the samples, the counts and the clock agree.
#[derive(Default)]
pub struct Run {
    pub whole: Analysis,
    tape: Tape,
}

enum Note {
    Request(Request),
    Tick,
    End,
}

/// Says so however the intake ends.
struct Notes(Sender<Note>);

impl Drop for Notes {
    fn drop(&mut self) {
        let _ = self.0.send(Note::End);
    }
}

/// Both threads end when the source does, or when the function that takes requests is dropped.
pub fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    source: &'scope mut (dyn Source + Send),
    run: &'scope Mutex<Run>,
    save: Saver,
    replies: SyncSender<Reply>,
) -> impl Fn(Request) + use<> {
    let ((notes, inbox), (attach, targets)) = (mpsc::channel(), mpsc::channel());
    let ticks = Notes(notes.clone());
    scope.spawn(move || take_in(source, run, &targets, &ticks));
    scope
        .spawn(move || Answerer { run, save, part: Part::default(), partial: None }.answer(&inbox, &replies));
    move |request| match request {
        Request::Attach(pids) => drop(attach.send(pids)),
        request => drop(notes.send(Note::Request(request))),
    }
}

fn take_in(source: &mut dyn Source, run: &Mutex<Run>, targets: &Receiver<Vec<Pid>>, ticks: &Notes) {
    let (mut pending, mut start) = (Vec::new(), Nanos(0));
    while let Some(events) = source.next(Duration::MAX) {
        for event in events {
            let is_tick = matches!(event, Event::Tick(_));
            pending.push(event);
            if is_tick {
                let (piece, mut run) = (Piece::new(start, &pending), lock(run));
                if let Ok(piece) = piece {
                    run.tape.push(piece);
                }
                for event in pending.drain(..) {
                    run.whole.apply_within(event, LIVE_LIMIT);
                }
                start = run.whole.profile.whole_duration();
                let _ = ticks.0.send(Note::Tick);
            }
        }
        match targets.try_recv() {
            Ok(pids) => pids.into_iter().for_each(|pid| source.attach(pid)),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => break,
        }
    }
    let mut run = lock(run);
    for event in pending {
        run.whole.apply(event);
    }
}

struct Answerer<'a> {
    run: &'a Mutex<Run>,
    save: Saver,
    part: Part,
    /// The analysis of `part`, with the number of the next piece of the tape that it needs.
    partial: Option<(Analysis, usize)>,
}

impl Answerer<'_> {
    /// Answers the view's requests until the run ends. It fails when the view has gone.
    fn answer(mut self, inbox: &Receiver<Note>, replies: &SyncSender<Reply>) -> Result<(), SendError<Reply>> {
        let mut due = Instant::now();
        while let Ok(first) = inbox.recv() {
            let mut is_wanted = false;
            for note in [first].into_iter().chain(inbox.try_iter()) {
                match note {
                    Note::End => return Ok(()),
                    Note::Tick => is_wanted |= self.part.to.is_none() && Instant::now() >= due,
                    Note::Request(Request::Show(part)) => {
                        self.part = part;
                        self.partial = None;
                        is_wanted = true;
                    }
                    Note::Request(Request::Reset) => {
                        lock(self.run).whole.reset();
                        self.partial = None;
                        due = Instant::now();
                    }
                    Note::Request(Request::Save(to)) => {
                        let message = self.save(to).unwrap_or_else(|error| format!("Not saved: {error:#}"));
                        replies.send(Reply::Message(message))?;
                    }
                    Note::Request(Request::Attach(_) | Request::Chart(_)) => {}
                }
            }
            if is_wanted {
                let started = Instant::now();
                let figures = Box::new(self.figures());
                due = Instant::now() + REFRESH.max(started.elapsed() * REST);
                replies.send(Reply::Figures(self.part.clone(), figures))?;
            }
        }
        Ok(())
    }

    fn figures(&mut self) -> Figures {
        let run = lock(self.run);
        if self.part == Part::default() {
            return run.whole.figures();
        }
        let known = self.partial.take().filter(|_| self.part.last.is_none());
        let known = known.and_then(|(analysis, next)| Some((analysis, next, run.tape.starting_at(next)?)));
        let (mut analysis, first, pieces) = known.unwrap_or_else(|| {
            let end = self.part.to.unwrap_or(run.whole.profile.whole_duration());
            let from =
                self.part.last.map_or(Nanos(0), |last| end - last).max(run.whole.profile.range().beginning());
            let (from, first) = run.tape.seek(self.part.call.map_or(from, |(start, _)| start));
            let query = Part { from, ..self.part.clone() }.within(&Query::default());
            (Analysis::new(query), first, run.tape.starting_at(first).unwrap_or_default())
        });
        drop(run);
        let with_task_log =
            first == 0 && self.part.last.is_none() && self.part.threads.is_none() && self.part.call.is_none();
        for event in pieces.iter().flat_map(|piece| piece.events(with_task_log)) {
            analysis.apply_within(event, LIVE_LIMIT);
        }
        self.partial.insert((analysis, first + pieces.len())).0.figures()
    }

    fn save(&self, to: Nanos) -> Result<String> {
        let ((from, first), pieces) = {
            let tape = &lock(self.run).tape;
            let place = tape.seek(Nanos(0));
            (place, tape.starting_at(place.1).unwrap_or_default())
        };
        anyhow::ensure!(
            from < to,
            "that part of the run is no longer in memory; unfreeze, or use `fjbpf record`"
        );
        let path = (self.save)(&mut |out| {
            let mut writer = Writer::new(out)?;
            let pieces = pieces.iter().take_while(|piece| piece.start < to);
            for mut event in pieces.flat_map(|piece| piece.events(first == 0)).chain([Event::End]) {
                if let Event::Begin(Begin { session, .. }) = event {
                    event.start_run_at(session.start + from);
                }
                writer.write(&event)?;
            }
            Ok(())
        })?;
        let which = if first == 0 { "" } else { "the last " };
        Ok(format!("Saved {which}{}. To open it: fjbpf view {}", duration(to - from), path.display()))
    }
}
