import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/**
 * So many virtual threads wait at three places, for random times. A quarter each are started by Thread.ofVirtual, by an
 * executor, by a platform thread's scope and by a virtual thread's. Between two steps it times each place.
 */
public final class Resting {
    static final String[] PLACES = {"sleep", "permit", "queue"};
    static final double[] SHARES = {0.25, 0.35, 0.4};
    static final LongAdder[] WAITED = {new LongAdder(), new LongAdder(), new LongAdder()};
    static final AtomicInteger NEXT = new AtomicInteger();
    /** For each thread: where it waits, and since when. */
    static int[] places;
    static long[] since;
    static CountDownLatch started;
    static volatile long from = Long.MAX_VALUE;

    static void sleep(long nanos) throws InterruptedException {
        Thread.sleep(java.time.Duration.ofNanos(nanos));
    }

    static void permit(long nanos) throws InterruptedException {
        new Semaphore(0).tryAcquire(nanos, TimeUnit.NANOSECONDS);
    }

    static void queue(long nanos) throws InterruptedException {
        new LinkedBlockingQueue<Object>().poll(nanos, TimeUnit.NANOSECONDS);
    }

    static Void live() throws InterruptedException {
        int id = NEXT.getAndIncrement();
        // However many threads there are, at most 5,000 waits end in a second.
        double mean = Math.max(20e6, places.length * 200e3);
        started.countDown();
        while (true) {
            double choice = ThreadLocalRandom.current().nextDouble();
            int place = choice < SHARES[0] ? 0 : choice < SHARES[0] + SHARES[1] ? 1 : 2;
            long nanos = 1 + (long) (mean * ThreadLocalRandom.current().nextExponential());
            places[id] = place;
            since[id] = System.nanoTime();
            switch (place) {
                case 0 -> sleep(nanos);
                case 1 -> permit(nanos);
                default -> queue(nanos);
            }
            WAITED[place].add(timed(id, System.nanoTime()));
        }
    }

    static long timed(int id, long now) {
        long start = Math.max(since[id], from);
        return now > start ? now - start : 0;
    }

    public static void main(String[] args) throws Exception {
        int threads = Integer.parseInt(args[0]);
        int quarter = threads / 4;
        places = new int[threads];
        since = new long[threads];
        started = new CountDownLatch(threads);
        Callable<Void> live = Resting::live;
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < threads - 3 * quarter; i++) {
            executor.submit(live);
        }
        for (int i = 0; i < quarter; i++) {
            Thread.ofVirtual().start(new java.util.concurrent.FutureTask<>(live));
        }
        Scopes.forkFrom(Thread.ofPlatform().daemon(), quarter, live);
        // A thread that owns many is found for sure only where it has few beside it.
        ExecutorService owners = Executors.newVirtualThreadPerTaskExecutor();
        owners.execute(() -> Scopes.forkAndJoin(quarter, live));
        started.await();
        Litter.start(threads > 1000 ? 2000 : 200);
        Stage.pause("ready");
        long collections = Litter.collections();
        from = System.nanoTime();
        Stage.pause("timing");
        long now = System.nanoTime();
        long[] waited = {WAITED[0].sum(), WAITED[1].sum(), WAITED[2].sum()};
        for (int id = 0; id < threads; id++) {
            waited[places[id]] += timed(id, now);
        }
        for (int place = 0; place < PLACES.length; place++) {
            System.out.println(PLACES[place] + "=" + (double) waited[place] / (now - from));
        }
        System.out.println("collections=" + (Litter.collections() - collections));
        Stage.pause("done");
        java.lang.ref.Reference.reachabilityFence(executor);
        java.lang.ref.Reference.reachabilityFence(owners);
    }
}
