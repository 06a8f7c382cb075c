//! Has the pools' queues read at intervals, and passes the readings to the profiler.

use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::Result;
use fjbpf_common::agent::{READINGS, Shared};
use jni::objects::JClass;
use jni::{Env, jni_sig, jni_str};

use crate::notes::Notes;

const MAX_POOLS: usize = 64;

pub fn read(env: &mut Env, class: &JClass, notes: &Notes) -> Result<()> {
    env.with_local_frame(MAX_POOLS + 8, |env| {
        for (pool, id) in notes.pools(env, MAX_POOLS)? {
            let arguments = [(&pool).into(), id.cast_signed().into()];
            env.call_static_method(
                class,
                jni_str!("read"),
                jni_sig!("(Ljava/util/concurrent/ForkJoinPool;I)V"),
                &arguments,
            )?;
        }
        Ok(())
    })
}

/// Only the agent's own thread calls this.
pub fn write(shared: &Shared, [pool, queued, submitted, parallelism]: [u32; 4], waited: u64, covers: u64) {
    let written = &shared.header.readings_written;
    let reading = &shared.readings[written.load(Relaxed) as usize % READINGS];
    reading.pool.store(pool, Relaxed);
    reading.queued.store(queued, Relaxed);
    reading.submitted.store(submitted, Relaxed);
    reading.parallelism.store(parallelism, Relaxed);
    reading.waited.store(waited, Relaxed);
    reading.covers.store(covers, Relaxed);
    written.fetch_add(1, Release);
}
