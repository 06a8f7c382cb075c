//! Takes in sampled allocations, and the reports of which of them a process still holds.

use fjbpf_model::event::{Allocation, Context, Held, StackId};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::Tid;

use super::Intake;
use crate::profile::aggregators::held::Kept;
use crate::profile::attribution::Owner;
use crate::profile::catalog::ThreadIndex;
use crate::profile::observed::Origin;
use crate::profile::trace::Traced;
use crate::profile::weight::{Measure, Weight, add};

impl Intake {
    /// Whose an allocation is, unless the query leaves it out.
    fn allocator(
        &mut self,
        measure: Measure,
        tid: Tid,
        context: Context,
    ) -> Result<Option<(ThreadIndex, StackId, Origin)>, Loss> {
        let thread = self.catalog.resolve_thread(tid)?;
        let situation = self.catalog.resolve_context(thread, context)?;
        let task = self.classifier.attribute(&mut self.catalog, situation, true).owner.task();
        let origin = self.origin(thread, task.map_or(Owner::Neither, Owner::Task), None);
        let stack = self.joined(self.submitter(context)?, situation.stack);
        Ok(self.keeps(measure, thread, stack, origin, 1).then_some((thread, stack, origin)))
    }

    pub(super) fn add_allocation(&mut self, it: &Allocation) -> Result<(), Loss> {
        if let Some((thread, stack, origin)) = self.allocator(Measure::Alloc, it.tid, it.context)? {
            let (time, weight) =
                (self.range().offset(it.time), Weight { count: it.objects, amount: it.bytes, cycles: 0 });
            self.weigh(Measure::Alloc, (time, time), thread, stack, origin, weight);
            if let Some(task) = origin.owner.task() {
                add(&mut self.totals.tasks.of(task).allocated, it.bytes);
            }
        }
        Ok(())
    }

    pub(super) fn add_native_allocation(&mut self, it: &Allocation) -> Result<(), Loss> {
        if let Some((_, stack, origin)) = self.allocator(Measure::NativeMemory, it.tid, it.context)? {
            add(self.totals.held.native.entry((origin.process, stack)).or_default(), it.bytes);
        }
        Ok(())
    }

    pub(super) fn replace_held(&mut self, Held { time, pid, kind, sums }: Held) -> Result<(), Loss> {
        let (process, measure, time) =
            (self.catalog.resolve_process(pid)?, Measure::from(kind), self.range().offset(time));
        self.totals.weights.unjudged[measure] = 0;
        let mut kept = Vec::new();
        for sum in sums {
            if let Some((thread, stack, origin)) = self.allocator(measure, sum.tid, sum.context)? {
                kept.push(Kept {
                    thread,
                    stack,
                    origin,
                    amount: sum.amount,
                    born: time - sum.amount.mean_age,
                });
            }
        }
        let totals = &mut self.totals;
        totals.held.reports.insert((process, measure), kept);
        totals.weights.clear(measure);
        for it in totals.held.each(measure) {
            totals.weights.add(measure, (it.born, it.born), it.stack, it.origin, it.weight());
        }
        Ok(())
    }

    /// Which report is the last is known only at the end.
    pub fn trace_held(&mut self) {
        for measure in [Measure::Live, Measure::NativeMemory] {
            let mut all: Vec<_> = self.totals.held.each(measure).copied().collect();
            all.sort_by_key(|it| (it.born, it.thread, it.stack.0));
            for it @ Kept { thread, stack, origin, born, .. } in all {
                self.note(Traced::Stack {
                    measure,
                    time: born,
                    end: born,
                    thread,
                    stack,
                    origin,
                    weight: it.weight(),
                });
            }
        }
    }
}
