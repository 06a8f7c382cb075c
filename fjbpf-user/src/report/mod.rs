//! A summary as tables, and those as plain text.

pub mod diff;
mod plain;
pub mod strip;
pub mod table;
pub mod tables;

pub use plain::{headline, write, write_table};
