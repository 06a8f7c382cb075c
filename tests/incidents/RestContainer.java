import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Locale;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * The response writer of each request makes a java.util.Timer for a timeout that is seldom set, and
 * each timer starts a thread that lives until a collection finds it. The fix gives the container
 * one scheduler for all requests.
 * https://github.com/eclipse-ee4j/jersey/issues/5588
 */
public final class RestContainer {
  static final ScheduledThreadPoolExecutor SCHEDULER = new ScheduledThreadPoolExecutor(1);

  static final class ResponseWriter {
    private final Timer timer;
    private final ByteArrayOutputStream body;
    private Runnable cancelTimeout = () -> {};
    private volatile int status = 200;

    ResponseWriter() {
      timer = sick ? new Timer() : null;
      body = new ByteArrayOutputStream(32 * 1024);
    }

    void suspend(long millis) {
      TimerTask expiry = new TimerTask() {
        @Override
        public void run() {
          status = 503;
        }
      };
      if (sick) {
        timer.schedule(expiry, millis);
        cancelTimeout = expiry::cancel;
      } else {
        Future<?> pending = SCHEDULER.schedule(expiry, millis, TimeUnit.MILLISECONDS);
        cancelTimeout = () -> pending.cancel(false);
      }
    }

    int commit() {
      cancelTimeout.run();
      return status;
    }
  }

  static int handle(int request) throws IOException {
    ResponseWriter writer = new ResponseWriter();
    if (request % 50 == 0) {
      writer.suspend(1000);
    }
    for (int i = 0; i < 40; i++) {
      writer.body.write(("{\"table\":" + (request + i) + "}").getBytes(StandardCharsets.UTF_8));
    }
    return writer.commit();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    SCHEDULER.setRemoveOnCancelPolicy(true);
    for (int i = 0; i < 4 * size; i++) {
      start("qtp-" + i, () -> {
        for (int request = 1; ; request++) {
          long began = System.nanoTime();
          handle(request);
          finished(began);
          Thread.sleep(15);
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
