import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/**
 * As many threads as a large machine has, beside a pool that runs deep and shallow tasks for its argument's seconds.
 * It prints the deep ones' share of the tasks' CPU time, by the threads' own clocks.
 */
@SuppressWarnings("serial")
public final class Crowd {
    private static final int THREADS = 5_000;
    private static final int DEPTH = 400;
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private static final AtomicLong DEEP = new AtomicLong();
    private static final AtomicLong SHALLOW = new AtomicLong();
    static long sink;

    static final class Deep extends RecursiveAction {
        @Override
        protected void compute() {
            run(DEPTH, DEEP);
        }
    }

    static final class Shallow extends RecursiveAction {
        @Override
        protected void compute() {
            run(0, SHALLOW);
        }
    }

    static void run(int depth, AtomicLong total) {
        long start = CLOCK.getCurrentThreadCpuTime();
        sink += descend(depth);
        total.addAndGet(CLOCK.getCurrentThreadCpuTime() - start);
    }

    static long descend(int depth) {
        return depth == 0 ? Programs.work(500 * Programs.MICRO) : descend(depth - 1) + 1;
    }

    public static void main(String[] args) {
        for (int i = 0; i < THREADS; i++) {
            Thread sleeper = new Thread(() -> {
                while (true) {
                    LockSupport.parkNanos(1_000_000_000);
                }
            });
            sleeper.setDaemon(true);
            sleeper.start();
        }
        ForkJoinPool pool = new ForkJoinPool(128);
        for (long end = System.nanoTime() + Long.parseLong(args[0]) * 1_000_000_000; System.nanoTime() < end;) {
            List<RecursiveAction> tasks = new ArrayList<>();
            for (int i = 0; i < 256; i++) {
                tasks.add(i % 4 == 0 ? new Deep() : new Shallow());
            }
            pool.submit(() -> RecursiveAction.invokeAll(tasks)).join();
        }
        System.out.println((double) DEEP.get() / (DEEP.get() + SHALLOW.get()));
    }
}
