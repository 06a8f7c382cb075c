//! Keeps a weak reference to each sampled object, and tells the profiler which have not been collected.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use fjbpf_common::agent::{MAX_FOLLOWED, Shared};
use jni::Env;
use jni::objects::JObject;
use jni::refs::Weak;

use crate::lock;

/// Between two sweeps: the least time, and how many times as long as the last one took.
const REST: (Duration, u32) = (Duration::from_millis(50), 400);
/// A collection may end in the middle of a pass, so there is another for as long as one finds anything dead.
const MOST_PASSES: usize = 3;

pub struct Followed {
    shared: &'static Shared,
    places: Mutex<Places>,
    /// The sweeper has its own lock, so that no thread that allocates waits for it.
    swept: Mutex<Swept>,
}

struct Object {
    /// In the shared table.
    place: usize,
    number: u32,
    reference: Weak<JObject<'static>>,
}

#[derive(Default)]
struct Places {
    last_number: u32,
    ever_used: usize,
    free: Vec<usize>,
    new: Vec<Object>,
}

#[derive(Default)]
struct Swept {
    objects: Vec<Object>,
    due: Option<Instant>,
}

impl Followed {
    pub fn new(shared: &'static Shared) -> Self {
        Self { shared, places: Mutex::default(), swept: Mutex::default() }
    }

    /// Returns the object's number, or 0 if there is no room for it.
    pub fn add(&self, env: &Env, object: &JObject) -> Result<u32> {
        // A call into the JVM may wait for a pause to end, so none is made under the lock.
        let reference = env.new_weak_ref(object)?;
        let mut places = lock(&self.places);
        let place = places.free.pop().unwrap_or(places.ever_used);
        let Some(number) = places.last_number.checked_add(1).filter(|_| place < MAX_FOLLOWED) else {
            self.shared.header.lost.fetch_add(1, Relaxed);
            return Ok(0);
        };
        (places.last_number, places.ever_used) = (number, places.ever_used.max(place + 1));
        self.shared.followed.objects[place].store(number, SeqCst);
        places.new.push(Object { place, number, reference });
        Ok(number)
    }

    pub fn sweep_if_due(&self, env: &Env) {
        let due = lock(&self.swept).due;
        if due.is_none_or(|due| Instant::now() >= due) {
            self.sweep(env);
        }
    }

    pub fn sweep(&self, env: &Env) {
        let (mut swept, table, start) = (lock(&self.swept), &self.shared.followed, Instant::now());
        table.sweeps.fetch_add(1, SeqCst);
        swept.objects.append(&mut lock(&self.places).new);
        for _ in 0..MOST_PASSES {
            let is_gone = |it: &mut Object| {
                let is_dead = it.reference.is_garbage_collected(env).unwrap_or(false);
                is_dead.then(|| table.youngest_dead.fetch_max(it.number, SeqCst));
                is_dead || table.objects[it.place].load(Relaxed) != it.number
            };
            let gone: Vec<_> = swept.objects.extract_if(.., is_gone).collect();
            if gone.is_empty() {
                break;
            }
            self.release(gone);
        }
        table.sweeps.fetch_add(1, SeqCst);
        swept.due = Some(start + (start.elapsed() * REST.1).clamp(REST.0, 20 * REST.0));
    }

    /// The thread must be attached to the JVM.
    pub fn forget_all(&self) {
        let mut all = std::mem::take(&mut lock(&self.swept).objects);
        all.append(&mut lock(&self.places).new);
        self.release(all);
        self.shared.followed.youngest_dead.store(0, SeqCst);
    }

    fn release(&self, objects: Vec<Object>) {
        for object in &objects {
            self.shared.followed.objects[object.place].store(0, SeqCst);
        }
        lock(&self.places).free.extend(objects.iter().map(|it| it.place));
    }
}
