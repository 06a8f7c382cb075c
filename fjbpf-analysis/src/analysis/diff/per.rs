//! Counts the executions that `diff --per` compares two runs by.

use serde::Serialize;

use crate::profile::Pattern;
use crate::profile::summary::Summary;

#[derive(Serialize)]
pub struct Per {
    pub task: String,
    /// In all of BEFORE, and in all of AFTER.
    pub executions: [f64; 2],
}

impl Per {
    /// The error is the place of a run that has no count of them.
    pub fn new(task: &str, runs: [&Summary; 2]) -> Result<Self, usize> {
        let glob = Pattern::Glob(task.into());
        // Both runs must count in the same way.
        let counts =
            [of_types, of_executors].map(|count| runs.map(|run| count(run, &glob).filter(|it| *it > 0.0)));
        match counts {
            [[Some(before), Some(after)], _] | [_, [Some(before), Some(after)]] => {
                Ok(Self { task: task.into(), executions: [before, after] })
            }
            _ => Err(usize::from(counts.iter().any(|[before, _]| before.is_some()))),
        }
    }
}

/// The agent counts only while its hooks are in, so the rest of a process's time is taken to be like that part.
fn of_types(run: &Summary, glob: &Pattern) -> Option<f64> {
    let tasks = run.tasks.iter().filter(|it| glob.finds(&it.name));
    let in_all = |pid| run.life(pid).0 as f64 / run.counted_time(pid).0.max(1) as f64;
    tasks.map(|it| Some(it.runs()? as f64 * if run.whole_run { 1.0 } else { in_all(it.pid) })).sum()
}

fn of_executors(run: &Summary, glob: &Pattern) -> Option<f64> {
    run.executors.iter().flatten().filter(|it| glob.finds(&it.name)).map(|it| Some(it.executed? as f64)).sum()
}
