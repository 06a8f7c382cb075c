import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A service whose requests compute, query and take a lock, on more threads than there are CPUs. It times each step by
 * its own clock, and has the kernel's accounts of its threads.
 */
public final class Requests {
    static final int THREADS = 6;
    static final int HELPERS = 30;
    static final Object JOURNAL = new Object();
    static final AtomicLong COMPUTING = new AtomicLong();
    static final AtomicLong LOCKING = new AtomicLong();
    static final AtomicLong CPU = new AtomicLong();
    static final AtomicLong RUNNABLE = new AtomicLong();
    static final List<Long> QUERIES = Collections.synchronizedList(new ArrayList<>());

    static ThreadFactory named(String prefix) {
        AtomicInteger number = new AtomicInteger(7);
        return task -> {
            Thread thread = new Thread(task, prefix + number.incrementAndGet());
            thread.setDaemon(true);
            return thread;
        };
    }

    static void compute() {
        long start = System.nanoTime();
        Stage.burn(8_000_000);
        COMPUTING.addAndGet(System.nanoTime() - start);
    }

    /** The time that it then waits for a CPU is no part of the wait. */
    static void query(long millis) throws InterruptedException {
        long start = Stage.clock();
        Thread.sleep(millis);
        QUERIES.add(Math.max(millis * 1_000_000, Stage.clock() - start));
    }

    static void write() throws InterruptedException {
        long start = System.nanoTime();
        synchronized (JOURNAL) {
            flush();
        }
        LOCKING.addAndGet(System.nanoTime() - start);
    }

    static void flush() throws InterruptedException {
        Thread.sleep(9);
    }

    static Object serve() throws InterruptedException {
        for (int i = 1; i <= 40; i++) {
            compute();
            query(i % 20 == 0 ? 300 : 30);
            write();
        }
        CPU.addAndGet(Stage.threadCpu());
        RUNNABLE.addAndGet(Stage.runQueueTime());
        return null;
    }

    public static void main(String[] args) throws InterruptedException {
        ExecutorService spare = Executors.newFixedThreadPool(40, named("spare-"));
        for (int i = 0; i < 40; i++) {
            spare.execute(Stage::runQueueTime);
        }
        for (int i = 0; i < 300; i++) {
            Stage.burn(100_000);
        }
        Stage.threadCpu();
        Stage.pause("ready");
        ExecutorService requests = Executors.newFixedThreadPool(THREADS, named("http-8080-exec-"));
        for (int i = 0; i < THREADS; i++) {
            requests.submit(Requests::serve);
        }
        ThreadFactory helpers = named("helper#");
        for (int i = 0; i < HELPERS; i++) {
            helpers.newThread(() -> { }).start();
        }
        requests.shutdown();
        requests.awaitTermination(1, TimeUnit.MINUTES);
        Collections.sort(QUERIES);
        int count = QUERIES.size();
        System.out.println("compute=" + COMPUTING + "\nwrite=" + LOCKING + "\ncpu=" + CPU + "\nrunnable=" + RUNNABLE);
        System.out.println("queries=" + count + "\nquery=" + QUERIES.stream().mapToLong(Long::longValue).sum());
        System.out.println("p50=" + QUERIES.get(count / 2) + "\np99=" + QUERIES.get(count * 99 / 100) + "\nmax=" + QUERIES.get(count - 1));
        Stage.pause("done");
    }
}
