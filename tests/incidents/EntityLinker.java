import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A cache gives each reader one permit of a semaphore and a writer all of them, so after an
 * exception loses one permit the next writer waits for ever, and the workers pile up behind it. The
 * fix gives permits back in finally blocks.
 * https://github.com/dice-group/gerbil/issues/348
 */
public final class EntityLinker {
  static final class AliasCache {
    private static final int READERS = 1000;
    private final Semaphore readers = new Semaphore(READERS);
    private final Semaphore writer = new Semaphore(1);
    private final Map<String, Set<String>> known = new HashMap<>();

    Set<String> aliases(String address) throws InterruptedException {
      Set<String> found = lookUp(address);
      if (found == null) {
        Thread.sleep(3); // A call to a knowledge base.
        found = Set.of(address, "mirror/" + address);
        store(address, found);
      }
      return found;
    }

    private Set<String> lookUp(String address) throws InterruptedException {
      readers.acquire();
      if (sick) {
        Set<String> found = known.get(address.strip());
        readers.release();
        return found;
      }
      try {
        return known.get(address.strip());
      } finally {
        readers.release();
      }
    }

    private void store(String address, Set<String> found) throws InterruptedException {
      writer.acquire();
      try {
        readers.acquire(READERS);
        try {
          if (known.size() > 50_000) {
            known.clear();
          }
          known.put(address, found);
        } finally {
          readers.release(READERS);
        }
      } finally {
        writer.release();
      }
    }
  }

  /** A data set that experiments share, and whose next part the first to need it prepares. */
  static final class Dataset {
    private final Semaphore turn = new Semaphore(1);
    private int uses;

    void prepare(AliasCache cache) throws InterruptedException {
      turn.acquire();
      try {
        if (uses++ % 8 == 0) {
          cache.aliases(rareEntity());
        }
      } finally {
        turn.release();
      }
    }
  }

  static String rareEntity() {
    return "entity/" + ThreadLocalRandom.current().nextLong();
  }

  static void runExperiment(AliasCache cache, Dataset dataset, String extra)
      throws InterruptedException {
    long began = System.nanoTime();
    try {
      dataset.prepare(cache);
      Thread.sleep(8); // A call to the annotator under test.
      for (int i = 0; i < 10; i++) {
        cache.aliases("entity/" + ThreadLocalRandom.current().nextInt(20));
      }
      cache.aliases(extra);
      finished(began);
    } catch (RuntimeException e) {
      System.err.println("an experiment failed: " + e);
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    AliasCache cache = new AliasCache();
    List<Dataset> datasets = new ArrayList<>();
    for (int i = 0; i < 3 * size; i++) {
      datasets.add(new Dataset());
    }
    ExecutorService workers = Executors.newFixedThreadPool(12 * size);
    AtomicInteger count = new AtomicInteger();
    for (int i = 0; i < 14 * size; i++) {
      start("user-" + i, () -> {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        while (true) {
          Dataset dataset = datasets.get(random.nextInt(datasets.size()));
          // One annotator's answer lacks an address.
          String extra = count.incrementAndGet() == 40 * size ? null : rareEntity();
          workers.submit(() -> {
            runExperiment(cache, dataset, extra);
            return null;
          }).get();
          Thread.sleep(random.nextInt(20, 60));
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
