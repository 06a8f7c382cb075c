package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.COMPLETING;
import static java.util.concurrent.FjbpfNumbers.SOURCING;
import static java.util.concurrent.FjbpfNumbers.STOLEN_AT;

import fjbpf.agent.Natives2;
import fjbpf.stub.DontInline;

/**
 * The hooks that find out whose queue a task was taken from. Which task it was shows at the next doExec.
 *
 * <p>From JDK 25 on, ForkJoinPool itself is not patched: its workers never leave runWorker, and would run that
 * interpreted for good. Its queues show when a thread may be about to help, and the stack then shows whether it is.
 */
final class FjbpfTakes2 {

    /** Tells a take noted under these hooks from one left over when earlier hooks came off. */
    private static volatile int session;

    private FjbpfTakes2() {}

    static void begin() {
        session++;
    }

    /** This thread has advanced a queue's base. */
    static void took(Object queue) {
        try {
            if (FjbpfHooks2.isOn) {
                tookFrom(FjbpfSlot2.of(Thread.currentThread()), FjbpfFields2.ownerId(queue));
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** A submission queue's owner is 0. */
    private static void tookFrom(FjbpfSlot2 slot, long owner) {
        if (owner == 0) {
            if (Thread.currentThread() instanceof ForkJoinWorkerThread) {
                Natives2.took(slot.threadId, 0, 0);
            }
        } else if (owner != slot.threadId) {
            slot.victim = owner;
            slot.victimSession = session;
            slot.polled = null;
        }
    }

    /** A take by runWorker shows as a changed nsteals on the thief's own queue. */
    static void atTopLevel(Object own) {
        try {
            FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
            int takes = FjbpfFields2.takes(own);
            slot.mayHelp = false;
            if (takes != slot.takes) {
                slot.takes = takes;
                tookFromSource(slot, own);
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    private static void tookFromSource(FjbpfSlot2 slot, Object own) {
        long owner = FjbpfFields2.sourceOwnerId(own);
        if (owner >= 0) {
            tookFrom(slot, owner);
        }
    }

    /** A thread has looked in its own queue for the task that it joins. If that is not done, helpJoin goes on. */
    static void sought(ForkJoinTask<?> task) {
        if (task != null && !task.isDone()) {
            drained(null);
        }
    }

    /** helpQuiesce looks in other queues once its own has no task to give. */
    static void drained(ForkJoinTask<?> next) {
        try {
            FjbpfSlot2.of(Thread.currentThread()).mayHelp = next == null;
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** Some method has advanced a queue's base, which may be helpComplete. */
    static void advanced(Object queue) {
        try {
            Thread owner = FjbpfFields2.owner(queue);
            if (owner != Thread.currentThread()) {
                FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
                slot.advancedOwner = FjbpfFields2.ownerId(queue);
                slot.mayHelp = true;
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** At the start of a task. Returns whether the thread goes on helping after it, with no further sign. */
    @DontInline
    static boolean findHelping(FjbpfSlot2 slot) {
        slot.mayHelp = false;
        int caller = Natives2.helping();
        if (caller == SOURCING) {
            tookFromSource(slot, FjbpfFields2.ownQueue(Thread.currentThread()));
        } else if (caller == COMPLETING) {
            tookFrom(slot, slot.advancedOwner);
        }
        return caller == SOURCING;
    }

    /** At the start of doExec. A cancelled task is taken like any other, but never executed. */
    static void starting(ForkJoinTask<?> task, int status) {
        try {
            if (status < 0 && FjbpfHooks2.isOn) {
                FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
                boolean goesOn = slot.mayHelp && findHelping(slot);
                polled(task);
                slot.mayHelp = goesOn;
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    /** A task was taken but not started. If that was a steal, it counts now; the task may never run. */
    static void polled(ForkJoinTask<?> task) {
        if (!FjbpfHooks2.isOn) {
            return;
        }
        try {
            if (FjbpfFields2.isPlaceholder(task)) {
                FjbpfSlot2.of(Thread.currentThread()).victim = 0;
            } else if (task != null) {
                int type = FjbpfTypes2.of(task, false);
                FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
                if (slot.victim != 0 && slot.polled == null && slot.victimSession == session) {
                    Natives2.took(slot.threadId, slot.victim, type);
                    slot.polled = task;
                }
            }
        } catch (Throwable ignored) {
            // Only the count is lost.
        }
    }

    @DontInline
    static void settleSteal(FjbpfSlot2 slot, ForkJoinTask<?> task, int type) {
        long victim = slot.victim;
        Object polled = slot.polled;
        slot.victim = 0;
        slot.polled = null;
        if (slot.victimSession == session) {
            if (polled == null) {
                Natives2.took(slot.threadId, victim, type);
            }
            if (polled == null || polled == task) {
                slot.count(type, STOLEN_AT);
            }
        }
    }
}
