import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/**
 * Reports go to one-thread executors by their hash masked with the executor count less one, and as
 * that count is no power of two, four in ten executors get all the work. The fix takes the
 * remainder instead.
 * https://github.com/apache/ozone/pull/10325
 */
public final class ClusterManager {
  static final class Node {
    final UUID id;
    final AtomicBoolean queued = new AtomicBoolean();

    Node(UUID id) {
      this.id = id;
    }
  }

  record Report(Node node, long sent) {}

  static final class ReportHandler {
    private final Map<UUID, Long> lastHeard = new ConcurrentHashMap<>();

    void handle(Report report) {
      report.node().queued.set(false);
      try {
        Thread.sleep(8); // A write to the metadata store.
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        return;
      }
      lastHeard.put(report.node().id, report.sent());
      finished(report.sent());
    }
  }

  /** Keeps each node's reports in order by always giving them to the same thread. */
  static final class AffinityExecutor {
    private final List<ThreadPoolExecutor> lanes = new ArrayList<>();
    private final ReportHandler handler = new ReportHandler();

    AffinityExecutor(int count) {
      for (int i = 0; i < count; i++) {
        String name = "report-handler-" + i;
        ThreadPoolExecutor lane = new ThreadPoolExecutor(1, 1, 0, TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(), task -> new Thread(task, name));
        lane.prestartAllCoreThreads();
        lanes.add(lane);
      }
    }

    void onMessage(Report report) {
      // A node has at most one report waiting.
      if (report.node().queued.compareAndSet(false, true)) {
        lanes.get(laneOf(report)).execute(() -> handler.handle(report));
      }
    }

    private int laneOf(Report report) {
      int hash = report.node().id.hashCode();
      return sick ? hash & (lanes.size() - 1) : Math.floorMod(hash, lanes.size());
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    AffinityExecutor executor = new AffinityExecutor(10 * size);
    Random random = new Random(7);
    for (int i = 0; i < size; i++) {
      List<Node> nodes = new ArrayList<>();
      for (int n = 0; n < 400; n++) {
        nodes.add(new Node(new UUID(random.nextLong(), random.nextLong())));
      }
      start("heartbeat-server-" + i, () -> {
        long due = System.nanoTime();
        while (true) {
          for (Node node : nodes) {
            due += 1_800_000L;
            LockSupport.parkNanos(due - System.nanoTime());
            executor.onMessage(new Report(node, System.nanoTime()));
          }
        }
      });
    }
    Thread.sleep(1200);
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
