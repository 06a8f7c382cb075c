import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** What only newer JDKs can do. Its argument is the program. With a second, it waits to be let on. */
public final class Lately {
    static final AtomicLong SERVED = new AtomicLong();

    /** Each is mounted twice. */
    static final class Napper implements Runnable {
        @Override
        public void run() {
            LockSupport.parkNanos(200_000_000);
        }
    }

    /** Once it has parked, the frames below the innermost few stay in the heap. */
    static void descend(int depth) {
        if (depth > 0) {
            descend(depth - 1);
            return;
        }
        LockSupport.parkNanos(1_000_000);
        long start = System.nanoTime();
        Stage.burn(5_000_000);
        SERVED.addAndGet(System.nanoTime() - start);
    }

    static void endpoint() {
        descend(100);
    }

    static void each(int count, Runnable task) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(Thread.startVirtualThread(task));
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        boolean isLate = args.length > 1;
        if (isLate) {
            Stage.pause("ready");
        }
        switch (args[0]) {
            case "naps" -> each(2000, new Napper());
            case "deep" -> {
                for (int i = 0; i < 40; i++) {
                    each(1, Lately::endpoint);
                }
                System.out.println("served=" + SERVED);
            }
            default -> {
                // Its one worker starts under a parallelism of 2, and works under one of 1.
                ForkJoinPool pool = new ForkJoinPool(2);
                pool.submit(() -> {
                    pool.setParallelism(1);
                    new Limits.Halves(9).invoke();
                });
                pool.shutdown();
                pool.awaitTermination(1, java.util.concurrent.TimeUnit.MINUTES);
            }
        }
        if (isLate) {
            Stage.pause("done");
        }
    }
}
