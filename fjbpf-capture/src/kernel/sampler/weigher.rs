//! Gives each sample its CPU time and its cycles.

use fjbpf_common::meter::SinceTick;
use fjbpf_model::event::Counter;
use fjbpf_model::units::Nanos;
use rustc_hash::FxHashMap;

/// An interval with this share of it busy, or of it counted, is taken as wholly so.
const NEARLY_ALL: f64 = 0.95;

#[derive(Clone, Copy, Debug)]
pub struct Weight {
    pub cpu: Nanos,
    pub cycles: u64,
    pub stride: u32,
    pub cycles_are_estimated: bool,
}

pub struct Weigher {
    /// As it was asked for.
    period: Nanos,
    /// In cycles a nanosecond: the nominal rate, and the one last measured on each CPU.
    nominal_rate: f64,
    rates: FxHashMap<u32, f64>,
    /// The kernel may stop the ticker after each tick, until the next jiffy.
    pub is_throttled: bool,
}

impl Weigher {
    pub fn new(period: Nanos, nominal_hertz: u64) -> Self {
        Self {
            period,
            nominal_rate: nominal_hertz as f64 / 1e9,
            rates: FxHashMap::default(),
            is_throttled: false,
        }
    }

    /// `interval` is from the CPU's last tick to this one.
    pub fn weigh(&mut self, ticker: Counter, cpu: u32, interval: SinceTick, stride: u64) -> Weight {
        // A timer's ticks are evenly spaced in time. A counter's are not: the clock's speed changes, and the counter may
        // be taken off the hardware for a while.
        let is_timed = ticker == Counter::CpuClock && !self.is_throttled || interval.elapsed == 0;
        let time = Nanos(if is_timed { self.period.0 * stride } else { interval.busy });
        let [elapsed, busy, cycles, counted] =
            [interval.elapsed, interval.busy, interval.cycles, interval.counted].map(|it| it as f64);
        // A counter that was opened anew starts again, which shows as a huge difference. And some count while their CPU
        // polls for work, so an interval with idle time in it tells nothing of the speed.
        let shows_rate =
            cycles > 0.0 && counted > 0.0 && counted < 2.0 * elapsed && busy >= NEARLY_ALL * elapsed;
        let rate = self.rates.entry(cpu).or_insert(self.nominal_rate);
        // A counter that is the ticker stops with it, and may have done so before that was noticed.
        let is_stopped = self.is_throttled && ticker != Counter::CpuClock;
        if is_stopped {
            *rate = self.nominal_rate;
        }
        let shows_rate = shows_rate && !is_stopped;
        if shows_rate {
            *rate = cycles / counted;
        }
        let is_counted = shows_rate && counted >= NEARLY_ALL * elapsed;
        Weight {
            cpu: time,
            cycles: time.scaled(*rate).0,
            stride: stride as u32,
            cycles_are_estimated: !is_counted,
        }
    }
}
