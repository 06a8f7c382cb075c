//! Defines the seam between the sampler and the machine's counters. The tests put simulated machines behind it.

use std::io;

use fjbpf_common::meter::Meter;
use fjbpf_model::event::Counter;

/// The events that each CPU gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Events {
    /// What makes the sampler tick.
    pub ticker: Counter,
    /// What is read at each tick. It is the ticker itself if that counts cycles.
    pub cycle_counter: Option<Counter>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Counting,
    Interrupts,
}

pub trait Pmu {
    fn online_cpus(&self) -> Vec<u32>;

    /// The same for the CPUs that have the same counters.
    fn kind_of(&self, cpu: u32) -> u32;

    /// Tries a counter out on one CPU. Some hypervisors let one be opened that never advances, or never interrupts.
    fn probe(&self, counter: Counter, cpu: u32, need: Need) -> io::Result<()>;

    /// Starts to sample a CPU, in place of any events that it had. `period` is in the ticker's units.
    fn open(&mut self, cpu: u32, events: Events, period: u64) -> io::Result<()>;

    fn close(&mut self, cpu: u32);

    /// Returns whether any CPU's has changed.
    fn set_period(&mut self, period: u64) -> bool;

    /// A CPU that has been offline has lost its events. Asking may wake it.
    fn is_alive(&self, cpu: u32) -> bool;

    /// By CPU.
    fn meters(&self) -> Vec<Meter>;

    /// Above this many ticks a second on a CPU, the kernel drops some. It lowers that by itself when NMIs are slow.
    fn rate_limit(&self) -> u32;
}
