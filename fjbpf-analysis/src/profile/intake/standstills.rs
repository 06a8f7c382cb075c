//! Takes in the looks at a JVM's wait-for graph.

use fjbpf_model::event::{Party, Presence, Standstill};
use fjbpf_model::loss::Loss;

use super::Intake;
use crate::profile::aggregators::standing::Seen;
use crate::profile::catalog::Situation;

impl Intake {
    pub(super) fn add_standstill(
        &mut self,
        Standstill { time, pid, parties }: Standstill,
    ) -> Result<(), Loss> {
        let (process, since) = (self.catalog.resolve_process(pid)?, self.range().offset(time));
        let resolve = |party: Party| {
            let mut seen = Seen { party, thread: None, wait: None, since };
            match &mut seen.party.presence {
                Presence::On(tid) => seen.thread = Some(self.catalog.resolve_thread(*tid)?),
                Presence::Unmounted(stack) => {
                    *stack = self.catalog.resolve_stack(*stack)?;
                    let situation = Situation { process, stack: *stack, slots: [None; 2] };
                    seen.wait = self.classifier.sleep(&mut self.catalog, situation).wait();
                }
                Presence::Ended(_) | Presence::Moving => {}
            }
            Ok(seen)
        };
        let parties = parties.into_iter().map(resolve).collect::<Result<_, Loss>>()?;
        self.totals.standing.add_look(process, since, parties);
        Ok(())
    }
}
