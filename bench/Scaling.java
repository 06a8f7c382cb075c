import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.stream.IntStream;

/** Programs that scale differently. Its arguments are the program and the workers, and it prints the time taken. */
@SuppressWarnings("serial")
public final class Scaling {
    static volatile long sink;

    static long fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    static final class Fib extends RecursiveAction {
        final int n;

        Fib(int n) {
            this.n = n;
        }

        @Override
        protected void compute() {
            if (n <= 24) {
                sink = fib(n);
            } else {
                invokeAll(new Fib(n - 1), new Fib(n - 2));
            }
        }
    }

    /** Its merges are serial. */
    static final class Sort extends RecursiveAction {
        final int[] values;
        final int from;
        final int to;

        Sort(int[] values, int from, int to) {
            this.values = values;
            this.from = from;
            this.to = to;
        }

        @Override
        protected void compute() {
            if (to - from <= 16_384) {
                Arrays.sort(values, from, to);
                return;
            }
            int middle = (from + to) >>> 1;
            invokeAll(new Sort(values, from, middle), new Sort(values, middle, to));
            int[] left = Arrays.copyOfRange(values, from, middle);
            for (int i = 0, j = middle, k = from; i < left.length; k++) {
                values[k] = j == to || left[i] <= values[j] ? left[i++] : values[j++];
            }
        }
    }

    static Runnable program(String name) {
        int[] values = new Random(1).ints(name.equals("sort") ? 8_000_000 : 0).toArray();
        switch (name) {
            case "fib":
                return () -> new Fib(42).invoke();
            case "sort":
                return () -> new Sort(values.clone(), 0, values.length).invoke();
            default:
                // Serial steps between parallel streams.
                return () -> {
                    for (int step = 0; step < 10; step++) {
                        sink = fib(35);
                        sink = IntStream.range(0, 64).parallel().mapToLong(i -> fib(28)).sum();
                    }
                };
        }
    }

    /** Without a join, in which this thread might help. */
    static long time(ForkJoinPool pool, Runnable program) throws InterruptedException {
        CountDownLatch done = new CountDownLatch(1);
        long start = System.nanoTime();
        pool.execute(() -> {
            program.run();
            done.countDown();
        });
        done.await();
        return System.nanoTime() - start;
    }

    public static void main(String[] args) throws InterruptedException {
        Runnable program = program(args[0]);
        ForkJoinPool pool = new ForkJoinPool(Integer.parseInt(args[1]));
        time(pool, program);
        System.out.println(time(pool, program) + time(pool, program));
    }
}
