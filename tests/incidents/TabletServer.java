import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;

/**
 * Closing a tablet takes the tablet's monitor and then its refresh and log locks, while every other
 * path takes those locks first and the monitor last. The fix makes the close follow the common
 * order.
 * https://github.com/apache/accumulo/pull/5651
 */
public final class TabletServer {
  static final class Tablet {
    private final ReentrantLock refreshLock = new ReentrantLock();
    private final ReentrantLock logLock = new ReentrantLock();
    private long entries;
    private long files;
    private long generation;

    synchronized void commit(int mutations) {
      entries += mutations;
    }

    void refreshMetadata() throws InterruptedException {
      refreshLock.lock();
      try {
        long stored = readMetadata();
        logLock.lock();
        try {
          synchronized (this) {
            files = stored;
          }
        } finally {
          logLock.unlock();
        }
      } finally {
        refreshLock.unlock();
      }
    }

    void completeClose() {
      if (sick) {
        synchronized (this) {
          saveState();
        }
      } else {
        saveState();
      }
    }

    private void saveState() {
      refreshLock.lock();
      logLock.lock();
      try {
        synchronized (this) {
          files += entries > 0 ? 1 : 0;
          entries = 0;
          generation++;
        }
      } finally {
        logLock.unlock();
        refreshLock.unlock();
      }
    }
  }

  static long readMetadata() throws InterruptedException {
    Thread.sleep(3); // A scan of the metadata table.
    return ThreadLocalRandom.current().nextInt(10);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Tablet[] tablets = new Tablet[8];
    Arrays.setAll(tablets, i -> new Tablet());
    Supplier<Tablet> any = () -> tablets[ThreadLocalRandom.current().nextInt(tablets.length)];
    for (int i = 0; i < 6 * size; i++) {
      start("client-pool-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          any.get().commit(20);
          finished(began);
          Thread.sleep(10);
        }
      });
    }
    for (int i = 0; i < 2; i++) {
      start("tablet-refresh-" + i, () -> {
        while (true) {
          any.get().refreshMetadata();
          Thread.sleep(ThreadLocalRandom.current().nextInt(5, 15));
        }
      });
    }
    start("tablet-migration", () -> {
      while (true) {
        any.get().completeClose();
        Thread.sleep(ThreadLocalRandom.current().nextInt(20, 50));
      }
    });
    Thread.sleep(1000);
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
