//! Finds memory that keeps growing, and says when it will run out.

mod growth;
mod heap;

use fjbpf_model::text::{bytes, duration};
use fjbpf_model::units::Nanos;

use growth::Growth;
pub use heap::doubt;

use super::case::Case;
use super::words::at_call;
use super::{Draft, Kind};
use crate::profile::summary::{Memory, Series};

/// Growth counts from this many bytes, if they are also this share of the level, or this share of the limit.
const LEAST: (f64, f64, f64) = (6e6, 0.1, 0.02);
/// From this share of its limit on, a level cannot grow freely.
const FULL: f64 = 0.85;
/// A JVM is still meeting new code, and building up what that needs, if its compilers use or wait for this many CPUs.
const WARMING: f64 = 0.25;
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
    let is_warming = case.mean(case.jvm.cpu.jit_ns + case.jvm.cpu.jit_runnable) >= WARMING;
    let Some(memory) = case.jvm.memory.as_ref().filter(|_| !is_warming) else {
        return Vec::new();
    };
    [heap::find, of_native_memory, of_direct_buffers, of_metaspace, of_stacks]
        .iter()
        .filter_map(|rule| rule(case, memory))
        .collect()
}

impl Leak {
    fn of(case: &Case, series: &[Option<u64>], limit: Option<(u64, &'static str)>) -> Option<Self> {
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
        let growth = growth::steady(&series[..end], case.summary.step_ns)?;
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
