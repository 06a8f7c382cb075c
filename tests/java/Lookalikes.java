import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.RecursiveAction;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

/** Things that a profiler could take for each other. Its argument is the program. */
@SuppressWarnings("serial")
public final class Lookalikes {
    /** Copied under other names. It has a loop of its own, so that each copy has samples. */
    public static final class Template extends RecursiveAction {
        public static volatile long sink;

        @Override
        protected void compute() {
            long x = 1;
            for (long end = System.nanoTime() + 700_000; System.nanoTime() < end; ) {
                for (int i = 0; i < 1000; i++) {
                    x = 31 * x + i;
                }
            }
            sink = x;
        }
    }

    static final class Copier extends ClassLoader {
        final String bytes;

        Copier() throws IOException {
            ByteArrayOutputStream read = new ByteArrayOutputStream();
            try (InputStream in = Lookalikes.class.getResourceAsStream("Lookalikes$Template.class")) {
                for (int next; (next = in.read()) >= 0; ) {
                    read.write(next);
                }
            }
            bytes = read.toString("ISO-8859-1");
        }

        static String constant(String text) {
            return "" + (char) (text.length() >> 8) + (char) (text.length() & 255) + text;
        }

        Class<?> copy(String name) {
            byte[] copy = bytes.replace(constant("Lookalikes$Template"), constant(name)).getBytes(StandardCharsets.ISO_8859_1);
            return defineClass(name, copy, 0, copy.length);
        }
    }

    static void run(ForkJoinPool pool, Class<?> type, int times) throws Exception {
        for (int i = 0; i < times; i++) {
            pool.invoke((ForkJoinTask<?>) type.getConstructor().newInstance());
        }
    }

    abstract static class Base extends RecursiveAction {
        Base inner;

        @Override
        protected void compute() {
            if (inner == null) {
                Limits.use(200);
            } else {
                inner.compute();
            }
        }
    }

    static final class Outer extends Base {}

    static final class Inner extends Base {}

    /** Its lambda is written here, and is run from here and from {@link #second}. */
    static IntConsumer first() {
        IntConsumer work = i -> Limits.use(5);
        IntStream.range(0, 40).parallel().forEach(work);
        return work;
    }

    static void second(IntConsumer work) {
        IntStream.range(0, 80).parallel().forEach(work);
    }

    static class Shape {
        int corners() {
            return 0;
        }
    }

    static final class Square extends Shape {
        @Override
        int corners() {
            return 4;
        }
    }

    /** Its compiled code takes Shape for the only one, and is thrown away while it waits for its callee. */
    static void trusting(Shape shape, boolean isLast) throws ClassNotFoundException {
        Stage.sink += shape.corners();
        callee(isLast);
        Stage.sink += shape.corners();
    }

    static void callee(boolean isLast) throws ClassNotFoundException {
        if (isLast) {
            Class.forName("Lookalikes$Square");
            Limits.use(400);
        }
    }

    public static void main(String[] args) throws Exception {
        ForkJoinPool pool = new ForkJoinPool(1);
        Copier copier = new Copier();
        Class.forName("Limits");
        switch (args[0]) {
            case "many":
                for (int i = 0; i < 6000; i++) {
                    run(pool, copier.copy("Copy" + i), 1);
                }
                break;
            case "long":
                String start = String.join("", Collections.nCopies(60, "Alike"));
                run(pool, copier.copy(start + "One"), 30);
                run(pool, copier.copy(start + "Two"), 70);
                break;
            case "arrays":
                int[] numbers = new int[4];
                for (int i = 0; i < 2_000_000; i++) {
                    Stage.sink += Arrays.copyOf(args, 1).length + Arrays.binarySearch(numbers, i);
                }
                break;
            case "inherited":
                Outer outer = new Outer();
                outer.inner = new Inner();
                pool.invoke(outer);
                break;
            case "streams":
                second(first());
                break;
            default:
                Shape shape = new Shape();
                Stage.pause("ready");
                for (int i = 30_000; i >= 0; i--) {
                    trusting(shape, i == 0);
                }
                Stage.pause("done");
        }
    }
}
