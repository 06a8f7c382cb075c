import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.Phaser;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Something for every part of every export: work, steals, long and short sleeps, and allocation. Its workers, and a
 * task's class, are named after its first argument.
 */
@SuppressWarnings("serial")
public final class Exported {
    static final int MEETING = 14;
    static volatile Object kept;

    static final class Split extends RecursiveAction {
        private final int depth;

        Split(int depth) {
            this.depth = depth;
        }

        @Override
        protected void compute() {
            if (depth > 0) {
                invokeAll(new Split(depth - 1), new Split(depth - 1));
            } else {
                Stage.burn(400_000);
                kept = new long[20_000];
            }
        }
    }

    static final class Napping extends RecursiveAction {
        @Override
        protected void compute() {
            LockSupport.parkNanos(50_000_000);
            // Too many to be reported one by one.
            for (int i = 0; i < 3000; i++) {
                LockSupport.parkNanos(1000);
            }
        }
    }

    /** Only ever loaded under another name. */
    public static final class Model extends RecursiveAction {
        long sum;

        public Model() {}

        @Override
        protected void compute() {
            for (long end = System.nanoTime() + 150_000_000; System.nanoTime() - end < 0; ) {
                for (int i = 0; i < 10_000; i++) {
                    sum = sum * 31 + i;
                }
            }
        }
    }

    /** The JVM allows far more in a class's name than Java does. */
    static final class Renamer extends ClassLoader {
        ForkJoinTask<?> modelNamed(String name) throws Exception {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            try (InputStream in = Exported.class.getResourceAsStream("Exported$Model.class")) {
                for (int next; (next = in.read()) >= 0; ) {
                    bytes.write(next);
                }
            }
            byte[] renamed = bytes.toString("ISO-8859-1").replace(constant("Exported$Model"), constant(name))
                    .getBytes("ISO-8859-1");
            return (ForkJoinTask<?>) defineClass(null, renamed, 0, renamed.length).getConstructor().newInstance();
        }

        private static String constant(String text) throws IOException {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            new DataOutputStream(bytes).writeUTF(text);
            return bytes.toString("ISO-8859-1");
        }
    }

    public static void main(String[] args) throws Exception {
        // The last character is one that few fonts have.
        String name = args[0] + "\u4efb";
        AtomicInteger workers = new AtomicInteger();
        ForkJoinPool pool = new ForkJoinPool(3, its -> {
            ForkJoinWorkerThread worker = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(its);
            worker.setName(name + workers.incrementAndGet());
            return worker;
        }, null, false);
        ForkJoinTask<?> renamed = new Renamer().modelNamed(name.replaceAll("[;\\[]", ""));
        Stage.pause("ready");
        for (int round = 0; round < 10; round++) {
            Waits.await(pool.submit(new Split(6)));
        }
        Waits.await(pool.submit(new Napping()));
        Waits.await(pool.submit(renamed));
        // The pool must start spare threads for these to meet, which raises a finding on any machine.
        Phaser meeting = new Phaser(MEETING + 1);
        for (int i = 0; i < MEETING; i++) {
            pool.execute(meeting::arriveAndAwaitAdvance);
        }
        meeting.arriveAndAwaitAdvance();
        LockSupport.parkNanos(100_000_000);
        Stage.pause("done");
    }
}
