import java.io.IOException;
import java.time.Duration;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A data-flow solver's pool has one core thread and an unbounded queue, so it never grows to its
 * maximum and the analysis uses one processor. The fix makes the core size the number of threads
 * that was asked for.
 * https://github.com/soot-oss/heros/issues/31
 */
public final class TaintAnalysis {
  static final class CountingExecutor extends ThreadPoolExecutor {
    private final AtomicInteger open = new AtomicInteger();

    CountingExecutor(int core, int maximum) {
      super(core, maximum, 30, TimeUnit.SECONDS, new LinkedBlockingQueue<>());
    }

    @Override
    public void execute(Runnable task) {
      open.incrementAndGet();
      super.execute(task);
    }

    @Override
    protected void afterExecute(Runnable task, Throwable thrown) {
      if (open.decrementAndGet() == 0) {
        synchronized (this) {
          notifyAll();
        }
      }
    }

    synchronized void awaitCompletion() throws InterruptedException {
      while (open.get() > 0) {
        wait();
      }
    }
  }

  static final class Solver {
    private final CountingExecutor executor =
        newExecutor(Runtime.getRuntime().availableProcessors());
    private final Set<Integer> reached = ConcurrentHashMap.newKeySet();
    private final LongAdder facts = new LongAdder();
    private final int statements;

    Solver(int statements) {
      this.statements = statements;
    }

    private static CountingExecutor newExecutor(int threads) {
      return new CountingExecutor(sick ? 1 : threads, threads);
    }

    void solve() throws InterruptedException {
      reached.clear();
      scheduleEdge(0);
      executor.awaitCompletion();
    }

    private void scheduleEdge(int target) {
      if (target < statements && reached.add(target)) {
        long began = System.nanoTime();
        executor.execute(() -> {
          processEdge(target);
          finished(began);
        });
      }
    }

    private void processEdge(int statement) {
      facts.add(computeTargets(statement));
      scheduleEdge(2 * statement + 1);
      scheduleEdge(2 * statement + 2);
      scheduleEdge(statement / 3);
    }

    private static int computeTargets(int statement) {
      long state = statement + 1;
      int tainted = 0;
      for (int fact = 0; fact < 300_000; fact++) {
        state ^= state << 13;
        state ^= state >>> 7;
        state ^= state << 17;
        tainted += (int) (state & 1);
      }
      return tainted;
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Solver solver = new Solver(200 * size);
    start("analysis", () -> {
      while (true) {
        solver.solve();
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
