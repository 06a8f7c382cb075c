import java.io.IOException;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;
import java.util.zip.CRC32;

/**
 * A logging filter looks up each caller's host name on the event loop, so one lost DNS answer stalls
 * all the loop's connections until it times out. The fix logs the address as it is.
 * https://github.com/reactor/reactor-netty/issues/2976
 */
public final class Gateway {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
  private static SocketAddress nameServer;

  /** Stands in for the system's blocking resolver, with a tenth of its usual timeout. */
  static String hostName(InetSocketAddress peer) throws IOException {
    byte[] question = peer.getAddress().getAddress();
    try (DatagramSocket socket = new DatagramSocket(0, LOOPBACK)) {
      socket.setSoTimeout(500);
      socket.send(new DatagramPacket(question, question.length, nameServer));
      DatagramPacket answer = new DatagramPacket(new byte[64], 64);
      socket.receive(answer);
      return new String(answer.getData(), 0, answer.getLength());
    } catch (SocketTimeoutException e) {
      return peer.getHostString();
    }
  }

  static final class EventLoop {
    private final Selector selector;
    private final Queue<SocketChannel> arrivals = new ConcurrentLinkedQueue<>();
    private final ByteBuffer buffer = ByteBuffer.allocate(64);
    private final CRC32 accessLog = new CRC32();

    EventLoop() throws IOException {
      selector = Selector.open();
    }

    void adopt(SocketChannel channel) {
      arrivals.add(channel);
      selector.wakeup();
    }

    void run() throws IOException {
      while (true) {
        selector.select();
        for (SocketChannel channel; (channel = arrivals.poll()) != null; ) {
          channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
        }
        for (SelectionKey key : selector.selectedKeys()) {
          onReadable((SocketChannel) key.channel());
        }
        selector.selectedKeys().clear();
      }
    }

    private void onReadable(SocketChannel channel) throws IOException {
      if (channel.read(buffer.clear()) < 0) {
        channel.close();
        return;
      }
      logRequest((InetSocketAddress) channel.getRemoteAddress());
      channel.write(buffer.flip());
    }

    private void logRequest(InetSocketAddress peer) throws IOException {
      String host = sick ? hostName(peer) : peer.getHostString();
      accessLog.update(("GET /orders from " + host).getBytes());
    }
  }

  static void answerNames(DatagramSocket socket) throws IOException {
    byte[] name = "caller.example".getBytes();
    for (long asked = 1; ; asked++) {
      DatagramPacket question = new DatagramPacket(new byte[64], 64);
      socket.receive(question);
      if (asked % 100 != 0) {
        socket.send(new DatagramPacket(name, name.length, question.getSocketAddress()));
      }
    }
  }

  static void call(int port) throws Exception {
    try (Socket socket = new Socket(LOOPBACK, port)) {
      socket.setTcpNoDelay(true);
      while (true) {
        long began = System.nanoTime();
        socket.getOutputStream().write(1);
        socket.getInputStream().read();
        finished(began);
        Thread.sleep(ThreadLocalRandom.current().nextInt(10, 30));
      }
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    DatagramSocket names = new DatagramSocket(0, LOOPBACK);
    nameServer = names.getLocalSocketAddress();
    start("name-server", () -> answerNames(names));
    EventLoop[] loops = new EventLoop[2 * size];
    for (int i = 0; i < loops.length; i++) {
      loops[i] = new EventLoop();
      start("http-nio-" + i, loops[i]::run);
    }
    ServerSocketChannel listener = ServerSocketChannel.open();
    listener.bind(new InetSocketAddress(LOOPBACK, 0), 200);
    start("acceptor", () -> {
      for (int i = 0; ; i++) {
        loops[i % loops.length].adopt(listener.accept());
      }
    });
    for (int i = 0; i < 12 * size; i++) {
      start("client-" + i, () -> call(listener.socket().getLocalPort()));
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
