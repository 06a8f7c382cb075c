import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * An HTTP/2 header decoder works out the room it needs from the free part of its scratch buffer in
 * place of the used part, so it makes a larger buffer for every string. On a long-lived connection
 * these become humongous objects that keep G1 collecting. The fix counts from the position.
 * https://github.com/apache/httpcomponents-core/pull/465
 */
public final class StreamClient {
  static final class HeaderDecoder {
    private final CharsetDecoder charset = StandardCharsets.UTF_8.newDecoder();
    private CharBuffer scratch = CharBuffer.allocate(256);

    String decodeString(byte[] encoded) {
      scratch.clear();
      ensureCapacity(encoded.length);
      charset.reset().decode(ByteBuffer.wrap(encoded), scratch, true);
      return scratch.flip().toString();
    }

    private void ensureCapacity(int extra) {
      int needed = (sick ? scratch.remaining() : scratch.position()) + extra;
      if (needed > scratch.capacity()) {
        scratch = CharBuffer.allocate(needed).put(scratch.flip());
      }
    }
  }

  static final byte[][] HEADERS = {
    "application/json".getBytes(StandardCharsets.UTF_8),
    "trace=0af7651916cd43dd".repeat(4).getBytes(StandardCharsets.UTF_8),
    "session=Zm9vYmFy;".repeat(120).getBytes(StandardCharsets.UTF_8),
  };

  /** The application's own long-lived data. */
  static final Map<Integer, String> ACCOUNTS = new HashMap<>();

  static int onResponse(HeaderDecoder decoder, int stream) {
    int length = ACCOUNTS.get(stream).length();
    for (byte[] header : HEADERS) {
      length += decoder.decodeString(header).length();
    }
    return length;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    for (int i = 0; i < 600_000; i++) {
      ACCOUNTS.put(i, "account-" + i);
    }
    for (int i = 0; i < 2 * size; i++) {
      start("httpclient-dispatch-" + i, () -> {
        while (true) {
          // The server ends a connection after 1,000 streams.
          HeaderDecoder decoder = new HeaderDecoder();
          for (int stream = 0; stream < 1000; stream++) {
            long began = System.nanoTime();
            onResponse(decoder, stream);
            finished(began);
            Thread.sleep(2);
          }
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
