import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/**
 * Each call schedules a long deadline and cancels it when the answer comes, but the executor keeps
 * a cancelled task in its queue until it is due. Cancelling lets go of the call, so only the small
 * task objects pile up. The fix tells the executor to remove a task when it is cancelled.
 * https://github.com/grpc/grpc-java/issues/1307
 */
public final class QuoteClient extends Service {
  record Quote(String symbol, long cents) {}

  static final class Channel {
    final ScheduledThreadPoolExecutor timer = new ScheduledThreadPoolExecutor(1);

    Channel() {
      if (!sick) {
        timer.setRemoveOnCancelPolicy(true);
      }
    }

    /** A stand-in for the server, which answers at once. */
    byte[] exchange(byte[] request) {
      String symbol = new String(request, StandardCharsets.UTF_8).substring("quote ".length());
      int cents = ThreadLocalRandom.current().nextInt(100, 90_000);
      return (symbol + "=" + cents).getBytes(StandardCharsets.UTF_8);
    }
  }

  static final class Call {
    private final Channel channel;
    private volatile boolean expired;

    Call(Channel channel) {
      this.channel = channel;
    }

    Quote execute(String symbol) throws IOException {
      ScheduledFuture<?> deadline = startDeadline();
      try {
        byte[] reply = channel.exchange(encode(symbol));
        if (expired) {
          throw new IOException("deadline passed for " + symbol);
        }
        return decode(reply);
      } finally {
        deadline.cancel(false);
      }
    }

    private ScheduledFuture<?> startDeadline() {
      return channel.timer.schedule(this::expire, 1, TimeUnit.HOURS);
    }

    private void expire() {
      expired = true;
    }

    private static byte[] encode(String symbol) {
      return ("quote " + symbol).getBytes(StandardCharsets.UTF_8);
    }

    private static Quote decode(byte[] reply) {
      String[] parts = new String(reply, StandardCharsets.UTF_8).split("=");
      return new Quote(parts[0], Long.parseLong(parts[1]));
    }
  }

  static long valuePortfolio(Channel channel) throws IOException {
    long total = 0;
    for (int holding = 0; holding < 110; holding++) {
      String symbol = "XS" + ThreadLocalRandom.current().nextInt(5000);
      total += new Call(channel).execute(symbol).cents();
    }
    return total;
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    Channel channel = new Channel();
    for (int i = 1; i <= 2; i++) {
      every(10, "valuation-" + i, () -> sink = valuePortfolio(channel));
    }
    serve();
  }
}
