//! Which part of a run is read. An empty list lets everything through.

use fjbpf_common::names::matches_glob;
use rustc_hash::FxHashMap;

use crate::event::Thread;
use crate::units::{Birth, Nanos, Pid, Tid};

#[derive(Clone, Default)]
pub struct Filter {
    /// Globs for frames. A stack needs one that is included, and none that is excluded.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub tasks: Vec<String>,
    /// Globs for names, or tids.
    pub threads: Vec<String>,
    pub last_names: LastNames,
    pub pids: Vec<Pid>,
    /// From the start of the run.
    pub from: Nanos,
    pub to: Option<Nanos>,
}

/// Reports show a thread under its last name, so globs go by that one. A new thread still has its creator's.
#[derive(Clone, Default)]
pub struct LastNames(FxHashMap<(Pid, Tid, Birth), String>);

impl LastNames {
    pub fn note(&mut self, thread: Thread) {
        self.0.insert((thread.pid, thread.tid, thread.birth), thread.name);
    }

    fn of<'a>(&'a self, thread: &'a Thread) -> &'a str {
        self.0.get(&(thread.pid, thread.tid, thread.birth)).unwrap_or(&thread.name)
    }
}

/// What the frames of a stack have matched.
#[derive(Clone, Copy, Default)]
pub struct Matched {
    included: bool,
    excluded: bool,
}

fn any_matches(globs: &[String], name: &str) -> bool {
    globs.iter().any(|glob| matches_glob(glob, name))
}

impl Filter {
    /// It takes only some of a task type's time, and counts cannot be divided in the same way.
    pub fn splits_tasks(&self) -> bool {
        !(self.include.is_empty() && self.exclude.is_empty() && self.threads.is_empty())
    }

    pub fn keeps_process(&self, pid: Pid) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }

    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        let is_named = || {
            any_matches(&self.threads, self.last_names.of(thread))
                || self.threads.contains(&thread.tid.to_string())
        };
        self.keeps_process(thread.pid) && (self.threads.is_empty() || is_named())
    }

    pub fn keeps_task(&self, name: Option<&str>) -> bool {
        self.tasks.is_empty() || name.is_some_and(|name| any_matches(&self.tasks, name))
    }

    pub fn with_frame(&self, callers: Matched, name: &str) -> Matched {
        Matched {
            included: callers.included || any_matches(&self.include, name),
            excluded: callers.excluded || any_matches(&self.exclude, name),
        }
    }

    pub fn keeps_stack(&self, matched: Matched) -> bool {
        (self.include.is_empty() || matched.included) && !matched.excluded
    }
}
