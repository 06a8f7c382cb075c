//! Takes in the time that threads spend off the CPU: asleep, runnable, or without a carrier.

use fjbpf_common::frameworks::{AWAITING_CPU, STOPPED};
use fjbpf_model::event::{Context, StackId, State, StateInterval, VirtualWait};
use fjbpf_model::loss::Loss;
use fjbpf_model::units::Nanos;

use super::Intake;
use crate::profile::attribution::Owner;
use crate::profile::catalog::ThreadIndex;
use crate::profile::classifier::SiteIndex;
use crate::profile::observed::{Blocked, Origin, Span, WorkerState};
use crate::profile::sleeps::{WaitKind, Why};
use crate::profile::trace::{Traced, TracedWait};
use crate::profile::weight::Measure;

impl Intake {
    pub(super) fn add_interval(&mut self, interval: &StateInterval) -> Result<(), Loss> {
        let subject = self.next_subject.take().filter(|it| it.tid == interval.tid).map(|it| it.name);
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
        let span @ Span { is_aggregated, .. } = Span {
            start,
            end,
            time,
            count,
            is_aggregated: interval.aggregated.is_some(),
            ends_unwoken: interval.ends_unwoken && cut.holds_the_end(),
            waker: interval
                .waker
                .filter(|_| cut.holds_the_end())
                .and_then(|tid| self.catalog.resolve_thread(tid).ok()),
        };
        let (worker_state, site) = match interval.state {
            State::OnCpu => (WorkerState::OnCpu, None),
            State::Runnable => {
                self.add_wait_for_cpu(thread, span);
                (WorkerState::Runnable, None)
            }
            State::Asleep(context) => self.add_sleep(thread, context, span, subject)?,
        };
        self.totals.threads.of(thread).add_interval(worker_state, span);
        self.note(Traced::StateInterval { thread, worker_state, start, end, time, is_aggregated, site });
        Ok(())
    }

    /// A thread that has been woken waits where it slept. One that was preempted is taken to be at its last sample.
    fn add_wait_for_cpu(&mut self, thread: ThreadIndex, span: Span) {
        let time = if span.is_aggregated { span.end } else { span.start };
        let (stack, owner) = self.sightings.get(&thread).and_then(|it| it.at(time)).unzip();
        let stack = stack.map(|stack| self.catalog.stacks().java_part(stack).unwrap_or(stack));
        let stack = self.marked(stack, AWAITING_CPU);
        let origin = self.origin(thread, owner.unwrap_or(Owner::Neither), None);
        self.weigh_if_kept(Measure::Wall, thread, [stack; 2], origin, span);
    }

    fn marked(&mut self, stack: Option<StackId>, state: &'static str) -> StackId {
        let stack = self.catalog.mark_stack(stack, state);
        self.judge.catch_up(self.catalog.stacks());
        stack
    }

    /// The query judges the first of the stacks, and the second gets the weight.
    fn weigh_if_kept(
        &mut self,
        measure: Measure,
        thread: ThreadIndex,
        [whole, shown]: [StackId; 2],
        origin: Origin,
        span: Span,
    ) -> bool {
        let is_sampled = origin.site.is_some_and(|site| self.classifier.site(site).wait.is_virtual);
        let is_kept = self.keeps(measure, thread, whole, origin, span.count.max(is_sampled.into()));
        if is_kept {
            self.weigh(measure, (span.start, span.end), thread, shown, origin, span.weight());
        }
        is_kept
    }

    /// Returns the site too, if the sleep counts as blocked time.
    fn add_sleep(
        &mut self,
        thread: ThreadIndex,
        context: Context,
        span: Span,
        subject: Option<String>,
    ) -> Result<(WorkerState, Option<SiteIndex>), Loss> {
        let situation = self.catalog.resolve_context(thread, context)?;
        let mut sleep = self.classifier.sleep(&mut self.catalog, situation);
        let submitter = self.submitter(context)?;
        let whole = self.joined(submitter, situation.stack);
        sleep.shown = self.joined(submitter, sleep.shown);
        let (pool, owner) = (self.catalog.pool_of(thread), sleep.task.map_or(Owner::Neither, Owner::Task));
        self.sightings.entry(thread).or_default().add(span.end, (sleep.shown, owner));
        self.totals.add_any_sleep(thread, &sleep, span);
        let worker_state = match (sleep.why, sleep.task) {
            (Why::Stopped, _) | (Why::NeedsHeap, None) => WorkerState::Stopped,
            (Why::NeedsHeap, Some(task)) => {
                self.totals.tasks.of(task).waited_for_heap += span.time;
                WorkerState::Stopped
            }
            (Why::Joining(_), _) => WorkerState::Joining,
            (Why::Waiting(_), None) => WorkerState::Idle,
            (Why::Waiting(wait), Some(_)) => {
                if self.catalog.process(situation.process).logs_tasks {
                    self.totals.threads.of(thread).serial.add_wait(wait, span);
                }
                WorkerState::Blocked
            }
        };
        let is_idle =
            sleep.wait().is_some_and(|wait| wait.idle) || pool.is_some() && worker_state == WorkerState::Idle;
        self.totals.threads.of(thread).without_work += if is_idle { span.time } else { Nanos(0) };
        // A worker's join is a part of its pool's work. Any other thread's is a wait of the program's.
        let is_blocking = match worker_state {
            WorkerState::Blocked => true,
            WorkerState::Stopped => false,
            _ => pool.is_none() && (sleep.in_users_code || !is_idle),
        };
        if !is_blocking {
            let is_stopped = worker_state == WorkerState::Stopped;
            let shown = if is_stopped { self.marked(Some(sleep.shown), STOPPED) } else { sleep.shown };
            let origin = Origin { is_idle, ..self.origin(thread, owner, None) };
            self.weigh_if_kept(Measure::Wall, thread, [shown; 2], origin, span);
            return Ok((worker_state, None));
        }
        let waiter = if worker_state == WorkerState::Blocked { owner } else { Owner::Neither };
        let origin = Origin { is_idle, ..self.origin(thread, waiter, sleep.site) };
        let is_kept = self.weigh_if_kept(Measure::OffCpu, thread, [whole, sleep.shown], origin, span);
        if is_kept {
            // The JVM's own monitors mean nothing to the user.
            let is_the_jvms =
                sleep.wait().is_some_and(|it| matches!(it.kind, WaitKind::ClassInit | WaitKind::Vm));
            let blocked = Blocked { thread, pool, origin, span, sleep: &sleep };
            let subject = subject.filter(|_| !is_the_jvms);
            let continues = self.totals.add_blocked(&blocked, subject.clone());
            self.note_wait(&blocked, continues, subject);
        }
        Ok((worker_state, sleep.site.filter(|_| is_kept)))
    }

    fn note_wait(&mut self, blocked: &Blocked, continues: bool, subject: Option<String>) {
        let Blocked { thread, origin, span: Span { start, end, time, count, is_aggregated, .. }, .. } =
            *blocked;
        if let Some(site) = origin.site.filter(|_| self.query.with_idle || !origin.is_idle) {
            let (stack, aggregated) = (blocked.sleep.shown, is_aggregated.then_some((end - start, count)));
            self.note(Traced::Wait(TracedWait {
                thread,
                stack,
                site,
                start,
                time,
                aggregated,
                continues,
                subject,
            }));
        }
    }

    pub(super) fn add_virtual_wait(&mut self, wait: &VirtualWait) -> Result<(), Loss> {
        let (thread, range) =
            (self.catalog.virtual_threads(self.catalog.resolve_process(wait.pid)?), self.range());
        let context = Context { stack: wait.stack, executing: None, unforked: None, origin: None };
        let situation = self.catalog.resolve_context(thread, context)?;
        let time = if self.continues_earlier_one {
            wait.time
        } else {
            range.cut_since_reset(wait.start, wait.end).of_time(wait.time)
        };
        let sleep = self.classifier.sleep(&mut self.catalog, situation);
        let origin = Origin {
            is_idle: sleep.wait().is_some_and(|wait| wait.idle),
            ..self.origin(thread, sleep.task.map_or(Owner::Neither, Owner::Task), sleep.site)
        };
        // A sample of the threads does not tell how many waits there were.
        let (start, end) = (range.offset(wait.start), range.offset(wait.end));
        let span = Span { start, end, time, count: 0, is_aggregated: true, ends_unwoken: false, waker: None };
        if time > Nanos(0)
            && sleep.site.is_some()
            && self.weigh_if_kept(Measure::OffCpu, thread, [situation.stack, sleep.shown], origin, span)
        {
            let blocked = Blocked { thread, pool: None, origin, span, sleep: &sleep };
            self.totals.add_virtual_wait(&blocked, wait.grain);
            self.note_wait(&blocked, false, None);
        }
        Ok(())
    }
}
