import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RecursiveTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** Runs tasks, streams and futures, and checks every result. With "classes" or "pools" it also keeps making those. */
@SuppressWarnings("serial")
public final class Steady {
    private static final ForkJoinPool POOL = new ForkJoinPool(2);
    private static final AtomicLong ROUNDS = new AtomicLong();
    private static final AtomicLong WRONG = new AtomicLong();

    static final class Sum extends RecursiveTask<Long> {
        final int depth;

        Sum(int depth) {
            this.depth = depth;
        }

        @Override
        protected Long compute() {
            if (depth == 0) {
                Stage.burn(300);
                return 1L;
            }
            Sum left = new Sum(depth - 1);
            left.fork();
            return new Sum(depth - 1).invoke() + left.join();
        }
    }

    static void expect(long expected, long result) {
        WRONG.addAndGet(expected == result ? 0 : 1);
    }

    static void round(List<String> extras) {
        expect(1 << 9, POOL.invoke(new Sum(9)));
        expect(1000 * 999, LongStream.range(0, 1000).parallel().map(n -> 2 * n).sum());
        expect(42, CompletableFuture.supplyAsync(() -> 6, POOL).thenApplyAsync(n -> 7 * n, POOL).join());
        if (extras.contains("classes")) {
            Churn.next();
        }
        if (extras.contains("pools")) {
            ForkJoinPool pool = new ForkJoinPool(3);
            expect(1 << 6, pool.submit(new Sum(6)).join());
            pool.shutdown();
        }
        ROUNDS.incrementAndGet();
        LockSupport.parkNanos(5_000_000);
    }

    /** In bytes, after a collection. */
    static String memory() {
        Twin.retransform();
        System.gc();
        long classes = ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getName().equals("Metaspace"))
                .map(MemoryPoolMXBean::getUsage)
                .mapToLong(usage -> usage.getUsed())
                .sum();
        try {
            long resident = Files.readAllLines(Paths.get("/proc/self/status")).stream()
                    .filter(line -> line.startsWith("RssAnon") || line.startsWith("RssShmem"))
                    .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
                    .sum();
            return "metaspace=" + classes + "\nresident=" + resident + "\nfiles=" + new File("/proc/self/fd").list().length
                    + "\nthreads=" + new File("/proc/self/task").list().length;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        List<String> extras = Arrays.asList(args);
        Churn.prepare();
        Stage.repeat(() -> round(extras), () -> "hooked=" + Spin.isHooked() + "\nrounds=" + ROUNDS + "\nwrong=" + WRONG
                + (extras.contains("memory") ? "\n" + memory() : ""));
    }
}
