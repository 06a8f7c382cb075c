//! Makes a part of a run stand alone, or follow on from another.

use super::{
    Activity, Allocation, Burst, CallTimes, Calls, Collected, Collections, CpuLimit, Entry, Event,
    ExecutorLoad, ExecutorTasks, FullPipe, Gauges, Held, HookedTime, LockWaiter, PoolTakes, Queues,
    RunningHolder, Sample, SlowCall, Spawn, Standstill, StateInterval, Steal, Takes, TaskCounts, ThreadTimes,
    Throw, Tick, VirtualWait, Wakes,
};
use crate::units::Nanos;

impl Event {
    /// As if the run had begun at `start`.
    pub fn start_run_at(&mut self, start: Nanos) {
        if let Self::Begin(begin) = self {
            begin.session.start = start;
            begin.session.whole_run = false;
        }
    }

    /// A task log makes sense only from its start, so a reader that lacks that leaves it out.
    pub fn without_task_log(mut self) -> Option<Self> {
        if let Self::Process(process) = &mut self {
            process.logs_tasks = false;
        }
        (!matches!(self, Self::TaskLog(_) | Self::TaskGraph(_))).then_some(self)
    }

    /// Moves it along the monotonic clock.
    pub fn shift(&mut self, by: i64) {
        let moved = |time: Nanos| Nanos(time.0.saturating_add_signed(by));
        match self {
            Self::Begin(begin) => {
                begin.time = moved(begin.time);
                begin.session.start = moved(begin.session.start);
            }
            Self::Sample(Sample { time, .. })
            | Self::TaskCounts(TaskCounts { time, .. })
            | Self::Takes(Takes { time, .. })
            | Self::Steal(Steal { time, .. })
            | Self::ThreadTimes(ThreadTimes { time, .. })
            | Self::Tick(Tick { time, .. })
            | Self::Wakes(Wakes { time, .. })
            | Self::Spare(Spawn { time, .. })
            | Self::Spawn(Spawn { time, .. })
            | Self::Throw(Throw { time, .. })
            | Self::Standstill(Standstill { time, .. })
            | Self::FullPipe(FullPipe { time, .. })
            | Self::Queues(Queues { time, .. })
            | Self::PoolTakes(PoolTakes { time, .. })
            | Self::CpuLimit(CpuLimit { time, .. })
            | Self::LockWaiter(LockWaiter { time, .. })
            | Self::RunningHolder(RunningHolder { time, .. })
            | Self::Collections(Collections { time, .. })
            | Self::Gauges(Gauges { time, .. })
            | Self::Allocation(Allocation { time, .. })
            | Self::NativeAllocation(Allocation { time, .. })
            | Self::Collected(Collected { time, .. })
            | Self::Held(Held { time, .. })
            | Self::CallTimes(CallTimes { time, .. })
            | Self::SlowCall(SlowCall { time, .. })
            | Self::HookedTime(HookedTime { time, .. })
            | Self::Calls(Calls { time, .. }) => *time = moved(*time),
            Self::Footprint(it) => it.time = moved(it.time),
            Self::Reach(it) => it.time = moved(it.time),
            Self::StateInterval(StateInterval { start, end, .. })
            | Self::VirtualWait(VirtualWait { start, end, .. })
            | Self::ExecutorLoad(ExecutorLoad { start, end, .. })
            | Self::ExecutorTasks(ExecutorTasks { start, end, .. })
            | Self::Burst(Burst { start, end, .. })
            | Self::Activity(Activity { start, end, .. }) => (*start, *end) = (moved(*start), moved(*end)),
            Self::TaskLog(log) => {
                log.time = moved(log.time);
                for (_, entries) in &mut log.threads {
                    *entries = entries.iter().map(|it| Entry { time: moved(it.time), ..it }).collect();
                }
            }
            Self::Process(_)
            | Self::Thread(_)
            | Self::TaskType(_)
            | Self::Frame(_)
            | Self::Stack(_)
            | Self::WaitsOn(_)
            | Self::TaskGraph(_)
            | Self::Warning(_)
            | Self::End => {}
        }
    }
}
