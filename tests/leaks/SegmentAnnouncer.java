import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/**
 * A codec opens a gzip stream for each value and never closes it, so zlib's native buffers stay
 * until a collection finds the stream dead. With a roomy young generation and little garbage, that
 * takes more than a minute. The fix closes both kinds of stream.
 * https://github.com/apache/curator/issues/874
 */
public final class SegmentAnnouncer extends Service {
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
}
