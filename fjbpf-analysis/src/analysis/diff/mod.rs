//! Works out what changed from one run to another. Serialised, this is `diff --json`.

mod per;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use fjbpf_model::units::Nanos;
pub use per::Per;
use serde::Serialize;
pub use waits::FindingChange;

use crate::profile::Measure;
use crate::profile::summary::{Jvm, Summary};

/// A change of fewer standard deviations than this may be the luck of sampling.
const DEVIATIONS: f64 = 3.0;
/// About what one sample of allocations stands for.
const BYTES_A_SAMPLE: f64 = 512.0 * 1024.0;

#[derive(Serialize)]
pub struct Diff {
    pub schema: u32,
    pub measure: Measure,
    #[serde(skip)]
    pub with_idle: bool,
    /// What AFTER's figures were multiplied by. Whole runs are compared as they are, and others by their rates.
    pub scale: f64,
    pub whole_runs: bool,
    /// If there is one, AFTER is scaled to as many of these executions as BEFORE had.
    pub per: Option<Per>,
    pub totals: Vec<Change>,
    /// All the methods together.
    #[serde(skip)]
    pub together: Change,
    /// By their own cost.
    pub methods: Vec<Change>,
    pub tasks: Vec<Change>,
    pub task_counts: Vec<Change>,
    pub waits: Vec<Change>,
    /// By the methods that wait for them.
    pub locks: Vec<Change>,
    /// The time that tasks spent in each executor's.
    pub queues: Vec<Change>,
    pub findings: Option<Vec<FindingChange>>,
    pub pauses: Vec<Change>,
    pub class_inits: Vec<Change>,
    /// The warnings of the run BEFORE, and those of the run AFTER.
    pub warnings: [Vec<String>; 2],
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ns,
    Bytes,
    Count,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub unit: Unit,
    /// `None` where that run did not measure it.
    pub before: Option<u64>,
    pub after: Option<u64>,
    /// `None` for a figure that is not sampled.
    pub within_noise: Option<bool>,
}

impl Change {
    pub fn rise(&self) -> Option<i128> {
        Some(i128::from(self.after?) - i128::from(self.before?))
    }
}

/// A run's figures of one kind by name, or `None` if it measured none of that kind.
type Figures<Name> = Option<Vec<(Name, u64)>>;

struct Comparison<'a> {
    runs: [&'a Summary; 2],
    scale: f64,
}

impl<'a> Comparison<'a> {
    /// `grain` is what one of a run's samples stands for, if the figure is sampled.
    fn change(
        &self,
        name: &str,
        unit: Unit,
        [before, after]: [Option<u64>; 2],
        grain: fn(&Summary) -> Option<f64>,
    ) -> Change {
        let after = after.map(|after| (after as f64 * self.scale).round() as u64);
        let grains = self.runs.map(grain);
        let within_noise = before.zip(after).filter(|_| grains != [None; 2]).map(|(before, after)| {
            let variance = before as f64 * grains[0].unwrap_or(0.0)
                + after as f64 * self.scale * grains[1].unwrap_or(0.0);
            before.abs_diff(after) as f64 <= DEVIATIONS * variance.sqrt()
        });
        Change { name: name.into(), unit, before, after, within_noise }
    }

    fn total(&self, name: &str, unit: Unit, of: impl Fn(&Summary) -> Option<u64>) -> Change {
        self.change(name, unit, self.runs.map(of), exact)
    }

    /// Equal names merge, whatever their process. The largest changes come first.
    fn by_name<Name: Ord + AsRef<str>>(
        &self,
        unit: Unit,
        grain: fn(&Summary) -> Option<f64>,
        of: impl Fn(&'a Summary) -> Figures<Name>,
    ) -> Vec<Change> {
        let sides = self.runs.map(of);
        let absent = sides.each_ref().map(|side| side.as_ref().map(|_| 0));
        let mut all: BTreeMap<Name, [Option<u64>; 2]> = BTreeMap::new();
        for (side, figures) in sides.into_iter().enumerate() {
            for (name, figure) in figures.into_iter().flatten().filter(|(_, figure)| *figure > 0) {
                let sum = all.entry(name).or_insert(absent)[side].get_or_insert(0);
                *sum = sum.saturating_add(figure);
            }
        }
        largest_first(
            all.into_iter().map(|(name, both)| self.change(name.as_ref(), unit, both, grain)).collect(),
        )
    }

    fn task_counts(&self) -> Vec<Change> {
        let mut changes = self.by_name(Unit::Count, exact, |run| {
            let counts = run.tasks.iter().filter_map(|it| Some((&*it.name, it.count?)));
            run.jvms.iter().any(|jvm| jvm.attached).then(|| counts.collect())
        });
        // A type that ran and was not counted has not fallen to zero.
        let [before, after] = self.runs.map(|run| -> BTreeSet<&str> {
            run.tasks.iter().filter(|it| it.count.is_none()).map(|it| &*it.name).collect()
        });
        for change in &mut changes {
            change.before = change.before.filter(|_| !before.contains(&*change.name));
            change.after = change.after.filter(|_| !after.contains(&*change.name));
        }
        changes
    }
}

fn largest_first(mut changes: Vec<Change>) -> Vec<Change> {
    changes.sort_by_key(|change| std::cmp::Reverse(change.rise().map(i128::abs)));
    changes
}

fn exact(_: &Summary) -> Option<f64> {
    None
}

fn period(summary: &Summary) -> Option<f64> {
    Some(1e9 / f64::from(summary.lowest_frequency?))
}

/// `None` unless some JVM measured it.
fn over_jvms(summary: &Summary, of: fn(&Jvm) -> Option<u64>) -> Option<u64> {
    summary.jvms.iter().filter_map(of).reduce(u64::saturating_add)
}

fn listed<'a, T>(
    summary: &'a Summary,
    of: fn(&Jvm) -> &Option<Vec<T>>,
    figure: fn(&T) -> (&str, u64),
) -> Figures<&'a str>
where
    T: 'a,
{
    let mut lists = summary.jvms.iter().filter_map(|jvm| of(jvm).as_ref()).peekable();
    lists.peek().is_some().then(|| lists.flatten().map(figure).collect())
}

pub fn diff(before: &Summary, after: &Summary, per: Option<Per>) -> Diff {
    let whole_runs = before.whole_run && after.whole_run;
    let by_time =
        if whole_runs { 1.0 } else { before.duration_ns.0 as f64 / after.duration_ns.0.max(1) as f64 };
    let scale = per.as_ref().map_or(by_time, |per| per.executions[0] / per.executions[1]);
    let it = Comparison { runs: [before, after], scale };
    // What the agent measures covers only the time in which its hooks were in.
    let [counted_before, counted_after] = it.runs.map(|run| {
        let attached = run.jvms.iter().filter(|jvm| jvm.attached);
        attached.map(|jvm| run.counted_time(jvm.pid)).max().unwrap_or(run.duration_ns).0.max(1) as f64
    });
    let by_counted_time = if whole_runs { 1.0 } else { counted_before / counted_after };
    let counted = Comparison { scale: by_counted_time * per.as_ref().map_or(1.0, |_| scale / by_time), ..it };
    let totals = [
        Some(it.change("CPU", Unit::Ns, it.runs.map(|run| Some(run.cpu().0)), period)),
        whole_runs.then(|| it.total("elapsed", Unit::Ns, |run| Some(run.duration_ns.0))),
        Some(it.change(
            "blocked in tasks",
            Unit::Ns,
            it.runs.map(|run| {
                run.tasks.iter().filter_map(|task| Some(task.blocked_ns?.0)).reduce(u64::saturating_add)
            }),
            |run| run.blocking_grain,
        )),
        Some(it.change(
            "pool overhead",
            Unit::Ns,
            it.runs.map(|run| Some(run.pools.iter().map(|pool| pool.overhead_ns).sum::<Nanos>().0)),
            period,
        )),
        Some(counted.total("steals", Unit::Count, |run| {
            run.pools.iter().filter_map(|pool| pool.steals).reduce(u64::saturating_add)
        })),
        Some(
            counted.total("work", Unit::Ns, |run| over_jvms(run, |jvm| Some(jvm.graph.as_ref()?.work_ns.0))),
        ),
        Some(
            counted.total("span", Unit::Ns, |run| {
                over_jvms(run, |jvm| Some(jvm.graph.as_ref()?.forked_span_ns.0))
            }),
        ),
        Some(it.total("collections", Unit::Count, |run| over_jvms(run, |jvm| jvm.gc_count))),
        Some(it.total("GC pauses", Unit::Ns, |run| over_jvms(run, |jvm| Some(jvm.gc_pause_ns?.0)))),
        Some(it.total("GC CPU", Unit::Ns, |run| over_jvms(run, |jvm| Some(jvm.cpu.gc_ns.0)))),
        Some(it.total("JIT CPU", Unit::Ns, |run| over_jvms(run, |jvm| Some(jvm.jit_cpu_ns?.0)))),
        Some(it.total("class initialisers", Unit::Ns, |run| {
            over_jvms(run, |jvm| Some(jvm.class_inits.as_ref()?.iter().map(|it| it.self_ns).sum::<Nanos>().0))
        })),
    ];
    let (unit, grain): (_, fn(&Summary) -> Option<f64>) = match before.measure {
        Measure::Cpu => (Unit::Ns, period),
        Measure::OffCpu => (Unit::Ns, |run| run.blocking_grain),
        Measure::Wall => (Unit::Ns, |run| period(run).into_iter().chain(run.blocking_grain).reduce(f64::max)),
        Measure::Alloc | Measure::Live | Measure::NativeMemory => (Unit::Bytes, |_| Some(BYTES_A_SAMPLE)),
    };
    let are_measured = it.runs.iter().all(|run| run.jvms.iter().any(|jvm| jvm.graph.is_some()));
    Diff {
        schema: 1,
        measure: before.measure,
        with_idle: before.with_idle,
        scale,
        whole_runs,
        per,
        totals: totals
            .into_iter()
            .flatten()
            .filter(|change| change.before.or(change.after).is_some())
            .collect(),
        together: it.change(
            "the total",
            unit,
            it.runs.map(|run| {
                Some(run.methods.iter().map(|it| it.cost.amounts()[0]).fold(0, u64::saturating_add))
            }),
            grain,
        ),
        methods: it.by_name(unit, grain, |run| {
            Some(run.methods.iter().map(|it| (&*it.name, it.cost.amounts()[0])).collect())
        }),
        tasks: it.by_name(Unit::Ns, if are_measured { exact } else { period }, |run| {
            Some(run.tasks.iter().map(|it| (&*it.name, it.cpu_ns.0)).collect())
        }),
        task_counts: counted.task_counts(),
        waits: it.waits(),
        locks: it.locks(),
        queues: it.queues(),
        findings: it.findings(),
        warnings: it.runs.map(|run| run.warnings.clone()),
        pauses: it
            .by_name(Unit::Ns, exact, |run| listed(run, |jvm| &jvm.pauses, |it| (&it.name, it.total_ns.0))),
        class_inits: it.by_name(Unit::Ns, exact, |run| {
            listed(run, |jvm| &jvm.class_inits, |it| (&it.class, it.self_ns.0))
        }),
    }
}

impl Diff {
    /// The first of all the methods together, a task type or a method to rise, beyond noise, by more than this
    /// percentage of all that BEFORE had. Also gives its percentage.
    pub fn regression(&self, percent: f64) -> Option<(&str, f64)> {
        let before = self.together.before.unwrap_or(0).max(1) as f64;
        let wholes: Vec<_> = match self.measure {
            Measure::Cpu => self.totals.iter().take(1).chain(&self.tasks).collect(),
            _ => vec![&self.together],
        };
        let changes = wholes.into_iter().chain(&self.methods).filter(|it| it.within_noise != Some(true));
        let mut rises = changes.filter_map(|it| Some((&*it.name, 100.0 * it.rise()? as f64 / before)));
        rises.find(|(_, rise)| *rise > percent)
    }
}

#[cfg(test)]
mod tests {
    use fjbpf_model::event::{Event, VirtualWait};
    use fjbpf_model::testing::events;
    use fjbpf_model::units::Pid;

    use super::*;
    use crate::profile::summary::{Jvm, Task};
    use crate::profile::testing::profile;

    fn diff(before: &Summary, after: &Summary) -> Diff {
        super::diff(before, after, None)
    }

    #[test]
    fn a_change_that_sampling_could_explain_is_marked_and_fails_nothing() {
        let run = |a, b| profile(&[("M.a", a), ("M.b", b)]).summary(Measure::Cpu);
        let changed = diff(&run(400, 100), &run(430, 300));
        let rows: Vec<_> = changed.methods.iter().map(|it| (&*it.name, it.rise(), it.within_noise)).collect();
        assert_eq!(rows, [("M.b", Some(200_000_000), Some(false)), ("M.a", Some(30_000_000), Some(true))]);
        assert_eq!((changed.regression(10.0), changed.regression(50.0)), (Some(("CPU", 46.0)), None));
        assert_eq!(diff(&run(400, 100), &run(430, 100)).regression(1.0), None);
    }

    #[test]
    fn sampled_waits_of_virtual_threads_have_noise_too() {
        let run = |samples: u64| {
            let mut profile = crate::profile::Profile::default();
            for event in events(&[("M.serve java.lang.VirtualThread.park ![unmounted]", 1)]) {
                let (grain, end) = (Nanos::millis(100), Nanos::millis(1000));
                let time = Nanos(samples * grain.0);
                profile.apply(match event {
                    Event::Sample(it) => Event::VirtualWait(VirtualWait {
                        pid: Pid(40),
                        start: Nanos(0),
                        end,
                        stack: it.context.stack,
                        time,
                        grain,
                    }),
                    other => other,
                });
            }
            profile.summary(Measure::OffCpu)
        };
        assert_eq!(diff(&run(100), &run(120)).regression(5.0), None);
        assert_eq!(diff(&run(100), &run(200)).regression(5.0), Some(("the total", 100.0)));
    }

    #[test]
    fn twice_the_executions_at_the_same_cost_are_no_change_for_each() {
        let run = |samples, count, counted| {
            let mut run = profile(&[("*Tile.compute", samples)]).summary(Measure::Cpu);
            run.tasks[0] = Task { count: Some(count), unforked: Some(0), ..run.tasks[0].clone() };
            run.jvms[0].counted_ns = Some(run.duration_ns.scaled(counted));
            run
        };
        let (before, after) = (run(400, 100, 1.0), run(800, 100, 0.5));
        let each = super::diff(&before, &after, Per::new("T*", [&before, &after]).ok());
        assert_eq!([each.methods[0].rise(), each.task_counts[0].rise()], [Some(0); 2]);
        assert_eq!(diff(&before, &after).methods[0].rise(), Some(400_000_000));
        assert_eq!(Per::new("T*", [&before, &run(400, 0, 1.0)]).err(), Some(1));
    }

    #[test]
    fn parts_of_runs_are_compared_by_their_rates() {
        let run = |samples, millis| Summary {
            duration_ns: Nanos::millis(millis),
            ..profile(&[("M.a", samples)]).summary(Measure::Cpu)
        };
        assert_eq!(diff(&run(100, 1000), &run(300, 3000)).methods[0].rise(), Some(0));
    }

    #[test]
    fn counts_are_compared_over_the_time_that_the_hooks_were_in() {
        let run = |count, counted| Summary {
            duration_ns: Nanos::millis(4000),
            jvms: vec![Jvm { attached: true, counted_ns: Some(Nanos::millis(counted)), ..Jvm::default() }],
            tasks: vec![Task { count, ..Task::default() }],
            ..Summary::default()
        };
        assert_eq!(diff(&run(Some(400), 4000), &run(Some(100), 1000)).task_counts[0].rise(), Some(0));
        assert_eq!(diff(&run(Some(400), 4000), &run(None, 1000)).task_counts[0].after, None);
    }
}
