//! Turns a live run into events. All that touches the kernel, `/proc` or a running JVM is here.

mod arch;
pub mod capture;
pub mod checkup;
pub mod jvm;
mod kernel;
mod own_memory;
pub mod process;
mod symbols;
#[cfg(test)]
mod with_jdks;
