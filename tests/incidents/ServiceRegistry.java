import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/**
 * A reader of a registry waits for a thread that is preparing a service, which lazily needs the
 * read lock and queues behind a writer that waits for the first reader. The fix does the lazy
 * look-up when the server starts.
 * https://github.com/eclipse-ee4j/jersey/issues/5996
 */
public final class ServiceRegistry {
  static final class Locator {
    private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
    private final List<String> resolvers = new ArrayList<>(List.of("context", "header", "query"));
    private final Deque<Long> bindings = new ArrayDeque<>();

    List<String> allResolvers() {
      lock.readLock().lock();
      try {
        return List.copyOf(resolvers);
      } finally {
        lock.readLock().unlock();
      }
    }

    int lookUp(Descriptor descriptor) throws InterruptedException {
      lock.readLock().lock();
      try {
        return descriptor.prepare() + bindings.size();
      } finally {
        lock.readLock().unlock();
      }
    }

    void bind(long id) {
      lock.writeLock().lock();
      try {
        bindings.add(id);
        if (bindings.size() > 32) {
          bindings.remove();
        }
      } finally {
        lock.writeLock().unlock();
      }
    }
  }

  static final class Analyzer {
    private final Locator locator;
    private List<String> annotations;

    Analyzer(Locator locator) {
      this.locator = locator;
      if (!sick) {
        annotations = locator.allResolvers();
      }
    }

    synchronized List<String> annotations() {
      if (annotations == null) {
        annotations = locator.allResolvers();
      }
      return annotations;
    }

    int analyze() throws InterruptedException {
      Thread.sleep(300); // Reads the service's classes from a cold disk.
      return annotations().size();
    }
  }

  static final class Descriptor {
    private final Analyzer analyzer;
    private boolean preparing;
    private volatile int injectionPoints = -1;

    Descriptor(Analyzer analyzer) {
      this.analyzer = analyzer;
    }

    int prepare() throws InterruptedException {
      if (injectionPoints >= 0) {
        return injectionPoints;
      }
      synchronized (this) {
        while (preparing) {
          wait();
        }
        if (injectionPoints >= 0) {
          return injectionPoints;
        }
        preparing = true;
      }
      try {
        injectionPoints = analyzer.analyze();
        return injectionPoints;
      } finally {
        synchronized (this) {
          preparing = false;
          notifyAll();
        }
      }
    }
  }

  static int handle(Locator locator, Descriptor orders, long id) throws InterruptedException {
    long began = System.nanoTime();
    int result = 0;
    if (id % 50 == 0) {
      result = orders.prepare();
    } else if (id % 50 == 2) {
      result = locator.lookUp(orders);
    } else if (id % 50 == 10) {
      locator.bind(id);
    } else {
      result = locator.allResolvers().size();
    }
    Thread.sleep(3); // The resource's own call to a database.
    finished(began);
    return result;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Locator locator = new Locator();
    Descriptor orders = new Descriptor(new Analyzer(locator));
    ExecutorService server = Executors.newFixedThreadPool(8 * size);
    Semaphore connections = new Semaphore(100 * size);
    start("acceptor", () -> {
      for (long next = 0; ; next++) {
        long id = next;
        if (connections.tryAcquire()) {
          server.submit(() -> {
            try {
              return handle(locator, orders, id);
            } finally {
              connections.release();
            }
          });
        }
        LockSupport.parkNanos(next < 12 ? 10_000_000 : 5_000_000 / size);
      }
    });
    Thread.sleep(900);
    measure(() -> "");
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
