package java.util.concurrent;

import fjbpf.agent.Natives1;
import fjbpf.stub.Hidden;

/**
 * What the patched pool calls.
 *
 * <p>A hook never throws: even a stack overflow or a full heap only costs a count. It takes no lock
 * either, since a carrier waiting for a lock that a virtual thread holds could wait for ever.
 */
public final class FjbpfHooks1 {
    /** Tells a take noted under these hooks from one left over when earlier hooks came off. */
    private static volatile int session;

    private static boolean isExact;

    private FjbpfHooks1() {}

    /** Runs before the pool is patched, so that no class is first initialised inside a hook. */
    static void begin(boolean exact) {
        if (!FjbpfFields1.COMPLETE) {
            throw new UnsupportedOperationException("this JDK's ForkJoinPool has an unknown layout");
        }
        FjbpfSlot1.initialise();
        FjbpfTypes1.initialise();
        FjbpfRoots1.initialise();
        FjbpfExact1.initialise();
        FjbpfCalls1.initialise();
        isExact = exact;
        session++;
    }

    /** Runs once the pool is restored. */
    static void end() {
        isExact = false;
        FjbpfSlot1.dropLogs();
    }

    /** Stands in for {@code task.exec()}. */
    @Hidden
    static boolean exec(ForkJoinTask<?> task) {
        FjbpfSlot1 slot = null;
        int outer = 0;
        FjbpfLog1 log = null;
        int floor = -1;
        int outcome = 3;
        try {
            int type = FjbpfTypes1.of(task, true);
            Thread thread = Thread.currentThread();
            FjbpfSlot1 mine = FjbpfSlot1.of(thread);
            mine.count(type, FjbpfSlot1.EXECUTED);
            if (mine.victim != 0) {
                settleSteal(mine, task, type);
            }
            // A virtual thread may end the task on another carrier, so it leaves its carrier's slot alone.
            if (!FjbpfFields1.isVirtual(thread)) {
                outer = mine.running();
                mine.setRunning(type);
                slot = mine;
            }
            if (isExact) {
                floor = FjbpfExact1.began(task, type);
                log = mine.log;
            }
        } catch (Throwable ignored) {
            // The task runs all the same.
            FjbpfLog1.failed = isExact;
        }
        try {
            boolean isDone = task.exec();
            outcome = isDone ? 1 : 0;
            return isDone;
        } finally {
            try {
                if (floor != -1) {
                    FjbpfExact1.ended(task, log, floor, outcome);
                }
                if (slot != null) {
                    slot.setRunning(outer);
                }
            } catch (Throwable ignored) {
                // The enclosing execution restores the slot.
                FjbpfLog1.failed = isExact;
            }
        }
    }

    /** At the start of doExec. A cancelled task is taken like any other, but never executed. */
    static void starting(ForkJoinTask<?> task, int status) {
        if (status < 0) {
            polled(task);
        }
    }

    static void forked(ForkJoinTask<?> task) {
        try {
            int type = FjbpfTypes1.of(task, false);
            FjbpfSlot1.of(Thread.currentThread()).count(type, FjbpfSlot1.FORKED);
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** Passes on the result of tryUnfork. */
    static boolean unforked(boolean success, ForkJoinTask<?> task) {
        try {
            if (success) {
                int type = FjbpfTypes1.of(task, false);
                FjbpfSlot1 slot = FjbpfSlot1.of(Thread.currentThread());
                slot.count(type, FjbpfSlot1.UNFORKED);
                slot.setRunning((slot.running() & 0xffff) | (type << 16));
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
        return success;
    }

    /** This thread has advanced a queue's base. Which task it took shows at the next doExec. */
    static void took(Object queue) {
        try {
            FjbpfSlot1 slot = FjbpfSlot1.of(Thread.currentThread());
            Thread owner = FjbpfFields1.owner(queue);
            if (owner == null) {
                if (Thread.currentThread() instanceof ForkJoinWorkerThread) {
                    Natives1.took(slot.threadId, 0, 0);
                }
            } else if (FjbpfFields1.id(owner) != slot.threadId) {
                slot.victim = FjbpfFields1.id(owner);
                slot.victimSession = session;
                slot.polled = null;
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /**
     * For JDKs whose steal loop is inside runWorker, which existing workers never leave: there a take
     * shows as a changed nsteals on the thief's own queue, with the victim's index in its source.
     */
    static void atTopLevel(Object own) {
        try {
            FjbpfSlot1 slot = FjbpfSlot1.of(Thread.currentThread());
            int takes = FjbpfFields1.takes(own);
            if (takes != slot.takes) {
                slot.takes = takes;
                Object source = FjbpfFields1.source(own);
                if (source != null) {
                    took(source);
                }
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** A task was taken but not started. If that was a steal, it counts now; the task may never run. */
    static void polled(ForkJoinTask<?> task) {
        try {
            if (FjbpfFields1.isPlaceholder(task)) {
                FjbpfSlot1.of(Thread.currentThread()).victim = 0;
            } else if (task != null) {
                int type = FjbpfTypes1.of(task, false);
                FjbpfSlot1 slot = FjbpfSlot1.of(Thread.currentThread());
                if (slot.victim != 0 && slot.polled == null && slot.victimSession == session) {
                    Natives1.took(slot.threadId, slot.victim, type);
                    slot.polled = task;
                }
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    private static void settleSteal(FjbpfSlot1 slot, ForkJoinTask<?> task, int type) {
        long victim = slot.victim;
        Object polled = slot.polled;
        slot.victim = 0;
        slot.polled = null;
        if (slot.victimSession == session) {
            if (polled == null) {
                Natives1.took(slot.threadId, victim, type);
            }
            if (polled == null || polled == task) {
                slot.count(type, FjbpfSlot1.STOLEN);
            }
        }
    }

    /** Tells the profiler a thread's name and pool. */
    static void describe(Thread thread) {
        try {
            ForkJoinPool pool = FjbpfFields1.pool(thread);
            Natives1.describe(
                    FjbpfFields1.id(thread),
                    FjbpfFields1.vmThread(thread),
                    thread == FjbpfFields1.carrier(Thread.currentThread()),
                    thread.getName(),
                    pool,
                    pool == null ? 0 : pool.getParallelism());
        } catch (Throwable ignored) {
            // The thread keeps the kernel's name for it.
        }
    }
}
