import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * The task that drops expired registrations asks for the write lock while it still has the read
 * lock, so it waits for itself and every request waits behind it. The fix gives up the read lock
 * before anything is removed.
 * https://github.com/eclipse-leshan/leshan/issues/217
 */
public final class DeviceDirectory {
  static final class Registration {
    final String endpoint;
    final long expires;

    Registration(String endpoint, long lifetimeMillis) {
      this.endpoint = endpoint;
      expires = System.nanoTime() + lifetimeMillis * 1_000_000;
    }

    boolean isAlive() {
      return expires - System.nanoTime() > 0;
    }
  }

  static final class RegistrationStore {
    private final ReadWriteLock lock = new ReentrantReadWriteLock();
    private final Map<String, Registration> byEndpoint = new HashMap<>();

    void addRegistration(Registration registration) {
      lock.writeLock().lock();
      try {
        byEndpoint.put(registration.endpoint, registration);
      } finally {
        lock.writeLock().unlock();
      }
    }

    Registration getRegistration(String endpoint) {
      lock.readLock().lock();
      try {
        return byEndpoint.get(endpoint);
      } finally {
        lock.readLock().unlock();
      }
    }

    void removeRegistration(Registration registration) {
      lock.writeLock().lock();
      try {
        byEndpoint.remove(registration.endpoint, registration);
      } finally {
        lock.writeLock().unlock();
      }
    }

    final class Cleaner implements Runnable {
      @Override
      public void run() {
        List<Registration> expired = new ArrayList<>();
        lock.readLock().lock();
        try {
          for (Registration registration : new ArrayList<>(byEndpoint.values())) {
            if (registration.isAlive()) {
              continue;
            }
            FIRST_EXPIRY.countDown();
            if (sick) {
              removeRegistration(registration);
            } else {
              expired.add(registration);
            }
          }
        } finally {
          lock.readLock().unlock();
        }
        expired.forEach(RegistrationStore.this::removeRegistration);
      }
    }
  }

  private static final CountDownLatch FIRST_EXPIRY = new CountDownLatch(1);

  static void handleRequest(RegistrationStore store, int device) {
    String endpoint = "urn:dev:" + device;
    if (store.getRegistration(endpoint) == null || device % 4 == 0) {
      store.addRegistration(new Registration(endpoint, device % 5 == 0 ? 300 : 60_000));
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    RegistrationStore store = new RegistrationStore();
    Executors.newScheduledThreadPool(1)
        .scheduleAtFixedRate(store.new Cleaner(), 250, 250, TimeUnit.MILLISECONDS);
    for (int i = 0; i < 6 * size; i++) {
      start("CoapServer#" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          handleRequest(store, ThreadLocalRandom.current().nextInt(500));
          finished(began);
          Thread.sleep(10);
        }
      });
    }
    FIRST_EXPIRY.await();
    Thread.sleep(800);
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
