import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/**
 * A codec opens a gzip stream for each value and never closes it, so zlib's native buffers stay
 * until a collection finds the stream dead. With a roomy young generation and little garbage, that
 * takes more than a minute. The fix closes both kinds of stream.
 * https://github.com/apache/curator/issues/874
 */
public final class SegmentAnnouncer {
  static final class Codec {
    byte[] compress(byte[] data) throws IOException {
      ByteArrayOutputStream packed = new ByteArrayOutputStream();
      GZIPOutputStream gzip = new GZIPOutputStream(packed);
      try {
        gzip.write(data);
        gzip.finish();
      } finally {
        if (!sick) {
          gzip.close();
        }
      }
      return packed.toByteArray();
    }

    byte[] decompress(byte[] packed) throws IOException {
      GZIPInputStream gzip = new GZIPInputStream(new ByteArrayInputStream(packed));
      try {
        return gzip.readAllBytes();
      } finally {
        if (!sick) {
          gzip.close();
        }
      }
    }
  }

  static final int NODES = 32;
  static final Codec CODEC = new Codec();
  static final Map<String, byte[]> TREE = new ConcurrentHashMap<>();

  static String describeSegments(int node) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    StringBuilder text = new StringBuilder();
    for (int i = 0; i < 60; i++) {
      text.append("source=events node=").append(node).append(" shard=").append(i)
          .append(" rows=").append(random.nextInt(5_000_000)).append('\n');
    }
    return text.toString();
  }

  static void announce(int node) throws IOException {
    byte[] data = describeSegments(node).getBytes(StandardCharsets.UTF_8);
    TREE.put("/segments/" + node, CODEC.compress(data));
  }

  static long countRows(int node) throws IOException {
    byte[] packed = TREE.get("/segments/" + node);
    if (packed == null) {
      return 0;
    }
    long rows = 0;
    for (String line : new String(CODEC.decompress(packed), StandardCharsets.UTF_8).split("\n")) {
      rows += Long.parseLong(line.substring(line.lastIndexOf('=') + 1));
    }
    return rows;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    every(50, "announcer", () -> announce(ThreadLocalRandom.current().nextInt(NODES)));
    every(50, "inventory", () -> sink = countRows(ThreadLocalRandom.current().nextInt(NODES)));
    serve();
  }

  private static boolean sick;
  private static volatile long sink;

  interface Job {
    void run() throws Exception;
  }

  private static void parse(String[] args) {
    if (args.length < 1 || !args[0].matches("sick|healthy")) {
      System.err.println("arguments: sick|healthy");
      System.exit(2);
    }
    sick = args[0].equals("sick");
  }

  /** Runs the job once a period on a new thread, without making up for lost time. */
  private static void every(long millis, String name, Job job) {
    new Thread(() -> {
      try {
        while (true) {
          long began = System.nanoTime();
          job.run();
          TimeUnit.NANOSECONDS.sleep(began + millis * 1_000_000L - System.nanoTime());
        }
      } catch (Exception | Error e) {
        try {
          e.printStackTrace();
        } finally {
          Runtime.getRuntime().halt(1);
        }
      }
    }, name).start();
  }

  /** Lets the service warm up, then keeps it running until standard input ends. */
  private static void serve() throws IOException, InterruptedException {
    Thread.sleep(1000);
    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }
}
