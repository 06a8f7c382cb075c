//! Keeps the submissions that are waiting in one executor, and finds each again by its task.

use std::collections::{BTreeMap, VecDeque};

/// In a queue that keeps its order, a task that is taken is among the first so many. Only threads that race put it off the front.
const NEAR_THE_FRONT: usize = 32;

#[derive(Clone, Copy)]
pub struct Submission {
    /// Its identity hash.
    pub task: u32,
    pub time: u64,
    pub origin: u32,
}

#[derive(Default)]
pub struct Submissions {
    /// In order of time. Most leave from the front, which is far cheaper than a search.
    recent: VecDeque<Submission>,
    /// Once one is not found there, all are moved here: by their tasks and times, with their origins.
    older: BTreeMap<(u32, u64), u32>,
    last_time: u64,
}

impl Submissions {
    pub fn len(&self) -> usize {
        self.recent.len() + self.older.len()
    }

    pub fn add(&mut self, submission: Submission) {
        self.last_time = submission.time.max(self.last_time + 1);
        self.recent.push_back(Submission { time: self.last_time, ..submission });
    }

    /// The earliest of that task's.
    pub fn remove_first(&mut self, task: u32) -> Option<Submission> {
        let earliest = |all: &Self| all.older_of(task).next();
        if earliest(self).is_none()
            && let Some(place) = self.recent.iter().take(NEAR_THE_FRONT).position(|it| it.task == task)
        {
            return self.recent.remove(place);
        }
        let key = earliest(self).or_else(|| earliest(self.sort()));
        self.remove_older(key?)
    }

    /// The latest of that task's.
    pub fn remove_last(&mut self, task: u32) -> Option<Submission> {
        if self.recent.back().is_some_and(|it| it.task == task) {
            return self.recent.pop_back();
        }
        let key = self.sort().older_of(task).next_back();
        self.remove_older(key?)
    }

    pub fn remove_oldest(&mut self) -> Option<Submission> {
        match self.older.keys().copied().min_by_key(|(_, time)| *time) {
            Some(key) => self.remove_older(key),
            None => self.recent.pop_front(),
        }
    }

    fn sort(&mut self) -> &Self {
        self.older.extend(self.recent.drain(..).map(|it| ((it.task, it.time), it.origin)));
        self
    }

    fn older_of(&self, task: u32) -> impl DoubleEndedIterator<Item = (u32, u64)> {
        self.older.range((task, 0)..=(task, u64::MAX)).map(|(key, _)| *key)
    }

    fn remove_older(&mut self, key @ (task, time): (u32, u64)) -> Option<Submission> {
        Some(Submission { task, time, origin: self.older.remove(&key)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_found_as_in_a_plain_list_whatever_the_order() {
        let (mut random, mut kept, mut plain) =
            (fastrand::Rng::with_seed(1), Submissions::default(), Vec::<Submission>::new());
        for step in 1..100_000 {
            let task = if random.bool() { plain.first().map_or(0, |it| it.task) } else { random.u32(..200) };
            let (found, place) = match random.u32(..20) {
                0..10 => {
                    plain.push(Submission { task: random.u32(..200), time: step, origin: step as u32 });
                    kept.add(plain[plain.len() - 1]);
                    continue;
                }
                10..18 => (kept.remove_first(task), plain.iter().position(|it| it.task == task)),
                18 => (kept.remove_last(task), plain.iter().rposition(|it| it.task == task)),
                _ => (kept.remove_oldest(), (!plain.is_empty()).then_some(0)),
            };
            assert_eq!(
                (found.map(|it| it.origin), kept.len()),
                (place.map(|it| plain.remove(it).origin), plain.len())
            );
        }
    }
}
