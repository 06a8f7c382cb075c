import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountedCompleter;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;

/** The user's code inside each of the JDK's own task classes. */
@SuppressWarnings("serial")
public final class Labels {
    private static final int WORK = 1_000_000;

    static void streamForEach() {
        IntStream.range(0, 16).parallel().forEach(i -> Stage.burn(WORK / 8));
    }

    static void streamWithoutLambdas() {
        Stage.sink = IntStream.range(0, 1_000_000).parallel().summaryStatistics().getSum();
    }

    static void sort() {
        Arrays.parallelSort(new Random(1).ints(50_000).toArray());
    }

    static long supply() {
        Stage.burn(WORK);
        return 1;
    }

    static long apply(long value) {
        Stage.burn(WORK);
        return value;
    }

    static final class Job implements Runnable {
        @Override
        public void run() {
            Stage.burn(WORK);
        }
    }

    static final class Wrapped implements Callable<Integer> {
        @Override
        public Integer call() {
            Stage.burn(WORK);
            return 1;
        }
    }

    static final class Leaf extends CountedCompleter<Void> {
        @Override
        public void compute() {
            Stage.burn(WORK);
            tryComplete();
        }
    }

    static void round(ForkJoinPool pool) throws Exception {
        streamForEach();
        streamWithoutLambdas();
        sort();
        CompletableFuture.supplyAsync(Labels::supply).thenApplyAsync(Labels::apply).join();
        pool.submit(() -> Stage.burn(WORK)).get();
        pool.submit(new Job()).get();
        FutureTask<Integer> future = new FutureTask<>(new Wrapped());
        pool.execute(future);
        future.get();
        pool.invoke(new Leaf());
    }

    public static void main(String[] args) throws Exception {
        // With less, CompletableFuture avoids the common pool.
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "2");
        ForkJoinPool pool = new ForkJoinPool(2);
        if (args[0].equals("late")) {
            round(pool);
        }
        Stage.pause("ready");
        int rounds = 0;
        for (long end = Stage.after(0.7); Stage.before(end); rounds++) {
            round(pool);
        }
        System.out.println("rounds=" + rounds);
        Stage.pause("done");
    }
}
