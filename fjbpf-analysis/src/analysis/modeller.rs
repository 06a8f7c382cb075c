//! Works out each JVM's task graph for the recorder to store, so that no reader of the whole run has to.

use fjbpf_model::event::{Event, TaskGraph};
use fjbpf_model::units::{Birth, Nanos, Pid};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::TOO_LARGE;
use super::model::Model;

/// What the models of all JVMs together may take at worst, in bytes: where a reader could follow the log instead, and where not.
const ROOM: [usize; 2] = [600 << 20, 2 << 30];

pub struct Modeller {
    has_log: bool,
    /// What is left of it.
    room: usize,
    start: Nanos,
    births: FxHashMap<Pid, Birth>,
    models: IndexMap<(Pid, Birth), Model, FxBuildHasher>,
}

impl Modeller {
    /// `has_log` tells whether the recording keeps the task log too.
    pub fn new(has_log: bool) -> Self {
        let (start, births, models) = Default::default();
        Self { has_log, room: ROOM[usize::from(!has_log)], start, births, models }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Begin(begin) => self.start = begin.session.start,
            Event::Process(process) if process.logs_tasks => {
                self.births.insert(process.pid, process.birth);
                self.models.entry((process.pid, process.birth)).or_default();
            }
            Event::TaskLog(log) => {
                let key = self.births.get(&log.pid).map(|birth| (log.pid, *birth));
                let Some(model) = key.and_then(|key| self.models.get_mut(&key)) else { return };
                let room = self.room + model.graph.size();
                model.graph.room = room;
                model.apply(log, log.time - self.start);
                if model.graph.fault() == Some(TOO_LARGE) {
                    *model = Model::default();
                    model.graph.withhold(TOO_LARGE);
                }
                self.room = room.saturating_sub(model.graph.size());
            }
            _ => {}
        }
    }

    /// A model that outgrew its room has none if a reader can follow the log instead.
    pub fn results(&self) -> impl Iterator<Item = Event> {
        let has_log = self.has_log;
        self.models.iter().filter(move |(_, it)| !has_log || it.graph.fault() != Some(TOO_LARGE)).map(
            move |(&(pid, birth), model)| {
                Event::TaskGraph(TaskGraph { pid, birth, has_log, results: model.results() }.into())
            },
        )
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
            Event::TaskLog(TaskLog { time: Nanos(0), pid, sequence, broken: false, threads })
        };
        for has_log in [false, true] {
            let mut modeller = Modeller { room: 1 << 20, ..Modeller::new(has_log) };
            for event in [Event::Process(process.clone())].into_iter().chain((0..20).map(log)) {
                modeller.apply(&event);
                assert!(modeller.models.values().all(|it| it.graph.size() < 2 << 20));
            }
            let faults = modeller.results().filter_map(|event| match event {
                Event::TaskGraph(graph) => Some(graph.results.err()),
                _ => None,
            });
            assert!(faults.eq((!has_log).then(|| Some(TOO_LARGE.into()))));
        }
    }
}
