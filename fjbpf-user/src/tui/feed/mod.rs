//! Makes the view's figures on threads of their own, so that keys never wait for events to be read.

pub mod live;
pub mod recorded;

use fjbpf_analysis::profile::{Figures, Query};
use fjbpf_model::units::{Nanos, Pid, Tid};

/// The choices that take reading the events again. The view makes all others from the figures that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Part {
    /// From the start of the run.
    pub from: Nanos,
    pub to: Option<Nanos>,
    /// Only this much before the end.
    pub last: Option<Nanos>,
    pub thread: Option<Tid>,
}

impl Part {
    fn within(self, base: &Query) -> Query {
        let threads = self.thread.map_or_else(|| base.threads.clone(), |tid| vec![tid.to_string()]);
        Query { from: self.from, to: self.to, threads, ..base.clone() }
    }
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Show(Part),
    Attach(Vec<Pid>),
    Reset,
    /// What has been kept of the run, up to that moment.
    Save(Nanos),
}

pub enum Reply {
    Figures(Part, Box<Figures>),
    /// From 0 to 1.
    Progress(f64),
    Message(String),
}
