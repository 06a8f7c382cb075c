import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Arrays;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * Requests that block on the network run in a ForkJoinPool whose parallelism is cut to the CPU
 * count, so its much larger thread limit is never used and its queue overflows. The fix takes the
 * thread limit as the parallelism.
 * https://github.com/FgForrest/evitaDB/issues/1204
 */
public final class QueryServer {
  static final class RequestExecutor {
    private final ForkJoinPool pool;
    private final AtomicInteger queued = new AtomicInteger();
    private final int queueLimit;

    RequestExecutor(int minThreads, int maxThreads, int queueLimit) {
      this.queueLimit = queueLimit;
      int cpus = Runtime.getRuntime().availableProcessors();
      pool = new ForkJoinPool(sick ? Math.min(minThreads, cpus) : maxThreads,
          ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true, minThreads, maxThreads, 1,
          full -> true, 60, TimeUnit.SECONDS);
    }

    void execute(Runnable request) {
      if (queued.incrementAndGet() > queueLimit) {
        queued.decrementAndGet();
        throw new RejectedExecutionException("too many requests are waiting");
      }
      pool.execute(() -> {
        queued.decrementAndGet();
        request.run();
      });
    }
  }

  private static final Queue<Socket> IDLE = new ConcurrentLinkedQueue<>();
  private static final LongAdder REJECTED = new LongAdder();
  private static volatile int checksum;
  private static int port;

  static int fetch() throws IOException {
    Socket socket = IDLE.poll();
    if (socket == null) {
      socket = new Socket(InetAddress.getLoopbackAddress(), port);
    }
    socket.getOutputStream().write(1);
    int reply = socket.getInputStream().read();
    IDLE.add(socket);
    return reply;
  }

  static void runQuery(long began) {
    try {
      int[] rows = ThreadLocalRandom.current().ints(500).toArray();
      rows[0] = fetch();
      Arrays.sort(rows);
      checksum = Arrays.hashCode(rows);
      finished(began);
    } catch (IOException e) {
      e.printStackTrace();
    }
  }

  /** Starts a stand-in for a remote service, which answers each byte after a delay. */
  static int startRemote(int delayMillis) throws IOException {
    ServerSocket listener = new ServerSocket(0, 200, InetAddress.getLoopbackAddress());
    start("remote-acceptor", () -> {
      while (true) {
        Socket socket = listener.accept();
        start("remote-" + socket.getPort(), () -> {
          try (socket) {
            socket.setTcpNoDelay(true);
            for (int b; (b = socket.getInputStream().read()) >= 0; ) {
              Thread.sleep(delayMillis);
              socket.getOutputStream().write(b);
            }
          }
        });
      }
    });
    return listener.getLocalPort();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    port = startRemote(15);
    RequestExecutor executor = new RequestExecutor(2 * size, 16 * size, 100);
    start("transport", () -> {
      while (true) {
        long began = System.nanoTime();
        try {
          executor.execute(() -> runQuery(began));
        } catch (RejectedExecutionException e) {
          REJECTED.increment();
        }
        LockSupport.parkNanos(3_500_000 / size);
      }
    });
    Thread.sleep(1000);
    REJECTED.reset();
    measure(() -> " rejected=" + REJECTED.sum());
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
