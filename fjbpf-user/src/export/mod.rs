//! A profile in other tools' formats.

pub mod folded;
pub mod tasks;
