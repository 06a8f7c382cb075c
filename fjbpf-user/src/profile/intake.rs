//! Adds the events that have a stack to the totals: samples, sleeps, spare threads and allocations.

use fjbpf_common::kernel::Duty;

use super::attribution::{self, Owner, Slot};
use super::sleeps::{self, Cause, Pin, Why};
use super::threads::Doing;
use super::trace::Traced;
use super::{Measure, Origin, ProcessIndex, Profile, TaskIndex, ThreadIndex, Weight, gc, threads};
use crate::event::{Allocation, Context, Frame, FrameKind, Sample, Spare, Spell, StackId, State};
use crate::units::{Nanos, TaskTypeId, Tid};

/// All that decides whose work something is: its stack, and the types executing and last unforked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Situation {
    process: ProcessIndex,
    stack: StackId,
    slots: [Option<TaskIndex>; 2],
}

#[derive(Clone)]
pub struct Sleep {
    why: Why,
    task: Option<TaskIndex>,
    /// Without the JVM's and the C library's frames on top, where they add nothing.
    shown: StackId,
    in_users_code: bool,
    pin: Option<(Pin, Option<String>)>,
}

impl Profile {
    fn situation(&self, tid: Tid, context: Context) -> Option<(ThreadIndex, Situation)> {
        let (process, thread) = *self.stretch.threads.get(&tid)?;
        let stack = *self.stretch.stacks.get(context.stack.0 as usize)?;
        let task = |id: Option<TaskTypeId>| self.stretch.tasks.get(&(process, id?)).copied();
        Some((thread, Situation { process, stack, slots: [context.executing, context.unforked].map(task) }))
    }

    fn keeps(
        &mut self,
        measure: Measure,
        thread: ThreadIndex,
        stack: StackId,
        task: Option<TaskIndex>,
    ) -> bool {
        let filter = &self.filter;
        let is_kept = filter.keeps_stack(self.matched[stack.0 as usize])
            && filter.keeps_thread(self.thread(thread).1)
            && filter.keeps_task(task.map(|task| &*self.tasks[task.0].1));
        self.totals.dropped[measure as usize] |= !is_kept;
        is_kept
    }

    fn weigh(
        &mut self,
        measure: Measure,
        time: Nanos,
        thread: ThreadIndex,
        stack: StackId,
        owner: Owner<TaskIndex>,
        weight: Weight,
    ) {
        let (process, pool) = (self.thread(thread).0, self.pool_of(thread).map(|(_, id)| id));
        let origin = self.origins.insert_full(Origin { process, pool, owner }).0 as u32;
        *self.totals.stacks[measure as usize].entry((stack, origin)).or_default() += weight;
        self.note(Traced::Stack { measure, time, thread, stack, task: owner.task(), weight });
    }

    pub(super) fn add_sample(&mut self, sample: &Sample) -> Option<()> {
        let (thread, situation @ Situation { process, stack, .. }) =
            self.situation(sample.tid, sample.context)?;
        let (owner, time) = (self.owner(situation, false), self.offset(sample.time));
        if !self.keeps(Measure::Cpu, thread, stack, owner.task()) {
            return Some(());
        }
        let usual = self.session.and_then(|it| it.nominal_hertz.checked_div(it.frequency.into()));
        let stride = usual.and_then(|usual| sample.cycles.checked_div(usual)).unwrap_or(1).max(1);
        let weight = Weight { count: stride, amount: sample.cpu.0, cycles: sample.cycles };
        self.weigh(Measure::Cpu, time, thread, stack, owner, weight);
        if threads::duty(self.thread(thread).1) == Duty::GcWorker
            && self.processes[process.0].latest.probes.safepoints
        {
            let is_spinning = gc::is_spinning(self.interner.stacks.leaf_to_root(stack));
            self.totals.jvms.entry(process).or_default().phases.add_sample(sample.time, is_spinning);
        }
        let (totals, process) = (&mut self.totals, &self.processes[process.0].latest);
        // A failed walk in a JVM may have been on its way to Java frames, so it counts against them.
        let java = self.interner.stacks.has_java(stack) || !sample.complete && process.jvm_version.is_some();
        totals.taken += 1;
        totals.longest_stride = totals.longest_stride.max(stride);
        let count = |sum: &mut u64, is_so: bool| *sum = sum.saturating_add(if is_so { stride } else { 0 });
        count(&mut totals.complete, sample.complete);
        count(&mut totals.java, java);
        count(&mut totals.java_complete, java && sample.complete);
        let thread = totals.threads.entry(thread).or_default();
        thread.sampled += sample.cpu;
        if self.interner.stacks.leaf_to_root(stack).next()?.kind == FrameKind::Kernel {
            thread.in_kernel += sample.cpu;
        }
        if process.jvm_version.is_some() {
            thread.add_sample(time, owner == Owner::Scanning);
        }
        if !process.hooked && matches!(owner, Owner::Pool | Owner::Scanning | Owner::Hooks) {
            thread.in_pool_uncounted += sample.cpu;
        }
        match owner {
            Owner::Task(task) => {
                *thread.tasks.entry(task).or_default() += sample.cpu;
                let task = totals.tasks.entry(task).or_default();
                task.weight += weight;
                *task.trend.at(time) += sample.cpu;
                task.counted_cpu += if process.hooked { sample.cpu } else { Nanos(0) };
            }
            Owner::Pool => {
                (thread.in_pool, thread.scheduling) =
                    (thread.in_pool + sample.cpu, thread.scheduling + sample.cpu)
            }
            Owner::Scanning | Owner::Hooks => thread.in_pool += sample.cpu,
            Owner::Neither => {}
        }
        Some(())
    }

    pub(super) fn add_spell(&mut self, spell: &Spell) -> Option<()> {
        let (start, end) = (self.offset(spell.start), self.offset(spell.end));
        // Part of it may be from before a reset, or outside the range that is read.
        let length = if self.carries_on { spell.end - spell.start } else { end - start };
        let kept = if spell.end > spell.start {
            length.0 as f64 / (spell.end - spell.start).0 as f64
        } else {
            self.against_range(spell.end).is_eq().into()
        };
        if kept == 0.0 {
            return Some(());
        }
        let time = spell.thinned.map_or(length, |time| time.scaled(kept));
        let doing = match spell.state {
            State::OnCpu => Doing::OnCpu,
            State::Runnable => Doing::Runnable,
            State::Asleep(context) => self.add_sleep(
                spell.tid,
                context,
                start,
                Weight { count: spell.count, amount: time.0, cycles: 0 },
            )?,
        };
        let (thread, is_thinned) = (self.stretch.threads.get(&spell.tid)?.1, spell.thinned.is_some());
        self.totals.threads.entry(thread).or_default().add_spell(doing, (start, end), time, is_thinned);
        self.note(Traced::Spell { thread, doing, start, end, time, is_thinned });
        Some(())
    }

    fn add_sleep(&mut self, tid: Tid, context: Context, time: Nanos, weight: Weight) -> Option<Doing> {
        let (thread, situation) = self.situation(tid, context)?;
        let Sleep { why, task, shown, in_users_code, pin } = self.sleep(situation);
        let pool = self.pool_of(thread);
        let is_blocking =
            matches!(why, Why::Waiting(_)) && (task.is_some() || pool.is_none() && in_users_code);
        let is_kept = is_blocking && self.keeps(Measure::OffCpu, thread, situation.stack, task);
        if is_kept {
            self.weigh(
                Measure::OffCpu,
                time,
                thread,
                shown,
                task.map_or(Owner::Neither, Owner::Task),
                weight,
            );
        }
        let totals = &mut self.totals;
        let cause = match why {
            Why::Stopped => return Some(Doing::Stopped),
            Why::NeedsHeap => {
                task.into_iter().for_each(|task| {
                    totals.tasks.entry(task).or_default().waited_for_heap += Nanos(weight.amount)
                });
                return Some(Doing::Stopped);
            }
            Why::Joining => return Some(Doing::Joining),
            Why::Waiting(cause) => cause,
        };
        if is_kept {
            *totals.blocking.entry((situation.process, task, cause, shown)).or_default() += weight;
        }
        let Some(blocked) = task else { return Some(Doing::Idle) };
        if !is_kept {
            return Some(Doing::Blocked);
        }
        totals.tasks.entry(blocked).or_default().blocked += Nanos(weight.amount);
        totals.threads.entry(thread).or_default().tasks.entry(blocked).or_default();
        if let Some((pool, (reason, frame))) = pool.zip(pin) {
            *totals
                .pools
                .entry(pool)
                .or_default()
                .pinned
                .entry(((task, reason, frame), shown))
                .or_default() += weight;
        }
        Some(Doing::Blocked)
    }

    pub(super) fn add_spare(&mut self, spare: &Spare) -> Option<()> {
        let (thread, situation) = self.situation(spare.tid, spare.context)?;
        if let Some(pool) = self.pool_of(thread) {
            *self.totals.pools.entry(pool).or_default().spares.entry(situation.stack).or_default() +=
                Weight { count: 1, amount: 1, cycles: 0 };
        }
        Some(())
    }

    pub(super) fn add_allocation(&mut self, allocation: &Allocation) -> Option<()> {
        let (thread, situation) = self.situation(allocation.tid, allocation.context)?;
        let task = self.owner(situation, true).task();
        if !self.keeps(Measure::Alloc, thread, situation.stack, task) {
            return Some(());
        }
        let weight = Weight { count: allocation.objects, amount: allocation.bytes, cycles: 0 };
        let time = self.offset(allocation.time);
        self.weigh(
            Measure::Alloc,
            time,
            thread,
            situation.stack,
            task.map_or(Owner::Neither, Owner::Task),
            weight,
        );
        let totals = &mut self.totals;
        *totals.allocations.entry((situation.process, task, situation.stack)).or_default() += weight;
        if let Some(task) = task {
            let allocated = &mut totals.tasks.entry(task).or_default().allocated;
            *allocated = allocated.saturating_add(allocation.bytes);
        }
        Some(())
    }

    /// With `through_pool`, what the pool's code does for a task is that task's.
    fn owner(&mut self, situation: Situation, through_pool: bool) -> Owner<TaskIndex> {
        if !self.stacks().nodes()[situation.stack.0 as usize].may_be_tasks {
            return Owner::Neither;
        }
        *self.owners.entry((situation, through_pool)).or_insert_with(|| {
            let slot = |task: TaskIndex| Slot {
                name: &self.tasks[task.0].1,
                body: self.bodies.get(&task).map(String::as_str),
            };
            let [executing, unforked] = situation.slots.map(|task| task.map(slot));
            let owner = attribution::owner(
                self.interner.stacks.leaf_to_root(situation.stack),
                executing,
                unforked,
                through_pool,
            );
            owner
                .map(str::to_owned)
                .map(|name| TaskIndex(self.tasks.insert_full((situation.process, name)).0))
        })
    }

    fn sleep(&mut self, situation: Situation) -> Sleep {
        if let Some(known) = self.sleeps.get(&situation) {
            return known.clone();
        }
        let task = self.owner(situation, true).task();
        let frames = self.interner.stacks.leaf_to_root(situation.stack);
        let why = sleeps::why(frames.clone());
        let java_leaf = self.interner.stacks.upwards(situation.stack).find(|(_, frame)| frame.kind.is_java());
        let shown = java_leaf
            .filter(|_| why != Why::Waiting(Cause::Other))
            .map_or(situation.stack, |(stack, _)| stack);
        let version = self.processes[situation.process.0].latest.jvm_version.as_deref();
        let pin = sleeps::pin(frames, version.is_some_and(|version| version < "24"));
        let place = self.place(shown);
        let pin = pin.map(|(reason, frame)| (reason, frame.map(Frame::with_line).or(place.clone())));
        let sleep = Sleep { why, task, shown, in_users_code: place.is_some(), pin };
        self.sleeps.insert(situation, sleep.clone());
        sleep
    }
}
