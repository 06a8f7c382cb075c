import java.io.IOException;
import java.math.BigInteger;
import java.time.Duration;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/**
 * Group operations run on a pool, and one that throws never completes the future that its caller
 * waits for. The fix hands the exception to the waiting thread.
 * https://github.com/cryptimeleon/math/pull/134
 */
public final class ProofVerifier {
  private static final BigInteger PRIME = BigInteger.TWO.pow(521).subtract(BigInteger.ONE);
  private static final ExecutorService WORKERS = Executors.newFixedThreadPool(2);

  record Point(int group, BigInteger x) {}

  static final class GroupElement {
    private final Supplier<BigInteger> operation;
    private final CompletableFuture<BigInteger> value = new CompletableFuture<>();

    GroupElement(Supplier<BigInteger> operation) {
      this.operation = operation;
    }

    GroupElement compute() {
      WORKERS.submit(this::computeNow);
      return this;
    }

    private void computeNow() {
      if (sick) {
        value.complete(operation.get());
        return;
      }
      try {
        value.complete(operation.get());
      } catch (RuntimeException e) {
        value.completeExceptionally(e);
      }
    }

    BigInteger getValue() throws InterruptedException, ExecutionException {
      return value.get();
    }
  }

  static BigInteger pair(Point left, Point right) {
    if (left.group() != 1 || right.group() != 2) {
      throw new IllegalArgumentException("a pairing takes a point of G1 and a point of G2");
    }
    return left.x().modPow(right.x(), PRIME);
  }

  static boolean verify(Point signature, Point key) throws InterruptedException {
    GroupElement product = new GroupElement(() -> pair(signature, key)).compute();
    try {
      return product.getValue().testBit(0);
    } catch (ExecutionException e) {
      return false;
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    CountDownLatch oddProofs = new CountDownLatch(3 * size);
    for (int i = 0; i < 3 * size; i++) {
      Random random = new Random(i);
      start("verifier-" + i, () -> {
        Point key = new Point(2, new BigInteger(256, random));
        for (int proof = 0; ; proof++) {
          long began = System.nanoTime();
          if (proof == 15) {
            oddProofs.countDown();
          }
          verify(new Point(proof == 15 ? 2 : 1, new BigInteger(512, random)), key);
          finished(began);
          Thread.sleep(random.nextInt(15, 35));
        }
      });
    }
    oddProofs.await();
    Thread.sleep(800);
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
