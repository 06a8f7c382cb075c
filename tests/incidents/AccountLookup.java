import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A database driver waits for the server's answer inside its connection's monitor, so each virtual
 * thread keeps its carrier for the whole query. The fix guards the connection with a ReentrantLock.
 * https://github.com/mysql/mysql-connector-j/pull/95
 */
public final class AccountLookup {
  static final class Connection {
    private final Object mutex = new Object();
    private final Lock lock = new ReentrantLock();
    private final Socket socket;
    private final DataInputStream in;

    Connection(int port) throws IOException {
      socket = new Socket(InetAddress.getLoopbackAddress(), port);
      socket.setTcpNoDelay(true);
      in = new DataInputStream(socket.getInputStream());
    }

    long executeQuery(long key) throws IOException {
      if (sick) {
        synchronized (mutex) {
          return sendCommand(key);
        }
      }
      lock.lock();
      try {
        return sendCommand(key);
      } finally {
        lock.unlock();
      }
    }

    private long sendCommand(long key) throws IOException {
      socket.getOutputStream().write(ByteBuffer.allocate(8).putLong(key).array());
      return in.readLong();
    }
  }

  record AccountRepository(Queue<Connection> idle) {
    long findBalance(long account) throws IOException {
      Connection connection = idle.remove(); // There is a connection for each request.
      try {
        return connection.executeQuery(account);
      } finally {
        idle.add(connection);
      }
    }
  }

  /** Starts a stand-in for the database, which takes 15 ms over a query. */
  static int startServer() throws IOException {
    ServerSocket listener = new ServerSocket(0, 100, InetAddress.getLoopbackAddress());
    start("server-acceptor", () -> {
      for (int number = 0; ; number++) {
        Socket socket = listener.accept();
        socket.setTcpNoDelay(true);
        start("server-session-" + number, () -> {
          DataInputStream in = new DataInputStream(socket.getInputStream());
          while (true) {
            long key = in.readLong();
            Thread.sleep(15);
            socket.getOutputStream().write(ByteBuffer.allocate(8).putLong(key * 31).array());
          }
        });
      }
    });
    return listener.getLocalPort();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int port = startServer();
    int requests = 16 * size;
    AccountRepository repository = new AccountRepository(new ConcurrentLinkedQueue<>());
    for (int i = 0; i < requests; i++) {
      repository.idle().add(new Connection(port));
    }
    ExecutorService handlers =
        Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("tomcat-handler-", 0).factory());
    start("gateway", () -> {
      while (true) {
        long began = System.nanoTime();
        List<Callable<Long>> wave = new ArrayList<>();
        for (int i = 0; i < requests; i++) {
          long account = i;
          wave.add(() -> {
            long balance = repository.findBalance(account);
            finished(began);
            return balance;
          });
        }
        for (Future<Long> answer : handlers.invokeAll(wave)) {
          answer.get();
        }
        TimeUnit.NANOSECONDS.sleep(began + 50_000_000L - System.nanoTime());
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
