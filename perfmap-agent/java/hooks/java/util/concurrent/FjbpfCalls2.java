package java.util.concurrent;

import static java.util.concurrent.FjbpfNumbers.CALL_STRIPES;
import static java.util.concurrent.FjbpfNumbers.COUNTS_AT;
import static java.util.concurrent.FjbpfNumbers.MAX_METHODS;
import static java.util.concurrent.FjbpfNumbers.MAX_TIMED;
import static java.util.concurrent.FjbpfNumbers.THRESHOLDS_AT;
import static java.util.concurrent.FjbpfNumbers.TIME_STRIPES;
import static java.util.concurrent.FjbpfNumbers.TOTALS_AT;
import static java.util.concurrent.FjbpfNumbers.WAIT_BUCKETS;

import fjbpf.agent.Natives2;
import fjbpf.stub.DontInline;

/** Counts and times calls of the program's methods. */
final class FjbpfCalls2 {
    private static final long COUNTS = Natives2.callCounts();
    private static final long TIMINGS = Natives2.timings();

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

    static long began() {
        return Natives2.ticks();
    }

    /** A call that began while no clock was read has a 0 for that. */
    static void ended(long began, int method) {
        if (began != 0 && FjbpfHooks2.isOn) {
            long nanos = Math.max(Natives2.nanosSince(began), 1);
            boolean isSlow = nanos >= FjbpfFields2.U.getLong(null, TIMINGS + THRESHOLDS_AT + 8L * method);
            long end = isSlow ? System.nanoTime() : 0;
            count(method, nanos);
            if (isSlow) {
                slow(method, end, nanos);
            }
        }
    }

    private static void count(int method, long nanos) {
        int shift = 59 - Long.numberOfLeadingZeros(nanos | 16);
        long bucket = Math.min(16 * shift + (nanos >> shift), WAIT_BUCKETS - 1);
        long place = (FjbpfFields2.id(Thread.currentThread()) & (TIME_STRIPES - 1)) * MAX_TIMED + method;
        FjbpfFields2.U.getAndAddInt(null, TIMINGS + COUNTS_AT + 4 * (place * WAIT_BUCKETS + bucket), 1);
        FjbpfFields2.U.getAndAddLong(null, TIMINGS + TOTALS_AT + 8 * place, nanos);
    }

    @DontInline
    private static void slow(int method, long end, long nanos) {
        try {
            Thread thread = Thread.currentThread();
            boolean isVirtual = FjbpfFields2.isVirtual(thread);
            Natives2.slowCall(method, end, nanos, isVirtual ? thread.getName() : null, FjbpfFields2.id(thread));
        } catch (Throwable e) {
            // The stack is full. The call stays counted.
        }
    }
}
