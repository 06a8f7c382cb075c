import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.Locale;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;
import java.util.zip.CRC32;

/**
 * Each request builds a handler with a new Timer, whose thread stays until a garbage collection
 * finds it unused, so threads pile up. The fix gives request handlers a constructor with no timer.
 * https://github.com/NCEAS/metacat/issues/1489
 */
public final class DataRepository {
  static final class DocumentHandler {
    private static final AtomicBoolean SITE_MAP_SCHEDULED = new AtomicBoolean();
    private final Timer timer;

    DocumentHandler() {
      this(null);
    }

    DocumentHandler(Timer timer) {
      this.timer = timer;
    }

    void scheduleSiteMap() {
      if (SITE_MAP_SCHEDULED.compareAndSet(false, true)) {
        timer.schedule(new TimerTask() {
          @Override
          public void run() {
            read(0);
          }
        }, 0, 60_000);
      }
    }

    long read(int id) {
      byte[] document = new byte[96 * 1024];
      Arrays.fill(document, (byte) id);
      CRC32 checksum = new CRC32();
      checksum.update(document);
      return checksum.getValue();
    }
  }

  static final class ResourceHandler {
    private final DocumentHandler documents;

    ResourceHandler() {
      documents = sick ? new DocumentHandler(new Timer()) : new DocumentHandler();
    }

    long get(int id) throws InterruptedException {
      Thread.sleep(2); // Checks the caller's rights in a database.
      return documents.read(id);
    }
  }

  static long doGet(int id) throws InterruptedException {
    long began = System.nanoTime();
    long checksum = new ResourceHandler().get(id);
    finished(began);
    return checksum;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    new DocumentHandler(new Timer()).scheduleSiteMap();
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    ExecutorService server = Executors.newFixedThreadPool(8 * size);
    for (int i = 0; i < 6 * size; i++) {
      start("connection-" + i, () -> {
        while (true) {
          // Holds back the load before the machine runs out of threads.
          if (threads.getThreadCount() < 3000) {
            server.submit(() -> doGet(ThreadLocalRandom.current().nextInt())).get();
          }
          Thread.sleep(ThreadLocalRandom.current().nextInt(15, 35));
        }
      });
    }
    Thread.sleep(800);
    measure(() -> " peak_threads=" + threads.getPeakThreadCount()
        + " threads_started=" + threads.getTotalStartedThreadCount());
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
