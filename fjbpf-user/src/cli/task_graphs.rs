//! Adds the task model's results to a finished recording that has a task log.
//!
//! Following the log takes longer than writing it. While the program ran, that would be the program's loss.

use std::fs::File;
use std::io::Seek;

use anyhow::{Result, ensure};
use fjbpf_analysis::analysis::Modeller;
use fjbpf_model::event::Event;
use fjbpf_model::recording::{self, Condition, Watched, Watcher, Writer};

/// If it fails or is called off, the file is left as it was, and each reader follows the log for itself.
pub fn append(mut file: &File, watcher: Watcher) -> Result<()> {
    let (length, mut modeller) = (file.metadata()?.len(), Modeller::new(true));
    file.rewind()?;
    let source = Watched { source: file, done: 0, length, watcher };
    let condition = recording::read(source, |event| modeller.apply(&event))?;
    ensure!(condition == Condition::Whole, "the recording has been changed");
    let mut writer = Writer::continuing(file);
    let written = modeller.results().chain([Event::End]).try_for_each(|event| writer.write(&event));
    if written.is_err() {
        file.set_len(length)?;
    }
    Ok(written?)
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;
    use std::path::Path;

    use fjbpf_analysis::analysis::Analysis;
    use fjbpf_analysis::profile::{Measure, Query};

    use super::*;
    use crate::cli::input::Recording;

    const UNMODELLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/format-1.data");

    fn report(path: &Path) -> serde_json::Value {
        let recording = Recording::open(path).unwrap();
        let (analysis, condition) =
            recording.analyse(Query::default(), &mut |_| ControlFlow::Continue(())).unwrap();
        assert_eq!(condition, Condition::Whole);
        serde_json::to_value(analysis.summary(Measure::Cpu)).unwrap()
    }

    #[test]
    fn the_report_is_the_same_from_stored_results_and_from_the_log() {
        let expected = report(Path::new(UNMODELLED));
        assert!(expected["jvms"][0]["graph"]["executions"].as_u64() > Some(100));
        for answer in [ControlFlow::Continue(()), ControlFlow::Break(())] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::copy(UNMODELLED, &file).unwrap();
            assert_eq!(append(file.as_file(), &mut |_| answer).is_ok(), answer.is_continue());
            assert!(report(file.path()) == expected, "{answer:?}");

            let mut analysis = Analysis::default();
            analysis.skips_logs = true;
            recording::read(File::open(&file).unwrap(), |event| analysis.apply(event)).unwrap();
            assert_eq!(analysis.lacks_results(), answer.is_break());
        }
    }

    #[test]
    fn the_report_is_the_same_with_the_results_in_place_of_the_log() {
        let (file, mut modeller) = (tempfile::NamedTempFile::new().unwrap(), Modeller::new(false));
        let mut writer = Writer::new(file.as_file()).unwrap();
        let copy = |event: Event| {
            modeller.apply(&event);
            if !matches!(event, Event::TaskLog(_) | Event::End) {
                writer.write(&event).unwrap();
            }
        };
        recording::read(File::open(UNMODELLED).unwrap(), copy).unwrap();
        modeller.results().chain([Event::End]).for_each(|event| writer.write(&event).unwrap());
        assert!(report(file.path()) == report(Path::new(UNMODELLED)));
    }
}
