import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/** A pool that starts spare threads, one whose submissions wait, and a stream that its caller helps. */
public final class Crowd {
    private static final int SUBMISSIONS = 40;
    private static final LongAdder SPARES = new LongAdder();

    static ForkJoinPool named(String name, int parallelism, AtomicInteger made) {
        return new ForkJoinPool(parallelism, pool -> {
            ForkJoinWorkerThread thread = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
            thread.setName(name + "-" + made.incrementAndGet());
            if (Arrays.toString(new Throwable().getStackTrace()).contains("tryCompensate")) {
                SPARES.increment();
            }
            return thread;
        }, null, false);
    }

    static void waitFor(CompletableFuture<Void> gate) {
        gate.join();
    }

    static void spares() throws InterruptedException {
        AtomicInteger made = new AtomicInteger();
        ForkJoinPool pool = named("crowded", 1, made);
        CompletableFuture<Void> gate = new CompletableFuture<>();
        CountDownLatch arrived = new CountDownLatch(12);
        for (int i = 0; i < 12; i++) {
            pool.execute(() -> {
                arrived.countDown();
                waitFor(gate);
            });
        }
        arrived.await();
        Thread.sleep(100);
        gate.complete(null);
        System.out.println("workers=" + made + "\nspares=" + SPARES);
    }

    static void backlog() throws InterruptedException {
        ForkJoinPool pool = named("slow", 1, new AtomicInteger());
        LongAdder waited = new LongAdder();
        LongAccumulator longest = new LongAccumulator(Math::max, 0);
        CountDownLatch finished = new CountDownLatch(SUBMISSIONS);
        for (int i = 0; i < SUBMISSIONS; i++) {
            long submitted = System.nanoTime();
            pool.execute(() -> {
                waited.add(System.nanoTime() - submitted);
                longest.accumulate(System.nanoTime() - submitted);
                LockSupport.parkNanos(25_000_000);
                finished.countDown();
            });
        }
        finished.await();
        System.out.println("mean wait=" + waited.sum() / SUBMISSIONS + "\nlongest wait=" + longest);
    }

    /** The threads that the program takes for its own. */
    static String[] group() {
        Thread[] threads = new Thread[100];
        return Arrays.stream(threads, 0, Thread.enumerate(threads)).map(Thread::getName).toArray(String[]::new);
    }

    public static void main(String[] args) throws InterruptedException {
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "2");
        Stage.pause("ready");
        spares();
        backlog();
        for (long end = Stage.after(0.3); Stage.before(end); ) {
            IntStream.range(0, 64).parallel().forEach(i -> Stage.burn(100_000));
        }
        System.out.println("agents=" + Arrays.stream(group()).filter(name -> name.contains("fjbpf")).count());
        Stage.pause("done");
    }
}
