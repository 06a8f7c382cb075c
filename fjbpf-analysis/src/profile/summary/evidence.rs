//! Defines what the findings need of a JVM beyond its tables. None of it is in the JSON.

use fjbpf_common::frameworks::Meaning;
use fjbpf_model::event::AwaitedKind;
use fjbpf_model::units::Nanos;

use crate::profile::{Wait, WaitKind};

/// In each list of [`Spot`]s the heaviest comes first.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The CPUs that the process can have, in whole or in part.
    pub cpus: Option<f64>,
    /// The recording has what it takes to follow a wait to its cause.
    pub shows_standstills: bool,
    pub crews: Vec<Crew>,
    /// The wait-for graph, as it stood at the end.
    pub parties: Vec<Party>,
    /// How many CPUs the program's own code kept busy in the last two seconds.
    pub recent_load: f64,
    /// CPU time for making and catching exceptions. The detail is the exception's class.
    pub throwing: Vec<Spot>,
    /// The exceptions that nothing catches before a future does, by their count, with their class; and those of them that end a
    /// periodic task.
    pub failures: Vec<Spot>,
    pub ended_timers: Vec<Spot>,
    /// How often a future's failure was thrown at a caller.
    pub failures_reported: u64,
    /// If exceptions came too fast to go on counting them: for how long they had come so.
    pub throws_counted_for: Option<Nanos>,
    /// CPU time at variables that several CPUs were updating. The detail is the JDK's method that was called.
    pub contended: Vec<Spot>,
    /// Samples that read the end of a socket or a pipe again, with the JDK's method; and the time from the first to the last.
    pub rereading: Vec<Spot>,
    pub rereading_for: Nanos,
    /// CPU time while other threads waited for this one to stop for a safepoint.
    pub late_for_safepoints: Vec<Spot>,
    /// Time in calls that ask for a collection.
    pub explicit_gc: Vec<Spot>,
    /// Time in calls that stop all threads for anything else.
    pub stopping: Vec<Spot>,
    /// Time waiting for a collection that the thread's own allocation has set off.
    pub needing_heap: Vec<Spot>,
    /// CPU time in fork/join tasks, on threads that are no pool's.
    pub helping: Vec<Spot>,
    /// CPU time in making classes from their bytes. The detail is the JDK's method that was called.
    pub defining_classes: Vec<Spot>,
    /// Starts of threads, by their count. The detail is the JDK's method that was called.
    pub spawns: Vec<Spot>,
    /// The sampled CPU time that went on making, starting and ending threads.
    pub thread_life_cpu: Nanos,
}

/// Time at one line of the user's code.
#[derive(Clone, Default)]
pub struct Spot {
    pub time: Nanos,
    pub count: u64,
    pub place: Option<String>,
    pub detail: Option<String>,
    /// The places in [`Evidence::crews`] of those whose time it is.
    pub crews: Vec<usize>,
}

/// Threads that do the same work: a pool's or an executor's workers, a group of plain threads, or all virtual threads.
#[derive(Clone, Default)]
pub struct Crew {
    pub name: String,
    pub kind: CrewKind,
    /// All that the frames of its sleeps mean.
    pub meanings: Meaning,
    /// Its threads wait for work in a poll, so each serves many connections.
    pub is_event_loop: bool,
    /// These are summed over its threads. Idle waits are a part of the time alive.
    pub alive: Nanos,
    pub idle: Nanos,
    pub on_cpu: Nanos,
    pub runnable: Nanos,
    pub running: Vec<Spot>,
    /// Idle waits aside, the longest first.
    pub waits: Vec<CrewWait>,
    /// Of each thread that was started during the run: when, and for how long it lived or has lived, and whether it has ended.
    pub started: Vec<Started>,
    /// How many executors of its name and class had workers at the end.
    pub instances: usize,
    /// The time that tasks spent in the queue of each of those, the longest first.
    pub queue_waits: Vec<Nanos>,
    /// The tasks in its queues at the end, if those can be read.
    pub left_queued: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CrewKind {
    /// With its id.
    Pool(u32),
    /// With its class.
    Executor(String),
    #[default]
    Threads,
    Virtual,
}

#[derive(Clone, Copy)]
pub struct Started {
    /// From the start of the profile.
    pub at: Nanos,
    pub life: Nanos,
    pub idle: Nanos,
    pub has_ended: bool,
}

/// How a thread sleeps, as its stack tells.
#[derive(Clone)]
pub struct Sleeping {
    pub wait: Wait,
    pub place: Option<String>,
    /// The line that called the method of that place.
    pub caller: Option<String>,
    pub nested: Option<Nested>,
    /// The JDK's method that was called at the place.
    pub call: Option<String>,
    /// What that and the JDK's frames above it mean, and what all the frames do.
    pub calls: Meaning,
    pub frames: Meaning,
}

/// The method that waits is on the stack twice, and its outer call is past the line that waits. So the thread has had one turn there already.
#[derive(Clone)]
pub struct Nested {
    pub method: String,
    /// The line by which the outer call leads to the inner one.
    pub through: String,
}

/// A crew's time asleep at one line.
#[derive(Clone)]
pub struct CrewWait {
    pub sleeping: Sleeping,
    pub time: Nanos,
    pub count: u64,
    /// How many of its threads have waited there.
    pub threads: usize,
    /// Of the waits there that a thread was seen to end: the share ended by one that waits there too, and the crew that ended most.
    pub ended_by_peers: Option<f64>,
    pub ended_by: Option<usize>,
    /// How long before the end of the profile that last happened.
    pub last_ended: Option<Nanos>,
}

/// A thread of either kind.
#[derive(Clone)]
pub struct Party {
    pub name: String,
    pub crew: Option<usize>,
    pub state: PartyState,
    /// For how long it has been in that state.
    pub time: Nanos,
    pub awaits: Option<Awaits>,
    /// It waits for this child process, as `gzip (pid 42)`, which has long been unable to write to the JVM.
    pub blocked_child: Option<String>,
}

#[derive(Clone)]
pub enum PartyState {
    Active,
    /// At one place, where nothing but its own time-outs has woken it.
    Asleep(Sleeping),
    /// On a CPU, in a loop that goes through the same few states. The detail is the JDK's method that was called.
    Spinning(Spot),
    Ended,
}

/// Something that only one thread can give.
#[derive(Clone)]
pub struct Awaits {
    pub kind: AwaitedKind,
    pub class: Option<String>,
    /// That thread's place in [`Evidence::parties`].
    pub from: Option<usize>,
    /// For how long this is known to have been so.
    pub seen_for: Nanos,
}

impl Crew {
    /// The time in which its threads had something to do.
    pub fn active(&self) -> Nanos {
        self.alive - self.idle
    }

    /// The same without sleeps outside any task, with which a loop paces itself.
    pub fn unpaced(&self) -> Nanos {
        let is_pause = |it: &Sleeping| it.wait.kind == WaitKind::Sleep && !it.is_in_task();
        self.active() - self.waits.iter().filter(|it| is_pause(&it.sleeping)).map(|it| it.time).sum()
    }
}

impl Sleeping {
    /// Whether the thread is in the middle of a task.
    pub fn is_in_task(&self) -> bool {
        self.frames.intersects(Meaning::RUNS_TASKS | Meaning::EXECUTION | Meaning::CONTINUATION_ENTRY)
    }
}

impl Party {
    pub fn sleeping(&self) -> Option<&Sleeping> {
        if let PartyState::Asleep(sleeping) = &self.state { Some(sleeping) } else { None }
    }
}
