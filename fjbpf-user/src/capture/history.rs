//! The code mappings of the processes that started during the run, kept up from the kernel's records.

use rustc_hash::FxHashMap;

use crate::kernel::{Change, SideBand};
use crate::process::{Handle, Mapping};
use crate::units::{Nanos, Pid};

/// How long an exited process's last samples may take to arrive.
const KEPT_AFTER_EXIT: Nanos = Nanos::millis(1000);

pub struct History {
    side_band: Option<SideBand>,
    processes: FxHashMap<Pid, Known>,
    changes: u64,
}

#[derive(Default)]
struct Known {
    mappings: Vec<Mapping>,
    /// When the process last called `exec`, and what it had mapped until then.
    before_exec: Option<(Nanos, Vec<Mapping>)>,
    version: u64,
    exited: Option<Nanos>,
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
                Change::Exec => {
                    let known = self.processes.entry(pid).or_default();
                    (known.before_exec, known.exited) =
                        (Some((time, std::mem::take(&mut known.mappings))), None);
                }
                Change::Mapped(mapping) => self
                    .processes
                    .get_mut(&pid)
                    .into_iter()
                    .for_each(|known| overlay(&mut known.mappings, &mapping)),
                Change::Exited => {
                    self.processes.get_mut(&pid).into_iter().for_each(|known| known.exited = Some(time))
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
        let known = self.processes.get(&pid)?;
        Some(match &known.before_exec {
            Some((exec, before)) if time < *exec => (u64::MAX - known.version, before),
            _ => (known.version, &known.mappings),
        })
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
