//! Turns events into figures: `profile` adds them up, and `analysis` works out the task graph, findings and differences.
//!
//! It does not know whether the events are live or from a file.

pub mod analysis;
pub mod profile;
