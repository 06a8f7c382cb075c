//! Keeps the minutes around a new finding as a recording of their own, out of the rotation's reach.

use fjbpf_model::event::Event;
use fjbpf_model::recording::{Piece, Tape};
use fjbpf_model::units::Nanos;

use super::Say;
use super::incidents::Incident;
use super::rotation::Rotation;

pub struct Keeper {
    /// It has a file for each incident.
    files: Rotation,
    around: Nanos,
    /// The latest chunks, and the one that is not over yet.
    tape: Tape,
    chunk: Vec<Event>,
    /// When the open file begins, and when it is to end.
    open: Option<(Nanos, Nanos)>,
    /// The events have stopped, for good or for a gap.
    has_ended: bool,
    pub tally: Tally,
    say: Say,
}

#[derive(Clone, Default)]
pub struct Tally {
    /// How many findings of each kind have been kept.
    pub findings: Vec<(&'static str, u64)>,
    pub bytes: u64,
}

impl Keeper {
    pub fn new(files: Rotation, kinds: &[&'static str], around: Nanos, say: Say) -> Self {
        let tally = Tally { findings: kinds.iter().map(|kind| (*kind, 0)).collect(), bytes: files.size() };
        // A file must have room for what follows its finding, and must not push itself out.
        let tape = Tape::of_at_most(files.cap() / 4);
        Self { files, around, tape, chunk: Vec::new(), open: None, has_ended: false, tally, say }
    }

    pub fn take(&mut self, event: &Event) {
        // The task graph needs its log from the start.
        let Some(event) = event.clone().without_task_log() else { return };
        match &event {
            Event::Begin(begin) => {
                self.tape_the_chunk();
                if std::mem::take(&mut self.has_ended) {
                    self.tape.clear();
                }
                let is_full = self.files.open_size() >= self.files.cap() / 2;
                if self.open.is_some_and(|(_, end)| begin.time >= end || is_full) {
                    self.end_file();
                }
            }
            Event::End => {
                self.has_ended = true;
                return self.end_file();
            }
            _ => {}
        }
        if self.open.is_some() {
            self.files.take(&event);
            self.tally.bytes = self.files.tally().bytes.unwrap_or(self.tally.bytes);
        }
        self.chunk.push(event);
    }

    fn tape_the_chunk(&mut self) {
        let chunk = std::mem::take(&mut self.chunk);
        if let Some(Event::Begin(begin)) = chunk.first() {
            Piece::new(begin.time, &chunk).into_iter().for_each(|piece| self.tape.push(piece));
        }
    }

    fn end_file(&mut self) {
        if self.open.take().is_some() {
            self.files.take(&Event::End);
            self.tally.bytes = self.files.size();
        }
    }

    /// One that comes while a file is open makes that file longer.
    pub fn keep(&mut self, incident: &Incident) {
        let start = self.open.map(|(start, _)| start).unwrap_or_else(|| {
            let (start, first) = self.tape.seek(incident.start - self.around);
            let pieces = self.tape.starting_at(first).unwrap_or_default();
            let earlier = pieces.iter().flat_map(|piece| piece.events(false));
            earlier.chain(self.chunk.iter().cloned()).for_each(|event| self.files.take(&event));
            if pieces.is_empty() { incident.start } else { start }
        });
        self.open = Some((start, incident.end + self.around));
        let [from, to] = [incident.start, incident.end].map(|time| (time - start).seconds());
        let (kind, what) = (incident.kind, &incident.description);
        let flags = format!("--from {:.1}s --to {:.1}s", from, to + 0.05);
        self.files.take(&Event::Warning(format!("this was kept for {what}, which {flags} shows")));
        if let Some(path) = self.files.open_path() {
            (self.say)(format!("keeping {} for {what}", path.display()));
            self.tally.findings.iter_mut().filter(|it| it.0 == kind).for_each(|(_, count)| *count += 1);
        }
        if self.has_ended {
            self.end_file();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use fjbpf_model::recording::{Condition, KEPT, Part, read};
    use fjbpf_model::testing::events;

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The seconds in each file that is left after a run of 1,000 with findings at these, and what the files say.
    fn kept(cap: u64, findings: &[u64]) -> (Vec<std::ops::RangeInclusive<u64>>, Vec<String>) {
        let directory = tempfile::tempdir().unwrap();
        let files = Rotation::new(directory.path(), 1 << 20, drop).unwrap().for_kept(cap).unwrap();
        let mut keeper = Keeper::new(files, &["stuck"], Nanos(20 * SECOND), drop);
        for second in 0..=1000 {
            let events = if second < 1000 { events(&[("M.main", 1)]) } else { vec![Event::End] };
            for (index, mut event) in events.into_iter().enumerate() {
                event.shift((second * SECOND).cast_signed());
                keeper.take(&event);
                if index == 0 && findings.contains(&second) {
                    let [start, end] = [second - 10, second].map(|it| Nanos(it * SECOND));
                    keeper.keep(&Incident { kind: "stuck", description: "it".into(), start, end });
                }
            }
        }
        let (parts, mut said) = (Part::all_in(&directory.path().join(KEPT)).unwrap(), Vec::new());
        let bytes = parts.iter().map(|part| part.len).sum::<u64>();
        assert!(bytes <= cap && keeper.tally.bytes == bytes);
        assert_eq!(keeper.tally.findings, [("stuck", findings.len() as u64)]);
        let seconds = parts.iter().map(|part| {
            let mut seconds = Vec::new();
            let note = |event| match event {
                Event::Begin(it) => seconds.push(it.time.0 / SECOND),
                Event::Warning(text) => said.push(text),
                _ => {}
            };
            let file = File::open(directory.path().join(KEPT).join(&part.name)).unwrap();
            assert_eq!(read(file, note).unwrap(), Condition::Whole);
            let range = seconds[0]..=*seconds.last().unwrap();
            assert!(range.clone().eq(seconds));
            range
        });
        (seconds.collect(), said)
    }

    #[test]
    fn each_finding_has_the_time_around_it_and_near_ones_share_a_file() {
        let (seconds, said) = kept(1 << 20, &[10, 100, 110, 1000]);
        assert_eq!(seconds, [0..=29, 70..=129, 970..=999]);
        assert!(said[1].starts_with("this was kept for it, which --from 20.0s --to 30."), "{said:?}");
    }

    #[test]
    fn under_a_small_cap_the_oldest_go_and_the_last_still_has_its_finding() {
        let (seconds, _) = kept(20_000, &[100, 300, 500, 700, 900]);
        let last = seconds.last().unwrap();
        assert!(seconds.len() < 3 && last.contains(&898) && last.contains(&901), "{seconds:?}");
    }
}
