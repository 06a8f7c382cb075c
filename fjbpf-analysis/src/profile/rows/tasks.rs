//! Makes each task type's row, from its samples and the agent's counts.

use fjbpf_model::units::Nanos;
use rustc_hash::FxHashSet;

use super::reading::Reading;
use crate::profile::summary::Task;

pub fn rows(reading @ Reading { catalog, .. }: Reading) -> Vec<Task> {
    let mut rows = Vec::new();
    // Without eBPF a sample does not always get the agent's label, so a type that only stacks name may have its
    // counts under another.
    let labels_agree = catalog.session().is_none_or(|session| !session.without_ebpf);
    let overflowed: Vec<_> = reading.with_too_many_types().collect();
    // The bodies that some type runs without declaring them.
    let inherited: FxHashSet<_> = catalog
        .tasks()
        .filter_map(|(task, process, name)| Some((process, catalog.body(task).filter(|body| *body != name)?)))
        .collect();
    for (index, totals) in reading.totals.tasks.each() {
        let (process_index, name) = (catalog.process_of_task(index), catalog.task_name(index));
        let process = catalog.known(process_index);
        // With hooks in place, a type that only the stacks show was run by direct calls alone.
        let uncounted_cpu = Nanos(totals.weight.amount) - totals.counted_cpu;
        let was_missed = totals.counted_cpu == Nanos(0) && uncounted_cpu > Nanos(0);
        let is_watched = process.ever_hooked && labels_agree && !overflowed.contains(&process_index);
        let counts = totals.counts.or((is_watched && !was_missed).then(Default::default));
        let runs = counts.map(|counts| counts.executed.saturating_add(counts.unforked));
        let saw_sleeps = process.latest.jvm_version.is_some() && catalog.has_ebpf();
        let body = catalog.body(index).unwrap_or(name);
        rows.push(Task {
            pid: process.latest.pid,
            name: name.into(),
            cpu_ns: Nanos(totals.weight.amount),
            cycles: totals.weight.cycles,
            count: counts.map(|counts| counts.executed),
            stolen: counts.map(|counts| counts.stolen),
            forked: counts.map(|counts| counts.forked),
            unforked: counts.map(|counts| counts.unforked),
            // With no sample of a type, all that is known of its size is that it is small.
            mean_ns: runs
                .filter(|_| !reading.query.splits_tasks() && totals.counted_cpu > totals.early_cpu)
                .and_then(|runs| (totals.counted_cpu - totals.early_cpu).0.checked_div(runs))
                .map(Nanos),
            mean_is_per_fork: totals.is_called_directly,
            uncertain_ns: if inherited.contains(&(process_index, body)) {
                totals.guessed_cpu
            } else {
                Nanos(0)
            },
            blocked_ns: saw_sleeps.then_some(totals.blocked),
            waited_for_heap_ns: saw_sleeps.then_some(totals.waited_for_heap),
            alloc_bytes: process.ever_sampled_allocations.then_some(totals.allocated),
            trend: totals.trend.in_steps(reading.steps),
            uncounted_cpu,
            is_spared: process.latest.is_debugged
                || process.latest.spared_classes.iter().any(|class| class == body),
            ..Task::default()
        });
    }
    rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
    rows
}
