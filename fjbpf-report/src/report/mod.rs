//! Turns a summary into sections of tables, and writes those as plain text.

mod brief;
pub mod diff;
mod plain;
pub mod sections;
pub mod strip;
pub mod table;
pub mod tables;

pub use brief::write_briefly;
pub use plain::{headline, write, write_table};
