import java.io.BufferedReader;
import java.io.IOException;
import java.io.StringReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.Spliterator;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * A parallel stream over a reader's lines has no known size, so its first batch of up to 1,024
 * lines is never split and a short input runs on one thread. The fix is a spliterator whose batches
 * can be split further.
 * https://github.com/amaembo/streamex/issues/3
 */
public final class SequenceScorer {
  /** Peels batches off an iterator. A batch overstates its size, so that a stream divides it. */
  static final class LineSource implements Spliterator<String> {
    private final Iterator<String> rest;
    private final Spliterator<String> batch;
    private long estimate;

    LineSource(Iterator<String> rest, Spliterator<String> batch, long estimate) {
      this.rest = rest;
      this.batch = batch;
      this.estimate = estimate;
    }

    @Override
    public boolean tryAdvance(Consumer<? super String> action) {
      if (batch != null) {
        return batch.tryAdvance(action);
      }
      if (!rest.hasNext()) {
        return false;
      }
      action.accept(rest.next());
      return true;
    }

    @Override
    public Spliterator<String> trySplit() {
      if (batch != null) {
        Spliterator<String> half = batch.trySplit();
        return half == null ? null : new LineSource(null, half, estimate /= 2);
      }
      List<String> lines = new ArrayList<>();
      while (lines.size() < 1024 && rest.hasNext()) {
        lines.add(rest.next());
      }
      return lines.isEmpty() ? null : new LineSource(null, lines.spliterator(), estimate);
    }

    @Override
    public long estimateSize() {
      return estimate;
    }

    @Override
    public int characteristics() {
      return ORDERED | NONNULL;
    }
  }

  static Stream<String> ofLines(BufferedReader reader) {
    return sick ? reader.lines()
        : StreamSupport.stream(
            new LineSource(reader.lines().iterator(), null, Long.MAX_VALUE), false);
  }

  static final String REFERENCE = sequence(new Random(1));

  static String sequence(Random random) {
    StringBuilder bases = new StringBuilder();
    for (int i = 0; i < 250; i++) {
      bases.append("ACGT".charAt(random.nextInt(4)));
    }
    return bases.toString();
  }

  static int distance(String read) {
    int[] row = new int[REFERENCE.length() + 1];
    Arrays.setAll(row, i -> i);
    for (int i = 0; i < read.length(); i++) {
      int diagonal = row[0]++;
      for (int j = 1; j < row.length; j++) {
        int replaced = diagonal + (read.charAt(i) == REFERENCE.charAt(j - 1) ? 0 : 1);
        diagonal = row[j];
        row[j] = Math.min(replaced, Math.min(row[j], row[j - 1]) + 1);
      }
    }
    return row[row.length - 1];
  }

  static long scoreFile(String text) {
    return ofLines(new BufferedReader(new StringReader(text)))
        .parallel().mapToLong(SequenceScorer::distance).sum();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Random random = new Random(2);
    String text = Stream.generate(() -> sequence(random)).limit(250L * size)
        .collect(Collectors.joining("\n"));
    start("importer", () -> {
      while (true) {
        long began = System.nanoTime();
        scoreFile(text);
        finished(began);
      }
    });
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
