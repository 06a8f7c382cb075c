//! Lists the things that a frame can mean.

bitflags::bitflags! {
    /// One frame can mean several of these. Most of a program's own frames mean none.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Meaning: u128 {
        // Whose code it is.

        /// The JDK's code, or the agent's.
        const JDK = 1 << 0;
        /// The JDK's, or that of a language or library that wraps the user's code in tasks of its own.
        const FRAMEWORK = 1 << 1;
        /// In a class that the JVM made for a lambda or a method reference.
        const LAMBDA = 1 << 2;
        /// A static initialiser.
        const CLASS_INITIALISER = 1 << 3;

        // Tasks and pools.

        /// Named as a task's body is. It is one if its class is a task and it takes no arguments.
        const BODY_NAME = 1 << 4;
        /// A task's `exec()`, which is the method that the pool calls.
        const EXEC = 1 << 5;
        /// In a base class whose `exec()` only calls the user's `compute()`.
        const CALLS_COMPUTE = 1 << 6;
        /// The pool calls it back on behalf of a task.
        const COMPLETION_CALLBACK = 1 << 7;
        /// In the implementation of streams.
        const STREAM = 1 << 8;
        /// The pool's own work, such as forking and joining.
        const POOL = 1 << 9;
        /// Not the pool's work, but it lies between one task's body and the next, and is folded away with the pool.
        const POOL_GLUE = 1 << 10;
        /// The loop that only a pool's worker runs.
        const WORKER_LOOP = 1 << 11;
        /// Looks for a task, or is about to wait for one.
        const SCAN = 1 << 12;
        /// Queues a task, or runs one that has been found.
        const QUEUE_OR_RUN = 1 << 13;
        /// Executes one task, on whichever thread.
        const EXECUTION = 1 << 14;
        /// Starts a spare thread in place of a worker that blocks.
        const COMPENSATION = 1 << 15;
        /// One of the agent's hooks.
        const HOOK = 1 << 16;
        /// The agent's wrapper around `exec()`.
        const EXEC_WRAPPER = 1 << 17;

        // Virtual threads.

        /// Any method of a virtual thread.
        const VIRTUAL_THREAD = 1 << 18;
        /// Runs a virtual thread on its carrier.
        const CARRIER = 1 << 19;
        /// Mounts a continuation. It is the last frame that belongs to the carrier.
        const MOUNT = 1 << 20;
        /// The first frames of a continuation, below the virtual thread's own code.
        const CONTINUATION_ENTRY = 1 << 21;
        /// Lies between those and the carrier's frames, but only while the whole stack is on the carrier.
        const CONTINUATION_GLUE = 1 << 52;
        /// Takes a virtual thread off its carrier.
        const YIELD = 1 << 53;
        /// Tops the stack of a virtual thread that has no carrier.
        const UNMOUNTED = 1 << 54;
        /// That thread waits only for a carrier.
        const RUNNABLE = 1 << 55;

        // Ways to wait in Java.

        /// Waits for a fork/join task to end.
        const JOIN = 1 << 22;
        /// Waits for a future, a thread or a process to end.
        const FUTURE = 1 << 23;
        /// In a lock's class.
        const LOCK = 1 << 24;
        /// Acquires a synchroniser. If the program calls it directly, that is a lock of the program's own making.
        const ACQUIRE = 1 << 25;
        /// Queues the thread for a lock that it did not get at once.
        const LOCK_QUEUE = 1 << 26;
        /// `Object.wait`.
        const OBJECT_WAIT = 1 << 27;
        /// Waits at a condition, a latch or a barrier.
        const CONDITION = 1 << 28;
        /// Waits for a semaphore.
        const PERMIT = 1 << 29;
        /// Waits for an element of a queue, or for room in one.
        const QUEUE = 1 << 30;
        /// `Thread.sleep`.
        const SLEEP = 1 << 31;
        /// Parks the thread.
        const PARK = 1 << 32;
        /// Parks it for a while. If the program calls it directly, that is a sleep.
        const TIMED_PARK = 1 << 33;
        /// Loads a class, under a lock for the class's name.
        const LOAD_CLASS = 1 << 34;
        /// In a package whose native methods do I/O.
        const IO = 1 << 35;
        /// A native method that reads from a descriptor.
        const READ = 1 << 75;
        /// In the implementation of sockets and channels.
        const SOCKET = 1 << 36;
        /// Waits for any of several sockets.
        const SELECT = 1 << 37;
        /// Waits for a connection.
        const ACCEPT = 1 << 58;
        /// An executor's worker runs its tasks from here.
        const RUNS_TASKS = 1 << 59;
        /// Waits for work, and runs none itself. A thread that sleeps anywhere inside it holds nothing up.
        const IDLE = 1 << 38;
        /// Waits for work, and also runs it. Only a sleep that it calls on the JDK for itself holds nothing up.
        const WORK_LOOP = 1 << 57;
        /// Waits under `--exact` for fjbpf to catch up with the task log.
        const PROFILER_WAIT = 1 << 39;

        /// Waits for room in a queue, or for a taker.
        const PUT = 1 << 60;
        /// Waits at a latch, a barrier or a phaser, for others to get through with something.
        const RENDEZVOUS = 1 << 61;
        /// Waits for a thread or an executor to end, or for a process.
        const AWAITS_END = 1 << 62;
        /// Waits for a child process to end.
        const AWAITS_CHILD = 1 << 74;
        /// Tells a fork/join pool that the task is about to block.
        const MANAGED_BLOCK = 1 << 63;
        /// Takes a connection or another object from a pool of them.
        const BORROW = 1 << 69;
        /// Runs tasks at set times, or waits for the next one to be due.
        const TIMER = 1 << 64;

        // Other things that cost time.

        /// A constructor.
        const CONSTRUCTOR = 1 << 65;
        /// Makes an exception, or looks for its handler.
        const THROW = 1 << 66;
        /// Runs a task, and puts whatever that throws into its future.
        const KEEPS_FAILURE = 1 << 70;
        /// Runs a periodic task, which is never run again once it has thrown.
        const REPEATS = 1 << 71;
        /// Throws a future's failure at a caller that has asked for its result.
        const REPORTS_FAILURE = 1 << 72;
        /// Makes a class from its bytes.
        const DEFINES_CLASS = 1 << 76;
        /// Asks for a collection.
        const EXPLICIT_GC = 1 << 67;
        /// Has the JVM stop all threads for something other than a collection, such as a thread dump.
        const STOPS_THREADS = 1 << 73;
        /// Makes, starts or ends a platform thread.
        const THREAD_LIFE = 1 << 68;

        // Native code.

        /// The JVM stops threads here: for a safepoint, or until the heap has room.
        const VM_STOP = 1 << 40;
        /// The JVM allocates an object.
        const VM_ALLOCATION = 1 << 41;
        /// The stub through which compiled code has the JVM allocate.
        const ALLOCATION_STUB = 1 << 42;
        /// The JVM enters a monitor, or waits on one.
        const VM_MONITOR = 1 << 43;
        /// The JVM loads, links or initialises a class.
        const VM_CLASS_INIT = 1 << 44;
        /// Other code of the JVM's that takes the JVM's own locks.
        const VM_RUNTIME = 1 << 45;
        /// Somewhere in a JVM whose library has no symbols.
        const VM_UNNAMED = 1 << 46;
        /// A GC worker with no work left spins here before it sleeps.
        const GC_SPIN = 1 << 47;
        /// The C library waits for any of several files, or for a connection.
        const POLL = 1 << 48;
        /// A wait that event loops use. The JDK's reads with a timeout use a plain `poll`.
        const EVENT_LOOP = 1 << 49;
        /// The thread is in a page fault.
        const PAGE_FAULT = 1 << 50;
        /// The page fault waits for the page to be read from a file or from swap.
        const PAGE_READ = 1 << 51;
        /// No code, but a thread's state. It stays where native frames are folded away.
        const STATE = 1 << 56;
    }
}
