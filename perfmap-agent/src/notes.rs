//! Tells the profiler which Java threads there are, and which pools they work for.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

use anyhow::Result;
use fjbpf_common::agent::{NOTES, Shared};
use jni::Env;
use jni::objects::JObject;
use jni::refs::Weak;

use crate::{lease, lock};

pub struct Description {
    pub java_id: u64,
    pub vm_thread: u64,
    /// The thread is the calling one.
    pub current: bool,
    pub name: String,
    pub pool: u32,
    pub parallelism: u32,
}

pub struct Notes {
    shared: &'static Shared,
    writing: Mutex<()>,
    pools: Mutex<Pools>,
}

#[derive(Default)]
struct Pools {
    live: Vec<(Weak<JObject<'static>>, u32)>,
    last_id: u32,
}

impl Notes {
    pub fn new(shared: &'static Shared) -> Self {
        Self { shared, writing: Mutex::default(), pools: Mutex::default() }
    }

    /// Numbers pools from 1. Null is 0.
    pub fn pool_id(&self, env: &Env, pool: &JObject) -> Result<u32> {
        if pool.is_null() {
            return Ok(0);
        }
        let mut pools = lock(&self.pools);
        for (known, id) in pools.live.iter().rev() {
            if env.is_same_object(known, pool)? {
                return Ok(*id);
            }
        }
        pools.live.retain(|(known, _)| !known.is_garbage_collected(env).unwrap_or(false));
        pools.last_id += 1;
        let id = pools.last_id;
        pools.live.push((env.new_weak_ref(pool)?, id));
        // The agent's thread has queues to read now.
        lease::ring(&self.shared.header);
        Ok(id)
    }

    pub fn has_pools(&self) -> bool {
        !lock(&self.pools).live.is_empty()
    }

    /// The pools that are still alive, with their ids. If there are too many, the oldest and the newest.
    pub fn pools<'local>(&self, env: &mut Env<'local>, most: usize) -> Result<Vec<(JObject<'local>, u32)>> {
        let mut found = Vec::new();
        let live = &lock(&self.pools).live;
        let (oldest, rest) = live.split_at(live.len().min(most / 2));
        for (known, id) in oldest.iter().chain(rest.iter().rev().take(most / 2)) {
            found.extend(known.upgrade_local(env)?.map(|pool| (pool, *id)));
        }
        Ok(found)
    }

    pub fn write(&self, thread: &Description) {
        let _one_at_a_time = lock(&self.writing);
        let written = &self.shared.header.notes_written;
        let note = &self.shared.notes[written.load(Relaxed) as usize % NOTES];
        note.java_id.store(thread.java_id, Relaxed);
        note.vm_thread.store(thread.vm_thread, Relaxed);
        note.tid
            .store(if thread.current { rustix::thread::gettid().as_raw_pid() as u32 } else { 0 }, Relaxed);
        note.pool.store(thread.pool, Relaxed);
        note.parallelism.store(thread.parallelism, Relaxed);
        note.name.set(&thread.name);
        written.fetch_add(1, Release);
    }
}
