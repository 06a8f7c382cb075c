import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CountedCompleter;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;

/**
 * Task graphs of known work and span, one for each kind of dependency. Work is in units of CPU time, by the
 * thread's own clock. The program counts its own forks, joins and executions.
 */
@SuppressWarnings("serial")
public final class Graphs {
    private static final Map<String, LongAdder> COUNTS = new ConcurrentHashMap<>();
    /** Nothing is stolen there, so what is forked can always be taken back. */
    private static final ForkJoinPool ALONE = new ForkJoinPool(1);
    /**
     * CPU time that tasks have used beyond their units, by the same clock. A stall of a virtual CPU counts as CPU time,
     * and can carry a piece of work past its end by milliseconds.
     */
    private static final LongAdder EXTRA = new LongAdder();
    private static volatile long unit;

    static void count(String what, int times) {
        COUNTS.computeIfAbsent(what, name -> new LongAdder()).add(times);
    }

    static void work(int units) {
        long end = Stage.threadCpu() + units * unit;
        long now;
        while ((now = Stage.threadCpu()) < end) {
            Stage.burn(500);
        }
        EXTRA.add(now - end);
    }

    static <T extends ForkJoinTask<?>> T forked(T task) {
        count("forks", 1);
        task.fork();
        return task;
    }

    static void joined(ForkJoinTask<?> task) {
        count("joins", 1);
        task.join();
    }

    abstract static class Counted extends RecursiveAction {
        abstract void body();

        @Override
        protected final void compute() {
            count("executions", 1);
            body();
        }
    }

    static class Leaf extends Counted {
        final int units;

        Leaf(int units) {
            this.units = units;
        }

        @Override
        void body() {
            work(units);
        }
    }

    /** Work 7 * 2 + 8 * 2, span 3 * 2 + 2. The time asleep and the collection are neither. */
    static final class Tree extends Counted {
        final int depth;

        Tree(int depth) {
            this.depth = depth;
        }

        @Override
        void body() {
            work(1);
            if (depth > 0) {
                Tree left = forked(new Tree(depth - 1));
                Tree right = forked(new Tree(depth - 1));
                joined(left);
                joined(right);
            }
            if (depth == 3) {
                long before = Stage.threadCpu();
                LockSupport.parkNanos(5 * unit);
                System.gc();
                EXTRA.add(Stage.threadCpu() - before);
            }
            work(1);
        }
    }

    /** Work 1 + 4 + (1 + 2) + 3 + 3, span 4 + 2 + 1: through a sibling's join, with one task never joined. */
    static final class Crossed extends Counted {
        @Override
        void body() {
            Leaf first = forked(new Leaf(4));
            Counted second = forked(new Counted() {
                @Override
                void body() {
                    work(1);
                    joined(first);
                    work(2);
                }
            });
            forked(new Leaf(3));
            work(3);
            try {
                count("joins", 2);
                second.get();
                first.quietlyJoin();
            } catch (InterruptedException | ExecutionException e) {
                throw new IllegalStateException(e);
            }
            joined(first);
            work(1);
        }
    }

    /** Work 3 + 6 + 6 + 3 + 2, span 2 + 3 + 3 + 2 + 2. */
    static final class Invoking extends Counted {
        @Override
        void body() {
            count("forks", 6);
            count("joins", 6);
            invokeAll(new Leaf(1), new Leaf(2));
            invokeAll(new Leaf(3), new Leaf(1), new Leaf(2));
            invokeAll(Arrays.asList(new Leaf(1), new Leaf(3), new Leaf(2)));
            invokeAll(new HashSet<>(Arrays.asList(new Leaf(1), new Leaf(2))));
            new Leaf(2).invoke();
        }
    }

    /** Work 3 * (1 + 2) + 4 * 2, span 2 * (1 + 2) + 2. */
    static final class Completing extends CountedCompleter<Void> {
        final int depth;

        Completing(Completing parent, int depth) {
            super(parent);
            this.depth = depth;
        }

        @Override
        public void compute() {
            count("executions", 1);
            work(depth == 0 ? 2 : 1);
            if (depth > 0) {
                setPendingCount(2);
                forked(new Completing(this, depth - 1));
                forked(new Completing(this, depth - 1));
            }
            tryComplete();
        }

        @Override
        public void onCompletion(CountedCompleter<?> caller) {
            work(depth == 0 ? 0 : 2);
        }
    }

    static final class Throwing extends Counted {
        @Override
        void body() {
            work(3);
            throw new ArithmeticException();
        }
    }

    /** Work 3 + 1 + 3 + 1, span 3 + 3 + 1. */
    static final class Failing extends Counted {
        @Override
        void body() {
            Throwing child = forked(new Throwing());
            work(1);
            try {
                joined(child);
            } catch (ArithmeticException expected) {
                count("exceptions", 1);
            }
            try {
                new Throwing().compute();
            } catch (ArithmeticException expected) {
                count("direct", 1);
            }
            work(1);
        }
    }

    /** Work 3 * (2 + 1), span 3 * 2. */
    static final class Reusing extends Counted {
        @Override
        void body() {
            Leaf leaf = new Leaf(2);
            for (int i = 0; i < 3; i++) {
                forked(leaf);
                work(1);
                joined(leaf);
                leaf.reinitialize();
                count("reuses", 1);
            }
        }
    }

    /** Forks itself again while it runs: work 4 * (1 + 1), span 4 + 1. */
    static final class Again extends CountedCompleter<Void> {
        int left = 4;

        @Override
        public void compute() {
            count("executions", 1);
            work(1);
            if (--left > 0) {
                addToPendingCount(1);
                forked(this);
            }
            work(1);
            tryComplete();
        }
    }

    static final class TakenBack extends Leaf {
        TakenBack() {
            super(3);
        }
    }

    /** Work and span 1 + 3 + 3. Had the tasks been stolen, the span would be 3 + 3. */
    static final class Unforking extends Counted {
        @Override
        void body() {
            TakenBack task = forked(new TakenBack());
            work(1);
            boolean isBack = task.tryUnfork();
            task.compute();
            forked(new TakenBack());
            ((TakenBack) pollTask()).compute();
            isBack &= forked(new Leaf(50)).tryUnfork();
            forked(new Leaf(50)).cancel(false);
            count("unforks", isBack ? 3 : -100);
            count("direct", 2);
            count("cancelled", 1);
        }
    }

    /** In another pool: work 7 + 2 + 1, span 7 + 1. */
    static final class Nesting extends Counted {
        @Override
        void body() {
            ForkJoinTask<?> inner = ALONE.submit(new Unforking());
            count("submissions", 1);
            work(2);
            Waits.await(inner);
            joined(inner);
            work(1);
        }
    }

    /** Work 2 + 3 + 1 + 2 + 1, span 3 + 2 + 1: through a quiet pool, and then a future. */
    static final class Awaiting extends Counted {
        @Override
        void body() {
            forked(new Leaf(2));
            forked(new Leaf(3));
            helpQuiesce();
            count("submissions", 1);
            count("executions", 1);
            CompletableFuture<Void> future = CompletableFuture.runAsync(() -> work(2), ALONE);
            work(1);
            future.join();
            work(1);
        }
    }

    static List<ForkJoinTask<?>> all() {
        return new ArrayList<>(Arrays.asList(new Tree(3), new Crossed(), new Invoking(), new Completing(null, 2),
                new Failing(), new Reusing(), new Again(), new Nesting(), new Awaiting()));
    }

    /** Loads and links everything, which takes time that the graphs do not allow for. */
    static final class WarmUp extends Counted {
        @Override
        void body() {
            all().forEach(ForkJoinTask::invoke);
        }
    }

    /** What is submitted from outside is wrapped in other classes on some JDKs. It does no work. */
    static void submitAndFail() {
        CountDownLatch cancelled = new CountDownLatch(1);
        ForkJoinTask<?> failing = ALONE.submit(() -> {
            cancelled.await();
            throw new ArithmeticException();
        });
        ALONE.submit(() -> 0).cancel(false);
        cancelled.countDown();
        Waits.await(failing);
        count("submissions", 2);
        Stream.of("executions", "cancelled", "exceptions").forEach(what -> count(what, 1));
    }

    static void run(ForkJoinPool pool, ForkJoinTask<?> root) {
        count("submissions", 1);
        Waits.await(pool.submit(root));
        while (!pool.isQuiescent()) {
            LockSupport.parkNanos(1_000_000);
        }
    }

    public static void main(String[] args) {
        ForkJoinPool pool = new ForkJoinPool(Integer.parseInt(args[0]));
        run(pool, new WarmUp());
        Stage.pause("ready");
        if (args[1].equals("late")) {
            COUNTS.clear();
        }
        run(pool, new WarmUp());
        submitAndFail();
        unit = 16_000_000;
        for (ForkJoinTask<?> root : all()) {
            EXTRA.reset();
            run(pool, root);
            System.out.println("extra." + root.getClass().getSimpleName() + "=" + EXTRA.sum());
        }
        COUNTS.forEach((what, count) -> System.out.println(what + "=" + count));
        System.out.println("unit=" + unit);
        Stage.pause("done");
    }
}
