//! Writes the Java threads' timeline as a Perfetto trace, with an arrow for each steal. It is written as it is read.

mod lane;
mod packets;
mod proto;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Write};

use fjbpf_analysis::profile::summary::Summary;
use fjbpf_analysis::profile::trace::{Slow, Traced};
use fjbpf_analysis::profile::{Measure, Profile, Query, TaskIndex, ThreadIndex, WorkerState};
use fjbpf_model::units::{Nanos, Pid, Tid};
use lane::{Lane, Slice};
use packets::{Argument, Arrow, Packets, Track};

use super::{Follower, notes};
use crate::report::headline;

pub struct Timeline<'a> {
    out: Packets<'a>,
    workers: BTreeMap<(Pid, Tid), Worker>,
    /// The tracks of slow calls, by the platform thread or the virtual one.
    calls: BTreeMap<(Pid, Result<Tid, String>), Track>,
    arrows: u64,
}

struct Worker {
    track: Track,
    /// Each with the slice that may yet go on.
    lanes: Vec<(Lane, Track, Slice)>,
    /// The thread is a pool's worker or helps one, so that only its waits in tasks count as blocked.
    is_in_pool: bool,
    /// Whose sleep the next interval is.
    blocked: Option<TaskIndex>,
}

fn state(worker_state: WorkerState) -> &'static str {
    match worker_state {
        WorkerState::OnCpu => "on CPU",
        WorkerState::Runnable => "runnable",
        WorkerState::Blocked => "blocked",
        WorkerState::Joining => "join",
        WorkerState::Stopped => "GC",
        WorkerState::Idle => "idle",
    }
}

fn aggregated(worker_state: WorkerState) -> String {
    format!("{} (thinned)", state(worker_state))
}

fn key(profile: &Profile, thread: ThreadIndex) -> (Pid, Tid) {
    let thread = profile.thread_and_process(thread).0;
    (thread.pid, thread.tid)
}

fn draw(out: &mut Packets, profile: &Profile, (lane, track, slice): (Lane, Track, Slice)) -> io::Result<()> {
    let (range, task) = ((slice.start, slice.end), slice.task.map(|task| profile.task_type(task)));
    match lane {
        Lane::States => {
            let site = slice.site.map(|site| profile.site(site));
            let texts = [
                ("task", task),
                ("kind", site.map(|it| it.wait.name())),
                ("place", site.and_then(|it| it.place.as_deref())),
            ];
            let arguments: Vec<_> =
                texts.into_iter().filter_map(|(key, text)| Some(Argument::Text(key, text?))).collect();
            out.slice(track, range, state(slice.worker_state), &arguments)
        }
        Lane::Aggregated(worker_state) => {
            out.slice(track, range, &aggregated(worker_state), &[Argument::Number("time_ns", slice.time.0)])
        }
        Lane::Tasks => {
            out.slice(track, range, task.unwrap_or_default(), &[Argument::Number("cpu_ns", slice.time.0)])
        }
    }
}

impl Follower for Timeline<'_> {
    fn take(&mut self, profile: &Profile, traced: Traced) -> io::Result<()> {
        match traced {
            Traced::Stack { measure: Measure::Cpu, end, thread, origin, weight, .. }
                if origin.owner.task().is_some() =>
            {
                let (time, task) = (Nanos(weight.amount), origin.owner.task());
                self.add(
                    profile,
                    thread,
                    Lane::Tasks,
                    Slice {
                        start: end - time,
                        end,
                        worker_state: WorkerState::OnCpu,
                        task,
                        site: None,
                        time,
                    },
                )
            }
            Traced::Stack { measure: Measure::OffCpu, thread, origin, .. } => {
                if let Some(worker) = self.worker(profile, thread) {
                    worker.blocked = origin.owner.task();
                }
                Ok(())
            }
            Traced::Stack { .. } | Traced::Wait(_) | Traced::Operation(_) => Ok(()),
            Traced::StateInterval { thread, worker_state, start, end, time, is_aggregated, site } => {
                let Some(worker) = self.worker(profile, thread) else { return Ok(()) };
                let is_held_up = !worker.is_in_pool && site.is_some_and(|site| !profile.site(site).wait.idle);
                let (worker_state, task) =
                    (if is_held_up { WorkerState::Blocked } else { worker_state }, worker.blocked.take());
                let (lane, task, site) = if is_aggregated {
                    (Lane::Aggregated(worker_state), None, None)
                } else {
                    (Lane::States, task, site)
                };
                self.add(profile, thread, lane, Slice { start, end, worker_state, task, site, time })
            }
            Traced::SlowCall(call) => self.slow_call(profile, &call),
            Traced::Steal { time, thief, victim, cpu, task } => {
                self.steal(profile, time, [victim, thief], cpu, task)
            }
        }
    }
}

impl<'a> Timeline<'a> {
    /// Only a whole reading tells which threads run Java code, and which help a pool, so `summary` is from an earlier one.
    pub fn start(summary: &Summary, query: &Query, out: &'a mut dyn Write) -> io::Result<Self> {
        let (mut out, mut workers) = (Packets::new(out), BTreeMap::new());
        let notes = headline(summary).into_iter().chain(notes::caveats(summary, query));
        for note in notes.chain(notes::aggregated_steals(summary)) {
            let track = out.track(None, "fjbpf")?;
            out.slice(track, (Nanos(0), summary.duration_ns), &note, &[])?;
        }
        for process in &summary.processes {
            let pools = summary.pools.iter().filter(|pool| pool.pid == process.pid);
            let in_pools = pools.flat_map(|pool| &pool.workers).map(|it| (it.tid, &it.name, true));
            let groups = summary.threads.iter().filter(|group| group.pid == process.pid);
            let others = groups.flat_map(|group| &group.members).map(|(tid, name)| (*tid, name, false));
            for (index, (tid, name, is_in_pool)) in in_pools.chain(others).enumerate() {
                if index == 0 {
                    out.process(process.pid, &process.name)?;
                }
                if let Entry::Vacant(place) = workers.entry((process.pid, tid)) {
                    let track = out.thread(process.pid, tid, name)?;
                    place.insert(Worker { track, lanes: Vec::new(), is_in_pool, blocked: None });
                }
            }
        }
        Ok(Self { out, workers, calls: BTreeMap::new(), arrows: 0 })
    }

    fn worker(&mut self, profile: &Profile, thread: ThreadIndex) -> Option<&mut Worker> {
        self.workers.get_mut(&key(profile, thread))
    }

    fn add(&mut self, profile: &Profile, thread: ThreadIndex, lane: Lane, slice: Slice) -> io::Result<()> {
        let Some(worker) = self.workers.get_mut(&key(profile, thread)) else { return Ok(()) };
        if let Some((_, track, open)) = worker.lanes.iter_mut().find(|(its, ..)| *its == lane) {
            return lane
                .add(open, slice)
                .map_or(Ok(()), |done| draw(&mut self.out, profile, (lane, *track, done)));
        }
        let track = match lane {
            Lane::States => worker.track,
            Lane::Aggregated(worker_state) => {
                self.out.track(Some(worker.track), &aggregated(worker_state))?
            }
            Lane::Tasks => self.out.track(Some(worker.track), "tasks (sampled)")?,
        };
        worker.lanes.push((lane, track, slice));
        Ok(())
    }

    fn slow_call(&mut self, profile: &Profile, call: &Slow) -> io::Result<()> {
        let (pid, tid) = key(profile, call.thread);
        let parent =
            self.workers.get(&(pid, tid)).map(|it| it.track).filter(|_| call.virtual_thread.is_none());
        let track = match self.calls.entry((pid, call.virtual_thread.clone().map_or(Ok(tid), Err))) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                *place.insert(self.out.track(parent, call.virtual_thread.as_deref().unwrap_or("slow calls"))?)
            }
        };
        self.out.slice(track, (call.start, call.end), &call.method, &[])
    }

    fn steal(
        &mut self,
        profile: &Profile,
        time: Nanos,
        threads: [ThreadIndex; 2],
        cpu: u32,
        task: Option<TaskIndex>,
    ) -> io::Result<()> {
        let task = task.map(|task| profile.task_type(task));
        if !profile.query().keeps_task(task) {
            return Ok(());
        }
        let [victim, thief] = threads.map(|thread| key(profile, thread));
        let numbers = [
            Argument::Number("victim_tid", victim.1.0.into()),
            Argument::Number("thief_tid", thief.1.0.into()),
            Argument::Number("cpu", cpu.into()),
        ];
        let arguments: Vec<_> =
            numbers.into_iter().chain(task.map(|task| Argument::Text("task", task))).collect();
        let tracks = [victim, thief].map(|thread| self.workers.get(&thread).map(|worker| worker.track));
        self.arrows += 1;
        let ends = [("robbed", Arrow::Tail(self.arrows)), ("steal", Arrow::Head(self.arrows))];
        // The query may have left out either thread.
        let has_both = tracks.iter().all(Option::is_some);
        tracks.into_iter().zip(ends).try_for_each(|(track, (name, arrow))| {
            track.map_or(Ok(()), |track| {
                self.out.mark(track, time, name, &arguments, has_both.then_some(arrow))
            })
        })
    }

    pub fn finish(mut self, profile: &Profile) -> io::Result<()> {
        let mut open = self.workers.into_values().flat_map(|worker| worker.lanes);
        open.try_for_each(|lane| draw(&mut self.out, profile, lane))
    }
}
