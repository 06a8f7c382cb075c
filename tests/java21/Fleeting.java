import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/**
 * A virtual thread for each call, which waits once and ends. They come in `bursts` of 50 that last for half of the
 * time, or as a `stream` of 10,000 a second. Between two steps it times their waits.
 */
public final class Fleeting {
    static final LongAdder WAITED = new LongAdder();

    static void call(long nanos) {
        long start = System.nanoTime();
        LockSupport.parkNanos(nanos);
        WAITED.add(System.nanoTime() - start);
    }

    public static void main(String[] args) {
        boolean inBursts = args[0].equals("bursts");
        Thread.ofPlatform().daemon().start(() -> {
            while (true) {
                for (int i = 0; i < (inBursts ? 50 : 5); i++) {
                    Thread.startVirtualThread(() -> call(inBursts ? 50_000_000 : 4_000_000));
                }
                LockSupport.parkNanos(inBursts ? 100_000_000 : 450_000);
            }
        });
        LockSupport.parkNanos(1_500_000_000);
        Stage.pause("ready");
        long from = System.nanoTime();
        long before = WAITED.sum();
        Stage.pause("timing");
        System.out.println("call=" + (double) (WAITED.sum() - before) / (System.nanoTime() - from));
        Stage.pause("done");
    }
}
