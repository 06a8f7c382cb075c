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
        FjbpfTakes1.begin();
        isExact = exact;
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
        boolean helps = false;
        FjbpfLog1 log = null;
        int floor = -1;
        int outcome = 3;
        try {
            Thread thread = Thread.currentThread();
            FjbpfSlot1 known = FjbpfSlot1.known(thread);
            FjbpfSlot1 mine = known != null ? known : FjbpfSlot1.find(thread);
            int type = mine.count(task, FjbpfSlot1.EXECUTED);
            helps = mine.mayHelp && FjbpfTakes1.findHelping(mine);
            if (mine.victim != 0) {
                FjbpfTakes1.settleSteal(mine, task, type);
            }
            // A virtual thread may end the task on another carrier, so it leaves its carrier's slot alone.
            if (known != null || !FjbpfFields1.isVirtual(thread)) {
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
                    slot.mayHelp = helps;
                }
            } catch (Throwable ignored) {
                // The enclosing execution restores the slot.
                FjbpfLog1.failed = isExact;
            }
        }
    }

    static void forked(ForkJoinTask<?> task) {
        try {
            FjbpfSlot1.of(Thread.currentThread()).count(task, FjbpfSlot1.FORKED);
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** Passes on the result of tryUnfork. */
    static boolean unforked(boolean success, ForkJoinTask<?> task) {
        try {
            if (success) {
                FjbpfSlot1 slot = FjbpfSlot1.of(Thread.currentThread());
                int type = slot.count(task, FjbpfSlot1.UNFORKED);
                slot.setRunning((slot.running() & 0xffff) | (type << 16));
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
        return success;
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
