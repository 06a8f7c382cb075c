package java.util.concurrent;

import static java.util.concurrent.FjbpfFields2.U;
import static java.util.concurrent.FjbpfNumbers.EXECUTED_AT;
import static java.util.concurrent.FjbpfNumbers.MAX_SLOTS;
import static java.util.concurrent.FjbpfNumbers.ORIGIN_AT;

import fjbpf.agent.Natives2;
import fjbpf.stub.DontInline;
import java.util.Arrays;

/**
 * One platform thread's place in the shared memory. Only that thread touches it, so nothing is atomic.
 *
 * <p>Slots are found by thread id, because some workers erase their thread-locals.
 */
final class FjbpfSlot2 {
    private static final FjbpfSlot2[] BY_INDEX = new FjbpfSlot2[MAX_SLOTS];
    private static final FjbpfSlot2[] BY_THREAD_ID = new FjbpfSlot2[MAX_SLOTS];

    long threadId;
    /** The worker that this thread has just taken a task from, or 0. */
    long victim;
    int victimSession;
    /** The task taken from the victim, if the steal is already counted. */
    Object polled;
    int takes;
    /** Its next task may be one that it has taken while helping, and this the owner of the last queue it advanced. */
    boolean mayHelp;
    long advancedOwner;
    FjbpfLog2 log;
    /** It has taken a task from an executor, and is yet to start it. */
    boolean hasTaken;
    /** Its task type was set by an executor's hook. Unlike the pool's, that may be gone when the task ends. */
    boolean isInExecutor;

    /** The origins of the tasks that enclose the running one. Those beyond its length are not kept. */
    private final int[] outerOrigins = new int[32];

    private int originDepth;

    /** The last class that is a type by itself. It is held weakly, so that it can unload. */
    private FjbpfTypes2 lastClass;

    private int lastType;
    private long lastCounter;

    private final long address;
    private long[] counters = new long[16];

    private FjbpfSlot2(long address) {
        this.address = address;
    }

    static void initialise() {}

    /** Lets go of the tasks whose ends the logs will never see. */
    static void dropLogs() {
        for (FjbpfSlot2 slot : BY_INDEX) {
            if (slot != null) {
                slot.log = null;
            }
        }
    }

    /** Before the hooks are switched on, since earlier ones may have come off in the middle of a task. */
    static void forgetExecutorsTasks() {
        for (FjbpfSlot2 slot : BY_INDEX) {
            if (slot != null && slot.isInExecutor) {
                slot.leaveExecutorsTask();
            }
        }
    }

    void leaveExecutorsTask() {
        isInExecutor = false;
        setRunning(0);
        resetOrigin(0);
    }

    /** Throws if the table is full, which the agent has then counted as a loss. */
    static FjbpfSlot2 of(Thread current) {
        FjbpfSlot2 slot = known(current);
        return slot != null ? slot : find(current);
    }

    /** Null for a virtual thread, whose id is no slot's. */
    static FjbpfSlot2 known(Thread thread) {
        long id = FjbpfFields2.id(thread);
        FjbpfSlot2 slot = BY_THREAD_ID[(int) id & (MAX_SLOTS - 1)];
        return slot != null && slot.threadId == id ? slot : null;
    }

    @DontInline
    static FjbpfSlot2 find(Thread current) {
        Thread thread = FjbpfFields2.carrier(current);
        FjbpfSlot2 slot = known(thread);
        return slot != null ? slot : claim(thread, FjbpfFields2.id(thread));
    }

    private static FjbpfSlot2 claim(Thread thread, long id) {
        int index = Natives2.slot();
        FjbpfSlot2 slot = BY_INDEX[index];
        if (slot == null) {
            slot = new FjbpfSlot2(Natives2.slotAddress(index));
            BY_INDEX[index] = slot;
        }
        if (slot.threadId != id) {
            slot.victim = 0;
            slot.polled = null;
            slot.takes = -1;
            slot.log = null;
            slot.hasTaken = false;
            slot.isInExecutor = false;
            slot.resetOrigin(0);
            slot.threadId = id;
            FjbpfHooks2.describe(thread);
        }
        BY_THREAD_ID[(int) id & (MAX_SLOTS - 1)] = slot;
        return slot;
    }

    int running() {
        return U.getInt(null, address);
    }

    /** A release store, or the compiler could drop it as overwritten. */
    void setRunning(int types) {
        U.putIntRelease(null, address, types);
    }

    int origin() {
        return U.getInt(null, address + ORIGIN_AT);
    }

    void resetOrigin(int origin) {
        originDepth = 0;
        U.putIntRelease(null, address + ORIGIN_AT, origin);
    }

    /** With 0, the task has none of its own, and is taken for a part of the enclosing one. */
    void enterOrigin(int origin) {
        if (originDepth++ < outerOrigins.length) {
            outerOrigins[originDepth - 1] = origin();
            if (origin != 0) {
                U.putIntRelease(null, address + ORIGIN_AT, origin);
            }
        }
    }

    void leaveOrigin() {
        if (originDepth > 0 && --originDepth < outerOrigins.length) {
            U.putIntRelease(null, address + ORIGIN_AT, outerOrigins[originDepth]);
        }
    }

    /** Returns the task's type. */
    int count(ForkJoinTask<?> task, int which) {
        FjbpfTypes2 last = lastClass;
        if (last == null || last.get() != task.getClass()) {
            return countOther(task, which);
        }
        raise(lastCounter + which);
        return lastType;
    }

    @DontInline
    private int countOther(ForkJoinTask<?> task, int which) {
        FjbpfTypes2 plain = FjbpfTypes2.ofPlain(task);
        int type = plain != null ? plain.id(task) : FjbpfTypes2.of(task, which == EXECUTED_AT);
        long counter = counter(type);
        raise(counter + which);
        if (plain != null) {
            lastClass = plain;
            lastType = type;
            lastCounter = counter;
        }
        return type;
    }

    void count(int type, int which) {
        raise(counter(type) + which);
    }

    /** Of all types. Another thread may ask. */
    long executed() {
        long sum = 0;
        for (long counter : counters) {
            sum += counter == 0 ? 0 : U.getLong(null, counter + EXECUTED_AT);
        }
        return sum;
    }

    private static void raise(long address) {
        U.putLong(null, address, U.getLong(null, address) + 1);
    }

    private long counter(int type) {
        long[] known = counters;
        long counter = type < known.length ? known[type] : 0;
        return counter != 0 ? counter : addCounter(type);
    }

    private long addCounter(int type) {
        if (type >= counters.length) {
            counters = Arrays.copyOf(counters, 2 * type);
        }
        long counter = Natives2.counter(type);
        if (counter == 0) {
            throw new IllegalStateException();
        }
        counters[type] = counter;
        return counter;
    }
}
