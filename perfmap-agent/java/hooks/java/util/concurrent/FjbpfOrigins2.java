package java.util.concurrent;

import static java.util.concurrent.FjbpfFields2.U;
import static java.util.concurrent.FjbpfNumbers.MAX_TYPES;
import static java.util.concurrent.FjbpfNumbers.ORIGINS;

import fjbpf.agent.Natives2;

/**
 * Carries a task's origin, which is the id of its submitter's stack, to the slot of the thread that runs it.
 *
 * <p>No task is wrapped or referred to. Origins are kept outside the heap, in one table by identity hash and another by a virtual
 * thread's id. Both are racy on purpose, and a newer entry takes an older one's place.
 */
final class FjbpfOrigins2 {
    static boolean isOn;
    private static long tasks;
    private static long threads;
    /** For a fork/join task whose entry has been taken by others. */
    private static int[] lastOfType;

    private FjbpfOrigins2() {}

    static void begin(boolean wanted) {
        tasks = Natives2.origins();
        threads = tasks + 8L * ORIGINS;
        lastOfType = wanted ? new int[MAX_TYPES] : null;
        isOn = wanted && tasks != 0;
    }

    private static void put(long table, int key, int origin) {
        U.putLong(null, table + 8L * (key & (ORIGINS - 1)), (long) key << 32 | (origin & 0xffffffffL));
    }

    private static int get(long table, int key) {
        long entry = U.getLong(null, table + 8L * (key & (ORIGINS - 1)));
        return (int) (entry >>> 32) == key ? (int) entry : 0;
    }

    /** A future or a stage has been made. Whoever made it has submitted it, whichever thread queues it later. */
    static void made(Object task) {
        try {
            if (isOn) {
                put(tasks, System.identityHashCode(task), Natives2.origin(kind(task)));
            }
        } catch (Throwable ignored) {
            // The task has no origin.
        }
    }

    private static int kind(Object task) {
        return 31 * System.identityHashCode(task.getClass()) + FjbpfTypes2.label(task);
    }

    private static int ofMade(Object task) {
        boolean wasMade = task instanceof FutureTask || task instanceof CompletableFuture.AsynchronousCompletionTask;
        return wasMade ? get(tasks, System.identityHashCode(task)) : 0;
    }

    /** For a task that is being given to an executor. */
    static int ofSubmitted(Object task) {
        int known = ofMade(task);
        return known != 0 ? known : Natives2.origin(kind(task));
    }

    /** The task is being queued in a fork/join pool. */
    static void pushed(ForkJoinTask<?> task) {
        try {
            if (!isOn || task == null || ofMade(task) != 0) {
                return;
            }
            Thread continued = FjbpfTypes2.continued(task);
            if (continued != null) {
                if (FjbpfFields2.isStarting(continued)) {
                    put(threads, (int) FjbpfFields2.id(continued), Natives2.origin(~FjbpfTypes2.label(task)));
                }
                return;
            }
            // A task that forks more of its own type passes its origin on, so that recursion costs no stacks.
            FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
            int type = FjbpfTypes2.of(task, false);
            int origin = type == (slot.running() & 0xffff) ? slot.origin() : 0;
            if (origin == 0) {
                origin = Natives2.origin(type);
                lastOfType[type] = origin;
            }
            put(tasks, System.identityHashCode(task), origin);
        } catch (Throwable ignored) {
            // The task has no origin.
        }
    }

    /** A fork/join task is about to run on the slot's own thread. */
    static void enter(FjbpfSlot2 slot, ForkJoinTask<?> task, int type, boolean isTopLevel) {
        Thread continued = FjbpfTypes2.continued(task);
        int origin = continued != null ? get(threads, (int) FjbpfFields2.id(continued)) : get(tasks, System.identityHashCode(task));
        boolean isLost = origin == 0 && continued == null && isTopLevel && Thread.currentThread() instanceof ForkJoinWorkerThread;
        slot.enterOrigin(isLost ? lastOfType[type] : origin);
    }

    /** A future or a stage is about to run. A virtual thread keeps its own origin, since it may end it on another carrier. */
    static void entering(Object task) {
        try {
            Thread thread = Thread.currentThread();
            if (isOn && !FjbpfFields2.isVirtual(thread)) {
                FjbpfSlot2.of(thread).enterOrigin(get(tasks, System.identityHashCode(task)));
            }
        } catch (Throwable ignored) {
            // The task keeps the origin of what runs it.
        }
    }

    static void left() {
        try {
            FjbpfSlot2 slot = FjbpfSlot2.known(Thread.currentThread());
            if (slot != null) {
                slot.leaveOrigin();
            }
        } catch (Throwable ignored) {
            // The thread's next task sets its own.
        }
    }
}
