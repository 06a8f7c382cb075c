//! Presents figures: `report` as tables and text, and `export` as a page and in other tools' formats.

pub mod export;
#[cfg(test)]
mod properties;
pub mod report;
