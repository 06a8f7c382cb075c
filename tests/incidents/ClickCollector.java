import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.regex.Pattern;

/**
 * One synchronized method of a shared user agent analyzer covers both its cache and its slow
 * parser, so requests whose answer is cached wait for every miss. The fix puts a concurrent cache
 * in front of the analyzer.
 * https://github.com/nielsbasjes/yauaa/issues/385
 */
public final class ClickCollector {
  static final int CACHE_SIZE = 10_000;

  static final class AgentAnalyzer {
    private final List<Pattern> rules = new ArrayList<>();
    private final Map<String, Integer> recent = new LinkedHashMap<>(64, 0.75f, true) {
      @Override
      protected boolean removeEldestEntry(Map.Entry<String, Integer> eldest) {
        return size() > CACHE_SIZE;
      }
    };

    AgentAnalyzer() {
      for (int i = 0; i < 1500; i++) {
        rules.add(Pattern.compile("[A-Za-z]+ ?[A-Z]" + i + "[;)]"));
      }
    }

    synchronized int parse(String agent) {
      Integer device = recent.get(agent);
      if (device == null) {
        device = matchRules(agent);
        recent.put(agent, device);
      }
      return device;
    }

    private int matchRules(String agent) {
      int best = -1;
      // As many rules as take 20 ms, however fast the machine is.
      long until = System.nanoTime() + 20_000_000L;
      for (int i = 0; System.nanoTime() < until; i++) {
        if (rules.get(i % rules.size()).matcher(agent).find()) {
          best = i % rules.size();
        }
      }
      return best;
    }
  }

  static final AgentAnalyzer ANALYZER = new AgentAnalyzer();
  static final Map<String, Integer> DEVICES = new ConcurrentHashMap<>();

  static int deviceOf(String agent) {
    if (sick) {
      return ANALYZER.parse(agent);
    }
    Integer device = DEVICES.get(agent);
    if (device == null) {
      device = ANALYZER.parse(agent);
      if (DEVICES.size() < CACHE_SIZE) {
        DEVICES.put(agent, device);
      }
    }
    return device;
  }

  static String agent(long build) {
    return "Mozilla/5.0 (Linux; Android 12; Handset M" + build % 1500 + ") AppleWebKit/537.36 "
        + "(KHTML, like Gecko) Chrome/97.0." + build + " Mobile Safari/537.36";
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    String[] common = new String[20];
    for (int i = 0; i < common.length; i++) {
      common[i] = agent(i);
      deviceOf(common[i]);
    }
    AtomicLong builds = new AtomicLong(100);
    AtomicLong nextVisitor = new AtomicLong(System.nanoTime());
    for (int i = 0; i < 16 * size; i++) {
      start("http-nio-exec-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          // A browser that was not seen before turns up 25 times a second.
          long due = nextVisitor.get();
          boolean unseen = began >= due && nextVisitor.compareAndSet(due, began + 40_000_000L);
          deviceOf(unseen ? agent(builds.incrementAndGet())
              : common[ThreadLocalRandom.current().nextInt(common.length)]);
          finished(began);
          Thread.sleep(ThreadLocalRandom.current().nextInt(3, 10));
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
