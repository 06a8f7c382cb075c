//! The layouts that cross a boundary: between the kernel and fjbpf, and between the agent and fjbpf.
#![no_std]

#[cfg(not(target_arch = "bpf"))]
pub mod agent;
pub mod kernel;
#[cfg(not(target_arch = "bpf"))]
pub mod names;
#[cfg(not(target_arch = "bpf"))]
pub mod task_log;
