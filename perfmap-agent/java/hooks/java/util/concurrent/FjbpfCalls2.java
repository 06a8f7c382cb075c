package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.CALL_STRIPES;
import static java.util.concurrent.FjbpfNumbers.MAX_METHODS;

import fjbpf.agent.Natives2;

/** Counts calls of the program's methods. */
final class FjbpfCalls2 {
    private static final long COUNTS = Natives2.callCounts();

    private FjbpfCalls2() {}

    static void initialise() {}

    /** Threads are spread over several sets of counts, so that they seldom share a cache line. */
    static void called(int method) {
        if (!FjbpfHooks2.isOn) {
            return;
        }
        long stripe = FjbpfFields2.id(Thread.currentThread()) & (CALL_STRIPES - 1);
        FjbpfFields2.U.getAndAddLong(null, COUNTS + 8 * (stripe * MAX_METHODS + method), 1);
    }
}
