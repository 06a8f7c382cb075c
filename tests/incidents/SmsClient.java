import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;

/**
 * An HTTP client's connection limit is set on a builder that ignores it, so all callers share the
 * pool's default of two connections to one host. The fix sets higher limits on the pool itself.
 * https://github.com/twilio/twilio-java/pull/768
 */
public final class SmsClient {
  static final class ConnectionManager {
    private final ReentrantLock lock = new ReentrantLock();
    private final Condition freed = lock.newCondition();
    private final Deque<Socket> idle = new ArrayDeque<>();
    private int leased;
    int maxPerRoute = 2;

    Socket lease(int port) throws IOException, InterruptedException {
      Socket socket;
      lock.lock();
      try {
        long left = TimeUnit.SECONDS.toNanos(10);
        while (leased >= maxPerRoute) {
          if (left <= 0) {
            throw new SocketTimeoutException("no free connection in 10 s");
          }
          left = freed.awaitNanos(left);
        }
        leased++;
        socket = idle.poll();
      } finally {
        lock.unlock();
      }
      return socket != null ? socket : new Socket(InetAddress.getLoopbackAddress(), port);
    }

    void release(Socket socket) {
      lock.lock();
      try {
        leased--;
        idle.push(socket);
        freed.signalAll();
      } finally {
        lock.unlock();
      }
    }
  }

  static final class Builder {
    ConnectionManager manager;
    int maxPerRoute;

    RestClient build(int port) {
      if (manager == null) {
        manager = new ConnectionManager();
        manager.maxPerRoute = maxPerRoute;
      }
      return new RestClient(manager, port);
    }
  }

  record RestClient(ConnectionManager manager, int port) {
    int execute(int request) throws IOException, InterruptedException {
      Socket socket = manager.lease(port);
      try {
        socket.getOutputStream().write(request);
        return socket.getInputStream().read();
      } finally {
        manager.release(socket);
      }
    }
  }

  static void sendMessage(RestClient client) throws InterruptedException {
    long began = System.nanoTime();
    try {
      client.execute(1);
      finished(began);
    } catch (IOException e) {
      System.err.println(e.getMessage());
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
    Builder builder = new Builder();
    builder.manager = new ConnectionManager();
    builder.maxPerRoute = 10;
    if (!sick) {
      builder.manager.maxPerRoute = 100;
    }
    RestClient client = builder.build(startRemote(25));
    for (int i = 0; i < 12 * size; i++) {
      start("sender-" + i, () -> {
        while (true) {
          sendMessage(client);
          Thread.sleep(ThreadLocalRandom.current().nextInt(10, 40));
        }
      });
    }
    Thread.sleep(800);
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
