import java.io.IOException;
import java.io.OutputStream;
import java.util.concurrent.TimeUnit;

/** What these programs share: their argument, a steady pace, and their start and end. */
abstract class Service {
  static boolean sick;
  static volatile long sink;

  interface Job {
    void run() throws Exception;
  }

  static void parse(String[] args) {
    if (args.length < 1 || !args[0].matches("sick|healthy")) {
      System.err.println("arguments: sick|healthy");
      System.exit(2);
    }
    sick = args[0].equals("sick");
  }

  /** Runs the job once a period on a new thread, without making up for lost time. */
  static void every(long millis, String name, Job job) {
    new Thread(() -> {
      try {
        while (true) {
          long began = System.nanoTime();
          job.run();
          TimeUnit.NANOSECONDS.sleep(began + millis * 1_000_000L - System.nanoTime());
        }
      } catch (Exception | Error e) {
        try {
          e.printStackTrace();
        } finally {
          Runtime.getRuntime().halt(1);
        }
      }
    }, name).start();
  }

  /** Lets the service warm up, then keeps it running until standard input ends. */
  static void serve() throws IOException, InterruptedException {
    Thread.sleep(1000);
    System.out.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    System.exit(0);
  }
}
