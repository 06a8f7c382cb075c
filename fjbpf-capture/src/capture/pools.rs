//! Keeps a process's pools, and gives each one id, whether its heap, its agent or only its workers' names tell of it.

use fjbpf_model::event::Pool;
use rustc_hash::{FxHashMap, FxHashSet};

const DEFAULT_PREFIX: &str = "ForkJoinPool";
/// Since JDK 26 the kernel is given a long name's two ends, which do not say which pool it is.
const SHORTENED_PREFIX: &str = "ForkJoi..";
const MAX_POOLS: usize = 4096;

/// What a worker's pool is known by.
#[derive(Clone, Default, PartialEq)]
pub struct PoolKeys {
    pub agent_id: Option<u32>,
    /// See [`fjbpf_hotspot::PoolMember::key`].
    pub in_heap: Option<String>,
}

#[derive(Default)]
pub struct Pools {
    by_agent_id: FxHashMap<u32, u32>,
    by_heap_key: FxHashMap<String, u32>,
    /// The first pool that had each name.
    by_name: FxHashMap<String, u32>,
    names: FxHashMap<u32, String>,
    count: u32,
}

impl Pools {
    pub fn id_of(&self, agent_id: u32) -> Option<u32> {
        self.by_agent_id.get(&agent_id).copied()
    }

    pub fn id_of_key(&self, heap_key: &str) -> Option<u32> {
        self.by_heap_key.get(heap_key).copied()
    }

    /// A pool may outlive its workers and get new ones, so those with none are forgotten only when there are many.
    pub fn tidy(&mut self, with_workers: impl Iterator<Item = u32>) {
        if self.names.len() > MAX_POOLS {
            let kept: FxHashSet<_> = with_workers.collect();
            self.by_agent_id.retain(|_, id| kept.contains(id));
            self.by_heap_key.retain(|_, id| kept.contains(id));
            self.by_name.retain(|_, id| kept.contains(id));
            self.names.retain(|id, _| kept.contains(id));
        }
    }

    /// For a worker of which only the name is known.
    pub fn guess(&mut self, worker: &str) -> Pool {
        self.described(&PoolKeys::default(), None, worker)
    }

    /// A pool that is new to one source is the one that the other knows the worker by, or else the one with its name.
    /// It is neither if the first source knows that one as another pool.
    pub fn described(&mut self, keys: &PoolKeys, parallelism: Option<u32>, worker: &str) -> Pool {
        let (name, PoolKeys { agent_id, in_heap }) = (pool_name(worker), keys);
        let is_new_to_agent =
            |id: &u32| agent_id.is_none() || !self.by_agent_id.values().any(|its| its == id);
        let is_new_to_heap = |id: &u32| in_heap.is_none() || !self.by_heap_key.values().any(|its| its == id);
        let known = agent_id
            .and_then(|agent_id| self.id_of(agent_id))
            .or_else(|| self.id_of_key(in_heap.as_ref()?).filter(is_new_to_agent))
            .or_else(|| self.by_name.get(&name).copied().filter(is_new_to_agent).filter(is_new_to_heap));
        let id = known.unwrap_or_else(|| next(&mut self.count));
        self.by_agent_id.extend(agent_id.map(|agent_id| (agent_id, id)));
        self.by_heap_key.extend(in_heap.clone().map(|key| (key, id)));
        if known.is_none() {
            self.by_name.entry(name.clone()).or_insert(id);
        }
        Pool { id, name: self.names.entry(id).or_insert(name).clone(), parallelism }
    }
}

fn next(count: &mut u32) -> u32 {
    *count = count.wrapping_add(1);
    *count
}

/// Whether the kernel's name for a thread is that of a worker whose pool has the usual thread factory.
pub fn looks_like_worker(comm: &str) -> bool {
    comm.starts_with(DEFAULT_PREFIX) || comm.starts_with(SHORTENED_PREFIX)
}

/// A pool has no name of its own, so it takes what its workers' names share. The kernel cuts those short.
fn pool_name(worker: &str) -> String {
    if worker.starts_with("ForkJoinPool.co") {
        return "ForkJoinPool.commonPool".into();
    }
    let stem = match worker
        .strip_prefix("ForkJoinPool-")
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    {
        Some(rest) => &worker[..worker.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len()],
        None => worker
            .trim_end_matches(|c: char| c.is_ascii_digit() || "-_#. ".contains(c))
            .trim_end_matches("-worker"),
    };
    if stem.is_empty() || worker.starts_with(SHORTENED_PREFIX) { DEFAULT_PREFIX.into() } else { stem.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_pools_of_one_name_keep_an_id_each_whichever_source_tells_first() {
        let keys =
            |agent_id, in_heap: Option<&str>| PoolKeys { agent_id, in_heap: in_heap.map(String::from) };
        for is_heap_first in [true, false] {
            let mut pools = Pools::default();
            let guessed = pools.guess("render-1").id;
            let ids = [(1, "a"), (2, "b")].map(|(agent_id, key)| {
                let first = if is_heap_first { keys(None, Some(key)) } else { keys(Some(agent_id), None) };
                let id = pools.described(&first, Some(2), "render-1").id;
                assert_eq!(pools.described(&keys(Some(agent_id), Some(key)), Some(2), "render-1").id, id);
                assert_eq!([pools.id_of(agent_id), pools.id_of_key(key)], [Some(id); 2]);
                id
            });
            assert!(ids[0] == guessed && ids[1] != guessed);
        }
    }

    #[test]
    fn a_pool_has_one_name_whether_its_workers_names_are_whole_or_cut() {
        for (worker, pool) in [
            ("ForkJoinPool-12-worker-3", "ForkJoinPool-12"),
            ("ForkJoinPool-12", "ForkJoinPool-12"),
            ("ForkJoinPool-1-", "ForkJoinPool-1"),
            ("ForkJoinPool.co", "ForkJoinPool.commonPool"),
            ("render-worker-7", "render"),
            ("ForkJoi..rker-1", "ForkJoinPool"),
            ("7", "ForkJoinPool"),
        ] {
            assert_eq!(pool_name(worker), pool);
        }
    }
}
