//! Defines what fjbpf, its eBPF programs and its agent agree on: the records that they exchange, and what names mean.
#![no_std]

#[cfg(not(target_arch = "bpf"))]
pub mod agent;
pub mod arch;
#[cfg(not(target_arch = "bpf"))]
pub mod frameworks;
pub mod kernel;
pub mod meter;
#[cfg(not(target_arch = "bpf"))]
pub mod names;
#[cfg(not(target_arch = "bpf"))]
pub mod task_log;
#[cfg(not(target_arch = "bpf"))]
pub mod timings;
