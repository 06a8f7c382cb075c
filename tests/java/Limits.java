import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.FutureTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** Programs whose speed-up is known, since each piece uses a set CPU time. Its arguments are the program and the workers. */
@SuppressWarnings("serial")
public final class Limits {
    /** Looking it up takes long, and keeps the JIT busy. */
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();

    static void use(long millis) {
        for (long end = CLOCK.getCurrentThreadCpuTime() + millis * 1_000_000; CLOCK.getCurrentThreadCpuTime() < end; ) {
            Stage.burn(20_000);
        }
    }

    static final class Piece implements Callable<Object> {
        final long millis;

        Piece(long millis) {
            this.millis = millis;
        }

        @Override
        public Object call() {
            use(millis);
            return null;
        }
    }

    /** 256 leaves of 2 ms, whose forks are taken back unless they were stolen. */
    static final class Halves extends RecursiveAction {
        final int depth;

        Halves(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            if (depth == 0) {
                use(2);
                return;
            }
            Halves other = new Halves(depth - 1);
            other.fork();
            new Halves(depth - 1).compute();
            if (other.tryUnfork()) {
                other.compute();
            } else {
                other.join();
            }
        }
    }

    static void all(ForkJoinPool pool, int count, Runnable each) {
        List<ForkJoinTask<?>> tasks = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            tasks.add(ForkJoinTask.adapt(each));
        }
        pool.invoke(ForkJoinTask.adapt(() -> ForkJoinTask.invokeAll(tasks)));
    }

    static Object sometimes(int number) {
        if (number % 3 == 0) {
            throw new IllegalStateException();
        }
        return null;
    }

    /** A third of each kind throw, and nobody looks. */
    static void fail(ForkJoinPool pool) {
        for (int i = 0; i < 300; i++) {
            int number = i;
            CompletableFuture.supplyAsync(() -> sometimes(number), pool).thenApplyAsync(it -> it, pool);
            pool.execute(new FutureTask<>(() -> sometimes(number)));
        }
        // A pool that is shut down would reject the later stages, and they would fail too.
        while (!pool.isQuiescent()) {
            Thread.yield();
        }
        System.out.println("failures=200");
    }

    /** On one worker the long future is done first, and its last stage runs after the short one: 300 ms in order. */
    static void combine(ForkJoinPool pool) {
        CompletableFuture<Void> gate = new CompletableFuture<>();
        pool.execute(() -> {
            while (!gate.isDone()) {
                Thread.yield();
            }
        });
        CompletableFuture<Object> slow = CompletableFuture.supplyAsync(new Piece(200)::call, pool);
        CompletableFuture<Object> quick = CompletableFuture.supplyAsync(new Piece(50)::call, pool);
        CompletableFuture<Object> both = slow.thenCombine(quick, (one, other) -> new Piece(100).call());
        gate.complete(null);
        while (!both.isDone()) {
            java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
        }
    }

    public static void main(String[] args) throws Exception {
        ForkJoinPool pool = new ForkJoinPool(Integer.parseInt(args[1]));
        Lock lock = new ReentrantLock();
        use(1);
        Stage.pause("ready");
        long start = Stage.threadCpu();
        switch (args[0]) {
            case "serial":
                use(800);
                pool.invokeAll(Collections.nCopies(16, new Piece(25)));
                break;
            case "late":
                Thread.sleep(1200);
                pool.invokeAll(Collections.nCopies(16, new Piece(25)));
                break;
            case "free":
                all(pool, 32, () -> use(25));
                break;
            case "lock":
                all(pool, 32, () -> {
                    lock.lock();
                    use(25);
                    lock.unlock();
                });
                break;
            case "monitor":
                all(pool, 32, () -> {
                    synchronized (lock) {
                        use(25);
                    }
                });
                break;
            case "relay":
                CountDownLatch turn = new CountDownLatch(0);
                for (int i = 0; i < 32; i++) {
                    CountDownLatch mine = turn;
                    CountDownLatch next = turn = new CountDownLatch(1);
                    // It waits in Object.wait, for which the pool starts no spare thread.
                    pool.submit(() -> {
                        synchronized (mine) {
                            while (mine.getCount() > 0) {
                                mine.wait();
                            }
                        }
                        use(25);
                        synchronized (next) {
                            next.countDown();
                            next.notify();
                        }
                        return null;
                    });
                }
                break;
            case "halves":
                pool.invoke(new Halves(8));
                break;
            case "long":
                pool.invokeAll(Collections.nCopies(2, new Piece(600)));
                break;
            case "fail":
                fail(pool);
                break;
            default:
                combine(pool);
        }
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.MINUTES);
        System.out.println("main=" + (Stage.threadCpu() - start));
        Stage.pause("done");
    }
}
