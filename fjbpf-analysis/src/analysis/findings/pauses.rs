//! Finds JVMs whose threads are stopped for too much of the time.

use fjbpf_model::text::{bytes, count, duration};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::words::{at, at_call, counted, percent, share};
use super::{Draft, Kind};

const LEAST_PAUSED: Nanos = Nanos::millis(100);

pub fn slow_safepoint(case: &Case) -> Option<Draft> {
    let (safepoints, laggard) = (case.jvm.safepoints.as_ref()?, case.evidence.late_for_safepoints.first()?);
    let (reaching, cost) = (safepoints.reaching_ns, case.mean(safepoints.reaching_ns));
    // A thread that is late for want of a CPU has few samples in that time.
    let is_notable = cost >= 0.05
        && safepoints.max_reaching_ns >= Nanos::millis(20)
        && reaching >= LEAST_PAUSED
        && share(laggard.time, reaching) >= 0.3;
    is_notable.then(|| Draft {
        kind: Kind::SlowSafepoint,
        subject: laggard.place.clone().unwrap_or_else(|| case.crew(laggard.crews[0]).name.clone()),
        place: laggard.place.clone(),
        evidence: format!(
            "All other threads stood still for {}, {} of the time and up to {} at once, until {} came to a safepoint. It was running {}.",
            duration(reaching), percent(cost), duration(safepoints.max_reaching_ns), case.crew(laggard.crews[0]).name, at(laggard.place.as_deref()),
        ),
        advice: "Cut that loop or copy into pieces of about a millisecond, each in a call of its own. For a loop, -XX:+UseCountedLoopSafepoints does the same.".into(),
        weight: cost,
        crews: Vec::new(),
    })
}

/// Each safepoint may be quick, but the program or a tool asks for so many that they add up.
pub fn stopped_on_request(case: &Case) -> Option<Draft> {
    let (jvm, safepoints) = (case.jvm, case.jvm.safepoints.as_ref()?);
    // The agent's own hooks are put in by redefining classes.
    let mut operations =
        jvm.vm_operations.iter().flatten().filter(|it| !(jvm.attached && it.name == "RedefineClasses"));
    let worst = operations.next()?;
    let reaching =
        safepoints.reaching_ns.scaled((worst.count as f64 / safepoints.count.max(1) as f64).min(1.0));
    // On a busy machine it takes longer to stop the threads, which is no fault of whoever asks now and then.
    let stopped = worst.total_ns + reaching.min(Nanos::millis(1).scaled(worst.count as f64));
    // Whoever asks for an operation waits until it is over. A call that has waited for much less asks for other ones.
    let caller = case.evidence.stopping.first().filter(|it| it.time >= worst.total_ns.scaled(0.5));
    let cost = case.mean(stopped);
    let asker = caller
        .map(|it| format!(" They are asked for {}.", at_call(it.place.as_deref(), it.detail.as_deref())));
    (cost >= 0.1 && stopped >= LEAST_PAUSED).then(|| Draft {
        kind: Kind::SlowSafepoint,
        subject: worst.name.clone(),
        place: caller.and_then(|it| it.place.clone()),
        evidence: format!(
            "All threads were stopped for {}, {} of the time, in {} of the JVM's operation {}.{}",
            duration(stopped), percent(cost), counted(worst.count, "run"), worst.name, asker.unwrap_or_default(),
        ),
        advice: match caller {
            Some(_) => "Make that call less often. For threads, ask for all that are needed in one call, and without their stacks.",
            None => "Find the tool or agent that asks for that, such as jstack, jcmd or a monitor, and have it ask less often.",
        }
        .into(),
        weight: cost,
        crews: Vec::new(),
    })
}

pub fn explicit_gc(case: &Case) -> Option<Draft> {
    let caller = case.evidence.explicit_gc.first()?;
    // A concurrent collection keeps only its caller waiting.
    let paused = caller.time.min(case.jvm.gc_pause_ns?);
    let cost = case.mean(paused);
    (cost >= 0.05 && paused >= LEAST_PAUSED).then(|| Draft {
        kind: Kind::ExplicitGc,
        subject: caller.place.clone().or(caller.detail.clone()).unwrap_or_default(),
        place: caller.place.clone(),
        evidence: format!(
            "The program asks for a collection {}. Its {} stopped all threads for {}, {} of the time.",
            at_call(caller.place.as_deref(), caller.detail.as_deref()), counted(case.jvm.gc_count.unwrap_or(caller.count).min(caller.count), "call"), duration(paused), percent(cost),
        ),
        advice: if caller.detail.as_ref().is_none_or(|call| call.ends_with(".gc")) {
            "Remove that call of System.gc(). If it is a library's, run with -XX:+ExplicitGCInvokesConcurrent."
        } else {
            "The JDK does so when direct buffers or mapped files run short. Reuse those, or raise -XX:MaxDirectMemorySize."
        }
        .into(),
        weight: cost,
        crews: Vec::new(),
    })
}

pub fn gc_bound(case @ Case { summary, jvm, .. }: &Case) -> Option<Draft> {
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
    Some(Draft {
        kind: Kind::GcBound,
        place: allocator(case),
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
        crews: Vec::new(),
        weight: cost,
    })
}

/// The pauses may be short, while the collector's work beside the program takes more CPU than the program.
pub fn busy_collector(case @ Case { jvm, .. }: &Case) -> Option<Draft> {
    let (phases, own) = (jvm.concurrent.as_ref()?, case.cpu());
    let (running, collector) = (phases.iter().map(|it| it.total_ns).sum(), jvm.cpu.gc_ns);
    // One marking of a large heap can fill a short recording.
    let is_constant = case.mean(running) >= 0.5 && jvm.gc_count? >= 10;
    let (cost, place) = (share(collector, collector + own), allocator(case));
    let who = place.as_ref().map(|it| format!(" Most were set off by allocations at {it}."));
    (is_constant && cost >= 0.5 && case.mean(collector) >= 0.3).then(|| Draft {
        kind: Kind::GcBound,
        subject: place.clone().unwrap_or_else(|| phases[0].name.clone()),
        place,
        evidence: format!(
            "The collector hardly rests: over {} it took {} of CPU time, and the program {}.{}",
            counted(jvm.gc_count.unwrap_or(0), "collection"), duration(collector), duration(own), who.unwrap_or_default(),
        ),
        advice: "Allocate less, and above all fewer large arrays; --alloc shows what is allocated. Or enlarge the heap.".into(),
        weight: cost.min(case.mean(collector) / case.evidence.cpus.unwrap_or(1.0)),
        crews: Vec::new(),
    })
}

/// Under a concurrent collector a full heap need not show in pauses or in CPU time, since the threads that allocate just wait.
pub fn full_heap(case: &Case) -> Option<Draft> {
    let memory = case.jvm.memory.as_ref()?;
    let (series, limit) = (&memory.timeline.heap_after_gc_bytes, memory.heap_limit_bytes?);
    let late: Vec<_> = series[series.len() / 2..].iter().flatten().collect();
    let least = **late.iter().min().filter(|_| late.len() >= 3)?;
    let filled = least as f64 / limit.max(1) as f64;
    let is_told = || gc_bound(case).or_else(|| busy_collector(case)).is_some();
    (filled >= 0.9 && case.has_collected_old_lately() && !is_told()).then(|| Draft {
        kind: Kind::GcBound,
        subject: "heap".into(),
        place: None,
        evidence: format!(
            "The heap is nearly full: in the second half of the run, each collection left {} or more in use, {} of -Xmx.",
            bytes(least),
            percent(filled)
        ),
        advice: "Keep less alive, or enlarge the heap. --live shows what is still being added, and a heap dump what is there.".into(),
        weight: filled,
        crews: Vec::new(),
    })
}

/// The line whose allocations have set off the most collections.
fn allocator(case: &Case) -> Option<String> {
    case.evidence.needing_heap.iter().filter(|it| it.count >= 3).max_by_key(|it| it.count)?.place.clone()
}

pub fn gc_imbalance(Case { jvm, .. }: &Case) -> Option<Draft> {
    let (pause, balance) = jvm
        .pauses
        .iter()
        .flatten()
        .find_map(|it| Some((it, it.balance.as_ref().filter(|it| it.imbalance >= 1.8)?)))?;
    let gain = pause.total_ns.scaled(1.0 - 1.0 / balance.imbalance);
    let cost = share(gain, jvm.elapsed_ns?);
    (cost >= 0.03 && pause.total_ns >= LEAST_PAUSED && pause.count >= 5).then(|| Draft {
        kind: Kind::GcImbalance,
        place: None,
        subject: pause.name.clone(),
        evidence: format!("In {} pauses that took {}, the busiest GC worker did {:.1} times the mean.", count(pause.count), duration(pause.total_ns), balance.imbalance),
        advice: format!("Shorten the collector's work stride, break up long lists and huge arrays, or use fewer GC threads. Even sharing could save up to {} of pauses.", duration(gain)),
        crews: Vec::new(),
        weight: cost,
    })
}
