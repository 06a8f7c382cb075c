import java.io.IOException;
import java.nio.ByteBuffer;
import java.security.NoSuchAlgorithmException;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * Every entity takes its identifier from UUID.randomUUID, so all request threads go through the
 * lock of one SecureRandom. The fix gives each thread a generator of its own.
 * https://github.com/killbill/killbill/issues/323
 */
public final class InvoiceRun {
  static final class Identifiers {
    private static final ThreadLocal<SecureRandom> SOURCE = ThreadLocal.withInitial(() -> {
      try {
        return SecureRandom.getInstance("SHA1PRNG");
      } catch (NoSuchAlgorithmException e) {
        throw new IllegalStateException(e);
      }
    });

    static UUID next() {
      if (sick) {
        return UUID.randomUUID();
      }
      byte[] bytes = new byte[16];
      SOURCE.get().nextBytes(bytes);
      ByteBuffer bits = ByteBuffer.wrap(bytes);
      return new UUID(bits.getLong() & ~0xf000L | 0x4000L, bits.getLong() >>> 2 | Long.MIN_VALUE);
    }
  }

  static final class InvoiceItem {
    final UUID id;
    final long cents;

    InvoiceItem(long cents) {
      id = Identifiers.next();
      this.cents = cents;
    }
  }

  static long generateInvoice(int usageRecords) {
    long checksum = 0;
    for (int usage = 0; usage < usageRecords; usage++) {
      InvoiceItem item = new InvoiceItem(5 + usage % 90);
      checksum += item.id.hashCode() ^ item.cents;
    }
    return checksum;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int accounts = 12 * size;
    AtomicInteger threads = new AtomicInteger();
    ExecutorService server = Executors.newFixedThreadPool(
        accounts, task -> new Thread(task, "catalina-exec-" + threads.incrementAndGet()));
    start("billing-clock", () -> {
      while (true) {
        long began = System.nanoTime();
        List<Callable<Long>> wave = new ArrayList<>();
        for (int i = 0; i < accounts; i++) {
          wave.add(() -> {
            long checksum = generateInvoice(4000);
            finished(began);
            return checksum;
          });
        }
        for (Future<Long> invoice : server.invokeAll(wave)) {
          invoice.get();
        }
        TimeUnit.NANOSECONDS.sleep(began + 100_000_000L - System.nanoTime());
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
