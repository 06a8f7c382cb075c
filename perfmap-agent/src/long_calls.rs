//! Finds the methods that are in the midst of a long call, whose classes must not be replaced.
//!
//! Replacing a class marks its methods as old, and HotSpot's compilers refuse an old method: `ciMethod`'s
//! constructor finds it through `Dependencies::check_evol_method`. New calls get the new version, but a call that
//! is under way falls back to the interpreter and stays there. A loop in it then runs about twenty times as long.
//!
//! Frames have no identity, so one is taken for the same call for as long as its callers stay the same.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::Result;
use jni::Env;
use jni::objects::JObject;

use crate::classfile::can_loop;
use crate::jvm::{Frame, Jvmti, MethodId};
use crate::virtual_threads;

/// A call that outlasts this is long.
const WATCH_FOR: Duration = Duration::from_millis(250);
/// A long call may happen to end while it is watched, so the one that follows it is watched too.
const ROUNDS: usize = 2;
const LOOK_EVERY: Duration = Duration::from_millis(2);
/// Each look stops the JVM, so the pause after it is at least this many times as long.
const PAUSE_FACTOR: u32 = 10;
/// The JVM sets room aside for as many frames as are asked for, so only deep stacks are asked for more.
const DEPTHS: [usize; 3] = [128, 4096, 1 << 17];

/// How to tell one task from the next, since their stacks are alike.
pub struct Tasks<'a> {
    /// The hook that every task runs under.
    pub hook: MethodId,
    /// How many tasks a thread has begun.
    pub executed: &'a dyn Fn(&mut Env, &JObject) -> Result<i64>,
}

/// A frame with a loop ahead of it.
#[derive(PartialEq, Eq, Hash)]
struct Call {
    /// The thread's place in the list of threads.
    thread: usize,
    method: MethodId,
    /// A hash of its callers and of their places.
    callers: u64,
}

/// With each call that is in its thread's innermost task, how many tasks the thread had begun.
type Calls = HashMap<Call, Option<i64>>;

struct Search<'a> {
    jvmti: Jvmti,
    tasks: &'a Tasks<'a>,
    /// Frames are only compared with these, since the id of a method that has been replaced may be freed.
    methods: &'a HashSet<MethodId>,
    /// By method and bytecode index.
    loops_ahead: HashMap<(MethodId, usize), bool>,
}

/// Finds which of `methods` are in a long call with a loop ahead. That takes up to half a second if any is running.
pub fn find(
    env: &mut Env,
    jvmti: Jvmti,
    tasks: &Tasks,
    methods: &HashSet<MethodId>,
) -> Result<HashSet<MethodId>> {
    let mut long = HashSet::new();
    if methods.is_empty() {
        return Ok(long);
    }
    let mut search = Search { jvmti, tasks, methods, loops_ahead: HashMap::new() };
    for _ in 0..ROUNDS {
        let mut threads = jvmti.threads(env)?;
        if jvmti.java_version()? >= 21 {
            threads.extend(virtual_threads::list(env)?);
        }
        let mut calls = search.look(env, &threads, (0..threads.len()).collect())?;
        calls.retain(|call, _| !long.contains(&call.method));
        if calls.is_empty() {
            break;
        }
        long.extend(search.outlasting(env, &threads, calls)?.into_keys().map(|call| call.method));
    }
    Ok(long)
}

impl Search<'_> {
    fn outlasting(&mut self, env: &mut Env, threads: &[JObject], mut calls: Calls) -> Result<Calls> {
        let (start, mut last_look) = (Instant::now(), Duration::ZERO);
        while !calls.is_empty() && start.elapsed() < WATCH_FOR {
            std::thread::sleep(LOOK_EVERY.max(PAUSE_FACTOR * last_look).min(WATCH_FOR));
            let before = Instant::now();
            let watched: BTreeSet<_> = calls.keys().map(|call| call.thread).collect();
            let running = self.look(env, threads, watched.into_iter().collect())?;
            calls.retain(|call, executed| match (running.get(call), executed) {
                (Some(Some(now)), Some(then)) => now == then,
                (found, _) => found.is_some(),
            });
            last_look = before.elapsed();
        }
        Ok(calls)
    }

    /// `watched` are places in `threads`.
    fn look(&mut self, env: &mut Env, threads: &[JObject], mut watched: Vec<usize>) -> Result<Calls> {
        let mut calls = Calls::new();
        for depth in DEPTHS {
            let mut deeper = Vec::new();
            // About 16 MB of the JVM's memory at a time.
            for batch in watched.chunks((1 << 20) / depth) {
                let stacks =
                    self.jvmti.stacks(&batch.iter().map(|it| &threads[*it]).collect::<Vec<_>>(), depth)?;
                for (&thread, stack) in batch.iter().zip(stacks) {
                    if stack.len() == depth && depth != DEPTHS[DEPTHS.len() - 1] {
                        deeper.push(thread);
                    } else if stack.iter().any(|frame| self.methods.contains(&frame.method)) {
                        let executed = (self.tasks.executed)(env, &threads[thread])?;
                        calls.extend(self.calls_in(thread, &stack, executed));
                    }
                }
            }
            watched = deeper;
        }
        Ok(calls)
    }

    fn calls_in(&mut self, thread: usize, stack: &[Frame], executed: i64) -> Calls {
        let innermost_task = stack.iter().position(|frame| frame.method == self.tasks.hook).unwrap_or(0);
        let (mut callers, mut calls) = (DefaultHasher::new(), Calls::new());
        for (depth, frame) in stack.iter().enumerate().rev() {
            if self.has_loop_ahead(frame) {
                let call = Call { thread, method: frame.method, callers: callers.finish() };
                calls.insert(call, (depth < innermost_task).then_some(executed));
            }
            (frame.method, frame.bytecode_index).hash(&mut callers);
        }
        calls
    }

    fn has_loop_ahead(&mut self, frame: &Frame) -> bool {
        let Some(index) = frame.bytecode_index.filter(|_| self.methods.contains(&frame.method)) else {
            return false;
        };
        *self.loops_ahead.entry((frame.method, index)).or_insert_with(|| {
            self.jvmti.bytecode(frame.method).and_then(|code| can_loop(&code, index)).unwrap_or(true)
        })
    }
}
