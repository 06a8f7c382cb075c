//! Defines the events that a run is made of, their units and their text, and the file that holds them.
//!
//! Every other stage speaks in these types. Nothing here needs a JDK, root or the agent.

pub mod event;
pub mod loss;
pub mod recording;
pub mod stack_table;
pub mod sync;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod time_of_day;
pub mod units;
