//! Takes each event to the aggregators: resolves its ids, classifies its stack, and asks the query whether it counts.

mod intervals;
mod locks;
mod memory;
mod sightings;
mod standstills;

use fjbpf_common::kernel::JvmThreadKind;
use fjbpf_model::event::{
    Activity, ActivityKind, Context, Event, Executor, HookedTime, Sample, SlowCall, StackId, Steal, WaitsOn,
};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Pid, Tid};
use rustc_hash::FxHashMap;
use sightings::Sightings;

use super::aggregators::calls::Slow;
use super::aggregators::executors::ExecutorTotals;
use super::aggregators::{Totals, gc};
use super::attribution::Owner;
use super::catalog::{Catalog, TaskIndex, ThreadIndex};
use super::classifier::{Classifier, SiteIndex};
use super::judge::StackJudge;
use super::observed::{Origin, Sampled, jvm_thread_kind};
use super::query::{Query, Source};
use super::range::{self, Cut, Range, TimesDivider};
use super::stacks::Runtime;
use super::trace::{Operation, Traced};
use super::weight::{Measure, Weight, add};

/// The state that events change.
#[derive(Default)]
pub struct Intake {
    pub query: Query,
    pub catalog: Catalog,
    pub classifier: Classifier,
    pub totals: Totals,
    /// If this is `Some`, each thing that is taken in is also added here, for an export to take out.
    pub trace: Option<Vec<Traced>>,
    /// An earlier profile counted no part of the intervals that end in this one, so they count whole.
    pub continues_earlier_one: bool,
    /// When the totals were last reset.
    pub reset_at: Option<Nanos>,
    /// All up to here has been reported.
    pub end: Nanos,
    pub warnings: Vec<String>,
    has_too_many_origins: bool,
    judge: StackJudge,
    divider: TimesDivider,
    /// Of each thread of a JVM.
    sightings: FxHashMap<ThreadIndex, Sightings<(StackId, Owner<TaskIndex>)>>,
    /// What the sleep in the next event is on.
    next_subject: Option<WaitsOn>,
}

impl Intake {
    pub fn new(query: Query) -> Self {
        let mut intake = Self { query, ..Self::default() };
        intake.forget_stacks();
        intake
    }

    pub fn range(&self) -> Range {
        let run_start = self.catalog.session().map(|session| session.start);
        Range { run_start, from: self.query.from, to: self.query.to, reset_at: self.reset_at }
    }

    pub fn reset(&mut self) {
        let calls = self.totals.calls.keys().map(|method| (method.clone(), 0)).collect();
        self.totals = Totals { calls, ..Totals::default() };
        self.reset_at = Some(self.end);
        self.sightings.values_mut().for_each(Sightings::restart);
    }

    pub fn forget_stacks(&mut self) {
        self.catalog.forget_stacks();
        self.classifier = Classifier::default();
        self.sightings.clear();
        self.judge = StackJudge::new(&self.query.terms, self.catalog.stacks(), false);
    }

    pub fn take(&mut self, mut event: Event) {
        if let Some(time) = event.time().filter(|_| self.query.has_range()) {
            let cut = self.range().cut(if range::is_increment(&event) { self.end } else { time }, time);
            if cut.is_empty() {
                return;
            }
            self.totals.quality.has_divided_counts |= !cut.is_whole();
            cut.apply_to(&mut event);
        }
        if let Err(reason) = self.dispatch(event) {
            self.totals.quality.add_unusable(reason);
        }
    }

    fn dispatch(&mut self, event: Event) -> Result<(), Loss> {
        let (range, catalog, totals) = (self.range(), &mut self.catalog, &mut self.totals);
        let if_any = |tid: Option<Tid>| tid.map(|tid| catalog.resolve_thread(tid)).transpose();
        match event {
            Event::Begin(begin) => {
                catalog.begin(&begin);
                self.end = self.end.max(begin.time);
            }
            Event::Process(process) => {
                if let Some(newly_hooked) = catalog.declare_process(process) {
                    let sums = totals.sums(catalog, newly_hooked);
                    totals.jvms.of(newly_hooked).mark.start(sums);
                }
            }
            Event::Thread(thread) => catalog.declare_thread(thread)?,
            Event::TaskType(task) => catalog.declare_task_type(task)?,
            Event::Frame(frame) => catalog.declare_frame(frame),
            Event::Stack(stack) => {
                catalog.declare_stack(stack)?;
                self.judge.catch_up(catalog.stacks());
            }
            Event::Sample(sample) => self.add_sample(&sample)?,
            Event::StateInterval(interval) => self.add_interval(&interval)?,
            Event::WaitsOn(it) => self.next_subject = Some(it),
            Event::VirtualWait(wait) => self.add_virtual_wait(&wait)?,
            Event::LockWaiter(waiter) => self.add_lock_waiter(waiter)?,
            Event::RunningHolder(holder) => self.add_running_holder(holder)?,
            Event::Allocation(allocation) => self.add_allocation(&allocation)?,
            Event::NativeAllocation(allocation) => self.add_native_allocation(&allocation)?,
            Event::Held(held) => self.replace_held(held)?,
            Event::SlowCall(call) => self.add_slow_call(call)?,
            Event::CallTimes(it) => totals.timed.add_times(catalog.resolve_process(it.pid)?, it),
            Event::Footprint(it) => totals
                .jvms
                .of(catalog.resolve_process(it.pid)?)
                .memory
                .add_footprint(range.offset(it.time), *it),
            Event::Reach(it) => {
                totals.jvms.of(catalog.resolve_process(it.pid)?).memory.add_reach(range.offset(it.time), *it)
            }
            Event::Collected(it) => totals
                .jvms
                .of(catalog.resolve_process(it.pid)?)
                .memory
                .add_collection(range.offset(it.time), it),
            Event::Steal(steal) => self.add_steal(&steal)?,
            Event::HookedTime(more) => self.add_hooked_time(&more)?,
            Event::TaskCounts(it) => {
                let task = catalog.resolve_task_type(catalog.resolve_process(it.pid)?, it.task_type)?;
                totals.tasks.add_counts(task, it.counts);
            }
            Event::Takes(it) => {
                totals.threads.add_takes(catalog.resolve_thread(it.thief)?, if_any(it.victim)?, it.count)
            }
            Event::Wakes(it) => {
                totals.threads.add_wakes(catalog.resolve_thread(it.woken)?, if_any(it.waker)?, it.count)
            }
            Event::ThreadTimes(times) => {
                let (thread, cut) = (catalog.resolve_thread(times.tid)?, range.cut(self.end, times.time));
                if cut.is_whole() {
                    totals.threads.of(thread).add_times(times);
                } else {
                    self.divider.hold(thread, times, cut);
                }
            }
            Event::Spare(spare) => {
                let thread = catalog.resolve_thread(spare.tid)?;
                let stack = catalog.resolve_context(thread, spare.context)?.stack;
                if let Some(pool) = catalog.pool_of(thread) {
                    totals.pools.of(pool).add_spare(stack);
                }
            }
            Event::Spawn(spawn) => {
                let thread = catalog.resolve_thread(spawn.tid)?;
                totals.places.add_spawn(thread, catalog.resolve_context(thread, spawn.context)?.stack);
            }
            Event::Throw(throw) => {
                let thread = catalog.resolve_thread(throw.tid)?;
                totals.places.add_throws(
                    (catalog.process_of(thread), thread),
                    catalog.resolve_context(thread, throw.context)?.stack,
                    throw.count,
                    throw.time,
                );
            }
            Event::FullPipe(pipe) => {
                totals.standing.add_full_pipe(
                    catalog.resolve_thread(pipe.tid)?,
                    range.offset(pipe.time),
                    pipe,
                );
            }
            Event::Standstill(standstill) => self.add_standstill(standstill)?,
            Event::Burst(burst) => {
                let worker = catalog.resolve_thread(burst.tid)?;
                totals.jvms.of(catalog.process_of(worker)).phases.add_burst(worker, burst);
            }
            Event::Activity(activity) => self.add_activity(activity)?,
            Event::Queues(it) => totals
                .pools
                .of((catalog.resolve_process(it.pid)?, it.pool))
                .add_queues(range.offset(it.time), &it),
            Event::PoolTakes(it) => add(
                totals.pools.of((catalog.resolve_process(it.pid)?, it.pool)).takes.get_or_insert(0),
                it.count,
            ),
            Event::ExecutorLoad(it) => {
                if let Some((totals, cut)) = self.executor(it.pid, &it.executor, (it.start, it.end))? {
                    totals.add(&it, cut, range.offset(it.end));
                }
            }
            Event::ExecutorTasks(it) => {
                if let Some((totals, cut)) = self.executor(it.pid, &it.executor, (it.start, it.end))? {
                    totals.add_tasks(&it, cut);
                }
            }
            Event::CpuLimit(it) => totals.jvms.of(catalog.resolve_process(it.pid)?).add_limit(&it),
            Event::Collections(it) => {
                add(&mut totals.jvms.of(catalog.resolve_process(it.pid)?).collections, it.count)
            }
            Event::Gauges(it) => {
                totals.jvms.of(catalog.resolve_process(it.pid)?).add_gauges(range.offset(it.time), &it)
            }
            Event::Calls(it) if self.query.keeps_process(it.pid) => {
                add(totals.calls.entry(it.method).or_default(), it.count)
            }
            Event::Tick(tick) => {
                totals.jvms.settle(tick.time);
                totals.laggards.settle(tick.time);
                totals.quality.add_tick(&tick, range.cut(self.end, tick.time));
                for (thread, times) in self.divider.release() {
                    totals.threads.of(thread).add_times(times);
                }
                self.end = self.end.max(tick.time);
            }
            Event::Warning(warning) => self.warnings.push(warning),
            Event::Calls(_) | Event::TaskLog(_) | Event::TaskGraph(_) | Event::End => {}
        }
        Ok(())
    }

    /// Its totals, and the part of a period that lies in the range. `None` if no part does.
    fn executor(
        &mut self,
        pid: Pid,
        executor: &Executor,
        (start, end): (Nanos, Nanos),
    ) -> Result<Option<(&mut ExecutorTotals, Cut)>, Loss> {
        let cut =
            if self.continues_earlier_one { Cut::WHOLE } else { self.range().cut_since_reset(start, end) };
        let key = (self.catalog.resolve_process(pid)?, executor.clone());
        Ok((!cut.is_empty()).then(|| (self.totals.executors.entry(key).or_default(), cut)))
    }

    /// The stack as it is weighed and filtered: on top of its submitter's, if it has one and that is wanted.
    fn joined(&mut self, origin: Option<StackId>, stack: StackId) -> StackId {
        let Some(origin) = origin else { return stack };
        let joined = self.catalog.join_stacks(origin, stack);
        self.judge.catch_up(self.catalog.stacks());
        if joined.is_none() && !std::mem::replace(&mut self.has_too_many_origins, true) {
            self.warnings.push("some stacks lack their origins, since there are too many different ones; read a shorter range".into());
        }
        joined.unwrap_or(stack)
    }

    fn submitter(&self, context: Context) -> Result<Option<StackId>, Loss> {
        context
            .origin
            .filter(|_| !self.query.without_origins)
            .map(|it| self.catalog.resolve_stack(it))
            .transpose()
    }

    fn note(&mut self, traced: Traced) {
        if let Some(trace) = &mut self.trace {
            trace.push(traced);
        }
    }

    fn origin(&self, thread: ThreadIndex, owner: Owner<TaskIndex>, site: Option<SiteIndex>) -> Origin {
        let pool = self.catalog.pool_of(thread).map(|(_, id)| id);
        Origin { process: self.catalog.process_of(thread), pool, owner, site, is_idle: false, runtime: None }
    }

    /// The part of the JVM that a thread belongs to, if it is none of the program's.
    fn runtime(&mut self, thread: ThreadIndex) -> Option<Runtime> {
        self.catalog.process(self.catalog.process_of(thread)).jvm_version.as_ref()?;
        let runtime = match jvm_thread_kind(self.catalog.thread(thread)) {
            JvmThreadKind::Application => return None,
            JvmThreadKind::Jit => Runtime::Compiler,
            JvmThreadKind::Gc | JvmThreadKind::GcWorker => Runtime::Collector,
        };
        self.catalog.add_runtime(runtime);
        self.judge.catch_up(self.catalog.stacks());
        Some(runtime)
    }

    /// Asks the query about `count` samples, sleeps or objects, and notes what it drops or cannot judge.
    fn keeps(
        &mut self,
        measure: Measure,
        thread: ThreadIndex,
        stack: StackId,
        origin: Origin,
        count: u64,
    ) -> bool {
        let (catalog, weights) = (&self.catalog, &mut self.totals.weights);
        let source = || Source {
            pid: catalog.process(origin.process).pid,
            pool: origin.pool,
            owner: origin.owner.map(|task| catalog.task_name(task)),
            site: origin.site.map(|site| self.classifier.site(site)),
            runtime: origin.runtime,
        };
        let is_wanted = self.query.keeps_thread(catalog.thread(thread))
            && self.query.terms.iter().all(|term| term.keeps(&source()));
        let is_shown = self.query.with_idle || !origin.is_idle;
        if is_wanted && is_shown && self.judge.is_unsure(catalog.stacks(), stack) {
            add(&mut weights.unjudged[measure], count);
        }
        let is_kept = is_wanted && self.judge.keeps(stack);
        weights.has_dropped[measure] |= is_shown && !is_kept;
        is_kept
    }

    fn weigh(
        &mut self,
        measure: Measure,
        span @ (time, end): (Nanos, Nanos),
        thread: ThreadIndex,
        stack: StackId,
        origin: Origin,
        weight: Weight,
    ) {
        self.totals.weights.add(measure, span, stack, origin, weight);
        if self.query.with_idle || !origin.is_idle {
            self.note(Traced::Stack { measure, time, end, thread, stack, origin, weight });
        }
    }

    fn add_sample(&mut self, sample: &Sample) -> Result<(), Loss> {
        let index = self.catalog.resolve_thread(sample.tid)?;
        let situation = self.catalog.resolve_context(index, sample.context)?;
        let session = self.catalog.session().ok_or(Loss::BeforeBegin)?;
        let attribution = self.classifier.attribute(&mut self.catalog, situation, false);
        let usual_cycles = session.nominal_hertz.checked_div(session.frequency.into());
        let stride = sample.stride.map(u64::from).or_else(|| sample.cycles.checked_div(usual_cycles?));
        let weight =
            Weight { count: stride.unwrap_or(1).max(1), amount: sample.cpu.0, cycles: sample.cycles };
        // A thread of the program's may have any name.
        let runtime =
            if self.catalog.stacks().node(situation.stack).has_java { None } else { self.runtime(index) };
        let origin = Origin { runtime, ..self.origin(index, attribution.owner, None) };
        let time = self.range().offset(sample.time);
        let submitter = self.submitter(sample.context)?;
        let stack = self.joined(submitter, situation.stack);
        let is_kept = self.keeps(Measure::Cpu, index, stack, origin, weight.count);
        if is_kept {
            self.weigh(Measure::Cpu, (time, time), index, stack, origin, weight);
        }
        let (thread, process) = (self.catalog.thread(index), self.catalog.process(situation.process));
        let stacks = self.catalog.stacks();
        let sampled =
            Sampled { sample, time, weight, situation, attribution, index, thread, process, session, stacks };
        if process.jvm_version.is_some() {
            self.totals.add_any_sample(&sampled);
            self.sightings.entry(index).or_default().add(time, (stack, attribution.owner));
        }
        if is_kept {
            self.totals.add_sample(&sampled);
        }
        Ok(())
    }

    fn add_slow_call(
        &mut self,
        SlowCall { time, length, tid, method, virtual_thread }: SlowCall,
    ) -> Result<(), Loss> {
        let (thread, range) = (self.catalog.resolve_thread(tid)?, self.range());
        if self.query.keeps_thread(self.catalog.thread(thread)) {
            let call = Slow {
                start: range.offset(time - length),
                end: range.offset(time),
                length,
                thread,
                method,
                virtual_thread,
            };
            self.note(Traced::SlowCall(call.clone()));
            self.totals.timed.add_slow(self.catalog.process_of(thread), call);
        }
        Ok(())
    }

    fn add_activity(&mut self, activity: Activity) -> Result<(), Loss> {
        let (thread, range) = (self.catalog.resolve_thread(activity.tid)?, self.range());
        let (process, Some(part)) = (self.catalog.process_of(thread), range.part_of(activity)) else {
            return Ok(());
        };
        let is_traced = self.trace.is_some() && self.query.keeps_process(self.catalog.process(process).pid);
        match part.kind {
            ActivityKind::Safepoint => self.totals.laggards.add_safepoint(process, &part),
            ActivityKind::Operation if is_traced => self.note(Traced::Operation(Operation {
                thread,
                name: part.name.clone(),
                start: range.offset(part.start),
                time: part.end - part.start,
                is_pause: gc::is_pause(&part.name),
                continues: part.earlier.is_some(),
            })),
            _ => {}
        }
        let jvm = self.totals.jvms.of(process);
        if part.kind == ActivityKind::Operation && part.earlier.is_none() {
            jvm.memory.add_operation(range.offset(part.end), &part.name);
        }
        jvm.add_activity(part);
        Ok(())
    }

    fn add_steal(&mut self, steal: &Steal) -> Result<(), Loss> {
        let (catalog, time) = (&self.catalog, self.range().offset(steal.time));
        let (thief, victim) = (catalog.resolve_thread(steal.thief)?, catalog.resolve_thread(steal.victim)?);
        let task = catalog.resolve_task_type(catalog.process_of(thief), steal.task_type).ok();
        self.totals.threads.add_steal(time, thief, victim);
        self.note(Traced::Steal { time, thief, victim, cpu: steal.cpu, task });
        Ok(())
    }

    fn add_hooked_time(&mut self, more: &HookedTime) -> Result<(), Loss> {
        let (process, time) = (self.catalog.resolve_process(more.pid)?, self.range().offset(more.time));
        *self.totals.jvms.of(process).counted.get_or_insert_default() += more.counted;
        if more.recompiling > Nanos(0) {
            let sums = self.totals.sums(&self.catalog, process);
            self.totals.jvms.of(process).mark.extend(time, more.recompiling, sums);
        }
        Ok(())
    }
}
