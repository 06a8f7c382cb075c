import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Programs that take memory and give it back. Each fills every CPU, so that a profiler's own time counts against it. */
public abstract class Churn implements Callable<Long> {
    private final int tasks;
    private final IntUnaryOperator task;

    Churn(int tasks, IntUnaryOperator task) {
        this.tasks = tasks;
        this.task = task;
    }

    @Override
    public Long call() {
        Programs.sink += IntStream.range(0, tasks).parallel().map(task).sum();
        return (long) tasks;
    }

    /** Builds small maps of strings, and keeps the last few thousand. */
    public static final class Objects extends Churn {
        private static final Object[] RECENT = new Object[4096];

        public Objects() {
            super(10_000, number -> {
                Map<String, Integer> fields = new HashMap<>();
                for (int field = 0; field < 20; field++) {
                    fields.put("field-" + (number + field), field);
                }
                RECENT[number % RECENT.length] = fields;
                return fields.size();
            });
        }
    }

    /** Compresses a short answer with a new deflater, as a web server does. That takes six blocks from malloc. */
    public static final class Gzip extends Churn {
        private static final byte[] ANSWER = System.getProperties().toString().getBytes(StandardCharsets.UTF_8);

        public Gzip() {
            super(200, number -> {
                Deflater deflater = new Deflater();
                deflater.setInput(ANSWER);
                deflater.finish();
                int length = deflater.deflate(new byte[ANSWER.length]);
                deflater.end();
                return length;
            });
        }
    }

    /** Does little but take two blocks from malloc and free them. */
    public static final class Malloc extends Churn {
        public Malloc() {
            super(10_000, number -> {
                new Inflater().end();
                return 1;
            });
        }
    }
}
