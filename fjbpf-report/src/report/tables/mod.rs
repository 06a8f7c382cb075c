//! Makes each section's table from a summary. `sections` lists them.

pub mod calls;
pub mod graph;
pub mod jvm;
pub mod locks;
pub mod losses;
pub mod memory;
pub mod pools;
pub mod processes;
pub mod stacks;
pub mod tasks;
pub mod threads;

use fjbpf_analysis::profile::summary::Summary;
pub use stacks::{abridge, call_tree};

/// The width of a sparkline that has a line to itself.
const SPARKLINE: usize = 32;

/// A line of the user's code, or failing that the stack's leaf, and what it belongs to.
pub fn at_place(place: &Option<String>, stack: &[String], owner: Option<&String>) -> String {
    let place = place.as_ref().or(stack.last()).map_or("", |place| place);
    owner.map_or(place.into(), |owner| format!("{place} ({owner})"))
}

fn cycles_heading(summary: &Summary) -> &'static str {
    if summary.cycles_source == Some("estimated") { "EST. CYCLES" } else { "CYCLES" }
}
