//! Holds the code mappings of the processes that started during the run, kept up from the kernel's records.

use fjbpf_model::units::{Nanos, Pid};
use rustc_hash::FxHashMap;

use crate::kernel::{Change, SideBand};
use crate::process::{Handle, Mapping};

/// How long an exited process's last samples may take to arrive.
const KEPT_AFTER_EXIT: Nanos = Nanos::millis(1000);
/// A chain of wrappers can call `exec` several times between two readings of the samples.
const KEPT_EXECS: usize = 8;

pub struct History {
    side_band: Option<SideBand>,
    processes: FxHashMap<Pid, Known>,
    changes: u64,
}

#[derive(Default)]
struct Known {
    mappings: Vec<Mapping>,
    /// When the process called `exec`, and its version and mappings until then. The oldest first.
    before_execs: Vec<(Nanos, u64, Vec<Mapping>)>,
    version: u64,
    exited: Option<Nanos>,
}

impl Known {
    fn exec(&mut self, time: Nanos) {
        self.before_execs.drain(..self.before_execs.len().saturating_sub(KEPT_EXECS - 1));
        self.before_execs.push((time, self.version, std::mem::take(&mut self.mappings)));
        self.exited = None;
    }

    fn at(&self, time: Nanos) -> (u64, &[Mapping]) {
        let before = self.before_execs.iter().find(|(exec, ..)| time < *exec);
        before.map_or((self.version, &self.mappings), |(_, version, mappings)| (*version, mappings))
    }
}

impl History {
    pub fn new(side_band: Option<SideBand>) -> Self {
        Self { side_band, processes: FxHashMap::default(), changes: 0 }
    }

    pub fn update(&mut self) {
        for (time, pid, change) in self.side_band.as_mut().map(SideBand::drain).unwrap_or_default() {
            self.changes += 1;
            match change {
                Change::Forked { parent } => {
                    let known = self.processes.get(&parent).map(|parent| parent.mappings.clone());
                    match known.or_else(|| Handle::open(parent)?.mappings().ok()) {
                        Some(mappings) => {
                            drop(self.processes.insert(pid, Known { mappings, ..Known::default() }))
                        }
                        None => drop(self.processes.remove(&pid)),
                    }
                }
                Change::Exec => self.processes.entry(pid).or_default().exec(time),
                Change::Mapped(mapping) => self
                    .processes
                    .get_mut(&pid)
                    .into_iter()
                    .for_each(|known| overlay(&mut known.mappings, &mapping)),
                Change::Exited => {
                    if let Some(known) = self.processes.get_mut(&pid) {
                        known.exited = Some(time);
                    }
                }
                Change::Lost => self.processes.clear(),
            }
            if let Some(known) = self.processes.get_mut(&pid) {
                known.version = self.changes;
            }
        }
    }

    /// What the process had mapped at about `time`, and a number that changes when that does.
    pub fn mappings(&self, pid: Pid, time: Nanos) -> Option<(u64, &[Mapping])> {
        self.processes.get(&pid).map(|known| known.at(time))
    }

    pub fn tidy(&mut self, now: Nanos) {
        self.processes.retain(|_, known| known.exited.is_none_or(|exited| now - exited < KEPT_AFTER_EXIT));
    }
}

/// Keeps the list sorted. Of the mappings that the new one covers in part, the rest stays.
fn overlay(mappings: &mut Vec<Mapping>, new: &Mapping) {
    let first = mappings.partition_point(|old| old.range.end <= new.range.start);
    let covered = first..mappings.partition_point(|old| old.range.start < new.range.end).max(first);
    let (head, tail) = (mappings[covered.clone()].first(), mappings[covered.clone()].last());
    let head = head.map(|old| Mapping { range: old.range.start..new.range.start, ..old.clone() });
    let tail = tail.map(|old| {
        let offset = old.offset.wrapping_add(new.range.end.wrapping_sub(old.range.start));
        Mapping { range: new.range.end..old.range.end, offset, ..old.clone() }
    });
    mappings.splice(
        covered,
        [head, Some(new.clone()), tail].into_iter().flatten().filter(|it| !it.range.is_empty()),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_from_before_two_execs_has_the_first_programs_mappings() {
        let mut known = Known::default();
        for inode in 1..=3 {
            known.exec(Nanos(10 * inode));
            known.mappings.push(Mapping {
                range: 0..9,
                offset: 0,
                device: (0, 0),
                inode,
                path: String::new(),
            });
            known.version = inode;
        }
        let found =
            [15, 25, 35].map(|time| known.at(Nanos(time))).map(|(version, it)| (version, it[0].inode));
        assert_eq!(found, [(1, 1), (2, 2), (3, 3)]);
    }

    #[test]
    fn a_new_mapping_splits_the_one_beneath_it() {
        let mapping =
            |range, offset, inode| Mapping { range, offset, device: (0, 0), inode, path: String::new() };
        let mut mappings = vec![mapping(0..10, 100, 1), mapping(20..30, 0, 2)];
        overlay(&mut mappings, &mapping(4..6, 0, 3));
        overlay(&mut mappings, &mapping(20..30, 0, 4));
        assert_eq!(
            mappings,
            [mapping(0..4, 100, 1), mapping(4..6, 0, 3), mapping(6..10, 106, 1), mapping(20..30, 0, 4)]
        );
    }
}
