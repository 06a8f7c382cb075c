import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A metrics scope reports from a periodic task, and one exception from the reporter ends that task
 * for good, with no message. Here each tenant has a scope, and they fall silent one by one. The fix
 * catches and logs the exception inside the task.
 * https://github.com/uber-java/tally/issues/31
 */
public final class TenantMetrics {
  static final class Reporter {
    private final ByteBuffer packet = ByteBuffer.allocate(1440);
    private final AtomicInteger sent;

    Reporter(AtomicInteger sent) {
      this.sent = sent;
    }

    void reportCounter(String name, long value) {
      packet.clear().put(name.getBytes(StandardCharsets.UTF_8)).putLong(value);
      // The stand-in for the transport refuses one packet in 300.
      if (sent.incrementAndGet() % 300 == 0) {
        throw new UncheckedIOException(new IOException("no buffer space available"));
      }
    }
  }

  static final class Scope {
    private final LongAdder requests = new LongAdder();
    private final String name;
    private final Reporter reporter;

    Scope(String name, Reporter reporter, ScheduledExecutorService scheduler) {
      this.name = name;
      this.reporter = reporter;
      scheduler.scheduleWithFixedDelay(new ReportLoop(this),
          ThreadLocalRandom.current().nextInt(50), 50, TimeUnit.MILLISECONDS);
    }

    void report() {
      long began = System.nanoTime();
      reporter.reportCounter(name + ".requests", requests.sumThenReset());
      finished(began);
    }
  }

  record ReportLoop(Scope scope) implements Runnable {
    @Override
    public void run() {
      if (sick) {
        scope.report();
        return;
      }
      try {
        scope.report();
      } catch (RuntimeException e) {
        System.err.println("could not report " + scope.name + ": " + e.getMessage());
      }
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    ScheduledExecutorService scheduler =
        Executors.newSingleThreadScheduledExecutor(task -> new Thread(task, "metrics-reporter"));
    AtomicInteger sent = new AtomicInteger();
    Scope[] scopes = new Scope[60 * size];
    Arrays.setAll(scopes, i -> new Scope("tenant-" + i, new Reporter(sent), scheduler));
    for (int i = 0; i < 4; i++) {
      start("request-" + i, () -> {
        while (true) {
          scopes[ThreadLocalRandom.current().nextInt(scopes.length)].requests.increment();
          Thread.sleep(5);
        }
      });
    }
    Thread.sleep(1000);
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
