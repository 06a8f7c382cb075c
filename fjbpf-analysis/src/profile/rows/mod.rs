//! Turns the aggregators' running totals into the rows of a [`Summary`].

mod allocations;
mod calls;
mod evidence;
mod executors;
mod groups;
mod jvms;
mod locks;
mod pools;
mod reading;
mod tasks;
mod waits;

use fjbpf_model::event::{Counter, Process, Session};
use fjbpf_model::units::Nanos;
use reading::MOST_ESTIMATED;
pub use reading::Reading;

use super::summary::{self, Samples, Selection, Summary};
use super::weight::Measure;

const SCHEMA: u32 = 1;

/// All but the methods, the warnings, and whether it is of the whole run.
pub fn outline(
    reading @ Reading { catalog, totals, query, steps, .. }: Reading,
    measure: Measure,
) -> Summary {
    let (quality, session) = (&totals.quality, catalog.session());
    // A few samples' cycles are always estimated, such as each CPU's first.
    let are_cycles_counted = quality.cycles_estimated <= quality.cycles_counted.scaled(MOST_ESTIMATED);
    let source = |session: Session| {
        session.cycles_source().filter(|_| are_cycles_counted).map_or("estimated", Counter::name)
    };
    let places = totals.waits.places();
    let mut summary = Summary {
        schema: SCHEMA,
        event: session.map(|session| session.counter.name()),
        frequency: session.map(|session| session.frequency),
        lowest_frequency: session.map(|it| (u64::from(it.frequency) / quality.longest_stride.max(1)) as u32),
        start_time: catalog.clock().at(reading.beginning),
        from: reading.beginning,
        duration_ns: steps.duration,
        step_ns: steps.length,
        measure,
        cycles_source: session.map(source),
        counts_estimated: quality.has_divided_counts,
        selection: match (query.splits_processes(), query.has_range()) {
            (true, _) => Selection::Filtered,
            (false, true) => Selection::Range,
            (false, false) => Selection::All,
        },
        samples: Samples {
            total: totals.weights.each(Measure::Cpu).map(|(.., it)| it.count).fold(0, u64::saturating_add),
            taken: quality.taken,
            complete: quality.complete,
            lost: quality.samples_lost,
            java: quality.java,
            java_complete: quality.java_complete,
            unjudged: totals.weights.unjudged[Measure::Cpu],
        },
        events_lost: quality.events_lost,
        losses: quality.losses.clone(),
        gaps: quality.gaps.clone(),
        processes: processes(reading),
        tasks: tasks::rows(reading),
        pools: pools::rows(reading),
        jvms: jvms::rows(reading),
        ebpf: catalog.has_ebpf(),
        executors: executors::rows(reading),
        threads: groups::rows(reading),
        blocking: catalog.has(Measure::OffCpu).then(|| waits::blocking(reading, &places)),
        longest_waits: catalog.has_ebpf().then(|| waits::longest(reading, &places)),
        locks: catalog.has(Measure::OffCpu).then(|| locks::rows(reading)),
        with_idle: query.with_idle,
        blocking_grain: totals.blocking.grain(),
        allocations: catalog.has(Measure::Alloc).then(|| allocations::allocations(reading)),
        follows_objects: catalog.has(Measure::Live),
        native_memory: allocations::native(reading),
        // Calls are not counted by thread or by stack.
        traced: (calls::are_timed(reading) && !query.splits_processes()).then(|| calls::methods(reading)),
        slow_calls: calls::are_timed(reading).then(|| calls::slow(reading)),
        ..Summary::default()
    };
    for term in &query.terms {
        term.keep_rows(&mut summary);
    }
    summary
}

fn processes(Reading { catalog, totals, .. }: Reading) -> Vec<summary::Process> {
    let row = |it: &Process| {
        let container = it.container.as_ref().map(|container| container.id.clone());
        summary::Process { pid: it.pid, name: it.name.clone(), cpu_ns: Nanos(0), container }
    };
    let mut rows: Vec<_> = catalog.processes().map(|(_, known)| row(&known.latest)).collect();
    for (thread, spent) in totals.threads.each() {
        rows[catalog.process_of(thread).0].cpu_ns += spent.sampled;
    }
    rows.sort_by(|a, b| (b.cpu_ns, &a.name, a.pid).cmp(&(a.cpu_ns, &b.name, b.pid)));
    rows
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::{Event, Process};
    use fjbpf_model::testing::events;
    use fjbpf_model::units::Nanos;

    use crate::profile::testing::profile;
    use crate::profile::{Measure, Profile};

    #[test]
    fn recursion_counts_once_in_a_methods_total() {
        let summary = profile(&[("M.main M.fib M.fib M.fib", 3), ("M.main M.fib M.add", 2), ("M.main", 1)])
            .summary(Measure::Cpu);
        let rows: Vec<_> =
            summary.methods.iter().map(|it| (&*it.name, it.cost.amounts().map(Nanos))).collect();
        let ms = Nanos::millis;
        assert_eq!(rows, [("M.fib", [ms(3), ms(5)]), ("M.add", [ms(2), ms(2)]), ("M.main", [ms(1), ms(6)])]);
    }

    #[test]
    fn without_ebpf_a_type_that_only_stacks_or_only_counts_name_has_the_rest_missing() {
        for (without_ebpf, zero) in [(false, Some(0)), (true, None)] {
            let mut profile = Profile::default();
            for mut event in events(&[("*Other.compute", 5)]) {
                if let Event::Begin(begin) = &mut event {
                    begin.session.without_ebpf = without_ebpf;
                }
                profile.apply(event);
            }
            let [sampled, counted] = &profile.summary(Measure::Cpu).tasks[..] else { panic!() };
            assert_eq!((sampled.count, counted.count, counted.mean_ns), (zero, Some(30), None));
        }
    }

    #[test]
    fn a_type_that_ran_only_before_the_hooks_has_its_count_missing() {
        let mut events = events(&[("c.ForkJoinTask.doExec *Early.compute", 5)]);
        let Event::Process(hooked) = events[1].clone() else { panic!("the process comes second") };
        events[1] = Event::Process(Process { hooked: false, ..hooked.clone() });
        let mut profile = Profile::default();
        for event in events.into_iter().chain([Event::Process(hooked)]) {
            profile.apply(event);
        }
        let early = &profile.summary(Measure::Cpu).tasks[0];
        assert_eq!((&*early.name, early.count, early.uncounted_cpu), ("Early", None, Nanos::millis(5)));
    }

    #[test]
    fn a_tasks_mean_is_its_own_time_over_executions_and_unforks() {
        let summary =
            profile(&[("*Tile.compute", 80), ("*Tile.compute c.ForkJoinTask.fork", 5)]).summary(Measure::Cpu);
        assert_eq!(
            (summary.tasks[0].cpu_ns, summary.tasks[0].mean_ns),
            (Nanos::millis(80), Some(Nanos::millis(2)))
        );
        let pool = &summary.pools[0];
        assert_eq!((pool.overhead_ns, pool.steals, pool.submissions), (Nanos::millis(5), Some(3), Some(1)));
    }
}
