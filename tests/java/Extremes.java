import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/** Runs tasks with no stack or heap left, on 5,000 threads, or in pools that come and go. It counts those called Counted. */
@SuppressWarnings("serial")
public final class Extremes {
    private static final LongAdder COUNTED = new LongAdder();
    private static int attempts;
    private static int overflows;
    private static int wrong;
    private static Object[] ballast;

    static final class Counted extends RecursiveAction {
        final int depth;

        Counted(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            COUNTED.increment();
            if (depth > 0) {
                invokeAll(new Counted(depth - 1), new Counted(depth - 1));
            }
        }
    }

    static class Once extends RecursiveAction {
        int runs;

        @Override
        protected void compute() {
            runs++;
        }
    }

    /** The hooks first meet these with no stack, and with no heap. */
    static final class Deep extends Once {}

    static final class Starved extends Once {}

    /** A task must run once if it returns, and at most once if the error is the only thing that it throws. */
    static boolean attempt(Once task) {
        try {
            task.invoke();
            wrong += task.runs == 1 ? 0 : 1;
            return true;
        } catch (StackOverflowError | OutOfMemoryError expected) {
            wrong += task.runs <= 1 ? 0 : 1;
            return false;
        }
    }

    /** Tries a task in every frame on the way back from an overflow, so that it strikes at every depth of the hooks. */
    static void overflow(Once[] tasks) {
        try {
            overflow(tasks);
        } catch (StackOverflowError expected) {
            // The way back starts here.
        }
        if (attempts < tasks.length && !attempt(tasks[attempts++])) {
            overflows++;
        }
    }

    static void exhaust() throws InterruptedException {
        for (int round = 0; round < 6; round++) {
            Once[] tasks = new Once[1500];
            Arrays.setAll(tasks, i -> new Deep());
            attempts = 0;
            Thread thread = new Thread(null, () -> overflow(tasks), "deep", 256 << 10);
            thread.start();
            thread.join();
            wrong += overflows > 0 && tasks[tasks.length - 1].runs == 1 ? 0 : 1;
        }
        Once[] tasks = {new Starved(), new Starved(), new Starved()};
        Thread thread = new Thread(() -> {
            for (int size = 1 << 16; size > 0; size /= 16) {
                try {
                    while (true) {
                        Object[] more = new Object[size];
                        more[0] = ballast;
                        ballast = more;
                    }
                } catch (OutOfMemoryError expected) {
                    // Smaller pieces fill what is left.
                }
            }
            for (Once task : tasks) {
                wrong += attempt(task) ? 0 : 1;
            }
            ballast = null;
        });
        thread.start();
        thread.join();
    }

    static void crowd() throws InterruptedException {
        CountDownLatch ran = new CountDownLatch(5000);
        CountDownLatch end = new CountDownLatch(1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 5000; i++) {
            Thread thread = new Thread(null, () -> {
                new Counted(0).invoke();
                ran.countDown();
                try {
                    end.await();
                } catch (InterruptedException e) {
                    wrong++;
                }
            }, "crowd-" + i, 256 << 10);
            threads.add(thread);
            thread.start();
        }
        ran.await();
        Thread.sleep(600);
        end.countDown();
        for (Thread thread : threads) {
            thread.join();
        }
    }

    static void churn() throws InterruptedException {
        for (int i = 0; i < 600; i++) {
            ForkJoinPool pool = new ForkJoinPool(3);
            pool.submit(new Counted(5)).join();
            pool.shutdown();
            wrong += pool.awaitTermination(1, TimeUnit.MINUTES) ? 0 : 1;
        }
    }

    public static void main(String[] args) throws InterruptedException {
        // The JDK links and initialises what a task and its failure need while there is still room.
        attempt(new Once());
        ForkJoinTask.adapt(() -> Integer.parseInt("")).quietlyInvoke();
        Stage.pause("ready");
        if (args[0].equals("exhaust")) {
            exhaust();
        } else if (args[0].equals("crowd")) {
            crowd();
        } else {
            churn();
        }
        new ForkJoinPool(2).submit(new Counted(8)).join();
        System.out.println("counted=" + COUNTED + "\nwrong=" + wrong);
        Stage.pause("done");
    }
}
