//! Tests, on seeded inputs, what must hold for any recording from its events to the report.

mod forged;
mod simulated;
mod simulator;
