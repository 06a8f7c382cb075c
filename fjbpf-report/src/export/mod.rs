//! Writes a profile in other tools' formats.

pub mod firefox;
pub mod flame;
pub mod folded;
pub mod format;
pub mod html;
pub mod jfr;
mod named_tree;
mod notes;
pub mod otlp;
pub mod perfetto;
pub mod png;
pub mod pprof;
pub mod sums;
pub mod table;
pub mod tasks;

use std::io;

use fjbpf_analysis::profile::Profile;
use fjbpf_analysis::profile::trace::Traced;
use fjbpf_model::units::Nanos;

/// A format that keeps time or threads apart, and so is fed as the recording is read.
pub trait Follower {
    /// Tells when the profile began since the Unix epoch, and how many seconds the recording machine was ahead of UTC.
    fn begin(&mut self, _began: Nanos, _utc_offset: i32) {}

    fn take(&mut self, profile: &Profile, traced: Traced) -> io::Result<()>;
}

/// The library's own conversion would hide a closed pipe.
fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
