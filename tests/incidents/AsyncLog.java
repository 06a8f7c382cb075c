import java.io.IOException;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;
import java.util.zip.CRC32;

/**
 * The one thread that drains a bounded log queue dies of an OutOfMemoryError on a huge event, and
 * every thread that logs then waits for room for ever. The fix keeps that thread going after an
 * error.
 * https://github.com/qos-ch/logback/pull/610
 */
public final class AsyncLog {
  record Event(String thread, String message, long contextChars) {}

  static final class Appender {
    private final BlockingQueue<Event> queue = new ArrayBlockingQueue<>(256);
    private final CRC32 file = new CRC32();

    void append(Event event) {
      boolean interrupted = false;
      while (true) {
        try {
          queue.put(event);
          break;
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }

    void drain() throws InterruptedException {
      while (true) {
        Event event = queue.take();
        if (sick) {
          write(event);
        } else {
          try {
            write(event);
          } catch (RuntimeException | Error e) {
            System.err.println("dropped a log event: " + e);
          }
        }
      }
    }

    private void write(Event event) {
      char[] context = new char[(int) Math.min(Integer.MAX_VALUE, event.contextChars())];
      Arrays.fill(context, '.');
      file.update((event.thread() + ' ' + event.message() + new String(context)).getBytes());
    }
  }

  static void handle(Appender log, int request) throws InterruptedException {
    long began = System.nanoTime();
    String thread = Thread.currentThread().getName();
    log.append(new Event(thread, "received " + request, 80));
    Thread.sleep(2); // A call to a database.
    log.append(new Event(thread, "answered " + request, 80));
    finished(began);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Appender log = new Appender();
    start("log-writer", log::drain);
    ExecutorService server = Executors.newFixedThreadPool(8 * size);
    for (int i = 0; i < 12 * size; i++) {
      start("connection-" + i, () -> {
        for (int next = 0; ; next++) {
          int request = next;
          server.submit(() -> {
            handle(log, request);
            return null;
          }).get();
          Thread.sleep(ThreadLocalRandom.current().nextInt(8, 20));
        }
      });
    }
    Thread.sleep(200);
    log.append(new Event("main", "imported a batch", 3L << 30));
    Thread.sleep(800);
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
