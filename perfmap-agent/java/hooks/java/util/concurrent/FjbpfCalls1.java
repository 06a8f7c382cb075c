package java.util.concurrent;

import fjbpf.agent.Natives1;

/** Counts calls of the program's methods. Every class loader finds a class in this package. */
public final class FjbpfCalls1 {
    /** As in agent.rs. */
    private static final int STRIPES = 16;
    private static final int MAX_METHODS = 16 * 1024;
    private static final long COUNTS = Natives1.callCounts();

    private FjbpfCalls1() {}

    static void initialise() {}

    /** Threads are spread over several sets of counts, so that they seldom share a cache line. */
    public static void called(int method) {
        long stripe = FjbpfFields1.id(Thread.currentThread()) & (STRIPES - 1);
        FjbpfFields1.U.getAndAddLong(null, COUNTS + 8 * (stripe * MAX_METHODS + method), 1);
    }
}
