//! Lists the names that fjbpf knows in the JDK, in libraries and in HotSpot. To teach it another, add a row.
//!
//! A pattern is a whole name, or has a `*` at either end for any characters, dots too. `!name` is any name but that.

use super::{
    AWAITING_CARRIER, AWAITING_CPU, Meaning as M, PAGE_FAULT, PAGE_READ, STOPPED, UNMOUNTED,
    UNMOUNTED_AT_MONITOR,
};

/// A meaning, a pattern for the class, and patterns for its methods.
type JavaRow = (M, &'static str, &'static [&'static str]);
/// A meaning, and patterns for functions.
type NativeRow = (M, &'static [&'static str]);

const ANY: &[&str] = &["*"];
const NO_CONSTRUCTOR: &[&str] = &["!<init>"];

/// Libraries use `com.sun` too, so only the JDK's own parts of it are listed.
#[rustfmt::skip]
pub const JDK_PACKAGES: &[&str] = &[
    "java.", "javax.", "jdk.", "sun.", "fjbpf.agent.",
    "com.sun.crypto.", "com.sun.jmx.", "com.sun.jndi.", "com.sun.management.", "com.sun.net.", "com.sun.org.apache.", "com.sun.security.",
];

/// These rows apply to any class.
#[rustfmt::skip]
pub const LIBRARIES: &[JavaRow] = &[
    // The Java language.
    (M::LAMBDA, "*$$Lambda*", ANY),
    (M::CLASS_INITIALISER, "*", &["<clinit>"]),
    (M::CONSTRUCTOR, "*", &["<init>"]),
    (M::BODY_NAME, "*", &["compute", "exec"]),
    (M::EXEC, "*", &["exec"]),

    // Languages and actor libraries, which wrap the user's code in tasks of their own.
    (M::FRAMEWORK, "scala.*", ANY),
    (M::FRAMEWORK, "clojure.*", ANY),
    (M::FRAMEWORK, "akka.*", ANY),
    (M::FRAMEWORK, "org.apache.pekko.*", ANY),

    // Thread pools. The first two rows cover the JDK's, and copies of it such as Tomcat's.
    (M::IDLE, "*ThreadPoolExecutor", &["getTask"]),
    (M::RUNS_TASKS, "*ThreadPoolExecutor", &["runWorker"]),
    (M::RUNS_TASKS, "org.eclipse.jetty.util.thread.QueuedThreadPool", &["runJob"]),
    (M::RUNS_TASKS, "*io.netty.util.concurrent.AbstractEventExecutor", &["safeExecute", "runTask"]),
    (M::IDLE, "org.eclipse.jetty.io.ManagedSelector", &["select"]),
    (M::IDLE, "*io.netty.channel.nio.Nio*", &["select"]),
    (M::IDLE, "org.eclipse.jetty.util.thread.QueuedThreadPool$Runner", &["idleJobPoll"]),
    (M::IDLE, "org.eclipse.jetty.util.thread.ReservedThreadExecutor$ReservedThread", &["waitForTask", "reservedWait"]),
    (M::IDLE, "io.netty.util.concurrent.SingleThreadEventExecutor", &["takeTask"]),
    (M::IDLE, "io.netty.util.concurrent.GlobalEventExecutor", &["takeTask"]),
    (M::IDLE, "io.netty.util.HashedWheelTimer$Worker", &["waitForNextTick"]),
    (M::IDLE, "kotlinx.coroutines.scheduling.CoroutineScheduler$Worker", &["park"]),
    (M::WORK_LOOP, "kotlinx.coroutines.DefaultExecutor", &["run"]),

    // Pools of connections and of other objects, which name that method much alike.
    (M::BORROW, "*", &["borrow*", "lease*", "checkout*", "checkOut*", "getConnection", "takeConnection", "acquireConnection", "getResource"]),
    (M::BORROW, "*Pool", &["acquire*", "take", "get", "allocate", "obtain"]),

    // A Kafka broker's threads.
    (M::IDLE, "kafka.network.RequestChannel", &["receiveRequest"]),
    (M::IDLE, "org.apache.kafka.coordinator.common.runtime.EventAccumulator", &["poll"]),
    (M::IDLE, "org.apache.kafka.raft.internals.BlockingMessageQueue", &["poll"]),
    (M::IDLE, "*.LogDirFailureChannel", &["takeNextOfflineLogDir"]),
    (M::IDLE, "org.apache.kafka.server.util.ShutdownableThread", &["pause"]),
    (M::WORK_LOOP, "org.apache.kafka.server.util.timer.SystemTimer", &["advanceClock"]),
    (M::WORK_LOOP, "org.apache.kafka.queue.KafkaEventQueue$EventHandler", &["handleEvents"]),
    (M::WORK_LOOP, "*.ClientQuotaManager$ThrottledChannelReaper", &["doWork"]),

    // A server's main thread, which waits for the server to be stopped.
    (M::IDLE, "org.apache.catalina.core.StandardServer", &["await"]),
    (M::IDLE, "org.eclipse.jetty.server.Server", &["join"]),
    (M::IDLE, "reactor.netty.transport.ServerTransport", &["bindUntilJavaShutdown"]),
    (M::IDLE, "kafka.server.KafkaRaftServer", &["awaitShutdown"]),
];

/// These rows apply only within [`JDK_PACKAGES`]. They list the names of every JDK from 8 on.
#[rustfmt::skip]
pub const JDK: &[JavaRow] = &[
    // Fork/join.
    (M::POOL, "java.util.concurrent.ForkJoinTask", NO_CONSTRUCTOR),
    (M::POOL, "java.util.concurrent.CountedCompleter", NO_CONSTRUCTOR),
    (M::POOL, "java.util.concurrent.ForkJoinPool*", ANY),
    (M::POOL, "java.util.concurrent.ForkJoinWorkerThread*", ANY),
    (M::POOL_GLUE, "java.util.concurrent.ForkJoinTask$*", NO_CONSTRUCTOR),
    (M::POOL_GLUE, "java.util.concurrent.Recursive*", NO_CONSTRUCTOR),
    (M::CALLS_COMPUTE, "java.util.concurrent.RecursiveAction", ANY),
    (M::CALLS_COMPUTE, "java.util.concurrent.RecursiveTask", ANY),
    (M::CALLS_COMPUTE, "java.util.concurrent.CountedCompleter", ANY),
    (M::COMPLETION_CALLBACK, "*", &["onCompletion"]),
    (M::STREAM, "java.util.stream.*", ANY),
    (M::WORKER_LOOP, "java.util.concurrent.ForkJoinPool", &["runWorker"]),
    (M::EXECUTION, "java.util.concurrent.ForkJoinTask", &["doExec"]),
    (M::COMPENSATION, "java.util.concurrent.ForkJoinPool", &["tryCompensate"]),
    (M::MANAGED_BLOCK, "java.util.concurrent.ForkJoinPool", &["managedBlock"]),
    (M::SCAN, "java.util.concurrent.ForkJoin*", &[
        "runWorker", "scan", "awaitWork", "deactivate", "awaitJoin", "helpJoin", "helpStealer", "helpComplete",
        "helpQuiesce", "helpQuiescePool", "tryCompensate", "awaitDone",
    ]),
    (M::QUEUE_OR_RUN, "java.util.concurrent.*", &[
        "doExec", "topLevelExec", "runTask", "fork", "tryRemove", "tryRemoveAndExec", "tryUnpush",
    ]),
    (M::JOIN, "java.util.concurrent.ForkJoinTask", &["*waitDone*", "doJoin", "doInvoke", "get"]),
    (M::JOIN, "java.util.concurrent.ForkJoinPool", &["awaitJoin", "*Quiesce*"]),

    // The agent.
    (M::HOOK, "java.util.concurrent.Fjbpf*", ANY),
    (M::HOOK, "fjbpf.agent.*", &["origin"]),
    (M::POOL_GLUE, "java.util.concurrent.Fjbpf*", NO_CONSTRUCTOR),
    (M::EXEC_WRAPPER, "java.util.concurrent.FjbpfHooks*", ANY),
    (M::PROFILER_WAIT, "fjbpf.agent.*", &["nextChunk"]),

    // Virtual threads.
    (M::VIRTUAL_THREAD, "java.lang.VirtualThread*", ANY),
    (M::CARRIER, "java.lang.VirtualThread", &["runContinuation"]),
    (M::MOUNT, "jdk.internal.vm.Continuation", &["run"]),
    (M::CONTINUATION_ENTRY, "jdk.internal.vm.Continuation", &["enter*"]),
    (M::CONTINUATION_GLUE, "jdk.internal.vm.Continuation", &["enterSpecial"]),
    (M::YIELD, "jdk.internal.vm.Continuation", &["yield", "yield0"]),
    (M::YIELD, "java.lang.VirtualThread", &["yieldContinuation"]),
    (M::PARK, "java.lang.VirtualThread", &["parkNanos"]),

    // Locks and conditions.
    (M::LOCK, "java.util.concurrent.locks.ReentrantLock*", ANY),
    (M::LOCK, "java.util.concurrent.locks.ReentrantReadWriteLock*", ANY),
    (M::LOCK, "java.util.concurrent.locks.StampedLock*", ANY),
    (M::ACQUIRE, "java.util.concurrent.locks.AbstractQueued*", &["acquire", "acquireInterruptibly", "tryAcquireNanos"]),
    (M::LOCK_QUEUE, "java.util.concurrent.locks.AbstractQueuedSynchronizer", &["acquire*"]),
    (M::OBJECT_WAIT, "java.lang.Object", &["wait*"]),
    (M::CONDITION, "*", &["await*"]),
    (M::CONDITION, "java.util.concurrent.Phaser*", ANY),
    (M::RENDEZVOUS, "java.util.concurrent.CountDownLatch", ANY),
    (M::RENDEZVOUS, "java.util.concurrent.CyclicBarrier", ANY),
    (M::RENDEZVOUS, "java.util.concurrent.Phaser", ANY),
    (M::PERMIT, "java.util.concurrent.Semaphore*", ANY),
    (M::LOAD_CLASS, "*ClassLoader", &["loadClass*"]),

    // Futures.
    (M::FUTURE, "java.util.concurrent.CompletableFuture*", ANY),
    (M::FUTURE, "java.util.concurrent.FutureTask*", ANY),
    (M::FUTURE, "*StructuredTaskScope*", ANY),
    (M::FUTURE.union(M::AWAITS_END), "java.lang.Thread", &["join"]),
    (M::FUTURE.union(M::AWAITS_END), "*", &["awaitTermination", "waitFor"]),
    (M::AWAITS_CHILD, "java.lang.*", &["waitFor"]),

    // Queues.
    (M::QUEUE, "*BlockingQueue*", ANY),
    (M::QUEUE, "*BlockingDeque*", ANY),
    (M::QUEUE, "*TransferQueue*", ANY),
    (M::QUEUE, "*SynchronousQueue*", ANY),
    (M::QUEUE, "*DelayQueue*", ANY),
    (M::QUEUE, "*WorkQueue*", ANY),
    (M::QUEUE, "*ReferenceQueue*", ANY),
    (M::QUEUE, "java.util.concurrent.Exchanger*", ANY),
    (M::PUT, "*Queue", &["put", "offer", "transfer", "tryTransfer"]),
    (M::PUT, "*Deque", &["put*", "offer*"]),

    // Timers.
    (M::TIMER, "java.util.concurrent.ScheduledThreadPoolExecutor$*", &["run", "take", "poll"]),
    (M::TIMER, "java.util.concurrent.DelayScheduler", &["loop"]),
    (M::TIMER, "java.util.TimerThread", ANY),

    // Exceptions, collections and threads.
    (M::THROW, "java.lang.Throwable", &["<init>", "fillInStackTrace"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.FutureTask", &["run", "runAndReset"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.ForkJoinTask", &["doExec"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.ForkJoinTask$*", &["exec"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.Fjbpf*", &["exec"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.CompletableFuture$*", &["run", "tryFire"]),
    (M::KEEPS_FAILURE, "java.util.concurrent.CompletableFuture", &["uni*", "bi*"]),
    (M::REPEATS, "java.util.concurrent.FutureTask", &["runAndReset"]),
    (M::REPORTS_FAILURE, "java.util.concurrent.*", &["report", "reportGet", "reportJoin", "report*Exception"]),
    (M::DEFINES_CLASS, "java.lang.ClassLoader", &["defineClass*"]),
    (M::DEFINES_CLASS, "java.lang.reflect.Proxy", &["defineClass0"]),
    (M::DEFINES_CLASS, "*.misc.Unsafe", &["defineClass*", "defineAnonymousClass*"]),
    (M::EXPLICIT_GC, "java.lang.Runtime", &["gc"]),
    (M::STOPS_THREADS, "java.lang.Thread", &["dumpThreads"]),
    (M::STOPS_THREADS, "sun.management.ThreadImpl", &["getThreadInfo1", "dumpThreads0", "find*DeadlockedThreads0"]),
    (M::STOPS_THREADS, "sun.instrument.InstrumentationImpl", &["redefineClasses0", "retransformClasses0"]),
    (M::STOPS_THREADS, "*.DiagnosticCommandImpl", &["executeDiagnosticCommand"]),
    (M::STOPS_THREADS, "*.HotSpotDiagnostic", &["dumpHeap0"]),
    (M::THREAD_LIFE, "java.lang.Thread", &["<init>", "start*", "exit"]),

    // Sleeps and parks.
    (M::SLEEP, "java.lang.Thread", &["sleep*"]),
    (M::PARK, "*", &["park"]),
    (M::TIMED_PARK, "*", &["parkNanos"]),

    // I/O.
    (M::IO, "java.io.*", ANY),
    (M::IO, "java.net.*", ANY),
    (M::IO, "java.nio.*", ANY),
    (M::IO, "sun.nio.*", ANY),
    (M::IO, "java.lang.Process*", ANY),
    (M::READ, "sun.nio.ch.*", &["read0", "readv0"]),
    (M::READ, "java.net.SocketInputStream", &["socketRead0"]),
    (M::READ, "java.io.FileInputStream", &["read0", "readBytes"]),
    (M::SOCKET, "sun.nio.ch.*", ANY),
    (M::SELECT, "*SelectorImpl", ANY),
    (M::SELECT, "sun.nio.ch.EPollPort$EventHandlerTask", &["poll"]),
    (M::ACCEPT, "java.net.*", &["accept"]),
    (M::ACCEPT, "sun.*", &["accept"]),

    // The JDK's own loops that run as tasks of an executor.
    (M::IDLE, "*Process*", &["waitForProcessExit*"]),
    (M::WORK_LOOP, "sun.rmi.transport.tcp.TCPTransport", &["handleMessages"]),
];

/// Names are matched without their leading underscores.
#[rustfmt::skip]
pub const NATIVE: &[NativeRow] = &[
    // HotSpot's functions and stubs.
    (M::VM_STOP, &[
        "*Safepoint*", "*VMThread::execute*", "*Heap::*", "*CollectorPolicy::*", "*Allocator::*", "*GCLocker*",
        "*GC_locker*", "*ShenandoahPacer*", "*ShenandoahControl*", "*ShenandoahGenerationalControl*", "*ZDriver*",
    ]),
    (M::VM_ALLOCATION, &["*allocat*", "*Allocat*"]),
    (M::ALLOCATION_STUB, &["*new_instance*", "*_array*"]),
    (M::VM_MONITOR, &["*ObjectMonitor::*", "*ObjectSynchronizer::*", "*monitorenter*", "*monitor_locking*"]),
    (M::VM_CLASS_INIT, &["*::initialize_impl*", "*::link_class_impl*", "*SystemDictionary::*"]),
    (M::VM_RUNTIME, &["*Mutex::*", "*Monitor::*", "*Runtime::*", "*Runtime1::*", "*CompileBroker::*", "*JVM_*", "*jni_*"]),
    (M::THROW, &["*::handle_exception_C*", "*::rethrow_C", "*::exception_handler_for_*", "*exception_handler_for_pc*"]),
    (M::VM_UNNAMED, &["[libjvm.so]"]),
    (M::GC_SPIN, &["*::offer_termination"]),

    // The C library, and libraries that have an event loop of their own, such as Netty's native transports.
    (M::POLL, &["epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "accept", "accept4", "io_uring_enter"]),
    (M::EVENT_LOOP, &["*epoll_*", "*accept*", "*io_uring_enter*"]),

    // What fjbpf puts on top of the stack of a thread that is not running.
    (M::STATE, &[AWAITING_CPU, AWAITING_CARRIER, STOPPED]),
    (M::UNMOUNTED, &[UNMOUNTED, UNMOUNTED_AT_MONITOR, AWAITING_CARRIER]),
    (M::VM_MONITOR, &[UNMOUNTED_AT_MONITOR]),
    (M::RUNNABLE, &[AWAITING_CARRIER]),

    // The kernel.
    (M::PAGE_FAULT, &[PAGE_FAULT, PAGE_READ]),
    (M::PAGE_READ, &[PAGE_READ]),
];
