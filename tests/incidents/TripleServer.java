import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.zip.CRC32;

/**
 * A server's 1 MB output buffers are larger than its pool will keep, so each response takes new
 * direct memory, and the JDK calls for a full collection whenever that runs out. The fix lets the
 * pool keep buffers of that size.
 * https://github.com/apache/jena/issues/4084
 */
public final class TripleServer {
  private static final int OUTPUT_BUFFER = 1 << 20;
  private static final int SUBJECTS = 50_000;

  static final class BufferPool {
    private final Map<Integer, Queue<ByteBuffer>> buckets = new ConcurrentHashMap<>();
    private final int largestKept;

    BufferPool(int largestKept) {
      this.largestKept = largestKept;
    }

    ByteBuffer acquire(int capacity) {
      Queue<ByteBuffer> bucket = buckets.get(capacity);
      ByteBuffer buffer = bucket == null ? null : bucket.poll();
      return buffer != null ? buffer.clear() : ByteBuffer.allocateDirect(capacity);
    }

    void release(ByteBuffer buffer) {
      if (buffer.capacity() <= largestKept) {
        buckets.computeIfAbsent(buffer.capacity(), unused -> new ConcurrentLinkedQueue<>())
            .add(buffer);
      }
    }
  }

  record Triple(byte[] predicate, byte[] object) {}

  static long respond(BufferPool pool, Map<Integer, List<Triple>> graph, int subject) {
    ByteBuffer header = pool.acquire(8192);
    ByteBuffer body = pool.acquire(OUTPUT_BUFFER);
    try {
      for (int i = 0; i < 40; i++) {
        for (Triple triple : graph.get((subject + i) % SUBJECTS)) {
          body.put(triple.predicate()).put(triple.object());
        }
      }
      header.putInt(200).putInt(body.position());
      CRC32 wire = new CRC32();
      wire.update(header.flip());
      wire.update(body.flip());
      return wire.getValue();
    } finally {
      pool.release(body);
      pool.release(header);
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Map<Integer, List<Triple>> graph = new HashMap<>();
    byte[] predicate = "linksTo ".getBytes();
    for (int subject = 0; subject < SUBJECTS; subject++) {
      List<Triple> triples = new ArrayList<>();
      for (int i = 0; i < 6; i++) {
        triples.add(new Triple(predicate, Integer.toString(subject * 7 + i).getBytes()));
      }
      graph.put(subject, triples);
    }
    BufferPool pool = new BufferPool(sick ? 1 << 16 : OUTPUT_BUFFER);
    ExecutorService server = Executors.newFixedThreadPool(6 * size);
    for (int i = 0; i < 8 * size; i++) {
      start("connection-" + i, () -> {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        while (true) {
          int subject = random.nextInt(SUBJECTS);
          long began = System.nanoTime();
          try {
            server.submit(() -> respond(pool, graph, subject)).get();
            finished(began);
          } catch (ExecutionException e) {
            System.err.println("a query failed: " + e.getCause());
          }
          Thread.sleep(random.nextInt(5, 15));
        }
      });
    }
    Thread.sleep(600);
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
