import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.function.Supplier;

/** What the workloads share. A test steps them along with lines on standard input, and ends them by closing it. */
final class Stage {
    /** About how many times longer everything takes on this machine, whose CPU may be emulated. */
    static final int SLOWNESS = System.getenv("FJBPF_EMULATED") == null ? 1 : 10;
    private static final BufferedReader IN = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    static volatile long sink;

    private Stage() {}

    /** Says where the workload is, and waits to be let on. Returns null at the end of the input. */
    static String pause(String where) {
        System.out.println(where);
        try {
            return IN.readLine();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Runs the work over and over, answering each line with the status, until the input ends. */
    static void repeat(Runnable work, Supplier<String> status) {
        work.run();
        Thread listener = new Thread(() -> {
            while (pause("ready") != null) {
                System.out.println(status.get());
            }
            System.exit(0);
        }, "listener");
        listener.start();
        while (true) {
            work.run();
        }
    }

    /** A deadline, so that a workload takes as long interpreted as compiled. */
    static long after(double seconds) {
        return System.nanoTime() + (long) (seconds * 1e9 * SLOWNESS);
    }

    static boolean before(long deadline) {
        return System.nanoTime() - deadline < 0;
    }

    static void burn(int steps) {
        long x = sink | 1;
        for (int i = 0; i < steps; i++) {
            x ^= x << 13;
            x ^= x >>> 7;
            x ^= x << 17;
        }
        sink = x;
    }

    /** The kernel's account of how long this thread has waited for a CPU. */
    static long runQueueTime() {
        try (BufferedReader stat = new BufferedReader(new FileReader("/proc/thread-self/schedstat"))) {
            return Long.parseLong(stat.readLine().split(" ")[1]);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** A clock that stands still while this thread waits for a CPU, as it does after each sleep on a busy machine. */
    static long clock() {
        // A wait between the two readings would be in one of them only, so they are then taken again.
        for (long queued = runQueueTime(); ; ) {
            long now = System.nanoTime();
            long before = queued;
            queued = runQueueTime();
            if (queued == before) {
                return now - queued;
            }
        }
    }

    static long threadCpu() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }
}
