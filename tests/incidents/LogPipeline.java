import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.lang.management.ThreadMXBean;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A metrics poller counts threads by asking for each one's stack in turn, and each request stops
 * the whole JVM at a safepoint. The fix reads the JVM's own thread counters.
 * https://github.com/elastic/logstash/issues/6603
 */
public final class LogPipeline {
  record HotThread(String name, long cpuNanos, StackTraceElement[] stack) {}

  static final class JvmPoller {
    private final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    private final Map<String, Long> gauges = new ConcurrentHashMap<>();

    void collect() {
      gauges.put("heap.used", ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed());
      long count = sick ? hotThreads().size() : threads.getThreadCount();
      gauges.put("threads.count", count);
      gauges.merge("threads.peak", count, Math::max);
    }

    private List<HotThread> hotThreads() {
      List<HotThread> report = new ArrayList<>();
      for (long id : threads.getAllThreadIds()) {
        ThreadInfo info = threads.getThreadInfo(id, 3);
        if (info != null) {
          report.add(new HotThread(
              info.getThreadName(), threads.getThreadCpuTime(id), info.getStackTrace()));
        }
      }
      return report;
    }
  }

  record Batch(long received, int events) {}

  static final byte[] LINE =
      "10.0.0.7 - - GET /shop/cart?item=42 200 5123 browser/1.0 ".repeat(4).getBytes();
  static final LongAdder OUTPUT = new LongAdder();

  static long filter(int event) {
    long fields = event;
    for (byte b : LINE) {
      fields = b == ' ' ? Long.rotateLeft(fields, 7) : fields * 31 + b;
    }
    return fields;
  }

  static void process(Batch batch) {
    long sum = 0;
    for (int event = 0; event < batch.events(); event++) {
      sum += filter(event);
    }
    OUTPUT.add(sum);
    finished(batch.received());
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    BlockingQueue<Batch> queue = new ArrayBlockingQueue<>(64 * size);
    for (int i = 0; i < 2 * size; i++) {
      start("pipeline-worker-" + i, () -> {
        while (true) {
          process(queue.take());
        }
      });
    }
    for (int i = 0; i < 500 + 500 * size; i++) {
      start("quiet-input-" + i, () -> {
        while (true) {
          Thread.sleep(ThreadLocalRandom.current().nextInt(10_000, 60_000));
          queue.put(new Batch(System.nanoTime(), 1));
        }
      });
    }
    for (int i = 0; i < size; i++) {
      start("busy-input-" + i, () -> {
        for (long due = System.nanoTime(); ; due += 10_000_000L) {
          TimeUnit.NANOSECONDS.sleep(due - System.nanoTime());
          queue.put(new Batch(due, 8000));
        }
      });
    }
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(new JvmPoller()::collect, 0, 20, TimeUnit.MILLISECONDS);
    Thread.sleep(600);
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
