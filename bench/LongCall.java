import java.util.concurrent.Callable;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.Semaphore;

/** One task whose compute() never returns. Each call lets its loop do some more steps, and waits for them. */
@SuppressWarnings("serial")
public final class LongCall extends RecursiveAction implements Callable<Long> {
    private static final int STEPS = 2_000_000;
    private final Semaphore asked = new Semaphore(0);
    private final Semaphore done = new Semaphore(0);

    public LongCall() {
        Programs.POOL.execute(this);
    }

    static long tick(long x) {
        return x + 1;
    }

    @Override
    protected void compute() {
        long x = 1;
        while (true) {
            asked.acquireUninterruptibly();
            for (int i = 0; i < STEPS; i++) {
                x = x * 0x9E3779B97F4A7C15L + (x >>> 29);
            }
            Programs.sink = tick(x);
            done.release();
        }
    }

    @Override
    public Long call() {
        asked.release();
        done.acquireUninterruptibly();
        return (long) STEPS;
    }
}
