import java.io.IOException;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A cache loads missing values inside ConcurrentHashMap.compute, whose monitor pins a waiting
 * virtual thread to its carrier before JDK 24. The fix stores a future and loads outside the map.
 * https://github.com/ben-manes/caffeine/issues/779
 */
public final class ProfileCache {
  record Entry<V>(V value, long written) {
    boolean expired() {
      return System.nanoTime() - written > 10_000_000_000L;
    }
  }

  static final class Cache<V> {
    private final ConcurrentHashMap<Integer, Entry<V>> entries = new ConcurrentHashMap<>(4096);

    V get(int key, Function<Integer, V> loader) {
      Entry<V> entry = entries.get(key);
      if (entry == null || entry.expired()) {
        entry = entries.compute(key, (k, old) ->
            old == null || old.expired() ? new Entry<>(loader.apply(k), System.nanoTime()) : old);
      }
      return entry.value();
    }

    void evict() {
      entries.values().removeIf(Entry::expired);
    }
  }

  private static final ExecutorService THREADS = Executors.newVirtualThreadPerTaskExecutor();
  private static final Cache<String> VALUES = new Cache<>();
  private static final Cache<CompletableFuture<String>> FUTURES = new Cache<>();
  private static final LongAdder REFUSED = new LongAdder();

  static String loadProfile(int user) {
    try {
      Thread.sleep(25); // A call to the account service.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    return Integer.toString(user, 36);
  }

  static String profile(int user) {
    if (sick) {
      return VALUES.get(user, ProfileCache::loadProfile);
    }
    return FUTURES.get(user, k -> CompletableFuture.supplyAsync(() -> loadProfile(k), THREADS))
        .join();
  }

  static void handle(long began) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    profile(random.nextInt(random.nextBoolean() ? 10 : 1_000_000));
    finished(began);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Semaphore connections = new Semaphore(100 * size);
    start("acceptor", () -> {
      while (true) {
        long began = System.nanoTime();
        if (connections.tryAcquire()) {
          THREADS.execute(() -> {
            try {
              handle(began);
            } finally {
              connections.release();
            }
          });
        } else {
          REFUSED.increment();
        }
        LockSupport.parkNanos(2_500_000 / size);
      }
    });
    start("cache-upkeep", () -> {
      while (true) {
        Thread.sleep(5000);
        VALUES.evict();
        FUTURES.evict();
      }
    });
    Thread.sleep(1000);
    REFUSED.reset();
    measure(() -> " refused=" + REFUSED.sum());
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

  /** Measures from now until standard input has a line or ends, prints the result and halts. */
  private static void measure(Supplier<String> extra) throws IOException {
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
      System.out.printf(Locale.ROOT, "RESULT per_second=%.0f mean_ms=%.2f worst_ms=%.0f%s%n",
          done * 1e9 / (now - began), NANOS.sum() / 1e6 / Math.max(1, done), WORST.get() / 1e6,
          extra.get());
    }
    Runtime.getRuntime().halt(0);
  }
}
