//! Takes in the samples of contended locks. No query picks among them, since they only share out the waits that it keeps.

use fjbpf_model::event::{Holder, Lock, LockWaiter, RunningHolder};
use fjbpf_model::loss::Loss;

use super::Intake;
use crate::profile::aggregators::locks::{LockKey, Sightings};

impl Intake {
    fn sightings(&mut self, Lock { pid, class, awaited_at }: Lock) -> Result<&mut Sightings, Loss> {
        let (process, awaited_at) =
            (self.catalog.resolve_process(pid)?, self.catalog.resolve_stack(awaited_at)?);
        Ok(self.totals.locks.entry(LockKey { process, class, awaited_at }).or_default())
    }

    pub(super) fn add_lock_waiter(&mut self, waiter: LockWaiter) -> Result<(), Loss> {
        let holder = match waiter.holder {
            Holder::At(stack) => Holder::At(self.catalog.resolve_stack(stack)?),
            other => other,
        };
        let key = (self.catalog.resolve_stack(waiter.stack)?, holder);
        *self.sightings(waiter.lock)?.waiters.entry(key).or_default() += waiter.weight;
        Ok(())
    }

    pub(super) fn add_running_holder(&mut self, holder: RunningHolder) -> Result<(), Loss> {
        let stack = self.catalog.resolve_stack(holder.stack)?;
        let stack = self.catalog.stacks().java_part(stack).unwrap_or(stack);
        let sightings = self.sightings(holder.lock)?;
        *sightings.running_holders.entry(stack).or_default() += holder.weight;
        sightings.running_samples += 1;
        Ok(())
    }
}
