//! End-to-end tests: the real binary, eBPF programs and JVMs. Expected values come from outside fjbpf.
//!
//! Nearly all need root and five JDKs, so plain `cargo test` lists them as ignored. `cargo xtask test` runs them.

mod agent_alone;
mod attaching;
mod comparing;
mod containers;
mod errors;
mod exact;
mod exports;
mod figures;
mod findings;
mod guides;
mod harm;
mod heap;
mod hostile;
mod in_vm;
mod incidents;
mod installing;
mod jfr;
mod jvm;
mod libcs;
mod losses;
mod memory;
mod names;
mod newer_jdk;
mod page;
mod reading;
mod rights;
mod serve;
mod service;
mod slow_calls;
mod soak;
mod stacks;
mod support;
mod survival;
mod system_wide;
mod targets;
mod tasks;
mod top;
mod view;
mod workers;
