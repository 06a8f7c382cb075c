import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import javax.crypto.SecretKeyFactory;
import javax.crypto.spec.PBEKeySpec;

/**
 * A login reads the user on a worker thread but checks the slow password hash in the result
 * handler, which runs on the event loop, so all other calls wait. The fix checks the hash on the
 * worker too.
 * https://github.com/besu-eth/besu/pull/1116
 */
public final class RpcNode {
  static final ExecutorService LOOP =
      Executors.newSingleThreadExecutor(task -> new Thread(task, "eventloop-thread-0"));
  static final AtomicInteger WORKER_IDS = new AtomicInteger();
  static final ExecutorService WORKERS = Executors.newFixedThreadPool(4,
      task -> new Thread(task, "worker-thread-" + WORKER_IDS.getAndIncrement()));

  record User(byte[] salt, byte[] hash) {}

  static final class AuthProvider {
    private final Map<String, User> users = new ConcurrentHashMap<>();

    void addUser(String name, String password) {
      byte[] salt = name.repeat(2).getBytes(StandardCharsets.UTF_8);
      users.put(name, new User(salt, hash(password, salt)));
    }

    void authenticate(String name, String password, Consumer<Boolean> reply) {
      CompletableFuture<User> user = CompletableFuture.supplyAsync(() -> users.get(name), WORKERS);
      user.thenApplyAsync(found -> checkPassword(found, password), sick ? LOOP : WORKERS)
          .thenAcceptAsync(reply, LOOP);
    }

    boolean checkPassword(User user, String password) {
      return MessageDigest.isEqual(user.hash(), hash(password, user.salt()));
    }

    private static byte[] hash(String password, byte[] salt) {
      try {
        return SecretKeyFactory.getInstance("PBKDF2WithHmacSHA512")
            .generateSecret(new PBEKeySpec(password.toCharArray(), salt, 120_000, 256))
            .getEncoded();
      } catch (GeneralSecurityException e) {
        throw new IllegalStateException(e);
      }
    }
  }

  static String blockNumber() {
    return "0x" + Long.toHexString(System.currentTimeMillis() / 2000);
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    AuthProvider auth = new AuthProvider();
    auth.addUser("operator", "example");
    start("wallet", () -> {
      while (true) {
        CompletableFuture<Boolean> answer = new CompletableFuture<>();
        LOOP.execute(() -> auth.authenticate("operator", "example", answer::complete));
        answer.get();
        Thread.sleep(300);
      }
    });
    for (int i = 0; i < 6 * size; i++) {
      start("rpc-client-" + i, () -> {
        while (true) {
          long began = System.nanoTime();
          LOOP.submit(RpcNode::blockNumber).get();
          finished(began);
          Thread.sleep(ThreadLocalRandom.current().nextInt(5, 15));
        }
      });
    }
    Thread.sleep(1500);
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
