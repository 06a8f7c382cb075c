//! Decides what each entry of the log does to the graph.

use fjbpf_model::event::Entry;
use fjbpf_model::event::entry::{flag, kind};
use fjbpf_model::units::Tid;

use super::clock::Interval;
use super::identity::{Finish, Spawn};
use super::path::{Kind, Path};
use super::running::{Execution, Frame, How, Root, Strand, Thread};
use super::sums::{MAX_DEPTH, grown};
use super::{Graph, QUEUED, RUNNING};

/// No JVM's stack holds more tasks.
const MAX_NESTING: usize = 1 << 20;
/// Each takes 100 to 250 bytes here.
const MAX_QUEUED: u64 = 4_000_000;

impl Graph {
    pub(super) fn step(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        self.charge(thread, entry);
        if self.now[RUNNING] > 0 {
            let busy = self.window.share((entry.time - self.time).0, self.time, entry.time);
            self.sums.busy = self.sums.busy.saturating_add(busy);
        }
        self.time = self.time.max(entry.time);
        let (key, thrown) = (entry.key, thread.thrown.take());
        match entry.kind {
            kind::SPAWN => self.spawn(tid, thread, entry),
            kind::PAUSE => thread.strand().pauses = thread.strand().pauses.saturating_add(1),
            kind::RESUME => thread.strand().pauses = thread.strand().pauses.saturating_sub(1),
            kind::JOINED => self.join(thread, entry),
            kind::BEGIN => self.begin(tid, thread, entry),
            kind::END => self.end(thread, entry),
            kind::UNFORK => {
                self.sums.counts.unforks += self.one_if_counted(entry);
                self.take_out(key, tid, true);
            }
            kind::REINITIALIZE => {
                self.sums.counts.reuses += self.one_if_counted(entry);
                self.identities.forget(key);
                self.arrivals.remove(key);
                self.taken.remove(key);
            }
            kind::QUIET => {
                let root = thread.frames.last().and_then(|frame| self.roots.get(&frame.root));
                let strand = thread.strand();
                strand.path.merge(root.map_or(&self.longest, |root| &root.longest));
                strand.pauses = strand.pauses.saturating_sub(1);
            }
            kind::COMPLETE if entry.has(flag::REJECTED) => self.reject(entry, tid),
            kind::COMPLETE if entry.has(flag::CAUGHT) => {
                if let Some(frame) = thread.frames.last_mut() {
                    frame.execution.threw = true;
                }
            }
            kind::COMPLETE if entry.has(flag::FUTURE) => self.futures.insert(key, thread.here()),
            kind::COMPLETE => {
                if thrown.as_deref().is_none_or(|(thrower, _)| *thrower != key) {
                    if self.take_out(key, tid, false) {
                        self.sums.counts.cancelled += self.one_if_counted(entry);
                    }
                    self.identities.finish(
                        key,
                        thrown.as_deref().map_or_else(|| thread.here(), |(_, finish)| finish.clone()),
                    );
                    if let Some(frame) = thread.frames.last_mut().filter(|frame| frame.key == key) {
                        frame.is_completed = true;
                    }
                }
                thread.thrown = thrown;
            }
            kind::ARRIVE => {
                let (mut path, mut nodes) = self.arrivals.remove(key).unwrap_or_default();
                path.merge(&thread.strand().path);
                nodes.extend(self.executions.as_ref().map(|_| thread.node()));
                self.arrivals.insert(key, (path, nodes));
            }
            kind::GATHER => {
                let (path, nodes) = self.arrivals.remove(key).unwrap_or_default();
                thread.depend(&path, nodes);
            }
            _ => thread.thrown = thrown,
        }
    }

    fn one_if_counted(&self, entry: &Entry) -> u64 {
        self.window.holds(entry.time).into()
    }

    /// Gives the time since the thread's last entry to whatever was running.
    fn charge(&mut self, thread: &mut Thread, entry: &Entry) {
        let since = thread.clock.last.unwrap_or(entry.time);
        let whole = thread.clock.advance(entry, &mut self.hook_cost);
        let [program, hooks] =
            [whole.program, whole.hooks].map(|time| self.window.share(time, since, entry.time));
        let running = thread.frames.last().filter(|frame| frame.strand.pauses == 0);
        let factor = running.and_then(|frame| self.faster.get(&frame.execution.kind));
        let interval = Interval { program: factor.map_or(program, |it| (program as f64 / it) as u64), hooks };
        thread.spent.hooks = thread.spent.hooks.saturating_add(interval.hooks);
        let sum = match thread.frames.last_mut() {
            Some(Frame { execution, strand, .. }) if strand.pauses == 0 => {
                self.sums.shape.add(
                    strand.path.forked.length.saturating_sub(self.sums.origin.forked.length),
                    interval.program,
                );
                strand.path.extend(execution.kind, interval.program);
                execution.cpu = execution.cpu.saturating_add(interval.program);
                &mut grown(&mut self.sums.types, execution.kind.into()).cpu
            }
            None if thread.outside.pauses == 0 => &mut thread.unclaimed,
            _ => &mut thread.spent.in_calls,
        };
        *sum = sum.saturating_add(interval.program);
        let sum = match entry.kind {
            kind::CLOCK | kind::IDLE => return,
            kind::SPAWN | kind::PAUSE => &mut thread.spent.uncharted,
            kind::BEGIN if entry.has(flag::DIRECT) => &mut thread.spent.uncharted,
            _ => &mut thread.spent.between,
        };
        *sum = sum.saturating_add(std::mem::take(&mut thread.unclaimed));
    }

    /// A task that the thread starts: a child of the one that it is running, or else a new root.
    fn offspring(&mut self, tid: Tid, thread: &Thread) -> Spawn {
        self.spawns += 1;
        let Some(Frame { execution, root, strand, .. }) = thread.frames.last() else {
            let mut path = self.settled.clone();
            path.merge(&thread.outside.path);
            return self.new_root(Spawn { tid, path, ..Spawn::default() });
        };
        self.roots.entry(*root).and_modify(|root| root.live += 1);
        Spawn {
            tid,
            parent: execution.id,
            root: *root,
            depth: execution.depth.saturating_add(1),
            is_fork: false,
            path: strand.path.clone(),
        }
    }

    fn new_root(&mut self, spawn: Spawn) -> Spawn {
        let (start, longest, began_in_window) =
            (spawn.path.clone(), spawn.path.clone(), self.window.holds(self.time));
        let root = Root { kind: None, start, longest, work: 0, live: 1, began_in_window };
        self.roots.insert(self.spawns, root);
        Spawn { root: self.spawns, ..spawn }
    }

    fn release(&mut self, id: u64, work: u64, path: &Path) {
        let Some(root) = self.roots.get_mut(&id) else { return };
        root.work = root.work.saturating_add(work);
        root.live -= 1;
        root.longest.merge(path);
        if root.live == 0 {
            self.settled.merge(&root.longest);
            root.add_to(&mut self.sums.roots);
            self.roots.remove(&id);
        }
    }

    fn count(&mut self, which: usize, change: i64) {
        self.now[which] = self.now[which].saturating_add_signed(change);
        if self.window.holds(self.time) {
            self.most[which] = self.most[which].max(self.now[which]);
        } else if self.time <= self.window.from {
            self.most[which] = self.now[which];
        }
    }

    fn spawn(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        let is_fork = entry.has(flag::FORK);
        *if is_fork { &mut self.sums.counts.forks } else { &mut self.sums.counts.submissions } +=
            self.one_if_counted(entry);
        if self.now[QUEUED] >= MAX_QUEUED {
            self.withhold("more than four million of its tasks were queued at once");
        } else if !entry.has(flag::MOOT) {
            let mut spawn = Spawn { is_fork, ..self.offspring(tid, thread) };
            spawn.path.hops += 1;
            self.identities.queue(entry.key, spawn);
            self.count(QUEUED, 1);
        }
        thread.strand().pauses = thread.strand().pauses.saturating_add(1);
    }

    /// The task was never queued after all.
    fn reject(&mut self, entry: &Entry, by: Tid) {
        let Some(spawn) = self.identities.dequeue(entry.key, by) else { return };
        let counted = self.one_if_counted(entry);
        self.count(QUEUED, -1);
        self.release(spawn.root, 0, &Path::default());
        let spawns =
            if spawn.is_fork { &mut self.sums.counts.forks } else { &mut self.sums.counts.submissions };
        *spawns = spawns.saturating_sub(counted);
    }

    /// Returns whether the task was queued.
    fn take_out(&mut self, key: u32, by: Tid, is_unfork: bool) -> bool {
        let Some(spawn) = self.identities.dequeue(key, by) else { return false };
        self.count(QUEUED, -1);
        self.release(spawn.root, 0, &Path::default());
        self.taken.insert(key, (spawn, is_unfork));
        true
    }

    fn begin(&mut self, tid: Tid, thread: &mut Thread, entry: &Entry) {
        if thread.frames.len() >= MAX_NESTING {
            return self.withhold("its tasks nest more than a million deep");
        }
        let is_direct = entry.has(flag::DIRECT);
        let queued = if is_direct { None } else { self.identities.dequeue(entry.key, tid) };
        let spawned = |spawn: &Spawn| if spawn.is_fork { How::Forked } else { How::Submitted };
        let (how, spawn) = match queued {
            Some(spawn) => {
                self.count(QUEUED, -1);
                (spawned(&spawn), spawn)
            }
            None => match self.taken.remove(entry.key) {
                // A thief had already picked it up when it was cancelled.
                Some((spawn, false)) if !is_direct => {
                    (self.spawns, self.sums.counts.cancelled) = (
                        self.spawns + 1,
                        self.sums.counts.cancelled.saturating_sub(self.one_if_counted(entry)),
                    );
                    (spawned(&spawn), self.new_root(spawn))
                }
                taken => {
                    let mut spawn = self.offspring(tid, thread);
                    if let Some((Spawn { path, .. }, true)) =
                        taken.filter(|(forked, _)| forked.root == spawn.root)
                    {
                        spawn.path.forked = path.forked;
                        spawn.path.hops = path.hops;
                    }
                    (if is_direct { How::Direct } else { How::Invoked }, spawn)
                }
            },
        };
        let (kind, Spawn { parent, root, depth, path, .. }) = (entry.value as Kind, spawn);
        self.nodes += 1;
        self.count(RUNNING, 1);
        self.roots.entry(root).and_modify(|root| _ = root.kind.get_or_insert(kind));
        let (counted, sums) = (self.one_if_counted(entry), grown(&mut self.sums.types, kind.into()));
        *if is_direct { &mut sums.direct } else { &mut sums.executed } += counted;
        let (start, end) = (entry.time, None);
        let execution = Execution {
            id: self.nodes,
            parent,
            kind,
            how,
            depth,
            tid,
            start,
            end,
            cpu: 0,
            threw: false,
            joined: Vec::new(),
        };
        let key = if is_direct { 0 } else { entry.key };
        thread.frames.push(Frame {
            execution,
            key,
            root,
            is_serial: is_direct,
            is_completed: false,
            strand: Strand { path, pauses: 0 },
        });
    }

    /// Tasks above the one that ends were running in a virtual thread that has left this carrier, and end too.
    fn end(&mut self, thread: &mut Thread, entry: &Entry) {
        let Some(place) = thread.frames.iter().rev().take(1024).position(|frame| frame.key == entry.key)
        else {
            return;
        };
        for left in (0..=place).rev() {
            let Some(Frame {
                mut execution,
                key,
                root,
                is_serial,
                is_completed,
                strand: Strand { path, .. },
            }) = thread.frames.pop()
            else {
                return;
            };
            let has_thrown = left == 0 && entry.has(flag::THREW);
            execution.end = Some(entry.time);
            execution.threw = execution.threw || has_thrown;
            self.count(RUNNING, -1);
            let is_in_window = self.window.overlaps(execution.start, execution.end);
            if is_in_window {
                let (counted, sums) =
                    (self.one_if_counted(entry), grown(&mut self.sums.types, execution.kind.into()));
                sums.threw += if execution.threw { counted } else { 0 };
                sums.carried_over += u64::from(!self.window.holds(execution.start));
                sums.sizes.add(execution.cpu);
                grown(&mut self.sums.depths, MAX_DEPTH.min(execution.depth as usize)).add(execution.cpu);
            }
            self.longest.merge(&path);
            self.release(root, execution.cpu, &path);
            if is_serial {
                thread.depend(&path, self.executions.as_ref().map(|_| execution.id));
            } else {
                let finish = Finish { node: execution.id, parent: execution.parent, path };
                thread.thrown = has_thrown.then(|| Box::new((key, finish.clone())));
                match left > 0 || entry.has(flag::DONE) {
                    true if is_completed => self.identities.finish_again(key, finish),
                    true => self.identities.finish(key, finish),
                    false => {}
                }
            }
            if let Some(all) = self.executions.as_mut().filter(|_| is_in_window) {
                let (start, end) =
                    (execution.start.max(self.window.from), Some(entry.time.min(self.window.to)));
                all.push(Execution { start, end, ..execution });
            }
        }
    }

    fn join(&mut self, thread: &mut Thread, entry: &Entry) {
        let (by, strand) = (thread.node(), thread.strand());
        // One of the pool's ways to wait may use another, as `invoke` uses `join`. Each of an `invokeAll`'s is its own.
        let is_outermost = strand.pauses <= 1 || entry.has(flag::MORE);
        strand.pauses = strand.pauses.saturating_sub((!entry.has(flag::MORE)).into());
        self.sums.counts.joins +=
            if is_outermost && entry.has(flag::COUNTED) { self.one_if_counted(entry) } else { 0 };
        let is_future = entry.has(flag::FUTURE);
        let keeps_nodes = self.executions.is_some();
        let mut depend = |finish: &Finish| thread.depend(&finish.path, keeps_nodes.then_some(finish.node));
        // One that is not known may have been done before the hooks went in, or from its start.
        if is_future {
            if let Some(finish) = self.futures.get(entry.key) {
                depend(finish);
            }
        } else if !self.identities.join(entry.key, by, depend) && by != 0 && self.identities.has_forgotten() {
            self.withhold(
                "a task was joined more than 100,000 tasks after it was last used, and by then was forgotten",
            );
        }
    }
}
