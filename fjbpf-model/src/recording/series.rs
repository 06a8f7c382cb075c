//! Reads the numbered files of `serve --dir` as one recording.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::joiner::Joiner;
use super::watched::CALLED_OFF;
use super::{Condition, Watched, Watcher, read, unreadable};
use crate::event::Event;
use crate::units::Nanos;

/// The directory among them that has the recordings of `--keep-on`.
pub const KEPT: &str = "kept";
/// The oldest are kept open, since `serve` may delete them. All might be too many.
const KEPT_OPEN: usize = 256;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub number: u64,
    pub name: String,
    pub len: u64,
}

impl Part {
    /// As `fjbpf-000012-20260301T093000Z.data`. The number orders them, since the clock can be set back.
    pub fn new(number: u64, wall_clock: Nanos) -> Self {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(wall_clock.0));
        Self {
            number,
            name: format!("fjbpf-{number:06}-{}.data", time.to_string().replace(['-', ':'], "")),
            len: 0,
        }
    }

    /// The oldest first. No other file is taken for one.
    pub fn all_in(directory: &Path) -> io::Result<Vec<Self>> {
        let part = |entry: std::fs::DirEntry| {
            let (name, found) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let (number, time) = name.strip_prefix("fjbpf-")?.strip_suffix("Z.data")?.split_once('-')?;
            let is_time = time.replace(|c: char| c.is_ascii_digit(), "0") == "00000000T000000";
            let number = number.parse().ok().filter(|_| is_time && found.is_file())?;
            Some(Self { number, name, len: found.len() })
        };
        let mut parts: Vec<_> = directory.read_dir()?.flatten().filter_map(part).collect();
        parts.sort();
        Ok(parts)
    }
}

/// The files as they were at first, so that each reading covers the same time.
pub struct Series {
    directory: PathBuf,
    parts: Vec<(Part, Option<File>)>,
}

impl Series {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let with_file = |(index, part): (usize, Part)| {
            let file = (index < KEPT_OPEN).then(|| File::open(directory.join(&part.name)).ok());
            (part, file.flatten())
        };
        let parts = Part::all_in(directory)?.into_iter().enumerate().map(with_file).collect();
        Ok(Self { directory: directory.into(), parts })
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// A file that is unsound or gone costs only its own time, unless all are.
    pub fn read(&self, watcher: Watcher, mut deliver: impl FnMut(Event)) -> Result<Condition> {
        let length = self.parts.iter().map(|(part, _)| part.len).sum();
        let (mut joiner, mut done, mut worst, mut failures) =
            (Joiner::default(), 0, Condition::Whole, Vec::new());
        for (part, kept) in &self.parts {
            let path = self.directory.join(&part.name);
            let file = kept
                .as_ref()
                .map_or_else(|| File::open(&path), |mut file| file.rewind().and(file.try_clone()));
            joiner.next_file();
            let condition = file.map_err(|error| unreadable(&path, &error)).and_then(|file| {
                let source = Watched { source: file.take(part.len), done, length, watcher: &mut *watcher };
                read(source, |event| deliver(joiner.join(event)))
                    .with_context(|| format!("cannot read {}", path.display()))
            });
            done += part.len;
            ensure!(watcher(done as f64 / length.max(1) as f64).is_continue(), CALLED_OFF);
            worst = worst.max(*condition.as_ref().unwrap_or(&Condition::Cut));
            failures.extend(condition.err());
        }
        if !self.is_empty() && failures.len() == self.parts.len() {
            return Err(failures.remove(0));
        }
        let failures = failures.iter().map(|error| Event::Warning(format!("{error:#}")));
        failures.chain(joiner.warnings()).for_each(deliver);
        Ok(worst)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use super::*;
    use crate::recording::Writer;
    use crate::testing::events;

    #[test]
    fn only_files_with_the_whole_pattern_are_parts() {
        let (directory, late) = (tempfile::tempdir().unwrap(), Part::new(1_000_000, Nanos(0)));
        let early = Part::new(999_999, Nanos::millis(1_772_357_400_000));
        assert_eq!(early.name, "fjbpf-999999-20260301T093000Z.data");
        for name in [&late.name, &early.name, "fjbpf.data", "fjbpf-snapshot-1.data", "fjbpf-1-keepZ.data"] {
            std::fs::write(directory.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("fjbpf.data", directory.path().join(Part::new(3, Nanos(0)).name)).unwrap();
        assert_eq!(Part::all_in(directory.path()).unwrap(), [early, late]);
    }

    #[test]
    fn a_second_reading_is_the_same_though_the_oldest_file_has_gone() {
        let directory = tempfile::tempdir().unwrap();
        let paths = [1, 2].map(|number| directory.path().join(Part::new(number, Nanos(0)).name));
        for path in &paths {
            let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
            for event in events(&[("M.main", 1)]).iter().chain([&Event::End]) {
                writer.write(event).unwrap();
            }
        }
        let series = Series::open(directory.path()).unwrap();
        let [first, second] = paths.map(|path| {
            let mut events = Vec::new();
            let condition = series.read(&mut |_| ControlFlow::Continue(()), |event| events.push(event));
            assert_eq!(condition.unwrap(), Condition::Whole);
            std::fs::remove_file(path).unwrap();
            events
        });
        assert_eq!(first, second);
    }
}
