//! Gives the rules their view of one JVM.

use fjbpf_model::units::Nanos;

use super::pool_case::PoolCase;
use super::words::{at_call, share};
use crate::profile::WaitKind;
use crate::profile::summary::{
    Blocking, Crew, CrewKind, CrewWait, Evidence, Executor, Jvm, Sleeping, Summary,
};

/// A JVM that wants this share of its CPUs has none to spare.
const FULL: f64 = 0.85;

pub struct Case<'a> {
    pub summary: &'a Summary,
    pub jvm: &'a Jvm,
    pub evidence: &'a Evidence,
    /// For how much of the profile the JVM was alive.
    pub life: Nanos,
}

/// What a crew spends most of its time on.
pub struct Occupation {
    pub time: Nanos,
    pub place: Option<String>,
    /// As `asleep at Db.query:42, in Socket.read`.
    pub words: String,
    /// `None` if it is running there.
    pub wait: Option<WaitKind>,
}

impl<'a> Case<'a> {
    pub fn new(summary: &'a Summary, jvm: &'a Jvm) -> Self {
        Self { summary, jvm, evidence: &jvm.evidence, life: summary.life(jvm.pid) }
    }

    pub fn pools(&'a self) -> impl Iterator<Item = PoolCase<'a>> {
        let pools = self.summary.pools.iter().filter(|pool| pool.pid == self.jvm.pid);
        pools.map(|pool| PoolCase { whole: self, summary: self.summary, jvm: self.jvm, pool })
    }

    pub fn crew(&self, index: usize) -> &'a Crew {
        &self.evidence.crews[index]
    }

    pub fn crews(&self) -> impl Iterator<Item = (usize, &'a Crew)> + use<'a> {
        self.evidence.crews.iter().enumerate()
    }

    /// The heaviest row of the blocked time that is for this wait.
    pub fn blocking_at(&self, it: &Sleeping) -> Option<&'a Blocking> {
        let mut rows = self.summary.blocking.iter().flatten();
        rows.find(|row| row.pid == self.jvm.pid && row.place == it.place && row.wait == it.wait)
    }

    pub fn executor_of(&self, crew: &Crew) -> Option<&'a Executor> {
        let CrewKind::Executor(class) = &crew.kind else { return None };
        let mut all = self.summary.executors.iter().flatten();
        all.find(|it| it.pid == self.jvm.pid && it.name == crew.name && it.class == *class)
    }

    /// How many tasks a pool or an executor has taken, by its own count.
    pub fn tasks_run(&'a self, crew: &Crew) -> Option<u64> {
        match crew.kind {
            CrewKind::Pool(id) => self.pools().find(|it| it.pool.id == id)?.pool.takes,
            _ => self.executor_of(crew)?.executed,
        }
    }

    /// How many threads spend this much time at once, on average.
    pub fn mean(&self, time: Nanos) -> f64 {
        share(time, self.life)
    }

    /// The CPU time of the program's own threads.
    pub fn cpu(&self) -> Nanos {
        self.jvm.cpu.application_ns + self.jvm.cpu.kernel_ns.unwrap_or_default()
    }

    /// How many more threads could run at once. A thread that waits for a CPU counts as having one, since other processes take some.
    pub fn free_cpus(&self) -> f64 {
        let platform = self.evidence.crews.iter().filter(|crew| crew.kind != CrewKind::Virtual);
        let wanted =
            self.mean(platform.map(|crew| crew.on_cpu + crew.runnable).sum::<Nanos>() + self.jvm.cpu.gc_ns);
        (self.evidence.cpus.unwrap_or(f64::MAX) - wanted).max(0.0)
    }

    /// Whether old garbage has gone in the second half of the run, so that it cannot be what fills the heap.
    pub fn has_collected_old_lately(&self) -> bool {
        self.jvm.memory.as_ref().and_then(|it| it.old_collected_at)
            >= Some(self.summary.duration_ns.scaled(0.5))
    }

    /// More threads, permits or connections would then get no more done.
    pub fn is_short_of_cpus(&self) -> bool {
        self.evidence.cpus.is_some_and(|cpus| self.free_cpus() < (1.0 - FULL) * cpus)
    }

    /// The crews that spend most of their time waiting for this one, which suffer whatever it does.
    pub fn with_dependents(&self, crew: usize) -> Vec<usize> {
        let depends = |other: &Crew| {
            let for_it = other
                .waits
                .iter()
                .filter(|wait| wait.ended_by == Some(crew) && !wait.sleeping.wait.kind.can_be_held());
            share(for_it.map(|wait| wait.time).sum(), other.active()) >= 0.5
        };
        self.crews()
            .filter(|(index, other)| *index == crew || depends(other))
            .map(|(index, _)| index)
            .collect()
    }
}

/// Its heaviest line, running or in one of the waits that `counts`.
pub fn occupation(crew: &Crew, counts: impl Fn(&CrewWait) -> bool) -> Option<Occupation> {
    // A sleep may only pace its thread, so another wait that is nearly as long comes first.
    let rank = |wait: &&CrewWait| {
        wait.time.scaled(if wait.sleeping.wait.kind == WaitKind::Sleep { 0.5 } else { 1.0 })
    };
    let asleep =
        crew.waits.iter().filter(|wait| counts(wait) && !wait.sleeping.wait.runnable).max_by_key(rank).map(
            |wait| Occupation {
                time: wait.time,
                place: wait.sleeping.place.clone(),
                words: format!(
                    "asleep {}",
                    at_call(wait.sleeping.place.as_deref(), wait.sleeping.call.as_deref())
                ),
                wait: Some(wait.sleeping.wait.kind),
            },
        );
    let running = crew.running.iter().find(|spot| spot.place.is_some()).map(|spot| Occupation {
        time: spot.time,
        place: spot.place.clone(),
        words: format!("running {}", at_call(spot.place.as_deref(), None)),
        wait: None,
    });
    asleep.into_iter().chain(running).max_by_key(|it| it.time)
}
