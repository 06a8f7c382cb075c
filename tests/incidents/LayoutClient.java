import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * A client sleeps between its attempts to reach a dead peer, and does so on the event loops that
 * also serve its live peers. The fix schedules the next attempt instead.
 * https://github.com/CorfuDB/CorfuDB/pull/4127
 */
public final class LayoutClient {
  record Timed(long due, Job job) {}

  static final class EventLoop {
    final Selector selector = Selector.open();
    private final Queue<Job> tasks = new ConcurrentLinkedQueue<>();
    private final Queue<Timed> timers = new PriorityQueue<>(Comparator.comparingLong(Timed::due));

    EventLoop() throws IOException {}

    void execute(Job task) {
      tasks.add(task);
      selector.wakeup();
    }

    void schedule(Job task, long millis) {
      execute(() -> timers.add(new Timed(System.nanoTime() + millis * 1_000_000, task)));
    }

    void run() throws Exception {
      while (true) {
        Timed next = timers.peek();
        selector.select(
            next == null ? 0 : Math.max(1, (next.due() - System.nanoTime()) / 1_000_000));
        for (SelectionKey key : selector.selectedKeys()) {
          ((Job) key.attachment()).run();
        }
        selector.selectedKeys().clear();
        while (!timers.isEmpty() && timers.peek().due() - System.nanoTime() <= 0) {
          timers.poll().job().run();
        }
        for (Job task = tasks.poll(); task != null; task = tasks.poll()) {
          task.run();
        }
      }
    }
  }

  static final class EventLoopGroup {
    private final List<EventLoop> loops = new ArrayList<>();
    private final AtomicInteger turn = new AtomicInteger();

    EventLoopGroup(int threads) throws IOException {
      for (int i = 0; i < threads; i++) {
        EventLoop loop = new EventLoop();
        loops.add(loop);
        start("client-" + i, loop::run);
      }
    }

    EventLoop next() {
      return loops.get(turn.getAndIncrement() % loops.size());
    }
  }

  static final class ClientRouter {
    private static final long RETRY_MILLIS = 500;
    final CountDownLatch connected = new CountDownLatch(1);
    private final EventLoopGroup group;
    private final InetSocketAddress peer;
    private final ByteBuffer incoming = ByteBuffer.allocate(1);
    private volatile EventLoop loop;
    private volatile CompletableFuture<Byte> reply;
    private SocketChannel channel;

    ClientRouter(EventLoopGroup group, int port) {
      this.group = group;
      peer = new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
    }

    void connectAsync() {
      loop = group.next();
      loop.execute(this::connect);
    }

    private void connect() throws Exception {
      channel = SocketChannel.open();
      try {
        channel.connect(peer); // On loopback this succeeds or fails at once.
      } catch (IOException e) {
        channel.close();
        onConnectFailed();
        return;
      }
      channel.socket().setTcpNoDelay(true);
      channel.configureBlocking(false);
      channel.register(loop.selector, SelectionKey.OP_READ, (Job) this::channelRead);
      connected.countDown();
    }

    private void onConnectFailed() throws InterruptedException {
      if (sick) {
        Thread.sleep(RETRY_MILLIS);
        connectAsync();
      } else {
        loop.schedule(this::connectAsync, RETRY_MILLIS);
      }
    }

    private void channelRead() throws IOException {
      if (channel.read(incoming.clear()) > 0) {
        reply.complete(incoming.get(0));
      }
    }

    byte getEpoch() throws Exception {
      reply = new CompletableFuture<>();
      loop.execute(() -> channel.write(ByteBuffer.allocate(1)));
      return reply.get(30, TimeUnit.SECONDS);
    }
  }

  /** Starts a stand-in for the live peers. */
  static int startServer() throws IOException {
    ServerSocket listener = new ServerSocket(0, 100, InetAddress.getLoopbackAddress());
    start("server-acceptor", () -> {
      for (int number = 0; ; number++) {
        Socket socket = listener.accept();
        socket.setTcpNoDelay(true);
        start("server-worker-" + number, () -> {
          while (socket.getInputStream().read() >= 0) {
            socket.getOutputStream().write(7);
          }
        });
      }
    });
    return listener.getLocalPort();
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    int port = startServer();
    EventLoopGroup group = new EventLoopGroup(4);
    for (int i = 0; i < 8 * size; i++) {
      ClientRouter router = new ClientRouter(group, port);
      router.connectAsync();
      router.connected.await();
      start("management-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          router.getEpoch();
          finished(began);
          Thread.sleep(ThreadLocalRandom.current().nextInt(10, 30));
        }
      });
    }
    // A port that is ours and has no listener stands for the stopped peer.
    try (Socket stopped = new Socket()) {
      stopped.bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
      new ClientRouter(group, stopped.getLocalPort()).connectAsync();
      Thread.sleep(800);
      measure();
    }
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
