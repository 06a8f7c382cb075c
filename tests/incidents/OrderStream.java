import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A streaming client runs its user's message callback on the thread that also takes
 * acknowledgements and heartbeats, so publishers wait whenever a callback is slow. The fix gives
 * messages, acknowledgements and heartbeats a dispatcher each.
 * https://github.com/nats-io/stan.java/issues/100
 */
public final class OrderStream {
  enum Type { PUBLISH, ACK, MESSAGE, PING, PONG }

  record Frame(Type type, int id) {}

  static final class Wire {
    private final DataInputStream in;
    private final DataOutputStream out;

    Wire(Socket socket) throws IOException {
      socket.setTcpNoDelay(true);
      in = new DataInputStream(socket.getInputStream());
      out = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream()));
    }

    Frame read() throws IOException {
      long word = in.readLong();
      return new Frame(Type.values()[(int) (word >>> 32)], (int) word);
    }

    synchronized void write(Type type, int id) throws IOException {
      out.writeInt(type.ordinal());
      out.writeInt(id);
      out.flush();
    }
  }

  static final class Dispatcher {
    final BlockingQueue<Frame> incoming = new LinkedBlockingQueue<>();

    void run(Connection connection) throws IOException, InterruptedException {
      while (true) {
        connection.onFrame(incoming.take());
      }
    }
  }

  static final class Connection {
    private final Wire wire;
    private final Map<Type, Dispatcher> routes = new EnumMap<>(Type.class);
    private final Map<Integer, CompletableFuture<Void>> unacked = new ConcurrentHashMap<>();
    private final AtomicInteger ids = new AtomicInteger();

    Connection(int number, int port) throws IOException {
      wire = new Wire(new Socket(InetAddress.getLoopbackAddress(), port));
      Dispatcher messages = newDispatcher(number + "-0");
      routes.put(Type.MESSAGE, messages);
      routes.put(Type.ACK, sick ? messages : newDispatcher(number + "-1"));
      routes.put(Type.PING, sick ? messages : newDispatcher(number + "-2"));
      start("reader-" + number, () -> {
        while (true) {
          Frame frame = wire.read();
          routes.get(frame.type()).incoming.add(frame);
        }
      });
    }

    private Dispatcher newDispatcher(String name) {
      Dispatcher dispatcher = new Dispatcher();
      start("dispatcher-" + name, () -> dispatcher.run(this));
      return dispatcher;
    }

    void onFrame(Frame frame) throws IOException, InterruptedException {
      switch (frame.type()) {
        case MESSAGE -> onOrder(frame.id());
        case ACK -> unacked.remove(frame.id()).complete(null);
        case PING -> wire.write(Type.PONG, frame.id());
        default -> throw new IOException("unexpected " + frame);
      }
    }

    void publish() throws Exception {
      int id = ids.incrementAndGet();
      CompletableFuture<Void> ack = new CompletableFuture<>();
      unacked.put(id, ack);
      wire.write(Type.PUBLISH, id);
      ack.get(30, TimeUnit.SECONDS);
    }
  }

  static void onOrder(int order) throws InterruptedException {
    Thread.sleep(250 + order % 5 * 25); // A call to a billing service.
  }

  /** Starts a stand-in for the streaming server. */
  static int startServer() throws IOException {
    ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    start("server-acceptor", () -> {
      for (int number = 0; ; number++) {
        Wire wire = new Wire(listener.accept());
        start("server-reader-" + number, () -> {
          while (true) {
            Frame frame = wire.read();
            if (frame.type() == Type.PUBLISH) {
              wire.write(Type.ACK, frame.id());
            }
          }
        });
        start("server-sender-" + number, () -> {
          for (int tick = 0; ; tick++) {
            wire.write(tick % 5 == 0 ? Type.MESSAGE : Type.PING, tick / 5);
            Thread.sleep(100);
          }
        });
      }
    });
    return listener.getLocalPort();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int port = startServer();
    for (int c = 0; c < size; c++) {
      Connection connection = new Connection(c, port);
      for (int i = 0; i < 6; i++) {
        start("publisher-" + (6 * c + i), () -> {
          while (true) {
            long began = System.nanoTime();
            connection.publish();
            finished(began);
            Thread.sleep(ThreadLocalRandom.current().nextInt(5, 15));
          }
        });
      }
    }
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
