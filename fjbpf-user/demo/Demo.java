import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.RecursiveTask;
import java.util.stream.IntStream;

/** What {@code fjbpf demo} runs: four kinds of fork/join work, of which {@link Checksum} is badly split. */
public final class Demo {
    private static final int SIZE = 512;
    static volatile long sink;

    private Demo() {}

    /** Draws the Mandelbrot set, eight rows to a task. */
    static final class Tile extends RecursiveAction {
        private static final long serialVersionUID = 1L;
        private final int[] pixels;
        private final int top;
        private final int bottom;

        Tile(int[] pixels, int top, int bottom) {
            this.pixels = pixels;
            this.top = top;
            this.bottom = bottom;
        }

        @Override
        protected void compute() {
            if (bottom - top > 8) {
                int middle = (top + bottom) / 2;
                invokeAll(new Tile(pixels, top, middle), new Tile(pixels, middle, bottom));
                return;
            }
            for (int i = top * SIZE; i < bottom * SIZE; i++) {
                pixels[i] = escapeTime(3.0 * (i % SIZE) / SIZE - 2.2, 3.0 * (i / SIZE) / SIZE - 1.5);
            }
        }

        static int escapeTime(double re, double im) {
            int steps = 0;
            for (double x = 0, y = 0; x * x + y * y < 4 && steps < 500; steps++) {
                double next = x * x - y * y + re;
                y = 2 * x * y + im;
                x = next;
            }
            return steps;
        }
    }

    /** Adds up the pixels with a task for each one, so that scheduling costs more than the adding. */
    static final class Checksum extends RecursiveTask<Long> {
        private static final long serialVersionUID = 1L;
        private final int[] pixels;
        private final int from;
        private final int to;

        Checksum(int[] pixels, int from, int to) {
            this.pixels = pixels;
            this.from = from;
            this.to = to;
        }

        @Override
        protected Long compute() {
            if (to - from == 1) {
                return (long) pixels[from];
            }
            int middle = (from + to) / 2;
            Checksum left = new Checksum(pixels, from, middle);
            Checksum right = new Checksum(pixels, middle, to);
            invokeAll(left, right);
            return left.join() + right.join();
        }
    }

    static long countPrimes(int below) {
        return IntStream.range(2, below).parallel().filter(Demo::isPrime).count();
    }

    static boolean isPrime(int n) {
        for (int divisor = 2; divisor * divisor <= n; divisor++) {
            if (n % divisor == 0) {
                return false;
            }
        }
        return true;
    }

    static long median() {
        int[] values = new Random().ints(100_000).toArray();
        Arrays.sort(values);
        return values[values.length / 2];
    }

    public static void main(String[] args) {
        int workers = Math.max(2, Math.min(4, Runtime.getRuntime().availableProcessors()));
        System.setProperty("java.util.concurrent.ForkJoinPool.common.parallelism", "" + workers);
        ForkJoinPool pool = new ForkJoinPool(workers);
        int[] pixels = new int[SIZE * SIZE];
        // The standard input is a pipe from fjbpf, so the program ends with it, however that ends.
        Thread watch = new Thread(Demo::exitAtEndOfInput);
        watch.start();
        while (true) {
            CompletableFuture<Long> median = CompletableFuture.supplyAsync(Demo::median);
            pool.invoke(new Tile(pixels, 0, SIZE));
            sink = pool.invoke(new Checksum(pixels, 0, pixels.length)) + countPrimes(300_000) + median.join();
        }
    }

    private static void exitAtEndOfInput() {
        try {
            while (System.in.read() >= 0) {
                continue;
            }
        } catch (java.io.IOException closed) {
            sink = 0;
        }
        System.exit(0);
    }
}
