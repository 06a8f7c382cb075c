import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/**
 * Request threads record each response's status in one unguarded WeakHashMap, so racing resizes tie
 * a bucket into a ring that a later call walks for ever. The fix wraps it in a synchronized map.
 * https://github.com/opentracing-contrib/java-specialagent/issues/578
 */
public final class StatusFilter {
  static final class Response {
    int status;
  }

  static final class Tracing {
    private final Map<Response, Integer> statuses =
        sick ? new WeakHashMap<>() : Collections.synchronizedMap(new WeakHashMap<>());

    void noteStatus(Response response, int status) {
      statuses.put(response, status);
    }

    int statusOf(Response response) {
      Integer status = statuses.get(response);
      return status == null ? 200 : status;
    }
  }

  private static volatile boolean rush = true;

  static int serve(Tracing tracing, int requests) {
    List<Response> open = new ArrayList<>();
    for (int i = 0; i < requests; i++) {
      Response response = new Response();
      response.status = i % 3 == 0 ? 302 : 200;
      tracing.noteStatus(response, response.status);
      open.add(response);
    }
    int redirects = 0;
    for (Response response : open) {
      redirects += tracing.statusOf(response) == 302 ? 1 : 0;
    }
    return redirects;
  }

  /** Sends waves of requests. Each has a new map, since the race needs a map that still grows. */
  static void sendWaves(ExecutorService server, int threads) throws Exception {
    while (true) {
      long began = System.nanoTime();
      Tracing tracing = new Tracing();
      int requests = rush ? 20_000 : 100;
      List<Callable<Integer>> wave = Collections.nCopies(threads, () -> serve(tracing, requests));
      for (Future<Integer> reply : server.invokeAll(wave)) {
        reply.get();
      }
      finished(began);
      if (!rush) {
        Thread.sleep(25);
      }
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int threads = 4 * size;
    ExecutorService server = Executors.newFixedThreadPool(threads);
    start("client", () -> sendWaves(server, threads));
    Thread.sleep(500);
    while (sick && System.nanoTime() - lastDone < 700_000_000L) {
      Thread.sleep(20);
    }
    rush = false;
    Thread.sleep(sick ? 0 : 500);
    measure(() -> "");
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

  /** Measures from now until standard input has a line or ends, prints the result and halts. */
  private static void measure(Supplier<String> extra) throws IOException {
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
      System.out.printf(Locale.ROOT, "RESULT per_second=%.0f mean_ms=%.2f worst_ms=%.0f%s%n",
          done * 1e9 / (now - began), NANOS.sum() / 1e6 / Math.max(1, done), WORST.get() / 1e6,
          extra.get());
    }
    Runtime.getRuntime().halt(0);
  }
}
