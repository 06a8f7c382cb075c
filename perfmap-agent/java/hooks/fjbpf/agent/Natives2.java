package fjbpf.agent;

/**
 * The hooks' way into the agent. It is outside java.base, because binding natives there prints a warning.
 */
public final class Natives2 {
    private Natives2() {}

    /** The index of this operating-system thread's slot, or -1 if there are none left. */
    public static native int slot();

    public static native long slotAddress(int slot);

    /** The address of four new counts for a task type. */
    public static native long counter(int type);

    /** The id of the task type that a class of the user's stands for. */
    public static native int classType(Class<?> cls);

    /** The id of a task type named after the nearest user's method on this stack, or 0. */
    public static native int callerType();

    /** Which of the pool's ways of helping has called the current doExec, or 0. */
    public static native int helping();

    /** Whether the join that this thread is in was called by ForkJoinPool.invoke. */
    public static native boolean isInPoolInvoke();

    /** Counts a take from a worker's queue, or with victim 0 from a submission queue. */
    public static native void took(long thief, long victim, int type);

    public static native void queues(int pool, int queued, int submitted, int parallelism, long waited, long covers);

    /** Seals this thread's chunk of the task log, and returns a new one, or -1. */
    public static native int nextChunk(int session);

    /** The address of a chunk's records or of their count; for chunk -1, that of the session. */
    public static native long logAddress(int chunk, boolean records);

    public static native void logBroken();

    public static native long threadClock();

    public static native long callCounts();

    public static native long timings();

    /** Reads the clock by which calls are timed. */
    public static native long ticks();

    public static native long nanosSince(long ticks);

    /** The name is null unless the thread is a virtual one. */
    public static native void slowCall(int method, long end, long nanos, String name, long thread);

    /** The id of a stack that stands for this one, or 0. Tasks of one kind may share it. */
    public static native int origin(int kind);

    /** The address of the two tables of origins. */
    public static native long origins();

    /** Executors and tasks are named by their identity hashes. */
    public static native void submitted(int executor, int task, int origin);

    /** With a worker's id or 0, the task was rejected. With -1, it was removed. */
    public static native void withdrawn(int executor, int task, long worker);

    /** Returns the task's origin. A timer passes how late it is, and any other task -1. */
    public static native int taken(int executor, int task, long worker, long late);

    /** A worker has a task that no hook saw it take. */
    public static native void missed(int executor);

    public static native void describe(
            long id, long vmThread, boolean current, String name, Object pool, int parallelism);
}
