import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.stream.IntStream;

/** Fork/join programs of many shapes. One call of each takes some milliseconds, and returns how many tasks it ran. */
@SuppressWarnings("serial")
public final class Programs {
    /** The steps of `work` in about a microsecond. It is fixed, so that two JVMs do the same work. */
    static final int MICRO = 800;
    static final ForkJoinPool POOL = new ForkJoinPool();
    static long sink;

    static long work(int steps) {
        long x = steps;
        for (int i = 0; i < steps; i++) {
            x = x * 0x9E3779B97F4A7C15L + (x >>> 29);
        }
        if (x == 1) {
            sink++;
        }
        return x;
    }

    /** Every task of this binary tree does the same work, and passes through the pool. */
    static final class Tree extends RecursiveAction {
        final int depth;
        final int steps;

        Tree(int depth, int steps) {
            this.depth = depth;
            this.steps = steps;
        }

        @Override
        protected void compute() {
            if (steps > 0) {
                work(steps);
            }
            if (depth > 0) {
                invokeAll(new Tree(depth - 1, steps), new Tree(depth - 1, steps));
            }
        }
    }

    /** Takes back what it forked, and calls it directly. */
    static final class Unforking extends RecursiveAction {
        final int depth;

        Unforking(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            work(MICRO);
            if (depth > 0) {
                Unforking right = new Unforking(depth - 1);
                right.fork();
                new Unforking(depth - 1).compute();
                if (right.tryUnfork()) {
                    right.compute();
                } else {
                    right.join();
                }
            }
        }
    }

    /** A tree that is built once and run again and again. */
    static final class Reusing extends RecursiveAction {
        final Reusing left;
        final Reusing right;

        Reusing(int depth) {
            left = depth > 0 ? new Reusing(depth - 1) : null;
            right = depth > 0 ? new Reusing(depth - 1) : null;
        }

        @Override
        protected void compute() {
            work(10 * MICRO);
            if (left != null) {
                invokeAll(left, right);
                left.reinitialize();
                right.reinitialize();
            }
        }
    }

    /** Splits one to seven, into tasks of 25 to 175 microseconds. */
    static final class Imbalanced extends RecursiveAction {
        final int tasks;

        Imbalanced(int tasks) {
            this.tasks = tasks;
        }

        @Override
        protected void compute() {
            work((tasks % 2 == 0 ? 175 : 25) * MICRO);
            int few = (tasks + 4) / 8;
            if (few > 0) {
                invokeAll(new Imbalanced(few), new Imbalanced(tasks - 1 - few));
            } else if (tasks > 1) {
                new Imbalanced(tasks - 1).invoke();
            }
        }
    }

    /** One worker forks small tasks and runs none until the end, so the others steal them one by one. */
    static void storm(int tasks) {
        Tree[] forked = new Tree[tasks];
        for (int i = 0; i < tasks; i++) {
            forked[i] = new Tree(0, MICRO / 10);
            forked[i].fork();
            work(MICRO / 5);
        }
        for (int i = tasks - 1; i >= 0; i--) {
            forked[i].join();
        }
    }

    static void futures(int chains) {
        CompletableFuture<?>[] all = new CompletableFuture<?>[chains];
        for (int i = 0; i < chains; i++) {
            all[i] = CompletableFuture.supplyAsync(() -> work(10 * MICRO), POOL)
                    .thenApplyAsync(x -> x + work(10 * MICRO), POOL);
        }
        CompletableFuture.allOf(all).join();
    }

    /** Tasks of two microseconds, which one thread submits to a ThreadPoolExecutor. */
    static Callable<Long> inExecutor(int tasks) {
        Executor executor = Executors.newFixedThreadPool(Runtime.getRuntime().availableProcessors());
        return () -> {
            CountDownLatch done = new CountDownLatch(tasks);
            for (int i = 0; i < tasks; i++) {
                executor.execute(() -> {
                    work(2 * MICRO);
                    done.countDown();
                });
            }
            done.await();
            return (long) tasks;
        };
    }

    /** Each thread runs twice, with a yield between. */
    static Callable<Long> virtualThreads(int threads) throws ReflectiveOperationException {
        Executor executor = (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        return () -> {
            CountDownLatch done = new CountDownLatch(threads);
            for (int i = 0; i < threads; i++) {
                executor.execute(() -> {
                    work(MICRO);
                    Thread.yield();
                    work(MICRO);
                    done.countDown();
                });
            }
            done.await();
            return 2L * threads;
        };
    }

    /** Without a join, in which the calling thread might help. */
    static Callable<Long> inPool(long tasks, Runnable program) {
        return () -> {
            Scaling.run(POOL, program);
            return tasks;
        };
    }

    static Callable<Long> tree(int depth, int steps) {
        return inPool((2L << depth) - 1, () -> new Tree(depth, steps).invoke());
    }

    static Callable<Long> named(String name) throws Exception {
        switch (name) {
            case "empty":
                return tree(18, 0);
            case "recursive":
                return tree(13, MICRO);
            case "calls":
                return tree(16, MICRO / 20);
            case "coarse":
                return tree(5, 1_000 * MICRO);
            case "unforking":
                return inPool((2 << 13) - 1, () -> new Unforking(13).invoke());
            case "reusing":
                Reusing root = new Reusing(10);
                return inPool((2 << 10) - 1, root::compute);
            case "imbalanced":
                return inPool(300, () -> new Imbalanced(300).invoke());
            case "steal-storm":
                return inPool(20_000, () -> storm(20_000));
            case "streams":
                // The stream chooses its own tasks, so this counts streams.
                return inPool(50, () -> {
                    for (int i = 0; i < 50; i++) {
                        sink += IntStream.range(0, 400).parallel().mapToLong(n -> work(MICRO)).sum();
                    }
                });
            case "futures":
                return () -> {
                    futures(1_000);
                    return 2_000L;
                };
            case "executor":
                return inExecutor(5_000);
            case "virtual":
                return virtualThreads(5_000);
            default:
                // A class of that name, which is loaded only now.
                Callable<?> program = (Callable<?>) Class.forName(name).getConstructor().newInstance();
                return () -> (Long) program.call();
        }
    }
}
