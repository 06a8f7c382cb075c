import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Base64;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * An HTTP bridge hands each request to CompletableFuture without naming an executor, and with two
 * processors or fewer the JDK then starts a thread for each. The fix passes an executor that
 * belongs to the bridge.
 * https://github.com/strimzi/strimzi-kafka-bridge/issues/1090
 */
public final class TopicBridge {
  static final class SourceEndpoint {
    private final AtomicInteger threads = new AtomicInteger();
    private final ExecutorService executor = Executors.newFixedThreadPool(
        4, task -> new Thread(task, "kafka-bridge-async-" + threads.incrementAndGet()));
    private final LongAdder bytesSent = new LongAdder();

    CompletableFuture<Integer> handle(String body) {
      if (sick) {
        return CompletableFuture.supplyAsync(() -> send(body));
      }
      return CompletableFuture.supplyAsync(() -> send(body), executor);
    }

    private int send(String body) {
      byte[] value = Base64.getDecoder().decode(body);
      bytesSent.add(value.length);
      return Math.floorMod(Arrays.hashCode(value), 12);
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    SourceEndpoint endpoint = new SourceEndpoint();
    byte[] value = new byte[1024];
    new Random(1).nextBytes(value);
    String body = Base64.getEncoder().encodeToString(value);
    start("vert.x-eventloop-thread-0", () -> {
      while (true) {
        long began = System.nanoTime();
        for (int i = 0; i < 15 * size; i++) {
          endpoint.handle(body).thenRun(() -> finished(began));
        }
        TimeUnit.NANOSECONDS.sleep(began + 10_000_000L - System.nanoTime());
      }
    });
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
