//! JVMs: reading HotSpot's memory from outside, loading the agent, and talking to it.

mod archive_options;
pub mod attach;
pub mod hotspot;
pub mod library;
mod link;
mod shared_memory;
mod task_log;

pub use link::{Extras, Lease, Link, Note, Spared, Take};
