import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A loop on a thread of its own that reads the clock at a fixed stack depth, and adds up the gaps that it sees. */
public final class Stalls {
    /** A shorter gap is the loop's own doing, and a longer one is another program's turn on the CPU. */
    private static final long SHORTEST = 1_200;
    private static final long LONGEST = 1_000_000;
    private static final ExecutorService THREAD = Executors.newSingleThreadExecutor();
    static int frames;

    static long loop(long nanos) {
        long stalled = 0;
        long last = System.nanoTime();
        for (long end = last + nanos; last < end;) {
            long gap = System.nanoTime() - last;
            stalled += gap >= SHORTEST && gap <= LONGEST ? gap : 0;
            last += gap;
        }
        return stalled;
    }

    static long descend(int depth, long nanos) {
        long stalled = depth == 0 ? loop(nanos) : descend(depth - 1, nanos);
        frames++;
        return stalled;
    }

    /** Marks the samples that count. */
    static long window(int depth, long nanos) {
        return descend(depth, nanos);
    }

    static long run(boolean counted, int depth, long millis) throws Exception {
        return THREAD.submit(() -> {
            // So that the frames under the loop are compiled ones.
            for (int i = 0; frames < 10_000_000 && i < 100_000; i++) {
                descend(100, 1_000);
            }
            frames = 10_000_000;
            return counted ? window(depth, millis * 1_000_000) : descend(depth, millis * 1_000_000);
        }).get();
    }

    static Object tid() throws Exception {
        return THREAD.submit(() -> Files.readSymbolicLink(Paths.get("/proc/thread-self")).getFileName()).get();
    }
}
