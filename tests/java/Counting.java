import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountedCompleter;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.RecursiveTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/** Takes tasks from queues in every way that the pool offers, and counts for itself what happens to them. */
@SuppressWarnings("serial")
public final class Counting {
    private static final Map<String, LongAdder> COUNTS = new ConcurrentHashMap<>();

    static void count(String key) {
        COUNTS.computeIfAbsent(key, k -> new LongAdder()).increment();
    }

    /** Call it as the task is made: each is forked or submitted by the thread that makes it. */
    static Thread origin() {
        return Thread.currentThread();
    }

    static boolean taken(Thread origin) {
        Thread here = Thread.currentThread();
        if (origin instanceof ForkJoinWorkerThread && origin != here) {
            count("steals " + (here instanceof ForkJoinWorkerThread ? here.getName() : "outsider") + " " + origin.getName());
            return true;
        } else if (here instanceof ForkJoinWorkerThread && origin != here) {
            count("submissions");
        }
        return false;
    }

    static void executed(Object task, Thread origin) {
        count("count " + task.getClass().getName());
        if (taken(origin)) {
            count("stolen " + task.getClass().getName());
        }
    }

    static <T extends ForkJoinTask<?>> T fork(T task) {
        count("forked " + task.getClass().getName());
        task.fork();
        return task;
    }

    /** Joins, which helps other workers. */
    static final class Fib extends RecursiveTask<Long> {
        final Thread origin = origin();
        final int n;

        Fib(int n) {
            this.n = n;
        }

        @Override
        protected Long compute() {
            executed(this, origin);
            if (n < 2) {
                Stage.burn(3000);
                return (long) n;
            }
            Fib left = Counting.fork(new Fib(n - 1));
            return new Fib(n - 2).invoke() + left.join();
        }
    }

    /** Takes its forks back and runs them itself. */
    static final class Unforking extends RecursiveAction {
        final Thread origin = origin();
        final int depth;

        Unforking(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            executed(this, origin);
            split();
        }

        void split() {
            Stage.burn(3000);
            if (depth > 0) {
                Unforking left = Counting.fork(new Unforking(depth - 1));
                new Unforking(depth - 1).split();
                if (left.tryUnfork()) {
                    count("unforked " + getClass().getName());
                    left.split();
                } else {
                    left.join();
                }
            }
        }
    }

    /** Never joins; whoever waits for the root helps. */
    static final class Completer extends CountedCompleter<Void> {
        final Thread origin = origin();
        final int depth;

        Completer(Completer parent, int depth) {
            super(parent);
            this.depth = depth;
        }

        @Override
        public void compute() {
            executed(this, origin);
            for (int below = depth - 1; below >= 0; below--) {
                addToPendingCount(1);
                Counting.fork(new Completer(this, below));
            }
            Stage.burn(5000);
            tryComplete();
        }
    }

    /** Polls for any task, and runs some of those without the pool. */
    static final class Polling extends RecursiveAction {
        final Thread origin = origin();
        final AtomicInteger left;
        final int children;

        Polling(AtomicInteger left, int children) {
            this.left = left;
            this.children = children;
        }

        @Override
        protected void compute() {
            executed(this, origin);
            for (int i = 0; i < children; i++) {
                Counting.fork(new Polling(left, 0));
            }
            Stage.burn(20_000);
            left.decrementAndGet();
            for (int i = 0; i < 4 && inForkJoinPool(); i++) {
                Polling other = (Polling) pollTask();
                if (other != null && i == 0) {
                    other.invoke();
                } else if (other != null) {
                    taken(other.origin);
                    left.addAndGet(-1 - other.children);
                }
            }
        }
    }

    /** Runs its own forks and then other workers', until the pool is quiet. */
    static final class Quiescing extends RecursiveAction {
        final Thread origin = origin();

        @Override
        protected void compute() {
            executed(this, origin);
            Counting.fork(new Fib(12));
            Counting.fork(new Fib(8));
            Thread.yield();
            helpQuiesce();
        }
    }

    static void round(ForkJoinPool lifo, ForkJoinPool fifo) throws Exception {
        lifo.invoke(new Fib(14));
        lifo.invoke(new Unforking(9));
        fifo.invoke(new Fib(12));
        lifo.submit(new Quiescing()).get();
        lifo.submit(new Completer(null, 9)).get();
        // The caller helps the common pool, as that of a parallel stream does.
        new Completer(null, 9).invoke();
        AtomicInteger left = new AtomicInteger(41);
        lifo.execute(new Polling(left, 40));
        while (left.get() > 0) {
            Thread.yield();
        }
        while (!lifo.isQuiescent() || !fifo.isQuiescent() || !ForkJoinPool.commonPool().isQuiescent()) {
            Thread.yield();
        }
    }

    static ForkJoinPool pool(String name, boolean fifo) {
        AtomicInteger workers = new AtomicInteger();
        return new ForkJoinPool(4, pool -> {
            ForkJoinWorkerThread worker = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
            worker.setName(name + "-with-a-long-name-" + workers.incrementAndGet());
            return worker;
        }, null, fifo);
    }

    public static void main(String[] args) throws Exception {
        // This comes too late if the agent has initialised ForkJoinPool.
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "3");
        ForkJoinPool lifo = pool("lifo", false);
        ForkJoinPool fifo = pool("fifo", true);
        if (args[0].equals("late")) {
            round(lifo, fifo);
        }
        do {
            Stage.pause("ready");
            COUNTS.clear();
            for (long end = Stage.after(0.7); Stage.before(end); ) {
                round(lifo, fifo);
            }
            COUNTS.forEach((key, count) -> System.out.println(key + "=" + count));
        } while (Stage.pause("done") != null);
    }
}
