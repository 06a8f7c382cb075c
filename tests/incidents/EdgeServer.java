import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * When a peer ends its stream without the secure layer's closing message, that layer still calls
 * its input open, so the connection asks to read again and the selector and pool pass it round for
 * ever. The fix counts the end of the raw stream as the end of input.
 * https://github.com/jetty/jetty.project/issues/1790
 */
public final class EdgeServer {
  private static final byte CLOSE_NOTICE = 0;
  private static final byte GO_AWAY = 7;

  /** A stand-in for TLS, whose input is done once the peer's closing message has come. */
  static final class SecureEndPoint {
    final SocketChannel channel;
    private boolean closeNoticeSeen;
    private boolean rawInputEnded;

    SecureEndPoint(SocketChannel channel) {
      this.channel = channel;
    }

    int fill(ByteBuffer buffer) throws IOException {
      int count = channel.read(buffer);
      if (count < 0) {
        rawInputEnded = true;
      } else if (count > 0 && buffer.get(buffer.position() - 1) == CLOSE_NOTICE) {
        closeNoticeSeen = true;
        return -1;
      }
      return count;
    }

    boolean isInputShutdown() {
      return closeNoticeSeen || (!sick && rawInputEnded);
    }
  }

  static final class Connection {
    private final SelectorLoop loop;
    private final SelectionKey key;
    private final SecureEndPoint endPoint;
    private final ByteBuffer buffer = ByteBuffer.allocate(1024);
    private boolean goingAway;

    Connection(SelectorLoop loop, SelectionKey key) {
      this.loop = loop;
      this.key = key;
      endPoint = new SecureEndPoint((SocketChannel) key.channel());
    }

    void onReadable() {
      try {
        int count = endPoint.fill(buffer.clear());
        if (count > 0) {
          endPoint.channel.write(buffer.flip());
        } else if (count < 0 && !goingAway) {
          goingAway = true;
          endPoint.channel.write(buffer.clear().put(GO_AWAY).flip());
        }
        if (endPoint.isInputShutdown()) {
          loop.submit(this::close);
        } else {
          awaitInput();
        }
      } catch (IOException e) {
        loop.submit(this::close);
      }
    }

    private void awaitInput() {
      loop.submit(() -> key.interestOps(SelectionKey.OP_READ));
    }

    private void close() {
      try {
        endPoint.channel.close();
      } catch (IOException e) {
        System.err.println("could not close a connection: " + e);
      }
    }
  }

  static final class SelectorLoop {
    private final Selector selector = Selector.open();
    private final Queue<Runnable> updates = new ConcurrentLinkedQueue<>();
    private final ExecutorService pool = Executors.newFixedThreadPool(8 * size);

    SelectorLoop(ServerSocketChannel listener) throws IOException {
      listener.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
    }

    void submit(Runnable update) {
      updates.add(update);
      selector.wakeup();
    }

    void run() throws IOException {
      while (true) {
        for (Runnable update; (update = updates.poll()) != null; ) {
          update.run();
        }
        selector.select();
        for (SelectionKey key : selector.selectedKeys()) {
          if (key.attachment() instanceof Connection connection) {
            key.interestOps(0);
            pool.execute(connection::onReadable);
          } else {
            accept((ServerSocketChannel) key.channel());
          }
        }
        selector.selectedKeys().clear();
      }
    }

    private void accept(ServerSocketChannel listener) throws IOException {
      SocketChannel channel = listener.accept();
      if (channel != null) {
        SelectionKey key =
            channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
        key.attach(new Connection(this, key));
      }
    }
  }

  static void request(Socket socket) throws IOException {
    long began = System.nanoTime();
    socket.getOutputStream().write(1);
    socket.getInputStream().read();
    finished(began);
  }

  static final List<Socket> DEPARTED = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    parse(args);
    InetAddress loopback = InetAddress.getLoopbackAddress();
    ServerSocketChannel listener =
        ServerSocketChannel.open().bind(new InetSocketAddress(loopback, 0), 200);
    int port = listener.socket().getLocalPort();
    start("selector", new SelectorLoop(listener)::run);
    for (int i = 0; i < 8 * size; i++) {
      start("browser-" + i, () -> {
        try (Socket socket = new Socket(loopback, port)) {
          while (true) {
            request(socket);
            Thread.sleep(ThreadLocalRandom.current().nextInt(10, 30));
          }
        }
      });
    }
    // These peers end their streams with no closing message.
    for (int i = 0; i < 6 * size; i++) {
      Socket socket = new Socket(loopback, port);
      request(socket);
      socket.shutdownOutput();
      DEPARTED.add(socket);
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
