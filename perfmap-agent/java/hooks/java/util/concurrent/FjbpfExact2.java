package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.ARRIVE;
import static java.util.concurrent.FjbpfNumbers.BEGIN;
import static java.util.concurrent.FjbpfNumbers.CAUGHT;
import static java.util.concurrent.FjbpfNumbers.COMPLETE;
import static java.util.concurrent.FjbpfNumbers.COUNTED;
import static java.util.concurrent.FjbpfNumbers.DIRECT;
import static java.util.concurrent.FjbpfNumbers.DONE;
import static java.util.concurrent.FjbpfNumbers.END;
import static java.util.concurrent.FjbpfNumbers.FORK;
import static java.util.concurrent.FjbpfNumbers.FUTURE;
import static java.util.concurrent.FjbpfNumbers.GATHER;
import static java.util.concurrent.FjbpfNumbers.IDLE;
import static java.util.concurrent.FjbpfNumbers.JOINED;
import static java.util.concurrent.FjbpfNumbers.MOOT;
import static java.util.concurrent.FjbpfNumbers.MORE;
import static java.util.concurrent.FjbpfNumbers.PAUSE;
import static java.util.concurrent.FjbpfNumbers.QUIET;
import static java.util.concurrent.FjbpfNumbers.REINITIALIZE;
import static java.util.concurrent.FjbpfNumbers.REJECTED;
import static java.util.concurrent.FjbpfNumbers.RESUME;
import static java.util.concurrent.FjbpfNumbers.SPAWN;
import static java.util.concurrent.FjbpfNumbers.THREW;
import static java.util.concurrent.FjbpfNumbers.UNFORK;

import fjbpf.agent.Natives2;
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
public final class FjbpfExact2 {
    /** ForkJoinPool may have no hooks, so a join that its invoke makes has to be told from the program's. */
    private static boolean isPoolUnpatched;

    private FjbpfExact2() {}

    static void initialise(boolean poolUnpatched) {
        isPoolUnpatched = poolUnpatched;
        FjbpfLog2.initialise();
    }

    /** Returns the floor to restore, or -1 if nothing was logged. */
    @DontInline
    static int began(ForkJoinTask<?> task, int type) {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            if (log == null) {
                return -1;
            }
            int floor = -2;
            // A virtual thread may end the task on another carrier.
            if (!FjbpfFields2.isVirtual(Thread.currentThread())) {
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
            FjbpfLog2.failed = true;
            return -1;
        }
    }

    /** The outcome is 0 if the task is not done yet, DONE if it is, and DONE | THREW if it threw. */
    @DontInline
    static void ended(ForkJoinTask<?> task, FjbpfLog2 began, int floor, int outcome) {
        FjbpfLog2 log = FjbpfLog2.current();
        if (log != null) {
            // Some of the JDK's adapters catch what their code throws.
            boolean threw = task.isCompletedAbnormally() && !task.isCancelled() && outcome != 0;
            int flags = (threw ? DONE | THREW : outcome) & (FjbpfFields2.isUnjoinable(task) ? THREW : DONE | THREW);
            log.write(log.now(), END | flags, 0, System.identityHashCode(task));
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
    static void computing(Object task) {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            if (log == null || FjbpfFields2.isVirtual(Thread.currentThread())) {
                return;
            }
            if (task == log.running || !(task instanceof ForkJoinTask)) {
                log.calls++;
                return;
            }
            int type = FjbpfTypes2.of((ForkJoinTask<?>) task, true);
            log.push(task);
            log.write(log.now(), BEGIN | DIRECT, type, log.hasUnforked ? System.identityHashCode(task) : 0);
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
        }
    }

    /** However it ends. */
    @DontInline
    static void computed() {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            if (log == null || FjbpfFields2.isVirtual(Thread.currentThread())) {
                return;
            }
            if (log.calls > 0) {
                log.calls--;
            } else if (log.depth > log.floor) {
                log.record(END);
                log.pop();
            }
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
        }
    }

    static void forking() {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            if (log != null) {
                log.isForking = true;
            }
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
        }
    }

    static void spawning(ForkJoinTask<?> task) {
        note(task != null && task.isDone() ? SPAWN | MOOT : SPAWN, task);
    }

    /** Queueing the task has failed. On some JDKs that can happen once it is in the queue, as no worker starts. */
    static void rejected(Throwable cause, ForkJoinTask<?> task) {
        if (cause instanceof RejectedExecutionException) {
            note(COMPLETE | REJECTED, task);
        }
        resuming();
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

    /** Passes on the result that a stage has read from a future. If there is one, what follows depends on it. */
    static Object read(Object future, Object result) {
        if (result != null) {
            note(JOINED | FUTURE | MORE, future);
        }
        return result;
    }

    /** The running task's code has thrown, and the exception is being put into a future. */
    static void caught() {
        note(COMPLETE | CAUGHT, null);
    }

    /** A join may also end because it timed out or was interrupted. */
    static void joined(ForkJoinTask<?> task) {
        boolean isDone = task != null && task.isDone();
        int counted = isPoolUnpatched && isInvokedByPool(task) ? 0 : COUNTED;
        note(isDone ? JOINED | counted : RESUME, isDone ? task : null);
    }

    /** The stack is looked at only for a task that this thread has submitted, since that takes microseconds. */
    @DontInline
    private static boolean isInvokedByPool(ForkJoinTask<?> task) {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            return log != null && log.takeSubmission(task) && Natives2.isInPoolInvoke();
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
            return false;
        }
    }

    /** The same dependency, where the program asked for the task to be run rather than joined. */
    static void invoked(ForkJoinTask<?> task) {
        boolean isDone = task != null && task.isDone();
        note(isDone ? JOINED : RESUME, isDone ? task : null);
    }

    /** If all has gone well, one reading of the clock does for both. */
    @DontInline
    static void invokedPair(ForkJoinTask<?> first, ForkJoinTask<?> second) {
        try {
            FjbpfLog2 log = FjbpfLog2.current();
            if (log != null && first != null && first.isDone() && second != null && second.isDone()) {
                long time = log.now();
                log.write(time, JOINED | MORE, 0, System.identityHashCode(first));
                log.write(time, JOINED | COUNTED, 0, System.identityHashCode(second));
                return;
            }
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
        }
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
            note(JOINED | MORE | (index > 0 ? COUNTED : 0), task);
        }
    }

    static boolean unforked(boolean success, ForkJoinTask<?> task) {
        polled(success ? task : null);
        return success;
    }

    static void polled(ForkJoinTask<?> task) {
        if (task != null && !FjbpfFields2.isPlaceholder(task)) {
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
            FjbpfLog2 log = FjbpfLog2.current();
            if (log != null) {
                boolean isSpawn = (kind & 15) == SPAWN;
                int flags = isSpawn && log.isForking ? FORK : 0;
                if (isSpawn && !log.isForking) {
                    log.addSubmission(task);
                }
                log.isForking &= !isSpawn;
                log.hasUnforked |= kind == UNFORK;
                log.write(log.timeOf(kind & 15), kind | flags, 0, System.identityHashCode(task));
            }
        } catch (Throwable ignored) {
            FjbpfLog2.failed = true;
        }
    }
}
