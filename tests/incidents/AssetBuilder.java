import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Locale;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A helper waits for a child process to end before it reads any of its output, so a child that
 * writes more than a pipe holds never ends. The fix reads both streams on other threads, keeping
 * only a bounded part.
 * https://github.com/javalite/javalite/issues/710
 */
public final class AssetBuilder {
  static final class RuntimeUtil {
    private static final ExecutorService READERS = Executors.newCachedThreadPool();

    static String execute(String... command) throws Exception {
      Process process = new ProcessBuilder(command).start();
      process.getOutputStream().close();
      if (sick) {
        process.waitFor();
        return head(process.getInputStream()) + head(process.getErrorStream());
      }
      Future<String> out = READERS.submit(() -> head(process.getInputStream()));
      Future<String> err = READERS.submit(() -> head(process.getErrorStream()));
      process.waitFor();
      return out.get() + err.get();
    }

    private static String head(InputStream stream) throws IOException {
      try (stream) {
        byte[] kept = stream.readNBytes(2048);
        stream.transferTo(OutputStream.nullOutputStream());
        return new String(kept, StandardCharsets.UTF_8);
      }
    }
  }

  /** Runs a stand-in for a style sheet compiler. Every fourth bundle is large. */
  static String compileBundle(int bundle) throws Exception {
    return RuntimeUtil.execute("seq", bundle % 4 == 3 ? "40000" : "500");
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    for (int i = 0; i < 2 * size; i++) {
      start("builder-" + i, () -> {
        for (int bundle = 0; ; bundle++) {
          long began = System.nanoTime();
          compileBundle(bundle);
          finished(began);
          Thread.sleep(150);
        }
      });
    }
    Thread.sleep(1500);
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
