//! Lists the formats, and the extensions that stand for them.

use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    /// One line for each stack, as flame graph tools read
    Folded,
    /// A flame graph
    Svg,
    /// One page with the findings, a flame graph, the tasks and the workers
    Html,
    /// The hot spots, or another table, as a picture
    Png,
    /// The hot spots, or another table
    Csv,
    /// The same
    Xml,
    /// Stacks labelled by task, pool and thread, for `go tool pprof`
    Pprof,
    /// Each thread's samples over time, for the Firefox Profiler
    Firefox,
    /// The workers' timeline and their steals, for Perfetto
    Perfetto,
    /// Samples, waits, pauses and allocations, for Mission Control, IntelliJ and the JDK's `jfr`
    Jfr,
    /// A CSV row for each execution of a task, from a recording made with --exact
    Tasks,
}

/// Besides each format's own name.
const ENDINGS: [(&str, Format); 4] = [
    (".htm", Format::Html),
    (".pb.gz", Format::Pprof),
    (".pftrace", Format::Perfetto),
    (".perfetto-trace", Format::Perfetto),
];

impl Format {
    pub fn implied_by(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let by_ending = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format);
        by_ending.or_else(|| Self::from_str(path.extension()?.to_str()?, true).ok())
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Png | Self::Pprof | Self::Perfetto | Self::Jfr)
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_extension_that_fits_one_format_implies_it() {
        let implied = |name: &str| Format::implied_by(Path::new(name));
        assert_eq!(
            ["a.PNG", "a.b.pb.gz", "a.perfetto-trace", "a.folded"].map(implied),
            [Format::Png, Format::Pprof, Format::Perfetto, Format::Folded].map(Some)
        );
        assert_eq!(["a.json", "a.gz", "a.png/b", "png", "-"].map(implied), [None; 5]);
    }
}
