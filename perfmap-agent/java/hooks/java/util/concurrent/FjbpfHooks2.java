package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.DONE;
import static java.util.concurrent.FjbpfNumbers.EXECUTED_AT;
import static java.util.concurrent.FjbpfNumbers.FORKED_AT;
import static java.util.concurrent.FjbpfNumbers.THREW;
import static java.util.concurrent.FjbpfNumbers.UNFORKED_AT;

import fjbpf.agent.Natives2;
import fjbpf.stub.Hidden;

/**
 * What the patched pool calls.
 *
 * <p>A hook never throws: even a stack overflow or a full heap only costs a count. It takes no lock
 * either, since a carrier waiting for a lock that a virtual thread holds could wait for ever.
 */
public final class FjbpfHooks2 {
    /** Hooks stay where taking them off would have all code recompiled, or the JVM has no room. They do nothing then. */
    static boolean isOn;
    private static boolean isExact;

    private FjbpfHooks2() {}

    /** Runs before the hooks do anything, so that no class is first initialised inside one. */
    static void begin(boolean exact, boolean poolUnpatched, boolean executors, boolean origins) {
        if (!FjbpfFields2.COMPLETE || poolUnpatched && !FjbpfFields2.HAS_SOURCES) {
            throw new UnsupportedOperationException("this JDK's ForkJoinPool has an unknown layout");
        }
        FjbpfSlot2.initialise();
        FjbpfTypes2.initialise();
        FjbpfRoots2.initialise();
        FjbpfExact2.initialise(poolUnpatched);
        FjbpfCalls2.initialise();
        FjbpfTakes2.begin();
        FjbpfSlot2.forgetExecutorsTasks();
        FjbpfOrigins2.begin(origins);
        FjbpfExecutors2.isOn = executors;
        isExact = exact;
        isOn = true;
    }

    static void end() {
        isOn = false;
        isExact = false;
        FjbpfOrigins2.isOn = false;
        FjbpfExecutors2.isOn = false;
        FjbpfSlot2.dropLogs();
    }

    /** Stands in for {@code task.exec()}. */
    @Hidden
    static boolean exec(ForkJoinTask<?> task) {
        if (!isOn) {
            return task.exec();
        }
        FjbpfSlot2 slot = null;
        int outer = 0;
        boolean helps = false;
        boolean hasOrigin = false;
        FjbpfLog2 log = null;
        int floor = -1;
        int outcome = DONE | THREW;
        try {
            Thread thread = Thread.currentThread();
            FjbpfSlot2 known = FjbpfSlot2.known(thread);
            FjbpfSlot2 mine = known != null ? known : FjbpfSlot2.find(thread);
            int type = mine.count(task, EXECUTED_AT);
            helps = mine.mayHelp && FjbpfTakes2.findHelping(mine);
            if (mine.victim != 0) {
                FjbpfTakes2.settleSteal(mine, task, type);
            }
            // A virtual thread may end the task on another carrier, so it leaves its carrier's slot alone.
            if (known != null || !FjbpfFields2.isVirtual(thread)) {
                outer = mine.running();
                mine.setRunning(type);
                slot = mine;
                if (FjbpfOrigins2.isOn) {
                    FjbpfOrigins2.enter(mine, task, type, outer == 0);
                    hasOrigin = true;
                }
            }
            if (isExact) {
                floor = FjbpfExact2.began(task, type);
                log = mine.log;
            }
        } catch (Throwable ignored) {
            // The task runs all the same.
            FjbpfLog2.failed = isExact;
        }
        try {
            boolean isDone = task.exec();
            outcome = isDone ? DONE : 0;
            return isDone;
        } finally {
            try {
                if (floor != -1) {
                    FjbpfExact2.ended(task, log, floor, outcome);
                }
                if (slot != null) {
                    slot.setRunning(outer);
                    slot.mayHelp = helps;
                    if (hasOrigin) {
                        slot.leaveOrigin();
                    }
                }
            } catch (Throwable ignored) {
                // The enclosing execution restores the slot.
                FjbpfLog2.failed = isExact;
            }
        }
    }

    static void forked(ForkJoinTask<?> task) {
        try {
            if (isOn) {
                FjbpfSlot2.of(Thread.currentThread()).count(task, FORKED_AT);
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** Passes on the result of tryUnfork. */
    static boolean unforked(boolean success, ForkJoinTask<?> task) {
        try {
            if (success && isOn) {
                FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
                int type = slot.count(task, UNFORKED_AT);
                slot.setRunning((slot.running() & 0xffff) | (type << 16));
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
        return success;
    }

    /** How many tasks a platform thread has begun under the hooks. */
    static long executed(Thread thread) {
        FjbpfSlot2 slot = FjbpfSlot2.known(thread);
        return slot == null ? 0 : slot.executed();
    }

    /** Tells the profiler a thread's name and pool. */
    static void describe(Thread thread) {
        try {
            ForkJoinPool pool = FjbpfFields2.pool(thread);
            Natives2.describe(
                    FjbpfFields2.id(thread),
                    FjbpfFields2.vmThread(thread),
                    thread == FjbpfFields2.carrier(Thread.currentThread()),
                    thread.getName(),
                    pool,
                    pool == null ? 0 : pool.getParallelism());
        } catch (Throwable ignored) {
            // The thread keeps the kernel's name for it.
        }
    }
}
