//! Makes events for tests from a shorthand.

use crate::event::*;
use crate::units::{Birth, Nanos, Pid, TaskTypeId, Tid};

/// Root first. `c.` is `java.util.concurrent.`, `*` marks a body, `=` a bridge, `!` native code, and `<Base` a superclass.
pub fn frames(stack: &str) -> Vec<Frame> {
    let frame = |word: &str| {
        let (name, role) = match (word.split_at(1), word.split_once('<')) {
            (("*", name), _) => (name, Some(Role::Body)),
            (("!", name), _) => (name, None),
            (("=", name), _) => (name, Some(Role::Bridge)),
            (_, Some((name, parent))) if parent != "init>" => {
                (name, Some(Role::Extends(vec![parent.into()])))
            }
            _ => (word, None),
        };
        let name = name.strip_prefix("c.").map_or(name.into(), |name| format!("java.util.concurrent.{name}"));
        let kind = if word.starts_with('!') { FrameKind::Native } else { FrameKind::Compiled };
        Frame { role, ..Frame::new(name, kind) }
    };
    stack.split(' ').map(frame).collect()
}

/// One second of a hooked JVM with two workers. Each stack has that many samples of a millisecond.
pub fn events(stacks: &[(&str, usize)]) -> Vec<Event> {
    let (pid, time) = (Pid(40), Nanos::millis(1000));
    let mut events = Vec::new();
    let session = Session {
        start: Nanos(0),
        counter: Counter::CpuClock,
        frequency: 1000,
        nominal_hertz: 3_000_000_000,
        whole_run: false,
        without_ebpf: false,
        cycle_counter: None,
    };
    events.push(Event::Begin(Begin { session, time: Nanos(0), wall_clock: Nanos(0), utc_offset: 0 }));
    let (name, jvm_version) = ("Render".into(), Some("21.0.1".into()));
    events.push(Event::Process(Process {
        pid,
        birth: Birth(1),
        name,
        jvm_version,
        hooked: true,
        ..Process::default()
    }));
    for tid in [Tid(41), Tid(42)] {
        let pool = Some(Pool { id: 1, name: "render".into(), parallelism: Some(2) });
        events.push(Event::Thread(Thread {
            pid,
            tid,
            birth: Birth(2),
            name: format!("render-{tid}"),
            pool,
            executor: None,
        }));
        let [on_cpu, runnable] = [900, 100].map(Nanos::millis);
        events.push(Event::ThreadTimes(ThreadTimes { time, tid, on_cpu, runnable, ..Default::default() }));
        for (state, start, end) in [(State::OnCpu, Nanos(0), on_cpu), (State::Runnable, on_cpu, time)] {
            events.push(Event::StateInterval(StateInterval {
                tid,
                start,
                end,
                state,
                count: 1,
                aggregated: None,
                ends_unwoken: false,
                waker: None,
            }));
        }
    }
    let task_type = TaskTypeId(2);
    events.push(Event::TaskType(TaskType {
        pid,
        id: task_type,
        name: "Tile".into(),
        body: Some("Tile".into()),
    }));
    let counts = Counts { executed: 30, stolen: 3, forked: 39, unforked: 10 };
    events.push(Event::TaskCounts(TaskCounts { time, pid, task_type, counts }));
    events.push(Event::Takes(Takes { time, thief: Tid(42), victim: Some(Tid(41)), count: 3 }));
    events.push(Event::Takes(Takes { time, thief: Tid(41), victim: None, count: 1 }));

    let mut next = 0;
    for (stack, samples) in stacks {
        let (mut callers, executing) = (None, stack.contains("*Tile.").then_some(task_type));
        for frame in frames(stack) {
            events.push(Event::Frame(frame));
            events.push(Event::Stack(Stack { callers, frame: FrameId(next) }));
            callers = Some(StackId(next));
            next += 1;
        }
        let (stack, cpu) = (callers.unwrap(), Nanos::millis(1));
        let sample = Sample {
            time,
            tid: Tid(41),
            context: Context { stack, executing, unforked: None, origin: None },
            complete: true,
            cpu,
            cycles: 3_000_000,
            stride: Some(1),
            cycles_are_estimated: false,
            repeats: false,
            is_contended: false,
            rereads_end: false,
        };
        for _ in 0..*samples {
            events.push(Event::Sample(sample));
        }
    }
    events.push(Event::Tick(Tick { time, ..Tick::default() }));
    events
}
