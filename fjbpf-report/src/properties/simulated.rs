//! Tests what holds of the figures of any simulated run, under any filter and in any time range.

use std::collections::BTreeMap;

use fastrand::Rng;
use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::{Measure, Query};
use fjbpf_model::units::Nanos;
use serde_json::Value;

use super::simulator::Run;
use crate::report::sections::Section;
use crate::report::table::Cell;

fn for_each_run(check: impl Fn(&Run, &mut Rng)) {
    for seed in 0..200 {
        // It is shown only if the test fails.
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        check(&Run::new(random), random);
    }
}

#[test]
fn property_no_share_is_above_the_cpus_and_no_part_above_its_whole() {
    for_each_run(|run, random| {
        for _ in 0..4 {
            let it = run.read(
                run.query(random),
                *random.choice(&[Measure::Cpu, Measure::OffCpu, Measure::Wall]).unwrap(),
            );
            let (length, jvm) = (it.duration_ns, &it.jvms[0]);
            let capacity = Nanos(length.0 * run.cpus);
            assert!(
                it.cpu() <= capacity
                    && jvm.cpu.application_ns + jvm.cpu.kernel_ns.unwrap_or_default() <= capacity
            );
            for table in Section::all().map(|section| section.table(&it)) {
                let mut cells = table.rows.iter().flat_map(|row| &row.cells);
                assert!(
                    cells.all(|cell| !matches!(cell, Cell::Share(share) if *share > 1.0)),
                    "{}",
                    table.title
                );
            }
            let shares = Section::Tasks.table(&it).rows.into_iter().map(|row| row.cells[0].value().max(0.0));
            assert!(shares.sum::<f64>() < 1.0 + 1e-9);
            let whole: u64 = it.methods.iter().map(|method| method.cost.amounts()[0]).sum();
            assert!(
                it.methods
                    .iter()
                    .map(|method| method.cost.amounts())
                    .all(|[own, total]| own <= total && total <= whole)
            );
            let in_tasks =
                it.blocking.iter().flatten().filter(|wait| wait.task.is_some()).map(|wait| wait.time_ns);
            assert_eq!(in_tasks.sum::<Nanos>(), it.tasks.iter().filter_map(|task| task.blocked_ns).sum());
            assert!(
                it.tasks.iter().all(|task| task.stolen <= task.count && task.uncertain_ns <= task.cpu_ns)
            );
            assert!(
                it.pools
                    .iter()
                    .flat_map(|pool| &pool.workers)
                    .all(|worker| worker.observed_ns <= Some(length))
            );
            for group in it.threads.iter().filter(|group| !group.is_virtual) {
                let waited = group.runnable_ns.unwrap_or_default() + group.blocked_ns.unwrap_or_default();
                assert!(group.count.is_none_or(|count| group.cpu_ns + waited <= Nanos(count * length.0)));
            }
            for wait in it.blocking.iter().flatten().filter(|wait| wait.max_ns.is_some()) {
                assert!([wait.p50_ns, wait.p99_ns, wait.max_ns, Some(wait.time_ns)].is_sorted());
            }
            assert!(it.longest_waits.iter().flatten().all(|wait| wait.start_ns + wait.time_ns <= length));
            // Each row is rounded to a nanosecond.
            let at_locks = it
                .blocking
                .iter()
                .flatten()
                .filter(|wait| wait.wait.kind.can_be_held())
                .map(|wait| wait.time_ns.0);
            let locks = || it.locks.iter().flatten().filter(|lock| lock.kind.can_be_held());
            assert!(at_locks.sum::<u64>().abs_diff(locks().map(|lock| lock.wait_ns.0).sum()) < 10);
            for lock in locks().filter(|lock| lock.holders.is_some()) {
                let parts = lock
                    .holders
                    .iter()
                    .flatten()
                    .map(|it| it.time_ns)
                    .chain(lock.free_ns)
                    .chain(lock.unexplained_ns);
                assert!(parts.sum::<Nanos>().0.abs_diff(lock.wait_ns.0) < 10);
            }
            if let Some(stops) = &jvm.safepoints {
                assert!(stops.max_reaching_ns <= stops.reaching_ns && stops.reaching_ns <= stops.total_ns);
                assert!(jvm.gc_pause_ns <= Some(stops.total_ns) && stops.total_ns <= length);
            }
            assert!(it.findings.iter().flatten().all(|finding| (0.0..=1.0).contains(&finding.weight)));
            let Some(graph) = &jvm.graph else { continue };
            assert!(graph.forked_span_ns <= graph.span_ns && graph.span_ns <= graph.work_ns.min(length));
            assert!(graph.roots.iter().all(|root| root.span_ns <= graph.span_ns.min(root.work_ns)));
            assert!(graph.serial_ns <= it.cpu() && graph.exceptions <= graph.executions);
            for point in graph.speedup.iter().chain(&graph.program_speedup) {
                assert!([1.0, point.low, point.likely, point.high, point.cores.into()].is_sorted());
            }
        }
    });
}

/// Every figure that is a sum over time, by a name of its own.
fn sums(summary: &Summary) -> BTreeMap<String, u64> {
    let lists = [
        ("/tasks", "type", "cpu_ns count stolen blocked_ns failed"),
        ("/methods", "name", "self_ns total_ns"),
        ("/blocking", "stack", "time_ns count"),
        ("/threads", "virtual", "cpu_ns runnable_ns blocked_ns"),
        ("/pools", "name", "steals"),
        ("/pools/0/workers", "name", "on_cpu_ns runnable_ns blocked_ns idle_ns"),
        (
            "/jvms",
            "pid",
            "counted_ns gc_pause_ns safepoints/total_ns safepoints/count graph/work_ns graph/serial_ns",
        ),
    ];
    let (json, mut sums) = (serde_json::to_value(summary).unwrap(), BTreeMap::new());
    for (list, name, keys) in lists {
        for row in json.pointer(list).and_then(Value::as_array).into_iter().flatten() {
            let figure = |key| {
                Some((format!("{list} {} {key}", row[name]), row.pointer(&format!("/{key}"))?.as_u64()?))
            };
            for (name, figure) in keys.split(' ').filter_map(figure) {
                *sums.entry(name).or_default() += figure;
            }
        }
    }
    sums.extend(
        [
            ("length", summary.duration_ns.0),
            ("samples", summary.samples.total),
            ("lost", summary.samples.lost),
        ]
        .map(|(name, it)| (name.into(), it)),
    );
    sums.retain(|_, sum| *sum > 0);
    sums
}

#[test]
fn property_ranges_add_up_to_the_run() {
    for_each_run(|run, random| {
        let mut cuts: Vec<_> = (0..3).map(|_| run.moment(random)).chain([Nanos(0), run.length]).collect();
        cuts.sort();
        cuts.dedup();
        let query = Query { from: Nanos(0), to: None, ..run.query(random) };
        let mut together = BTreeMap::new();
        for range in cuts.windows(2) {
            let part = run.read(Query { from: range[0], to: Some(range[1]), ..query.clone() }, Measure::Cpu);
            for (name, sum) in sums(&part) {
                *together.entry(name).or_default() += sum;
            }
        }
        let mut whole = sums(&run.read(query, Measure::Cpu));
        // The log tells which executions began in a range, and the estimate of those stolen is held to that number.
        for (name, stolen) in whole.extract_if(.., |name, _| run.is_exact && name.ends_with(" stolen")) {
            assert!(together.remove(&name) <= Some(stolen));
        }
        assert_eq!(together, whole);
    });
}

#[test]
fn property_a_filter_leaves_the_figures_of_a_whole_process_whole() {
    for_each_run(|run, random| {
        let query = run.query(random);
        let [filtered, whole] = [query.clone(), Query { from: query.from, to: query.to, ..Query::default() }]
            .map(|query| {
                let json = serde_json::to_value(run.read(query, Measure::Cpu)).unwrap();
                ["/jvms/0/cpu", "/jvms/0/elapsed_ns", "/pools/0/most_workers", "/pools/0/steals"]
                    .map(|key| json.pointer(key).cloned())
            });
        assert_eq!(filtered, whole);
    });
}

#[test]
fn property_what_was_not_measured_is_missing_and_not_zero() {
    for_each_run(|run, random| {
        let it = run.read(run.query(random), Measure::Cpu);
        let (jvm, pool) = (&it.jvms[0], &it.pools[0]);
        for task in &it.tasks {
            assert_eq!(
                [task.count.is_some(), task.blocked_ns.is_some()],
                [run.is_hooked && task.count.is_some(), run.has_ebpf]
            );
            assert!(
                task.mean_ns.is_none_or(|mean| mean > Nanos(0) || task.sizes.is_some())
                    && task.alloc_bytes.is_none()
            );
            assert!(run.is_exact || (task.failed, task.direct, task.p50_ns) == (None, None, None));
        }
        let of_the_kernel = [
            it.blocking.is_some(),
            jvm.gc_pause_ns.is_some(),
            jvm.safepoints.is_some(),
            pool.most_workers.is_some(),
        ];
        assert_eq!(of_the_kernel, [run.has_ebpf; 4]);
        assert!(pool.workers.iter().all(|worker| run.has_ebpf || worker.on_cpu_ns.is_none()));
        assert!(pool.steals.is_some() == run.is_hooked && pool.queues.is_none() && jvm.timeline.is_none());
        assert!(jvm.graph.as_ref().is_none_or(|graph| run.has_ebpf || graph.lock_wait_ns.is_none()));
        assert_eq!(it.cycles_source, Some("estimated"));
    });
}
