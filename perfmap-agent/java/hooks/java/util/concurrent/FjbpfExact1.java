package java.util.concurrent;

import static java.util.concurrent.FjbpfLog1.ARRIVE;
import static java.util.concurrent.FjbpfLog1.BEGIN;
import static java.util.concurrent.FjbpfLog1.COMPLETE;
import static java.util.concurrent.FjbpfLog1.END;
import static java.util.concurrent.FjbpfLog1.FLAG_1;
import static java.util.concurrent.FjbpfLog1.FLAG_2;
import static java.util.concurrent.FjbpfLog1.FUTURE;
import static java.util.concurrent.FjbpfLog1.GATHER;
import static java.util.concurrent.FjbpfLog1.IDLE;
import static java.util.concurrent.FjbpfLog1.JOINED;
import static java.util.concurrent.FjbpfLog1.PAUSE;
import static java.util.concurrent.FjbpfLog1.QUIET;
import static java.util.concurrent.FjbpfLog1.REINITIALIZE;
import static java.util.concurrent.FjbpfLog1.RESUME;
import static java.util.concurrent.FjbpfLog1.SPAWN;
import static java.util.concurrent.FjbpfLog1.UNFORK;

import fjbpf.stub.DontInline;
import java.util.Collection;
import java.util.List;
import java.util.RandomAccess;

/**
 * The hooks that log every task and dependency. They keep no task alive, and never throw.
 *
 * <p>A task's first identity hash is slow, so it is taken while the time counts as the pool's. Copied into
 * recursive tasks, the hooks would take the JIT seconds, so they are kept out of line.
 */
public final class FjbpfExact1 {
    private FjbpfExact1() {}

    static void initialise() {
        FjbpfLog1.initialise();
    }

    /** Returns the floor to restore, or -1 if nothing was logged. */
    @DontInline
    static int began(ForkJoinTask<?> task, int type) {
        try {
            FjbpfLog1 log = FjbpfLog1.current();
            if (log == null) {
                return -1;
            }
            int floor = -2;
            // A virtual thread may end the task on another carrier.
            if (!FjbpfFields1.isVirtual(Thread.currentThread())) {
                log.push(task);
                floor = log.floor;
                log.floor = log.depth;
            }
            // Now and then, because the hooks get faster as they are compiled.
            for (int i = 0; i < 4 && log.isChunkNew(); i++) {
                note(IDLE, null);
            }
            int key = System.identityHashCode(task);
            log.write(log.now(), BEGIN, type, key);
            return floor;
        } catch (Throwable ignored) {
            FjbpfLog1.failed = true;
            return -1;
        }
    }

    /** The outcome is 0 if the task is not done yet, 1 if it is, and 3 if it threw. */
    @DontInline
    static void ended(ForkJoinTask<?> task, FjbpfLog1 began, int floor, int outcome) {
        FjbpfLog1 log = FjbpfLog1.current();
        if (log != null) {
            // Some of the JDK's adapters catch what their code throws.
            boolean threw = task.isCompletedAbnormally() && !task.isCancelled() && outcome != 0;
            int flags = (threw ? 3 : outcome) & (FjbpfFields1.isUnjoinable(task) ? 2 : 3);
            log.write(log.now(), END | flags << 4, 0, System.identityHashCode(task));
        }
        if (floor >= 0 && began != null) {
            while (began.depth >= began.floor) {
                began.pop();
            }
            began.floor = floor;
        }
    }

    /** At the start of every compute() of the program's. */
    @DontInline
    public static void computing(Object task) {
        try {
            FjbpfLog1 log = FjbpfLog1.current();
            if (log == null || FjbpfFields1.isVirtual(Thread.currentThread())) {
                return;
            }
            if (task == log.running || !(task instanceof ForkJoinTask)) {
                log.calls++;
                return;
            }
            int type = FjbpfTypes1.of((ForkJoinTask<?>) task, true);
            log.push(task);
            log.write(log.now(), BEGIN | FLAG_1, type, log.hasUnforked ? System.identityHashCode(task) : 0);
        } catch (Throwable ignored) {
            FjbpfLog1.failed = true;
        }
    }

    /** However it ends. */
    @DontInline
    public static void computed() {
        try {
            FjbpfLog1 log = FjbpfLog1.current();
            if (log == null || FjbpfFields1.isVirtual(Thread.currentThread())) {
                return;
            }
            if (log.calls > 0) {
                log.calls--;
            } else if (log.depth > log.floor) {
                log.record(END);
                log.pop();
            }
        } catch (Throwable ignored) {
            FjbpfLog1.failed = true;
        }
    }

    static void forking() {
        try {
            FjbpfLog1 log = FjbpfLog1.current();
            if (log != null) {
                log.isForking = true;
            }
        } catch (Throwable ignored) {
            FjbpfLog1.failed = true;
        }
    }

    static void spawning(ForkJoinTask<?> task) {
        note(task != null && task.isDone() ? SPAWN | FLAG_2 : SPAWN, task);
    }

    static void pausing() {
        note(PAUSE, null);
    }

    static void resuming() {
        note(RESUME, null);
    }

    static void quiet() {
        note(QUIET, null);
    }

    static void settling(Object future) {
        note(COMPLETE | FUTURE, future);
    }

    static void awaited(Object future) {
        note(JOINED | FUTURE, future);
    }

    /** A join may also end because it timed out or was interrupted. */
    static void joined(ForkJoinTask<?> task) {
        boolean isDone = task != null && task.isDone();
        note(isDone ? JOINED | FLAG_1 : RESUME, isDone ? task : null);
    }

    /** The same dependency, where the program asked for the task to be run rather than joined. */
    static void invoked(ForkJoinTask<?> task) {
        boolean isDone = task != null && task.isDone();
        note(isDone ? JOINED : RESUME, isDone ? task : null);
    }

    static void invokedPair(ForkJoinTask<?> first, ForkJoinTask<?> second) {
        invokedOne(first, 0);
        joined(second);
    }

    static void invokedArray(ForkJoinTask<?>[] tasks) {
        for (int i = 0; tasks != null && i < tasks.length; i++) {
            invokedOne(tasks[i], i);
        }
        resuming();
    }

    /** Any other collection is passed on as an array. */
    static void invokedList(Collection<?> tasks) {
        try {
            List<?> list = tasks instanceof List && tasks instanceof RandomAccess ? (List<?>) tasks : null;
            for (int i = 0; list != null && i < list.size(); i++) {
                invokedOne((ForkJoinTask<?>) list.get(i), i);
            }
        } catch (Throwable ignored) {
            // invokeAll failed in the same way.
        }
        resuming();
    }

    /** invokeAll runs its first task itself, and forks and joins the others. */
    private static void invokedOne(ForkJoinTask<?> task, int index) {
        if (task != null && task.isDone()) {
            note(JOINED | FLAG_2 | (index > 0 ? FLAG_1 : 0), task);
        }
    }

    static boolean unforked(boolean success, ForkJoinTask<?> task) {
        polled(success ? task : null);
        return success;
    }

    static void polled(ForkJoinTask<?> task) {
        if (task != null && !FjbpfFields1.isPlaceholder(task)) {
            note(UNFORK, task);
        }
    }

    static void reinitializing(ForkJoinTask<?> task) {
        note(REINITIALIZE, task);
    }

    static void completing(ForkJoinTask<?> task) {
        if (!task.isDone()) {
            note(COMPLETE, task);
        }
    }

    /** Passes on a pending count that is about to be lowered, unless it is zero. */
    static int pending(ForkJoinTask<?> task, int count) {
        note(count == 0 ? GATHER : ARRIVE, task);
        return count;
    }

    static void adding(ForkJoinTask<?> task, int delta) {
        if (delta < 0) {
            note(ARRIVE, task);
        }
    }

    static void setting(ForkJoinTask<?> task, int expected, int count) {
        adding(task, count - expected);
    }

    @DontInline
    private static void note(int kind, Object task) {
        try {
            FjbpfLog1 log = FjbpfLog1.current();
            if (log != null) {
                boolean isSpawn = (kind & 15) == SPAWN;
                int flags = isSpawn && log.isForking ? FLAG_1 : 0;
                log.isForking &= !isSpawn;
                log.hasUnforked |= kind == UNFORK;
                log.write(log.now(), kind | flags, 0, System.identityHashCode(task));
            }
        } catch (Throwable ignored) {
            FjbpfLog1.failed = true;
        }
    }
}
