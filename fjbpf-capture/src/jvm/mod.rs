//! Finds HotSpot in a process, loads the agent, and talks to it.

mod archive_options;
pub mod attach;
mod executor_counts;
mod followed;
pub mod libjvm;
pub mod library;
mod link;
mod shared_memory;
mod task_log;
mod timings;

pub use link::{Extras, Lease, Link, Note, Spared, Take};
