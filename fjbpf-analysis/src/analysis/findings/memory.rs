//! Finds JVMs whose garbage collector takes too much of the time.

use fjbpf_model::text::{bytes, count, duration};
use fjbpf_model::units::Nanos;

use super::{percent, share};
use crate::profile::summary::{Finding, Jvm, Summary};

const LEAST_PAUSED: Nanos = Nanos::millis(100);

pub fn gc_bound(summary: &Summary, jvm: &Jvm) -> Option<Finding> {
    let (paused, marked) = (jvm.gc_pause_ns?, jvm.recompiling.unwrap_or_default());
    let (own_pauses, own_time) = (paused - marked.paused, jvm.elapsed_ns? - (marked.to_ns - marked.from_ns));
    let cost = share(own_pauses, own_time).min(0.99);
    let is_notable = cost >= 0.1 && own_pauses >= LEAST_PAUSED;
    if !is_notable {
        return None;
    }
    let tasks = summary.tasks.iter().filter(|task| task.pid == jvm.pid);
    let most = tasks
        .max_by_key(|task| (task.alloc_bytes, task.waited_for_heap_ns))
        .filter(|it| it.alloc_bytes > Some(0) || it.waited_for_heap_ns > Some(Nanos(0)));
    let who = most.map(|task| match task.alloc_bytes {
        Some(allocated) => format!(" This type allocated the most, about {}.", bytes(allocated)),
        None => " This type's allocations started the most of them; --alloc shows what it allocates.".into(),
    });
    let pauses = jvm.pauses.as_ref()?;
    Some(Finding {
        kind: "gc_bound",
        subject: most.map_or(&pauses.first()?.name, |task| &task.name).clone(),
        evidence: format!(
            "{} GC pauses took {}, {} of the time.{}",
            count(pauses.iter().map(|it| it.count).sum()),
            duration(paused),
            percent(cost),
            who.unwrap_or_default()
        ),
        advice: format!(
            "Allocate less, keep less alive, or enlarge the heap and its young generation. That could make the program up to {:.1} times as fast.",
            1.0 / (1.0 - cost)
        ),
        pid: jvm.pid,
        weight: cost,
    })
}

pub fn gc_imbalance(jvm: &Jvm) -> Option<Finding> {
    let (pause, balance) = jvm
        .pauses
        .iter()
        .flatten()
        .find_map(|it| Some((it, it.balance.as_ref().filter(|it| it.imbalance >= 1.8)?)))?;
    let gain = pause.total_ns.scaled(1.0 - 1.0 / balance.imbalance);
    let cost = share(gain, jvm.elapsed_ns?);
    (cost >= 0.03 && pause.total_ns >= LEAST_PAUSED && pause.count >= 5).then(|| Finding {
        kind: "imbalance",
        subject: pause.name.clone(),
        evidence: format!("In {} pauses that took {}, the busiest GC worker did {:.1} times the mean.", count(pause.count), duration(pause.total_ns), balance.imbalance),
        advice: format!("Shorten the collector's work stride, break up long lists and huge arrays, or use fewer GC threads. Even sharing could save up to {} of pauses.", duration(gain)),
        pid: jvm.pid,
        weight: cost,
    })
}
