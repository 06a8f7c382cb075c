//! Names the causes of a JVM's slowness. Each rule is one function, which holds its own thresholds.
//!
//! ```text
//! Summary ─► Case, one for each JVM ─► rules ─► drafts ─► symptoms are folded into their causes ─► Findings, by what is lost
//! ```

mod bound;
mod capacity;
mod case;
mod contention;
mod exceptions;
mod kind;
mod leak;
mod livelock;
mod overhead;
mod pauses;
mod pool_case;
mod queues;
#[cfg(test)]
mod saved;
mod stuck;
mod threads;
mod waiting;
mod words;

use case::Case;
use fjbpf_model::units::Nanos;
pub use kind::Kind;
use pool_case::PoolCase;

use crate::profile::summary::{Finding, Summary};

/// A pool that has had less than this to do says too little.
const LEAST_BUSY: Nanos = Nanos::millis(100);

/// All but the first need the scheduler's events.
const OF_POOLS: [fn(&PoolCase) -> Option<Draft>; 8] = [
    overhead::too_fine,
    overhead::churn,
    capacity::idle_workers,
    capacity::oversubscribed,
    waiting::blocking,
    waiting::compensation,
    waiting::starved_submissions,
    waiting::pinned,
];

/// Those that raise one finding at most.
const OF_JVMS: [fn(&Case) -> Option<Draft>; 15] = [
    livelock::at_end_of_stream,
    pauses::slow_safepoint,
    pauses::stopped_on_request,
    pauses::explicit_gc,
    pauses::gc_bound,
    pauses::busy_collector,
    pauses::full_heap,
    pauses::gc_imbalance,
    contention::of_variable,
    exceptions::exceptions,
    exceptions::failures,
    threads::thread_churn,
    threads::leaked_pools,
    capacity::long_span,
    capacity::stream_on_one_thread,
];

const OF_WAITS: [fn(&Case) -> Vec<Draft>; 7] = [
    stuck::find,
    contention::of_locks,
    queues::for_resources,
    queues::for_executors,
    queues::blocked_event_loops,
    queues::behind_one_thread,
    queues::one_at_a_time,
];

/// A finding, before it has been weighed against the others.
pub struct Draft {
    kind: Kind,
    subject: String,
    place: Option<String>,
    evidence: String,
    advice: String,
    weight: f64,
    /// Those whose time is lost, by their places among the JVM's crews. With none, it is the whole JVM's.
    crews: Vec<usize>,
}

/// Gives a summary its findings, the worst first, and says what bounds each JVM.
pub fn add_to(summary: &mut Summary) {
    let (mut found, mut verdicts) = (Vec::new(), Vec::new());
    for jvm in &summary.jvms {
        let case = Case::new(summary, jvm);
        verdicts.push((bound::describe(&case), leak::doubt(&case)));
        found.extend(fold_symptoms(drafts(&case)).into_iter().map(|it| Finding {
            kind: it.kind.key(),
            subject: it.subject,
            place: it.place,
            evidence: it.evidence,
            advice: it.advice,
            pid: jvm.pid,
            process: summary.process_name(jvm.pid).into(),
            weight: it.weight.clamp(0.0, 1.0),
        }));
    }
    found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    summary.findings = Some(found);
    for (jvm, (bound, doubt)) in summary.jvms.iter_mut().zip(verdicts) {
        jvm.bounded_by = bound;
        jvm.memory.iter_mut().for_each(|it| it.doubtful_growth = doubt);
    }
}

fn drafts(case: &Case) -> Vec<Draft> {
    let of_pools = if case.summary.ebpf { &OF_POOLS[..] } else { &OF_POOLS[..1] };
    let pools = case.pools().filter(|pool| pool.busy() >= LEAST_BUSY);
    let of_pools = pools.flat_map(|pool| of_pools.iter().filter_map(move |rule| rule(&pool)));
    let of_waits = OF_WAITS.iter().filter(|_| case.summary.ebpf).flat_map(|rule| rule(case));
    of_waits
        .chain(OF_JVMS.iter().filter_map(|rule| rule(case)))
        .chain(leak::find(case))
        .chain(of_pools)
        .collect()
}

/// A symptom leaves its name in its cause's evidence, and what it has lost in that one's weight.
fn fold_symptoms(mut drafts: Vec<Draft>) -> Vec<Draft> {
    drafts.sort_by(|a, b| a.kind.cmp(&b.kind).then(b.weight.total_cmp(&a.weight)));
    let mut causes = Vec::<(Draft, Vec<String>)>::new();
    for draft in drafts {
        let is_same = |(it, _): &&mut (Draft, _)| {
            it.kind == draft.kind && it.place.is_some() && it.place == draft.place
        };
        if let Some((same, _)) = causes.iter_mut().find(is_same) {
            if !same.crews.is_empty() {
                same.crews.extend(draft.crews);
            }
            continue;
        }
        let explains = |(cause, _): &&mut (Draft, _)| {
            let have_one_crew = cause.crews.iter().any(|crew| draft.crews.contains(crew));
            cause.kind.explains(draft.kind) && (have_one_crew || cause.crews.is_empty())
        };
        match causes.iter_mut().find(explains) {
            Some((cause, symptoms)) => {
                cause.weight = cause.weight.max(draft.weight);
                if !cause.crews.is_empty() {
                    cause.crews.extend(&draft.crews);
                }
                // A chain of waits has already named its locks.
                if (cause.kind, draft.kind) != (Kind::Stuck, Kind::Contention) {
                    symptoms.push(format!("{} ({})", draft.kind.key(), draft.subject));
                }
            }
            None => causes.push((draft, Vec::new())),
        }
    }
    let finish = |(mut cause, symptoms): (Draft, Vec<String>)| {
        if !symptoms.is_empty() {
            cause.evidence += &format!(" That also explains {}.", fjbpf_model::text::some_of(&symptoms));
        }
        cause
    };
    causes.into_iter().map(finish).collect()
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::{
        Collected, CpuLimit, Event, Footprint, HookedTime, MemoryLimits, Reach, ThreadTimes, Tick,
    };
    use fjbpf_model::testing::events;
    use fjbpf_model::units::{Nanos, Pid, Tid};

    use crate::analysis::Analysis;
    use crate::profile::Measure;

    /// Three more seconds of a run. In the one that is `starved`, the workers mostly wait for a CPU.
    fn is_oversubscribed(starved: u64, recompiling: Option<u64>) -> bool {
        let (mut analysis, pid, second) = (Analysis::default(), Pid(40), Nanos::millis(1000));
        for event in events(&[]) {
            analysis.apply(event);
        }
        for which in 2..5 {
            let (time, none) = (Nanos::millis(1000 * which), Nanos(0));
            let [on_cpu, runnable] =
                if which == starved { [100, 9000] } else { [900, 100] }.map(Nanos::millis);
            let times = ThreadTimes { time, tid: Tid(41), on_cpu, runnable, ..Default::default() };
            let limit = CpuLimit { time, pid, cpus: 1, quota: None, throttled: none, throttled_periods: 0 };
            let recompiling = if recompiling == Some(which) { second } else { none };
            analysis.apply(Event::ThreadTimes(times));
            analysis.apply(Event::CpuLimit(limit));
            analysis.apply(Event::HookedTime(HookedTime { time, pid, counted: second, recompiling }));
        }
        analysis.summary(Measure::Cpu).findings.unwrap().iter().any(|it| it.kind == "oversubscribed")
    }

    /// The findings on a heap of 1,000 MB in a JVM of this age, and any doubt. `levels` gives the MB that are in use and reachable at each
    /// of 20 more seconds.
    fn of_heap(collector: &str, age_s: u64, levels: impl Fn(u64) -> [u64; 2]) -> (Vec<&'static str>, String) {
        let (mut analysis, pid) = (Analysis::default(), Pid(40));
        events(&[]).into_iter().for_each(|event| analysis.apply(event));
        for second in 0..20 {
            let (time, [used, bytes]) =
                (Nanos::millis(2000 + 1000 * second), levels(second).map(|it| it * 1_000_000));
            let (limits, age) = (
                MemoryLimits { heap: Some(1_000_000_000), ..Default::default() },
                Nanos::millis(1000 * age_s),
            );
            let (collector, heap_after) = (Some(collector.into()), Some(used));
            analysis.apply(Event::Footprint(Box::new(Footprint {
                time,
                pid,
                age,
                limits,
                ..Default::default()
            })));
            analysis.apply(Event::Reach(Box::new(Reach {
                time,
                pid,
                bytes,
                keepers: Vec::new(),
                untouched_queue: None,
            })));
            analysis.apply(Event::Collected(Collected { time, pid, collector, cause: None, heap_after }));
            analysis.apply(Event::Tick(Tick { time, samples_lost: 0, events_lost: 0, reasons: None }));
        }
        let summary = analysis.summary(Measure::Cpu);
        let of_heap = summary.findings.iter().flatten().filter(|it| it.subject == "heap");
        let doubt = summary.jvms[0].memory.as_ref().unwrap().doubtful_growth;
        (of_heap.map(|it| it.kind).collect(), doubt.map_or(String::new(), |it| format!("{it:?}")))
    }

    #[test]
    fn a_heap_that_grows_is_a_leak_only_if_that_is_alive_and_can_last() {
        let (young, old, growing) = ("G1 Young Generation", "G1 Old Generation", |second| 50 + 5 * second);
        let leak = (vec!["leak"], String::new());
        assert_eq!(of_heap(young, 30, |second| [growing(second); 2]), leak);
        assert_eq!(of_heap(old, 30, |second| [growing(second), 40]), leak);
        assert_eq!(of_heap(young, 30, |second| [growing(second), 40]), (vec![], "MayBeGarbage".into()));
        assert_eq!(of_heap(young, 3600, |second| [growing(second); 2]), (vec![], "MayBeBrief".into()));
        assert_eq!(of_heap(young, 3600, |second| [500 + growing(second); 2]), leak);
    }

    #[test]
    fn a_heap_that_stays_full_is_a_finding_without_long_pauses() {
        assert_eq!(of_heap("ZGC Cycles", 30, |_| [950; 2]).0, ["gc_bound"]);
        assert_eq!(of_heap("ZGC Cycles", 30, |second| [950 - 200 * (second % 2); 2]).0, [""; 0]);
    }

    #[test]
    fn trouble_while_recompiling_raises_no_finding_and_later_trouble_does() {
        assert!(is_oversubscribed(2, None));
        assert!(!is_oversubscribed(2, Some(2)));
        assert!(is_oversubscribed(3, Some(2)));
    }
}
