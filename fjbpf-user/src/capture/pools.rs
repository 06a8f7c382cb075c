//! A process's pools: their ids and names, from the agent or else from their workers' names.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Pool;

pub const DEFAULT_PREFIX: &str = "ForkJoinPool";
const MAX_POOLS: usize = 4096;

#[derive(Default)]
pub struct Pools {
    by_agent_id: FxHashMap<u32, Pool>,
    /// Those known only from their workers' names.
    guessed: FxHashMap<String, u32>,
    count: u32,
}

impl Pools {
    pub fn id_of(&self, agent_id: u32) -> Option<u32> {
        self.by_agent_id.get(&agent_id).map(|pool| pool.id)
    }

    /// A pool may outlive its workers and get new ones, so those with none are forgotten only when there are many.
    pub fn tidy(&mut self, with_workers: impl Iterator<Item = u32>) {
        if self.by_agent_id.len() + self.guessed.len() > MAX_POOLS {
            let kept: FxHashSet<_> = with_workers.collect();
            self.by_agent_id.retain(|_, pool| kept.contains(&pool.id));
            self.guessed.retain(|_, id| kept.contains(id));
        }
    }

    pub fn guess(&mut self, worker: &str) -> Pool {
        let name = pool_name(worker);
        let id = *self.guessed.entry(name.clone()).or_insert_with(|| next(&mut self.count));
        Pool { id, name, parallelism: None }
    }

    pub fn described(&mut self, agent_id: u32, parallelism: u32, worker: &str) -> Pool {
        let pool = self.by_agent_id.entry(agent_id).or_insert_with(|| {
            let name = pool_name(worker);
            Pool {
                id: self.guessed.remove(&name).unwrap_or_else(|| next(&mut self.count)),
                name,
                parallelism: None,
            }
        });
        Pool { parallelism: Some(parallelism), ..pool.clone() }
    }
}

fn next(count: &mut u32) -> u32 {
    *count = count.wrapping_add(1);
    *count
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
    if stem.is_empty() { DEFAULT_PREFIX.into() } else { stem.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_has_one_name_whether_its_workers_names_are_whole_or_cut() {
        for (worker, pool) in [
            ("ForkJoinPool-12-worker-3", "ForkJoinPool-12"),
            ("ForkJoinPool-12", "ForkJoinPool-12"),
            ("ForkJoinPool-1-", "ForkJoinPool-1"),
            ("ForkJoinPool.co", "ForkJoinPool.commonPool"),
            ("render-worker-7", "render"),
            ("7", "ForkJoinPool"),
        ] {
            assert_eq!(pool_name(worker), pool);
        }
    }
}
