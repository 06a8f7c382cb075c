//! Compares two runs' waits, locks, queues and findings. They are matched by method and not by line, since an edit moves lines.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Change, Comparison, Unit, exact, largest_first};
use crate::profile::summary::{Finding, Summary};

/// A queue's time is estimated from readings of its depth, and is right to about this share.
const QUEUE_ERROR: f64 = 0.15;

#[derive(Serialize)]
pub struct FindingChange {
    pub kind: &'static str,
    pub subject: String,
    pub place: Option<String>,
    /// The estimated share of the time at stake, or `None` if that run does not have the finding.
    pub before: Option<f64>,
    pub after: Option<f64>,
}

fn without_line(place: &str) -> &str {
    place.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).map_or(place, |(method, _)| method)
}

fn method<'a>(place: &'a Option<String>, stack: &'a [String]) -> &'a str {
    without_line(place.as_ref().or(stack.last()).map_or("", |it| it))
}

impl Comparison<'_> {
    /// `of` gives each figure with whether it is from samples of virtual threads.
    fn measured_or_sampled(&self, of: impl Fn(&Summary) -> Option<Vec<(String, u64, bool)>>) -> Vec<Change> {
        let rows = |is_sampled: bool| {
            let of = &of;
            move |run: &Summary| {
                let kept = of(run)?.into_iter().filter(|it| it.2 == is_sampled);
                let suffix = if is_sampled { ", on virtual threads" } else { "" };
                Some(kept.map(|(name, time, _)| (name + suffix, time)).collect())
            }
        };
        let mut changes = self.by_name(Unit::Ns, exact, rows(false));
        changes.extend(self.by_name(Unit::Ns, |run| run.blocking_grain, rows(true)));
        largest_first(changes)
    }

    pub(super) fn waits(&self) -> Vec<Change> {
        self.measured_or_sampled(|run| {
            let rows = run.blocking.as_ref()?.iter().filter(|it| run.with_idle || !it.wait.idle).map(|it| {
                let name = format!("{} in {}", it.wait.name(), method(&it.place, &it.stack));
                (name, it.time_ns.0, it.wait.is_virtual)
            });
            Some(rows.collect())
        })
    }

    pub(super) fn locks(&self) -> Vec<Change> {
        self.measured_or_sampled(|run| {
            let held = run.locks.as_ref()?.iter().filter(|lock| lock.kind.can_be_held());
            // A lock's class is known only if a sample has met its waiters, which may be so in one run alone.
            let rows = held.flat_map(|lock| {
                lock.waiters
                    .iter()
                    .map(|it| (method(&it.place, &it.stack).into(), it.time_ns.0, lock.estimated))
            });
            Some(rows.collect())
        })
    }

    pub(super) fn queues(&self) -> Vec<Change> {
        let mut changes = self.by_name(Unit::Ns, exact, |run| {
            let executors = run.executors.as_ref()?.iter();
            Some(executors.filter_map(|it| Some((&it.name, it.queue_wait.total_ns?.0))).collect())
        });
        for it in &mut changes {
            let both = it.before.zip(it.after);
            it.within_noise = both.map(|(a, b)| a.abs_diff(b) as f64 <= QUEUE_ERROR * a.max(b) as f64);
        }
        changes
    }

    /// New ones come first, then those that have gone. `None` unless both runs were searched for findings.
    pub(super) fn findings(&self) -> Option<Vec<FindingChange>> {
        let mut all = BTreeMap::new();
        for (side, run) in self.runs.into_iter().enumerate() {
            for it in run.findings.as_ref()?.iter().rev() {
                let key = (it.kind, it.place.as_deref().map_or(&*it.subject, without_line));
                let (latest, weights) = all.entry(key).or_insert((it, [None; 2]));
                *latest = it;
                weights[side] = Some(it.weight);
            }
        }
        let change = |(it, [before, after]): (&Finding, [_; 2])| FindingChange {
            kind: it.kind,
            subject: it.subject.clone(),
            place: it.place.clone(),
            before,
            after,
        };
        let mut changes: Vec<_> = all.into_values().map(change).collect();
        changes.sort_by_key(|it| (it.before.is_some(), it.after.is_some()));
        Some(changes)
    }
}
