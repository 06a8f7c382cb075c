//! Reads a `ForkJoinPool`: its parallelism, its queues, and its own count of the tasks that its workers took.

use super::objects::Object;
use super::{Heap, HeapError, Result, threads};

const QUEUE: &str = "java/util/concurrent/ForkJoinPool$WorkQueue";
/// A pool has at most 32,767 workers, and a submission queue for each.
const MAX_QUEUES: u64 = 1 << 16;

#[derive(Debug)]
pub struct PoolReading {
    pub parallelism: u32,
    pub queues: Vec<Queue>,
    /// As `getStealCount()` gives it.
    pub takes: u64,
    /// The part of those by workers that have ended.
    pub takes_of_ended: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// The queue's place in the pool. Workers' queues have odd ones, and submission queues even ones.
    pub index: u32,
    /// The count of the tasks that have been taken from its old end. It starts anywhere, and wraps.
    pub base: i32,
    pub depth: u32,
}

impl Heap<'_> {
    /// The pool that `worker`, a `JavaThread`, works for. It fails unless that pool has this key.
    pub fn pool(&self, worker: u64, key: &str) -> Result<PoolReading> {
        self.retry(|| {
            let pool = || threads::pool_of(&self.thread_object(worker)?)?.ok_or(HeapError::Torn("a worker"));
            let (pool, again) = (pool()?, pool);
            let (takes_of_ended, mut queues) = (takes_of_ended(&pool)?, Vec::new());
            let mut takes = takes_of_ended;
            if let Some(array) = pool.any("queues|workQueues")? {
                for (index, queue) in array.references(0..array.len()?.min(MAX_QUEUES))? {
                    let queue = self.follow(queue)?.ok_or(HeapError::Torn(QUEUE))?.of_class(QUEUE)?;
                    // The top first: read the other way round, a busy queue would seem deeper than it ever was.
                    let (top, base) = (queue.number("top")? as i32, queue.int_afresh("base")?);
                    queues.push(Queue {
                        index: index as u32,
                        base,
                        depth: top.wrapping_sub(base).max(0).cast_unsigned(),
                    });
                    if index % 2 == 1 {
                        takes = takes.saturating_add((queue.number("nsteals")? as u32).into());
                    }
                }
            }
            // A worker that ends adds its count to the pool's, and might have been counted twice.
            if pool_key(&pool)? != key || self::takes_of_ended(&again()?)? != takes_of_ended {
                return Err(HeapError::Torn("a pool whose workers stay"));
            }
            Ok(PoolReading { parallelism: parallelism(&pool)?, queues, takes, takes_of_ended })
        })
    }
}

/// A pool's address changes, but the prefix that it has for its workers' names does not, and no other has the same.
/// The common pool may have none.
pub(super) fn pool_key(pool: &Object) -> Result<String> {
    Ok(pool.any("workerNamePrefix")?.map(Object::text).transpose()?.unwrap_or_default())
}

/// As `getParallelism()` gives it. Before JDK 19 it is the low half of another field.
pub(super) fn parallelism(pool: &Object) -> Result<u32> {
    Ok((pool.number("parallelism|mode|config")? as u16).max(1).into())
}

fn takes_of_ended(pool: &Object) -> Result<u64> {
    let count = match pool.class.has("stealCounter") {
        true => pool.object("stealCounter", "java/util/concurrent/atomic/AtomicLong")?.number("value")?,
        false => pool.number("stealCount")?,
    };
    Ok(count.cast_unsigned())
}
