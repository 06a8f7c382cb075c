import java.io.IOException;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A log encoder learns whether a field is a number by parsing it and catching the exception, and
 * most fields are not numbers. The fix looks at the characters first.
 * https://github.com/osiegmar/logback-gelf/issues/108
 */
public final class AuditTrail {
  static final class GelfEncoder {
    private final StringBuilder json = new StringBuilder();

    int encode(String message, Map<String, String> context) {
      json.setLength(0);
      json.append("{\"short_message\":\"").append(message).append('"');
      for (Map.Entry<String, String> field : context.entrySet()) {
        json.append(",\"_").append(field.getKey()).append("\":");
        Object value = toFieldValue(field.getValue());
        if (value instanceof String text) {
          json.append('"').append(text).append('"');
        } else {
          json.append(value);
        }
      }
      return json.append('}').length();
    }

    private static Object toFieldValue(String text) {
      if (!sick && !hasOnlyNumberCharacters(text)) {
        return text;
      }
      try {
        return new BigDecimal(text);
      } catch (NumberFormatException e) {
        return text;
      }
    }

    private static boolean hasOnlyNumberCharacters(String text) {
      for (int i = 0; i < text.length(); i++) {
        char c = text.charAt(i);
        if ((c < '0' || c > '9') && c != '.' && c != '-') {
          return false;
        }
      }
      return true;
    }
  }

  static long doFilter(int remaining, GelfEncoder encoder, Map<String, String> context) {
    return remaining == 0 ? importItems(encoder, context)
        : doFilter(remaining - 1, encoder, context);
  }

  static long importItems(GelfEncoder encoder, Map<String, String> context) {
    long bytes = 0;
    for (int item = 0; item < 100; item++) {
      bytes += encoder.encode("stored item " + item, context);
    }
    return bytes;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    for (int i = 0; i < 2 * size; i++) {
      Map<String, String> context = new LinkedHashMap<>(Map.of(
          "tenant", "north", "user", "user" + i, "method", "POST", "path", "/items/import",
          "region", "eu-west", "trace", "f3a9c07b" + i, "span", "b71d", "client", "uploader/2",
          "status", "200", "attempt", "1"));
      start("http-nio-8080-exec-" + (i + 1), () -> {
        GelfEncoder encoder = new GelfEncoder();
        while (true) {
          long began = System.nanoTime();
          doFilter(50, encoder, context);
          finished(began);
          TimeUnit.NANOSECONDS.sleep(began + 15_000_000L - System.nanoTime());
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
