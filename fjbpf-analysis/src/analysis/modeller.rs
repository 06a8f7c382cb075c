//! Works out each JVM's task graph while it is being recorded, so that no reader of the whole run has to.

use fjbpf_model::event::{Event, TaskGraph};
use fjbpf_model::units::{Birth, Nanos, Pid};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::model::Model;

pub struct Modeller {
    keeps_log: bool,
    has_given_up: bool,
    start: Nanos,
    births: FxHashMap<Pid, Birth>,
    models: IndexMap<(Pid, Birth), Model, FxBuildHasher>,
}

impl Modeller {
    pub fn new(keeps_log: bool) -> Self {
        let (start, births, models) = Default::default();
        Self { keeps_log, has_given_up: false, start, births, models }
    }

    /// For a recorder that cannot keep up. A reader can still follow the log, so without that this does nothing.
    pub fn give_up(&mut self) {
        if self.keeps_log {
            self.has_given_up = true;
            self.models.clear();
        }
    }

    /// Returns what is to be written in the event's place.
    pub fn pass(&mut self, mut event: Event) -> impl Iterator<Item = Event> + use<> {
        let mut graphs = Vec::new();
        match &mut event {
            _ if self.has_given_up => {}
            Event::Begin(begin) => self.start = begin.session.start,
            Event::Process(process) if process.logs_tasks => {
                self.births.insert(process.pid, process.birth);
                self.models.entry((process.pid, process.birth)).or_default();
            }
            Event::TaskLog(log) => {
                if let Some(model) =
                    self.births.get(&log.pid).and_then(|it| self.models.get_mut(&(log.pid, *it)))
                {
                    model.apply(log, log.time - self.start);
                    log.is_modelled = true;
                }
            }
            Event::End => {
                for ((pid, birth), model) in self.models.drain(..) {
                    let graph = TaskGraph { pid, birth, has_log: self.keeps_log, results: model.results() };
                    graphs.push(Event::TaskGraph(graph.into()));
                }
            }
            _ => {}
        }
        graphs.into_iter().chain((self.keeps_log || !matches!(event, Event::TaskLog(_))).then_some(event))
    }
}
