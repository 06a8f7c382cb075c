//! Says which part of a run is wanted. The reading flags and the view's keys both come down to a [`Query`].

use fjbpf_common::names::matches_glob;
use fjbpf_model::event::{Executor, Thread};
use fjbpf_model::text::has_pattern;
use fjbpf_model::units::{Birth, Nanos, Pid, Tid};
use rustc_hash::FxHashMap;

use super::attribution::Owner;
use super::sleeps::Site;
use super::stacks::Runtime;
use super::summary::Summary;

/// The default wants everything but the idle waits.
///
/// The terms can also be applied to figures that are already added up. The rest takes reading the events again.
#[derive(Clone, Default)]
pub struct Query {
    /// A stack must meet them all.
    pub terms: Vec<Term>,
    /// Globs for names, or tids.
    pub threads: Vec<String>,
    /// It takes the place of `threads`.
    pub thread_set: Option<ThreadSet>,
    pub last_names: LastNames,
    /// Stacks and tables also have the waits for work or for a connection.
    pub with_idle: bool,
    /// No stack is joined to its submitter's, even if the run has those.
    pub without_origins: bool,
    /// From the start of the run.
    pub from: Nanos,
    pub to: Option<Nanos>,
    /// Task types, each with how many times as fast it is to be imagined. Of several that match a type, the last holds.
    pub what_if: Vec<(Pattern, f64)>,
}

/// The threads that a row of a table stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum ThreadSet {
    /// By its name, with a `*` for every number.
    Group(String),
    Executor(Executor),
}

/// One condition on a stack. Where it has a list, any one in the list will do.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Processes(Vec<Pid>),
    /// On a worker of the pool with this id.
    Pool(u32),
    /// In a pool's own code, and not in a task's.
    PoolCode,
    Tasks(Vec<Pattern>),
    /// On one of the threads of this part of the JVM.
    Runtime(Runtime),
    /// A row of the blocked time: at that site, in that task type or outside any.
    Blocked {
        task: Option<String>,
        site: Site,
    },
    /// With such a frame.
    With(Vec<Pattern>),
    Without(Vec<Pattern>),
}

/// A way to match the name of a frame, a task type or a thread.
#[derive(Clone, Debug, PartialEq)]
pub enum Pattern {
    /// The whole name. Other profilers write Java's packages with slashes, so a slash also stands for a dot.
    Glob(String),
    /// From [`Pattern::search`].
    Search(String),
    Exact(String),
}

/// Where a stack's weight comes from, as far as terms can ask.
pub struct Source<'a> {
    pub pid: Pid,
    pub pool: Option<u32>,
    pub owner: Owner<&'a str>,
    /// For blocked time.
    pub site: Option<&'a Site>,
    pub runtime: Option<Runtime>,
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

fn glob_finds(glob: &str, name: &str) -> bool {
    matches_glob(glob, name) || glob.contains('/') && matches_glob(&glob.replace('/', "."), name)
}

impl Pattern {
    pub fn globs(globs: &[String]) -> Vec<Self> {
        globs.iter().cloned().map(Self::Glob).collect()
    }

    /// Finds a part of a name in any case or, if the text has a `*`, the whole name as a glob.
    pub fn search(text: &str) -> Self {
        Self::Search(text.to_lowercase())
    }

    pub fn text(&self) -> &str {
        let (Self::Glob(text) | Self::Search(text) | Self::Exact(text)) = self;
        text
    }

    pub fn finds(&self, name: &str) -> bool {
        match self {
            Self::Glob(glob) => glob_finds(glob, name),
            Self::Search(glob) if glob.contains('*') => glob_finds(glob, &name.to_lowercase()),
            Self::Search(part) => {
                let name = name.to_lowercase();
                name.contains(part) || name.contains(&part.replace('/', "."))
            }
            Self::Exact(exact) => exact == name,
        }
    }
}

impl Term {
    /// The flag that gives it and its patterns, if it has any.
    pub fn flag(&self) -> Option<(&'static str, &[Pattern])> {
        match self {
            Self::With(patterns) => Some(("--include", patterns)),
            Self::Without(patterns) => Some(("--exclude", patterns)),
            Self::Tasks(patterns) => Some(("--task", patterns)),
            _ => None,
        }
    }

    /// Whether the term takes only some of a process's stacks.
    pub fn splits_processes(&self) -> bool {
        !matches!(self, Self::Processes(_))
    }

    fn keeps_process(&self, pid: Pid) -> bool {
        !matches!(self, Self::Processes(pids) if !pids.contains(&pid))
    }

    fn keeps_pool(&self, pool: Option<u32>) -> bool {
        !matches!(self, Self::Pool(id) if Some(*id) != pool)
    }

    fn keeps_task(&self, name: Option<&str>) -> bool {
        match self {
            Self::Tasks(patterns) => name.is_some_and(|name| patterns.iter().any(|it| it.finds(name))),
            Self::Blocked { task, .. } => task.as_deref() == name,
            _ => true,
        }
    }

    /// Whatever the frames, which are left to a [`super::judge::StackJudge`].
    pub(super) fn keeps(&self, source: &Source) -> bool {
        let is_elsewhere = match self {
            Self::PoolCode => !source.owner.is_pools(),
            Self::Runtime(runtime) => source.runtime != Some(*runtime),
            Self::Blocked { site, .. } => source.site != Some(site),
            _ => false,
        };
        self.keeps_process(source.pid)
            && self.keeps_pool(source.pool)
            && self.keeps_task(source.owner.task())
            && !is_elsewhere
    }

    /// Drops the rows that no stack of theirs can meet it.
    pub(super) fn keep_rows(&self, summary: &mut Summary) {
        summary.processes.retain(|row| self.keeps_process(row.pid));
        summary.jvms.retain(|row| self.keeps_process(row.pid));
        summary.pools.retain(|row| self.keeps_process(row.pid) && self.keeps_pool(Some(row.id)));
        summary.tasks.retain(|row| self.keeps_process(row.pid) && self.keeps_task(Some(&row.name)));
        if let Some(rows) = &mut summary.blocking {
            rows.retain(|row| self.keeps_process(row.pid) && self.keeps_task(row.task.as_deref()));
            if let Self::Blocked { site, .. } = self {
                rows.retain(|row| (&row.place, row.wait) == (&site.place, site.wait));
            }
        }
        if let Some(rows) = &mut summary.longest_waits {
            rows.retain(|row| self.keeps_process(row.pid) && self.keeps_task(row.task.as_deref()));
            if let Self::Blocked { site, .. } = self {
                rows.retain(|row| (&row.place, row.wait) == (&site.place, site.wait));
            }
        }
        if let Some(rows) = &mut summary.locks {
            rows.retain(|row| self.keeps_process(row.pid));
        }
        if let Some(rows) = &mut summary.executors {
            rows.retain(|row| self.keeps_process(row.pid));
        }
        summary.threads.retain(|row| self.keeps_process(row.pid));
        if let Some(allocations) = &mut summary.allocations {
            allocations.retain(|place| self.keeps_process(place.pid));
        }
        summary.native_memory.iter_mut().for_each(|rows| rows.retain(|row| self.keeps_process(row.pid)));
        summary.traced.iter_mut().for_each(|rows| rows.retain(|row| self.keeps_process(row.pid)));
        summary.slow_calls.iter_mut().for_each(|rows| rows.retain(|row| self.keeps_process(row.pid)));
        if let Some(rows) = &mut summary.findings {
            rows.retain(|row| self.keeps_process(row.pid));
        }
    }
}

impl Summary {
    /// One process's rows, without the methods.
    pub fn of_process(&self, pid: Pid) -> Self {
        let mut summary = Self { methods: Vec::new(), ..self.clone() };
        Term::Processes(vec![pid]).keep_rows(&mut summary);
        summary
    }
}

impl Query {
    /// A term with an empty list is a flag that was not given, and is left out.
    pub fn and(mut self, term: Term) -> Self {
        let is_empty = match &term {
            Term::Processes(pids) => pids.is_empty(),
            _ => term.flag().is_some_and(|(_, patterns)| patterns.is_empty()),
        };
        self.terms.extend((!is_empty).then_some(term));
        self
    }

    /// The processes that the query names.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        let lists =
            self.terms.iter().filter_map(|it| if let Term::Processes(pids) = it { Some(pids) } else { None });
        lists.flatten().copied()
    }

    pub fn has_range(&self) -> bool {
        self.from > Nanos(0) || self.to.is_some()
    }

    /// Whether the query takes only some of a process's stacks.
    pub fn splits_processes(&self) -> bool {
        self.picks_threads() || self.terms.iter().any(Term::splits_processes)
    }

    /// Whether the query takes only some of a task type's time. Counts cannot be divided in the same way.
    pub fn splits_tasks(&self) -> bool {
        self.picks_threads() || !self.terms.iter().all(|it| matches!(it, Term::Processes(_) | Term::Tasks(_)))
    }

    pub fn picks_threads(&self) -> bool {
        !self.threads.is_empty() || self.thread_set.is_some()
    }

    pub fn keeps_process(&self, pid: Pid) -> bool {
        self.terms.iter().all(|term| term.keeps_process(pid))
    }

    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        let is_picked = match &self.thread_set {
            Some(ThreadSet::Group(group)) => has_pattern(self.last_names.of(thread), group),
            Some(ThreadSet::Executor(executor)) => thread.executor.as_ref() == Some(executor),
            None => {
                self.threads.is_empty() || self.threads.iter().any(|glob| self.names_thread(glob, thread))
            }
        };
        is_picked && self.keeps_process(thread.pid)
    }

    pub fn names_thread(&self, glob: &str, thread: &Thread) -> bool {
        glob_finds(glob, self.last_names.of(thread)) || glob.parse() == Ok(thread.tid.0)
    }

    pub fn keeps_task(&self, name: Option<&str>) -> bool {
        self.terms.iter().all(|term| term.keeps_task(name))
    }
}
