import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;

/**
 * When a link dies, a WebSocket library closes it and calls its listener under the socket's
 * monitor, while the listener's own timer closes the socket under the listener's monitor. The fix
 * has the timer close the socket after it has left its monitor.
 * https://github.com/ably/ably-java/issues/1079
 */
public final class RealtimeClient {
  /** A stand-in for the network path to the service. */
  static final class Link {
    private final CountDownLatch noticed = new CountDownLatch(2);
    private volatile long droppedAt;

    void drop() {
      droppedAt = System.nanoTime();
    }

    boolean isSilent() {
      return droppedAt != 0 && System.nanoTime() - droppedAt > 100_000_000L;
    }

    /** Makes the two timeouts fall together, which in the field happens only at times. */
    void notice() {
      noticed.countDown();
      try {
        noticed.await();
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
    }
  }

  static final class WebSocket {
    final Link link = new Link();
    private final ByteBuffer outgoing = ByteBuffer.allocate(256);
    private Handler listener;
    private boolean open = true;

    synchronized boolean send(String text) {
      if (open) {
        outgoing.clear().put(text.getBytes(StandardCharsets.UTF_8));
      }
      return open;
    }

    synchronized void close() {
      if (open) {
        open = false;
        link.notice();
        listener.onClose();
      }
    }

    void checkConnection() {
      if (link.isSilent()) {
        close();
      }
    }
  }

  static final class Handler {
    private final ConnectionManager manager;
    private final WebSocket socket;
    private final Timer timer = new Timer();
    private boolean expired;

    Handler(ConnectionManager manager, WebSocket socket) {
      this.manager = manager;
      this.socket = socket;
    }

    void onOpen() {
      timer.schedule(new TimerTask() {
        @Override
        public void run() {
          if (socket.link.isSilent()) {
            onActivityTimerExpiry();
          }
        }
      }, 200, 200);
    }

    void onActivityTimerExpiry() {
      synchronized (this) {
        if (expired) {
          return;
        }
        expired = true;
        socket.link.notice();
        if (sick) {
          socket.close();
          return;
        }
      }
      socket.close();
    }

    synchronized void onClose() {
      timer.cancel();
      manager.connect();
    }
  }

  static final class ConnectionManager {
    volatile WebSocket socket;

    void connect() {
      WebSocket fresh = new WebSocket();
      fresh.listener = new Handler(this, fresh);
      fresh.listener.onOpen();
      socket = fresh;
    }

    void publish(String message) throws InterruptedException {
      while (!socket.send(message)) {
        Thread.sleep(10);
      }
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    List<ConnectionManager> clients = new ArrayList<>();
    for (int c = 0; c < size; c++) {
      ConnectionManager manager = new ConnectionManager();
      manager.connect();
      clients.add(manager);
      String name = "connectionLostChecker-" + c;
      Executors.newSingleThreadScheduledExecutor(task -> new Thread(task, name))
          .scheduleAtFixedRate(
              () -> manager.socket.checkConnection(), 200, 200, TimeUnit.MILLISECONDS);
      for (int i = 0; i < 4; i++) {
        start("channel-" + (4 * c + i), () -> {
          for (int serial = 0; ; serial++) {
            long began = System.nanoTime();
            manager.publish("position " + serial);
            finished(began);
            Thread.sleep(10);
          }
        });
      }
    }
    Thread.sleep(200);
    List<Link> dropped = new ArrayList<>();
    clients.forEach(manager -> dropped.add(manager.socket.link));
    dropped.forEach(Link::drop);
    for (Link link : dropped) {
      link.noticed.await();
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
