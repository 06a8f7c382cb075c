import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A search coordinator's executor has one core thread and an unbounded queue, so it never grows and
 * all searches run one after another. The healthy twin has the earlier executor, which starts a
 * thread whenever none is free.
 * https://github.com/hapifhir/hapi-fhir/issues/2578
 */
public final class PatientSearch {
  static final class SearchTask implements Runnable {
    private final CountDownLatch firstPage = new CountDownLatch(1);
    private final List<Long> ids = new CopyOnWriteArrayList<>();

    @Override
    public void run() {
      try {
        ids.addAll(queryIndex());
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      } finally {
        firstPage.countDown();
      }
    }

    List<Long> awaitFirstPage() throws InterruptedException {
      firstPage.await();
      return ids;
    }
  }

  static final class SearchCoordinator {
    private final ExecutorService executor;

    SearchCoordinator() {
      AtomicInteger threads = new AtomicInteger();
      ThreadFactory factory = task -> new Thread(task, "search-coord-" + threads.incrementAndGet());
      executor = sick
          ? new ThreadPoolExecutor(1, Integer.MAX_VALUE, 60, TimeUnit.SECONDS,
              new LinkedBlockingQueue<>(), factory)
          : Executors.newCachedThreadPool(factory);
    }

    List<Long> registerSearch() throws InterruptedException {
      SearchTask task = new SearchTask();
      executor.submit(task);
      return task.awaitFirstPage();
    }
  }

  static List<Long> queryIndex() throws InterruptedException {
    Thread.sleep(ThreadLocalRandom.current().nextInt(10, 40)); // A database query.
    return ThreadLocalRandom.current().longs(20).boxed().toList();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    SearchCoordinator coordinator = new SearchCoordinator();
    for (int i = 0; i < 8 * size; i++) {
      start("http-exec-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          coordinator.registerSearch();
          finished(began);
          Thread.sleep(ThreadLocalRandom.current().nextInt(20, 60));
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
