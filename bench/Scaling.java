import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.stream.IntStream;

/** Programs that scale differently. Its arguments are the program and the workers. */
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

    /** It takes its fork back unless that was stolen. */
    static final class TakenBack extends RecursiveAction {
        final int n;

        TakenBack(int n) {
            this.n = n;
        }

        @Override
        protected void compute() {
            if (n <= 24) {
                sink = fib(n);
                return;
            }
            TakenBack other = new TakenBack(n - 2);
            other.fork();
            new TakenBack(n - 1).compute();
            if (other.tryUnfork()) {
                other.compute();
            } else {
                other.join();
            }
        }
    }

    /** Each element takes a random time outside one lock, and then a random time inside it. */
    static void underLock(int outside, int inside) {
        IntStream.range(0, 1000).parallel().forEach(i -> {
            Random random = new Random(i * 0x9E3779B97F4A7C15L);
            sink = fib(outside - 2 + random.nextInt(4));
            synchronized (Scaling.class) {
                sink = fib(inside - 2 + random.nextInt(4));
            }
        });
    }

    static Runnable program(String name) {
        int[] values = new Random(1).ints(name.equals("sort") ? 8_000_000 : 0).toArray();
        switch (name) {
            case "fib":
                return () -> new Fib(42).invoke();
            case "sort":
                return () -> new Sort(values.clone(), 0, values.length).invoke();
            case "unfork":
                return () -> new TakenBack(42).invoke();
            case "locked":
                return () -> underLock(0, 27);
            case "half-locked":
                return () -> underLock(26, 26);
            case "lightly-locked":
                return () -> underLock(27, 22);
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
    static void run(ForkJoinPool pool, Runnable program) throws InterruptedException {
        CountDownLatch done = new CountDownLatch(1);
        pool.execute(() -> {
            program.run();
            done.countDown();
        });
        done.await();
    }

    public static void main(String[] args) throws InterruptedException {
        boolean hasSerialMain = args[0].equals("serial-main");
        Runnable program = program(hasSerialMain ? "fib" : args[0]);
        ForkJoinPool pool = new ForkJoinPool(Integer.parseInt(args[1]));
        for (int round = 0; round < 3; round++) {
            if (hasSerialMain) {
                sink = fib(43);
            }
            run(pool, program);
        }
    }
}
