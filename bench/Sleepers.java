import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;

/** So many virtual or platform threads sleep under 40 frames, and about 1,000 wake in each second. */
public final class Sleepers {
    static void descend(int depth, long meanMillis, CountDownLatch started) throws InterruptedException {
        if (depth > 0) {
            descend(depth - 1, meanMillis, started);
            return;
        }
        started.countDown();
        while (true) {
            Thread.sleep(1 + ThreadLocalRandom.current().nextLong(2 * meanMillis));
        }
    }

    public static void main(String[] args) throws Exception {
        int threads = Integer.parseInt(args[1]);
        Executor executor = args[0].equals("virtual")
            ? (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null)
            : Executors.newCachedThreadPool();
        CountDownLatch started = new CountDownLatch(threads);
        for (int i = 0; i < threads; i++) {
            executor.execute(() -> {
                try {
                    descend(40, threads, started);
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
        }
        started.await();
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
