import java.io.IOException;
import java.sql.SQLException;
import java.util.Locale;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/**
 * A row mapper runs a second query while the first still holds its connection, so a burst of
 * requests takes every connection and each then waits for another. The fix runs the two queries one
 * after the other.
 * https://github.com/spring-attic/spring-authorization-server/issues/1257
 */
public final class TokenStore {
  static final class Connection {
    private boolean open;

    String execute(String sql) throws InterruptedException {
      Thread.sleep(open ? 2 : 200); // The first use also logs in.
      open = true;
      return Integer.toHexString(sql.hashCode());
    }
  }

  static final class DataSource {
    private final BlockingQueue<Connection> idle = new LinkedBlockingQueue<>();

    DataSource(int connections) {
      for (int i = 0; i < connections; i++) {
        idle.add(new Connection());
      }
    }

    Connection borrow() throws SQLException, InterruptedException {
      Connection connection = idle.poll(30, TimeUnit.SECONDS);
      if (connection == null) {
        throw new SQLException("no free connection in 30 s");
      }
      return connection;
    }

    void giveBack(Connection connection) {
      idle.add(connection);
    }
  }

  interface RowMapper<T> {
    T map(String row) throws SQLException, InterruptedException;
  }

  record Grant(String token, String client) {}

  private static DataSource source;

  static <T> T query(String sql, RowMapper<T> mapper) throws SQLException, InterruptedException {
    Connection connection = source.borrow();
    try {
      return mapper.map(connection.execute(sql));
    } finally {
      source.giveBack(connection);
    }
  }

  static String findClient(String id) throws SQLException, InterruptedException {
    return query("select * from clients where id = ".concat(id), row -> row);
  }

  static Grant mapGrant(String row) throws SQLException, InterruptedException {
    return new Grant(row, findClient(row));
  }

  static Grant findGrant(String token) throws SQLException, InterruptedException {
    String sql = "select * from grants where token = ".concat(token);
    return sick ? query(sql, TokenStore::mapGrant) : mapGrant(query(sql, row -> row));
  }

  static void serve(CountDownLatch opened) throws InterruptedException {
    opened.await();
    while (true) {
      long began = System.nanoTime();
      try {
        findGrant(Long.toHexString(began));
        finished(began);
      } catch (SQLException e) {
        System.err.println(e.getMessage());
      }
      Thread.sleep(ThreadLocalRandom.current().nextInt(20, 100));
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    source = new DataSource(10 * size);
    CountDownLatch opened = new CountDownLatch(1);
    for (int i = 0; i < 24 * size; i++) {
      start("http-exec-" + i, () -> serve(opened));
    }
    opened.countDown();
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
