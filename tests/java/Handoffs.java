import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/**
 * Hands work on in each way that the JDK has. What a method "submitX" hands on runs in "workX". The floods submit tens of thousands
 * of small tasks a second.
 */
@SuppressWarnings("serial")
public final class Handoffs {
    static final ForkJoinPool POOL = new ForkJoinPool(2);
    static final ExecutorService FIXED = Executors.newFixedThreadPool(2);
    static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);
    static final int LONG = 2_000_000;
    static final int SHORT = 10_000;

    interface Way {
        void go() throws Exception;
    }

    static void workFork() { Stage.burn(SHORT); }
    static void workStream() { Stage.burn(SHORT); }
    static void workExecute() { Stage.burn(LONG); }
    static void workCallable() { Stage.burn(LONG); }
    static void workSchedule() { Stage.burn(LONG); }
    static void workSupply() { Stage.burn(LONG); }
    static void workAsyncStage() { Stage.burn(LONG); }
    static void workSyncStage() { Stage.burn(LONG); }
    static void workRelay() { Stage.burn(LONG); }
    static void workVirtual() { Stage.burn(LONG); }
    static void workFlood() { Stage.burn(SHORT); }
    static void workPoolFlood() { Stage.burn(SHORT); }
    static void workLeft() { Stage.burn(SHORT); }
    static void workRight() { Stage.burn(SHORT); }
    static void workNap() { LockSupport.parkNanos(30_000_000); }

    static final class Halves extends RecursiveAction {
        final int depth;

        Halves(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            if (depth == 0) workFork(); else invokeAll(new Halves(depth - 1), new Halves(depth - 1));
        }
    }

    static void submitFork() throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        POOL.execute(() -> {
            new Halves(10).invoke();
            done.countDown();
        });
        done.await();
    }

    static void submitStream() {
        IntStream.range(0, 1000).parallel().forEach(i -> workStream());
    }

    static void submitExecute() throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        FIXED.execute(() -> {
            workExecute();
            done.countDown();
        });
        done.await();
    }

    static void submitCallable() throws Exception {
        FIXED.submit(Handoffs::workCallable).get();
    }

    static void submitSchedule() throws Exception {
        TIMER.schedule(Handoffs::workSchedule, 1, TimeUnit.MILLISECONDS).get();
    }

    static CompletableFuture<Void> submitSupply(CountDownLatch go) {
        return CompletableFuture.runAsync(() -> {
            while (go.getCount() > 0) Thread.yield();
            workSupply();
        });
    }

    static CompletableFuture<Void> submitAsyncStage(CompletableFuture<Void> before) {
        return before.thenRunAsync(Handoffs::workAsyncStage, POOL);
    }

    static CompletableFuture<Void> submitSyncStage(CompletableFuture<Void> before) {
        return before.thenRun(Handoffs::workSyncStage);
    }

    /** Each stage is queued by the one before, long after the thread that made it has moved on. */
    static void stages() throws Exception {
        CountDownLatch go = new CountDownLatch(1);
        CountDownLatch done = new CountDownLatch(1);
        submitSyncStage(submitAsyncStage(submitSupply(go))).thenRun(done::countDown);
        go.countDown();
        done.await();
    }

    static void submitRelay() throws Exception {
        FIXED.submit(Handoffs::relay).get().get();
    }

    static Future<?> relay() {
        return TIMER.submit(Handoffs::workRelay);
    }

    /** It works after main has woken it, from another method. */
    static Thread submitVirtual(CountDownLatch go) throws Exception {
        Runnable work = () -> {
            try {
                go.await();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
            workVirtual();
        };
        return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
    }

    static void virtual() throws Exception {
        CountDownLatch go = new CountDownLatch(1);
        Thread thread = submitVirtual(go);
        Thread.sleep(1);
        go.countDown();
        thread.join();
    }

    static void submitFlood(CountDownLatch done) {
        FIXED.execute(() -> {
            workFlood();
            done.countDown();
        });
    }

    static void submitPoolFlood(CountDownLatch done) {
        POOL.execute(() -> {
            workPoolFlood();
            done.countDown();
        });
    }

    static void floods() throws Exception {
        CountDownLatch done = new CountDownLatch(2000);
        for (int i = 0; i < 1000; i++) {
            submitFlood(done);
            submitPoolFlood(done);
        }
        done.await();
    }

    static CompletableFuture<Void> submitLeft(CompletableFuture<Void> before) {
        return before.thenRunAsync(Handoffs::workLeft, POOL);
    }

    static CompletableFuture<Void> submitRight(CompletableFuture<Void> before) {
        return before.thenRunAsync(Handoffs::workRight, POOL);
    }

    /** Only their code tells these stages apart. */
    static void stageFlood() throws Exception {
        CompletableFuture<Void> first = new CompletableFuture<>();
        CompletableFuture<Void> last = first;
        for (int i = 0; i < 200; i++) last = submitRight(submitLeft(last));
        CountDownLatch done = new CountDownLatch(1);
        last.thenRun(done::countDown);
        first.complete(null);
        done.await();
    }

    /** Its worker has just slept too often for each sleep to have its stack taken. */
    static void submitNap() throws Exception {
        FIXED.submit(() -> {
            for (int i = 0; i < 100; i++) LockSupport.parkNanos(1000);
            workNap();
        }).get();
    }

    public static void main(String[] args) throws Exception {
        List<Way> ways = new ArrayList<>();
        for (Way way : new Way[] {
            Handoffs::submitFork, Handoffs::submitStream, Handoffs::submitExecute, Handoffs::submitCallable, Handoffs::submitSchedule,
            Handoffs::stages, Handoffs::submitRelay, Handoffs::floods, Handoffs::stageFlood, Handoffs::submitNap,
        }) ways.add(way);
        if (Integer.parseInt(System.getProperty("java.class.version").split("\\.")[0]) >= 65) ways.add(Handoffs::virtual);
        // The workers are there, and waiting, before a late agent comes.
        for (Way way : ways) way.go();
        Stage.pause("ready");
        for (int round = 0; round < 40; round++) {
            for (Way way : ways) way.go();
        }
        Stage.pause("done");
        System.exit(0);
    }
}
