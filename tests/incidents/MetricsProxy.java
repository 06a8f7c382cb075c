import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * Fetches have no read timeout, and cancelling their futures does not end a socket read, so each
 * answer that never comes takes one of the pool's threads for good until none is left. The fix sets
 * a timeout on the socket.
 * https://github.com/promregator/promregator/issues/94
 */
public final class MetricsProxy {
  record Fetcher(int port, int target) implements Callable<Integer> {
    @Override
    public Integer call() throws IOException {
      try (Socket socket = new Socket()) {
        socket.connect(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 1000);
        if (!sick) {
          socket.setSoTimeout(250);
        }
        socket.getOutputStream().write(target);
        return readBody(socket).length;
      }
    }

    private static byte[] readBody(Socket socket) throws IOException {
      return socket.getInputStream().readAllBytes();
    }
  }

  static final LongAdder MISSED = new LongAdder();

  static void scrape(ExecutorService pool, int port, int targets) throws InterruptedException {
    long began = System.nanoTime();
    long deadline = began + 400_000_000L;
    List<Future<Integer>> answers = new ArrayList<>();
    for (int target = 0; target < targets; target++) {
      answers.add(pool.submit(new Fetcher(port, target)));
    }
    for (Future<Integer> answer : answers) {
      try {
        answer.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
        finished(began);
      } catch (ExecutionException | TimeoutException e) {
        answer.cancel(true);
        MISSED.increment();
      }
    }
  }

  /** Starts a stand-in for the targets, which early on leaves a few requests open unanswered. */
  static int startTargets(int lost) throws IOException {
    ServerSocket listener = new ServerSocket(0, 200, InetAddress.getLoopbackAddress());
    Queue<Socket> forgotten = new ConcurrentLinkedQueue<>();
    AtomicInteger count = new AtomicInteger();
    byte[] page = "requests_total 1\n".repeat(200).getBytes();
    for (int i = 0; i < 6 * size; i++) {
      start("target-" + i, () -> {
        while (true) {
          Socket socket = listener.accept();
          int number = count.getAndIncrement();
          if (number >= lost && number < 2 * lost) {
            forgotten.add(socket);
            continue;
          }
          try (socket) {
            socket.getInputStream().read();
            Thread.sleep(8);
            socket.getOutputStream().write(page);
          } catch (IOException e) {
            System.err.println("a target lost its caller: " + e);
          }
        }
      });
    }
    return listener.getLocalPort();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int threads = 5 * size;
    int port = startTargets(threads);
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    start("scrape-handler", () -> {
      while (true) {
        scrape(pool, port, 4 * size);
        Thread.sleep(60);
      }
    });
    settle();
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

  /** Lets the service warm up and, when it is sick, waits up to 10 s more for work to stop. */
  private static void settle() throws InterruptedException {
    Thread.sleep(800);
    for (int i = 0; sick && i < 200 && System.nanoTime() - lastDone < 500_000_000L; i++) {
      Thread.sleep(50);
    }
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
