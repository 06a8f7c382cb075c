import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.zip.CRC32;

/**
 * Virtual threads that log while they hold a monitor wait for the log's lock on every carrier
 * before JDK 24, so the virtual thread that has the lock, or is next in line for it, never runs
 * again. The fix dispatches events on platform threads.
 * https://github.com/sboesebeck/morphium/issues/234
 */
public final class ChangeFeed {
  static final class Appender {
    private final ReentrantLock lock = new ReentrantLock();
    private final CRC32 sink = new CRC32();
    private int lines;

    void append(String line) {
      byte[] bytes = line.getBytes();
      lock.lock();
      try {
        sink.update(bytes);
        if (++lines % 23 == 0) {
          LockSupport.parkNanos(200_000); // The full buffer goes to a log collector.
        }
      } finally {
        lock.unlock();
      }
    }
  }

  static final Appender LOG = new Appender();

  static final class Subscription {
    private final String name;
    private final boolean exclusive;
    private final LongAdder seen = new LongAdder();

    Subscription(String name, boolean exclusive) {
      this.name = name;
      this.exclusive = exclusive;
    }

    void deliver(long document) {
      if (exclusive) {
        synchronized (this) {
          handle(document);
        }
      } else {
        handle(document);
      }
    }

    private void handle(long document) {
      seen.increment();
      LOG.append(name + " saw document " + document);
    }
  }

  static final class Driver {
    private final Map<Long, Long> documents = new ConcurrentHashMap<>();
    private final ExecutorService dispatcher;

    Driver(int threads) {
      ThreadFactory factory = sick
          ? Thread.ofVirtual().name("change-dispatcher-", 0).factory()
          : Thread.ofPlatform().daemon().name("change-dispatcher-", 0).factory();
      dispatcher = Executors.newFixedThreadPool(threads, factory);
    }

    void insert(long document, List<Subscription> watchers) {
      long began = System.nanoTime();
      documents.put(document % 1000, document);
      LOG.append("stored document " + document);
      for (Subscription watcher : watchers) {
        dispatcher.execute(() -> {
          watcher.deliver(document);
          finished(began);
        });
      }
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int width = Math.max(8, 4 * Runtime.getRuntime().availableProcessors());
    Driver driver = new Driver(width * size);
    for (int i = 0; i < 3 * size; i++) {
      List<Subscription> watchers = new ArrayList<>();
      for (int w = 0; w < width; w++) {
        watchers.add(new Subscription("watcher-" + i + "-" + w, w % 2 == 1));
      }
      start("producer-" + i, () -> {
        for (long document = 0; ; document++) {
          driver.insert(document, watchers);
          Thread.sleep(ThreadLocalRandom.current().nextInt(15, 35));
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
