//! Keeps the heap reader to a fixed share of one CPU.

use std::collections::VecDeque;

use fjbpf_model::units::Nanos;

const SHARE: f64 = 0.015;
/// The readings keep this part of it, however much the collector's orders take. Those cannot be put off.
const READINGS_PART: f64 = 0.5;
/// The most CPU time that can be saved up, and what there is at the start, when classes and names are all new.
const SAVINGS: Nanos = Nanos::millis(30);
/// Sampling takes all that it is given. So it leaves this much, for new threads to be named at once.
const RESERVE: Nanos = Nanos::millis(5);

/// The most that one reading takes from the budget. A JVM whose readings cost more waits longer, and no other does.
const HIGHEST_PRICE: Nanos = Nanos::millis(25);
const RECENT: usize = 16;
/// A deferred cost is paid off by a surcharge of this much on all other work. What is owed beyond the limit is paid at once.
const SURCHARGE: f64 = 0.5;
const MOST_OWED: Nanos = Nanos::millis(60);

#[derive(Default)]
pub struct Budget {
    /// The thread's CPU time at the last charge.
    charged: Nanos,
    /// The time by which all of that has been earned.
    earned_at: Nanos,
    /// That as of the last reading, or sooner if the readings' own part has paid for them.
    open_at: Nanos,
    /// CPU time that has been deferred, and not yet paid.
    owed: Nanos,
}

fn time_to_earn(cpu: Nanos) -> Nanos {
    cpu.scaled(1.0 / SHARE)
}

impl Budget {
    /// `cpu` is all that the thread has used so far.
    pub fn charge(&mut self, cpu: Nanos, now: Nanos) {
        let spent = cpu - std::mem::replace(&mut self.charged, cpu);
        self.spend(spent, now);
    }

    /// Has a reading that has just been made for `cost` charged as `price`. Returns how long its job must wait for the
    /// part of that which is too much for one reading.
    pub fn reprice(&mut self, cost: Nanos, price: Nanos, now: Nanos) -> Nanos {
        self.charged += cost;
        self.spend(price.min(HIGHEST_PRICE), now);
        let from_own_part = time_to_earn(price.min(HIGHEST_PRICE)).scaled(1.0 / READINGS_PART);
        self.open_at = (self.open_at.max(now - time_to_earn(SAVINGS)) + from_own_part).min(self.earned_at);
        time_to_earn(price - HIGHEST_PRICE)
    }

    /// Has work that has just been done for `cost` paid for by instalments. It is for work that cannot wait its turn, and comes in
    /// bursts that would otherwise keep the samples waiting for seconds.
    pub fn defer(&mut self, cost: Nanos) {
        self.charged += cost;
        self.owed += cost;
    }

    fn spend(&mut self, cpu: Nanos, now: Nanos) {
        let instalment = cpu.scaled(SURCHARGE).max(self.owed - MOST_OWED).min(self.owed);
        self.owed = self.owed - instalment;
        self.earned_at = self.earned_at.max(now - time_to_earn(SAVINGS)) + time_to_earn(cpu + instalment);
    }

    /// From when there is anything to spend.
    pub fn open_at(&self) -> Nanos {
        self.open_at
    }

    /// From when there is more than the reserve.
    pub fn ample_at(&self) -> Nanos {
        self.open_at() + time_to_earn(RESERVE)
    }
}

/// Prices a sample of the waits, or of the queues, by the ones before it.
///
/// A sample stands for the time until the next. If that time grew with its own cost, the moments at which many threads
/// or tasks wait would count for more than the others.
#[derive(Default)]
pub struct RecentCosts(VecDeque<Nanos>);

impl RecentCosts {
    /// `chance` is from 0 to 1. It varies the price, so that samples do not keep step with a program that repeats itself.
    pub fn price(&mut self, cost: Nanos, chance: f64) -> Nanos {
        // Over the first few, what is missing is made up with this one's own cost.
        let sum = self.0.iter().copied().sum::<Nanos>() + cost.scaled((RECENT - self.0.len()) as f64);
        self.0.truncate(RECENT - 1);
        self.0.push_front(cost);
        sum.scaled((0.75 + chance / 2.0) / RECENT as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a CPU that readings of this cost get, beside orders that take so much of one.
    fn share_of_readings(cost: Nanos, orders: f64) -> f64 {
        let (start, minutes) = (Nanos::millis(1_000_000), Nanos::millis(600_000));
        let (mut budget, mut now, mut cpu) = (Budget::default(), start, Nanos(0));
        while now < start + minutes {
            (now, cpu) = (now.max(budget.open_at()) + cost, cpu + cost);
            budget.reprice(cost, cost, now);
            budget.charge(cpu + (now - start).scaled(orders), now);
        }
        cpu.seconds() / (now - start).seconds()
    }

    #[test]
    fn readings_get_what_orders_leave_of_the_share_and_never_less_than_half() {
        for cost in [Nanos(20_000), Nanos::millis(1), HIGHEST_PRICE] {
            for (orders, expected) in [(0.0, 0.015), (0.005, 0.01), (0.05, 0.0075)] {
                let share = share_of_readings(cost, orders);
                assert!((share - expected).abs() < 0.001, "{share} at {cost:?} each, beside {orders}");
            }
        }
    }

    #[test]
    fn a_dearer_reading_keeps_its_own_job_waiting_for_the_rest() {
        let (mut budget, now, cost) = (Budget::default(), Nanos::millis(1_000_000), Nanos::millis(205));
        assert_eq!(budget.reprice(cost, cost, now), Nanos::millis(12_000));
        assert!(budget.open_at() <= now);
    }

    #[test]
    fn a_burst_of_deferred_work_is_paid_for_and_leaves_no_long_gap() {
        let (start, sample, burst) = (Nanos::millis(1_000_000), Nanos::millis(1), Nanos::millis(40));
        let (mut budget, mut now, mut cpu) = (Budget::default(), start, Nanos(0));
        for turn in 0..10_000 {
            if turn % 100 == 50 {
                cpu += burst;
                budget.defer(burst);
            }
            let gap = budget.open_at() - now;
            assert!(gap < time_to_earn(sample + sample), "{gap:?}");
            (now, cpu) = (now + gap + sample, cpu + sample);
            budget.reprice(sample, sample, now);
            budget.charge(cpu, now);
        }
        let share = cpu.seconds() / (now - start).seconds();
        assert!((0.014..0.016).contains(&share), "{share}");
    }
}
