import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * A pool's flush clears its list once more after giving up the write lock, which can make a
 * borrower's scan throw while it holds the read lock, and that lock is never released. The next
 * writer waits for ever, and all borrowers behind it. The fix unlocks in a finally block and drops
 * the second clear.
 * https://github.com/payara/Payara/issues/5496
 */
public final class ConnectorPool {
  static final class Handle {
    final AtomicBoolean busy = new AtomicBoolean();
  }

  static final class ResourceList {
    private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
    private final List<Handle> handles = new ArrayList<>();

    Handle getResource() {
      lock.readLock().lock();
      if (sick) {
        Handle handle = firstFree();
        lock.readLock().unlock();
        return handle;
      }
      try {
        return firstFree();
      } finally {
        lock.readLock().unlock();
      }
    }

    private Handle firstFree() {
      for (int i = 0, count = handles.size(); i < count; i++) {
        LockSupport.parkNanos(100_000); // Widens the race.
        Handle handle = handles.get(i);
        if (handle.busy.compareAndSet(false, true)) {
          return handle;
        }
      }
      return null;
    }

    void addResource(Handle handle) {
      lock.writeLock().lock();
      try {
        handles.add(handle);
      } finally {
        lock.writeLock().unlock();
      }
    }

    void removeAll() throws InterruptedException {
      lock.writeLock().lock();
      try {
        handles.clear();
      } finally {
        lock.writeLock().unlock();
      }
      Thread.sleep(15); // Widens the race.
      if (sick) {
        handles.clear();
      }
    }
  }

  static void serve(ResourceList pool) throws InterruptedException {
    Handle handle = pool.getResource();
    if (handle == null) {
      handle = new Handle();
      handle.busy.set(true);
      pool.addResource(handle);
    }
    Thread.sleep(ThreadLocalRandom.current().nextInt(3, 9)); // A query.
    handle.busy.set(false);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    ResourceList pool = new ResourceList();
    for (int i = 0; i < 8 * size; i++) {
      start("http-listener-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          try {
            serve(pool);
            finished(began);
          } catch (RuntimeException e) {
            System.err.println("request ended with status 500");
          }
          Thread.sleep(ThreadLocalRandom.current().nextInt(10, 30) * size);
        }
      });
    }
    start("pool-admin", () -> {
      // An outage at the start has the pool flushed often; later flushes are rare.
      for (int flush = 0; ; flush++) {
        pool.removeAll();
        Thread.sleep(flush < 60 || sick ? 5 : 2000);
      }
    });
    Thread.sleep(1600);
    while (sick && System.nanoTime() - lastDone < 500_000_000L) {
      Thread.sleep(50);
    }
    measure();
  }

  private static final LongAdder DONE = new LongAdder();
  private static final LongAdder NANOS = new LongAdder();
  private static final LongAccumulator WORST = new LongAccumulator(Math::max, 0);
  private static volatile long lastDone = System.nanoTime();
  private static boolean sick;
  private static int size;

  interface Job {
    void run() throws Exception;
  }

  private static void parse(String[] args) {
    if (args.length < 1 || args.length > 2 || !args[0].matches("sick|healthy")
        || (args.length == 2 && !args[1].matches("[124]"))) {
      System.err.println("arguments: sick|healthy [1|2|4]");
      System.exit(2);
    }
    sick = args[0].equals("sick");
    size = args.length == 2 ? Integer.parseInt(args[1]) : 1;
  }

  private static void start(String name, Job job) {
    new Thread(() -> {
      try {
        job.run();
      } catch (Exception e) {
        e.printStackTrace();
      }
    }, name).start();
  }

  private static void finished(long began) {
    long now = System.nanoTime();
    DONE.increment();
    NANOS.add(now - began);
    WORST.accumulate(now - began);
    lastDone = now;
  }

  private static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElse(Duration.ZERO).toNanos();
  }

  /** Measures from now until standard input has a line or ends, prints the result and halts. */
  private static void measure() throws IOException {
    long cpu = cpuNanos();
    DONE.reset();
    NANOS.reset();
    WORST.reset();
    long began = System.nanoTime();
    System.out.println("ready");
    System.in.read();
    long now = System.nanoTime();
    long done = DONE.sum();
    if (done == 0 && now - lastDone > 500_000_000L) {
      System.out.println("RESULT hung");
    } else {
      System.out.printf(Locale.ROOT,
          "RESULT per_second=%.0f mean_ms=%.2f worst_ms=%.0f cpu_percent=%.0f%n",
          done * 1e9 / (now - began), NANOS.sum() / 1e6 / Math.max(1, done), WORST.get() / 1e6,
          (cpuNanos() - cpu) * 100.0 / (now - began));
    }
    Runtime.getRuntime().halt(0);
  }
}
