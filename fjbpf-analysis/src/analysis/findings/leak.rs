//! Finds memory that keeps growing, and says when it will run out.

use fjbpf_model::event::collects_young_only;
use fjbpf_model::text::{bytes, duration};
use fjbpf_model::units::Nanos;

use super::case::Case;
use super::growth::{self, Growth};
use super::words::{at, at_call};
use super::{Draft, Kind};
use crate::profile::summary::{Memory, Series};

/// Growth counts from this many bytes, if they are also this share of the level, or this share of the limit.
const LEAST: (f64, f64, f64) = (6e6, 0.1, 0.02);
/// From this share of its limit on, a level cannot grow freely.
const FULL: f64 = 0.85;
/// A JVM is still meeting new code, and building up what that needs, if its compilers keep this many CPUs busy; or, as it may be
/// short of CPUs, this many and this share of all that it gets.
const WARMING: (f64, f64, f64) = (0.25, 0.05, 0.2);
/// A level is too low for its history from this factor on.
const MORE_THAN_THERE_IS: f64 = 1.25;
/// The resident part of a large heap is estimated, and may be off by this share of what is committed.
const HEAP_ERROR: f64 = 1.0 / 256.0;
/// A place is named if it holds this share of the growth.
const EXPLAINS: f64 = 0.2;

/// A level that grows, with the most that it can reach.
struct Leak {
    growth: Growth,
    level: u64,
    limit: Option<(u64, &'static str)>,
}

pub fn find(case: &Case) -> Vec<Draft> {
    let cpu = &case.jvm.cpu;
    let (compiling, working) = (
        case.mean(cpu.jit_ns),
        case.mean(cpu.application_ns + cpu.gc_ns + cpu.kernel_ns.unwrap_or_default()),
    );
    let is_warming =
        compiling >= WARMING.0 || compiling >= WARMING.1 && compiling >= WARMING.2 * (compiling + working);
    let Some(memory) = case.jvm.memory.as_ref().filter(|_| !is_warming) else {
        return Vec::new();
    };
    [of_heap, of_native_memory, of_direct_buffers, of_metaspace, of_stacks]
        .iter()
        .filter_map(|rule| rule(case, memory))
        .collect()
}

impl Leak {
    fn of(case: &Case, series: &Series, limit: Option<(u64, &'static str)>) -> Option<Self> {
        Self::judged_by(growth::steady, case, series, limit)
    }

    fn judged_by(
        judge: fn(&[Option<u64>], Nanos) -> Option<Growth>,
        case: &Case,
        series: &Series,
        limit: Option<(u64, &'static str)>,
    ) -> Option<Self> {
        let level = series.iter().rev().find_map(|it| *it)?;
        let is_full = |level: &Option<u64>| {
            level.zip(limit).is_some_and(|(level, (limit, _))| level as f64 >= FULL * limit as f64)
        };
        // A level that has hit its limit is judged by its way there.
        let is_pinned = is_full(&Some(level));
        let end = series
            .iter()
            .rposition(|it| it.is_some() && !is_full(it))
            .filter(|_| is_pinned)
            .map_or(series.len(), |it| it + 1);
        let growth = judge(&series[..end], case.summary.step_ns)?;
        let grown = growth.rate * growth.time.seconds();
        let matters = grown >= LEAST.1 * level as f64
            || limit.is_some_and(|(limit, _)| grown >= LEAST.2 * limit as f64);
        let lasts = is_pinned || growth.time >= case.life.scaled(0.5);
        (grown >= LEAST.0 && matters && lasts).then_some(Self { growth, level, limit })
    }

    /// Of a part outside the heap, which may have a limit of its own. The nearer limit counts.
    fn outside_heap(
        case: &Case,
        memory: &Memory,
        series: &Series,
        own_limit: Option<(u64, &'static str)>,
    ) -> Option<Self> {
        let level = series.iter().rev().find_map(|it| *it)?;
        let whose = if memory.limit_bytes.is_some() { "the cgroup's limit" } else { "the machine's memory" };
        let in_all = memory
            .limits
            .resident
            .map(|most| (level.saturating_add(most.saturating_sub(memory.resident_bytes)), whose));
        Self::of(case, series, in_all.into_iter().chain(own_limit).min())
    }

    fn is_explained_by(&self, held: u64) -> bool {
        held as f64 >= EXPLAINS * self.growth.rate * self.growth.time.seconds()
    }

    fn draft(&self, subject: &str, what: &str, place: Option<String>, more: &str, advice: &str) -> Draft {
        let Growth { from, to, time, rate } = self.growth;
        let outlook = match self.limit {
            Some((limit, name)) if self.level as f64 >= FULL * limit as f64 => {
                format!(" It is now at {}, close to {name}.", bytes(self.level))
            }
            Some((limit, name)) => format!(
                " At that rate it reaches {name} in about {}, at {}.",
                roughly(Nanos::millis(1000).scaled((limit - self.level) as f64 / rate)),
                bytes(limit),
            ),
            None => String::new(),
        };
        Draft {
            kind: Kind::Leak,
            subject: subject.into(),
            place,
            evidence: format!(
                "{what} grew steadily from {} to {} in {}, by {} a second.{outlook}{more}",
                bytes(from),
                bytes(to),
                duration(time),
                bytes(rate as u64)
            ),
            advice: advice.into(),
            weight: self.limit.map_or(0.0, |(limit, _)| self.level as f64 / limit.max(1) as f64),
            crews: Vec::new(),
        }
    }
}

fn roughly(time: Nanos) -> String {
    let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0)];
    let (unit, length) =
        units.into_iter().find(|(_, length)| time.seconds() >= 2.0 * length).unwrap_or(units[3]);
    format!("{:.0} {unit}", (time.seconds() / length).max(2.0))
}

/// Whether old garbage has gone late in the run, so that it cannot be what has grown.
fn has_judged_old_objects(case: &Case, memory: &Memory) -> bool {
    // G1's marking frees little. What it finds goes in later collections, so it takes a second cycle to be sure of the first.
    let pauses_of_marking = |(part, in_two_cycles): (&str, u64)| {
        let pauses = case.jvm.pauses.iter().flatten().filter(|it| it.name.contains(part));
        pauses.map(|it| it.count).fold(0, u64::saturating_add) >= in_two_cycles
    };
    let frees_old = |collector: &str| !collects_young_only(collector) && collector != "G1 Concurrent GC";
    let (late, mut collections) = (case.summary.duration_ns.scaled(0.5), memory.collections.iter());
    [("Remark", 2), ("G1Concurrent", 4), ("CGC_", 4)].into_iter().any(pauses_of_marking)
        || collections.any(|it| it.end_ns >= late && it.collector.as_deref().is_some_and(frees_old))
}

fn of_heap(case: &Case, memory: &Memory) -> Option<Draft> {
    let limit = memory.heap_limit_bytes.map(|it| (it, "-Xmx"));
    let places =
        case.summary.allocations.iter().flat_map(|all| &all.places).filter(|it| it.pid == case.jvm.pid);
    let largest = places.max_by_key(|it| it.live_bytes);
    // A full cache beside garbage makes the same curve as a leak beside garbage. But only a leak's objects are of every age.
    let ages = largest.and_then(|it| it.mean_age_ns.zip(it.oldest_ns));
    let has_every_age =
        ages.is_some_and(|(mean, oldest)| oldest >= case.life.scaled(0.8) && mean <= oldest.scaled(0.6));
    let series = &memory.timeline.heap_after_gc_bytes;
    let beside_garbage =
        || Leak::judged_by(growth::steady_beside_garbage, case, series, limit).filter(|_| has_every_age);
    let after_gc =
        Leak::of(case, series, limit).or_else(beside_garbage).map(|it| (it, "The heap after collections"));
    // That level also has what was allocated during a concurrent collection, and older garbage that may go at any time.
    let (leak, what) = after_gc.or_else(|| {
        let leak = Leak::of(case, &memory.timeline.live_bytes, limit)?;
        let level = memory.heap_after_gc_bytes?.min(limit?.0);
        Some((Leak { level, ..leak }, "What stays alive of new objects"))
    })?;
    let has_judged_old = has_judged_old_objects(case, memory);
    // Garbage that has been promoted grows just so. It is being collected if the heap has been fuller, or if this rate would have
    // made more than there is.
    let fullest = memory.timeline.heap_after_gc_bytes.iter().flatten().max().map_or(0.0, |it| *it as f64);
    let most_expected = fullest.max(leak.growth.rate * memory.age.seconds());
    if !has_judged_old && most_expected > MORE_THAN_THERE_IS * leak.level as f64 {
        return None;
    }
    let holder = largest.filter(|it| it.live_bytes.is_some_and(|bytes| leak.is_explained_by(bytes)));
    let mut more = holder.map_or_else(String::new, |it| {
        format!(
            " About {} of {} from {} is still alive.",
            bytes(it.live_bytes.unwrap_or(0)),
            it.class,
            at(it.place.as_deref()).trim_start_matches("at ").trim_start_matches("in ")
        )
    });
    let mut advice = String::from(match holder {
        Some(_) => {
            "Find what keeps those objects, such as a map, a queue or a list of listeners, and remove them from it or bound it."
        }
        None => "Record with --live, which names the lines whose objects stay alive.",
    });
    if !has_judged_old {
        more += " No old objects were collected lately, so some may be garbage.";
        advice += " To be sure, run `jcmd PID GC.run` near the end of a recording.";
    }
    Some(leak.draft("heap", what, holder.and_then(|it| it.place.clone()), &more, &advice))
}

/// The place that holds the growth, and what it holds in words.
fn native_holder(case: &Case, leak: &Leak) -> Option<(Option<String>, String)> {
    let mut places = case.summary.native_memory.iter().flatten();
    let holder =
        places.find(|it| it.pid == case.jvm.pid).filter(|it| leak.is_explained_by(it.unfreed_bytes))?;
    let whence = match &holder.place {
        Some(place) => at_call(Some(place), Some(&holder.call)),
        None => format!("in {}", holder.call),
    };
    Some((
        holder.place.clone(),
        format!(" About {} is not freed of what was allocated {whence}.", bytes(holder.unfreed_bytes)),
    ))
}

fn of_native_memory(case: &Case, memory: &Memory) -> Option<Draft> {
    let leak = Leak::outside_heap(case, memory, &memory.timeline.parts.other_bytes, None)?;
    // The collector's own tables grow with the heap, and a large heap's resident size is an estimate.
    let heap = || memory.timeline.parts.heap_bytes.iter().flatten();
    let committed = case
        .jvm
        .timeline
        .iter()
        .flat_map(|it| &it.heap_committed_bytes)
        .flatten()
        .max()
        .copied()
        .or(memory.heap_limit_bytes);
    let doubtful = 0.15 * (heap().max()? - heap().min()?) as f64 + HEAP_ERROR * committed.unwrap_or(0) as f64;
    if leak.growth.rate * leak.growth.time.seconds() < doubtful {
        return None;
    }
    let holder = native_holder(case, &leak);
    let advice = match (&holder, &case.summary.native_memory) {
        (Some(_), _) => {
            "Free that memory, or close what owns it, such as an Inflater or a stream, on every path."
        }
        (None, None) => "Record with --native-memory, which names the lines whose blocks are not freed.",
        (None, Some(_)) => {
            "No unfreed blocks explain that, so the allocator may be keeping what is freed. Try MALLOC_ARENA_MAX=2, or jemalloc."
        }
    };
    let (place, more) = holder.unwrap_or_default();
    Some(leak.draft("native memory", "Native memory outside the JVM's own parts", place, &more, advice))
}

fn of_direct_buffers(case: &Case, memory: &Memory) -> Option<Draft> {
    let limit = memory.limits.direct_buffers.map(|it| (it, "-XX:MaxDirectMemorySize"));
    // Only a collection frees one.
    let leak = Leak::outside_heap(case, memory, &memory.timeline.parts.direct_buffer_bytes, limit)
        .filter(|_| case.jvm.gc_count >= Some(3))?;
    let holder = native_holder(case, &leak);
    let advice = match holder {
        Some(_) => "Release those buffers, or keep no reference to them.",
        None => "Record with --native-memory, which names the lines that make them.",
    };
    let (place, more) = holder.unwrap_or_default();
    Some(leak.draft("direct buffers", "The memory of direct buffers", place, &more, advice))
}

fn of_metaspace(case: &Case, memory: &Memory) -> Option<Draft> {
    let limit = memory.limits.metaspace.map(|it| (it, "-XX:MaxMetaspaceSize"));
    let leak = Leak::outside_heap(case, memory, &memory.timeline.parts.metaspace_bytes, limit)?;
    let advice = "Classes are being loaded and never unloaded. Reuse the class loaders, proxies or contexts that make them, or let go of \
        the old ones.";
    let maker = case.evidence.defining_classes.first();
    let more = maker.map_or_else(String::new, |it| {
        format!(" Most are made {}.", at_call(it.place.as_deref(), it.detail.as_deref()))
    });
    Some(leak.draft("Metaspace", "Metaspace", maker.and_then(|it| it.place.clone()), &more, advice))
}

fn of_stacks(case: &Case, memory: &Memory) -> Option<Draft> {
    let leak = Leak::outside_heap(case, memory, &memory.timeline.parts.stack_bytes, None)?;
    let advice = "Threads are being started and never end. Use one pool, and shut down any that is made for a single job.";
    Some(Draft {
        kind: Kind::LeakedStacks,
        ..leak.draft("thread stacks", "The memory of threads' stacks", None, "", advice)
    })
}
