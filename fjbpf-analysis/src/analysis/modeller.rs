//! Works out each JVM's task graph while it is being recorded, so that no reader of the whole run has to.

use fjbpf_model::event::{Event, TaskGraph};
use fjbpf_model::units::{Birth, Nanos, Pid};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::TOO_LARGE;
use super::model::Model;

/// What the models of all JVMs together may take at worst, in bytes: where a reader could follow the log instead, and where not.
const ROOM: [usize; 2] = [600 << 20, 2 << 30];

pub struct Modeller {
    keeps_log: bool,
    has_given_up: bool,
    /// What is left of it.
    room: usize,
    start: Nanos,
    births: FxHashMap<Pid, Birth>,
    models: IndexMap<(Pid, Birth), Model, FxBuildHasher>,
}

impl Modeller {
    pub fn new(keeps_log: bool) -> Self {
        let (start, births, models) = Default::default();
        Self { keeps_log, has_given_up: false, room: ROOM[usize::from(!keeps_log)], start, births, models }
    }

    /// For a recorder that is short of time or memory. A reader can still follow the log, so without that this does nothing.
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
                    model.graph.room = self.room + model.graph.size();
                    model.apply(log, log.time - self.start);
                    log.is_modelled = true;
                    self.room = model.graph.room.saturating_sub(model.graph.size());
                    if model.graph.fault() == Some(TOO_LARGE) {
                        self.room = model.graph.room;
                        *model = Model::default();
                        model.graph.withhold(TOO_LARGE);
                        self.give_up();
                    }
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

#[cfg(test)]
mod tests {
    use fjbpf_model::event::entry::kind;
    use fjbpf_model::event::{Entry, Process, TaskLog};
    use fjbpf_model::testing::events;
    use fjbpf_model::units::Tid;

    use super::*;

    #[test]
    fn tasks_that_begin_without_end_on_ever_more_threads_take_no_more_than_the_room() {
        let process =
            events(&[]).into_iter().find_map(|it| if let Event::Process(it) = it { Some(it) } else { None });
        let process = Process { logs_tasks: true, ..process.unwrap() };
        let log = |number: u32| {
            let entries = (0..1000).map(|key| Entry { kind: kind::BEGIN, key, ..Entry::default() }).collect();
            let (pid, sequence, threads) = (process.pid, number.into(), vec![(Tid(number), entries)]);
            Event::TaskLog(TaskLog {
                time: Nanos(0),
                pid,
                sequence,
                broken: false,
                threads,
                is_modelled: false,
            })
        };
        for keeps_log in [false, true] {
            let mut modeller = Modeller { room: 1 << 20, ..Modeller::new(keeps_log) };
            for event in [Event::Process(process.clone())].into_iter().chain((0..20).map(log)) {
                drop(modeller.pass(event));
                assert!(modeller.models.values().all(|it| it.graph.size() < 2 << 20));
            }
            let faults = modeller.pass(Event::End).filter_map(|event| match event {
                Event::TaskGraph(graph) => Some(graph.results.err()),
                _ => None,
            });
            assert!(faults.eq((!keeps_log).then(|| Some(TOO_LARGE.into()))));
        }
    }
}
