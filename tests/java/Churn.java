import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;

/**
 * Makes a new task class, runs it until it is compiled, and lets it unload, over and over.
 *
 * <p>Class number n is only ever run from phase n % 5, so a stack tells whether its name is right.
 */
public final class Churn {
    private static String template;
    private static volatile int generation;

    static final class Loader extends ClassLoader {
        ForkJoinTask<?> generate(String name) throws ReflectiveOperationException {
            byte[] bytes = template.replace("Churn$Gen000000", name).getBytes(StandardCharsets.ISO_8859_1);
            return (ForkJoinTask<?>) defineClass(name, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    @SuppressWarnings("serial")
    public static final class Gen000000 extends RecursiveAction {
        long x = 1;

        public Gen000000() {}

        @Override
        protected void compute() {
            for (long end = System.nanoTime() + 15_000_000; System.nanoTime() < end; ) {
                step();
            }
        }

        void step() {
            for (int i = 0; i < 200; i++) {
                x = x * 31 + (x >>> 7);
            }
        }
    }

    static void phase0(ForkJoinTask<?> task) {
        task.invoke();
    }

    static void phase1(ForkJoinTask<?> task) {
        task.invoke();
    }

    static void phase2(ForkJoinTask<?> task) {
        task.invoke();
    }

    static void phase3(ForkJoinTask<?> task) {
        task.invoke();
    }

    static void phase4(ForkJoinTask<?> task) {
        task.invoke();
    }

    static void next() {
        try {
            ForkJoinTask<?> task = new Loader().generate(String.format("Churn$Gen%06d", ++generation));
            Churn.class.getDeclaredMethod("phase" + generation % 5, ForkJoinTask.class).invoke(null, task);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
        if (generation % (3 * Stage.SLOWNESS) == 0) {
            System.gc();
        }
    }

    static void prepare() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = Churn.class.getResourceAsStream("Churn$Gen000000.class")) {
            for (int b; (b = in.read()) >= 0; ) {
                bytes.write(b);
            }
        }
        template = bytes.toString("ISO-8859-1");
    }

    public static void main(String[] args) throws IOException {
        prepare();
        Stage.repeat(Churn::next, () -> "generated=" + generation + "\nunloaded="
                + ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
    }
}
