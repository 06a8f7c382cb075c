//! Lists the executors that fjbpf can read from outside, and the classes whose fields that takes.
//!
//! Classes are named as the JVM has them, with slashes. A `*` is as in the table of frames, and allows for shaded copies.

/// A kind of executor that has threads of its own, and one queue for each of its objects.
pub struct ExecutorKind {
    /// What each of its threads runs, and that class's field for the executor.
    pub worker: &'static str,
    pub executor: &'static str,
    /// The executor's field for its queue.
    pub queue: &'static str,
    pub counted: Counted,
}

/// Where the tasks that have run are counted.
#[derive(Clone, Copy, PartialEq)]
pub enum Counted {
    /// As in `ThreadPoolExecutor`: by each worker, and by the executor for those that have ended.
    ByWorkers,
    /// By how far the head of the queue has moved.
    ByQueue,
}

/// An inner class's field for the object that it belongs to.
const OUTER: &str = "this$0";

#[rustfmt::skip]
const EXECUTORS: [ExecutorKind; 5] = [
    ExecutorKind { worker: "java/util/concurrent/ThreadPoolExecutor$Worker", executor: OUTER, queue: "workQueue", counted: Counted::ByWorkers },
    ExecutorKind { worker: "*org/apache/tomcat/util/threads/ThreadPoolExecutor$Worker", executor: OUTER, queue: "workQueue", counted: Counted::ByWorkers },
    ExecutorKind { worker: "*org/eclipse/jetty/util/thread/QueuedThreadPool$Runner", executor: OUTER, queue: "_jobs", counted: Counted::ByQueue },
    ExecutorKind { worker: "*io/netty/util/concurrent/SingleThreadEventExecutor$*", executor: OUTER, queue: "taskQueue", counted: Counted::ByQueue },
    ExecutorKind { worker: "kafka/server/KafkaRequestHandler", executor: "requestChannel", queue: "requestQueue", counted: Counted::ByQueue },
];

/// The only classes outside the JDK whose fields are listed.
const LISTED: [&str; 7] = [
    "kafka/server/KafkaRequestHandler",
    "kafka/network/RequestChannel",
    "*org/apache/tomcat/util/threads/ThreadPoolExecutor*",
    "*org/eclipse/jetty/util/thread/QueuedThreadPool*",
    "*org/eclipse/jetty/util/BlockingArrayQueue",
    "*io/netty/util/concurrent/SingleThreadEventExecutor*",
    "*org/jctools/queues/*",
];

impl ExecutorKind {
    pub fn of_worker(class: &str) -> Option<&'static Self> {
        EXECUTORS.iter().find(|kind| super::matches(kind.worker, class))
    }
}

pub fn is_part_of_an_executor(class: &str) -> bool {
    LISTED.iter().any(|pattern| super::matches(pattern, class))
}

/// The ways in which the agent hooks an executor's class. Its `executor_sites.rs` has the methods for each.
#[derive(Clone, Copy, PartialEq)]
pub enum Hooked {
    JdkPool,
    /// A copy of that, which may queue a task after it has refused it.
    TomcatPool,
    /// The worker of either.
    Worker,
    JettyPool,
    NettyLoop,
}

#[rustfmt::skip]
const HOOKED: [(&str, Hooked); 6] = [
    ("java/util/concurrent/ThreadPoolExecutor", Hooked::JdkPool),
    ("java/util/concurrent/ThreadPoolExecutor$Worker", Hooked::Worker),
    ("*org/apache/tomcat/util/threads/ThreadPoolExecutor", Hooked::TomcatPool),
    ("*org/apache/tomcat/util/threads/ThreadPoolExecutor$Worker", Hooked::Worker),
    ("*org/eclipse/jetty/util/thread/QueuedThreadPool", Hooked::JettyPool),
    ("*io/netty/util/concurrent/SingleThreadEventExecutor", Hooked::NettyLoop),
];

impl Hooked {
    pub fn of(class: &str) -> Option<Self> {
        HOOKED.iter().find(|(pattern, _)| super::matches(pattern, class)).map(|(_, way)| *way)
    }
}
