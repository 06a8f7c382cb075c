//! A profile in other tools' formats.

pub mod flame;
pub mod folded;
pub mod table;
pub mod tasks;

use std::io;

/// The library's own conversion would hide a closed pipe.
fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
