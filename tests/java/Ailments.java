import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.function.IntUnaryOperator;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/** For each kind of finding, a sick program and a healthy twin. Its arguments are the kind, and which of the two. */
@SuppressWarnings("serial")
public final class Ailments {
    private static final Object[] KEPT = new Object[400_000];
    private static boolean sick;

    static void spin(long micros) {
        for (long end = Stage.threadCpu() + micros * 1000; Stage.threadCpu() < end; ) {
            Stage.burn(2000);
        }
    }

    static final class Range extends RecursiveAction {
        final int from;
        final int to;
        final int cutOff;
        final transient IntConsumer body;

        Range(int from, int to, int cutOff, IntConsumer body) {
            this.from = from;
            this.to = to;
            this.cutOff = cutOff;
            this.body = body;
        }

        @Override
        protected void compute() {
            if (to - from <= cutOff) {
                for (int i = from; i < to; i++) {
                    body.accept(i);
                }
            } else {
                int middle = (from + to) / 2;
                invokeAll(new Range(from, middle, cutOff, body), new Range(middle, to, cutOff, body));
            }
        }
    }

    static void run(ForkJoinPool pool, int items, int cutOff, IntConsumer body) {
        Waits.await(pool.submit(new Range(0, items, cutOff, body)));
    }

    static void tooFine(ForkJoinPool pool) {
        int[] cells = new int[1 << 21];
        for (long end = Stage.after(0.8); Stage.before(end); ) {
            run(pool, cells.length, sick ? 1 : 100_000, i -> cells[i] = cells[i] * 31 + i);
        }
    }

    static void imbalance(ForkJoinPool pool) {
        IntUnaryOperator cost = i -> !sick ? 12_000 : i == 99 ? 790_000 : 2500;
        run(pool, 100, 1, i -> spin(cost.applyAsInt(i)));
    }

    static void lowParallelism(ForkJoinPool pool) {
        Spliterator<Integer> items = new ArrayList<>(Collections.nCopies(200, 0)).spliterator();
        Spliterator<Integer> unsplittable = new Spliterators.AbstractSpliterator<Integer>(200, 0) {
            @Override
            public boolean tryAdvance(Consumer<? super Integer> action) {
                return items.tryAdvance(action);
            }

            @Override
            public Spliterator<Integer> trySplit() {
                return null;
            }
        };
        Stream<Integer> stream = StreamSupport.stream(sick ? unsplittable : items, true);
        Waits.await(pool.submit(() -> stream.forEach(i -> spin(4000))));
    }

    static void blocking(ForkJoinPool pool) {
        run(pool, 200, 1, i -> {
            spin(sick ? 1000 : 6000);
            LockSupport.parkNanos(sick ? 6_000_000 : 0);
        });
    }

    static void compensation(ForkJoinPool pool) {
        CompletableFuture<Void> reply = new CompletableFuture<>();
        List<CompletableFuture<Void>> requests = new ArrayList<>();
        for (int i = 0; i < 40; i++) {
            requests.add(sick ? CompletableFuture.runAsync(() -> awaitReply(reply), pool)
                    : reply.thenRunAsync(() -> spin(5000), pool));
        }
        LockSupport.parkNanos(300_000_000);
        reply.complete(null);
        requests.forEach(CompletableFuture::join);
    }

    static void awaitReply(CompletableFuture<Void> reply) {
        reply.join();
        spin(5000);
    }

    static void churn(ForkJoinPool pool) throws InterruptedException {
        int steps = sick ? 200 : 2_000_000;
        for (long end = Stage.after(2); Stage.before(end); ) {
            CountDownLatch done = new CountDownLatch(1);
            pool.execute(() -> {
                Stage.burn(steps);
                done.countDown();
            });
            done.await();
            for (long pause = Stage.after(50e-6); Stage.before(pause); ) {
                Stage.burn(10);
            }
        }
    }

    static void starvedSubmissions(ForkJoinPool pool) {
        ForkJoinPool urgent = sick ? pool : new ForkJoinPool(1);
        ForkJoinTask<?> job = pool.submit(new Range(0, 2000, 1, i -> spin(700)));
        List<ForkJoinTask<?>> requests = new ArrayList<>();
        for (int i = 0; i < 10; i++) {
            LockSupport.parkNanos(50_000_000);
            requests.add(urgent.submit(() -> spin(100)));
        }
        Waits.await(job);
        requests.forEach(Waits::await);
    }

    static void gcBound(ForkJoinPool pool) {
        for (long end = Stage.after(2); Stage.before(end); ) {
            run(pool, KEPT.length, 10_000, i -> {
                if (sick) {
                    KEPT[i] = new long[12];
                } else {
                    Stage.burn(20);
                }
            });
        }
    }

    public static void main(String[] args) throws InterruptedException {
        sick = args[1].equals("sick");
        boolean isCrowded = args[0].equals("oversubscribed") && sick;
        ForkJoinPool pool = new ForkJoinPool(isCrowded ? 4 * Runtime.getRuntime().availableProcessors() : 2);
        run(pool, 4, 1, i -> spin(1));
        Stage.pause("ready");
        switch (args[0]) {
            case "too_fine": tooFine(pool); break;
            case "imbalance": imbalance(pool); break;
            case "low_parallelism": lowParallelism(pool); break;
            case "blocking": blocking(pool); break;
            case "compensation": compensation(pool); break;
            case "churn": churn(pool); break;
            case "starved_submissions": starvedSubmissions(pool); break;
            case "gc_bound": gcBound(pool); break;
            default: run(pool, 128 * Runtime.getRuntime().availableProcessors(), 1, i -> spin(10_000));
        }
        Stage.pause("done");
    }
}
