//! Takes each event to the aggregators: resolves its ids, classifies its stack, and asks the query whether it counts.

use fjbpf_model::event::{
    Allocation, Context, Event, HookedTime, Sample, StackId, State, StateInterval, Steal, VirtualWait,
};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::{Nanos, Tid};

use super::aggregators::Totals;
use super::attribution::Owner;
use super::catalog::{Catalog, TaskIndex, ThreadIndex};
use super::classifier::{Classifier, SiteIndex};
use super::judge::StackJudge;
use super::observed::{Blocked, Origin, Sampled, Span, WorkerState};
use super::query::{Query, Source};
use super::range::{self, Range, TimesDivider};
use super::sleeps::Why;
use super::trace::Traced;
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
    judge: StackJudge,
    divider: TimesDivider,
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
    }

    pub fn forget_stacks(&mut self) {
        self.catalog.forget_stacks();
        self.classifier = Classifier::default();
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
            Event::VirtualWait(wait) => self.add_virtual_wait(&wait)?,
            Event::Allocation(allocation) => self.add_allocation(&allocation)?,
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
            Event::Burst(burst) => {
                let worker = catalog.resolve_thread(burst.tid)?;
                totals.jvms.of(catalog.process_of(worker)).phases.add_burst(worker, burst);
            }
            Event::Activity(activity) => {
                let process = catalog.process_of(catalog.resolve_thread(activity.tid)?);
                if let Some(part) = range.part_of(activity) {
                    totals.jvms.of(process).add_activity(part);
                }
            }
            Event::Queues(it) => totals
                .pools
                .of((catalog.resolve_process(it.pid)?, it.pool))
                .add_queues(range.offset(it.time), &it),
            Event::PoolTakes(it) => add(
                totals.pools.of((catalog.resolve_process(it.pid)?, it.pool)).takes.get_or_insert(0),
                it.count,
            ),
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
                totals.quality.add_tick(&tick, range.cut(self.end, tick.time));
                for (thread, times) in self.divider.release() {
                    totals.threads.of(thread).add_times(times);
                }
                self.end = self.end.max(tick.time);
            }
            Event::Warning(warning) => self.warnings.push(warning),
            Event::Calls(_) | Event::TaskLog(_) | Event::End => {}
        }
        Ok(())
    }

    fn note(&mut self, traced: Traced) {
        if let Some(trace) = &mut self.trace {
            trace.push(traced);
        }
    }

    fn origin(&self, thread: ThreadIndex, owner: Owner<TaskIndex>, site: Option<SiteIndex>) -> Origin {
        let pool = self.catalog.pool_of(thread).map(|(_, id)| id);
        Origin { process: self.catalog.process_of(thread), pool, owner, site }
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
        };
        let is_wanted = self.query.keeps_thread(catalog.thread(thread))
            && self.query.terms.iter().all(|term| term.keeps(&source()));
        if is_wanted && self.judge.is_unsure(catalog.stacks(), stack) {
            add(&mut weights.unjudged[measure], count);
        }
        let is_kept = is_wanted && self.judge.keeps(stack);
        weights.has_dropped[measure] |= !is_kept;
        is_kept
    }

    fn weigh(
        &mut self,
        measure: Measure,
        time: Nanos,
        thread: ThreadIndex,
        stack: StackId,
        origin: Origin,
        weight: Weight,
    ) {
        self.totals.weights.add(measure, stack, origin, weight);
        self.note(Traced::Stack { measure, time, thread, stack, task: origin.owner.task(), weight });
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
        let (time, origin) = (self.range().offset(sample.time), self.origin(index, attribution.owner, None));
        let is_kept = self.keeps(Measure::Cpu, index, situation.stack, origin, weight.count);
        if is_kept {
            self.weigh(Measure::Cpu, time, index, situation.stack, origin, weight);
        }
        let (thread, process) = (self.catalog.thread(index), self.catalog.process(situation.process));
        let stacks = self.catalog.stacks();
        let sampled =
            Sampled { sample, time, weight, situation, attribution, index, thread, process, session, stacks };
        if process.jvm_version.is_some() {
            self.totals.add_any_sample(&sampled);
        }
        if is_kept {
            self.totals.add_sample(&sampled);
        }
        Ok(())
    }

    fn add_interval(&mut self, interval: &StateInterval) -> Result<(), Loss> {
        let (thread, range) = (self.catalog.resolve_thread(interval.tid)?, self.range());
        let cut = range.cut(interval.start, interval.end);
        if self.query.has_range() {
            self.divider.add_interval(thread, interval, cut);
        }
        let (start, end) = (range.offset(interval.start), range.offset(interval.end));
        // Part of it may be from before a reset, or outside the range that is read.
        let length = if self.continues_earlier_one { interval.end - interval.start } else { end - start };
        if cut.is_empty() || length == Nanos(0) && interval.end > interval.start {
            return Ok(());
        }
        let (time, count) = match interval.aggregated {
            Some(time) if interval.end > interval.start => (
                time.scaled(length.0 as f64 / (interval.end - interval.start).0 as f64),
                cut.of(interval.count),
            ),
            aggregated => {
                (aggregated.unwrap_or(length), if cut.holds_the_start() { interval.count } else { 0 })
            }
        };
        let span @ Span { is_aggregated, .. } =
            Span { start, end, time, count, is_aggregated: interval.aggregated.is_some() };
        let worker_state = match interval.state {
            State::OnCpu => WorkerState::OnCpu,
            State::Runnable => WorkerState::Runnable,
            State::Asleep(context) => self.add_sleep(thread, context, span)?,
        };
        self.totals.threads.of(thread).add_interval(worker_state, span);
        self.note(Traced::StateInterval { thread, worker_state, start, end, time, is_aggregated });
        Ok(())
    }

    fn add_sleep(&mut self, thread: ThreadIndex, context: Context, span: Span) -> Result<WorkerState, Loss> {
        let situation = self.catalog.resolve_context(thread, context)?;
        let sleep = self.classifier.sleep(&mut self.catalog, situation);
        // A worker's join is a part of its pool's work. Any other thread's is a wait of the program's.
        let (worker_state, waiter) = match (sleep.why, sleep.task) {
            (Why::Stopped, _) | (Why::NeedsHeap, None) => return Ok(WorkerState::Stopped),
            (Why::NeedsHeap, Some(task)) => {
                self.totals.tasks.of(task).waited_for_heap += span.time;
                return Ok(WorkerState::Stopped);
            }
            (Why::Joining(_), _) => (WorkerState::Joining, None),
            (Why::Waiting(_), None) => (WorkerState::Idle, None),
            (Why::Waiting(wait), Some(task)) => {
                if self.catalog.process(situation.process).logs_tasks {
                    self.totals.threads.of(thread).serial.add_wait(wait, span);
                }
                (WorkerState::Blocked, Some(task))
            }
        };
        let pool = self.catalog.pool_of(thread);
        let is_left_out = self.query.drops_idle && matches!(sleep.why, Why::Waiting(wait) if wait.idle);
        let is_blocking = (waiter.is_some() || pool.is_none() && sleep.in_users_code) && !is_left_out;
        let origin = self.origin(thread, waiter.map_or(Owner::Neither, Owner::Task), sleep.site);
        if is_blocking && self.keeps(Measure::OffCpu, thread, situation.stack, origin, span.count) {
            self.weigh(Measure::OffCpu, span.start, thread, sleep.shown, origin, span.weight());
            self.totals.add_blocked(&Blocked { thread, pool, origin, span, sleep: &sleep });
        }
        Ok(worker_state)
    }

    fn add_virtual_wait(&mut self, wait: &VirtualWait) -> Result<(), Loss> {
        let (thread, range) =
            (self.catalog.virtual_threads(self.catalog.resolve_process(wait.pid)?), self.range());
        let context = Context { stack: wait.stack, executing: None, unforked: None };
        let situation = self.catalog.resolve_context(thread, context)?;
        let time = if self.continues_earlier_one {
            wait.time
        } else {
            range.cut_since_reset(wait.start, wait.end).of_time(wait.time)
        };
        let sleep = self.classifier.sleep(&mut self.catalog, situation);
        let is_left_out = self.query.drops_idle && matches!(sleep.why, Why::Waiting(wait) if wait.idle);
        let origin = self.origin(thread, sleep.task.map_or(Owner::Neither, Owner::Task), sleep.site);
        // A sample of the threads does not tell how many waits there were.
        let span = Span {
            start: range.offset(wait.start),
            end: range.offset(wait.end),
            time,
            count: 0,
            is_aggregated: true,
        };
        if time > Nanos(0)
            && sleep.site.is_some()
            && !is_left_out
            && self.keeps(Measure::OffCpu, thread, situation.stack, origin, 1)
        {
            self.weigh(Measure::OffCpu, span.start, thread, sleep.shown, origin, span.weight());
            self.totals
                .add_virtual_wait(&Blocked { thread, pool: None, origin, span, sleep: &sleep }, wait.grain);
        }
        Ok(())
    }

    fn add_allocation(&mut self, allocation: &Allocation) -> Result<(), Loss> {
        let thread = self.catalog.resolve_thread(allocation.tid)?;
        let situation = self.catalog.resolve_context(thread, allocation.context)?;
        let task = self.classifier.attribute(&mut self.catalog, situation, true).owner.task();
        let origin = self.origin(thread, task.map_or(Owner::Neither, Owner::Task), None);
        if self.keeps(Measure::Alloc, thread, situation.stack, origin, 1) {
            let weight = Weight { count: allocation.objects, amount: allocation.bytes, cycles: 0 };
            self.weigh(
                Measure::Alloc,
                self.range().offset(allocation.time),
                thread,
                situation.stack,
                origin,
                weight,
            );
            if let Some(task) = task {
                add(&mut self.totals.tasks.of(task).allocated, allocation.bytes);
            }
        }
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
