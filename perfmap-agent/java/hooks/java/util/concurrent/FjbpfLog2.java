package java.util.concurrent;

import static java.util.concurrent.FjbpfFields2.U;
import static java.util.concurrent.FjbpfNumbers.CHUNK_RECORDS;
import static java.util.concurrent.FjbpfNumbers.CLOCK;
import static java.util.concurrent.FjbpfNumbers.FIRST;
import static java.util.concurrent.FjbpfNumbers.KEY_AT;
import static java.util.concurrent.FjbpfNumbers.PAUSE;
import static java.util.concurrent.FjbpfNumbers.RESUME;
import static java.util.concurrent.FjbpfNumbers.SPAWN;
import static java.util.concurrent.FjbpfNumbers.VALUE_AT;

import fjbpf.agent.Natives2;
import fjbpf.stub.DontInline;
import java.util.Arrays;

/** One platform thread's part of the task log. The format is in task_log.rs. */
final class FjbpfLog2 {
    /** A shorter interval hides little time off the CPU, and is not worth the CPU clock's microsecond. */
    private static final long LONG_INTERVAL = 25_000;
    private static final long READ_CLOCK_EVERY = 1_000_000;
    private static final int NONE = -1;
    private static final long SESSION = Natives2.logAddress(-1, false);

    /** A hook failed. Where the stack has overflowed, setting a field is all that can be done. */
    static boolean failed;

    private int session;
    private long head;
    private long records;
    private int written;
    private long lastRecord;
    private long lastClock;
    /** The kind of record that needs no time of its own, if it comes next. */
    private int untimed = NONE;

    /** The task whose body is running, and how many calls of its own compute() are open. */
    Object running;
    int calls;
    boolean isForking;
    boolean hasUnforked;
    /** What was running before each open body. Those below the floor belong to an outer execution. */
    private Object[] outerTasks = new Object[16];
    private int[] outerCalls = new int[16];
    int depth;
    int floor;
    /** The identity hashes of this thread's latest submissions, each at a place that its lowest bits choose. */
    private final int[] submissions = new int[64];

    static void initialise() {
        failed = false;
    }

    /** The current thread's, or null if nothing is to be logged. */
    static FjbpfLog2 current() {
        int session = U.getIntVolatile(null, SESSION);
        if (session == 0) {
            return null;
        }
        FjbpfSlot2 slot = FjbpfSlot2.of(Thread.currentThread());
        FjbpfLog2 log = slot.log;
        return log != null && log.session == session ? log : open(slot, session);
    }

    private static FjbpfLog2 open(FjbpfSlot2 slot, int session) {
        FjbpfLog2 log = new FjbpfLog2();
        log.session = session;
        if (!log.nextChunk()) {
            return null;
        }
        slot.log = log;
        log.readClock(FIRST, System.nanoTime());
        return log;
    }

    void record(int kind) {
        write(now(), kind, 0, 0);
    }

    /**
     * The time for a record of this kind. Within a call into the pool, all time is the pool's. So a task that is queued first thing there, as by
     * invokeAll, takes the time of that call. That saves reading the clock twice, and can only put a cause a moment earlier.
     */
    long timeOf(int kind) {
        if (kind == untimed) {
            untimed = kind == SPAWN ? RESUME : NONE;
            return lastRecord;
        }
        long time = now();
        untimed = kind == PAUSE ? SPAWN : NONE;
        return time;
    }

    long now() {
        untimed = NONE;
        long time = System.nanoTime();
        if (time - lastRecord > LONG_INTERVAL || time - lastClock > READ_CLOCK_EVERY) {
            time = readClock(0, time);
        }
        return time;
    }

    @DontInline
    private long readClock(int flags, long time) {
        put(time, CLOCK | flags | Natives2.threadClock() << VALUE_AT);
        lastClock = System.nanoTime();
        lastRecord = lastClock;
        return lastClock;
    }

    void write(long time, int kind, int type, int key) {
        lastRecord = time;
        put(time, kind | (long) type << VALUE_AT | (long) key << KEY_AT);
    }

    private void put(long time, long word) {
        if (written == CHUNK_RECORDS && !nextChunk()) {
            return;
        }
        U.putLong(null, records + 16 * written, time);
        U.putLong(null, records + 16 * written + 8, word);
        U.putIntRelease(null, head, ++written);
        if (failed) {
            failed = false;
            Natives2.logBroken();
        }
    }

    @DontInline
    private boolean nextChunk() {
        int chunk = Natives2.nextChunk(session);
        if (chunk < 0) {
            return false;
        }
        head = Natives2.logAddress(chunk, false);
        records = Natives2.logAddress(chunk, true);
        written = 0;
        return true;
    }

    boolean isChunkNew() {
        return written < 12;
    }

    void addSubmission(Object task) {
        int hash = System.identityHashCode(task);
        submissions[hash & (submissions.length - 1)] = hash;
    }

    boolean takeSubmission(Object task) {
        int hash = System.identityHashCode(task);
        int place = hash & (submissions.length - 1);
        if (submissions[place] != hash) {
            return false;
        }
        submissions[place] = 0;
        return true;
    }

    void push(Object task) {
        if (depth == outerTasks.length) {
            Object[] tasks = Arrays.copyOf(outerTasks, 2 * depth);
            outerCalls = Arrays.copyOf(outerCalls, 2 * depth);
            outerTasks = tasks;
        }
        outerTasks[depth] = running;
        outerCalls[depth++] = calls;
        running = task;
        calls = 0;
    }

    void pop() {
        running = outerTasks[--depth];
        outerTasks[depth] = null;
        calls = outerCalls[depth];
    }
}
