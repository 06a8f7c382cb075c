import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Supplier;

/**
 * A getter finds out who calls it by loading the class of each stack frame, and names that cannot
 * be found are searched for in every plugin again and again under the class loader's lock. The fix
 * caches the answer for each frame, found or not.
 * https://github.com/i-m-c/jenkins-inheritance-plugin/pull/7
 */
public final class JobPages {
  /** Not parallel capable, so loadClass locks the whole loader. */
  static final class AllPlugins extends ClassLoader {
    private final List<URLClassLoader> plugins = new ArrayList<>();

    AllPlugins(int count) throws IOException {
      super(JobPages.class.getClassLoader());
      Path home = Path.of(System.getProperty("java.io.tmpdir"), "job-pages-plugins");
      for (int i = 0; i < count; i++) {
        URL classes = home.toUri().resolve("job-pages-plugins/" + i + "/classes/").toURL();
        plugins.add(new URLClassLoader(new URL[] {classes}, null));
      }
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
      String file = name.replace('.', '/').concat(".class");
      for (URLClassLoader plugin : plugins) {
        if (plugin.findResource(file) != null) {
          return plugin.loadClass(name);
        }
      }
      throw new ClassNotFoundException(name);
    }
  }

  public interface View {
    int render(int job);
  }

  interface Build {}

  private static final Map<String, Class<?>> CLASSES = new ConcurrentHashMap<>();
  private static final Map<StackTraceElement, Boolean> FRAMES = new ConcurrentHashMap<>();
  private static ClassLoader loader;

  static boolean isBuildFrame(StackTraceElement frame) {
    Class<?> type = CLASSES.get(frame.getClassName());
    if (type == null) {
      try {
        type = loader.loadClass(frame.getClassName());
      } catch (ClassNotFoundException e) {
        return false;
      }
      CLASSES.put(frame.getClassName(), type);
    }
    return Build.class.isAssignableFrom(type);
  }

  static boolean calledFromBuild() {
    for (StackTraceElement frame : Thread.currentThread().getStackTrace()) {
      if (sick ? isBuildFrame(frame) : FRAMES.computeIfAbsent(frame, JobPages::isBuildFrame)) {
        return true;
      }
    }
    return false;
  }

  static int jobProperty(int job) {
    return calledFromBuild() ? job * 31 : job;
  }

  static int renderRows(int job) {
    int sum = 0;
    for (int row = 0; row < 10; row++) {
      sum += jobProperty(job + row);
    }
    return sum;
  }

  /** Wraps a view in a generated class that the plugins' loader cannot see, as templates do. */
  static View compile(View body) {
    ClassLoader scripts = new URLClassLoader(new URL[0], JobPages.class.getClassLoader());
    return (View) Proxy.newProxyInstance(scripts, new Class<?>[] {View.class},
        (proxy, method, arguments) -> body.render((Integer) arguments[0]));
  }

  static void serve(View page) throws InterruptedException {
    while (true) {
      long began = System.nanoTime();
      page.render(ThreadLocalRandom.current().nextInt(1000));
      finished(began);
      Thread.sleep(ThreadLocalRandom.current().nextInt(10, 30));
    }
  }

  public static void main(String[] args) throws Exception {
    parse(args);
    loader = new AllPlugins(120);
    View page = compile(compile(compile(JobPages::renderRows)));
    for (int i = 0; i < 12 * size; i++) {
      start("request-handler-" + i, () -> serve(page));
    }
    Thread.sleep(900);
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
