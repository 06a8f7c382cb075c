import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * Closing a data file asks for a full collection so that its buffers go away, which costs a job
 * that reads thousands of small files much of its time. The fix removes the call.
 * https://github.com/rdfhdt/hdt-java/issues/102
 */
public final class DatasetIndexer {
  static final class MappedSequence implements AutoCloseable {
    private LongBuffer words;

    MappedSequence(byte[] file) {
      words = ByteBuffer.wrap(file.clone()).asLongBuffer();
    }

    int length() {
      return words.limit();
    }

    long get(int index) {
      return words.get(index);
    }

    @Override
    public void close() {
      words = null;
      if (sick) {
        System.gc();
      }
    }
  }

  static final class Dataset implements AutoCloseable {
    private final MappedSequence subjects;

    Dataset(byte[] file) {
      subjects = new MappedSequence(file);
    }

    int countKnown(Map<Integer, String> vocabulary) {
      int known = 0;
      for (int i = 0; i < subjects.length(); i++) {
        if (vocabulary.containsKey((int) (subjects.get(i) & 0x3ffff))) {
          known++;
        }
      }
      return known;
    }

    @Override
    public void close() {
      subjects.close();
    }
  }

  static int index(byte[] file, Map<Integer, String> vocabulary) {
    try (Dataset dataset = new Dataset(file)) {
      return dataset.countKnown(vocabulary);
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Map<Integer, String> vocabulary = new HashMap<>();
    for (int term = 0; term < 120_000; term++) {
      vocabulary.put(term, "urn:resource:" + term);
    }
    LongAdder known = new LongAdder();
    for (int i = 0; i < size; i++) {
      byte[] file = new byte[160_000];
      new Random(i).nextBytes(file);
      start("indexer-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          known.add(index(file, vocabulary));
          finished(began);
          Thread.sleep(60); // The download of the next file.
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
