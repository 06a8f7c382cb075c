import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * Every cached call finds its cache with ConcurrentHashMap.computeIfAbsent, which locks the bin
 * even for a key that is there unless that key comes first in the bin. The fix tries a plain get
 * first.
 * https://github.com/spring-projects/spring-framework/issues/30066
 */
public final class BranchCatalog {
  record Experiment(Integer id) {}

  record Branches(int weight) {}

  static final class CacheManager {
    private final Map<String, Map<Integer, Branches>> caches = new ConcurrentHashMap<>(16);

    Map<Integer, Branches> getCache(String name) {
      if (!sick) {
        Map<Integer, Branches> cache = caches.get(name);
        if (cache != null) {
          return cache;
        }
      }
      return caches.computeIfAbsent(name, unused -> new ConcurrentHashMap<>());
    }
  }

  record BranchService(CacheManager manager) {
    Branches findBranches(Experiment experiment) {
      Map<Integer, Branches> cache = manager.getCache("branch");
      Branches branches = cache.get(experiment.id());
      if (branches == null) {
        branches = new Branches(1 + experiment.id() % 7);
        cache.put(experiment.id(), branches);
      }
      return branches;
    }
  }

  /** Puts each user of a batch into a branch of each experiment. */
  static long assign(BranchService service, Experiment[] experiments, int users) {
    long sum = 0;
    for (int user = 0; user < users; user++) {
      for (Experiment experiment : experiments) {
        sum += user & service.findBranches(experiment).weight();
      }
    }
    return sum;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    CacheManager manager = new CacheManager();
    // The first of these names falls into the same bin as the last.
    for (String name : List.of("version", "experiment", "audience", "branch")) {
      manager.getCache(name);
    }
    BranchService service = new BranchService(manager);
    Experiment[] experiments = new Experiment[200];
    for (int i = 0; i < experiments.length; i++) {
      experiments[i] = new Experiment(i);
    }
    int requests = 16 * size;
    ExecutorService server = Executors.newFixedThreadPool(requests);
    start("gateway", () -> {
      while (true) {
        long began = System.nanoTime();
        List<Callable<Long>> wave = new ArrayList<>();
        for (int i = 0; i < requests; i++) {
          wave.add(() -> {
            long sum = assign(service, experiments, 300);
            finished(began);
            return sum;
          });
        }
        for (Future<Long> answer : server.invokeAll(wave)) {
          answer.get();
        }
        TimeUnit.NANOSECONDS.sleep(began + 50_000_000L - System.nanoTime());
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
