import java.io.IOException;
import java.time.Duration;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * An interface has a constant built from the class that implements it, so two threads that first
 * use the two types at the same time each wait for the other's class initialiser. The fix moves the
 * constant to the one place that uses it.
 * https://github.com/palantir/atlasdb/pull/4374
 */
public final class LeaseService {
  interface WriterRef {
    int FORMAT = Settings.fetchFormat();
    WriterRef NOBODY = sick ? ImmutableWriterRef.of("", 0) : null;

    String table();

    long stamp();

    default boolean olderThan(long limit) {
      return stamp() < limit;
    }
  }

  record ImmutableWriterRef(String table, long stamp) implements WriterRef {
    static WriterRef of(String table, long stamp) {
      return new ImmutableWriterRef(table, stamp);
    }
  }

  /** A stand-in for a settings service, whose answer comes just after traffic has begun. */
  static final class Settings {
    static final CountDownLatch ASKED = new CountDownLatch(1);
    static final CountDownLatch TRAFFIC = new CountDownLatch(1);

    static int fetchFormat() {
      ASKED.countDown();
      try {
        TRAFFIC.await();
        Thread.sleep(200);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
      return 2;
    }
  }

  static final Map<Integer, WriterRef> WRITERS = new ConcurrentHashMap<>();

  static final class Sweeper {
    private WriterRef nobody;

    void sweep() {
      long limit = System.currentTimeMillis() - 500L * WriterRef.FORMAT;
      if (nobody == null) {
        nobody = sick ? WriterRef.NOBODY : ImmutableWriterRef.of("", 0);
      }
      WRITERS.replaceAll((cell, writer) -> writer.olderThan(limit) ? nobody : writer);
    }
  }

  static void recordWrite(int cell) throws InterruptedException {
    Thread.sleep(2); // A call to a database.
    Settings.TRAFFIC.countDown();
    WRITERS.put(cell, ImmutableWriterRef.of("leases", System.currentTimeMillis()));
  }

  static boolean isFree(int cell) throws InterruptedException {
    Thread.sleep(1); // A call to a database.
    WriterRef writer = WRITERS.get(cell);
    return writer == null || writer.stamp() == 0;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(new Sweeper()::sweep, 0, 250, TimeUnit.MILLISECONDS);
    Settings.ASKED.await();
    ExecutorService server = Executors.newFixedThreadPool(8 * size);
    for (int i = 0; i < 12 * size; i++) {
      start("connection-" + i, () -> {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        while (true) {
          int cell = random.nextInt(5000);
          long began = System.nanoTime();
          server.submit(() -> {
            if (isFree(cell)) {
              recordWrite(cell);
            }
            return null;
          }).get();
          finished(began);
          Thread.sleep(random.nextInt(10, 30));
        }
      });
    }
    settle();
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

  /** Lets the service warm up and, when it is sick, waits up to 10 s more for work to stop. */
  private static void settle() throws InterruptedException {
    Thread.sleep(800);
    for (int i = 0; sick && i < 200 && System.nanoTime() - lastDone < 500_000_000L; i++) {
      Thread.sleep(50);
    }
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
