//! Reads the queues that executors keep their tasks in. The tasks themselves are not read, but for when a timer is due.

use super::executors::TaskCount;
use super::objects::Object;
use super::{Heap, HeapError, Result};

/// The JDK's queues that keep their size in a field, which is an `int` or an `AtomicInteger`.
const SIZES: [(&str, &str); 4] = [
    ("java/util/concurrent/LinkedBlockingQueue", "count"),
    ("java/util/concurrent/LinkedBlockingDeque", "count"),
    ("java/util/concurrent/ArrayBlockingQueue", "count"),
    ("java/util/concurrent/PriorityBlockingQueue", "size"),
];
const TIMERS: &str = "java/util/concurrent/ScheduledThreadPoolExecutor$DelayedWorkQueue";
const TIMER: &str = "java/util/concurrent/ScheduledThreadPoolExecutor$ScheduledFutureTask";
/// Of the timers that are due on one level of their queue, so many stand for the rest.
const TIMERS_A_LEVEL: usize = 32;
const NO_QUEUE: HeapError = HeapError::Torn("a queue");

fn unknown(queue: &Object) -> HeapError {
    HeapError::Unknown(format!("it has a queue of the class {}", crate::dotted(&queue.class.name)))
}

pub(super) fn size_in(queue: &Object, field: &str) -> Result<u64> {
    let size = match queue.class.slot(field)?.kind {
        b'L' => queue.object(field, "java/util/concurrent/atomic/AtomicInteger")?.number("value")?,
        _ => queue.number(field)?,
    };
    size.try_into().map_err(|_| NO_QUEUE)
}

/// How many tasks have gone into one of JCTools's queues, as Netty has them, and how many have come out.
fn indices(queue: &Object) -> Result<[u64; 2]> {
    // Those that grow by linked arrays use the lowest bit as a flag.
    let shift = u32::from(queue.class.has("producerBuffer"));
    // The producer's first: read the other way round, a busy queue would seem deeper than it ever was.
    let (offered, taken) = (queue.number("producerIndex")?, queue.long_afresh("consumerIndex")?);
    Ok([offered, taken].map(|index| index.cast_unsigned() >> shift))
}

impl<'a> Heap<'a> {
    pub(super) fn queue_depth(&'a self, queue: &Object<'a>, nano_time: i64) -> Result<u64> {
        let class = &queue.class;
        if let Some((_, field)) = SIZES.iter().find(|(name, _)| class.is_a(name)) {
            size_in(queue, field)
        } else if class.is_a("java/util/concurrent/SynchronousQueue") {
            Ok(0)
        } else if class.is_a(TIMERS) {
            self.timers_due(queue, nano_time)
        } else if class.has("_indexes") {
            size_in(queue, "_size")
        } else if class.has("producerIndex") {
            indices(queue).map(|[offered, taken]| offered.saturating_sub(taken))
        } else {
            Err(unknown(queue))
        }
    }

    /// For the queues that show it by the place of their head.
    pub(super) fn taken_from(&self, queue: &Object) -> Result<TaskCount> {
        if queue.class.is_a("java/util/concurrent/ArrayBlockingQueue") {
            let (head, ring) = (queue.number("takeIndex")?, queue.any("items")?.ok_or(NO_QUEUE)?);
            return Ok(TaskCount {
                all: head.try_into().map_err(|_| NO_QUEUE)?,
                by_ended: 0,
                wraps_at: Some(ring.len()?),
            });
        } else if !queue.class.has("_indexes") {
            return indices(queue).map(|[_, all]| TaskCount { all, by_ended: 0, wraps_at: None });
        }
        // Jetty keeps the two ends of its ring in one array, each at the end of a half of it.
        let (ends, ring) =
            (queue.any("_indexes")?.ok_or(NO_QUEUE)?, queue.any("_elements")?.ok_or(NO_QUEUE)?);
        let head = ends.int_at((ends.len()? / 2).checked_sub(1).ok_or(NO_QUEUE)?)?;
        Ok(TaskCount {
            all: head.try_into().map_err(|_| NO_QUEUE)?,
            by_ended: 0,
            wraps_at: Some(ring.len()?),
        })
    }

    /// The queue is a binary heap, so the timers that are due are a tree at its top.
    fn timers_due(&'a self, queue: &Object<'a>, nano_time: i64) -> Result<u64> {
        let (timers, size) = (queue.any("queue")?.ok_or(NO_QUEUE)?, size_in(queue, "size")?);
        let is_due = |index: u64| {
            let Some((_, timer)) = timers.references(index..index + 1)?.pop() else { return Ok(false) };
            let timer = self.follow(timer)?.ok_or(NO_QUEUE)?;
            // A subclass of the executor may wrap its timers.
            let time =
                if timer.class.is_a(TIMER) { timer.number("time")? } else { return Err(unknown(queue)) };
            Ok(time.wrapping_sub(nano_time) <= 0)
        };
        let (mut due, mut weight, mut level) = (0.0, 1.0, vec![0]);
        while !level.is_empty() {
            let mut found = Vec::new();
            for index in level.into_iter().filter(|index| *index < size) {
                found.extend(is_due(index)?.then_some(index));
            }
            due += weight * found.len() as f64;
            // The clock's last digits choose where the even steps start.
            let (kept, start) = (found.len().min(TIMERS_A_LEVEL), nano_time.unsigned_abs() as usize);
            weight *= found.len() as f64 / kept.max(1) as f64;
            let parents = (0..kept).map(|step| found[(start + step * found.len() / kept) % found.len()]);
            level = parents.flat_map(|index| [2 * index + 1, 2 * index + 2]).collect();
        }
        Ok((due.round() as u64).min(size))
    }
}
