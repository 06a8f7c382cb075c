package java.util.concurrent;

import static java.util.Objects.requireNonNull;

import fjbpf.stub.Unsafe;

/**
 * Reads the JDK's private fields, and so runs no accessor that a program could override.
 *
 * <p>Classes are loaded but never initialised: that would create the common pool before the program has
 * had its chance to configure it.
 */
final class FjbpfFields2 {
    static final Unsafe U = Unsafe.getUnsafe();

    private static final String QUEUE = "java.util.concurrent.ForkJoinPool$WorkQueue";
    private static final Class<?> VIRTUAL = load("java.lang.VirtualThread");
    private static final Class<?> PLACEHOLDER = load("java.util.concurrent.ForkJoinPool$EmptyTask");
    private static final Class<?> EXECUTED = load("java.util.concurrent.ForkJoinTask$RunnableExecuteAction");
    private static final long CARRIER = offset(VIRTUAL, "carrierThread");
    private static final long CONTINUES = offset(VIRTUAL, "runContinuation");
    private static final long ID = offset(Thread.class, "tid");
    private static final long VM_THREAD = offset(Thread.class, "eetop");
    private static final long POOL = offset(ForkJoinWorkerThread.class, "pool");
    private static final long OWN_QUEUE = offset(ForkJoinWorkerThread.class, "workQueue");
    private static final long QUEUES =
            Math.max(offset(ForkJoinPool.class, "queues"), offset(ForkJoinPool.class, "workQueues"));
    /** Only JDKs on which it can change have this field. */
    private static final long PARALLELISM = offset(ForkJoinPool.class, "parallelism");

    private static final long BASE = offset(load(QUEUE), "base");
    private static final long TOP = offset(load(QUEUE), "top");
    private static final long OWNER = offset(load(QUEUE), "owner");
    private static final long SOURCE = offset(load(QUEUE), "source");
    private static final long TAKES = offset(load(QUEUE), "nsteals");

    private static final long STATE = offset(VIRTUAL, "state");
    /** VirtualThread.STARTED. */
    private static final int STARTED = 1;

    private static final Class<?> TIMER = load("java.util.concurrent.ScheduledThreadPoolExecutor$ScheduledFutureTask");
    private static final long DUE = offset(TIMER, "time");
    private static final long WORKERS = offset(ThreadPoolExecutor.class, "workers");
    private static final long WORKERS_THREAD = offset(load("java.util.concurrent.ThreadPoolExecutor$Worker"), "thread");

    static final boolean COMPLETE =
            ID > 0 && VM_THREAD > 0 && POOL > 0 && OWNER > 0 && TAKES > 0 && (VIRTUAL == null || CARRIER > 0);

    /** Whether the queue that a worker last took from can be found. */
    static final boolean HAS_SOURCES = OWN_QUEUE > 0 && QUEUES > 0 && SOURCE > 0;

    private FjbpfFields2() {}

    static boolean isVirtual(Thread thread) {
        return thread.getClass() == VIRTUAL;
    }

    /** Whether `holder` has a virtual thread in hand for some other purpose than to run it, as its timers do. */
    static boolean holdsWithoutRunning(Object holder, Object held) {
        return held.getClass() == VIRTUAL && CONTINUES > 0 && U.getReference(held, CONTINUES) != holder;
    }

    /** Whether a virtual thread has been started, and is yet to run. */
    static boolean isStarting(Thread virtual) {
        return STATE > 0 && U.getIntVolatile(virtual, STATE) == STARTED;
    }

    /** How long ago a scheduled task was due, or -1 for any other. */
    static long lateness(Object task) {
        return task.getClass() == TIMER && DUE > 0 ? Math.max(0, System.nanoTime() - U.getLong(task, DUE)) : -1;
    }

    /** The id of one of an executor's threads, or 0. Its set of them is read without its lock. */
    static long anyWorker(Object executor) {
        try {
            if (executor instanceof ThreadPoolExecutor && WORKERS > 0 && WORKERS_THREAD > 0) {
                for (Object worker : (Iterable<?>) U.getReference(executor, WORKERS)) {
                    return id((Thread) requireNonNull(U.getReference(requireNonNull(worker), WORKERS_THREAD)));
                }
            }
        } catch (RuntimeException changedMeanwhile) {
            // Its next take tells.
        }
        return 0;
    }

    /** 0 if it is fixed. */
    static int parallelism(ForkJoinPool pool) {
        return PARALLELISM < 0 ? 0 : U.getInt(pool, PARALLELISM);
    }

    /** JDK 8 leaves one of these in a queue where it has removed a task. Taking it is no steal. */
    static boolean isPlaceholder(Object task) {
        return task != null && task.getClass() == PLACEHOLDER;
    }

    /** The pool wraps what it is given to execute in one of these, and hands it to nobody who could join it. */
    static boolean isUnjoinable(Object task) {
        return task.getClass() == EXECUTED;
    }

    /** The platform thread that runs the current thread. */
    static Thread carrier(Thread current) {
        return isVirtual(current) ? (Thread) U.getReference(current, CARRIER) : current;
    }

    static long id(Thread thread) {
        return U.getLong(thread, ID);
    }

    static long vmThread(Thread thread) {
        return U.getLong(thread, VM_THREAD);
    }

    static ForkJoinPool pool(Thread thread) {
        return thread instanceof ForkJoinWorkerThread ? (ForkJoinPool) U.getReference(thread, POOL) : null;
    }

    /** Null for a submission queue. */
    static Thread owner(Object queue) {
        return (Thread) U.getReference(queue, OWNER);
    }

    static long ownerId(Object queue) {
        Thread owner = owner(queue);
        return owner == null ? 0 : id(owner);
    }

    static Object ownQueue(Thread worker) {
        return worker instanceof ForkJoinWorkerThread && OWN_QUEUE > 0 ? U.getReference(worker, OWN_QUEUE) : null;
    }

    static int takes(Object queue) {
        return U.getInt(queue, TAKES);
    }

    /** Null before the pool's first task. Workers' queues have odd indices. */
    static Object[] queues(ForkJoinPool pool) {
        return QUEUES < 0 || BASE < 0 || TOP < 0 ? null : (Object[]) U.getReference(pool, QUEUES);
    }

    static int base(Object queue) {
        return U.getIntVolatile(queue, BASE);
    }

    static int top(Object queue) {
        return U.getIntVolatile(queue, TOP);
    }

    /** The {@link #ownerId} of the queue that a worker's queue last took from, or -1 if that is not known. */
    static long sourceOwnerId(Object queue) {
        ForkJoinPool pool = queue == null ? null : pool(owner(queue));
        if (pool == null || QUEUES < 0 || SOURCE < 0) {
            return -1;
        }
        int index = U.getInt(queue, SOURCE);
        // A submission queue may have moved since, if the array has grown, so it is known only by its even index.
        if ((index & 1) == 0) {
            return 0;
        }
        Object[] queues = (Object[]) U.getReference(pool, QUEUES);
        Object source = queues[index & (queues.length - 1)];
        return source == null ? -1 : ownerId(source);
    }

    private static Class<?> load(String name) {
        try {
            return Class.forName(name, false, null);
        } catch (ClassNotFoundException absent) {
            return null;
        }
    }

    private static long offset(Class<?> holder, String name) {
        try {
            return holder == null ? -1 : U.objectFieldOffset(holder.getDeclaredField(name));
        } catch (NoSuchFieldException absent) {
            return -1;
        }
    }
}
