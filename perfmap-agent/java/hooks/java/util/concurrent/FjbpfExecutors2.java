package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.EXECUTED_AT;

import fjbpf.agent.Natives2;

/**
 * What the patched executors call, other than fork/join pools. Some are a library's, so it is all public.
 *
 * <p>As in {@link FjbpfHooks2}, no hook throws, and none takes a Java lock.
 */
public final class FjbpfExecutors2 {
    static boolean isOn;

    private FjbpfExecutors2() {}

    public static void submitted(Object executor, Object task) {
        try {
            if (isOn && task != null) {
                int origin = FjbpfOrigins2.isOn ? FjbpfOrigins2.ofSubmitted(task) : 0;
                Natives2.submitted(System.identityHashCode(executor), System.identityHashCode(task), origin);
            }
        } catch (Throwable ignored) {
            // The task is not timed.
        }
    }

    public static void rejected(Object executor, Object task) {
        try {
            if (isOn && task != null) {
                Natives2.withdrawn(System.identityHashCode(executor), System.identityHashCode(task), FjbpfFields2.anyWorker(executor));
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** Passes on the result of remove. */
    public static boolean removed(boolean success, Object executor, Object task) {
        try {
            if (isOn && success) {
                Natives2.withdrawn(System.identityHashCode(executor), System.identityHashCode(task), -1);
            }
        } catch (Throwable ignored) {
            // Its entry is dropped when room runs out.
        }
        return success;
    }

    /** This thread is about to run the task, unless that is null. */
    public static void taken(Object task, Object executor) {
        try {
            if (!isOn || task == null) {
                return;
            }
            Thread thread = Thread.currentThread();
            int origin = Natives2.taken(
                    System.identityHashCode(executor), System.identityHashCode(task), FjbpfFields2.id(thread), FjbpfFields2.lateness(task));
            // A virtual thread is its carrier's task.
            if (!FjbpfFields2.isVirtual(thread)) {
                FjbpfSlot2 slot = FjbpfSlot2.of(thread);
                slot.hasTaken = true;
                slot.isInExecutor = true;
                slot.resetOrigin(origin);
                int type = FjbpfTypes2.label(task);
                slot.setRunning(type);
                if (type != 0) {
                    slot.count(type, EXECUTED_AT);
                }
            }
        } catch (Throwable ignored) {
            // The task runs all the same.
        }
    }

    /** A worker is starting a task. If it was already waiting when the hooks went in, they have not seen it take that. */
    public static void starting(Object executor) {
        try {
            Thread thread = Thread.currentThread();
            if (isOn && !FjbpfFields2.isVirtual(thread)) {
                FjbpfSlot2 slot = FjbpfSlot2.of(thread);
                if (!slot.hasTaken) {
                    Natives2.missed(System.identityHashCode(executor));
                }
                slot.hasTaken = false;
            }
        } catch (Throwable ignored) {
            // Its entry is dropped when room runs out.
        }
    }

    /** This thread has no task now. */
    public static void done() {
        try {
            FjbpfSlot2 slot = FjbpfSlot2.known(Thread.currentThread());
            if (slot != null) {
                slot.leaveExecutorsTask();
            }
        } catch (Throwable ignored) {
            // Its next task sets the slot.
        }
    }
}
