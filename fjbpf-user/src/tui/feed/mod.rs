//! Makes the view's figures on threads of their own, so that keys never wait for events to be read.

pub mod live;
pub mod recorded;

use fjbpf_analysis::profile::{Figures, Measure, Query, Term, ThreadSet};
use fjbpf_model::units::{Nanos, Pid, Tid};

/// The choices that take reading the events again. The view makes all others from the figures that it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// From the start of the run.
    pub from: Nanos,
    pub to: Option<Nanos>,
    /// Only this much before the end.
    pub last: Option<Nanos>,
    pub threads: Option<Threads>,
    /// The start and the end of one call. They take the place of all the times above.
    pub call: Option<(Nanos, Nanos)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Threads {
    One(Tid),
    Set(ThreadSet),
}

impl Part {
    fn within(&self, base: &Query) -> Query {
        let (from, to) = self.call.map_or((self.from, self.to), |(from, to)| (from, Some(to)));
        let query = Query { from, to, ..base.clone() };
        match self.threads.clone() {
            None => query,
            Some(Threads::One(tid)) => Query { threads: vec![tid.to_string()], ..query },
            Some(Threads::Set(set)) => Query { thread_set: Some(set), ..query },
        }
    }
}

/// What a chart of the whole run is to show.
#[derive(Clone, Debug, PartialEq)]
pub struct Charted {
    pub measure: Measure,
    pub with_idle: bool,
    pub terms: Vec<Term>,
    pub threads: Option<Threads>,
}

impl Charted {
    pub fn within(&self, base: &Query) -> Query {
        let whole_run = Part { threads: self.threads.clone(), ..Part::default() }.within(base);
        self.terms.iter().cloned().fold(Query { with_idle: self.with_idle, ..whole_run }, Query::and)
    }
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Show(Part),
    Chart(Charted),
    Attach(Vec<Pid>),
    Reset,
    /// What has been kept of the run, up to that moment.
    Save(Nanos),
}

pub enum Reply {
    Figures(Part, Box<Figures>),
    /// The amounts in even steps.
    Chart(Charted, Vec<u64>),
    /// From 0 to 1.
    Progress(f64),
    Message(String),
}
